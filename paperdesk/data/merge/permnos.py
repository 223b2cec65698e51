"""Follows each of CRSP's securities from one export into the next, whatever its ticker does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from paperdesk.data.files.prices import Prices
from paperdesk.data.files.tidy import bars_of, in_order

LastBars = Mapping[str, Sequence[Any]]
"""Each live PERMNO's last date, ticker and adjusted close, as JSON."""


def linked(files: Sequence[Prices], last_bars: LastBars) -> tuple[list[Prices], LastBars]:
    """The files, with each security's total-return price carried on and its ticker changes listed."""
    result = [prices for prices in files if "permno" not in prices.bars]
    exports = [prices for prices in files if "permno" in prices.bars]
    if not exports:
        return result, last_bars
    last = pd.DataFrame.from_dict(dict(last_bars), orient="index", columns=["date", "symbol", "adj_close"])
    last = last.astype({"date": "M8[s]", "symbol": "str", "adj_close": float})
    for export in sorted(exports, key=lambda prices: prices.bars["date"].min()):
        export, last = _continued(export, last)
        result.append(export)
    return result, {permno: [f"{day:%Y-%m-%d}", *rest] for permno, day, *rest in last.itertuples()}


def _continued(export: Prices, last: pd.DataFrame) -> tuple[Prices, pd.DataFrame]:
    assert export.events is not None
    bars = (
        pd.DataFrame(export.bars)
        .astype({"symbol": "str", "permno": "str"})
        .sort_values("date", kind="stable")
    )
    events = export.events.astype({"symbol": "str"})
    for rows in (bars, events):  # an export that gives a security no ticker has named it by its PERMNO
        rows["symbol"] = rows["symbol"].map(last["symbol"]).astype("str").fillna(rows["symbol"])

    first = bars.drop_duplicates("permno").set_index("permno")
    known = first.join(last.add_suffix("_last"), how="inner")
    later = known[known["date"] > known["date_last"]]
    overlapping = bars[bars["date"] == last["date"].reindex(bars["permno"]).to_numpy()].set_index("permno")
    factors = pd.concat(
        [
            later["adj_close_last"] * (1 + later["total_return"].fillna(0)) / later["adj_close"],
            last["adj_close"].reindex(overlapping.index) / overlapping["adj_close"],
        ]
    )
    bars["adj_close"] *= bars["permno"].map(factors).fillna(1).astype(float)
    if len(factors) == len(known):  # else it goes back in time, and is joined ticker by ticker
        bars = bars.drop(columns="total_return")

    renamed = later[later["symbol"] != later["symbol_last"]]
    renames = {"date": renamed["date"], "symbol": renamed["symbol_last"], "other": renamed["symbol"]}
    absent = last.drop(first.index, errors="ignore")
    heirs = first.drop(known.index).merge(absent, on="symbol", suffixes=("", "_last"))
    heirs = heirs[heirs["date"] > heirs["date_last"]]
    endings = {"date": heirs["date"] - pd.Timedelta(days=1), "symbol": heirs["symbol"]}
    seams = [pd.DataFrame(renames).assign(kind="rename"), pd.DataFrame(endings).assign(kind="delist")]
    events = pd.concat([events, *seams], ignore_index=True)

    newest = pd.concat([last, bars.set_index("permno")[list(last)]]).sort_values("date", kind="stable")
    newest = newest[~newest.index.duplicated(keep="last")].sort_index()
    delisted_on = events[events["kind"] == "delist"].groupby("symbol")["date"].max()
    ended = newest["date"] <= delisted_on.reindex(newest["symbol"]).to_numpy()
    return replace(export, bars=in_order(bars_of(bars), "The prices"), events=events), newest[~ended]
