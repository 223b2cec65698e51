"""Whether the members that failed are missing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paperdesk.data.checks.findings import Finding
from paperdesk.market.market import Market
from paperdesk.market.tables import current_rows
from paperdesk.market.tickers import ALWAYS, day_numbers

_WELL_COVERED = 0.98


def check_universe(market: Market) -> Iterator[Finding]:
    spells = current_rows(market.source, "membership")
    if spells.empty:
        yield from _too_few_endings(market)
        return
    starts, stops = (
        np.searchsorted(market.days, days)
        for days in (day_numbers(spells["start"], ALWAYS), day_numbers(spells["end"]))
    )
    has_bar = ~np.isnan(market.close)
    members = np.zeros(len(market.days), int)
    for symbol, own in spells.groupby("symbol"):
        inside = np.zeros(len(market.days), bool)
        for start, stop in zip(starts[own.index], stops[own.index], strict=True):
            inside[start:stop] = True
            if start < stop:
                columns = {market.column(symbol, market.days[row]) for row in (start, stop - 1)} - {None}
                if not any(has_bar[start:stop, column].any() for column in columns):
                    days = market.date(start), market.date(stop - 1)
                    yield Finding("no prices", symbol, *days, stop - start, "a member without a bar")
        members += inside
    priced = (market.members & has_bar).sum(axis=1)
    years = pd.DataFrame({"day": market.dates, "members": members, "priced": priced})
    for year, own in years.groupby(years["day"].dt.year):
        wanted, had = own["members"].sum(), own["priced"].sum()
        if had < _WELL_COVERED * wanted:
            detail = f"{had / wanted:.0%} of {year}'s members have prices; the rest may be those that failed"
            yield Finding("survivorship", "", own["day"].min(), own["day"].max(), wanted - had, detail)


def _too_few_endings(market: Market) -> Iterator[Finding]:
    """Where under 1% of the symbols end in a year, those that ended were most likely left out."""
    has_bar = ~np.isnan(market.close)
    last_days = market.dates[len(has_bar) - 1 - has_bar[::-1].argmax(axis=0)]
    ended = int(((market.dates[-1] - last_days).astype(int) > 45).sum())
    years = (last_days - market.dates[has_bar.argmax(axis=0)]).astype(int).sum() / 365.25
    if len(last_days) > 1 and ended < 0.01 * years - 0.1:
        detail = (
            f"there is no membership table, and {ended} of {len(last_days)} symbols stop trading: "
            "symbols chosen with hindsight flatter a backtest"
        )
        yield Finding("survivorship", "", market.date(0), market.date(-1), 0, detail)
