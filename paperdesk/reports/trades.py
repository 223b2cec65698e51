"""Round trips, and what they say about how an account trades."""

from math import nan

import numpy as np
import pandas as pd

from paperdesk.accounting.round_trips import NO_DAY
from paperdesk.errors import InputError
from paperdesk.market.symbols import canonical
from paperdesk.reports.performance import COSTS
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.totals import trips


def round_trips(rows: AccountRows, symbol: str | None = None, last: int | None = None) -> pd.DataFrame:
    """A row for each trip that was held in the range, by entry, with what it made within the range.

    With `last`, only so many rows, and in `attrs["rows"]` how many there are.
    """
    latest = rows.securities()["symbol"]
    only = [canonical(symbol), *latest.index[latest == canonical(symbol)]] if symbol else None
    found, securities = trips(rows, only)
    symbols = pd.Index(latest.reindex(securities).fillna(securities.to_series()), dtype=str)
    count = len(found["long"])
    if last is not None:
        if last < 1:
            raise InputError(f"`last` is {last}. Give 1 or more.")
        found = {name: values[-last:] for name, values in found.items()}
    table = _table(found, symbols, securities)
    table.attrs |= {} if last is None else {"rows": count}
    return table


def _table(found: dict[str, np.ndarray], symbols: pd.Index, securities: pd.Index) -> pd.DataFrame:
    # A payment for a trip that ended before the range has a row of its own, without shares.
    quantity = np.where(found["quantity"] > 0, found["quantity"], nan)
    invested = np.where(found["invested"] > 0, found["invested"], nan)
    was_held, side = found["exit_day"] != NO_DAY, np.where(found["long"], 1.0, -1.0)
    pnl = found["price_pnl"] + found["dividends"] - found["fees"] - found["slippage"] - found["borrow"]
    columns = {
        "symbol": symbols.take(found["security"]),
        "side": pd.Index(["short", "long"]).take(found["long"].astype(np.intp)),
        "status": pd.Index(["closed", "open"]).take(found["open"].astype(np.intp)),
        "entry_date": _dates(found["entry_day"], was_held),
        "exit_date": _dates(found["exit_day"], was_held & ~found["open"]),
        "holding_days": pd.arrays.IntegerArray(found["exit_day"] - found["entry_day"], ~was_held),
        "quantity": quantity * side,
        "entry_price": found["invested"] / quantity,
        "exit_price": (found["invested"] + side * found["price_pnl"]) / quantity,
        "pnl": pnl,
        "return": pnl / invested,
        **{name: found[name] for name in ("price_pnl", "dividends", *COSTS)},
        "security": securities.take(found["security"]),
    }
    return pd.DataFrame(columns, copy=False)


def _dates(days: np.ndarray, known: np.ndarray) -> np.ndarray:
    microseconds = days * np.int64(86_400_000_000)
    return np.where(known, microseconds.view("M8[us]"), np.datetime64("NaT", "us"))


def trade_statistics(trips: pd.DataFrame) -> pd.DataFrame:
    """A row a measure, for `all` the trips and for the `long` and `short` ones. Ratios are of closed ones."""
    closed, is_open = trips["exit_date"].notna().to_numpy(), (trips["status"] == "open").to_numpy()
    pnl, returns = trips["pnl"].to_numpy(), trips["return"].to_numpy()
    days, long = trips["holding_days"].to_numpy(float, na_value=nan), (trips["side"] == "long").to_numpy()
    # One pass for each sum, by side and by outcome: not closed, lost, even or won.
    group = long * 4 + closed * (2 + np.sign(pnl).astype(np.intp))
    values = [None, pnl, is_open, *(np.where(np.isnan(some), 0, some) for some in (days, returns))]
    sums = np.array([np.bincount(group, weights, 8).reshape(2, 4) for weights in values])
    sides = {"all": sums.sum(axis=1), "long": sums[:, 1], "short": sums[:, 0]}
    return pd.DataFrame({name: _measures(*side) for name, side in sides.items()}).rename_axis("measure")


def _measures(
    count: np.ndarray, pnl: np.ndarray, is_open: np.ndarray, days: np.ndarray, returns: np.ndarray
) -> dict[str, float]:
    closed, lost, won = count[1:].sum(), 1, 3
    return {
        "closed_trades": closed,
        "open_trades": is_open.sum(),
        "win_rate": _ratio(count[won], closed),
        "profit_factor": _ratio(pnl[won], -pnl[lost]),
        "average_win": _ratio(pnl[won], count[won]),
        "average_loss": _ratio(pnl[lost], count[lost]),
        "average_return": _ratio(returns[1:].sum(), closed),
        "average_holding_days": _ratio(days[1:].sum(), closed),
        "pnl": pnl.sum(),
    }


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else nan


def extremes(trips: pd.DataFrame, count: int, sign: int) -> pd.DataFrame:
    """So many of the largest gains, or with a `sign` of -1 of the largest losses, the largest first."""
    gains = trips["pnl"] * sign
    return trips.loc[gains[gains > 0].nlargest(count).index]
