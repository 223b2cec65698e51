"""The live clock: APScheduler wakes the runner after each close. What is due comes from the ledger."""

from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.base import BaseTrigger

from paperdesk.market.calendar import closes_around
from paperdesk.market.dataset import DataSet
from paperdesk.scheduler.live import live_accounts, run_due
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

AFTER_CLOSE = timedelta(minutes=30)  # vendors need a while to settle a day's bar
_LONGEST_SLEEP = timedelta(hours=1)  # new accounts and late data are picked up within this


class AfterEachClose(BaseTrigger):  # type: ignore[misc]
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        if previous_fire_time is None:
            return now
        with Ledger.open(self._workspace) as ledger:
            names = {account.data for account in live_accounts(ledger)}
        after = max(now, previous_fire_time)
        times = [after + _LONGEST_SLEEP]
        for calendar in {DataSet(self._workspace, name).version().about.calendar for name in names}:
            ready = closes_around(calendar, after) + AFTER_CLOSE
            times.append(ready[ready > after].iloc[0].to_pydatetime())
        return min(times)


def serve(workspace: Workspace, jobs: int | None = None) -> None:
    """Run until interrupted."""
    scheduler = BlockingScheduler(timezone=UTC)
    scheduler.add_job(
        run_due, AfterEachClose(workspace), [workspace], {"jobs": jobs}, misfire_grace_time=None
    )
    scheduler.start()
