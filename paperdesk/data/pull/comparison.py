"""How a vendor's bars differ from those stored, and whether a person should look."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paperdesk.data.stored_bars import StoredBars
from paperdesk.market.tables import BAR_FIELDS, KEYS
from paperdesk.market.tickers import day_numbers

LARGE = 0.02  # of the price
_LARGE_STEP = 0.25  # from the stored history to a reply that shares no day with it
# Undoing a split leaves noise of about this relative size.
_ROUNDING = dict.fromkeys(BAR_FIELDS, 1e-4) | {"volume": 1e-3, "dividend": 1e-3}
_NOTHING = {"dividend": 0.0, "split": 1.0}
COLUMNS = ["date", "symbol", "field", "old", "new", "change", "large"]


@dataclass(frozen=True)
class Comparison:
    rows: pd.DataFrame  # the new and the revised bars; `revised` tells them apart
    changes: pd.DataFrame  # a row for each revised value

    @property
    def large(self) -> set[str]:
        return set(self.changes.loc[self.changes["large"], "symbol"])


def compare(held: StoredBars, fresh: pd.DataFrame) -> Comparison:
    """A bar or a value that the vendor no longer gives is kept, and is no revision."""
    firsts = pd.concat([fresh.groupby("symbol")["date"].min(), held.last_days], axis=1, join="inner").min(
        axis=1
    )
    stored = held.since(dict(zip(firsts.index, day_numbers(firsts), strict=True))).astype({"symbol": "str"})
    stored, fresh, known = stored.fillna(_NOTHING), fresh.fillna(_NOTHING), fresh["symbol"].isin(firsts.index)
    newcomers, fresh = fresh[~known].assign(revised=False), fresh[known].reset_index(drop=True)
    keys = KEYS["bars"]
    before = fresh[keys].merge(stored, "left", on=keys)
    shared = before["close"].notna() | before["adj_close"].notna()
    old, new = before[shared], fresh[shared]
    changes = [_steps(stored, fresh[~fresh["symbol"].isin(new["symbol"].unique())])]
    revised = pd.Series(False, fresh.index)
    for name in BAR_FIELDS:
        differs = new[name].notna() & ~np.isclose(new[name], old[name], rtol=_ROUNDING[name], atol=0)
        if differs.any():
            was, now = old[differs], new[differs]
            change = (now[name] - was[name]) / was["close" if name == "dividend" else name]
            large = (change.abs() > LARGE) & (name not in ("high", "low", "volume"))
            changes.append(
                now[keys].assign(field=name, old=was[name], new=now[name], change=change, large=large)
            )
            revised[now.index] = True
    rows = fresh.fillna(before[list(BAR_FIELDS)]).assign(revised=revised)[revised | ~shared]
    rows = pd.concat([rows, newcomers], ignore_index=True) if len(rows) else newcomers
    return Comparison(rows, pd.concat(changes).sort_values(["symbol", "date"], ignore_index=True)[COLUMNS])


def _steps(stored: pd.DataFrame, disjoint: pd.DataFrame) -> pd.DataFrame:
    """A reply that starts far from where the stored bars end may be another company under the same ticker."""
    last = stored[stored["symbol"].isin(disjoint["symbol"].unique())].sort_values("date")
    last = last.drop_duplicates("symbol", keep="last")[["symbol", "date", "close"]]
    first = (
        disjoint.sort_values("date")
        .drop_duplicates("symbol")
        .merge(last, on="symbol", suffixes=("", "_last"))
    )
    change = first["close"] * first["split"] / first["close_last"] - 1
    steps = first.assign(
        field="first close", old=first["close_last"], new=first["close"], change=change, large=True
    )
    return steps.loc[(change.abs() > _LARGE_STEP) & (first["date"] > first["date_last"]), COLUMNS]
