"""Tickets on their way to Alpaca and back. Each step is in the ledger before it is taken."""

import hashlib
from collections.abc import Callable
from datetime import date, datetime, timedelta
from math import copysign
from time import sleep, time

from paperdesk.brokers.alpaca import FINAL, Alpaca, Json, RefusedError
from paperdesk.errors import PaperdeskError
from paperdesk.scheduler.changes import current_settings
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.changes import changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.tickets import Ticket, load_link, open_tickets, save_tickets

_LAST_CALL = timedelta(minutes=2)  # before the close: a later order could be queued for the next day
_EXITS_WAIT = timedelta(minutes=15)  # after the open, before entries go without a halted stock's exit
_MINUTE = timedelta(minutes=1)
POLL_SECONDS, _POLLS = 2.0, 15
_UNSENT = ("planned", "sending")
_ENDED = (*FINAL, "skipped", "unsent", "lost")


def _client_prefix(account: AccountRecord) -> str:
    """Not from the name, which can change, or be used again."""
    return f"paperdesk-{hashlib.sha256(f'{account.id} {account.created_at}'.encode()).hexdigest()[:10]}-"


def cancel_open_orders(ledger: Ledger, account: AccountRecord) -> None:
    alpaca = Alpaca(current_settings(ledger, account).profile)
    for order in alpaca.orders():
        if order["client_order_id"].startswith(_client_prefix(account)):
            alpaca.cancel(order["id"])


class Desk:
    """An account's link to Alpaca, and the tickets of its open orders."""

    def __init__(self, ledger: Ledger, account: AccountRecord) -> None:
        self._ledger, self._account = ledger, account
        self.alpaca, self.prefix = Alpaca(current_settings(ledger, account).profile), _client_prefix(account)
        self.link, self.tickets = load_link(ledger, account), open_tickets(ledger, account)

    @property
    def spent(self) -> float:
        return sum(ticket.filled * (ticket.price or 0) for ticket in self.tickets)

    def has_same_login(self) -> bool:
        return bool(self.alpaca.account()["id"] == self.link.login)

    def is_in_time(self, day: date) -> bool:
        """Whether that day's orders can still reach the next session."""
        return self.alpaca.now() < self.alpaca.session_after(day).close - _LAST_CALL

    def collect(self) -> None:
        """Bring the tickets up to date with what Alpaca knows."""
        unfinished = [ticket for ticket in self.tickets if ticket.status not in _ENDED]
        if not unfinished:
            return
        recent = self.alpaca.orders(self.link.agreed_at - timedelta(1))
        by_client_id = {order["client_order_id"]: order for order in recent}
        for ticket in unfinished:
            order = by_client_id.get(ticket.client_id)
            if order is None and ticket.status != "planned":
                order = self.alpaca.find(ticket.client_id)
            if order:
                _update(ticket, order)
            elif ticket.status not in _UNSENT:
                ticket.status, ticket.reason = "lost", "Alpaca no longer knows the order"
        self._save(unfinished)

    def end(self, unsent_because: str) -> None:
        """Drop what was not sent and cancel what still works, so that no fill can come later."""
        self.give_up(self._unsent(), "unsent", unsent_because)
        for ticket in self._working():
            assert ticket.broker_id
            self.alpaca.cancel(ticket.broker_id)
        if not self._wait():
            first = self._working()[0]
            raise PaperdeskError(
                f"Alpaca still shows the order for {first.symbol} as {first.status}, so its day cannot be "
                "booked yet. It will be tried again."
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
        session = self.alpaca.session_after(day)
        if self.alpaca.now() >= (last_call := session.close - _LAST_CALL):
            return None
        self._submit([ticket for ticket in self._unsent() if ticket.leg == "exit"], last_call)
        if any(ticket.status == "planned" for ticket in self.tickets):
            now = self.alpaca.now()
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
        deadline = time() + (last_call - self.alpaca.now()).total_seconds()
        for ticket in tickets:
            if self._stopped() or time() > deadline:
                return
            try:
                _update(ticket, self.alpaca.submit(ticket.client_id, ticket.symbol, ticket.quantity))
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
                save_tickets(self._ledger, self._account, tickets)


def _update(ticket: Ticket, order: Json) -> None:
    ticket.status, ticket.broker_id = order["status"], order["id"]
    ticket.filled = copysign(float(order["filled_qty"] or 0), ticket.quantity) + 0.0
    ticket.price = float(order["filled_avg_price"]) if ticket.filled else None
