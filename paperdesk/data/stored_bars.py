"""The bars in force in a data set, read without holding more of them than are asked for."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Array
from paperdesk.data.dataset import Version
from paperdesk.market.symbols import ALWAYS, NEVER
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS


class StoredBars:
    def __init__(self, version: Version) -> None:
        self._version = version

    @cached_property
    def spans(self) -> pd.DataFrame:
        """Each symbol's `first` and `last` date, in order of symbol."""
        dated = pa.schema({"symbol": pa.string(), "first": pa.date32(), "last": pa.date32()})
        spans: pd.DataFrame = self._version.extent.spans.cast(dated).to_pandas(date_as_object=False)
        return spans.set_index("symbol")

    @property
    def last_days(self) -> pd.Series:
        return self.spans["last"]

    def whole(self, symbols: Iterable[str]) -> pd.DataFrame:
        """All their bars, with the symbols as text."""
        return self.since(dict.fromkeys(symbols, ALWAYS)).astype({"symbol": "str"})

    def since(
        self, first_days: Mapping[str, int], by_date: bool = False, fields: Sequence[str] = BAR_FIELDS
    ) -> pd.DataFrame:
        """These stored symbols' bars, each from its own day on, by symbol and date, or the reverse."""
        if not (first_days and any(map(len, self._version.bars_with(first_days, ["date"])))):
            return SCHEMAS["bars"].empty_table().to_pandas(date_as_object=False, categories=["symbol"])
        symbols = sorted(first_days)
        code_of = {symbol: code for code, symbol in enumerate(symbols)}
        firsts = np.array([*map(first_days.__getitem__, symbols), NEVER])  # code -1 is any other symbol
        masks, days, codes = [], [], []
        for batch in self._version.bars_with(first_days, ["date", "symbol"]):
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

        values = np.empty((len(fields), len(order) + 1))
        batches = self._version.bars_with(first_days, fields) if fields else ()
        for batch, mask, rows in zip(batches, masks, np.split(places, ends[:-1]), strict=False):
            for column, stored in zip(values, batch.columns, strict=True):
                column[rows] = stored.to_numpy(zero_copy_only=False)[mask]
        return pd.DataFrame(keys | dict(zip(fields, values[:, :-1], strict=True)), copy=False)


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
