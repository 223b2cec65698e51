"""Where a table's header is, among title rows, and where its data begin and end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.data.files.cells import NoRows, cell_text, is_date
from paperdesk.data.files.column_names import our_name
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.errors import InputError
from paperdesk.market.tables import BAR_FIELDS

LEVELS = " | "
"""Joins the two rows of a header that gives a field and a symbol to each column."""

HEAD_ROWS = 60  # among which the header is looked for
_KEYS = {"date", "time", "symbol", "permno"}
_NUMBER = re.compile(r"[-+$]?[\d.,]*\d%?")
_FOOTNOTE = re.compile(r"(?i)\w[\w ]*:( |$)|[©*#]|(copyright|generated|exported|downloaded) ")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average):?")
_MOST_FOOTER_ROWS = 10

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_data_row: int
    recognised: int = 0
    """How many of our columns it names."""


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
    if options.header and rows and len(options.header) == len(rows[data]):
        return Header([name.strip() for name in options.header], data)
    above = next((row for row in reversed(rows[:data]) if any(row)), None)
    if above and any(above[1:]) and len(above) >= len(rows[data]):
        return Header(list(above), data)
    if options.header:
        return Header([name.strip() for name in options.header], data)
    return None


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


def data_rows(sheet: Sheet) -> Sheet:
    """The sheet without empty rows, comments, repeated headers and footers."""
    filled = np.zeros(len(sheet), dtype=np.int32)
    for column in sheet.columns:
        filled += column.is_valid().to_numpy() if column.null_count else 1
    first = sheet.columns[0]
    noise = pc.or_(pc.starts_with(first, "# "), pc.starts_with(first, "```"))
    noise = pc.or_(noise, pc.and_(pc.starts_with(first, "#"), pa.array(filled == 1)))
    named = [(name, own) for name, own in zip(sheet.names[:3], sheet.columns, strict=False) if name]
    if len(named) > 1 and all(pa.types.is_string(own.type) for _, own in named[:2]):
        noise = pc.or_kleene(noise, pc.and_(*(pc.equal(own, name) for name, own in named[:2])))
    keep = (filled > 0) & ~noise.fill_null(False).to_numpy()
    for row in np.flatnonzero(keep)[: -_MOST_FOOTER_ROWS - 1 : -1]:
        cell = cell_text(first, row)
        is_prose = _FOOTNOTE.match(cell) or (filled[row] == 1 and cell.count(" ") > 1)
        is_total = _TOTAL.fullmatch(cell) and our_name(sheet.names[0]) != "symbol"
        if is_date(cell) or not (is_prose or is_total):
            break
        keep[row] = False
    if len(sheet) > 1 and keep[0] and _is_units_row(sheet):
        keep[0] = False
    return sheet.where(keep)


def _is_units_row(sheet: Sheet) -> bool:
    """Words below the header, where the rows after them start with a date."""
    if is_date(cell_text(sheet.columns[0], 0)) or not is_date(cell_text(sheet.columns[0], 1)):
        return False
    return not any(char.isdigit() for column in sheet.columns for char in cell_text(column, 0))
