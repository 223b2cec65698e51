"""The runner: it brings the live accounts up to date, records their health and plans their next runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial

import pandas as pd
from filelock import FileLock, Timeout
from loguru import logger

from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.calendar import closes_around, last_closed_session
from paperdesk.scheduler.account_run import MAY_PASS, AccountRun, Trouble
from paperdesk.scheduler.alerts import Alerts, heartbeat
from paperdesk.scheduler.data_feed import DataFeed, Snapshot
from paperdesk.scheduler.failures import describe_error, log_error
from paperdesk.scheduler.outside.account_run import OutsideAccountRun
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.recovery import Recovery
from paperdesk.store.accounts import AccountRecord, account_by_id, find_live, live_accounts
from paperdesk.store.backups import scratch_ledger
from paperdesk.store.changes import count_changes
from paperdesk.store.ledger import Ledger
from paperdesk.store.live import all_is_well, current_health, queue_alert, save
from paperdesk.store.queries.account import AccountRows, last_day_trades
from paperdesk.store.tables import Health
from paperdesk.workspace import Workspace

_AFTER_CLOSE = timedelta(minutes=30)  # vendors need a while to settle a day's bar
_PATIENCE = timedelta(hours=2)
_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=10), timedelta(hours=1)
_BROKER_RETRY = timedelta(minutes=5)


@dataclass(frozen=True)
class Progress:
    """What a run did for one account."""

    account: str
    days: int
    last_day: date | None
    status: str
    error: str | None
    trouble: str | None  # what stops new orders, short of an error


def only_runner(workspace: Workspace) -> AbstractContextManager[object]:
    """The system drops the lock when its process dies, so a crash leaves none behind."""
    try:
        return FileLock(workspace.root / ".runner.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another `paperdesk run` is at work on {workspace.root}. Stop it first.") from None


class Runner:
    """With `as_of`, that day's close is every account's clock, and nothing is pulled."""

    def __init__(
        self,
        workspace: Workspace,
        clock: Callable[[], datetime],
        jobs: int | None = None,
        as_of: date | None = None,
    ) -> None:
        self.workspace, self.clock, self._as_of = workspace, clock, as_of
        # Unattended, a fit that crashes must not take the other accounts with it.
        self._make_handler = partial(Plan.handler, jobs=jobs, trains_apart=as_of is None and jobs != 1)
        self._alerts = Alerts()

    def planned_runs(self) -> dict[str, datetime]:
        """When each account is next due: now, if it has never run or its data or settings have changed."""
        with Ledger.open(self.workspace) as ledger:
            accounts, checked, now = live_accounts(ledger), current_health(ledger), self.clock()
        planned = {account.name: now for account in accounts}
        for account in accounts:
            health = checked.get(account.id)
            if health and health.next_run and health.data_version == self._latest_version(account):
                planned[account.name] = health.next_run
        return planned

    def run(self, names: list[str] | None = None) -> list[Progress]:
        """Bring the accounts, or all, up to date. One's failure stops no other."""
        with Ledger.open(self.workspace) as ledger:
            feed = DataFeed(ledger, self.workspace, self.clock, self._as_of)
            results = [self._run_account(ledger, account, feed) for account in self._chosen(ledger, names)]
            try:
                self._alerts.deliver(ledger)
            except Exception as error:
                log_error("Alerts", error)
            troubled = any(result.error or result.trouble for result in results)
            if results and not troubled and all_is_well(ledger):
                heartbeat()
        return results

    def dry_run(self, names: list[str] | None = None) -> pd.DataFrame:
        """The orders of each account's newest day. An account that fails has one row, with its error."""
        rows = []
        with Ledger.open(self.workspace) as ledger:
            feed = DataFeed(ledger, self.workspace, self.clock, self._as_of)
            for account in self._chosen(ledger, names):
                try:
                    rows += self._dry_orders(account, feed)
                except Exception as failure:
                    rows.append({"account": account.name, "error": log_error(account.name, failure)})
        table = pd.DataFrame(rows, columns=["account", "date", "symbol", "quantity", "error"])
        return table.astype({"date": "M8[us]"})

    def _dry_orders(self, account: AccountRecord, feed: DataFeed) -> list[dict[str, object]]:
        self._check_clock(account)
        with scratch_ledger(self.workspace, account) as scratch:
            run = self._run(scratch, account_by_id(scratch, account.id), feed, dry=True)
            if trouble := run.run(feed.data(account.data)):
                logger.warning("{}: {}", account.name, trouble.message)
            orders = last_day_trades(AccountRows(scratch, run.account))
            return [{"account": account.name, **order} for order in orders]

    def _chosen(self, ledger: Ledger, names: list[str] | None) -> list[AccountRecord]:
        for name in names or ():
            self._check_clock(find_live(ledger, name))
        return [account for account in live_accounts(ledger) if names is None or account.name in names]

    def _check_clock(self, account: AccountRecord) -> None:
        if self._as_of and is_outside(account.broker):
            raise InputError(
                f"{account.name!r} trades at an outside broker, in real time. Run it without --as-of."
            )

    def _run(self, ledger: Ledger, account: AccountRecord, feed: DataFeed, dry: bool = False) -> AccountRun:
        recovery = Recovery(ledger, self.workspace, account, feed.markets, self._make_handler)
        return (OutsideAccountRun if is_outside(account.broker) else AccountRun)(recovery, dry)

    def _run_account(self, ledger: Ledger, account: AccountRecord, feed: DataFeed) -> Progress:
        run, changes = self._run(ledger, account, feed), count_changes(ledger, account)
        data = trouble = error = None
        try:
            self._check_clock(account)
            trouble = run.run(data := feed.data(account.data))
        except Exception as failure:
            error = log_error(account.name, failure)
        try:
            if not (self._as_of and is_outside(account.broker)):
                with ledger.transaction():
                    self._record(ledger, run, data, changes, Trouble("error", error) if error else trouble)
            account = account_by_id(ledger, account.id)
        except Exception as failure:
            error = error or describe_error(failure)
            logger.error("{}: its status was not recorded. {}", account.name, describe_error(failure))
        notice = trouble.message if trouble else account.reason if account.status != "active" else None
        return Progress(account.name, run.days, account.last_day, account.status, error, notice)

    def _record(
        self, ledger: Ledger, run: AccountRun, data: Snapshot | None, changes: int, trouble: Trouble | None
    ) -> None:
        account, now = run.account, self.clock()
        day, next_run, urgent_at = (self._as_of, None, now) if self._as_of else _plan(run, data, trouble, now)
        if news := trouble or (Trouble("pull", data.failure) if data and data.failure else None):
            is_new = queue_alert(ledger, account, day, *news)
            if is_new and news.kind != "error":  # which is logged already
                logger.warning("{}: {}", account.name, news.message)
        health = Health(
            account_id=account.id,
            checked_at=now,
            as_of=self._as_of,
            data_version=data.version.number if data else self._latest_version(account),
            last_change=changes,
            next_run=next_run,
            trouble=trouble.message if trouble else None,
            urgent_at=urgent_at if trouble else None,
        )
        save(ledger, health)

    def _latest_version(self, account: AccountRecord) -> int:
        return DataSet(self.workspace, account.data).latest_number()


def _plan(
    run: AccountRun, data: Snapshot | None, trouble: Trouble | None, now: datetime
) -> tuple[date, datetime, datetime]:
    """The day of this run, the time of the account's next, and from when any trouble needs a person."""
    calendar, kind = data.version.about.calendar if data else "XNYS", trouble and trouble.kind
    # From when the data was fetched: a close may have passed during a long training.
    last_run, coming_run = _runs_around(calendar, data.fetched_at if data else now)
    times = [coming_run]
    if run.come_back:
        times.append(max(run.come_back, now + timedelta(minutes=1)))
    if trouble and kind != "retraining":  # which is tried again with the next decision
        times.append(_next_retry(last_run, now))
    if kind == "error" and is_outside(run.account.broker):
        times.append(now + _BROKER_RETRY)
    patient_until = _patience_ends(calendar, last_run, run.account.last_day) if kind in MAY_PASS else None
    return last_run.date(), min(times), patient_until or now


def _runs_around(calendar: str, now: datetime) -> tuple[datetime, datetime]:
    """The latest run after a close, and the next."""
    ready = closes_around(calendar, now) + _AFTER_CLOSE
    after = ready.searchsorted(now, "right")
    return ready.iloc[after - 1].to_pydatetime(), ready.iloc[after].to_pydatetime()


def _next_retry(last_run: datetime, now: datetime) -> datetime:
    """Quickly after a close, then less often."""
    return now + min(max(now - last_run, _FIRST_RETRY), _LAST_RETRY)


def _patience_ends(calendar: str, last_run: datetime, last_day: date | None) -> datetime | None:
    """Until when late bars may still come by themselves: only if they are the newest session's alone."""
    session_before = last_closed_session(calendar, last_run - 2 * _AFTER_CLOSE)
    return last_run + _PATIENCE if last_day == session_before else None
