"""An account's turn in a run, as a worker takes it: all that can run users' code."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import NamedTuple
from uuid import UUID

from loguru import logger

from paperdesk import watchdog
from paperdesk.brokers.registry import is_outside
from paperdesk.isolation import in_parent
from paperdesk.scheduler.account_run import AccountRun, Trouble
from paperdesk.scheduler.changes import current_settings
from paperdesk.scheduler.data_feed import Markets, Snapshot, recent_markets
from paperdesk.scheduler.failures import log_error
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.recovery import Recovery
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.backups import scratch_ledger
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows, last_day_trades
from paperdesk.workspace import Workspace


class Outcome(NamedTuple):
    """What the runner must know beyond the ledger. An error is a trouble of kind "error"."""

    trouble: Trouble | None = None
    come_back: datetime | None = None
    orders: tuple[dict[str, object], ...] = ()  # of a dry run


@dataclass(frozen=True)
class Turn:
    run_id: UUID
    workspace: Workspace
    account: AccountRecord
    data: Snapshot
    jobs: int | None
    dry: bool

    def __call__(self) -> Outcome:
        if watchdog.current:
            _log_through_parent()
        run = None
        try:
            with self._ledger() as ledger:
                account = account_by_id(ledger, self.account.id)
                settings = current_settings(ledger, account)
                watchdog.set_limits(settings.time_limit, settings.training_limit)
                markets = _markets(self.workspace, self.run_id)
                handler = partial(Plan.handler, jobs=self.jobs)
                recovery = Recovery(ledger, self.workspace, account, markets, handler)
                run = _run_class(account)(recovery, self.dry)
                with watchdog.limited("The account's run", "turn"):
                    trouble = run.run(self.data)
                orders = last_day_trades(AccountRows(ledger, run.account)) if self.dry else ()
                return Outcome(trouble, run.come_back, tuple(orders))
        except Exception as error:
            trouble = Trouble("error", log_error(self.account.name, error))
            return Outcome(trouble, run.come_back if run else None)

    def _ledger(self) -> AbstractContextManager[Ledger]:
        return scratch_ledger(self.workspace, self.account) if self.dry else Ledger.open(self.workspace)


def _run_class(account: AccountRecord) -> type[AccountRun]:
    if not is_outside(account.broker):
        return AccountRun
    from paperdesk.scheduler.outside.account_run import OutsideAccountRun  # loads SQLModel

    return OutsideAccountRun


@lru_cache(maxsize=1)
def _markets(workspace: Workspace, run_id: UUID) -> Markets:
    """A worker keeps a data set's market for all the accounts that it takes in a run."""
    return recent_markets(workspace, "write")


@cache
def _log_through_parent() -> None:
    logger.remove()
    logger.add(lambda line: in_parent(partial(_log, line.record["level"].name, line.record["message"])))


def _log(level: str, message: str) -> None:
    logger.log(level, "{}", message)
