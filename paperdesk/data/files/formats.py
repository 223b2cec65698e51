"""File formats: opens CSV and other delimited text, workbooks, Parquet, JSON and DataFrames as a sheet."""

import csv
import io
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from paperdesk.data.files.cells import ENCODING_REMEDY, NoRows
from paperdesk.data.files.column_names import our_name
from paperdesk.data.files.layout import (
    HEAD_ROWS,
    LEVELS,
    Header,
    data_rows,
    find_header,
    refuse_headless,
    sheet_of_rows,
)
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.tables import BAR_FIELDS

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm", ".json")
MOST_ROWS = 200_000_000
MOST_BYTES = 20 * 10**9


def open_sheet(source: Source, options: ReadOptions | None = None) -> Sheet:
    options = options or ReadOptions()
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "The DataFrame", options)
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a file.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**9} GB a file. Split it.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"{path} is a {suffix} file. Unpack or save it as CSV, .xlsx or Parquet.")
    read = {".parquet": _parquet, ".pq": _parquet, ".xlsx": _workbook, ".xlsm": _workbook, ".json": _json}
    try:
        sheet = read.get(suffix, read_delimited)(path, options)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, csv.Error, BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Check that it is a whole {suffix} file."
        ) from None
    stem = path.name
    while (extension := Path(stem).suffix).lower() in SUFFIXES:
        stem = stem.removesuffix(extension)
    return replace(sheet, stem=stem)


def _from_frame(frame: pd.DataFrame, origin: str, options: ReadOptions) -> Sheet:
    index = frame.index
    levels = [] if isinstance(index, pd.RangeIndex) and not index.name else range(index.nlevels)
    named = [(index.names[level], index.get_level_values(level)) for level in levels]
    named = [(name, cells) for name, cells in named if name is None or name not in frame.columns]
    names, columns = [], []
    for name, cells in [*named, *frame.items()]:
        parts = name if isinstance(name, tuple) else () if name is None else (name,)
        names.append(LEVELS.join(filter(None, (str(part).strip() for part in parts))))
        if cells.dtype == object or isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.astype("str")
        columns.append(pa.chunked_array(pa.array(cells, from_pandas=True)))
    return _typed(origin, names, columns, options)


def _parquet(path: Path, options: ReadOptions) -> Sheet:
    from pyarrow import parquet

    if parquet.read_metadata(path).num_rows > MOST_ROWS:
        raise InputError(f"{path} is over the limit of {MOST_ROWS:,} rows. Import fewer symbols or years.")
    texts = [field.name for field in parquet.read_schema(path) if _is_text(field.type)]
    table = parquet.ParquetFile(path, read_dictionary=texts, pre_buffer=False).read()
    # pandas writes its index last.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.select(sorted(range(table.num_columns), key=lambda at: table.field(at).name not in index))
    return _typed(str(path), table.column_names, table.columns, options)


def _json(path: Path, options: ReadOptions) -> Sheet:
    return _from_frame(pd.DataFrame(json.loads(path.read_bytes())), str(path), options)


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _typed(origin: str, names: list[str], columns: list[pa.ChunkedArray], options: ReadOptions) -> Sheet:
    if not columns:
        raise NoRows(f"{origin} is empty. Give one with a header and rows.")
    columns = [column.cast(pa.string()) if _is_text(column.type) else column for column in columns]
    return Sheet(origin, [name.strip() for name in names], columns, options, range(1, len(columns[0]) + 1))


def _workbook(path: Path, options: ReadOptions) -> Sheet:
    import openpyxl

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # of styles that we do not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if options.sheet and options.sheet not in book.sheetnames:
            raise unknown_name(f"sheet in {path}", options.sheet, book.sheetnames)
        page = book[options.sheet] if options.sheet else book.worksheets[0]
        page.reset_dimensions()
        rows = [["" if cell is None else str(cell).strip() for cell in row] for row in page.values]
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    header = find_header(rows[:HEAD_ROWS], options) or refuse_headless(path, rows)
    numbered = list(enumerate(rows, 1))[header.first_data_row :]
    return data_rows(sheet_of_rows(path, header, numbered, options))


_DELIMITERS = "\t;|,"


def read_delimited(path: Path, options: ReadOptions) -> Sheet:
    head = _lines(path, options, HEAD_ROWS)
    if any("\0" in line for line in head):
        raise InputError(f"{path} is not {options.encoding} text. {ENCODING_REMEDY}")
    delimiter, header = _delimiter_and_header(path, head, options)
    if (sheet := _regular(path, delimiter, header, options)) is None:
        sheet = _ragged(path, delimiter, header, options)
    return replace(data_rows(sheet), usual_mark=None if delimiter == ";" else ".")


def _lines(path: Path, options: ReadOptions, count: int | None = None) -> list[str]:
    # Stray bytes in a title, or in a column that we do not use, are harmless. Used cells are checked.
    with io.TextIOWrapper(pa.input_stream(path), options.encoding, errors="replace") as file:
        return [line.removeprefix("\ufeff") for line in islice(file, count)]


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _delimiter_and_header(path: Path, head: list[str], options: ReadOptions) -> tuple[str, Header]:
    present = [mark for mark in _DELIMITERS if 3 * sum(mark in line for line in head) > len(head)]
    present = present or [mark for mark in _DELIMITERS if any(mark in line for line in head)] or [","]
    # A line at a time, so that a row's index is its line's even if a title has a stray quotation mark.
    splits = {mark: [next(_split([line], mark), []) for line in head] for mark in present}
    headers = {mark: header for mark, rows in splits.items() if (header := find_header(rows, options))}
    if not headers:
        refuse_headless(path, splits[present[0]])
    return max(headers.items(), key=lambda found: found[1].recognised)


def _regular(path: Path, delimiter: str, header: Header, options: ReadOptions) -> Sheet | None:
    """Through pyarrow, which cannot pad short rows, or skip a space before a quoted cell."""
    ours = [our_name(name) for name in header.names]
    as_text = {str(position): pa.string() for position in range(len(ours))}
    attempts = [as_text]
    # Parsing a long table's plain numbers at once halves the time and memory. Errors are found in the text.
    if delimiter != ";" and not (options.decimal or options.columns) and 2 * header.recognised > len(ours):
        numeric = [key for key, name in zip(as_text, ours, strict=True) if name in (*BAR_FIELDS, "value")]
        attempts.insert(0, as_text | {key: pa.float64() for key in numeric if key != "0"})
    for types in attempts:
        with suppress(pa.ArrowInvalid):
            columns = pyarrow.csv.read_csv(
                path,
                pyarrow.csv.ReadOptions(
                    column_names=list(types), skip_rows=header.first_data_row, encoding=options.encoding
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=["", " "], strings_can_be_null=True, check_utf8=False
                ),
            ).columns
            if any(
                own.type == pa.string() and pc.any(pc.starts_with(own, ' "')).as_py() for own in columns[1:2]
            ):
                return None
            _make_contiguous(columns)
            first = header.first_data_row + 1
            return Sheet(str(path), header.names, columns, options, range(first, first + len(columns[0])))
    return None


def _make_contiguous(columns: list[pa.ChunkedArray]) -> None:
    """numpy then shares the numbers. A column at a time, a large file is never in memory twice."""
    for position in range(len(columns)):
        if columns[position].num_chunks > 1 and columns[position].type == pa.float64():
            columns[position] = pa.chunked_array([columns[position].combine_chunks()])
            pa.default_memory_pool().release_unused()


def _ragged(path: Path, delimiter: str, header: Header, options: ReadOptions) -> Sheet:
    lines = _lines(path, options)[header.first_data_row :]
    rows = list(enumerate(_split(lines, delimiter), header.first_data_row + 1))
    if len(rows) > 2 and not lines[-1].endswith("\n"):
        (line, last), widths = rows[-1], {len(row) for _, row in rows[:-1] if row}
        if len(widths) == 1 and 1 < len(last) < min(widths) and last[0][:1].isdigit():
            raise InputError(f"{path} is cut off in row {line}. Save it again, or remove that row.")
    return sheet_of_rows(path, header, rows, options)
