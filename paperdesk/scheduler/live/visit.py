"""One live account's turn: book the days that are due, send its orders, and note what holds it up."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, NamedTuple

from loguru import logger

from paperdesk.market.market import Market
from paperdesk.scheduler.gates import listed, lost_members, waiting_revision
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.live.stepping import Markets, Stepper, price_checksum, settings_after
from paperdesk.scheduler.live.timetable import reaches, staleness
from paperdesk.scheduler.plan import Plan, rows_between
from paperdesk.store.accounts import RUNNING, AccountRecord, set_status
from paperdesk.store.health import queue_alert
from paperdesk.store.journal import Journal
from paperdesk.store.ledger import Ledger
from paperdesk.store.resuming import State
from paperdesk.store.standing import Incident, changes_of
from paperdesk.workspace import Workspace

if TYPE_CHECKING:
    from paperdesk.scheduler.live.alpaca.desk import Desk

_RETRIED = ("coverage", "forecast", "model")
_ROUTINE = ("limit", "order_size")  # limits doing what they were set to do


class Trouble(NamedTuple):
    kind: str
    message: str


class Visit:
    def __init__(
        self,
        ledger: Ledger,
        workspace: Workspace,
        account: AccountRecord,
        markets: Markets,
        make_handler: Callable[[Plan, State], DayHandler],
    ) -> None:
        self._ledger, self._workspace, self._markets = ledger, workspace, markets
        self._stepper = Stepper(ledger, workspace, account, markets, make_handler)
        self._desk: Desk | None = None
        self.days = 0
        self.come_back: datetime | None = None  # to send what waits for the open

    @property
    def account(self) -> AccountRecord:
        return self._stepper.account

    def run(self, market: Market, through: date, dry: bool = False) -> Trouble | None:
        """`through` is the last day that should have data, by the account's clock."""
        if self.account.broker == "alpaca":
            from paperdesk.scheduler.live.alpaca.desk import Desk

            self._desk = Desk(self._ledger, self.account, dry)
            self._desk.collect()
        trouble = self._book_days(market, through)
        if self._desk and not dry:
            changes = changes_of(self._ledger, self.account)
            settings = settings_after(
                self.account, [change for change in changes if not change.start or change.applied_on]
            )
            version = getattr(market.source, "number", 0)
            self.come_back = self._desk.send(
                self.account,
                lambda day: Plan.stored(
                    settings, self._workspace, self._markets(settings.data, version, day)
                ),
            )
        return trouble

    def _book_days(self, market: Market, through: date) -> Trouble | None:
        settings = settings_after(self.account, [])
        rows = rows_between(market, settings, self.account.last_day)
        ends = settings.end is not None and reaches(market, settings.end)
        stale = None if ends or self.account.start > through else staleness(market, settings.data, through)
        revision = waiting_revision(self._workspace, market)
        if revision and revision.row < len(market.days):
            rows = range(rows.start, min(rows.stop, revision.row))
        elif not stale:
            revision = None
        for row in rows:
            current = row == len(market.days) - 1 and not stale
            stop = self._book_day(market, range(row, rows.stop), current and not ends, not current)
            if stop:
                return Trouble(stop.kind, f"{stop.message} The day waits, and will be tried again.")
            if self.account.status not in RUNNING:
                return None
        if revision:
            return Trouble(revision.kind, revision.message)
        if ends:
            with self._ledger.transaction():
                set_status(self._ledger, self.account, "finished", self.account.reason)
        return Trouble("stale", stale) if stale else self._failed_retraining()

    def _book_day(
        self, market: Market, rows: Sequence[int], may_wait: bool, caught_up: bool
    ) -> Incident | None:
        """The newest day is not booked while a gate is shut, since the next try may find it open."""
        row, desk, ledger = rows[0], self._desk, self._ledger
        handler = self._stepper.begin(market, row, () if desk else rows)
        if thin := handler.guard.stops.get(row):
            if may_wait:
                return thin
        elif len(lost := lost_members(market, row)[0]):
            names = listed(market.tickers(row)[lost].tolist())
            handler.guard.note(
                Incident(row, "set_aside", f"No bar on {market.date(row)}, so set aside: {names}.")
            )
        if desk:
            desk.process(handler, row)
        else:
            handler.process(row)
        journal = handler.take_journal()
        stops = [own for own in journal.incidents if own.stopped and own.kind in _RETRIED]
        if may_wait and stops:
            return stops[0]
        prices = price_checksum(market, row, not self.account.last_day, self.account.fill == "next-open")
        with ledger.transaction():
            self._stepper.write(journal)
            ledger.execute(
                "INSERT INTO live_days (account_id, date, caught_up, prices) VALUES (?, ?, ?, ?)",
                [self.account.id, str(market.date(row)), caught_up, prices],
            )
            if desk and self.account.status != "closed":
                desk.record(handler, row)
            news = self._news(journal)
            for kind, message in news.items():
                if kind != "summary" or len(rows) == 1:
                    queue_alert(ledger, self.account, market.date(row), kind, message)
        for kind, message in news.items():
            logger.log("INFO" if kind == "summary" else "WARNING", "{}: {}", self.account.name, message)
        self.days += 1
        return None

    def _news(self, journal: Journal) -> dict[str, str]:
        account, result = self.account, journal.activity.days[-1]
        day = journal.market.date(result.row)
        news = {own.kind: own.message for own in journal.incidents if own.kind not in _ROUTINE}
        if journal.liquidated:
            news["liquidated"] = f"Liquidated on {day}; {journal.liquidated}."
        waiting = sum(len(own.orders.ids) for own in journal.activity.outcomes if own.status == "open")
        news["summary"] = (
            f"{day}: equity {result.equity:,.2f}, PnL {result.pnl:+,.2f}, {result.fills} fills, "
            f"{waiting} orders for the next session. The account is {account.status}."
        )
        return news

    def _failed_retraining(self) -> Trouble | None:
        message = self._ledger.value(
            """SELECT message FROM incidents WHERE account_id = :id AND kind = 'model'
               AND date >= (SELECT max(date) FROM decisions WHERE account_id = :id) ORDER BY date DESC""",
            {"id": self.account.id},
        )
        return Trouble("retraining", message) if message else None
