"""The live runner's bookkeeping: each account's health and the alerts that it is owed."""

from collections import defaultdict
from collections.abc import Iterable

from sqlmodel import col, not_, select

from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.tables import Account, Alert, Change, Health


def save_health(ledger: Ledger, health: Health) -> None:
    """In place of the account's last."""
    with ledger.session() as session:
        session.merge(health)


def current_health(ledger: Ledger) -> dict[int, Health]:
    """By account id. An account is left out if it has never run, or a change has been asked of it since."""
    since = col(Change.id) > col(Health.last_change)
    asked = select(Change.id).where(Change.account_id == Health.account_id, since, Change.kind != "files")
    with ledger.session() as session:
        current = session.exec(select(Health).where(~asked.exists()))
        return {health.account_id: health for health in current}


def last_health(ledger: Ledger, account: AccountRecord) -> Health | None:
    """As the account's last run left it, whatever has been asked of it since."""
    with ledger.session() as session:
        return session.get(Health, account.id)


def days_booked_since(ledger: Ledger, account: AccountRecord) -> int:
    """How many days the account has booked since that record of it was read."""
    sql = "SELECT count(*) FROM days WHERE account_id = ? AND date > ?"
    return int(ledger.value(sql, [account.id, str(account.last_day or "")]))


def all_is_well(ledger: Ledger) -> bool:
    """Whether no live account is halted, or was left in trouble by its last run."""
    status = col(Account.status)
    troubled = (status == "halted") | (status.in_(("active", "closing")) & col(Health.trouble).is_not(None))
    with ledger.session() as session:
        unwell = select(Account.id).outerjoin(Health).where(Account.kind == "live", troubled)
        return session.exec(unwell).first() is None


def unsent_alerts(ledger: Ledger) -> dict[str, list[Alert]]:
    """By account name, oldest first, with each day's summary after its warnings."""
    unsent = select(Account.name, Alert).join(Alert).where(not_(Alert.sent))
    in_order = unsent.order_by(col(Alert.account_id), col(Alert.date), col(Alert.kind) == "summary")
    by_account = defaultdict(list)
    with ledger.session() as session:
        for name, alert in session.exec(in_order):
            by_account[name].append(alert)
    return by_account


def mark_sent(ledger: Ledger, alerts: Iterable[Alert]) -> None:
    """Record that the alerts were delivered."""
    with ledger.transaction(), ledger.session() as session:
        for alert in alerts:
            alert.sent = True
            session.add(alert)
