"""Files of fields: numbers about each security, with the day on which each became known."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Days, Floats
from paperdesk.data.files.cells import days_of, first_close_after
from paperdesk.data.files.column_names import simplified
from paperdesk.data.files.formats import Source, open_sheet
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.data.files.tidy import Bars, in_key_order
from paperdesk.errors import InputError
from paperdesk.market.statements import months_later
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS, KEYS, PRICE_FIELDS

_SPAN = re.compile(r"(\d{1,5}) *(d|days?|w|weeks?|m|mo|months?|y|years?)")
_DAYS_AND_MONTHS = {"d": (1, 0), "w": (7, 0), "m": (0, 1), "y": (0, 12)}
_MOST_YEARS = 100
_PRICE_COLUMNS = ("symbol", "time", "traded_close", "share_factor", "return_factor")
_IDENTIFIERS = {"permno", "lpermno", "permco", "gvkey", "cik", "cusip", "id"}


@dataclass(frozen=True)
class Span:
    """A length of time, in calendar days or months."""

    days: int = 0
    months: int = 0

    @classmethod
    def parse(cls, text: str | int | None, option: str) -> "Span | None":
        if text is None:
            return None
        spelled = str(text).strip().lower()
        if option == "--expires" and spelled == "never":
            return cls(months=12 * _MOST_YEARS)
        if found := _SPAN.fullmatch("0d" if spelled == "0" else spelled):
            span = cls(*(int(found[1]) * unit for unit in _DAYS_AND_MONTHS[found[2][0]]))
            if span.days / 366 + span.months / 12 <= _MOST_YEARS and (option == "--lag" or span != cls()):
                return span
        other = "0" if option == "--lag" else "never"
        raise InputError(f"{option} cannot be {text!r}. Give a length of time, such as 45d, 6m or {other}.")

    def after(self, dates: Days) -> Days:
        days = dates.astype("M8[D]").astype(np.int32)
        later: Days = ((months_later(days, self.months) if self.months else days) + self.days).astype("M8[D]")
        return later


@dataclass(frozen=True)
class FieldRows:
    """Rows of the fields table, with symbols and fields as categories."""

    rows: pd.DataFrame
    lagged: bool = False  # whether `known` comes from a lag, rather than from the source
    skipped: Sequence[str] = ()  # columns that hold no numbers


def field_name(text: str) -> str:
    """`Market Cap` is market_cap."""
    return re.sub(r"\W+", "_", text.lower()).strip("_")


def read_fields(
    source: Source, options: ReadOptions | None = None, lag: Span | None = None, expires: Span | None = None
) -> FieldRows:
    """`symbol, date, known` and a column a field, or the layout of an export, with `field` and `value`."""
    sheet = open_sheet(source, options)
    if not len(sheet):
        raise sheet.error("has no values. Give a file with rows below its header.")
    names = [simplified(name) for name in sheet.names]
    symbol, known_at, date = sheet.need_symbols(), sheet.find("known"), sheet.find("date")
    date = sheet.find("end") if date is None else date
    date = sheet.date_column() if date is None else date
    if date == known_at:
        raise sheet.lacks("date")
    if known_at is None and lag is None:
        raise sheet.error(
            "does not say when its values became known. Add a known column, or give the time from each date "
            "to its publication, such as --lag 45d."
        )
    ends_at = names.index("expires") if "expires" in names else None
    others = sheet.other_columns(symbol, date, known_at, ends_at)
    stamps = sheet.optional_stamps(date, known_at, ends_at)
    dates, known, ends = (column.astype("M8[D]") for column in stamps)
    sheet.refuse(np.isnat(dates), date, "is not a date. Fill it in, or remove the row.")
    if known_at is not None:
        sheet.refuse(
            known < dates, known_at, "is before the date that the value is for. Correct one of them."
        )
    unknown, known = np.isnat(known), first_close_after(stamps[1])
    if lag is not None:
        known = np.where(unknown, np.maximum(lag.after(dates), first_close_after(stamps[0])), known)
    keys = {"symbol": sheet.symbols(symbol), "date": dates, "known": known}
    keys["expires"] = ends if expires is None else expires.after(known)
    if "field" in names and "value" in names:
        used = [names.index("field"), names.index("value")]
        fields, [values] = sheet.labels(used[0], field_name), sheet.numbers(used[1:])
        _check_names(sheet, fields.categories.tolist())
        columns = {name: np.where(fields == name, values, np.nan) for name in fields.categories}
    else:
        used = numeric_columns(sheet, others)
        columns = named_columns(sheet, used)
    given = np.logical_or.reduce([~np.isnan(values) for values in columns.values()])
    if not given.any():
        raise sheet.error("has no values. Give a column of numbers for each field.")
    if known_at is not None:
        sheet.refuse(np.isnat(known) & given, known_at, "is not a date. Fill it in, or give --lag.")
    skipped = [sheet.names[at] for at in others if at not in used and sheet.names[at]]
    return FieldRows(stacked_fields(keys, columns, sheet.origin), bool(unknown.all()), skipped)


def no_fields(skipped: Sequence[str], lagged: bool = False) -> FieldRows:
    return FieldRows(pd.DataFrame({"field": pd.Categorical([])}), lagged, skipped)


def extra_columns(sheet: Sheet, date: int) -> list[int]:
    """The columns of a long price file that are no part of a bar."""
    return sheet.other_columns(date, *(sheet.find(ours) for ours in (*BAR_FIELDS, *_PRICE_COLUMNS)))


def extra_fields(
    sheet: Sheet, numeric: Sequence[int], keys: Callable[[], Bars], lag: Span | None, expires: Span | None
) -> FieldRows:
    """From those that hold numbers. `keys` gives each row's date and symbol; without a lag none is read."""
    used = [at for at in numeric if lag is not None and field_name(sheet.names[at]) not in PRICE_FIELDS]
    skipped = [sheet.names[at] for at in numeric if at not in used]
    if lag is None or not used:
        return no_fields(skipped, lagged=True)
    bars = keys()
    dates, symbols, columns = days_of(bars["date"]), bars["symbol"], named_columns(sheet, used)
    if only := sheet.options.symbol:
        wanted = (symbols == canonical(only)) | (len(symbols.categories) == 1)
        columns = {name: np.where(wanted, values, np.nan) for name, values in columns.items()}
        symbols = pd.Categorical([canonical(only)]).repeat(len(dates))
    dated = {"symbol": symbols, "date": dates, "known": lag.after(dates)}
    dated |= {"expires": expires.after(dated["known"])} if expires else {}
    return FieldRows(stacked_fields(dated, columns, sheet.origin), True, skipped)


def numeric_columns(sheet: Sheet, positions: Sequence[int]) -> list[int]:
    """Those that can be fields: not text, dates or a vendor's id."""
    return [
        at
        for at in positions
        if sheet.holds_numbers(at)
        and not sheet.holds_dates(at)
        and simplified(sheet.names[at]) not in _IDENTIFIERS
    ]


def named_columns(sheet: Sheet, positions: Sequence[int]) -> dict[str, Floats]:
    names = [field_name(sheet.names[at]) for at in positions]
    _check_names(sheet, names)
    return dict(zip(names, sheet.numbers(positions), strict=True))


def _check_names(sheet: Sheet, names: list[str]) -> None:
    for name in names:
        if not name:
            raise sheet.error("has a field without a name. Name it.")
        if name in PRICE_FIELDS:
            raise sheet.error(f"has a field named {name!r}, which the prices already give. Rename it.")
        if names.count(name) > 1:
            raise sheet.error(f"has two columns for the field {name!r}. Remove or rename one.")


def stacked_fields(keys: Mapping[str, Array], columns: Mapping[str, Floats], origin: str) -> pd.DataFrame:
    """A row for each value that is not blank. `keys` has every other column of the table but `field`."""
    names = sorted(columns)
    given = [np.flatnonzero(~np.isnan(columns[name])) for name in names]
    rows = np.concatenate(given)
    table = pd.DataFrame({name: values[rows] for name, values in keys.items()})
    table["field"] = pd.Categorical.from_codes(np.repeat(range(len(names)), list(map(len, given))), names)
    table["value"] = np.concatenate([columns[name][at] for name, at in zip(names, given, strict=True)])
    return in_key_order(table, KEYS["fields"], origin)


def read_splits(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`date, symbol, ratio`: new shares for each old one, or the factor by which a spin-off cut the price."""
    sheet = open_sheet(source, options)
    if not len(sheet):
        raise sheet.error("has no splits. Give a file with rows below its header.")
    date, symbol = sheet.date_column(), sheet.need_symbols()
    named = (at for ours in ("split", "value") if (at := sheet.find(ours)) is not None)
    position = next(named, None) if sheet.find("ratio") is None else None
    position = sheet.need("ratio") if position is None else position
    [ratios] = sheet.numbers([position], ratios=[position])
    sheet.refuse(
        ~(ratios > 0), position, "is not a split. Give new shares for each old one, such as 2 or 1:10."
    )
    splits = pd.DataFrame({"date": sheet.dates(date), "symbol": sheet.symbols(symbol).astype("str")})
    return in_key_order(splits.assign(ratio=ratios), KEYS["splits"], sheet.origin)
