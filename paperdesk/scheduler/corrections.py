"""What a new version of the data says about days that are already booked.

Those days stay as they are. The next day takes the correction, once, so that no false gain or loss remains.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from fractions import Fraction
from functools import cache
from math import log, prod

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.corporate_actions import split_name
from paperdesk.accounting.records import Booking
from paperdesk.arrays import Floats, Ints
from paperdesk.market.corporate_actions import ENDINGS, Action, exact_ratio, payout
from paperdesk.market.market import Market

_SAME = 1e-6  # prices closer than this differ by rounding
_SAME_RAW = 1e-3  # vendors round real prices differently, and never re-base them by so little
_Key = tuple[int, int, str]  # the row and column in the new market, and the kind


class Corrections:
    """Books what differs between `new` and `old`, the data that the last day was booked on and ends on."""

    def __init__(
        self,
        keeper: BookKeeper,
        old: Market,
        new: Market,
        row: int,
        held_before: Callable[[date], Mapping[str, float]],
        booked_on: Callable[[date], Collection[tuple[str, str]]],
    ) -> None:
        self._keeper, self._book = keeper, keeper.book
        self._old, self._new, self._row = old, new, row
        self._held_before, self._booked_on = cache(held_before), cache(booked_on)
        self._rows = new.dates.searchsorted(old.dates).clip(max=row - 1)
        self._kept = new.dates[self._rows] == old.dates  # the old rows that the new version still has
        self._columns = [new.column_of.get(security, -1) for security in old.securities]
        self._old_firsts, self._new_firsts = _first_rows(old), _first_rows(new)

    def book(self) -> None:
        """Call it before the open."""
        rebased = set()
        for old_column, column in self._rebased():
            self._rebase(old_column, column)
            rebased.add(column)
        was, now = self._actions(self._old), self._actions(self._new)
        changed = [key for key in was.keys() | now.keys() if was.get(key) != now.get(key)]
        for key in sorted(changed, key=lambda key: (key[:2], key[2] != "split", key[2])):
            then, column, kind = key
            if kind not in ENDINGS and not self._is_news(key, key in was, key in now):
                continue
            unpriced_split = kind == "split" and np.isnan(self._new.close[then : self._row, column]).all()
            if column not in rebased or kind in ENDINGS or unpriced_split:  # `_rebase` has paid for the rest
                self._correct(key, was.get(key), now.get(key))

    def _is_news(self, key: _Key, was_there: bool, is_there: bool) -> bool:
        """False for an action that only went, or came back, with the bars that carry it."""
        then, column, kind = key
        old, new = self._old, self._new
        day, security = new.date(then), new.securities[column]
        if (old_column := old.column_of.get(security)) is None:
            return True
        old_row = old.row(day)
        if then <= self._new_firsts[column] or old_row < self._old_firsts[old_column]:
            return False
        had_bar = old.date(old_row) == day and not np.isnan(old.close[old_row, old_column])
        if not is_there:
            return not (had_bar and np.isnan(new.close[then, column]))
        return was_there or had_bar or (security, kind) not in self._booked_on(day)

    def _rebased(self) -> Iterator[tuple[int, int]]:
        """The old and the new column of each security whose history has moved from its first bars on."""
        old, new = self._old, self._new
        same = _SAME_RAW if new.raw else _SAME
        firsts = self._old_firsts
        moves = new.close[self._rows[firsts], self._columns] / old.close[firsts, np.arange(len(firsts))]
        for old_column in np.flatnonzero(~(abs(moves - 1) <= same) | ~self._kept[firsts]).tolist():
            if (column := self._columns[old_column]) < 0:
                continue
            first = self._ratios(old_column, column)[1][:3]
            if len(first) and abs(first[0] - 1) > same:
                # One close that moves alone was corrected, unless it is all that is left of a history.
                alike = abs(np.diff(first)) < abs(first[1:] - 1) / 2
                bars = np.count_nonzero(~np.isnan(old.close[:, old_column]))
                if (alike & (abs(first[1:] - 1) > same)).any() or len(first) == 1 < bars:
                    yield old_column, column

    def _ratios(self, old_column: int, column: int) -> tuple[Ints, Floats]:
        """The old rows on which both versions have a bar, and the new close there over the old."""
        ratios = self._new.close[self._rows, column] / self._old.close[:, old_column]
        bars = np.flatnonzero(~np.isnan(ratios) & self._kept)
        return bars, ratios[bars]

    def _rebase(self, old_column: int, column: int) -> None:
        old, new, corporate = self._old, self._new, self._keeper.corporate
        bars, ratios = self._ratios(old_column, column)
        rows = self._rows[bars]
        if abs(ratios[-1] - 1) > _SAME:
            note = f"a re-basing of its prices by {ratios[-1]:.6g}"
            corporate.rescale(self._row, column, _fraction(1 / ratios[-1]), note)
            corporate.rescale_presumed(self._row, column, _fraction(1 / ratios[-1]), note)
        # Where the total returns part, the new version has a split or a dividend that the old one lacked.
        was, now = (
            growth[1:] / growth[:-1]
            for growth in (old.panel("growth")[bars, old_column], new.panel("growth")[rows, column])
        )
        parted = abs(now / was - 1) > (_SAME_RAW if new.raw else _SAME)
        parted &= rows[1:] != new.end_rows.get(column)  # an ending is corrected separately
        parted[:1] = False  # that is a corrected first close
        owed = held = 0.0
        for eve in np.flatnonzero(parted).tolist():
            if shares := self._held(rows[eve + 1], column):
                held = shares
                owed += shares * old.close[bars[eve], old_column] * (now[eve] - was[eve])
        if owed:
            note = "a split or dividend that its re-based prices took in late"
            self._book.enter(Booking(self._row, column, "adjustment", 0.0, float(owed), held, note))

    def _actions(self, market: Market) -> dict[_Key, tuple[float, float]]:
        """The terms of each action up to the last day booked."""
        new = market is self._new
        return {
            (row if new else int(self._rows[row]), column, action.kind): (action.value, action.ratio)
            for row, actions in market.actions.items()
            if (row < self._row if new else self._kept[row])
            for action in actions
            if (column := action.column if new else self._columns[action.column]) >= 0
        }

    def _correct(self, key: _Key, was: tuple[float, float] | None, now: tuple[float, float] | None) -> None:
        then, column, kind = key
        corporate, row, closes = self._keeper.corporate, self._row, self._new.close[self._row - 1]
        held, when = self._held(then, column), f"of {self._new.date(then)}, learned late"
        halted = np.isnan(self._new.close[then:row, column]).all()
        if kind == "split":
            before, after = (exact_ratio(terms[0] if terms else 1) for terms in (was, now))
            self._split(then, column, held * float(before), after / before, when)
        elif kind == "dividend" and held:
            held *= self._splits(column, then, then + 1)
            extra = (now[0] if now else 0) - (was[0] if was else 0)
            self._book.enter(Booking(row, column, kind, 0.0, held * extra, held, f"{extra:g} a share {when}"))
            if halted:
                corporate.mark_down(column, extra)
        elif was is None and kind in ENDINGS:
            corporate.at_close(row, [self._action(key)], closes)
        elif was is None and kind == "spinoff" and held:
            corporate.spin_off(row, self._action(key), held, closes)
            if halted:
                corporate.mark_down(column, payout(self._action(key), closes))

    def _split(self, then: int, column: int, held: float, ratio: Fraction, when: str) -> None:
        corporate, name = self._keeper.corporate, f"{when}: {split_name(ratio)}"
        since = self._new.close[then : self._row, column]
        if np.isnan(since).all() or self._is_marked_before(then, column, ratio):
            corporate.rescale(self._row, column, ratio, name)
            corporate.rescale_presumed(self._row, column, ratio, name, then)
        elif held:
            held *= self._splits(column, then + 1, self._row)
            booked = self._book.marks[column] if self._book.shares[column] else since[~np.isnan(since)][-1]
            corporate.split_late(self._row, column, held, ratio, float(booked), name)

    def _is_marked_before(self, then: int, column: int, ratio: Fraction) -> bool:
        """Whether the books have seen no price since that split, as when its bars were held back."""
        seen = self._old.close[:, np.equal(self._columns, column)][self._rows >= then]
        since = self._new.close[then : self._row, column]
        level = self._book.marks[column] / since[~np.isnan(since)][0] if self._book.shares[column] else ratio
        return bool(np.isnan(seen).all() and abs(log(level / ratio)) < abs(log(level)))

    def _splits(self, column: int, first: int, stop: int) -> float:
        actions = (action for row in range(first, stop) for action in self._new.actions.get(row, ()))
        return prod(action.value for action in actions if (action.kind, action.column) == ("split", column))

    def _action(self, key: _Key) -> Action:
        return next(action for action in self._new.actions[key[0]] if (action.column, action.kind) == key[1:])

    def _held(self, row: int, column: int) -> float:
        return self._held_before(self._new.date(row)).get(self._new.securities[column], 0.0)


def _first_rows(market: Market) -> Ints:
    return np.searchsorted(market.listed, np.arange(len(market.securities)), "right")


def _fraction(ratio: float) -> Fraction:
    """So that a re-basing by exactly 2 leaves no odd share, whatever the rounding of floats."""
    return Fraction(ratio).limit_denominator(10**7)
