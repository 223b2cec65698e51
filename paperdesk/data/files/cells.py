"""What the parsers of dates, numbers and names share."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Ints
from paperdesk.errors import InputError

# `#n/an/a` is Bloomberg's, without its space.
_BLANKS = "- -- \u2013 \u2014 . na n/a n.a. #n/a #n/an/a <na> nan nat null none"
MISSING = frozenset({"", *_BLANKS.split()})
ENCODING_REMEDY = (
    "Save the file as UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
)
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*)""")  # how spreadsheets are told to leave a cell alone


class NoRows(InputError):
    """A file with nothing in it. Among other files it is skipped."""


class BadCell(Exception):
    """A cell that cannot be read. The sheet that holds it adds the file, the line and the value."""

    def __init__(self, row: int, complaint: str) -> None:
        self.row, self.complaint = row, complaint


def distinct_texts(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """A column's distinct cells, trimmed and in order of appearance, and each row's place among them."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    encoded = column.combine_chunks()
    cells = encoded.dictionary.cast(pa.string()).cast(pa.binary()).to_pylist()
    if encoded.null_count:
        cells.append(b"")
    texts = [_unwrapped((cell or b"").decode(errors="replace").strip()) for cell in cells]
    return texts, encoded.indices.cast(pa.int32()).fill_null(len(cells) - 1).to_numpy()


def cell_text(column: pa.ChunkedArray, row: int) -> str:
    texts, codes = distinct_texts(column[row : row + 1])
    return texts[int(codes[0])]


def _unwrapped(text: str) -> str:
    wrapped = _KEPT_AS_TEXT.fullmatch(text)
    return wrapped[1] or wrapped[2] or "" if wrapped else text
