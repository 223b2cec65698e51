"""Orders on their way to an outside broker and back, as tickets. Each step is stored before it is taken."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby
from math import copysign, isnan
from time import sleep, time

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.buying_power import within_brokers_power, within_buying_power
from paperdesk.accounting.outside_fills import Report
from paperdesk.accounting.records import Opening, Status
from paperdesk.accounting.stock_costs import StockCosts
from paperdesk.brokers.paper import PaperBroker
from paperdesk.brokers.port import BrokerAccount, BrokerOrder, OrderRefusedError, OrderRequest, OutsideBroker
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.scheduler.changes import current_settings
from paperdesk.scheduler.deployment import broker_of
from paperdesk.scheduler.plan import Plan
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.changes import changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.tables import Ticket
from paperdesk.store.tickets import load_link, open_tickets, save_tickets
from paperdesk.workspace import Workspace

_LAST_CALL = timedelta(minutes=2)  # before the close: a later order could be queued for the next day
_EXITS_WAIT = timedelta(minutes=15)  # after the open, before entries go without a halted stock's exit
_MINUTE = timedelta(minutes=1)
POLL_SECONDS, _POLLS = 2.0, 15
_UNSENT = ("planned", "sending")
# A ticket's last statuses, each with its order's. One in any other is asked after, and so gets one of these.
_ENDED: dict[str, Status] = {
    "filled": "cancelled",  # should it fall short all the same
    "cancelled": "cancelled",
    "replaced": "cancelled",
    "lost": "cancelled",
    "expired": "expired",
    "unsent": "expired",
    "rejected": "rejected",
    "skipped": "rejected",
}


def paper_account(broker: OutsideBroker) -> BrokerAccount:
    if not (account := broker.account()).is_paper:
        raise InputError(f"The account at {broker.name} holds real money. Use a paper account's keys.")
    return account


def cancel_open_orders(ledger: Ledger, workspace: Workspace, account: AccountRecord) -> None:
    broker = broker_of(current_settings(ledger, account), workspace)
    for order in broker.open_orders():
        if order.client_id.startswith(_client_prefix(account)):
            broker.cancel(order.id)


def _client_prefix(account: AccountRecord) -> str:
    """Not from the name, which can change, or be used again."""
    return f"paperdesk-{hashlib.sha256(f'{account.id} {account.created_at}'.encode()).hexdigest()[:10]}-"


class OrderManager:
    """An account's link to its broker, and the tickets of its open orders."""

    def __init__(self, ledger: Ledger, workspace: Workspace, account: AccountRecord) -> None:
        self._ledger, self._account = ledger, account
        self.broker = broker_of(current_settings(ledger, account), workspace)
        self.prefix = _client_prefix(account)
        self.link, self.tickets = load_link(ledger, account), open_tickets(ledger, account)

    @property
    def spent(self) -> float:
        return sum(ticket.filled * (ticket.price or 0) for ticket in self.tickets)

    def has_same_login(self) -> bool:
        return paper_account(self.broker).id == self.link.login

    def is_in_time(self, day: date) -> bool:
        """Whether that day's orders can still reach the next session."""
        return self.broker.now() < self.broker.session_after(day).close - _LAST_CALL

    def collect(self) -> None:
        """Bring the tickets up to date with what the broker knows."""
        unfinished = [ticket for ticket in self.tickets if ticket.status not in _ENDED]
        if not unfinished:
            return
        recent = self.broker.orders_since(self.link.agreed_at - timedelta(1))
        by_client_id = {order.client_id: order for order in recent}
        for ticket in unfinished:
            order = by_client_id.get(ticket.client_id)
            if order is None and ticket.status != "planned":
                order = self.broker.find(ticket.client_id)
            if order:
                _update(ticket, order)
            elif ticket.status not in _UNSENT:
                ticket.status, ticket.reason = "lost", f"{self.broker.name} no longer knows the order"
        self._save(unfinished)

    def end(self, unsent_because: str) -> None:
        """Drop what was not sent and cancel what still works, so that no fill can come later."""
        self.give_up(self._unsent(), "unsent", unsent_because)
        for ticket in self._working():
            assert ticket.broker_id
            self.broker.cancel(ticket.broker_id)
        if not self._wait():
            raise PaperdeskError(
                f"The order for {self._working()[0].symbol} is still open at {self.broker.name}, so its day "
                "cannot be booked yet. It will be tried again."
            )

    def give_up(self, tickets: list[Ticket], status: str, reason: str) -> None:
        for ticket in tickets:
            ticket.status, ticket.reason = status, reason
        self._save(tickets)

    def send(self, day: date, sized_entries: Callable[[], list[Ticket]]) -> datetime | None:
        """That day's exits at once, and its entries when those have filled. Returns when to come back."""
        if self._stopped():
            self.end("the account was halted or closed first")
        if not self._unsent():
            return None
        session = self.broker.session_after(day)
        if self.broker.now() >= (last_call := session.close - _LAST_CALL):
            return None
        self._submit([ticket for ticket in self._unsent() if ticket.leg == "exit"], last_call)
        if any(ticket.status == "planned" for ticket in self.tickets):
            now = self.broker.now()
            if self._working() and now < session.open:
                return session.open + _MINUTE
            if not self._wait() and now < session.open + _EXITS_WAIT:
                return now + _MINUTE
            self._save(sized_entries())
        self._submit(self._unsent(), last_call)
        self.collect()
        return None

    def _submit(self, tickets: list[Ticket], last_call: datetime) -> None:
        """Any that were `sending` already have been looked up by `collect`."""
        if not tickets:
            return
        for ticket in tickets:
            ticket.status = "sending"
        self._save(tickets)
        # By the wall clock, which keeps running while a laptop sleeps.
        deadline = time() + (last_call - self.broker.now()).total_seconds()
        for ticket in tickets:
            if self._stopped() or time() > deadline:
                return
            request = OrderRequest(ticket.client_id, ticket.symbol, round(ticket.quantity, 9))
            if ticket.limit_price:
                request = request._replace(type="limit", limit_price=ticket.limit_price)
            try:
                _update(ticket, self.broker.submit(request))
            except OrderRefusedError as error:
                ticket.status, ticket.reason = "rejected", f"{self.broker.name} refused it: {error}"
            self._save([ticket])

    def has_lapsed(self, ticket: Ticket) -> bool:
        """Whether it is a limit order that had its session. One that is open at the close gets cancelled."""
        lapsed = ticket.status == "expired" or (ticket.status == "cancelled" and not self._stopped())
        return lapsed and ticket.limit_price is not None

    def _stopped(self) -> bool:
        """Whether a person has halted or closed the account since its orders were made.

        That holds after `resume` too: the exits are cancelled by then, so the entries must not go alone.
        """
        changes = changes_of(self._ledger, self._account)
        return any(change.kind in ("halt", "close") and not change.applied_on for change in changes)

    def _unsent(self) -> list[Ticket]:
        return [ticket for ticket in self.tickets if ticket.status in _UNSENT]

    def _working(self) -> list[Ticket]:
        return [ticket for ticket in self.tickets if ticket.status not in (*_ENDED, *_UNSENT)]

    def _wait(self) -> bool:
        """Whether every order that was sent ends within half a minute."""
        for _ in range(_POLLS):
            if not self._working():
                return True
            sleep(POLL_SECONDS)
            self.collect()
        return not self._working()

    def _save(self, tickets: list[Ticket]) -> None:
        if tickets:
            with self._ledger.transaction():
                save_tickets(self._ledger, tickets)

    def tickets_for(self, book: Book, symbols: Sequence[str], day: date) -> Iterator[Ticket]:
        """Of the waiting orders. Where the broker takes no flip, that is an exit and then an entry."""
        if not (orders := book.waiting):
            return
        parts = orders.ids, orders.columns, orders.unfilled, orders.terms()[1]
        for order_id, column, quantity, limit in zip(*parts, strict=True):
            symbol, leaving = symbols[column], _reduction(quantity, book.shares[column])
            if self.broker.supports.flips and leaving != quantity:
                leaving = 0.0
            for leg, shares in (("exit", leaving), ("entry", quantity - leaving)):
                if shares:
                    yield Ticket(
                        account_id=self._account.id,
                        order_id=int(order_id),
                        leg=leg,
                        client_id=f"{self.prefix}{day:%Y%m%d}-{symbol}-{leg}",
                        symbol=symbol,
                        quantity=float(shares),
                        limit_price=None if isnan(limit) else float(limit),
                    )

    def size_entries(self, opening: Opening, plan: Plan) -> list[Ticket]:
        """Drop the planned entries that cannot be made, and shrink the rest to the room that exits leave."""
        assert opening.waiting
        column_of = dict(zip(opening.waiting.ids, opening.waiting.columns, strict=True))
        costs, closes = plan.costs(), plan.market.close[-1]
        book = Book(len(plan.market.securities), PaperBroker(costs), opening)
        exits = {ticket.order_id: ticket for ticket in self.tickets if ticket.leg == "exit"}
        for sent in exits.values():
            book.shares[column_of[sent.order_id]] += sent.filled
            book.cash -= sent.filled * (sent.price or 0) + costs.fee(sent.filled, sent.price or 0.0)
        book.value()

        entries, going, sizes = [ticket for ticket in self.tickets if ticket.status == "planned"], [], []
        for entry in entries:
            entry.status, leaving, column = "skipped", exits.get(entry.order_id), column_of[entry.order_id]
            if leaving and leaving.filled != leaving.quantity:
                entry.reason = "its exit had not filled"
            elif np.isnan(closes[column]):
                entry.reason = "it had no price on the day of the decision"
            else:
                entry.reason = self.broker.why_unshortable(entry.symbol) if entry.quantity < 0 else None
                # A flip to a short that is not allowed still sells what is held.
                sale = _reduction(entry.quantity, float(book.shares[column]))
                if size := sale if entry.reason else entry.quantity:
                    going.append(entry)
                    sizes.append(size)
        columns = np.array([column_of[entry.order_id] for entry in going], np.intp)
        rules = plan.settings.rules(plan.strategy, "daily")
        allowed, shortfall = within_buying_power(
            book,
            StockCosts(costs, plan.market),
            rules,
            len(plan.market.days),
            columns,
            np.array(sizes),
            closes[columns],
        )
        if len(going) and (power := self.broker.account().buying_power) is not None:
            markup = self.broker.supports.short_markup
            fitting = within_brokers_power(
                allowed, book.shares[columns], closes[columns], power, markup, rules
            )
            if (fitting != allowed).any():
                allowed, shortfall = fitting, f"{self.broker.name} had only {power:,.0f} of buying power"
        for entry, quantity in zip(going, allowed.tolist(), strict=True):
            entry.reason = entry.reason or (shortfall if quantity != entry.quantity else None)
            if quantity:
                entry.status, entry.quantity = "sending", quantity
        return entries

    def reports(self) -> dict[int, Report]:
        """How each order ended, by its id."""
        reports = {}
        for order_id, tickets in groupby(self.tickets, lambda ticket: ticket.order_id):
            legs = list(tickets)
            fills = [(leg.filled, leg.price) for leg in legs if leg.filled and leg.price]
            if short := next((leg for leg in legs if leg.filled != leg.quantity or not leg.filled), None):
                reason = short.reason if short.status == "lost" or not short.broker_id else None
                status = _ENDED.get(short.status, "cancelled")
                if self.has_lapsed(short):
                    status, reason = "expired", f"its limit was not met at {self.broker.name}"
                reports[order_id] = Report(fills, status, reason or f"{short.status} at {self.broker.name}")
            else:
                reports[order_id] = Report(fills, "shrunk" if legs[-1].reason else "filled", legs[-1].reason)
        return reports


def _reduction(quantity: float, held: float) -> float:
    """The part of an order that brings the position nearer to zero."""
    return copysign(min(abs(quantity), abs(held)), quantity) if quantity * held < 0 else 0.0


def _update(ticket: Ticket, order: BrokerOrder) -> None:
    if order.status != "open" and order.status not in _ENDED:
        raise PaperdeskError(f"The broker's adapter reports an unknown status, {order.status!r}. Correct it.")
    filled = ticket.quantity if abs(order.filled - ticket.quantity) < 1e-8 else order.filled  # float dust
    if filled and not (0 < filled / ticket.quantity <= 1 and (order.price or 0) > 0):
        raise PaperdeskError(
            f"The broker's adapter reports {order.filled:g} {ticket.symbol} filled at {order.price}, for an "
            f"order of {ticket.quantity:g}. Check it with BrokerContract."
        )
    ticket.status, ticket.broker_id = order.status, order.id
    ticket.filled, ticket.price = filled, order.price
