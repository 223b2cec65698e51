"""The data that accounts run on: pulling it, whether it is up to date, and how its versions differ."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.stored_bars import StoredBars
from paperdesk.engine.gates import thin_days
from paperdesk.engine.incidents import Incident
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import counted, listed
from paperdesk.market.calendar import last_closed_session, sessions
from paperdesk.market.coverage import missing_sessions
from paperdesk.market.market import CacheUse, Market
from paperdesk.market.tables import SCHEMAS, About, Source, TableName, current_rows
from paperdesk.scheduler.failures import describe_error
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.listings import held_symbols
from paperdesk.strategies.base import Strategy
from paperdesk.workspace import Workspace

Markets = Callable[[str, int, date, bool], Market]  # by data set, version, last day and `trust_bars`
_CHECKSUMS = WeakKeyDictionary[Market, dict[tuple[int, bool, str], int]]()  # which accounts share
_MONTHLY_LAG = timedelta(days=10)
_PATIENCE = 5  # bars after missing sessions, beyond which the exchange is taken to have been shut
_USUAL_GAPS = 3  # a year: with so many, the data follows holidays that its calendar lacks
# The column that hides a row from earlier days. A new row of any other table may bear on them.
_KNOWN_FROM = {"bars": "date", "macro": "known", "fields": "known"}


class Snapshot(NamedTuple):
    """A data set as one run sees it."""

    version: Version
    fetched_at: datetime
    until: date  # nothing later is seen
    due: date  # the last day that should have bars
    failure: str | None  # of the pull


class DataFeed:
    """The data of one run. Each data set is pulled once, for all the accounts that use it."""

    def __init__(
        self, ledger: Ledger, workspace: Workspace, clock: Callable[[], datetime], as_of: date | None
    ) -> None:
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
        from paperdesk.data.pull.job import finished_session  # loads the vendors' libraries
        from paperdesk.data.pull.update import refresh

        if not self._as_of and "pull" in version.notes:
            try:
                pulled = refresh(dataset, now, held_symbols(self._ledger, dataset.name))
                version = pulled.version
                if why := next(iter(pulled.failed.items()), None):
                    failure = f"The pull failed for {listed(list(pulled.failed))} ({': '.join(why)})."
            except Exception as error:
                failure = f"The pull failed: {describe_error(error)}"
        calendar, as_of = version.about.calendar, self._as_of or date.max
        until, due = last_closed_session(calendar, now), finished_session(calendar, now)
        return Snapshot(version, now, min(until, as_of), min(due, as_of), failure)


class HeldBack(NamedTuple):
    """From which day a revision holds the data back, and what to do about it."""

    first_day: date
    message: str

    def first_row(self, market: Market) -> int:
        return int(market.dates.searchsorted(np.datetime64(self.first_day)))


def waiting_days(workspace: Workspace, source: Source) -> dict[str, date]:
    """For each ticker whose large revision or doubted move waits, the first day that this holds back."""
    if not (isinstance(source, Version) and "pull" in source.notes):
        return {}
    from paperdesk.data.pull.revisions import waiting_bars  # loads the vendors' libraries

    if (waiting := waiting_bars(DataSet(workspace, source.name))).empty:
        return {}
    stored = StoredBars(source).last_days
    newer = waiting["date"].mask(waiting["date"] <= stored.reindex(waiting["symbol"]).to_numpy())
    return dict(newer.groupby(waiting["symbol"]).min().fillna(stored.max()).dt.date)


def held_back(
    waiting: Mapping[str, date], market: Market, strategy: Strategy, held: Collection[str]
) -> HeldBack | None:
    """What those revisions hold back from an account that runs the strategy and holds these securities.

    It uses what it holds, and the symbols that its strategy names, or else any but former members.
    """
    version, today = market.source, market.days[-1]
    if not (waiting and isinstance(version, Version)):
        return None
    only = strategy._only_symbols()
    named = {market.column(ticker, today) for ticker in only} | set(map(market.column_of.get, only))
    named.discard(None)
    columns = named | {market.column_of[security] for security in held if security in market.column_of}
    spells = current_rows(version, "membership")

    def is_used(ticker: str, day: date) -> bool:
        if market.column(ticker, today) in columns:
            return True
        ends = spells.loc[spells["symbol"] == ticker, "end"]
        has_left = len(ends) and (ends <= np.datetime64(day)).all()
        return not named and (not has_left or ticker in version.notes["pull"]["symbols"])

    if not (used := {ticker: day for ticker, day in waiting.items() if is_used(ticker, day)}):
        return None
    doubts = version.notes["pull"].get("doubts", {})
    messages = [text for ticker in sorted(used) for text in doubts.get(ticker, {}).values()]
    if revised := sorted(used.keys() - doubts.keys()):
        messages.append(
            f"A large revision of {listed(revised)} waits. See it with "
            f"`paperdesk data diff {version.name}`, then run `paperdesk data accept {version.name}`."
        )
    return HeldBack(min(used.values()), " ".join(messages))


def waiting_revision(
    waiting: Mapping[str, date], market: Market, strategy: Strategy, held: Collection[str] = ()
) -> Incident | None:
    """The incident with which a revision that is not yet accepted stops a replay."""
    found = held_back(waiting, market, strategy, held)
    return found and Incident(found.first_row(market), "revision", found.message)


def awaited_bars(
    market: Market, version: Version, rows: range, since: date, settings: AccountSettings
) -> Incident | None:
    """The first of those rows that a live account must not book yet, because bars may still come.

    The account has still to book the days from `since` on.
    """
    waits = [_awaited_sessions(market, version, since, settings)]
    for _, first, stop, _ in market.stops.tolist():
        if stop == len(market.days) and (row := max(first, rows.start)) < rows.stop:
            message = f"{thin_days(market)[row].message} The account waits."
            waits.append(Incident(row, "coverage", message))
    return min(filter(None, waits), default=None)


def _awaited_sessions(
    market: Market, version: Version, since: date, settings: AccountSettings
) -> Incident | None:
    dates, about = market.dates, market.about
    missing = missing_sessions(dates, about, since)
    if not len(missing := missing[missing <= np.datetime64(settings.end or date.max)]):
        return None
    rows = dates.searchsorted(missing)  # the first after each
    earlier = missing_sessions(dates, about, max(market.date(0), market.date(-1) - timedelta(365)))
    gaps = len(np.unique(dates.searchsorted(earlier[earlier < missing[0]])))
    patience = 1 if gaps >= _USUAL_GAPS or about.frequency == "monthly" else _PATIENCE
    # A vendor was asked for those days, and at an outside broker a day that waits loses its orders.
    if "pull" in version.notes or is_outside(settings.broker):
        patience = int(len(missing) > 1)  # a closure seldom lasts two sessions
    if not (awaited := len(dates) - rows <= patience).any():
        return None
    row = int(rows[awaited][0])
    more = counted(row + patience + 1 - len(dates), "more bar")
    message = (
        f"Data set {version.name!r} has bars for {market.date(row)}, but none for "
        f"{listed(missing[awaited].astype(str).tolist())}. The account waits: pull or import them. If the "
        f"exchange was shut, it goes on by itself after {more}."
    )
    return Incident(row, "stale", message)


def skipped_sessions(market: Market, rows: range) -> Iterator[Incident]:
    """For each of those days that follows sessions without a single bar."""
    skipped = market.skipped_sessions
    following = market.dates.searchsorted(skipped)
    for row in np.unique(following[(following > rows.start) & (following < rows.stop)]).tolist():
        message = (
            f"The data has no bars for {listed(skipped[following == row].astype(str).tolist())}, when "
            f"{market.about.calendar} was open, so nothing was decided or traded then. Import them."
        )
        yield Incident(row, "no_session", message)


def recent_markets(workspace: Workspace, cache: CacheUse) -> Markets:
    """Loads markets and keeps the last two, since today's market may be compared with yesterday's."""

    @lru_cache(maxsize=2)
    def market(name: str, version: int, until: date, trust_bars: bool) -> Market:
        return Market(DataSet(workspace, name).version(version), until, trust_bars, cache)

    return market


def only_adds_after(day: date, old: Version, new: Version, tables: Iterable[TableName] = SCHEMAS) -> bool:
    """Whether the two versions surely agree up to that day. It reads only the rows that are new."""
    for table in tables:
        was, now = (list(version.segments.get(table, ())) for version in (old, new))
        if was == now:
            continue
        # With the first segment in place nothing was overwritten, and joining segments keeps rows in order.
        shared = sum(before == after for before, after in zip(was, now, strict=False))
        if not shared or table not in _KNOWN_FROM:
            return False
        days = new.part(table, now[shared:]).read(table, [_KNOWN_FROM[table]])[0].to_numpy()
        added = days[sum(segment.rows for segment in was[shared:]) :]
        if not (len(added) and added.min() > np.datetime64(day)):
            return False
    return old.about == new.about


def price_fields(fill: str) -> tuple[str, ...]:
    """The prices that an account with that fill trades and marks at."""
    return ("close", "open") if fill == "next-open" else ("close",)


def price_checksum(market: Market, row: int, first: bool, fill: str) -> int:
    """Of the prices that a day is booked on; on an account's first day, of all before it too."""
    known = _CHECKSUMS.setdefault(market, {})
    if (key := (row, first, fill)) not in known:
        checksum = 0
        for field in price_fields(fill):
            for prices in market.panel(field)[0 if first else row : row + 1, : market.listed[row]]:
                checksum = zlib.crc32(np.nan_to_num(prices).data, checksum)
        known[key] = checksum
    return known[key]


def reaches(about: About, last_bar: date, end: date) -> bool:
    """Whether no further bar can come on or before `end`, which need not be a session."""
    known = sessions(about.calendar, last_bar.year - 1, last_bar.year + 1)
    if about.frequency == "monthly":
        coming = known[known.searchsorted((np.datetime64(last_bar, "M") + 2).astype("M8[D]")) - 1]
    else:
        coming = known[known.searchsorted(np.datetime64(last_bar), "right")]
    return bool(coming > np.datetime64(end))


def staleness(version: Version, last_bar: date, due: date) -> str | None:
    """What is wrong, if the data should have bars up to `due` and has not."""
    if last_bar >= due:
        return None
    if version.about.frequency == "monthly":
        expected = np.datetime64(due - _MONTHLY_LAG, "M") - 1
    else:
        known = sessions(version.about.calendar, due.year - 1, due.year + 1)
        expected = known[known.searchsorted(np.datetime64(due), "right") - 1]
    if np.datetime64(last_bar) >= expected:
        return None
    return (
        f"Data set {version.name!r} is stale: it ends on {last_bar} and has no bars for {expected}. "
        "Pull or import them, unless the exchange was shut."
    )
