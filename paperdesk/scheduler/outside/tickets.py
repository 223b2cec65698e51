"""From the book-keeper's orders to the legs that Alpaca takes, and back. Nothing here sends or stores."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.buying_power import within_buying_power
from paperdesk.accounting.outside_fills import Report
from paperdesk.accounting.records import Opening, Status
from paperdesk.brokers.alpaca import FINAL
from paperdesk.brokers.paper import PaperBroker
from paperdesk.scheduler.plan import Plan
from paperdesk.store.tickets import Ticket

_STATUSES: dict[str, Status] = {
    "expired": "expired",
    "unsent": "expired",
    "rejected": "rejected",
    "skipped": "rejected",
}


def tickets_for(book: Book, symbols: Sequence[str], id_prefix: str) -> Iterator[Ticket]:
    """Of the waiting orders. Alpaca refuses one that crosses zero, so a flip is an exit and an entry."""
    if not (orders := book.waiting):
        return
    for order_id, column, quantity in zip(orders.ids, orders.columns, orders.unfilled, strict=True):
        held, symbol = book.shares[column], symbols[column]
        leaving = np.sign(quantity) * min(abs(quantity), abs(held)) if quantity * held < 0 else 0.0
        for leg, shares in (("exit", leaving), ("entry", quantity - leaving)):
            if shares:
                yield Ticket(int(order_id), leg, f"{id_prefix}-{symbol}-{leg}", symbol, float(shares))


def size_entries(
    tickets: list[Ticket], opening: Opening, plan: Plan, why_unshortable: Callable[[str], str | None]
) -> list[Ticket]:
    """Skip the planned entries that cannot be made, and shrink the rest to what the exits leave room for."""
    assert opening.waiting
    column_of = dict(zip(opening.waiting.ids, opening.waiting.columns, strict=True))
    costs, closes = plan.settings.costs(), plan.market.close[-1]
    book = Book(len(plan.market.securities), PaperBroker(costs), opening)
    exits = {ticket.order_id: ticket for ticket in tickets if ticket.leg == "exit"}
    for own in exits.values():
        book.shares[column_of[own.order_id]] += own.filled
        book.cash -= own.filled * (own.price or 0) + costs.fee(own.filled, own.price or 0.0)
    book.value()

    entries = [ticket for ticket in tickets if ticket.status == "planned"]
    for entry in entries:
        entry.status, leaving = "skipped", exits.get(entry.order_id)
        if leaving and leaving.filled != leaving.quantity:
            entry.reason = "its exit had not filled"
        elif np.isnan(closes[column_of[entry.order_id]]):
            entry.reason = "it had no price on the day of the decision"
        elif entry.quantity < 0:
            entry.reason = why_unshortable(entry.symbol)
    going = [entry for entry in entries if not entry.reason]
    columns = np.array([column_of[entry.order_id] for entry in going], np.intp)
    wanted, rules = np.array([entry.quantity for entry in going]), plan.settings.rules(plan.strategy, "daily")
    allowed, shortfall = within_buying_power(book, costs, rules, columns, wanted, closes[columns])
    for entry, quantity in zip(going, allowed.tolist(), strict=True):
        entry.reason = shortfall if quantity != entry.quantity else None
        if quantity:
            entry.status, entry.quantity = "sending", quantity
    return entries


def reports_of(tickets: list[Ticket]) -> dict[int, Report]:
    """How each order ended, by its id."""
    reports = {}
    for order_id, own in groupby(tickets, lambda ticket: ticket.order_id):
        legs = list(own)
        fills = [(leg.filled, leg.price) for leg in legs if leg.filled and leg.price]
        if short := next((leg for leg in legs if leg.filled != leg.quantity or not leg.filled), None):
            status = _STATUSES.get(short.status, "cancelled")
            reason = short.reason if short.status not in FINAL or not short.broker_id else None
            reports[order_id] = Report(fills, status, reason or f"{short.status} at Alpaca")
        else:
            reports[order_id] = Report(fills, "shrunk" if legs[-1].reason else "filled", legs[-1].reason)
    return reports
