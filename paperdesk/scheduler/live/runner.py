"""The runner: it serves every live account with whatever the ledger says is due."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial

import pandas as pd
from filelock import FileLock, Timeout
from loguru import logger

from paperdesk.errors import InputError
from paperdesk.market.calendar import last_closed_session
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.pulling import finished_session, refresh
from paperdesk.scheduler.failures import describe_error, log_error
from paperdesk.scheduler.gates import listed
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.live.alerts import Alerts, heartbeat
from paperdesk.scheduler.live.stepping import recent_markets
from paperdesk.scheduler.live.timetable import AFTER_CLOSE, PATIENCE, next_run, runs_around
from paperdesk.scheduler.live.visit import Trouble, Visit
from paperdesk.store.accounts import RUNNING, AccountRecord, account_by_id, all_accounts, find_account
from paperdesk.store.copying import scratch_ledger
from paperdesk.store.health import Health, last_change, planned_run, queue_alert, record_health
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_BROKER_RETRY = timedelta(minutes=5)
_MAY_PASS = ("stale", "coverage")  # without a person, when the vendor catches up


@dataclass(frozen=True)
class Progress:
    account: str
    days: int
    last_day: date | None
    status: str
    error: str | None = None
    trouble: str | None = None  # what stops new orders, short of an error


@dataclass(frozen=True)
class _Data:
    version: Version
    failure: str | None = None  # of the pull


@contextmanager
def only_runner(workspace: Workspace) -> Iterator[None]:
    """The system drops the lock when its process dies, so a crash leaves none behind."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace.root / ".runner.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another `paperdesk run` is at work on {workspace.root}. Stop it first.") from None
    try:
        yield
    finally:
        lock.release()


def live_accounts(ledger: Ledger) -> list[AccountRecord]:
    return [own for own in all_accounts(ledger) if own.kind == "live" and own.status in RUNNING]


class Runner:
    """With `as_of`, that day's close is every account's clock, and nothing is pulled."""

    def __init__(
        self,
        workspace: Workspace,
        clock: Callable[[], datetime],
        jobs: int | None = None,
        as_of: date | None = None,
    ) -> None:
        self.workspace, self.clock = workspace, clock
        self._as_of = as_of
        # Unattended, a fit that crashes must not take the other accounts with it.
        self._make_handler = partial(DayHandler, jobs=jobs, trains_apart=as_of is None and jobs != 1)
        self._markets = recent_markets(workspace)
        self._alerts = Alerts()

    def planned_runs(self) -> dict[str, datetime]:
        """When each account is next due."""
        with Ledger.open(self.workspace) as ledger:
            return {
                own.name: planned_run(ledger, own, DataSet(self.workspace, own.data).latest_number())
                or self.clock()
                for own in live_accounts(ledger)
            }

    def run(self, names: list[str] | None = None) -> list[Progress]:
        """Bring the accounts, or all, up to date. One's failure stops no other."""
        data: dict[str, _Data] = {}
        with Ledger.open(self.workspace) as ledger:
            results = [self._serve(ledger, own, data) for own in self._chosen(ledger, names)]
            try:
                self._alerts.deliver(ledger)
            except Exception as error:
                logger.error("Alerts: {}", describe_error(error))
            halted = ledger.value("SELECT 1 FROM accounts WHERE kind = 'live' AND status = 'halted'")
        if results and not halted and not any(own.error or own.trouble for own in results):
            heartbeat()
        return results

    def dry_run(self, names: list[str] | None = None) -> pd.DataFrame:
        """The orders of each account's newest day. An account that fails has one row, with its error."""
        data: dict[str, _Data] = {}
        rows = []
        with Ledger.open(self.workspace) as ledger:
            for account in self._chosen(ledger, names):
                try:
                    rows += self._dry_orders(account, self._data(ledger, account, data))
                except Exception as failure:
                    rows.append({"account": account.name, "error": log_error(account.name, failure)})
        table = pd.DataFrame(rows, columns=["account", "date", "symbol", "quantity", "error"])
        return table.astype({"date": "M8[us]"})

    def _dry_orders(self, account: AccountRecord, data: _Data) -> list[dict[str, object]]:
        """Worked out on a copy of its books."""
        with scratch_ledger(self.workspace, account) as scratch:
            copy = account_by_id(scratch, account.id)
            visit = Visit(scratch, self.workspace, copy, self._markets, self._make_handler)
            if trouble := self._visit(visit, data, dry=True):
                logger.warning("{}: {}", account.name, trouble.message)
            orders = scratch.execute(
                """SELECT name AS account, date, symbol, quantity FROM orders JOIN accounts ON date = last_day
                   WHERE orders.kind = 'trade' ORDER BY orders.id"""
            )
            return [dict(order) for order in orders]

    def _chosen(self, ledger: Ledger, names: list[str] | None) -> list[AccountRecord]:
        for name in names or ():
            account = find_account(ledger, name)
            if account.kind != "live":
                raise InputError(f"{name!r} is a backtest. Name a live account.")
            self._check_clock(account)
        return [own for own in live_accounts(ledger) if names is None or own.name in names]

    def _check_clock(self, account: AccountRecord) -> None:
        if self._as_of and account.broker == "alpaca":
            raise InputError(f"{account.name!r} trades at Alpaca, which has no past. Run it without --as-of.")

    def _serve(self, ledger: Ledger, account: AccountRecord, data: dict[str, _Data]) -> Progress:
        visit = Visit(ledger, self.workspace, account, self._markets, self._make_handler)
        changes, trouble, error = last_change(ledger, account), None, None
        try:
            trouble = self._visit(visit, self._data(ledger, account, data))
        except Exception as failure:
            error = log_error(account.name, failure)
        try:
            if not (self._as_of and account.broker == "alpaca"):
                with ledger.transaction():
                    worst = Trouble("error", error) if error else trouble
                    self._record(ledger, visit, data.get(account.data), changes, worst)
            account = account_by_id(ledger, account.id)
        except Exception as failure:
            error = error or describe_error(failure)
            logger.error("{}: its status was not recorded. {}", account.name, describe_error(failure))
        said = trouble.message if trouble else account.reason if account.status != "active" else None
        return Progress(account.name, visit.days, account.last_day, account.status, error, said)

    def _visit(self, visit: Visit, data: _Data, dry: bool = False) -> Trouble | None:
        self._check_clock(visit.account)
        version, now = data.version, self.clock()
        closed, finished = (
            find(version.about.calendar, now) for find in (last_closed_session, finished_session)
        )
        market = self._markets(version.name, version.number, min(self._as_of or closed, closed))
        trouble = visit.run(market, min(self._as_of or finished, finished), dry)
        if trouble and trouble.kind in _MAY_PASS and data.failure:
            return trouble._replace(message=f"{trouble.message} {data.failure}")
        return trouble

    def _data(self, ledger: Ledger, account: AccountRecord, data: dict[str, _Data]) -> _Data:
        """Pulled once a run, for all the accounts that use it. After a failure, what is stored will do."""
        if account.data not in data:
            dataset = DataSet(self.workspace, account.data)
            data[account.data] = stored = _Data(dataset.version())
            if not self._as_of and "pull" in stored.version.notes:
                try:
                    pulled = refresh(dataset, self.clock(), _held_symbols(ledger, account.data))
                    why = next(iter(pulled.failed.items()), None)
                    failed = why and f"The pull failed for {listed(list(pulled.failed))} ({': '.join(why)})."
                    data[account.data] = _Data(pulled.version, failed)
                except Exception as error:
                    data[account.data] = _Data(stored.version, f"The pull failed: {describe_error(error)}")
        return data[account.data]

    def _record(
        self, ledger: Ledger, visit: Visit, data: _Data | None, changes: int, trouble: Trouble | None
    ) -> None:
        account, now = visit.account, self.clock()
        calendar = data.version.about.calendar if data else "XNYS"
        last_run = runs_around(calendar, now)[0]
        news = [trouble] if trouble else [Trouble("pull", data.failure)] if data and data.failure else []
        for kind, message in news:
            if (
                queue_alert(ledger, account, self._as_of or last_run.date(), kind, message)
                and kind != "error"
            ):
                logger.warning("{}: {}", account.name, message)
        # A failed retraining is tried again with the next decision, and anything else soon.
        times = [next_run(calendar, now, retry=trouble is not None and trouble.kind != "retraining")]
        if visit.come_back:
            times.append(max(visit.come_back, now + timedelta(minutes=1)))
        if trouble and trouble.kind == "error" and account.broker == "alpaca":
            times.append(now + _BROKER_RETRY)
        # Bars that are only hours late may still come by themselves.
        before = last_closed_session(calendar, last_run - 2 * AFTER_CLOSE)
        patient = trouble and trouble.kind in _MAY_PASS and not self._as_of and account.last_day == before
        urgent_at = last_run + PATIENCE if patient else now
        version = data.version.number if data else DataSet(self.workspace, account.data).latest_number()
        planned = None if self._as_of else min(times)
        health = Health(
            now, self._as_of, version, changes, planned, trouble and trouble.message, trouble and urgent_at
        )
        record_health(ledger, account, health)


def _held_symbols(ledger: Ledger, data: str) -> list[str]:
    rows = ledger.execute(
        """SELECT DISTINCT symbol FROM accounts CROSS JOIN positions ON account_id = id AND date = last_day
           WHERE kind = 'live' AND data = ?""",
        [data],
    )
    return [symbol for (symbol,) in rows]
