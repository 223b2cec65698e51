"""One live account's turn: book the days that are due, one a transaction, and say what holds it up."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

from loguru import logger

from paperdesk.engine.gates import set_aside
from paperdesk.engine.handler import DayHandler
from paperdesk.engine.incidents import KINDS, Incident
from paperdesk.engine.records import Journal
from paperdesk.market.market import Market
from paperdesk.scheduler.changes import current_settings, settings_after
from paperdesk.scheduler.data_feed import (
    HeldBack,
    Snapshot,
    awaited_bars,
    held_back,
    price_checksum,
    reaches,
    staleness,
    waiting_days,
)
from paperdesk.scheduler.plan import Plan, rows_between
from paperdesk.scheduler.recovery import Recovery
from paperdesk.scheduler.skill import watch_skill
from paperdesk.store.accounts import RUNNING, AccountRecord, set_status
from paperdesk.store.changes import refresh_status
from paperdesk.store.checkpoints import held_before
from paperdesk.store.live_days import add_live_day, failed_retraining, queue_alert

MAY_PASS = ("stale", "coverage")  # without a person, when the vendor catches up


class Trouble(NamedTuple):
    """What holds an account up."""

    kind: str
    message: str


class AccountRun:
    """A run at a simulated broker. A `dry` one is given a copy of the ledger, and sends nothing."""

    def __init__(self, recovery: Recovery, dry: bool) -> None:
        self._recovery, self._ledger, self._dry = recovery, recovery.ledger, dry
        self.days = 0
        self.come_back: datetime | None = None  # to send what waits for the open

    @property
    def account(self) -> AccountRecord:
        return self._recovery.account

    def run(self, data: Snapshot) -> Trouble | None:
        """Book every day that is due and has its data."""
        trouble = self._book_days(data)
        if trouble and trouble.kind in MAY_PASS and data.failure:
            return trouble._replace(message=f"{trouble.message} {data.failure}")
        return trouble

    def _book_days(self, data: Snapshot) -> Trouble | None:
        account, version, settings = self.account, data.version, settings_after(self.account, [])
        market, awaited, last_bar = None, None, account.last_day
        if last_bar is None or last_bar < data.until:  # else no day can be due, so no price is loaded
            market = self._recovery.markets(version.name, version.number, data.until, account.trust_bars)
            last_bar = market.date(-1)
        ends = settings.end is not None and reaches(version.about, last_bar, settings.end)
        stale = None if ends or account.start > data.due else staleness(version, last_bar, data.due)
        revision = self._waiting_revision(data)
        if market:
            rows = rows_between(market, settings, account.last_day)
            stop = min(rows.stop, revision.first_row(market)) if revision else rows.stop
            since = (
                account.last_day + timedelta(1) if account.last_day else max(account.start, market.date(0))
            )
            if awaited := awaited_bars(market, version, rows, since, settings):
                stop = min(stop, awaited.row)
            for row in range(rows.start, stop):
                newest = row == len(market.days) - 1 and not stale
                if gate := self._book_day(market, range(row, stop), newest and not ends, not newest):
                    return Trouble(gate.kind, f"{gate.message} The day waits, and will be tried again.")
                if self.account.status not in RUNNING:
                    return None
        if revision and (stale or revision.first_day <= last_bar):
            return Trouble("revision", revision.message)
        if awaited:
            return Trouble(awaited.kind, awaited.message)
        if ends:
            with self._ledger.transaction():
                set_status(self._ledger, self.account, "finished", self.account.reason)
        if stale:
            return Trouble("stale", stale)
        failure = failed_retraining(self._ledger, self.account)
        return Trouble("retraining", failure) if failure else None

    def _waiting_revision(self, data: Snapshot) -> HeldBack | None:
        account, version, workspace = self.account, data.version, self._recovery.workspace
        if not (waiting := waiting_days(workspace, version)):
            return None
        market = self._recovery.markets(version.name, version.number, data.until, account.trust_bars)
        strategy = Plan.stored(current_settings(self._ledger, account), workspace, market).strategy
        return held_back(waiting, market, strategy, held_before(self._ledger, account, date.max))

    def _book_day(self, market: Market, rows: range, may_wait: bool, caught_up: bool) -> Incident | None:
        """The first of the rows. With `may_wait`, a shut gate leaves it unbooked for the next try."""
        row, ledger, recovery = rows[0], self._ledger, self._recovery
        handler, day = self._begin(market, rows), market.date(row)
        if thin := handler.gates.stops.get(row):
            if may_wait:
                return thin
        elif missing := set_aside(market, row):
            handler.gates.note(missing)
        self._process(handler, row)
        journal = handler.take_journal()
        gates = [gate for gate in journal.incidents if gate.stopped and KINDS[gate.kind].waits]
        if may_wait and gates:
            return gates[0]
        prices = price_checksum(market, row, not self.account.last_day, self.account.fill)
        watches = [] if self._dry else watch_skill(ledger, self.account, handler, row, journal)
        with ledger.transaction():
            recovery.write(journal)
            recovery.account = refresh_status(ledger, recovery.account)
            add_live_day(ledger, self.account, day, bool(caught_up), prices)
            self._record(handler, row)
            news = self._news(journal)
            for watch in watches:
                watch.write(news)
            for kind, message in news.items():
                if kind != "summary" or len(rows) == 1:
                    queue_alert(ledger, self.account, day, kind, message)
        for kind, message in news.items():
            logger.log("INFO" if kind == "summary" else "WARNING", "{}: {}", self.account.name, message)
        self.days += 1
        return None

    def _begin(self, market: Market, rows: range) -> DayHandler:
        return self._recovery.begin(market, rows[0], rows)

    def _process(self, handler: DayHandler, row: int) -> None:
        handler.process(row)

    def _record(self, handler: DayHandler, row: int) -> None:
        """What an outside broker adds to the day's transaction."""

    def _news(self, journal: Journal) -> dict[str, str]:
        result = journal.activity.days[-1]
        day = journal.market.date(result.row)
        news = {note.kind: note.message for note in journal.incidents if KINDS[note.kind].alerts}
        if journal.liquidated:
            news["liquidated"] = f"Liquidated on {day}; {journal.liquidated}."
        waiting = sum(len(batch.orders.ids) for batch in journal.activity.outcomes if batch.status == "open")
        news["summary"] = (
            f"{day}: equity {result.equity:,.2f}, PnL {result.pnl:+,.2f}, {result.fills} fills, "
            f"{waiting} orders for the next session. The account is {self.account.status}."
        )
        return news
