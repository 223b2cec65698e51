"""Versioned data sets: Parquet segments that never change, and a manifest for each version."""

import hashlib
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile, ParquetWriter

from paperdesk.data.extent import Extent
from paperdesk.dates import timestamp
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.market.symbols import ALWAYS, NEVER
from paperdesk.market.tables import (
    BATCH_ROWS,
    RECENT_DAYS,
    SCHEMAS,
    About,
    Frames,
    Source,
    TableName,
    rows_of_field,
    tickers_in,
    to_arrow,
)
from paperdesk.workspace import Workspace, atomic_path

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1
_NAME = re.compile(r"\w[\w.-]{0,63}")
_MOST_SEGMENTS = 32
_PIECE_ROWS = 1 << 20  # that are written at a time
_GROUP_ROWS = 1 << 18  # a reader of one symbol decodes its whole row group
_AGES = (64, 512, RECENT_DAYS)  # younger bars get row groups of their own, since they are often read alone
_EXTENT = b"paperdesk.extent"
FEWEST_BARS_CACHED = 100_000  # fewer are decoded in milliseconds
_GroupTest = Callable[[ParquetFile, int], bool]


def _open_parquet(table: TableName, source: Path | pa.BufferReader) -> ParquetFile:
    return ParquetFile(source, read_dictionary=["symbol"] if table == "bars" else None, pre_buffer=False)


def _parquet_writer(table: TableName, sink: Path | pa.BufferOutputStream) -> ParquetWriter:
    coded = ["symbol", "date", "series", "field", "known"]
    return ParquetWriter(sink, SCHEMAS[table], compression="lz4", use_dictionary=coded)


def _range_in(file: ParquetFile, group: int, column: str) -> tuple[Any, Any]:
    """A row group's least and greatest value. Dates are day numbers."""
    span = file.metadata.row_group(group).column(file.schema.names.index(column)).statistics
    if column == "date":
        return (span.min_raw, span.max_raw) if span else (ALWAYS, NEVER)
    return (span.min, span.max) if span else ("", chr(0x10FFFF))


def _extent_in(file: ParquetFile) -> Extent | None:
    """None for a segment of an earlier release."""
    text = (file.metadata.metadata or {}).get(_EXTENT)
    return Extent.from_json(text) if text else None


def _field_in(file: ParquetFile, name: str) -> Iterator[pa.Table]:
    """Without reading the parts of the file that cannot hold it."""
    for group in range(file.num_row_groups):
        first, last = _range_in(file, group, "field")
        if first <= name <= last:
            yield rows_of_field(file.read_row_group(group), name)


def _parquet_batches(
    file: ParquetFile, columns: Sequence[str], is_wanted: _GroupTest | None = None
) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        if not is_wanted or is_wanted(file, group):
            yield from file.iter_batches(BATCH_ROWS, [group], columns, use_threads=False)


def _by_age(bars: pa.Table) -> list[pa.Table]:
    """The oldest first. Bars of one day stay in their order, so the same one of them is in force."""
    days = bars["date"].cast(pa.int32()).to_numpy()
    ages = np.digitize(days.max() - days, _AGES)
    return [bars.filter(ages == age) for age in range(ages.max(), -1, -1) if age in ages]


@dataclass(frozen=True)
class Segment:
    file: str
    rows: int


Rows: TypeAlias = "pd.DataFrame | pa.Table | Segment"
_extents = WeakKeyDictionary[Segment, Extent]()  # since versions share most of their segments


@dataclass(frozen=True)
class Version:
    """One state of a data set."""

    folder: Path
    number: int
    created_at: str
    about: About
    segments: Mapping[TableName, Sequence[Segment]]
    notes: Mapping[str, Any]  # JSON that importing and pulling keep for their next run

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.about, sorted(self.segments.items()))).encode()).hexdigest()[:16]

    @property
    def cache_folder(self) -> Path:
        return self.folder / ".cache"

    def bar_inputs(self) -> list[tuple[int, str]]:
        """The text changes if a file is edited. A segment replaces the bars of those before it."""
        if sum(segment.rows for segment in self.segments.get("bars", ())) < FEWEST_BARS_CACHED:
            return []
        inputs = []
        for number, segment in enumerate(self.segments.get("bars", ())):
            with self._opened("bars", segment) as file:
                first_day = min(_range_in(file, group, "date")[0] for group in range(file.num_row_groups))
                found = self._path(segment).stat()
            inputs.append((first_day, f"{number} {segment.file} {found.st_size} {found.st_mtime_ns}"))
        return inputs

    def tickers(self) -> list[str]:
        found: set[str] = set()
        for segment in self.segments.get("bars", ()):
            with self._opened("bars", segment) as file:
                extent = _extent_in(file)
                found.update(
                    extent.spans["symbol"].to_pylist()
                    if extent
                    else tickers_in(_parquet_batches(file, ["symbol"]))
                )
        return sorted(found)

    def part(self, table: TableName, segments: Sequence[Segment]) -> "Version":
        """The version with nothing but these segments of one table."""
        return replace(self, segments={table: segments})

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        names = list(columns or SCHEMAS[table].names)
        if not self.segments.get(table):
            return SCHEMAS[table].empty_table().select(names)
        return pa.Table.from_batches(self.batches(table, names))

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        def is_recent(file: ParquetFile, group: int) -> bool:
            return bool(_range_in(file, group, "date")[1] >= since)

        return self._batches(table, columns, is_recent if since > ALWAYS else None)

    def _batches(
        self, table: TableName, columns: Sequence[str], is_wanted: _GroupTest | None = None
    ) -> Iterator[pa.RecordBatch]:
        for segment in self.segments.get(table, ()):
            with self._opened(table, segment) as file:
                yield from _parquet_batches(file, columns, is_wanted)

    def read_field(self, name: str) -> pa.Table:
        parts = [SCHEMAS["fields"].empty_table()]
        for segment in self.segments.get("fields", ()):
            with self._opened("fields", segment) as file:
                parts += _field_in(file, name)
        return pa.concat_tables(parts)

    def bars_with(self, first_days: Mapping[str, int], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The batches that may hold a bar of one of these symbols, from its own day on."""
        symbols = sorted(first_days)
        days = [first_days[symbol] for symbol in symbols]

        def is_wanted(file: ParquetFile, group: int) -> bool:
            first, last = _range_in(file, group, "symbol")
            since = min(days[bisect_left(symbols, first) : bisect_right(symbols, last)], default=NEVER + 1)
            return bool(since <= _range_in(file, group, "date")[1])

        return self._batches("bars", columns, is_wanted)

    def bars_of(self, tickers: set[str], columns: Sequence[str]) -> list[pa.Table]:
        """Without reading the parts of files that cannot hold them."""
        wanted, names = pa.array(list(tickers), pa.string()), list(dict.fromkeys([*columns, "symbol"]))
        batches = self.bars_with(dict.fromkeys(tickers, ALWAYS), names)
        kept = (bars.filter(pc.is_in(bars["symbol"], wanted)) for bars in batches)
        return [pa.table(bars).select(columns) for bars in kept if len(bars)]

    @cached_property
    def extent(self) -> Extent:
        return Extent.joined(self._extent_of(segment) for segment in self.segments.get("bars", ()))

    def _extent_of(self, segment: Segment) -> Extent:
        if segment not in _extents:
            with self._opened("bars", segment) as file:
                batches = _parquet_batches(file, ["date", "symbol"])
                _extents[segment] = _extent_in(file) or Extent.joined(map(Extent.of, batches))
        return _extents[segment]

    def _path(self, segment: Segment) -> Path:
        return self.folder / "segments" / segment.file

    @contextmanager
    def _opened(self, table: TableName, segment: Segment) -> Iterator[ParquetFile]:
        try:
            with _open_parquet(table, self._path(segment)) as file:
                yield file
        except (OSError, pa.ArrowInvalid) as error:
            raise PaperdeskError(
                f"Data set {self.name!r} is damaged: {str(error).rstrip('.')} ({segment.file}). "
                "Restore a backup."
            ) from error

    def manifest(self) -> str:
        fields = asdict(self)
        del fields["folder"]
        return json.dumps({"format": FORMAT} | fields, indent=1)

    @classmethod
    def load(cls, folder: Path, manifest: Path) -> "Version":
        try:
            fields = json.loads(manifest.read_bytes())
            if fields.pop("format") <= FORMAT:
                fields["about"] = About(**fields["about"])
                for files in fields["segments"].values():
                    files[:] = [Segment(**file) for file in files]
                return cls(folder, **fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PaperdeskError(
                f"Data set {folder.name!r} is damaged: {manifest} is not a whole manifest. Restore a backup."
            ) from error
        raise InputError(f"Data set {folder.name!r} was written by a newer Paperdesk. Upgrade to read it.")


class DataSet:
    def __init__(self, workspace: Workspace, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a data set. Use up to 64 letters, digits, '.', '_' or '-'."
            )
        self.workspace = workspace
        self.name = name
        self.folder = workspace.datasets / name
        self._written: set[Segment] = set()

    def latest_number(self) -> int:
        """0 where the data set does not exist."""
        return max((int(path.stem) for path in self.folder.glob("versions/*.json")), default=0)

    def version(self, number: int | None = None) -> Version:
        """The given version, or the latest."""
        number = number or self.latest_number()
        if not number:
            remedy = "`paperdesk data import FILES --name NAME` makes one from files."
            raise unknown_name("data set", self.name, self.workspace.dataset_names(), remedy)
        if not self._manifest(number).exists():
            raise InputError(f"Data set {self.name!r} has no version {number}. See `paperdesk data list`.")
        return Version.load(self.folder, self._manifest(number))

    def check_files(self) -> None:
        """Raise unless every version's manifest and every segment that one names can be decoded."""
        checked: set[Segment] = set()
        for version in map(self.version, range(1, self.latest_number() + 1)):
            for table, segments in version.segments.items():
                for segment in set(segments) - checked:
                    with version._opened(table, segment) as file:
                        file.scan_contents()
                    checked.add(segment)

    def latest(self) -> Version:
        """An empty version 0, where the data set does not exist."""
        return self.version() if self.latest_number() else Version(self.folder, 0, "", About(), {}, {})

    def locked(self) -> "BaseFileLock":
        """Hold this from reading the latest version until publishing the next."""
        from filelock import FileLock

        self.workspace.datasets.mkdir(parents=True, exist_ok=True)
        return FileLock(self.workspace.datasets / f".{self.name}.lock")

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """Hold the lock, and afterwards remove the segments that were written but not published."""
        with self.locked():
            self._written.clear()
            for scratch in self.folder.glob("segments/.*.part"):  # of an import that was killed
                scratch.unlink()
            try:
                yield
            finally:
                for segment in self._written.difference(*self.latest().segments.values()):
                    (self.folder / "segments" / segment.file).unlink()
                with suppress(OSError):  # they stay unless they are empty
                    (self.folder / "segments").rmdir()
                    self.folder.rmdir()

    def stage(
        self,
        append: Mapping[TableName, Rows] | None = None,
        overwrite: Mapping[TableName, Rows] | None = None,
        about: About | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> Version:
        """Write the segments of the next version, which no reader sees until it is published."""
        previous = self.latest()
        segments = {table: list(files) for table, files in previous.segments.items()}
        for table, rows in (overwrite or {}).items():
            segments[table] = self._segments(table, rows)
        for table, rows in (append or {}).items():
            if added := self._segments(table, rows):
                segments[table] = self._compacted(previous, table, [*segments.get(table, ()), *added])
        return replace(
            previous,
            number=previous.number + 1,
            created_at=timestamp(),
            about=about or previous.about,
            segments=segments,
            notes={**previous.notes, **(notes or {})},
        )

    def publish(self, version: Version) -> Version:
        if version.number != self.latest_number() + 1:
            raise PaperdeskError(f"Data set {self.name!r} changed in the meantime. Run the command again.")
        with atomic_path(self._manifest(version.number)) as scratch:
            scratch.write_text(version.manifest(), encoding="utf-8")
        return version

    def _manifest(self, number: int) -> Path:
        return self.folder / "versions" / f"{number}.json"

    def write(self, table: TableName, parts: Iterable[pa.Table], in_order: bool = False) -> Segment:
        """A segment for `stage`, written a part at a time. Bars are grouped by age, unless `in_order`."""
        name, rows, extents = f"{table}-{uuid4().hex}.parquet", 0, []
        # Small groups let a reader pick one field, or the latest days.
        size = BATCH_ROWS if table == "fields" or in_order else _PIECE_ROWS
        with atomic_path(self.folder / "segments" / name) as scratch, _parquet_writer(table, scratch) as file:
            for part in parts:
                for first in range(0, len(part), size):  # coded symbols are spelled out a piece at a time
                    piece = part.slice(first, size).cast(SCHEMAS[table])
                    extents += [Extent.of(piece)] if table == "bars" else []
                    for group in _by_age(piece) if table == "bars" and not in_order else [piece]:
                        file.write_table(group, _GROUP_ROWS)
                rows += len(part)
            if extents:
                file.add_key_value_metadata({_EXTENT: Extent.joined(extents).to_json()})
        self._written.add(segment := Segment(name, rows))
        return segment

    def _segments(self, table: TableName, rows: Rows) -> list[Segment]:
        """One that holds the rows, if there are any."""
        if isinstance(rows, Segment):
            return [rows] if rows.rows else []
        if not len(rows):
            return []
        return [self.write(table, [rows if isinstance(rows, pa.Table) else to_arrow(table, rows)])]

    def _compacted(self, reader: Version, table: TableName, segments: list[Segment]) -> list[Segment]:
        """Join the small recent segments, so that years of daily pulls do not slow a read."""
        if len(segments) <= _MOST_SEGMENTS:
            return segments
        sizes = [segment.rows for segment in segments]
        first = next((i for i, size in enumerate(sizes) if size <= sum(sizes[i + 1 :])), len(sizes) - 2)
        rows = reader.part(table, segments[first:]).read(table)
        return [*segments[:first], self.write(table, [rows], in_order=True)]


@dataclass(frozen=True)
class Replaced:
    """The source with some of its tables swapped for others. `label` must tell this swap from any other."""

    source: Source
    label: str
    tables: Mapping[TableName, pd.DataFrame]
    cache_folder: Path | None = field(default=None, kw_only=True)

    @property
    def about(self) -> About:
        return self.source.about

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint}-{self.label}"

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        return self._holder(table).read(table, columns)

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        return self._holder(table).batches(table, columns, since)

    def bar_inputs(self) -> list[tuple[int, str]]:
        return self._holder("bars").bar_inputs()

    def tickers(self) -> list[str]:
        return self._holder("bars").tickers()

    def read_field(self, name: str) -> pa.Table:
        return self._holder("fields").read_field(name)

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
            with _parquet_writer(table, sink) as writer:
                for batch in source.batches(table, schema.names):
                    writer.write_batch(batch.cast(schema))
            files[table] = sink.getvalue().to_pybytes()
        return cls(source.about, source.fingerprint, files)

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        return _open_parquet(table, pa.BufferReader(self.files[table])).read(columns)

    def bar_inputs(self) -> list[tuple[int, str]]:
        return []

    def tickers(self) -> list[str]:
        return tickers_in(self.batches("bars", ["symbol"]))

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        return _parquet_batches(_open_parquet(table, pa.BufferReader(self.files[table])), columns)

    def read_field(self, name: str) -> pa.Table:
        file = _open_parquet("fields", pa.BufferReader(self.files["fields"]))
        return pa.concat_tables([SCHEMAS["fields"].empty_table(), *_field_in(file, name)])
