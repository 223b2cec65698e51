"""A user's table before it is understood: named columns of cells, and the options for reading them."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Bools, Days, Floats, Ints
from paperdesk.data.files.cells import (
    ENCODING_REMEDY,
    MISSING,
    BadCell,
    cell_text,
    cleaned,
    days_of,
    distinct_texts,
    has_a_number,
    has_dotted_thousands,
    is_date,
    parse_numbers,
    parse_stamps,
    plain_numbers,
    proved_mark,
)
from paperdesk.data.files.column_names import ALIASES, our_name, simplified
from paperdesk.data.spool import blank
from paperdesk.errors import InputError, listed, unknown_name
from paperdesk.market.symbols import canonical

DATE_ORDERS = ("dmy", "mdy", "ymd")
BASES = ("raw", "split-adjusted", "adjusted")
_INDEX_NAMES = ("", "index", "indexlevel0", "unnamed0", "level0")
_NUMBER_FORMAT = re.compile(r"[.,]0{1,2}$|\W")
SKIP = "skip"
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not say for itself. `import_data` describes each option."""

    columns: Mapping[str, str] = field(default_factory=dict)
    header: Sequence[str] = ()
    date_order: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    symbol: str | None = None
    basis: str | None = None
    wide: bool = False
    to_daily: bool = False
    names_met: set[str] = field(default_factory=set, compare=False, repr=False)  # of the columns read so far

    def mapped(self, name: str) -> str | None:
        """Our name for a column, if the user has given one."""
        given = (ours for theirs, ours in self.columns.items() if theirs.strip().lower() == name.lower())
        return next(given, None)

    def __post_init__(self) -> None:
        for kind, value, choices in [
            ("date order", self.date_order, DATE_ORDERS),
            ("price basis", self.basis, BASES),
            *(("column", ours, (*ALIASES, SKIP)) for ours in self.columns.values()),
        ]:
            if value is not None and value not in choices:
                raise unknown_name(kind, value, choices)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark cannot be {self.decimal!r}. Use '.' or ','.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise unknown_name("encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]) from None


@dataclass(frozen=True)
class Sheet:
    origin: str  # how messages name the source
    names: list[str]
    columns: list[pa.ChunkedArray]
    options: ReadOptions
    lines: Sequence[int] | Ints  # each row's line in a text file, or its number in any other source
    stem: str = ""  # the file's name without its extensions
    title: str = ""  # the rows above the header
    usual_mark: str | None = "."  # the decimal mark where no cell proves one; semicolons leave it open
    continues: bool = False  # whether this is a part of a long file, and not the last
    earlier_marks: dict[str, str] = field(default_factory=dict)  # that those parts `proved` and `assumed`

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin} {message}")

    def refuse(self, rows: Bools, column: int, complaint: str) -> None:
        """Stop at the first of these rows, if there is one."""
        if rows.any():
            raise self._bad_cell(int(rows.argmax()), column, complaint)

    def where(self, rows: Bools) -> "Sheet":
        if rows.all():
            return self
        mask = pa.array(rows)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, lines=np.asarray(self.lines)[rows])

    def select(self, positions: Sequence[int]) -> "Sheet":
        names, columns = [self.names[at] for at in positions], [self.columns[at] for at in positions]
        return replace(self, names=names, columns=columns)

    @cached_property
    def blocks(self) -> list["Sheet"]:
        """The tables that stand side by side, each with dates of its own, as Bloomberg's do. Often none."""
        if self._positions.keys() & {"permno", "series", "known"} or self.symbol_column() is not None:
            return []
        has_closes = self._positions.keys() & {"close", "adj_close"}
        dated = [
            at
            for at, name in enumerate(self.names)
            if (self.is_headed_as_dates(at) and is_date(self._first(at)))
            or (not (at and (has_closes or name.isupper())) and self.holds_dates(at))
        ]
        last = len(self.names) - 1
        starts = [at for at in dated if at + 1 not in dated and (at < last or self.is_headed_as_dates(at))]
        blocks = [self.select(range(*ends)) for ends in pairwise([*starts, last + 1]) if starts[1:]]
        return [b.where(np.any([cells.is_valid().to_numpy() for cells in b.columns], axis=0)) for b in blocks]

    def is_headed_as_dates(self, position: int) -> bool:
        name = simplified(self.names[position]).rstrip("0123456789")
        return name in ("", "unnamed", "datum", "dates", "date") and not self.names[position].isdigit()

    def find(self, ours: str) -> int | None:
        """The position of the column that we call `ours`."""
        positions = self._positions.get(ours, [])
        if len(positions) > 1 and not self.columns[positions[0]].equals(self.columns[positions[1]]):
            first, second = (self.names[position] for position in positions[:2])
            mapped = self.options.mapped
            if simplified(first) == simplified(second) and mapped(first) == mapped(second):
                raise self.error(f"has two {ours} columns, {first!r} and {second!r}. Remove or rename one.")
        return positions[0] if positions else None

    def need(self, ours: str) -> int:
        if (position := self.find(ours)) is None:
            raise self.lacks(ours)
        return position

    def lacks(self, ours: str, other_remedy: str = "") -> InputError:
        names = listed(list(map(repr, self.names)), 12)
        if "\ufffd" in names:
            return self.error(f"has no {ours} column, and is not {self.options.encoding}. {ENCODING_REMEDY}")
        return self.error(
            f"has no {ours} column among {names}. Rename the right one {ours!r}, "
            f"or map it with --column NAME={ours}. {other_remedy}".rstrip()
        )

    def date_column(self) -> int:
        """A saved index of dates, else the column named as dates are, else an early one that holds them."""
        if not all(block.columns[0].equals(self.blocks[0].columns[0]) for block in self.blocks):
            raise self.error("has several columns of dates, which differ. Save each table in its own file.")
        named = [position for ours in ("date", "time") if (position := self.find(ours)) is not None]
        if named and not (self.is_index(0) and self.holds_dates(0)):
            return named[0]
        for position in range(min(2, len(self.names))):
            if self.holds_dates(position) or (self.is_index(position) and is_date(self._first(position))):
                return position
        raise self.lacks("date")

    def symbol_column(self) -> int | None:
        """None in a wide table, even one with a column for a ticker such as SYM."""
        position = self.find("symbol")
        if position is None or self.options.wide:
            return None
        ticker_like = len(self.names[position]) <= 4 and self.find("value") is None
        return None if ticker_like and self.holds_numbers(position) else position

    def need_symbols(self) -> int:
        permno = self.find("permno")
        return permno if permno is not None and self.find("symbol") is None else self.need("symbol")

    def holds_dates(self, position: int) -> bool:
        first = self._first(position)
        return is_date(first) and not first.replace(".", "", 1).isdigit()

    def holds_numbers(self, position: int) -> bool:
        sample = self.columns[position].drop_null()[:_SAMPLE_ROWS]
        return not pa.types.is_temporal(sample.type) and has_a_number(sample)

    def symbol_columns(self, date: int) -> list[int]:
        """The columns of a wide table that belong to symbols: not the date, an index or remarks."""
        return [
            at
            for at in self.other_columns(date)
            if (self.names[at].isupper() and len(self.names[at]) <= 4 and at != self.find("symbol"))
            or self.holds_numbers(at)
            or self._first(at).lower() in ("", "keep")
        ]

    def is_mapped(self, position: int) -> bool:
        return self.options.mapped(self.names[position]) is not None

    def is_index(self, position: int) -> bool:
        """Whether a column is unnamed, as the index is that pandas saves."""
        name = simplified(self.names[position])
        return name in _INDEX_NAMES and (position == 0 or name != "index")

    def other_columns(self, *used: int | None) -> list[int]:
        return [at for at in range(len(self.names)) if at not in used and not self.is_index(at)]

    def stamps(self, position: int) -> Days:
        with self._reading(position):
            stamps = parse_stamps(self.columns[position], self.options.date_order)
        self.refuse(np.isnat(stamps), position, "is not a date. Fill it in, or remove the row.")
        return stamps

    def dates(self, position: int) -> Days:
        return days_of(self.stamps(position))

    def optional_dates(self, *positions: int | None) -> list[Days]:
        return [stamps.astype("datetime64[D]") for stamps in self.optional_stamps(*positions)]

    def optional_stamps(self, *positions: int | None) -> list[Days]:
        """Columns of times that may be blank or absent. Any of them can prove the day and month order."""
        absent = pa.nulls(len(self), pa.string())
        texts = [absent if at is None else self.columns[at].cast(pa.string()) for at in positions]
        chunks = [chunk for text in texts for chunk in pa.chunked_array(text).chunks]
        try:
            stamps = parse_stamps(pa.chunked_array(chunks, "string"), self.options.date_order)
        except BadCell as bad:
            which, row = divmod(bad.row, len(self))
            raise self._bad_cell(row, positions[which] or 0, bad.complaint) from None
        return np.split(stamps, len(positions))

    def numbers(self, positions: Iterable[int], *, ratios: Iterable[int | None] = ()) -> list[Floats]:
        """Columns as floats, NaN where blank. Any of them can prove the decimal mark for all.

        The mark that one part of a file has proved holds for its later parts, and must not contradict the
        one that an earlier part was read with.
        """
        columns = {position: self.columns[position] for position in positions}
        parsed = {position: plain_numbers(column) for position, column in columns.items()}
        texts = [position for position, column in columns.items() if pa.types.is_string(column.type)]
        proved = self.earlier_marks.get("proved")
        mark = proved or self.options.decimal
        if (mark or self.usual_mark) != "." or any(values is None for values in parsed.values()):
            cells = {at: cleaned(columns[at]) for at in parsed if at in texts or parsed[at] is None}
            # Some sites write volumes as 1.311.194 beside prices with a decimal point.
            dotted = [at for at in cells if has_dotted_thousands(cells[at])]
            proved = proved or proved_mark(cells[at] for at in cells if at not in dotted)
            if proved and proved != self.earlier_marks.get("assumed", proved):
                raise self.error(
                    f"shows only in its later rows that its decimal mark is {proved!r}. "
                    f"Give --decimal {proved} to read every row that way, or write all numbers as 1234.5."
                )
            if proved and self.continues:
                self.earlier_marks["proved"] = proved
            mark = proved or mark
            if not mark and any(pc.any(pc.match_substring(c, ",")).as_py() for c in cells.values()):
                mark = "," if dotted else None
            elif not (mark or dotted):
                mark = self.usual_mark
            for at in cells:
                if mark != "." or parsed[at] is None:
                    with self._reading(at):
                        parsed[at] = parse_numbers(
                            cells[at], "," if at in dotted else mark, ratios=at in ratios
                        )
        finished = {position: values for position, values in parsed.items() if values is not None}
        for position, values in finished.items():
            self.refuse(np.isinf(values), position, "is not a finite number. Correct it, or leave it blank.")
        fractions = ((values > np.floor(values)).any() for values in finished.values())
        if self.continues and not self.earlier_marks and (self.options.decimal or any(fractions)):
            self.earlier_marks["assumed"] = mark or "."
        return list(finished.values())

    def named_numbers(self, names: Sequence[str], *, ratios: Sequence[str] = ()) -> dict[str, Floats]:
        """Columns by our names for them. One that is absent is all NaN."""
        found = {name: position for name in names if (position := self.find(name)) is not None}
        columns = self.numbers(found.values(), ratios=[found.get(name) for name in ratios])
        parsed = dict(zip(found, columns, strict=True))
        return {name: parsed.get(name, blank(len(self))) for name in names}

    def labels(self, position: int, spelled: Callable[[str], str] = str) -> pd.Categorical:
        """A column of names, with sorted categories. A blank is the empty string."""
        texts, codes = distinct_texts(self.columns[position])
        garbled = np.array(["\ufffd" in text for text in texts], dtype=bool)
        if garbled.any():
            self.refuse(garbled[codes], position, "is garbled.")
        names, places = np.unique(np.array(list(map(spelled, texts)), object), return_inverse=True)
        return pd.Categorical.from_codes(places.astype(np.int32)[codes], pd.Index(names, dtype="str"))

    def symbols(self, position: int) -> pd.Categorical:
        is_number = our_name(self.names[position]) == "permno"  # which a spreadsheet shows as 10,001
        symbols = self.labels(position, partial(_NUMBER_FORMAT.sub, "") if is_number else canonical)
        unfit = np.array([not name or not name.isprintable() for name in symbols.categories], bool)
        if unfit.any():
            self.refuse(unfit[symbols.codes], position, "is not a symbol. Correct it, or remove the row.")
        return symbols

    def blanked(self, position: int, pattern: str) -> tuple["Sheet", Bools]:
        """The sheet without the cells of one column that match a pattern, and which those were."""
        column = self.columns[position]
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.string())
        if not pa.types.is_string(column.type):
            return self, np.zeros(len(self), dtype=bool)
        matches = pc.match_substring_regex(column, rf"(?i)^\s*(?:{pattern})\s*$").fill_null(False)
        columns = [*self.columns]
        columns[position] = pc.if_else(matches, None, column)
        return replace(self, columns=columns), matches.to_numpy()

    def distinct(self, position: int) -> tuple["Sheet", Ints]:
        """One column, with only the first row that has each cell, and each row's place among those."""
        with self._reading(position):
            cells = self.columns[position].combine_chunks()
            keys = cells.indices if pa.types.is_dictionary(cells.type) else cells
            codes = keys.dictionary_encode("encode").indices.to_numpy()
        column = self.select([position])
        if len(codes) and codes[-1] + 1 < len(codes):
            firsts = np.maximum.accumulate(codes).searchsorted(np.arange(codes.max() + 1, dtype=codes.dtype))
            lines = [self.lines[row] for row in firsts.tolist()]
            column = replace(column, columns=[pa.chunked_array([cells.take(firsts)])], lines=lines)
        return column, codes

    def _first(self, position: int) -> str:
        """A column's first cell that is not blank."""
        cells = self.columns[position].drop_null()
        texts = (text for rows in (1, _SAMPLE_ROWS) for text in distinct_texts(cells[:rows])[0])
        return next((text for text in texts if text.lower() not in MISSING), "")

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """Each of our columns' candidates, best first: the user's choice, then the order of the aliases."""
        ranked = []
        for position, name in enumerate(self.names):
            if ours := self.options.mapped(name):
                ranked.append((-1, position, ours))
            elif ours := our_name(name):
                ranked.append((ALIASES[ours].index(simplified(name)), position, ours))
        positions: dict[str, list[int]] = {}
        for _, position, ours in sorted(ranked):
            positions.setdefault(ours, []).append(position)
        return positions

    @contextmanager
    def _reading(self, position: int) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            raise self._bad_cell(bad.row, position, bad.complaint) from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            kind, name = self.columns[position].type, self.names[position]
            raise self.error(f"holds {kind} in {name!r}. Save dates and numbers there.") from None

    def _bad_cell(self, row: int, position: int, complaint: str) -> InputError:
        cell = cell_text(self.columns[position], row)
        if "\ufffd" in cell:
            complaint = f"is not {self.options.encoding}. {ENCODING_REMEDY}"
        column = repr(self.names[position]) if self.names[position] else position + 1
        return InputError(f"{self.origin}, row {self.lines[row]}, column {column}: {cell[:60]!r} {complaint}")


class DistinctCells:
    """One column over all parts of a file, for dates, whose spelling only the whole column shows."""

    def __init__(self, position: int) -> None:
        self._position = position
        self._parts: list[Sheet] = []

    def add(self, sheet: Sheet) -> Ints:
        """Where each of its rows' cells is in `sheet()`."""
        part, codes = sheet.distinct(self._position)
        earlier = sum(map(len, self._parts))
        self._parts.append(part)
        return codes + earlier

    def sheet(self) -> Sheet:
        first = self._parts[0]
        chunks = [chunk for part in self._parts for chunk in part.columns[0].chunks]
        lines = [line for part in self._parts for line in part.lines]
        return replace(first, columns=[pa.chunked_array(chunks, first.columns[0].type)], lines=lines)
