"""Live accounts: creating one, and processing whatever days the ledger says are due."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from loguru import logger

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.calendar import last_closed_session
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import AccountRecord, add_account, all_accounts, check_name, find_account
from paperdesk.store.journal import write_journal
from paperdesk.store.ledger import Ledger
from paperdesk.store.resuming import load_state
from paperdesk.strategies.registry import can_be_reloaded
from paperdesk.workspace import Workspace


@dataclass(frozen=True)
class Progress:
    account: str
    days: int
    last_day: date | None
    status: str
    error: str | None = None


def open_account(workspace: Workspace, name: str, settings: AccountSettings) -> Plan:
    """With no start, the first decision is on the data's latest day."""
    if not can_be_reloaded(settings.strategy):
        raise InputError(
            "A live account reloads its strategy every day. Put the class at the top of a .py file."
        )
    with Ledger.open(workspace) as ledger:
        check_name(ledger, name)
        plan = Plan.new(settings, workspace)
        plan = plan.with_settings(start=settings.start or plan.market.date(-1))
        with ledger.transaction():
            add_account(
                ledger, name, "live", plan.market.about.frequency, plan.settings.model_dump(mode="json")
            )
    return plan


def live_accounts(ledger: Ledger) -> list[AccountRecord]:
    return [
        account for account in all_accounts(ledger) if account.kind == "live" and account.status == "active"
    ]


def run_due(
    workspace: Workspace,
    as_of: date | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    only: str | None = None,
) -> list[Progress]:
    """Bring every live account up to the last close, or to `as_of`. One's failure stops no other."""
    now = now or datetime.now(UTC)
    markets: dict[str, Market] = {}
    results = []
    with Ledger.open(workspace) as ledger:
        if only:
            find_account(ledger, only)
        for account in live_accounts(ledger):
            if only not in (None, account.name):
                continue
            error = None
            try:
                if account.data not in markets:
                    version = DataSet(workspace, account.data).version()
                    closed = last_closed_session(version.about.calendar, now)
                    markets[account.data] = Market(version, min(as_of or closed, closed))
                _advance(ledger, workspace, account, markets[account.data], jobs)
            except Exception as failure:
                error = str(failure) if isinstance(failure, PaperdeskError) else repr(failure)
                logger.opt(exception=failure).error("{}: {}", account.name, error)
            after = find_account(ledger, account.name)
            days = ledger.value(
                "SELECT count(*) FROM days WHERE account_id = ? AND date > ?",
                [account.id, str(account.last_day or "")],
            )
            results.append(Progress(account.name, days, after.last_day, after.status, error))
    return results


def _advance(
    ledger: Ledger, workspace: Workspace, account: AccountRecord, market: Market, jobs: int | None
) -> None:
    plan = Plan.stored(AccountSettings.of(account.settings), workspace, market)
    rows = plan.rows(after=account.last_day)
    if not rows:
        return
    handler = DayHandler(plan, load_state(ledger, account, market), jobs)
    handler.prepare(rows)
    for row in rows:
        handler.process(row)
        journal = handler.take_journal()
        with ledger.transaction():
            write_journal(ledger, account, journal)
        account = find_account(ledger, account.name)
        logger.info(
            "{}: {} booked, equity {:,.2f}", account.name, account.last_day, handler.keeper.book.equity
        )
        if journal.liquidated:
            logger.warning("{}: liquidated; {}", account.name, journal.liquidated)
            return
