"""Replaying the days that an account booked before the trading rules changed, without a copy of those rules.

Every bar was trusted then, so it is trusted here. Where another new rule acts and the day comes out
differently, the replay takes the ledger's own entries, provided that they add up, and goes on from there.
"""

from dataclasses import replace
from datetime import date
from itertools import takewhile

from paperdesk.engine.handler import DayHandler
from paperdesk.engine.limits import LeverageError
from paperdesk.engine.records import AccountState
from paperdesk.errors import counted, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.recovery import Recovery
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.earlier_books import EarlierBooks
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.comparison import Books

_GROSS, _CORRECTIONS = "a target beyond the gross cap", "corrections of the data"
# The kinds of incident that show a new rule at work.
_NEW_RULES = {
    "scaled": _GROSS,
    "waiting": "orders that wait",
    "difference": "a presumed delisting",
    "coverage": "missing bars",
    "late": _CORRECTIONS,
}


class EarlierDays:
    """Give `process` each day up to `last_day`. `taken` says, by day, which new rule would change it."""

    def __init__(
        self, ledger: Ledger, account: AccountRecord, last_day: date, state: AccountState, recovery: Recovery
    ) -> None:
        self.last_day, self._last_state = last_day, state
        self.taken: dict[date, str] = {}
        self._account, self._recovery, books = account, recovery, Books(ledger, account)
        self._booked = EarlierBooks(ledger, account, last_day, recovery.ledger, recovery.account.id)
        self._corrected = self._booked.days_with("late")
        self._stops, self._decided = books.stops(), books.by_day("decisions", "equity")
        self._rates = books.by_day("days", "bill_rate")
        self._rate_has_changed = False  # yesterday's, on which today's interest accrues
        self._market: Market | None = None
        self._booked.set_trust(True)
        self._restart()

    def process(self, market: Market, row: int) -> bool:
        """Returns whether the account ended that day."""
        recovery, day, trusted = self._recovery, market.date(row), market.trusting(True)
        if market is not self._market:
            self._look_at(market)
        handler = recovery.begin(trusted, row)
        state, rule = replace(handler.gates.state), None
        try:
            handler.process(row)
        except LeverageError:
            handler.keeper.book.end_day(row)
            rule = _GROSS
        self._note_doubts(handler, row)
        if rule := rule or self._rule_at_work(handler, row):
            recovery.flush()
            if self._booked.differs(day) and self._booked.follows(day):
                self._take(day, self._state_after(state, handler, row))
                self.taken.setdefault(day, rule)
        self._rate_has_changed = self._rates.get(day, self._new_rates[row]) != self._new_rates[row]
        if day == self.last_day or (recovery.handler and handler.keeper.liquidated):
            recovery.flush()
        if day == self.last_day:
            self._booked.end()
            self._booked.set_state(self._last_state)
            self._booked.set_trust(self._account.trust_bars)
            self._restart()
        return recovery.account.status == "liquidated"

    def note(self) -> str | None:
        if not self.taken:
            return None
        return (
            f"Days up to {self.last_day} were booked under earlier trading rules. Today's rules would change "
            f"{counted(len(self.taken), 'day')} from {min(self.taken)} on, for "
            f"{listed(list(dict.fromkeys(self.taken.values())))}, so the replay takes those days as booked."
        )

    def _rule_at_work(self, handler: DayHandler, row: int) -> str | None:
        signs = {rule: handler.gates.has_noted(row, kind) for kind, rule in _NEW_RULES.items()}
        # A cap below 1 always scaled the targets.
        signs[_GROSS] &= (handler.settings.max_gross or 1) >= 1
        signs[_GROSS] |= handler.keeper.scaled_by < 1
        signs[_CORRECTIONS] |= handler.market.date(row) in self._corrected
        signs["entries that were held at the fill"] = handler.keeper.restrained_on == row
        signs["a bill rate that had ended"] = self._rate_has_changed
        signs["a takeover's terms"] = not handler.market.raw and any(
            action.kind == "takeover" for action in handler.market.actions.get(row, ())
        )
        signs["a security without volume"] = handler.keeper.volume.waived_on == row
        return next((rule for rule, shows in signs.items() if shows), None)

    def _look_at(self, market: Market) -> None:
        self._market, self._new_rates = market, market.macro.risk_free(market.dates).tolist()
        opens = [market.screening.opens] if self._account.fill == "next-open" else []
        self._doubtful: dict[int, list[int]] = {}
        for cells in (market.screening.held_back, *opens):
            for row, column in zip(cells.rows.tolist(), cells.columns.tolist(), strict=True):
                self._doubtful.setdefault(row, []).append(column)

    def _note_doubts(self, handler: DayHandler, row: int) -> None:
        """Of what the account held or traded that day."""
        book, market = handler.keeper.book, handler.market
        for column in self._doubtful.get(row, ()):
            today = takewhile(lambda fills: fills.row == row, reversed(book.activity.fills))
            if book.shares[column] or book.pending()[column] or any(column in one.columns for one in today):
                self.taken[market.date(row)] = f"a doubtful price of {market.tickers(row)[column]}"

    def _take(self, day: date, state: AccountState) -> None:
        with self._recovery.ledger.transaction():
            self._booked.take(day, self._recovery.account)
            self._booked.set_state(state)
        self._restart()

    def _restart(self) -> None:
        recovery = self._recovery
        recovery.account, recovery.handler = account_by_id(recovery.ledger, recovery.account.id), None

    def _state_after(self, state: AccountState, handler: DayHandler, row: int) -> AccountState:
        """The ledger keeps no state by day, so it follows from the day's start and what the day recorded."""
        day = handler.market.date(row)
        stops = self._stops.get(day, {})
        if state.halted:
            return replace(handler.gates.state, halted=state.halted)
        if handler.settings.max_drawdown or handler.settings.max_daily_loss:
            state.peak = max(state.peak, *self._booked.equities(day))
        if "drawdown" in stops:
            state.halted, state.flattening, state.peak = stops["drawdown"], True, 0.0
            state.owe_target()
        elif day in self._decided or not stops:
            state.owed_since = None
        elif state.owed_since is None:
            state.owed_since = handler.market.days[row]
        if "reconcile" in stops:
            state.halted = handler.gates.state.halted
        return state
