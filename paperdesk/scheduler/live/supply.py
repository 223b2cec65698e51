"""The data of one run. Each data set is pulled once, for all the accounts that use it."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from paperdesk.errors import listed
from paperdesk.market.calendar import last_closed_session
from paperdesk.market.dataset import DataSet, Version
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.live.known_data import recent_markets
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


class Data(NamedTuple):
    version: Version
    fetched_at: datetime
    until: date  # nothing later is seen
    due: date  # the last day that should have bars
    failure: str | None  # of the pull


class Supply:
    def __init__(
        self, ledger: Ledger, workspace: Workspace, clock: Callable[[], datetime], as_of: date | None
    ) -> None:
        self.markets = recent_markets(workspace)
        self._ledger, self._workspace, self._clock, self._as_of = ledger, workspace, clock, as_of
        self._fetched: dict[str, Data] = {}

    def data(self, name: str) -> Data:
        if name not in self._fetched:
            self._fetched[name] = self._fetch(DataSet(self._workspace, name), self._clock())
        return self._fetched[name]

    def _fetch(self, dataset: DataSet, now: datetime) -> Data:
        """After a failed pull, what is stored will do."""
        version, failure = dataset.version(), None
        if self._as_of and self._as_of < now.date() - timedelta(1):  # over everywhere, by any calendar
            return Data(version, now, self._as_of, self._as_of, None)
        from paperdesk.market.pulling import finished_session, refresh

        if not self._as_of and "pull" in version.notes:
            try:
                pulled = refresh(dataset, now, self._held_symbols(dataset.name))
                version = pulled.version
                if why := next(iter(pulled.failed.items()), None):
                    failure = f"The pull failed for {listed(list(pulled.failed))} ({': '.join(why)})."
            except Exception as error:
                failure = f"The pull failed: {describe_error(error)}"
        calendar, as_of = version.about.calendar, self._as_of or date.max
        until, due = last_closed_session(calendar, now), finished_session(calendar, now)
        return Data(version, now, min(until, as_of), min(due, as_of), failure)

    def _held_symbols(self, name: str) -> list[str]:
        rows = self._ledger.execute(
            """SELECT DISTINCT symbol FROM accounts CROSS JOIN positions
               ON account_id = id AND date = last_day WHERE kind = 'live' AND data = ?""",
            [name],
        )
        return [symbol for (symbol,) in rows]
