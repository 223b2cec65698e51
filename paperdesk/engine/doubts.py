"""What the doubtful bars and large jumps of `market.screening` mean for one account."""

from collections.abc import Callable, Sequence
from math import fsum

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.engine.incidents import Incident
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.screening import RESTART_DAYS, Judged, Run, Verdict
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Targets

_SPIKE_BARS = 5  # a backtest passes over so many wrong bars in a row, if the old level then returns
_LOOKBACK_DAYS = 3 * 365


class Doubts:
    """Call `begin` before the open of each day in `rows`, and `end` after its decision."""

    def __init__(
        self, market: Market, keeper: BookKeeper, data: str, at_open: bool, note: Callable[[Incident], None]
    ) -> None:
        self._market, self._keeper, self._data, self._note = market, keeper, data, note
        self._screening = screening = market.screening
        self._opens: dict[int, list[tuple[int, float]]] = {}
        if at_open:
            for row, column, price in zip(*(part.tolist() for part in screening.opens), strict=True):
                self._opens.setdefault(row, []).append((column, price))
        self.rows = {*screening.by_row, *self._opens}
        for run in screening.runs:
            self.rows.update(range(run.bars[1].row, run.stop + 1))
        self.last_row: int | None = None  # of a backtest, which a lasting jump stops
        self._involved: set[int] = set()
        self._ranked = self._read = False
        self._asked_on = -1
        self._values: dict[int, float] = {}
        self._entries = (0, 0)

    def begin(self, row: int) -> None:
        book, bars = self._keeper.book, self._screening.by_row.get(row, [])
        ordered = set(book.waiting.columns.tolist()) if book.waiting else set()
        for column, price in self._opens.get(row, ()):
            if column in ordered:
                text = f"open of {price:.6g} on {self._market.date(row)} does not fit the rest of its bar"
                self._tell(row, "held_back", column, f"{self._symbol(row, column)}'s {text}.")
        self._involved = {
            *ordered,
            *book.held.tolist(),
            *(one.column for one in self._keeper.corporate.presumed),
        }
        self._ranked = self._read = False
        expired = {run.bars[0].column for run in self._screening.runs if run.stop == row and not run.recovers}
        expired |= {bar.column for bar in bars if bar.verdict == Verdict.RESTART}
        for column in sorted(expired & self._involved):
            reason = f"its jump in price was not settled in {RESTART_DAYS} days"
            self._keeper.corporate.close_out(row, column, float(book.marks[column]), "delisting", reason)
            text = f"{self._symbol(row, column)} was closed at its last believable price: {reason}."
            self._tell(row, "unsettled", column, text)
        self._values = {bar.column: self._value(bar.column) for bar in bars if bar.verdict == Verdict.JUMP}
        self._entries = len(book.activity.fills), len(book.activity.bookings)

    def asked(self, view: MarketView, targets: Targets | None) -> None:
        """What a sleeve has just read and answered."""
        if view.row != self._asked_on:
            self._asked_on, self._ranked, self._read = view.row, False, False
        self._ranked |= view._read_universe
        self._read |= view._read_prices or view._read_universe
        if targets and view.row in self.rows:
            self._involved.update(targets.columns[targets.weights != 0].tolist())

    def end(self, row: int) -> None:
        market, runs = self._market, self._screening.unsettled(row)
        unsettled = {column: run for column, run in runs.items() if self._lasts(run)}
        for column, run in unsettled.items():
            member = market.members[row, column]
            if column in self._involved or (member and self._ranked):
                if self.last_row is not None:
                    raise self._refusal(run)
                self._tell(row, "unsettled", column, self._remedy(run))
            elif member and self._read:
                self._tell(row, "unsettled", column, self._remedy(run))
        for bar in self._screening.by_row.get(row, ()):
            if bar.verdict == Verdict.JUMP:
                self._note_jump(bar)
            elif bar.verdict < Verdict.ORDINARY and bar.column not in unsettled and self._concerns(bar):
                self._tell(row, "held_back", bar.column, f"{self._bar(bar)} is doubtful: {bar.why}.")

    def _concerns(self, bar: Judged) -> bool:
        return bar.column in self._involved or (
            self._read and bool(self._market.members[bar.row, bar.column])
        )

    def refuse_ranking(self, rows: Sequence[int]) -> None:
        """Stop now if a ranking on those days would stop later, after its models had been trained."""
        for run in sorted(self._screening.runs, key=lambda run: run.bars[1].row):
            during = [row for row in rows if run.bars[1].row <= row < run.stop]
            if self._lasts(run) and self._market.members[during, run.bars[0].column].any():
                raise self._refusal(run)

    def _lasts(self, run: Run) -> bool:
        """A backtest looks at later bars, but only to choose between an error and what live would book."""
        passes = self.last_row is not None and run.recovers and run.stop <= self.last_row
        return not (passes and len(run.bars) <= _SPIKE_BARS)

    def _refusal(self, run: Run) -> InputError:
        return InputError(f"{self._remedy(run)} --trust-bars takes every bar as it is.")

    def _remedy(self, run: Run) -> str:
        first = run.bars[0]
        return run.remedy(self._data, self._symbol(first.row, first.column), self._market.date(first.row))

    def _note_jump(self, bar: Judged) -> None:
        activity, (fills, bookings) = self._keeper.book.activity, self._entries
        cash = [
            *(-(one.quantity * one.quote)[one.columns == bar.column].sum() for one in activity.fills[fills:]),
            *(booking.cash for booking in activity.bookings[bookings:] if booking.column == bar.column),
        ]
        if abs(pnl := fsum([*cash, self._value(bar.column), -self._values[bar.column]])) >= 0.005:
            self._tell(bar.row, "jump", bar.column, f"{self._bar(bar)} made {pnl:+,.0f}.", pnl)

    def note_restarts(self, row: int) -> None:
        """At the first decision: the unsettled jumps before it that the history it read may still hold."""
        market = self._market
        for run in self._screening.runs if self._read else ():
            column = run.bars[0].column
            recent = run.stop <= row and market.days[row] - market.days[run.stop] < _LOOKBACK_DAYS
            if recent and not run.recovers and market.members[row, column]:
                self._tell(row, "unsettled", column, self._remedy(run))

    def _value(self, column: int) -> float:
        return float(self._keeper.book.shares[column] * self._keeper.book.marks[column])

    def _symbol(self, row: int, column: int) -> str:
        return str(self._market.tickers(row)[column])

    def _bar(self, bar: Judged) -> str:
        return f"{self._symbol(bar.row, bar.column)}'s bar of {self._market.date(bar.row)} ({bar.change})"

    def _tell(self, row: int, kind: str, column: int, message: str, amount: float = 0.0) -> None:
        self._note(Incident(row, kind, message, symbols=(self._symbol(row, column),), amount=amount))
