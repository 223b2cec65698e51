"""Tidy tables as the readers make them: bars as plain columns, in key order and without repeats."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Bools, Days, Floats, Ints
from paperdesk.data.spool import blank
from paperdesk.errors import InputError
from paperdesk.market.tables import BAR_FIELDS

# `date` in days, `symbol` as a Categorical, and an array for each of BAR_FIELDS. A DataFrame would cost more
# than parsing a small file, and copy a large one.
Bars = dict[str, Any]


def blanks_as(value: float, column: Floats) -> Floats:
    """The column itself if it has none. `np.nan_to_num` takes ten times as long."""
    return np.where(blanks, value, column) if (blanks := np.isnan(column)).any() else column


def stacked(dates: Days, symbols: Sequence[str], fields: Mapping[str, Sequence[Array]]) -> dict[str, Any]:
    """A row for each date and symbol, from a column for each field and symbol."""
    labels = pd.Categorical(symbols)
    return {
        "date": np.tile(dates, len(symbols)),
        "symbol": pd.Categorical.from_codes(np.repeat(labels.codes, len(dates)), labels.categories),
        **{name: np.concatenate(columns) for name, columns in fields.items()},
    }


def as_texts(symbols: pd.Series) -> pd.Series:
    """Categories as text, without the Python object for each row that `astype` makes."""
    return pd.Series(symbols.array.categories.array.take(symbols.array.codes.astype(np.intp)), symbols.index)


def in_key_order(table: pd.DataFrame, keys: Sequence[str], origin: str) -> pd.DataFrame:
    """Rows sorted by their keys, without exact repeats. Rows that share a key and differ are refused."""
    ranks = _ranks(table, keys)
    if (ranks[1:] > ranks[:-1]).all():
        return table.reset_index(drop=True)
    order = np.argsort(ranks, kind="stable")
    table = table.take(order).reset_index(drop=True)
    repeats = np.flatnonzero(np.diff(ranks[order]) == 0) + 1
    if not len(repeats):
        return table
    for name in table.columns.difference(keys, sort=False):
        these, earlier = (table[name].take(rows).reset_index(drop=True) for rows in (repeats, repeats - 1))
        differs = ((these != earlier) & (these.notna() | earlier.notna())).to_numpy()
        if differs.any():
            at = int(differs.argmax())
            key = " ".join(_shown(value) for value in table[list(keys)].iloc[repeats[at]] if pd.notna(value))
            raise InputError(
                f"{origin}: {key} is given twice, with {name} {_shown(earlier[at])} and {_shown(these[at])}. "
                "Remove one of the rows."
            )
    return table.drop(index=repeats).reset_index(drop=True)


def _ranks(table: pd.DataFrame, keys: Sequence[str]) -> Ints:
    ranks = np.zeros(len(table), dtype=np.intp)
    for key in keys:
        codes, distinct = pd.factorize(table[key], sort=True)
        ranks = ranks * (len(distinct) + 1) + codes
    return ranks


def _shown(value: object) -> str:
    return f"{value:%Y-%m-%d}" if isinstance(value, pd.Timestamp) else str(value)


def bars_of(frame: pd.DataFrame) -> Bars:
    bars = {"date": frame["date"].to_numpy().astype("M8[D]"), "symbol": pd.Categorical(frame["symbol"])}
    bars |= {name: frame[name].to_numpy(float) if name in frame else blank(len(frame)) for name in BAR_FIELDS}
    return bars | {name: frame[name].to_numpy() for name in ("total_return", "permno") if name in frame}


def keep_rows(bars: Bars, rows: Ints | Bools) -> None:
    """In place and a column at a time, so that the bars are never in memory twice."""
    bars["date"], bars["symbol"] = bars["date"][rows], bars["symbol"][rows]
    for name in bars.keys() - {"date", "symbol"}:
        is_blank = name in BAR_FIELDS and np.isnan(bars[name]).all()
        bars[name] = blank(len(bars["date"])) if is_blank else bars[name][rows]


def in_order(bars: Bars, origin: str) -> Bars:
    """By symbol and date, without exact repeats. Rows that share a key and differ are refused."""
    if _ascend(bars):
        return bars
    keep_rows(bars, np.lexsort((bars["date"].view(np.int64), bars["symbol"].codes)))
    return bars if _ascend(bars) else bars_of(in_key_order(pd.DataFrame(bars), ["symbol", "date"], origin))


def _ascend(bars: Bars) -> bool:
    codes, days = bars["symbol"].codes, bars["date"].view(np.int64)
    return bool(((codes[1:] > codes[:-1]) | ((codes[1:] == codes[:-1]) & (days[1:] > days[:-1]))).all())
