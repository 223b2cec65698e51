"""Settling a jump in price: a person says whether it was a split, a real move or a vendor's fault."""

from math import inf, log

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.data.exporter import describe
from paperdesk.data.importer import import_data
from paperdesk.data.pull.recipe import Recipe
from paperdesk.dates import DateLike, day_number, to_date
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.screening import LARGE
from paperdesk.market.symbols import canonical
from paperdesk.workspace import Home, Workspace


@documented
def settle_jump(
    name: str,
    symbol: str,
    day: DateLike,
    *,
    split: str | float | None = None,
    real: bool = False,
    mend: bool = False,
    home: Home = None,
) -> pd.Series:
    """Record whether a jump in price was a missing split, a real move or a vendor's error.

    Give exactly one of `split`, `real` and `mend`. The answer is written as a new version of the data set,
    and the result has the same form as that of `import_data`.

    Parameters
    ----------
    name : str
        The data set.
    symbol : str
        The ticker on that day.
    day : date or str
        The first day at the new level.
    split : str or float, optional
        The split or change of units that the data lacks, as new shares for old: '1:100' explains a price
        that rose from 6 to 600.
    real : bool
        Confirm that the move really happened.
    mend : bool
        Treat a move that a pull left `unsettled` as the vendor's error, and correct the event behind it.

    Examples
    --------
    >>> paperdesk.settle_jump("us", "NVR", "1993-10-01", split="1:30")
    """
    if real + mend + (split is not None) != 1:
        raise InputError("Give either --split, as in --split 1:100, or --real, or --mend.")
    dataset, symbol, when = DataSet(Workspace.at(home), name), canonical(symbol), to_date(day)
    doubts = (Recipe.of(dataset.version()) or Recipe()).doubts.get(symbol, {})
    if when.isoformat() in doubts and split is None:
        from paperdesk.data.pull.doubts import settle_doubt  # loads the vendors' libraries

        version, added, revised, notices = settle_doubt(dataset, symbol, when.isoformat(), real)
        outcome = {"new_rows": added, "revised_rows": revised, "notices": notices}
        return pd.Series(describe(version) | outcome, dtype=object)
    if mend or when.isoformat() in doubts:
        held = " ".join(doubts.values())
        raise InputError(held or f"No pull has held back a move of {symbol}. Give --split or --real.")
    market = Market(dataset.version())
    column, row = market.column(symbol, day_number(when)), market.row(when)
    if column is None:
        raise unknown_name("symbol", symbol, market.known_tickers)
    bars = market.screening.by_row.get(row, []) if market.date(row) == when else []
    earlier = [ratio for *cell, ratio in market.settled_jumps if cell == [row, column]]
    move = next((bar.move for bar in bars if bar.column == column), 1.0 if earlier else None)
    if move is None:
        raise InputError(f"{symbol} has no jump on {when}. `paperdesk data check {name}` lists the jumps.")
    kind, value = "jump", 1.0
    if split is not None:
        value = _ratio(split)
        if not abs(log(move * value)) < min(abs(log(move)), log(LARGE[market.about.frequency])):
            raise InputError(
                f"{symbol}'s price moved by a factor of {move:.4g} on {when}, which a {split} split does not "
                "explain. Give new shares for old: 1:100 for a price that is 100 times higher."
            )
        if market.raw:
            actions = market.actions.get(row, ())
            kind, earlier = "split", [a.value for a in actions if (a.kind, a.column) == ("split", column)]
        value *= earlier[0] if earlier else 1
    event = pd.DataFrame({"date": [when.isoformat()], "symbol": symbol, "kind": kind, "value": value})
    return import_data(name=name, events=event, home=home)


def _ratio(split: str | float) -> float:
    new, _, old = str(split).partition(":")
    try:
        if 0 < (ratio := float(new) / float(old or 1)) < inf:
            return ratio
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"--split {split} is no ratio. Give new shares for old, as in 2:1 or 1:100.")
