"""Orders on their way to Alpaca and back. Each step is in the ledger before it is taken."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby
from time import sleep, time

import numpy as np

from paperdesk.brokers.affording import afford
from paperdesk.brokers.alpaca import FINAL, Alpaca, Json, RefusedError
from paperdesk.brokers.book import Book
from paperdesk.brokers.outside import Report
from paperdesk.brokers.paper import PaperBroker
from paperdesk.brokers.records import Orders, Status
from paperdesk.errors import PaperdeskError
from paperdesk.scheduler.plan import Plan
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.resuming import load_state
from paperdesk.store.standing import changes_of
from paperdesk.store.tickets import Ticket, open_tickets, save_tickets

LAST_CALL = timedelta(minutes=2)  # before the close: a later order could be queued for the next day
_EXITS_WAIT = timedelta(minutes=15)  # after the open, before entries go without a halted stock's exit
_MINUTE = timedelta(minutes=1)
POLL_SECONDS, _POLLS = 2.0, 15
_UNSENT = ("planned", "sending")
_ENDED = (*FINAL, "skipped", "unsent", "lost")
_STATUSES: dict[str, Status] = {
    "expired": "expired",
    "unsent": "expired",
    "rejected": "rejected",
    "skipped": "rejected",
}


def client_prefix(account: AccountRecord) -> str:
    """Not from the name, which can change, or be used again."""
    return f"paperdesk-{hashlib.sha256(f'{account.id} {account.created_at}'.encode()).hexdigest()[:10]}-"


def cancel_open_orders(alpaca: Alpaca, account: AccountRecord) -> None:
    for order in alpaca.orders():
        if order["client_order_id"].startswith(client_prefix(account)):
            alpaca.cancel(order["id"])


class Tickets:
    """Those of the account's open orders."""

    def __init__(self, ledger: Ledger, account: AccountRecord, alpaca: Alpaca) -> None:
        self._ledger, self._account, self._alpaca = ledger, account, alpaca
        self.all = open_tickets(ledger, account)

    @property
    def spent(self) -> float:
        return sum(ticket.filled * (ticket.price or 0) for ticket in self.all)

    @property
    def unsent(self) -> list[Ticket]:
        return [ticket for ticket in self.all if ticket.status in _UNSENT]

    def plan(self, day: date, orders: Orders | None, book: Book, symbols: Sequence[str]) -> None:
        """Call it in the transaction that records the orders. Alpaca refuses an order that crosses zero."""
        self.all = []
        for order_id, column, quantity in (
            zip(orders.ids, orders.columns, orders.unfilled, strict=True) if orders else ()
        ):
            held, symbol = book.shares[column], symbols[column]
            leaving = np.sign(quantity) * min(abs(quantity), abs(held)) if quantity * held < 0 else 0.0
            for leg, shares in (("exit", leaving), ("entry", quantity - leaving)):
                if shares:
                    client_id = f"{client_prefix(self._account)}{day:%Y%m%d}-{symbol}-{leg}"
                    self.all.append(Ticket(int(order_id), leg, client_id, symbol, float(shares)))
        save_tickets(self._ledger, self._account, self.all)

    def collect(self, since: datetime) -> None:
        """Bring the tickets up to date with what Alpaca knows."""
        unfinished = [ticket for ticket in self.all if ticket.status not in _ENDED]
        if not unfinished:
            return
        listed = {order["client_order_id"]: order for order in self._alpaca.orders(since - timedelta(1))}
        for ticket in unfinished:
            order = listed.get(ticket.client_id)
            if order is None and ticket.status != "planned":
                order = self._alpaca.find(ticket.client_id)
            if order:
                _update(ticket, order)
            elif ticket.status not in _UNSENT:
                ticket.status, ticket.reason = "lost", "Alpaca no longer knows the order"
        self._save(unfinished)

    def end(self, since: datetime, unsent_because: str) -> None:
        """Drop what was not sent and cancel what still works, so that no fill can come later."""
        self.give_up(self.unsent, "unsent", unsent_because)
        for ticket in self._working():
            assert ticket.broker_id
            self._alpaca.cancel(ticket.broker_id)
        if not self._wait(since):
            first = self._working()[0]
            raise PaperdeskError(
                f"Alpaca still shows the order for {first.symbol} as {first.status}, so its day cannot be "
                "booked yet. It will be tried again."
            )

    def give_up(self, tickets: list[Ticket], status: str, reason: str) -> None:
        for ticket in tickets:
            ticket.status, ticket.reason = status, reason
        self._save(tickets)

    def reports(self) -> dict[int, Report]:
        reports = {}
        for order_id, own in groupby(self.all, lambda ticket: ticket.order_id):
            legs = list(own)
            fills = [(leg.filled, leg.price) for leg in legs if leg.filled and leg.price]
            if short := next((leg for leg in legs if leg.filled != leg.quantity or not leg.filled), None):
                status = _STATUSES.get(short.status, "cancelled")
                reason = short.reason if short.status not in FINAL or not short.broker_id else None
                reports[order_id] = Report(fills, status, reason or f"{short.status} at Alpaca")
            else:
                reports[order_id] = Report(fills, "shrunk" if legs[-1].reason else "filled", legs[-1].reason)
        return reports

    def send(self, account: AccountRecord, plan: Callable[[date], Plan], since: datetime) -> datetime | None:
        """Exits at once, and entries when the exits have filled. Returns when to come back, if at all."""
        if self._stopped():
            self.end(since, "the account was halted or closed first")
        if not self.unsent or account.last_day is None:
            return None
        session = self._alpaca.session_after(account.last_day)
        if self._alpaca.now() >= session.close - LAST_CALL:
            return None
        self._submit([ticket for ticket in self.unsent if ticket.leg == "exit"], session.close)
        if entries := [ticket for ticket in self.all if ticket.status == "planned"]:
            now = self._alpaca.now()
            if self._working() and now < session.open:
                return session.open + _MINUTE
            if not self._wait(since) and now < session.open + _EXITS_WAIT:
                return now + _MINUTE
            self._size(account, entries, plan(account.last_day))
        self._submit(self.unsent, session.close)
        self.collect(since)
        return None

    def _size(self, account: AccountRecord, entries: list[Ticket], plan: Plan) -> None:
        """Skip the entries that cannot be made, and shrink the rest to what the exits have left room for."""
        state, costs = load_state(self._ledger, account, plan.market), plan.settings.costs()
        assert state
        assert state.opening.waiting
        column_of = dict(zip(state.opening.waiting.ids, state.opening.waiting.columns, strict=True))
        book, closes = (
            Book(len(plan.market.securities), PaperBroker(costs), state.opening),
            plan.market.close[-1],
        )
        exits = {ticket.order_id: ticket for ticket in self.all if ticket.leg == "exit"}
        for own in exits.values():
            book.shares[column_of[own.order_id]] += own.filled
            book.cash -= own.filled * (own.price or 0) + costs.fee(own.filled, own.price or 0.0)
        book.value()
        for entry in entries:
            leaving = exits.get(entry.order_id)
            if leaving and leaving.filled != leaving.quantity:
                entry.reason = "its exit had not filled"
            elif np.isnan(closes[column_of[entry.order_id]]):
                entry.reason = "it had no price on the day of the decision"
            elif entry.quantity < 0:
                entry.reason = self._alpaca.why_unshortable(entry.symbol)
        going = [entry for entry in entries if not entry.reason]
        columns = np.array([column_of[entry.order_id] for entry in going], np.intp)
        rules = plan.settings.rules(plan.strategy, "daily")
        wanted = np.array([entry.quantity for entry in going])
        allowed, shortfall = afford(book, costs, rules, columns, wanted, closes[columns])
        for entry in entries:
            entry.status = "skipped"
        for entry, quantity in zip(going, allowed.tolist(), strict=True):
            entry.reason = shortfall if quantity != entry.quantity else None
            if quantity:
                entry.status, entry.quantity = "sending", quantity
        self._save(entries)

    def _submit(self, tickets: list[Ticket], close: datetime) -> None:
        """Any that were `sending` already have been looked up by `collect`."""
        for ticket in tickets:
            ticket.status = "sending"
        self._save(tickets)
        # By the wall clock, which keeps running while a laptop sleeps.
        deadline = time() + (close - LAST_CALL - self._alpaca.now()).total_seconds() if tickets else 0
        for ticket in tickets:
            if self._stopped() or time() > deadline:
                return
            try:
                _update(ticket, self._alpaca.submit(ticket.client_id, ticket.symbol, ticket.quantity))
            except RefusedError as error:
                if error.status == 401:
                    raise
                ticket.status, ticket.reason = "rejected", f"Alpaca refused it: {error.reason}"
            self._save([ticket])

    def _stopped(self) -> bool:
        """Whether a person has halted or closed the account since its orders were made.

        That holds after `resume` too: the exits are cancelled by then, so the entries must not go alone.
        """
        changes = changes_of(self._ledger, self._account)
        return any(own.kind in ("halt", "close") and not own.applied_on for own in changes)

    def _working(self) -> list[Ticket]:
        return [ticket for ticket in self.all if ticket.status not in (*_ENDED, *_UNSENT)]

    def _wait(self, since: datetime) -> bool:
        """Whether every order that was sent ends within half a minute."""
        for _ in range(_POLLS):
            if not self._working():
                return True
            sleep(POLL_SECONDS)
            self.collect(since)
        return not self._working()

    def _save(self, tickets: list[Ticket]) -> None:
        if tickets:
            with self._ledger.transaction():
                save_tickets(self._ledger, self._account, tickets)


def _update(ticket: Ticket, order: Json) -> None:
    ticket.status, ticket.broker_id = order["status"], order["id"]
    ticket.filled = float(np.sign(ticket.quantity)) * float(order["filled_qty"] or 0) + 0.0
    ticket.price = float(order["filled_avg_price"]) if ticket.filled else None
