"""Events that the books cannot follow as they were entered."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from paperdesk.data.checks.findings import Finding
from paperdesk.market.actions import ENDINGS
from paperdesk.market.market import Market
from paperdesk.market.tables import current_rows
from paperdesk.market.tickers import day_numbers

_SOON = 5  # bars
_HALT = {"daily": 15, "monthly": 2}  # the bars after which an account, by default, gives a holding up


def check_events(market: Market) -> Iterator[Finding]:
    """Of the events within the data's days."""
    events = current_rows(market.source, "events")
    for day, event in zip(day_numbers(events["date"]).tolist(), events.itertuples(), strict=True):
        if market.days[0] < day <= market.days[-1]:
            for fault in _faults(market, day, event):
                yield Finding("event", event.symbol, event.date.date(), event.date.date(), 1, fault)


def _long_silent(market: Market, row: int, column: int) -> bool:
    return bool(np.isnan(market.close[max(row - _HALT[market.about.frequency], 0) : row, column]).all())


def _faults(market: Market, day: int, event: Any) -> Iterator[str]:
    row, kind = int(market.dates.searchsorted(np.datetime64(day, "D"))), event.kind

    def priced(ticker: str, on: int, bars: int) -> bool:
        column = market.column(ticker, on)
        return column is not None and not np.isnan(market.close[row : row + bars, column]).all()

    own = market.column(event.symbol, day - 1 if kind == "rename" else day)
    if own is None:
        yield f"the {kind} is ignored, as that ticker has no prices"
        return
    if kind == "takeover" and not market.raw:
        yield "adjusted prices cannot follow a takeover's terms, so holdings are closed at the last price"
    elif kind == "takeover" and event.ratio > 0 and not priced(event.other, day, 1):
        yield f"{event.other} has no price that day, so holdings are closed at the last price; import it"
    elif kind == "spinoff" and event.ratio > 0 and not priced(event.other, day, 1) and not event.value > 0:
        yield f"{event.other} has no price that day, so the spin-off's value is lost; import it, or give cash"
    elif kind == "delist" and event.value > 1:
        yield f"the delisting returns {event.value:+.0%}; its value is a return, not a price"
    elif kind == "delist" and abs(event.value) > 0 and _long_silent(market, row, own):
        yield "a long halt closes holdings before this delisting's return; raise --delist-after to book it"
    elif kind == "rename" and not priced(event.other, day, _SOON):
        yield f"{event.other} has no prices after the rename, so holdings will be closed"
    if kind in (*ENDINGS, "rename") and priced(event.symbol, day + 1, _SOON):
        yield f"the ticker's bars go on after the {kind}, and count as another security's"
    if kind == "spinoff" and any(
        action.column == own and action.kind in ("split", "dividend")
        for action in market.actions.get(row, ())
    ):
        yield "a split or dividend shares the spin-off's day; cancel it if the vendor means the spin-off"
