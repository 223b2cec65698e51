"""Taking an account on from its last booked day. The runner, a dry run and `verify` all do it here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from paperdesk.accounting.records import Booking
from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.engine.handler import DayHandler, first_checkpoint
from paperdesk.engine.incidents import Incident
from paperdesk.engine.limits import FILL_LIMITS
from paperdesk.engine.records import Change, Checkpoint, Journal, ModelState, RecordedModel
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import PaperdeskError, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.changes import settings_after
from paperdesk.scheduler.corrections import Corrections
from paperdesk.scheduler.data_feed import Markets, only_adds_after
from paperdesk.scheduler.deployment import Idle, check_not_lost, cost_class_of, gone_files, idle
from paperdesk.scheduler.fed_files import check_read_as_kept, late_row, read_fed_files, with_files_of
from paperdesk.scheduler.model_state import Definition, concerning, model_state
from paperdesk.scheduler.plan import Plan
from paperdesk.source import enter_code_of
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.changes import add_change, changes_of, count_changes, mark_applied
from paperdesk.store.checkpoints import events_on, fit_before, held_before, last_data_version, load_checkpoint
from paperdesk.store.copies import adopt_files, code_files
from paperdesk.store.holdings import save_holdings
from paperdesk.store.journal import write_journal
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


@dataclass
class Recovery:
    """`begin` each day, have the handler process it, and `write` the journal whenever it suits."""

    ledger: Ledger
    workspace: Workspace
    account: AccountRecord
    markets: Markets
    make_handler: Callable[[Plan, Checkpoint], DayHandler]
    replays_in: Path | None = None  # a scratch folder, for a replay on the kept files in place of the user's
    handler: DayHandler | None = None
    _last_plan: Plan | None = None
    _taken: dict[int, date] = field(default_factory=dict)  # the changes that the next journal applies
    _fed: tuple[date, dict[str, Any]] | None = None  # new contents of files, which it records as a change

    def begin(self, market: Market, row: int, ahead: Sequence[int] = ()) -> DayHandler:
        """That day's handler, with every change that is due. A new one prepares for the days `ahead`."""
        day = market.date(row)
        due = [
            change
            for change in changes_of(self.ledger, self.account)
            if not change.applied_on and change.id not in self._taken and (change.start or day) <= day
        ]
        if due or self.handler is None or self.handler.market is not market:
            self.flush()
            self.handler = self._restart(market, row, due)
            self._taken = {change.id: day for change in due}
            if len(ahead) > 1:
                self.handler.prepare(ahead)
        enter_code_of(type(self.handler.strategy))
        return self.handler

    def flush(self) -> None:
        """Commit the days that are processed and not yet written."""
        if self.handler and self.handler.keeper.book.activity.days:
            with self.ledger.transaction():
                self.write(self.handler.take_journal())

    def write(self, journal: Journal) -> None:
        """Write the days, and the changes that they took in. Call it inside a transaction."""
        assert self.handler
        write_journal(self.ledger, self.account, journal)
        books = {sleeve: keeper.book for sleeve, keeper in self.handler.keepers().items()}
        save_holdings(self.ledger, self.account, journal.market, books)
        for change_id, day in self._taken.items():
            mark_applied(self.ledger, self.account, change_id, day)
        if self._fed:
            add_change(self.ledger, self.account, "files", self._fed[1])
            mark_applied(self.ledger, self.account, count_changes(self.ledger, self.account), self._fed[0])
        self.account, self._taken, self._fed = account_by_id(self.ledger, self.account.id), {}, None

    def _restart(self, market: Market, row: int, due: list[Change]) -> DayHandler:
        ledger, account = self.ledger, self.account
        applied = [change for change in changes_of(ledger, account) if change.applied_on]
        plan, notes = self._plan(market, row, applied, due)
        checkpoint = load_checkpoint(ledger, account, market) or first_checkpoint(plan.settings)
        taken = [replace(change, applied_on=market.date(row)) for change in due]
        if not isinstance(plan.parts[0].strategy, Idle):
            for name, *_ in plan.parts:
                last = checkpoint.models.get(name, ModelState()).last
                checkpoint.models[name] = self._model_state(plan, name, last, [*applied, *taken])
            enter_code_of(type(plan.strategy))
        state = checkpoint.state
        for change in due:
            state.take(change)
        if self._fed:
            state.take(Change(0, "files", self._fed[1], None, None))
        handler = self.make_handler(plan, checkpoint)
        for change in [*applied, *due]:
            if change.kind == "set" and change.details.keys() & FILL_LIMITS:
                handler.keeper.limited_from = market.row(change.applied_on) if change.applied_on else row
        for note in notes:
            handler.gates.note(note)
        if due and (dropped := listed([fits.dropped for fits in checkpoint.models.values() if fits.dropped])):
            message = f"The model has changed, so fit {dropped} no longer suits it. Scheduled refits resume."
            handler.gates.note(Incident(row, "unpinned", message))
        for change in due:
            if change.kind == "settle":
                _settle(handler, row, change)
        if account.last_day:
            self._book_corrections(handler, checkpoint, row, account.last_day)
        book = handler.keeper.book
        halted = state.halted and not state.flattening
        if book.waiting and (halted or any(change.kind == "halt" for change in due)):
            book.end_waiting(row, "cancelled", "the account was halted")
            state.owe_target()
        # At an outside broker this session is over, so the closing orders wait for the day's decision.
        if state.closing and not state.halted and not is_outside(account.broker):
            handler.keeper.flatten(row)
        return handler

    def _plan(
        self, market: Market, row: int, applied: list[Change], due: list[Change]
    ) -> tuple[Plan, list[Incident]]:
        """On what the fed files now hold. An account that only closes or waits needs no file, and no code."""
        settings, state, self._fed = settings_after(self.account, [*applied, *due]), self.account.state, None
        for change in due:
            state.take(change)
        if not self.replays_in and set(code_files(dict(settings))) - set(settings.copies):
            adopt_files(self.ledger, self.workspace, self.account.id)
            self.account = account_by_id(self.ledger, self.account.id)
            settings = settings_after(self.account, [*applied, *due])
        decides = not (state.halted or state.closing)
        copies = read_fed_files(settings, self.workspace) if decides and not self.replays_in else {}
        fed = settings.adding_copies(copies)
        try:
            plan = self._plan_of(fed, market)
        except PaperdeskError:
            if decides:
                raise
            version, cost_class = getattr(market.source, "number", 0), cost_class_of(settings, self.workspace)
            return Plan(settings, idle(settings), market, version, self.workspace, cost_class), []
        notes = []
        if decides and not self.replays_in and (gone := gone_files(settings)):
            message = f"{listed(gone)} is gone, so the account uses the copy that it kept."
            notes.append(Incident(row, "file_gone", message))
        if copies:
            self._fed = market.date(row), {"copies": copies}
            booked = range(plan.first_row, row)
            if late := late_row(plan.strategy, settings, self.workspace, market, booked):
                self._fed[1]["owed_since"] = late.due
                notes.append(Incident(row, "late_row", late.message))
        if decides and not self.replays_in:
            check_read_as_kept(plan.strategy, fed, self.workspace)
        return plan, notes

    def _plan_of(self, settings: AccountSettings, market: Market) -> Plan:
        check_not_lost(settings)
        plan = self._last_plan
        # A replay may restart every day, and its files cannot change, so it reads them once.
        if not (self.replays_in and plan and plan.market is market and plan.settings == settings):
            plan = self._last_plan = Plan.stored(settings, self.workspace, market, self.replays_in)
        return plan

    def _model_state(
        self, plan: Plan, sleeve: str, last: RecordedModel | None, changes: list[Change]
    ) -> ModelState:
        def defined_by(some: Sequence[Change]) -> Definition:
            settings = with_files_of(settings_after(self.account, some), plan.settings)
            then = plan if settings == plan.settings else self._plan_of(settings, plan.market)
            strategy = next(part.strategy for part in then.parts if part.name == sleeve)
            enter_code_of(type(strategy))
            return Definition(settings.seed, then.settings.model(strategy), type(strategy))

        before = partial(fit_before, self.ledger, self.account, sleeve=sleeve)
        return model_state(last, concerning(changes, sleeve), defined_by, before)

    def _book_corrections(
        self, handler: DayHandler, checkpoint: Checkpoint, row: int, last_day: date
    ) -> None:
        ledger, account, market, book = self.ledger, self.account, handler.market, handler.keeper.book
        booked_on = last_data_version(ledger, account)
        if booked_on == handler.versions.data:
            return
        earlier = len(book.activity.bookings)
        for former, column, shares, price in checkpoint.renamed:
            for sign, under in ((-1, former), (1, "")):
                moved = (sign * shares, -sign * shares * price, shares, "a rename, learned late", under)
                book.activity.bookings.append(Booking(row, column, "rename", *moved))
        if checkpoint.renamed and book.waiting:
            book.end_waiting(row, "cancelled", "a rename was learned late")
            checkpoint.state.owe_target()
        was, now = map(DataSet(self.workspace, account.data).version, (booked_on, handler.versions.data))
        if not only_adds_after(last_day, was, now, ("bars", "events")):
            old = self.markets(account.data, booked_on, last_day, account.trust_bars)
            booked = partial(events_on, ledger, account)
            for sleeve, keeper in handler.keepers().items():
                held = partial(held_before, ledger, account, sleeve=sleeve)
                Corrections(keeper, old, market, row, held, booked).book()
        if late := book.activity.bookings[earlier:]:
            names = sorted({f"{market.tickers(row)[entry.column]} ({entry.kind})" for entry in late})
            handler.gates.note(Incident(row, "late", f"Booked today, for earlier days: {listed(names)}."))


def _settle(handler: DayHandler, row: int, change: Change) -> None:
    """Take on the broker's holdings at the last price, so that equity does not move."""
    book, market = handler.keeper.book, handler.market
    for security, (shares, last_price) in change.details["positions"].items():
        column = market.column_of[security]
        held = float(book.shares[column])
        price = book.marks[column] = float(book.marks[column]) if held else last_price
        note = "to agree with the broker"
        book.enter(Booking(row, column, "settlement", shares, -shares * price, held or shares, note))
