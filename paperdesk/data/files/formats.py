"""Opens delimited text, a workbook, Parquet, JSON or a DataFrame, and finds the table among its rows."""

import csv
import io
import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow import parquet

from paperdesk.data import spool
from paperdesk.data.files.cells import ENCODING_REMEDY, NoRows, cell_text, is_date
from paperdesk.data.files.column_names import our_name
from paperdesk.data.files.sheet import SKIP, ReadOptions, Sheet
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.tables import BAR_FIELDS

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm", ".json")
MOST_ROWS = 200_000_000
MOST_BYTES = 20 * 10**9
MOST_COLUMNS = 50_000
MOST_LINE_LENGTH = 2 * 10**6
MOST_JSON_BYTES, MOST_JSON_DEPTH = 100 * 10**6, 20
MOST_LOOSE_CELLS = 50_000_000  # of a workbook or of text with uneven rows, where each is a Python object
FREELY_UNPACKED, MOST_PACKING = 20 * 10**6, 50  # beyond those bytes, a file may unpack to 50 times its size

PART_BYTES = 1 << 25  # of text, read at once

_DELIMITERS = "\t;|,"
LEVELS = " | "  # joins the two rows of a header that gives a field and a symbol to each column
HEAD_ROWS = 60  # among which the header is looked for
_KEYS = {"date", "time", "symbol", "permno"}
_NUMBER = re.compile(r"[-+$]?[\d.,]*\d%?")
_FOOTNOTE = re.compile(r"(?i)\w[\w ]*:( |$)|[©*#]|(copyright|generated|exported|downloaded) ")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average):?")
_MOST_FOOTER_ROWS = 10
_ONLY_BRACKETS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff"), bytes(set(range(256)) - set(b"[{]}"))
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_data_row: int
    recognised: int = 0  # how many of our columns it names


class _Text(NamedTuple):
    """Whole lines of a file: all of them, or a part."""

    source: Path | pa.Buffer
    encoding: str
    skipped: int = 0  # lines before its first row of data
    first_line: int = 1  # that row's line in the file


def open_sheet(source: Source, options: ReadOptions | None = None) -> Sheet:
    [sheet] = open_parts(source, options, whole=True)
    return sheet


def open_parts(source: Source, options: ReadOptions | None = None, whole: bool = False) -> Iterator[Sheet]:
    """The table's rows in one or more sheets. Only long text and Parquet files have several."""
    options = options or ReadOptions()
    if isinstance(source, pd.DataFrame):
        yield _without_skipped(_from_frame(source, "The DataFrame", options))
        return
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a file.")
    _limit(path, path.stat().st_size, MOST_BYTES, "bytes a file")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"{path} is a {suffix} file. Unpack or save it as CSV, .xlsx or Parquet.")
    stem = path.name
    while (extension := Path(stem).suffix).lower() in SUFFIXES:
        stem = stem.removesuffix(extension)
    marks: dict[str, str] = {}
    try:
        if read := {".xlsx": _workbook, ".xlsm": _workbook, ".json": _json}.get(suffix):
            sheets = iter([read(path, options)])
        else:
            sheets = (_parquet if suffix in (".parquet", ".pq") else _delimited)(path, options, whole)
        for sheet in sheets:
            yield _without_skipped(replace(sheet, stem=stem, earlier_marks=marks))
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Split it, and import the parts in turn.") from None
    except (OSError, ValueError, KeyError, csv.Error, BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Check that it is a whole {suffix} file."
        ) from None


def _limit(origin: object, size: int, most: int, unit: str, remedy: str = "split it") -> None:
    if size > most:
        raise InputError(f"{origin} is over the limit of {most:,} {unit}. Check the file, or {remedy}.")


def _limit_unpacked(path: Path, sizes: Iterable[int]) -> None:
    most = min(FREELY_UNPACKED + MOST_PACKING * path.stat().st_size, MOST_BYTES)
    for size in accumulate(sizes):
        _limit(path, size, most, "unpacked bytes for a file of its size", "save it as plain CSV")


def _without_skipped(sheet: Sheet) -> Sheet:
    def is_kept(name: str) -> bool:
        return SKIP not in (name, *map(sheet.options.mapped, [name, *name.split(LEVELS)]))

    sheet.options.names_met.update(
        part.lower() for name in sheet.names for part in (name, *name.split(LEVELS))
    )
    if not (kept := [at for at, name in enumerate(sheet.names) if is_kept(name)]):
        raise sheet.error("has only columns that are skipped. Skip fewer.")
    return sheet.select(kept)


def _from_frame(frame: pd.DataFrame, origin: str, options: ReadOptions) -> Sheet:
    _limit(origin, frame.shape[1], MOST_COLUMNS, "columns")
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


def _parquet(path: Path, options: ReadOptions, whole: bool) -> Iterator[Sheet]:
    shape = parquet.read_metadata(path)
    _limit(path, shape.num_rows, MOST_ROWS, "rows")
    _limit(path, shape.num_columns, MOST_COLUMNS, "columns")
    texts = [field.name for field in parquet.read_schema(path) if _is_text(field.type)]
    with parquet.ParquetFile(path, read_dictionary=texts, pre_buffer=False, buffer_size=1 << 16) as file:
        if whole or shape.num_rows <= spool.PART_ROWS:
            tables = iter([file.read()])
        else:
            tables = map(pa.Table.from_batches, spool.gathered(file.iter_batches(spool.PART_ROWS // 4), len))
        # pandas writes its index last.
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        names, done = file.schema_arrow.names, 0
        for table in tables:
            ordered = table.select(sorted(range(len(names)), key=lambda at: names[at] not in index))
            sheet = _typed(str(path), ordered.column_names, ordered.columns, options)
            lines = range(done + 1, (done := done + len(sheet)) + 1)
            yield replace(sheet, lines=lines, continues=done < shape.num_rows)


def _json(path: Path, options: ReadOptions) -> Sheet:
    _limit(path, path.stat().st_size, MOST_JSON_BYTES, "bytes of JSON")
    brackets = np.frombuffer((content := path.read_bytes()).translate(*_ONLY_BRACKETS), np.int8)
    _limit(path, brackets.cumsum(dtype=np.int32).max(initial=0), MOST_JSON_DEPTH, "levels of nesting")
    return _from_frame(pd.DataFrame(json.loads(content)), str(path), options)


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _typed(origin: str, names: list[str], columns: list[pa.ChunkedArray], options: ReadOptions) -> Sheet:
    if not columns:
        raise NoRows(f"{origin} is empty. Give one with a header and rows.")
    columns = [column.cast(pa.string()) if _is_text(column.type) else column for column in columns]
    return Sheet(origin, [name.strip() for name in names], columns, options, range(1, len(columns[0]) + 1))


def _workbook(path: Path, options: ReadOptions) -> Sheet:
    import openpyxl

    with ZipFile(path) as archive:
        _limit_unpacked(path, (member.file_size for member in archive.infolist()))
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # of styles that we do not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if options.sheet and options.sheet not in book.sheetnames:
            raise unknown_name(f"sheet in {path}", options.sheet, book.sheetnames)
        page = book[options.sheet] if options.sheet else book.worksheets[0]
        page.reset_dimensions()
        rows, width = [], 0
        for row in page.values:
            rows.append(["" if cell is None else str(cell).strip() for cell in row])
            _limit(path, len(rows) * (width := max(width, len(row))), MOST_LOOSE_CELLS, "cells in a workbook")
    rows = [row + [""] * (width - len(row)) for row in rows]
    header = find_header(rows[:HEAD_ROWS], options) or refuse_headless(path, rows)
    numbered = list(enumerate(rows, 1))[header.first_data_row :]
    title = "\n".join(map(" ".join, rows[: header.first_data_row]))
    return replace(data_rows(sheet_of_rows(path, header, numbered, options)), title=title)


def _delimited(path: Path, options: ReadOptions, whole: bool) -> Iterator[Sheet]:
    head = _lines(path, _Text(path, options.encoding), HEAD_ROWS)
    if any("\0" in line for line in head):
        raise InputError(f"{path} is not {options.encoding} text. {ENCODING_REMEDY}")
    _limit(
        path,
        max((line.count(mark) + 1 for line in head for mark in _DELIMITERS), default=0),
        MOST_COLUMNS,
        "columns",
    )
    delimiter, header = _delimiter_and_header(path, head, options)
    if path.suffix.lower() == ".gz":
        with pa.input_stream(path) as stream:
            _limit_unpacked(path, map(len, iter(lambda: stream.read(2**22), b"")))
    title = "\n".join(map(" ".join, _split(head[: header.first_data_row], delimiter)))
    skipped, line = header.first_data_row, header.first_data_row + 1
    for text, following in pairwise(chain(_texts(path, options.encoding, whole), [None])):
        assert text is not None
        rows = path, text._replace(skipped=skipped, first_line=line), delimiter, header, options
        if (sheet := _regular(*rows)) is None:
            sheet = _ragged(*rows)
        mark = None if delimiter == ";" else "."
        sheet = replace(sheet, title=title, usual_mark=mark, continues=following is not None)
        yield data_rows(sheet, below_header=line == header.first_data_row + 1)
        skipped, line = 0, line + len(sheet)


def _texts(path: Path, encoding: str, whole: bool) -> Iterator[_Text]:
    """A long file is cut between lines. Its last part is never short, so a footer stays in one piece."""
    if whole or path.stat().st_size * (10 if path.suffix.lower() == ".gz" else 1) <= PART_BYTES:
        yield _Text(path, encoding)
        return
    with pa.transcoding_input_stream(pa.input_stream(path), encoding, "utf-8") as stream:
        held = stream.read(PART_BYTES)
        while len(following := stream.read(PART_BYTES)) == PART_BYTES:
            if not (end := held.rfind(b"\n") + 1 or held.rfind(b"\r", 0, -1) + 1):
                _limit(path, len(held), MOST_LINE_LENGTH, "characters a line")
            yield _Text(pa.py_buffer(held)[:end], "utf-8")
            held = held[end:] + following
        yield _Text(pa.py_buffer(held + following), "utf-8")


def _lines(path: Path, text: _Text, count: int | None = None) -> list[str]:
    # Stray bytes in a title, or in a column that we do not use, are harmless. Used cells are checked.
    with io.TextIOWrapper(pa.input_stream(text.source), text.encoding, errors="replace") as file:
        lines = []
        for line in islice(iter(lambda: file.readline(MOST_LINE_LENGTH + 1), ""), count):
            _limit(path, len(line), MOST_LINE_LENGTH, "characters a line")
            lines.append(line.removeprefix("\ufeff"))
    return lines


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


def _regular(path: Path, text: _Text, delimiter: str, header: Header, options: ReadOptions) -> Sheet | None:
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
                text.source,
                pyarrow.csv.ReadOptions(
                    column_names=list(types), skip_rows=text.skipped, encoding=text.encoding
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=["", " "], strings_can_be_null=True, check_utf8=False
                ),
            ).columns
            if types.get("1") == pa.string() and pc.any(pc.starts_with(columns[1], ' "')).as_py():
                return None
            _make_contiguous(columns)
            first = text.first_line
            return Sheet(str(path), header.names, columns, options, range(first, first + len(columns[0])))
    return None


def _make_contiguous(columns: list[pa.ChunkedArray]) -> None:
    """numpy then shares the numbers. A column at a time, a large file is never in memory twice."""
    for position in range(len(columns)):
        if columns[position].num_chunks > 1 and columns[position].type == pa.float64():
            columns[position] = pa.chunked_array([columns[position].combine_chunks()])
            pa.default_memory_pool().release_unused()


def _ragged(path: Path, text: _Text, delimiter: str, header: Header, options: ReadOptions) -> Sheet:
    lines = _lines(path, text)[text.skipped :]
    _limit(path, len(lines) * len(header.names), MOST_LOOSE_CELLS, "cells where rows differ in length")
    rows = list(enumerate(_split(lines, delimiter), text.first_line))
    if len(rows) > 2 and not lines[-1].endswith("\n"):
        (line, last), widths = rows[-1], {len(row) for _, row in rows[:-1] if row}
        if len(widths) == 1 and 1 < len(last) < min(widths) and last[0][:1].isdigit():
            raise InputError(f"{path} is cut off in row {line}. Save it again, or remove that row.")
    return sheet_of_rows(path, header, rows, options)


def find_header(rows: Rows, options: ReadOptions) -> Header | None:
    """The header among the first rows of a table, whose cells are trimmed."""
    best, best_rank = None, (0, 0)
    dated_rows = 0
    for index, row in enumerate(rows):
        if any(is_date(cell) and not _NUMBER.fullmatch(cell.replace(".", "/")) for cell in row[:20]):
            dated_rows += 1
            if dated_rows > 5:
                break
            continue
        if two_rows := _two_row_header(rows, index):
            return two_rows
        ours = {options.mapped(cell) or our_name(cell) for cell in row} - {None}
        rank = (len(ours), sum(map(bool, row)))
        if ours & _KEYS and rank > best_rank:
            best, best_rank = Header(list(row), index + 1, len(ours)), rank
    if best:
        return best
    data = next((index for index, row in enumerate(rows) if _looks_like_data(row)), 0)
    given = Header([name.strip() for name in options.header], data) if options.header else None
    if given and rows and len(given.names) == len(rows[data]):
        return given
    above = next((row for row in reversed(rows[:data]) if any(row)), None)
    if above and any(above[1:]) and len(above) >= len(rows[data]):
        return Header(list(above), data)
    return given


def _looks_like_data(row: Sequence[str]) -> bool:
    return sum(map(bool, row)) > 1 and (is_date(row[0]) or (bool(row[0]) and is_date(row[1])))


def _two_row_header(rows: Rows, index: int) -> Header | None:
    """yfinance's header: a row of fields and a row of symbols in either order, then perhaps "Date" alone."""
    if index + 1 >= len(rows):
        return None
    upper, lower = rows[index], rows[index + 1]
    if len(upper) != len(lower) or is_date(lower[0] if lower else "") or not any(upper[1:]):
        return None
    corner = our_name(upper[0]), our_name(lower[0])
    if corner not in {("close", "symbol"), ("symbol", "close")} and lower[0]:
        return None
    if not any(_names_fields(row[1:]) for row in (upper, lower)) or any(map(is_date, lower[1:3])):
        return None
    names, merged = ["date"], ""
    for top, bottom in zip(upper[1:], lower[1:], strict=True):
        merged = top or merged  # a spreadsheet merges equal neighbours
        names.append(f"{merged}{LEVELS}{bottom}" if bottom else top)
    if not all(lower[2:]) or not lower[-1]:
        return None
    if our_name(names[1]) == "date":  # a saved row number comes before the date
        names[0] = ""
    third = rows[index + 2] if index + 2 < len(rows) else []
    names_the_index = bool(third) and not any(third[1:]) and not is_date(third[0])
    return Header(names, index + 2 + names_the_index, len(BAR_FIELDS))


def _names_fields(cells: Sequence[str]) -> bool:
    named = [cell for cell in cells if cell]
    return 2 * sum(our_name(cell) in BAR_FIELDS for cell in named) > len(named)


def refuse_headless(path: Path, rows: Rows) -> NoReturn:
    first = next((row for row in rows if any(row)), None)
    if first is None:
        raise NoRows(f"{path} is empty. Give a file with a header and rows.")
    raise InputError(
        f"{path} has no header that names a date or symbol column: it starts with {' '.join(first)[:80]!r}. "
        "If it has no header, name its columns in order, as in --header date,open,high,low,close,volume. "
        "If it has one, map its names, as in --column NAME=date."
    )


def sheet_of_rows(
    path: Path, header: Header, numbered: Sequence[tuple[int, list[str]]], options: ReadOptions
) -> Sheet:
    width = len(header.names)
    for line, row in numbered:
        if any(row[width:]) and not row[0].startswith("#"):
            raise InputError(
                f"{path}, row {line}: there are {len(row)} cells, but {width} column names. "
                "Name every column, and put quotation marks around cells that hold the separator."
            )
    columns = [
        pa.chunked_array([[row[at] or None if at < len(row) else None for _, row in numbered]], pa.string())
        for at in range(width)
    ]
    return Sheet(str(path), header.names, columns, options, [line for line, _ in numbered])


def data_rows(sheet: Sheet, below_header: bool = True) -> Sheet:
    """The sheet without empty rows, comments, repeated headers and footers."""
    filled = np.zeros(len(sheet), dtype=np.int32)
    for column in sheet.columns:
        filled += column.is_valid().to_numpy() if column.null_count else 1
    first = sheet.columns[0]
    noise = pc.or_(pc.starts_with(first, "# "), pc.starts_with(first, "```"))
    noise = pc.or_(noise, pc.and_(pc.starts_with(first, "#"), pa.array(filled == 1)))
    named = [(name, cells) for name, cells in zip(sheet.names[:3], sheet.columns, strict=False) if name]
    if len(named) > 1 and all(pa.types.is_string(cells.type) for _, cells in named[:2]):
        noise = pc.or_kleene(noise, pc.and_(*(pc.equal(cells, name) for name, cells in named[:2])))
    keep = (filled > 0) & ~noise.fill_null(False).to_numpy()
    for row in () if sheet.continues else np.flatnonzero(keep)[: -_MOST_FOOTER_ROWS - 1 : -1]:
        cell = cell_text(first, row)
        is_prose = _FOOTNOTE.match(cell) or (filled[row] == 1 and cell.count(" ") > 1)
        is_total = _TOTAL.fullmatch(cell) and our_name(sheet.names[0]) != "symbol"
        if is_date(cell) or not (is_prose or is_total):
            break
        keep[row] = False
    if below_header and len(sheet) > 1 and keep[0] and _is_units_row(sheet):
        keep[0] = False
    return sheet.where(keep)


def _is_units_row(sheet: Sheet) -> bool:
    """Words below the header, where the rows after them start with a date."""
    if is_date(cell_text(sheet.columns[0], 0)) or not is_date(cell_text(sheet.columns[0], 1)):
        return False
    return not any(char.isdigit() for column in sheet.columns for char in cell_text(column, 0))
