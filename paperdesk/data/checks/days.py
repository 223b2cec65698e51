"""Whether the data's days are the calendar's."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import stretches
from paperdesk.data.checks.findings import Finding
from paperdesk.data.frequency import FIRST_MODERN_YEAR
from paperdesk.market.calendar import period_numbers, sessions
from paperdesk.market.market import Market


def check_days(market: Market) -> Iterator[Finding]:
    yield from _missing_days(market)
    yield from _rows_off_the_calendar(market)


def _missing_days(market: Market) -> Iterator[Finding]:
    """Sessions, or months, in which nothing has a bar."""
    first, last = market.dates[[0, -1]]
    if market.about.frequency == "monthly":
        expected = np.arange(first.astype("M8[M]"), last.astype("M8[M]")).astype("M8[D]")
        missing = ~np.isin(period_numbers(expected, "monthly"), period_numbers(market.dates, "monthly"))
    else:
        years = (max(market.date(row).year, FIRST_MODERN_YEAR) for row in (0, -1))
        expected = sessions(market.about.calendar, *years)
        missing = ~np.isin(expected, market.dates) & (expected > first) & (expected < last)
    for start, stop in zip(*stretches(missing), strict=True):
        detail = f"no symbol has a bar, though {market.about.calendar} was open"
        yield Finding(
            "missing days", "", expected[start].item(), expected[stop - 1].item(), stop - start, detail
        )


def _rows_off_the_calendar(market: Market) -> Iterator[Finding]:
    used = pa.array(market.dates)
    batches = market.source.batches("bars", ["date", "symbol"])
    unused = pa.Table.from_batches(bars.filter(pc.invert(pc.is_in(bars["date"], used))) for bars in batches)
    strays = unused.to_pandas().astype({"symbol": str}).drop_duplicates()
    for symbol, days in strays.groupby("symbol")["date"]:
        detail = "on days when the market was shut; they are ignored"
        yield Finding("stray rows", symbol, days.min(), days.max(), len(days), detail)
