"""Sources made from another source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paperdesk.data.dataset import open_parquet, parquet_batches
from paperdesk.market.tables import SCHEMAS, About, Frames, Source, TableName


@dataclass(frozen=True)
class Replaced:
    """The source with some of its tables swapped for others. `label` must tell this swap from any other."""

    source: Source
    label: str
    tables: Mapping[TableName, pd.DataFrame]
    cache_folder: Path | None = field(default=None, kw_only=True)  # only if bars and events are kept

    @property
    def about(self) -> About:
        return self.source.about

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint}-{self.label}"

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        return self._holder(table).read(table, columns)

    def batches(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self._holder(table).batches(table, columns)

    def _holder(self, table: TableName) -> Source:
        return Frames(self.tables) if table in self.tables else self.source


@dataclass(frozen=True)
class Portable:
    """A whole source as Parquet in memory, for a machine that cannot see the workspace."""

    about: About
    fingerprint: str
    files: Mapping[TableName, bytes]
    cache_folder = None

    @classmethod
    def of(cls, source: Source) -> "Portable":
        files = {}
        for table, schema in SCHEMAS.items():
            sink = pa.BufferOutputStream()
            with pq.ParquetWriter(
                sink, schema, compression="lz4", use_dictionary=["symbol", "date"]
            ) as writer:
                for batch in source.batches(table, schema.names):
                    writer.write_batch(batch.cast(schema))
            files[table] = sink.getvalue().to_pybytes()
        return cls(source.about, source.fingerprint, files)

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        return open_parquet(table, pa.BufferReader(self.files[table])).read(columns)

    def batches(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return parquet_batches(open_parquet(table, pa.BufferReader(self.files[table])), columns)
