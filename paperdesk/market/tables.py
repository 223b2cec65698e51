"""The tidy tables that make up a data set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, Protocol
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Bools
from paperdesk.market.symbols import ALWAYS

TableName = Literal["bars", "events", "membership", "sectors", "macro", "fields", "splits", "universe"]
Basis = Literal["raw", "adjusted"]
Frequency = Literal["daily", "monthly"]

BATCH_ROWS = 1 << 16
RECENT_DAYS = 800  # enough for the latest risk model, which looks back 25 months
BAR_FIELDS = ("open", "high", "low", "close", "adj_close", "volume", "dividend", "split")
PER_SHARE = ("open", "high", "low", "close", "dividend")  # what a split divides
PRICE_FIELDS = ("open", "high", "low", "close", "volume", "dollar_volume", "returns", "growth")  # of a view

# What `value`, `other` and `ratio` mean for each kind of event:
#   split     value: new shares for one old. Overrides that day's bar; 1 cancels it
#   dividend  value: cash a share, after that day's split. Overrides that day's bar; 0 cancels it
#   delist    value: the return on the last price, if there is one
#   rename    other: the ticker from this date on
#   spinoff   ratio shares of other for each share held, or value in cash
#   takeover  value in cash and ratio shares of other for each share held
#   jump      value: 1 if that day's move is real, else the split that adjusted prices have missed
EVENT_KINDS = ("split", "dividend", "delist", "rename", "spinoff", "takeover", "jump")

_DAY, _NUMBER, _TEXT = pa.date32(), pa.float64(), pa.string()
SCHEMAS: dict[TableName, pa.Schema] = {
    "bars": pa.schema({"date": _DAY, "symbol": _TEXT} | dict.fromkeys(BAR_FIELDS, _NUMBER)),
    "events": pa.schema(
        {"date": _DAY, "symbol": _TEXT, "kind": _TEXT, "value": _NUMBER, "other": _TEXT, "ratio": _NUMBER}
    ),
    # `end` is exclusive, and empty while a member.
    "membership": pa.schema({"symbol": _TEXT, "start": _DAY, "end": _DAY}),
    # An empty `start` means from the beginning.
    "sectors": pa.schema({"symbol": _TEXT, "start": _DAY, "sector": _TEXT}),
    # `date` ends the period measured; `known` is the day that the value became public.
    "macro": pa.schema({"series": _TEXT, "date": _DAY, "known": _DAY, "value": _NUMBER}),
    # Likewise. `expires` is the first day without the value; if empty, 15 months after `known`.
    "fields": pa.schema(
        {"symbol": _TEXT, "field": _TEXT, "date": _DAY, "known": _DAY, "value": _NUMBER, "expires": _DAY}
    ),
    # Those that adjusted prices hide. `in_closes` says whether earlier closes were divided by the ratio.
    # `level` is the stored closes over the vendor's latest, which differ once a rescaled file was spliced on.
    "splits": pa.schema(
        {"date": _DAY, "symbol": _TEXT, "ratio": _NUMBER, "in_closes": pa.bool_(), "level": _NUMBER}
    ),
    # At most one row: the rule that narrows the members to the `top` so many `by` a field.
    "universe": pa.schema({"top": pa.int64(), "by": _TEXT}),
}

# A later row replaces an earlier one with the same key. A macro revision has a later `known`.
KEYS: dict[TableName, list[str]] = {
    "bars": ["date", "symbol"],
    "events": ["date", "symbol", "kind"],
    "membership": ["symbol", "start"],
    "sectors": ["symbol", "start"],
    "macro": ["series", "date", "known"],
    "fields": ["field", "symbol", "date", "known"],
    "splits": ["date", "symbol"],
    "universe": ["top", "by"],
}


@dataclass(frozen=True)
class About:
    """How a data set's bars are to be read. An adjusted set's bars always carry `adj_close`."""

    basis: Basis = "adjusted"
    frequency: Frequency = "daily"
    calendar: str = "XNYS"
    # Symbols whose closes give no market value. It changes only with the bars, so no fingerprint needs it.
    dividends_in_closes: Sequence[str] = field(default=(), repr=False, compare=False)

    @property
    def price_field(self) -> str:
        """The close that is traded at."""
        return "close" if self.basis == "raw" else "adj_close"


class Source(Protocol):
    """Where a market's tables come from."""

    @property
    def about(self) -> About: ...

    @property
    def fingerprint(self) -> str:
        """Differs whenever the content may."""

    @property
    def cache_folder(self) -> Path | None:
        """Where arrays built from these bars and events may be kept."""

    def bar_inputs(self) -> list[tuple[int, str]]:
        """Each file of bars' first day, and a text that identifies it. Empty if no panel is worth caching."""

    def tickers(self) -> list[str]:
        """Those that have a bar."""

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        """Every row in the order written, replaced rows included."""

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        """The same rows, in batches that are not empty and are cut alike whatever the columns.

        Rows dated before the day `since` may be left out.
        """

    def read_field(self, name: str) -> pa.Table:
        """One field's rows of the fields table, in the order written."""


@dataclass(frozen=True)
class Frames:
    """Tables held in memory."""

    tables: Mapping[TableName, pd.DataFrame]
    about: About = field(default_factory=About)
    cache_folder = None

    @cached_property
    def fingerprint(self) -> str:
        return uuid4().hex

    def bar_inputs(self) -> list[tuple[int, str]]:
        return []

    def tickers(self) -> list[str]:
        return tickers_in(self.batches("bars", ["symbol"]))

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        return to_arrow(table, self.tables.get(table, pd.DataFrame()), columns)

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        rows = self.read(table, columns).combine_chunks()
        return iter(rows.to_batches(BATCH_ROWS) if len(rows) else ())

    def read_field(self, name: str) -> pa.Table:
        return rows_of_field(self.read("fields"), name)


def tickers_in(batches: Iterable[pa.RecordBatch]) -> list[str]:
    names = pa.chunked_array([bars["symbol"].dictionary_encode().dictionary for bars in batches], pa.string())
    return list(names.unique().to_pylist())


def rows_of_field(rows: pa.Table, name: str) -> pa.Table:
    return rows.filter(pc.equal(rows["field"], name))


def to_arrow(table: TableName, frame: pd.DataFrame, columns: Sequence[str] | None = None) -> pa.Table:
    """The frame in the table's schema; columns that it lacks are empty."""
    schema = SCHEMAS[table]

    def column(name: str) -> pa.Array:
        kind = schema.field(name).type
        if name not in frame or frame[name].isna().all():
            return pa.nulls(len(frame), kind)
        return pa.array(frame[name], from_pandas=True).cast(kind)

    return pa.table({name: column(name) for name in columns or schema.names})


def joined(table: TableName, frames: Sequence[pd.DataFrame] = ()) -> pd.DataFrame:
    """The frames as one, with every column of the table and its dates in one unit."""
    empty = _no_rows(table)
    if filled := [frame for frame in frames if len(frame)]:
        return pd.concat(filled, ignore_index=True).reindex(columns=empty.columns).astype(empty.dtypes)
    return empty.copy()


def in_force(table: TableName, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Likewise, without the rows that a later one replaces."""
    return joined(table, frames).drop_duplicates(KEYS[table], keep="last")


@cache
def _no_rows(table: TableName) -> pd.DataFrame:
    frame: pd.DataFrame = SCHEMAS[table].empty_table().to_pandas(date_as_object=False)
    return frame


def among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> Bools:
    """Which rows agree with one of the others in these columns. Blanks agree."""
    found = rows[columns].merge(others[columns].drop_duplicates(), "left", indicator=True)
    return np.asarray(found["_merge"] == "both")


def current_rows(source: Source, table: TableName) -> pd.DataFrame:
    """The rows in force, in key order."""
    frame = source.read(table).to_pandas(date_as_object=False)
    if "symbol" in frame:
        frame["symbol"] = frame["symbol"].astype(str)
    if frame.empty:
        return frame
    keys = KEYS[table]
    return frame.drop_duplicates(keys, keep="last").sort_values(keys, na_position="first", ignore_index=True)
