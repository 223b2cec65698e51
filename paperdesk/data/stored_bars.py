"""The bars in force in a data set, read without holding more of them than are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Array
from paperdesk.market.symbols import NEVER
from paperdesk.market.tables import BAR_FIELDS, BATCH_ROWS, SCHEMAS, Source

_NO_KEYS = SCHEMAS["bars"].empty_table().select(["date", "symbol"])


class StoredBars:
    def __init__(self, source: Source | pa.Table) -> None:
        self._source = source

    @cached_property
    def spans(self) -> pd.DataFrame:
        """Each symbol's `first` and `last` date, in order of symbol."""
        parts = (
            keys.group_by("symbol", use_threads=False).aggregate([("date", "min"), ("date", "max")])
            for keys in chain([_NO_KEYS], map(pa.table, self._batches("date", "symbol")))
        )
        schema = pa.schema({"symbol": pa.string(), "date_min": pa.date32(), "date_max": pa.date32()})
        spans = pa.concat_tables(part.cast(schema) for part in parts).to_pandas(date_as_object=False)
        return spans.groupby("symbol").agg(first=("date_min", "min"), last=("date_max", "max"))

    @property
    def last_days(self) -> pd.Series:
        return self.spans["last"]

    def day_numbers(self) -> Iterator[Array]:
        """The day of every row written, a batch at a time."""
        return (batch[0].view(pa.int32()).to_numpy() for batch in self._batches("date"))

    def since(
        self, first_days: Mapping[str, int], by_date: bool = False, fields: Sequence[str] = BAR_FIELDS
    ) -> pd.DataFrame:
        """These stored symbols' bars, each from its own day on, by symbol and date, or the reverse."""
        if not first_days:
            return SCHEMAS["bars"].empty_table().to_pandas(date_as_object=False, categories=["symbol"])
        symbols = sorted(first_days)
        code_of = {symbol: code for code, symbol in enumerate(symbols)}
        firsts = np.array([*map(first_days.__getitem__, symbols), NEVER])  # code -1 is any other symbol
        masks, days, codes = [], [], []
        for batch in self._batches("date", "symbol"):
            dated, names = batch[0].view(pa.int32()).to_numpy(), batch[1].dictionary_encode()
            coded = np.array([code_of.get(name, -1) for name in names.dictionary.to_pylist()], np.int32)
            coded = coded[names.indices.to_numpy()]
            masks.append(wanted := dated >= firsts[coded])
            days.append(dated[wanted])
            codes.append(coded[wanted])
        order, keys = _in_force(np.concatenate(days), np.concatenate(codes), symbols, by_date)
        ends = np.cumsum(list(map(len, days)))
        del days, codes
        places = np.full(ends[-1], len(order))  # a replaced row goes to the spare place
        places[order] = np.arange(len(order))

        def column(name: str) -> Array:
            values = np.empty(len(order) + 1)
            for batch, mask, rows in zip(
                self._batches(name), masks, np.split(places, ends[:-1]), strict=True
            ):
                values[rows] = batch[0].to_numpy(zero_copy_only=False)[mask]
            return values[:-1]

        return pd.DataFrame(keys | {name: column(name) for name in fields}, copy=False)

    def _batches(self, *columns: str) -> Iterator[pa.RecordBatch]:
        if isinstance(self._source, pa.Table):
            yield from self._source.select(columns).to_batches(BATCH_ROWS)
        else:
            yield from self._source.batches("bars", columns)


def _in_force(days: Array, codes: Array, symbols: list[str], by_date: bool) -> tuple[Array, dict[str, Array]]:
    """Where the last row of each symbol and day is, in order, and the `date` and `symbol` there."""
    keys = (codes.astype(np.int64) << 32) + days
    order = np.argsort(keys, kind="stable")
    order = order[np.diff(keys[order], append=np.iinfo(np.int64).max) != 0]
    if by_date:
        offsets = days[order] - days.min()  # in 16 bits, numpy sorts in linear time
        order = order[np.argsort(offsets.astype(np.min_scalar_type(offsets.max())), kind="stable")]
    return order, {
        "date": (days[order] * np.int64(86_400_000)).view("M8[ms]"),
        "symbol": pd.Categorical.from_codes(codes[order], pd.Index(symbols, dtype="str")),
    }
