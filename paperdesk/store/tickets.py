"""Orders as an outside broker gets them, and the account's link to that broker."""

from collections.abc import Iterable

from sqlmodel import col, func, select

from paperdesk.errors import InputError
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.tables import Account, Link, Order, Position, Ticket


def open_tickets(ledger: Ledger, account: AccountRecord) -> list[Ticket]:
    """Those of the orders that no booked day has ended, each exit before its entry."""
    tickets = select(Ticket).filter_by(account_id=account.id).join(Order).filter_by(closed_on=None)
    with ledger.session() as session:
        return list(session.exec(tickets.order_by(col(Ticket.order_id), col(Ticket.leg).desc())))


def save_tickets(ledger: Ledger, tickets: Iterable[Ticket]) -> None:
    """Call it inside a transaction."""
    with ledger.session() as session:
        for ticket in tickets:
            session.merge(ticket)


def load_link(ledger: Ledger, account: AccountRecord) -> Link:
    with ledger.session() as session:
        return session.get_one(Link, account.id)


def check_login(ledger: Ledger, login: str, account_id: int = 0) -> None:
    others = select(Account.name).join(Link).where(Link.login == login, Link.account_id != account_id)
    with ledger.session() as session:
        if other := session.exec(others).first():
            raise InputError(
                f"Account {other!r} already trades this login. Open another paper account at the broker, "
                "and name its keys with --profile."
            )


def save_link(ledger: Ledger, account: AccountRecord, link: Link) -> None:
    """Call it inside a transaction."""
    check_login(ledger, link.login, account.id)
    link.account_id = account.id
    with ledger.session() as session:
        session.merge(link)


def last_positions(ledger: Ledger, account: AccountRecord) -> dict[str, float]:
    """Shares by symbol, as the last booked day left them."""
    shares = select(Position.symbol, func.sum(Position.quantity)).group_by(Position.symbol)
    with ledger.session() as session:
        return dict(session.exec(shares.filter_by(account_id=account.id, date=account.last_day)).all())
