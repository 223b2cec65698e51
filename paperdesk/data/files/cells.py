"""Dates and numbers in any ordinary spelling. What the file leaves ambiguous is asked for, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Days, Floats, Ints
from paperdesk.data.macro_series import month_ends
from paperdesk.errors import InputError

# `#n/an/a` is Bloomberg's, without its space.
_BLANKS = "- -- \u2013 \u2014 . na n/a n.a. #n/a #n/an/a <na> nan nat null none"
MISSING = frozenset({"", *_BLANKS.split()})
ENCODING_REMEDY = (
    "Save the file as UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
)
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*)""")  # how spreadsheets are told to leave a cell alone

_MONTH_NAMES = """jan ene gen|feb fev fév|mar mär mrz|apr avr abr|may mai mag|jun juin giu|jul juil lug
    |aug aoû ago|sep set|oct okt out ott|nov|dec dez déc dic"""
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES.split("|"), 1) for name in names.split()}
_CLOCK = re.compile(
    r"(?:t|,?\s+)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap]m)?\s*(?:[a-z]{1,4})?\s*(?:[+-]\d\d:?\d{0,2})?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_COMPACT = re.compile(r"((?:1[789]|2[01])\d\d)m?(\d\d|(?<=m)\d)(\d\d)?(?:\.0)?")
_NUMBERS = re.compile(r"\d{1,4} ?([-/. 年]) ?\d\d? ?(?:\1|月) ?\d{1,4}[.日]?|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}")
_WORDS = re.compile(r"(?:\d{1,4}[-/. ]*)?[^\W\d_]{3,9}[-/., ]*(?:\d\d?[-/., ]+)?\d{1,4}")
# A date's parts, as Y for a full year, n for a short number and b for a month's name, and what each means.
_SHAPES = {"Ynn": "ymd", "Ybn": "ymd", "nbY": "dmy", "nbn": "dmy", "bnY": "mdy", "bnn": "mdy"}
_SHAPES |= {"Yn": "ym", "nY": "my", "bY": "my", "bn": "my", "nnY": "?", "nnn": "?"}
_UNIX_TIME = re.compile(r"-\d{5,19}|\d{5,19}(\.0+)?|\d\.\d+e\+\d\d")
# Each unit, and the fewest seconds that are taken for it: 202401311600 is no count of milliseconds.
_PER_SECOND = {1: 1e8, 1e3: 3e8, 1e6: 3e8, 1e9: 3e8}
_LATE = np.timedelta64(11, "h")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_FIRST_YEAR, _LAST_YEAR = 1700, 2200
_ENDLESS_YEAR = "9999"  # how databases write "no end"
_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
_CURRENCY = r"(?:us|[acr]|hk)?\$|[€£¥₹]|usd|eur|gbp|chf|jpy|cad|aud"
_SPACING = r"[\s\x{a0}\x{2009}\x{202f}'\x{2019}]"
# A suffix becomes an exponent, so that 5% is exactly the float that 0.05 is.
_REWRITES = (
    (rf"{_CURRENCY}|{_SPACING}|^=|\"", ""),
    (r"[\x{2212}\x{2013}]([\d.,])", r"-\1"),
    (r"^\((.+)\)$|^([\d.,]+%?)-$", r"-\1\2"),
    (r"(\d)%$", r"\1e-2"),
    (r"(\d)k$", r"\1e3"),
    (r"(\d)m$", r"\1e6"),
    (r"(\d)(?:bn?|md)$", r"\1e9"),
    (r"^\+", ""),
)
_RATIO = r"^(?P<new>\d+(?:\.\d+)?)(?::|/|-?for-?)(?P<old>\d+(?:\.\d+)?)$"
_MISSING = pa.array(sorted(MISSING))
_OTHER_MARK = {".": ",", ",": "."}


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


def is_date(text: str) -> bool:
    return _spelling(text) is not None or _unix_times([text]) is not None


def parse_stamps(column: pa.ChunkedArray, order: str | None) -> Days:
    """Wall-clock times as datetime64[s], NaT where blank. A bare month is its last day."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = pc.local_timestamp(column)
    elif pa.types.is_string(column.type):
        try:
            column = column.cast(pa.date32())
        except pa.ArrowInvalid:
            return _parse_texts(column, order)
    elif not pa.types.is_temporal(column.type):
        return _parse_texts(column, order)
    stamps: Days = column.cast(pa.timestamp("s"), safe=False).to_numpy()
    if (endless := stamps >= np.datetime64(_ENDLESS_YEAR)).any():
        stamps = np.where(endless, np.datetime64("NaT", "s"), stamps)
    wild = (stamps < np.datetime64(str(_FIRST_YEAR))) | (stamps > np.datetime64(str(_LAST_YEAR)))
    if wild.any():
        raise BadCell(int(wild.argmax()), f"is not between {_FIRST_YEAR} and {_LAST_YEAR}. Correct it.")
    return stamps


def days_of(stamps: Days, late_weekdays: Ints | None = None) -> Days:
    """The day of each stamp. Midnight east of Greenwich, written in UTC, belongs to the next day.

    If the stamps are part of a file's, `late_weekdays` is `count_late` of all of them.
    """
    days = stamps.astype("datetime64[D]")
    counts = count_late(stamps) if late_weekdays is None else late_weekdays
    _, _, _, _, friday, saturday, sunday = counts
    if sunday and not friday and not saturday and counts.sum() >= 3 * sunday:
        days[stamps - days >= _LATE] += 1
    return days


def count_late(stamps: Days) -> Ints:
    """How many are late in the day, on each day of the week from Monday."""
    days = stamps.astype("datetime64[D]")
    return np.bincount((days[stamps - days >= _LATE].astype(int) + 3) % 7, minlength=7)


def first_close_after(stamps: Days) -> Days:
    """The first day whose close surely follows each stamp. From noon on, the exchange may have closed."""
    days: Days = (stamps + np.timedelta64(12, "h")).astype("datetime64[D]")
    return days


def _parse_texts(column: pa.ChunkedArray, order: str | None) -> Days:
    texts, codes = distinct_texts(column)
    stamps = np.full(len(texts), "NaT", "datetime64[s]")
    given = np.flatnonzero(
        [text.lower() not in MISSING and _ENDLESS_YEAR not in (text[:4], text[-4:]) for text in texts]
    )
    if (times := _unix_times([texts[index] for index in given])) is not None:
        stamps[given] = times
        return stamps[codes]
    spellings = [_spelling(texts[index]) for index in given]

    def refusal(position: int, complaint: str) -> BadCell:
        return BadCell(int((codes == given[position]).argmax()), complaint)

    if None in spellings:
        raise refusal(spellings.index(None), "is not a date. Write dates as 2024-01-31.")
    if not spellings:
        return stamps[codes]
    parts = pd.DataFrame(spellings, columns=["order", 0, 1, 2, "seconds"])
    readings = {name: _read_as(parts, name) for name in ([order] if order else _ORDERS)}
    possible = {name: days for name, days in readings.items() if not np.isnat(days).any()}
    if not possible:
        name, days = min(readings.items(), key=lambda reading: np.isnat(reading[1]).sum())
        position = int(np.isnat(days).argmax())
        reading = f" when read {_ORDERS[name]}" if parts["order"][position] == "?" else ""
        raise refusal(position, f"is not a date{reading}. Write all dates in one way, such as 2024-01-31.")
    # In 13-01-23, 16-01-23, 17-01-23 the number that changes from row to row is not the year.
    first, third = np.count_nonzero(np.diff(parts[[0, 2]], axis=0), axis=0)
    racing = {"ymd": first > 3 * third + 2} | dict.fromkeys(["dmy", "mdy"], third > 3 * first + 2)
    name, *rivals = [n for n in ("dmy", "mdy", "ymd") if n in possible and not racing[n]] or possible
    for rival in rivals:
        if len(apart := np.flatnonzero(possible[name] != possible[rival])):
            ways = ", ".join(f"{possible[way][apart[0]]} if {_ORDERS[way]}" for way in (name, rival))
            remedy = (
                f"Say which with --date-order {name} or --date-order {rival}, or write dates as 2024-01-31."
            )
            raise refusal(apart[0], f"is ambiguous: {ways}. {remedy}")
    stamps[given] = possible[name] + parts["seconds"].to_numpy("m8[s]")
    return stamps[codes]


def _unix_times(texts: list[str]) -> Days | None:
    """The whole column shows the unit, since a time near 1970 is small in any."""
    if not texts or not all(map(_UNIX_TIME.fullmatch, texts)):
        return None
    numbers = np.array(texts, float)
    size = np.median(abs(numbers)) if numbers.min() > 0 else max(abs(numbers).max(), 1e8)
    units = (per for per, least in _PER_SECOND.items() if least <= size / per < 5e9)
    return (numbers // per).astype("M8[s]") if (per := next(units, None)) else None


def _read_as(parts: pd.DataFrame, order: str) -> Days:
    """The days that the numbers spell in this order; NaT where they spell none."""
    numbers = parts[[0, 1, 2]].to_numpy()
    year, month, day = np.where(parts[["order"]] == "?", numbers[:, list(map(order.index, "ymd"))], numbers).T
    latest = date.today().year + 1
    year = np.where(year < 100, latest - (latest - year) % 100, year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = np.where(day < 0, month_ends(months), months.astype("M8[D]") + (day - 1))
    valid = (year >= _FIRST_YEAR) & (year < _LAST_YEAR) & (month >= 1) & (month <= 12)
    return np.where(valid & (days.astype("M8[M]") == months), days, np.datetime64("NaT"))


@lru_cache(maxsize=65_536)
def _spelling(cell: str) -> tuple[str, int, int, int, int] | None:
    """Its order; the year, month and day (-1 if none), or the numbers as written if that is "?"; seconds."""
    text, seconds = _ORDINAL.sub("", _WEEKDAY.sub("", " ".join(cell.lower().split()))), 0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        text, seconds = text[: clock.start()], hour % 24 * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)
    if compact := _COMPACT.fullmatch(text):
        text = "-".join(filter(None, compact.groups()))
    elif re.fullmatch(r"[1-6]\d{4}(?:\.\d+)?", text):
        return _spelling(str(_EXCEL_EPOCH + timedelta(days=float(text))))
    words = (
        re.findall(r"\d+|[^\W\d_]{3,}", text) if _NUMBERS.fullmatch(text) or _WORDS.fullmatch(text) else []
    )
    order = _SHAPES.get("".join("b" if word.isalpha() else "Y" if word[2:] else "n" for word in words))
    numbers = [
        int(word) if word.isdecimal() else _MONTHS.get(word[:4], _MONTHS.get(word[:3], -1)) for word in words
    ]
    if not order or -1 in numbers:
        return None
    named = dict(zip(order.replace("?", "ymd"), numbers, strict=True))
    return order, named["y"], named["m"], named.get("d", -1), seconds


def plain_numbers(column: pa.ChunkedArray) -> Floats | None:
    """The column as floats if it is numeric, or spelled as programs spell numbers."""
    try:
        return _floats(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def has_a_number(column: pa.ChunkedArray) -> bool:
    if (plain := plain_numbers(column)) is not None:
        return not np.isnan(plain).all()
    cells = cleaned(column)
    return any(_any(pc.match_substring_regex(cells, _pattern(mark))) for mark in ".,")


def cleaned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without currency, spacing or suffixes; null where they are blank."""
    cells = pc.ascii_lower(column.cast(pa.string()))
    if _any(pc.match_substring_regex(cells, r"[^\d.,-]|.-$")):
        for pattern, replacement in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.if_else(pc.is_in(cells, _MISSING), None, cells)


def proved_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """The decimal mark that most cells can only be read with."""
    proofs = dict.fromkeys(_OTHER_MARK, 0)
    for cells in columns:
        point, comma = (pc.match_substring_regex(cells, _pattern(mark)) for mark in ".,")
        proofs["."] += pc.sum(pc.and_not(point, comma)).as_py() or 0
        proofs[","] += pc.sum(pc.and_not(comma, point)).as_py() or 0
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def has_dotted_thousands(cells: pa.ChunkedArray) -> bool:
    whole = pc.all(pc.match_substring_regex(cells, r"^\d{1,3}(\.\d{3})*$")).as_py()
    return bool(whole) and _any(pc.match_substring_regex(cells, r"\..*\."))


def parse_numbers(cells: pa.ChunkedArray, mark: str | None, *, ratios: bool = False) -> Floats:
    """Cleaned cells as floats. With `ratios`, 4:1 and 4-for-1 are 4."""
    quotients = None
    if ratios:
        parts = pc.extract_regex(cells, _RATIO)
        with np.errstate(all="ignore"):
            quotients = _floats(pc.struct_field(parts, "new")) / _floats(pc.struct_field(parts, "old"))
        cells = pc.if_else(pc.is_valid(parts), None, cells)
    _refuse(
        pc.invert(pc.match_substring_regex(cells, _pattern(mark or "."))),
        f"is not a number{' with a decimal comma' if mark == ',' else ''}. Correct it, or leave it blank.",
    )
    if mark is None:
        _refuse(
            pc.match_substring_regex(cells, "[.,]"),
            "is ambiguous: its mark could be a decimal mark or part thousands. Name the decimal mark with "
            "--decimal . or --decimal , or write numbers as 1234.5.",
        )
    else:
        cells = pc.replace_substring(pc.replace_substring(cells, _OTHER_MARK[mark], ""), ",", ".")
    numbers = _floats(cells)
    return numbers if quotients is None else np.where(np.isnan(quotients), numbers, quotients)


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"^-?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?$"


def _floats(column: pa.ChunkedArray) -> Floats:
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        column = column.cast(pa.float64())
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    if len(chunks) == 1:
        return np.asarray(chunks[0], np.float64)
    return np.concatenate([np.empty(0), *chunks], dtype=np.float64)


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def _refuse(flags: pa.ChunkedArray, complaint: str) -> None:
    if _any(flags):
        raise BadCell(pc.index(flags, True).as_py(), complaint)
