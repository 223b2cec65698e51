"""Text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from paperdesk.data.files.aliases import our_name
from paperdesk.data.files.cells import ENCODING_REMEDY
from paperdesk.data.files.layout import (
    HEAD_ROWS,
    Header,
    data_rows,
    find_header,
    refuse_headless,
    sheet_of_rows,
)
from paperdesk.data.files.options import ReadOptions
from paperdesk.data.files.sheet import Sheet
from paperdesk.errors import InputError
from paperdesk.market.tables import BAR_FIELDS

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
