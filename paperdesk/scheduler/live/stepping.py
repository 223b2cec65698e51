"""Taking an account on from its last booked day. The runner, a dry run and `verify` all do it here."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import lru_cache, partial

import numpy as np

from paperdesk.brokers.outside import OutsideKeeper
from paperdesk.brokers.records import Booking
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.scheduler.gates import listed
from paperdesk.scheduler.handler import DayHandler, first_state
from paperdesk.scheduler.live.late_news import LateNews
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.journal import Journal, write_journal
from paperdesk.store.ledger import Ledger
from paperdesk.store.resuming import State, held_before, load_state
from paperdesk.store.standing import Change, Incident, changes_of, refresh_status
from paperdesk.workspace import Workspace

Markets = Callable[[str, int, date], Market]  # a data set's version, up to a day


def recent_markets(workspace: Workspace) -> Markets:
    """Keeps two, since today's market is compared with yesterday's."""

    @lru_cache(maxsize=2)
    def market(name: str, version: int, until: date) -> Market:
        return Market(DataSet(workspace, name).version(version), until)

    return market


def settings_after(account: AccountRecord, changes: Iterable[Change]) -> AccountSettings:
    settings = dict(account.settings)
    for change in changes:
        if change.kind == "set":
            own = settings["settings"] | change.details.get("settings", {})
            settings |= change.details | {"settings": own}
    return AccountSettings.of(settings)


def price_checksum(market: Market, row: int, first: bool, opens: bool) -> int:
    """Of the day's prices; on an account's first day, of all before it too."""
    cells = (slice(0 if first else row, row + 1), slice(market.listed[row]))
    checksum = 0
    for field in ("close", "open") if opens else ("close",):
        checksum = zlib.crc32(np.nan_to_num(market.panel(field)[cells]).tobytes(), checksum)
    return checksum


class Stepper:
    """`begin` each day, have the handler process it, and `write` the journal whenever it suits."""

    def __init__(
        self,
        ledger: Ledger,
        workspace: Workspace,
        account: AccountRecord,
        markets: Markets,
        make_handler: Callable[[Plan, State], DayHandler],
    ) -> None:
        self.account = account
        self.handler: DayHandler | None = None
        self._ledger, self._workspace = ledger, workspace
        self._markets, self._make_handler = markets, make_handler
        self._taken: dict[int, date] = {}  # the changes that the next journal applies

    def begin(self, market: Market, row: int, ahead: Sequence[int] = ()) -> DayHandler:
        """That day's handler, with every change that is due. A new one prepares for the days `ahead`."""
        day, ledger = market.date(row), self._ledger
        due = [
            change
            for change in changes_of(ledger, self.account)
            if not change.applied_on and change.id not in self._taken and (change.start or day) <= day
        ]
        handler = self.handler
        if due or handler is None or handler.plan.market is not market or self.account.broker == "alpaca":
            self.flush()
            handler = self.handler = self._restart(market, row, due)
            self._taken = {change.id: day for change in due}
            if len(ahead) > 1:
                handler.prepare(ahead)
        return handler

    def flush(self) -> None:
        if self.handler and self.handler.keeper.book.activity.days:
            with self._ledger.transaction():
                self.write(self.handler.take_journal())

    def write(self, journal: Journal) -> None:
        """Call it inside a transaction."""
        ledger = self._ledger
        write_journal(ledger, self.account, journal)
        for change, day in self._taken.items():
            ledger.execute(
                "UPDATE changes SET applied_on = ? WHERE account_id = ? AND id = ?",
                [str(day), self.account.id, change],
            )
        self._taken = {}
        refresh_status(ledger, account_by_id(ledger, self.account.id))
        self.account = account_by_id(ledger, self.account.id)

    def _restart(self, market: Market, row: int, due: list[Change]) -> DayHandler:
        ledger, account = self._ledger, self.account
        applied = [change for change in changes_of(ledger, account) if change.applied_on]
        plan = Plan.stored(settings_after(account, [*applied, *due]), self._workspace, market)
        state = load_state(ledger, account, market) or first_state(plan)
        if state.model and not self._same_model(plan, applied, state):
            state.model = None
        for change in due:
            state.standing.take(change)
        handler = self._make_handler(plan, state)
        for change in due:
            if change.kind == "settle":
                _settle(handler, row, change)
        if account.last_day:
            self._take_in_news(handler, state, row, account.last_day)
        book = handler.keeper.book
        halted = state.standing.halted and not state.standing.flattening
        if book.waiting and (halted or any(change.kind == "halt" for change in due)):
            book.withdraw(row, "cancelled", "the account was halted")
            state.standing.owe_target()
        if state.standing.closing and not (
            state.standing.halted or isinstance(handler.keeper, OutsideKeeper)
        ):
            handler.keeper.flatten(row)
        return handler

    def _same_model(self, plan: Plan, applied: list[Change], state: State) -> bool:
        """Whether the settings still ask for the model that the last decision used."""
        decided = state.last_decision or date.min
        then = settings_after(self.account, [c for c in applied if (c.applied_on or date.max) <= decided])
        if then == plan.settings:
            return True
        model = Plan.stored(then, self._workspace, plan.market).strategy.model()
        return (then.seed, model) == (plan.settings.seed, plan.strategy.model())

    def _take_in_news(self, handler: DayHandler, state: State, row: int, last_day: date) -> None:
        ledger, account, market, book = self._ledger, self.account, handler.plan.market, handler.keeper.book
        version = ledger.value(
            "SELECT data_version FROM days WHERE account_id = ? AND date = ?", [account.id, str(last_day)]
        )
        if version == handler.plan.data_version:
            return
        earlier = len(book.activity.bookings)
        for former, column, shares, price in state.renamed:
            for sign, under in ((-1, former), (1, "")):
                moved = (sign * shares, -sign * shares * price, shares, "a rename, learned late", under)
                book.activity.bookings.append(Booking(row, column, "rename", *moved))
        if state.renamed and book.waiting:
            book.withdraw(row, "cancelled", "a rename was learned late")
            state.standing.owe_target()
        old = self._markets(account.data, version, last_day)
        LateNews(handler.keeper, old, market, row, partial(held_before, ledger, account)).book()
        if late := book.activity.bookings[earlier:]:
            names = sorted({f"{market.tickers(row)[own.column]} ({own.kind})" for own in late})
            handler.guard.note(Incident(row, "late", f"Booked today, for earlier days: {listed(names)}."))


def _settle(handler: DayHandler, row: int, change: Change) -> None:
    """Take on the broker's holdings at the last price, so that equity does not move."""
    book, market = handler.keeper.book, handler.plan.market
    for security, (shares, last_price) in change.details["positions"].items():
        column = market.column_of[security]
        held = float(book.shares[column])
        price = book.marks[column] = float(book.marks[column]) if held else last_price
        note = "to agree with the broker"
        book.enter(Booking(row, column, "settlement", shares, -shares * price, held or shares, note))
