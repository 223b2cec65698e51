"""The data of one run. Each data set is pulled once, for all the accounts that use it."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from paperdesk.data.dataset import DataSet, Version
from paperdesk.engine.records import Incident
from paperdesk.errors import listed
from paperdesk.market.calendar import last_closed_session
from paperdesk.market.market import Market
from paperdesk.scheduler.data_versions import recent_markets
from paperdesk.scheduler.failures import describe_error
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


class Snapshot(NamedTuple):
    version: Version
    fetched_at: datetime
    until: date  # nothing later is seen
    due: date  # the last day that should have bars
    failure: str | None  # of the pull


class DataFeed:
    def __init__(
        self, ledger: Ledger, workspace: Workspace, clock: Callable[[], datetime], as_of: date | None
    ) -> None:
        self.markets = recent_markets(workspace)
        self._ledger, self._workspace, self._clock, self._as_of = ledger, workspace, clock, as_of
        self._fetched: dict[str, Snapshot] = {}

    def data(self, name: str) -> Snapshot:
        if name not in self._fetched:
            self._fetched[name] = self._fetch(DataSet(self._workspace, name), self._clock())
        return self._fetched[name]

    def _fetch(self, dataset: DataSet, now: datetime) -> Snapshot:
        """After a failed pull, what is stored will do."""
        version, failure = dataset.version(), None
        if self._as_of and self._as_of < now.date() - timedelta(1):  # over everywhere, by any calendar
            return Snapshot(version, now, self._as_of, self._as_of, None)
        from paperdesk.data.pull.update import finished_session, refresh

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
        return Snapshot(version, now, min(until, as_of), min(due, as_of), failure)

    def _held_symbols(self, name: str) -> list[str]:
        rows = self._ledger.execute(
            """SELECT DISTINCT symbol FROM accounts CROSS JOIN positions
               ON account_id = id AND date = last_day WHERE kind = 'live' AND data = ?""",
            [name],
        )
        return [symbol for (symbol,) in rows]


class HeldBack(NamedTuple):
    first_day: date
    message: str

    def first_row(self, market: Market) -> int:
        return int(market.dates.searchsorted(np.datetime64(self.first_day)))


def waiting_revision(workspace: Workspace, market: Market) -> Incident | None:
    waiting = held_back(workspace, market.source) if isinstance(market.source, Version) else None
    return waiting and Incident(waiting.first_row(market), "revision", waiting.message)


def held_back(workspace: Workspace, version: Version) -> HeldBack | None:
    """The bars that a large revision, not yet accepted, holds back."""
    if "pull" not in version.notes:
        return None
    from paperdesk.data.pull.revisions import waiting_bars
    from paperdesk.data.stored_bars import StoredBars

    dataset = DataSet(workspace, version.name)
    if (waiting := waiting_bars(dataset)).empty:
        return None
    symbols = sorted(waiting["symbol"].unique())
    stored = StoredBars(version).last_days
    newer = waiting["date"][waiting["date"] > stored.reindex(waiting["symbol"]).to_numpy()]
    message = (
        f"A large revision of {listed(symbols)} waits. See it with `paperdesk data diff {dataset.name}`, "
        f"then run `paperdesk data accept {dataset.name}`."
    )
    return HeldBack((newer.min() if len(newer) else stored.max()).date(), message)
