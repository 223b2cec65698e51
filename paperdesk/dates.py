"""Dates and times as users give them, and as they are stored."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from typing import Any, TypeAlias

from paperdesk.errors import InputError

DateLike: TypeAlias = date | str | None
_EPOCH = date(1970, 1, 1).toordinal()


def to_date(given: Any) -> date:
    if isinstance(given, date):
        return given.date() if isinstance(given, datetime) else given
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{given!r} is not a date. Write it as YYYY-MM-DD") from None


def date_range(start: DateLike, end: DateLike) -> tuple[date | None, date | None]:
    """Both bounds are included. A year or a month, as "2022" or "2022-03", counts whole."""
    first = None if start is None else _first_and_last(start)[0]
    last = None if end is None else _first_and_last(end)[1]
    if first and last and first > last:
        raise InputError(f"The start, {first}, is after the end, {last}. Swap them.")
    return first, last


def _first_and_last(given: Any) -> tuple[date, date]:
    if period := re.fullmatch(r"([12]\d{3})(?:-(0[1-9]|1[0-2]))?", str(given)):
        year, first, last = int(period[1]), int(period[2] or 1), int(period[2] or 12)
        return date(year, first, 1), date(year, last, monthrange(year, last)[1])
    return to_date(given), to_date(given)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


def utc_time(now: datetime | None = None) -> datetime:
    """The given moment, or the present one."""
    if now and now.tzinfo is None:
        raise InputError(f"The time {now} has no zone. Give one, as in datetime.now(UTC).")
    return now.astimezone(UTC) if now else datetime.now(UTC)


def timestamp() -> str:
    return utc_time().isoformat(timespec="seconds")
