"""Opens a text file, workbook, Parquet file or DataFrame as a sheet."""

import csv
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from paperdesk.data.files.cells import NoRows
from paperdesk.data.files.delimited import read_delimited
from paperdesk.data.files.layout import (
    HEAD_ROWS,
    LEVELS,
    data_rows,
    find_header,
    refuse_headless,
    sheet_of_rows,
)
from paperdesk.data.files.options import ReadOptions
from paperdesk.data.files.sheet import Sheet
from paperdesk.errors import InputError, unknown_name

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
