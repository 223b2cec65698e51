"""The runner: it brings the live accounts up to date, records their health and plans their next runs."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from uuid import uuid4

import pandas as pd
from filelock import FileLock, Timeout
from loguru import logger

from paperdesk import isolation
from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.calendar import closes_around, last_closed_session
from paperdesk.scheduler.account_run import MAY_PASS, Trouble
from paperdesk.scheduler.alerts import Alerts, heartbeat
from paperdesk.scheduler.data_feed import DataFeed, Snapshot
from paperdesk.scheduler.failures import describe_error, log_error
from paperdesk.scheduler.status import CLOCK_SLACK
from paperdesk.scheduler.turns import Outcome, Turn
from paperdesk.store.accounts import AccountRecord, account_by_id, find_live, live_accounts
from paperdesk.store.changes import count_changes
from paperdesk.store.ledger import Ledger
from paperdesk.store.live import all_is_well, current_health, days_booked_since, last_health, save_health
from paperdesk.store.live_days import queue_alert
from paperdesk.store.tables import Health
from paperdesk.watchdog import Kind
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
        self._jobs = jobs
        self._alerts = Alerts()

    def planned_runs(self) -> dict[str, datetime]:
        """When each account is next due: now, if it has never run, or its data, settings or clock changed."""
        with Ledger.open(self.workspace) as ledger:
            accounts, checked, now = live_accounts(ledger), current_health(ledger), self.clock()
        planned = {account.name: now for account in accounts}
        for account in accounts:
            health = checked.get(account.id)
            current = health and health.data_version == self._latest_version(account)
            if health and current and health.next_run and health.checked_at <= now + CLOCK_SLACK:
                planned[account.name] = health.next_run
        return planned

    def run(self, names: list[str] | None = None) -> list[Progress]:
        """Bring the accounts, or all, up to date. One's failure stops no other."""
        with Ledger.open(self.workspace) as ledger:
            accounts = self._chosen(ledger, names)
            changes = {account.id: count_changes(ledger, account) for account in accounts}
            with closing(self._turns(ledger, accounts, dry=False)) as turns:
                done = {
                    account.id: self._conclude(ledger, account, data, outcome, changes[account.id])
                    for account, data, outcome in turns
                }
            results = [done[account.id] for account in accounts]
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
        rows: list[dict[str, object]] = []
        with Ledger.open(self.workspace) as ledger:
            turns = sorted(self._turns(ledger, self._chosen(ledger, names), dry=True), key=lambda t: t[0].id)
        for account, _, (trouble, _, orders) in turns:
            if trouble and trouble.kind == "error":
                rows.append({"account": account.name, "error": trouble.message})
            elif trouble:
                logger.warning("{}: {}", account.name, trouble.message)
            rows += [{"account": account.name, **order} for order in orders]
        table = pd.DataFrame(rows, columns=["account", "date", "symbol", "quantity", "error"])
        return table.astype({"date": "M8[us]"})

    def _turns(
        self, ledger: Ledger, accounts: list[AccountRecord], dry: bool
    ) -> Generator[tuple[AccountRecord, Snapshot | None, Outcome], None, None]:
        """Each account's turn as it ends. Data is pulled here, and all else happens in workers."""
        feed, run_id = DataFeed(ledger, self.workspace, self.clock, self._as_of), uuid4()
        workers = self._jobs or isolation.cores()
        refused = []

        def failed(account: AccountRecord, error: Exception) -> Outcome:
            return Outcome(Trouble("error", log_error(account.name, error)))

        def tasks() -> Iterator[isolation.Task]:
            for account in sorted(accounts, key=lambda account: account.data):  # so that each is decoded once
                try:
                    self._check_clock(account)
                    turn = Turn(run_id, self.workspace, account, feed.data(account.data), self._jobs, dry)
                except Exception as error:
                    refused.append((account, None, failed(account, error)))
                else:
                    # An account that is halted or closing can do without its code.
                    decides = account.status == "active"
                    outlives: tuple[Kind, ...] = ("training",) if decides else ("training", "loading")
                    yield isolation.Task(turn, outlives=outlives, key=turn)

        with closing(isolation.finished(tasks(), workers)) as finished:
            for task in finished:
                account = task.key.account
                yield account, task.key.data, failed(account, task.error) if task.error else task.value
        yield from refused

    def _chosen(self, ledger: Ledger, names: list[str] | None) -> list[AccountRecord]:
        for name in names or ():
            self._check_clock(find_live(ledger, name))
        return [account for account in live_accounts(ledger) if names is None or account.name in names]

    def _check_clock(self, account: AccountRecord) -> None:
        if self._as_of and is_outside(account.broker):
            raise InputError(
                f"{account.name!r} trades at an outside broker, in real time. Run it without --as-of."
            )

    def _conclude(
        self, ledger: Ledger, account: AccountRecord, data: Snapshot | None, outcome: Outcome, changes: int
    ) -> Progress:
        """Record what the turn showed. Its days are read from the ledger, since its worker may be dead."""
        days, trouble = 0, outcome.trouble
        error = trouble.message if trouble and trouble.kind == "error" else None
        notice = trouble.message if trouble and not error else None
        try:
            days, account = days_booked_since(ledger, account), account_by_id(ledger, account.id)
            if not (days or error) and (known := self._later_health(ledger, account)):
                notice = known.trouble
            elif not (self._as_of and is_outside(account.broker)):
                if not error and (behind := self._clock_behind(account)):
                    outcome, notice = outcome._replace(trouble=behind), behind.message
                with ledger.transaction():
                    self._record(ledger, account, data, changes, outcome)
        except Exception as failure:
            error = error or describe_error(failure)
            logger.error("{}: its status was not recorded. {}", account.name, describe_error(failure))
        notice = notice or (account.reason if account.status != "active" else None)
        return Progress(account.name, days, account.last_day, account.status, error, notice)

    def _later_health(self, ledger: Ledger, account: AccountRecord) -> Health | None:
        """What a run found on a later day than `as_of`, of which this run can know nothing."""
        health = last_health(ledger, account) if self._as_of else None
        if not (self._as_of and health) or health.checked_at > self.clock() + CLOCK_SLACK:
            return None
        return health if self._as_of < (health.as_of or health.checked_at.date()) else None

    def _clock_behind(self, account: AccountRecord) -> Trouble | None:
        today = self.clock().date()
        latest = today + timedelta(1)  # in any time zone
        if self._as_of or not account.last_day or account.last_day <= latest:
            return None
        return Trouble(
            "clock", f"The clock read {today}, which is before its last booked day. Set the clock."
        )

    def _record(
        self, ledger: Ledger, account: AccountRecord, data: Snapshot | None, changes: int, outcome: Outcome
    ) -> None:
        trouble, now = outcome.trouble, self.clock()
        day, next_run, urgent_at = (
            (self._as_of, None, now) if self._as_of else _next_run(account, data, outcome, now)
        )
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
        save_health(ledger, health)

    def _latest_version(self, account: AccountRecord) -> int:
        return DataSet(self.workspace, account.data).latest_number()


def _next_run(
    account: AccountRecord, data: Snapshot | None, outcome: Outcome, now: datetime
) -> tuple[date, datetime, datetime]:
    """The day of this run, the time of the account's next, and from when any trouble needs a person."""
    trouble = outcome.trouble
    calendar, kind = data.version.about.calendar if data else "XNYS", trouble and trouble.kind
    # From when the data was fetched: a close may have passed during a long training.
    last_run, coming_run = _runs_around(calendar, data.fetched_at if data else now)
    times = [coming_run]
    if outcome.come_back:
        times.append(max(outcome.come_back, now + timedelta(minutes=1)))
    if trouble and kind != "retraining":  # which is tried again with the next decision
        times.append(_next_retry(last_run, now))
    if kind == "error" and is_outside(account.broker):
        times.append(now + _BROKER_RETRY)
    patient_until = _patience_ends(calendar, last_run, account.last_day) if kind in MAY_PASS else None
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
