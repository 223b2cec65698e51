"""Which symbols and days some bars cover. A segment's footer says so, and no bar need be read to learn it."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_SPANS = pa.schema({"symbol": pa.string(), "first": pa.int32(), "last": pa.int32()})
_DAYS = pa.schema({"day": pa.int32(), "bars": pa.int64()})


class Extent(NamedTuple):
    """Days are counted from 1970."""

    spans: pa.Table  # each `symbol`, with its `first` and `last` day
    days: pa.Table  # each `day`, with the number of `bars` written for it, replaced ones included

    @classmethod
    def of(cls, bars: pa.Table | pa.RecordBatch) -> "Extent":
        keys = pa.table({"symbol": bars["symbol"], "day": bars["date"].cast(pa.int32())}).unify_dictionaries()
        spans = _grouped(keys, "symbol", [("day", "min"), ("day", "max")], _SPANS)
        return cls(spans, _grouped(keys, "day", [("day", "count")], _DAYS))

    @classmethod
    def joined(cls, parts: Iterable["Extent"]) -> "Extent":
        """In order of symbol, and of day."""
        nothing = cls(_SPANS.empty_table(), _DAYS.empty_table())
        spans, days = map(pa.concat_tables, zip(nothing, *parts, strict=True))
        return cls(
            _grouped(spans, "symbol", [("first", "min"), ("last", "max")], _SPANS).sort_by("symbol"),
            _grouped(days, "day", [("bars", "sum")], _DAYS).sort_by("day"),
        )

    @classmethod
    def from_json(cls, text: bytes) -> "Extent":
        spans, days = json.loads(text)
        return cls(pa.table(spans, _SPANS), pa.table(days, _DAYS))

    def to_json(self) -> str:
        columns = [{name: np.asarray(table[name]).tolist() for name in table.column_names} for table in self]
        return json.dumps(columns, separators=(",", ":"))


def _grouped(rows: pa.Table, key: str, measures: list[tuple[str, str]], schema: pa.Schema) -> pa.Table:
    groups = rows.group_by(key, use_threads=False).aggregate(measures)
    return groups.rename_columns(schema.names).cast(schema)
