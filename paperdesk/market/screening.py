"""The rule for doubtful bars. It judges each bar by what is known on its day, so later data changes nothing.

Array operations find the few moves that are large enough to judge. Only those are then walked bar by bar.
"""

import shlex
from collections.abc import Iterator
from datetime import date, timedelta
from enum import IntEnum
from functools import cached_property
from math import inf, isnan, log, log10
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints, entries_in
from paperdesk.market.corporate_actions import Actions, payout, total_returns
from paperdesk.market.panels import Grid
from paperdesk.market.tables import Frequency

# Moves are factors, up or down.
LARGE = {"daily": 1.8, "monthly": 3.0}
_LARGE_WHEN_NEW, _ALWAYS_LARGE = 3.5, 8.0
_PAST_BARS, _FEW_BARS, _USUAL_MOVES = 20, 10, 6
_BARS_READ = 3 * _PAST_BARS  # among which the past believable ones are sought
_HEAVY, _PANIC = 3.0, 10.0  # times the usual volume
_SQUEEZE = 5.0  # no volume proves a larger rise on its first day
_IMPLAUSIBLE_RISE, _IMPOSSIBLE_RISE = 15.0, 50.0
_OUTSIDE, _OPEN_OUTSIDE, _WIDE = 1.1, 1.05, 1.25
_HALT_ROWS = 5
_MOST_CELLS = 12_000_000  # of a field that are held at a time
# After so many days an unsettled level starts a new history. That is longer than a holding that was
# presumed delisted can claim a difference.
RESTART_DAYS = 400


class Verdict(IntEnum):
    # Held back
    UNCONFIRMED = 0
    OUTSIDE_RANGE = 1
    NO_PRICE = 2
    UNITS = 3
    # Believed
    ORDINARY = 4  # listed only where it follows a bar that was held back
    JUMP = 5
    RESTART = 6  # without a return
    OPEN = 7  # but not its open, high and low


_WHY = {
    Verdict.UNCONFIRMED: "neither volume nor an earlier bar confirms it",
    Verdict.OUTSIDE_RANGE: "the close is outside the day's high and low",
    Verdict.NO_PRICE: "the close is not a price",
    Verdict.UNITS: "it looks like a change of units or a missing split",
}


class Judged(NamedTuple):
    """One bar. `move` is what 1 has become since the last believable bar."""

    row: int
    column: int
    verdict: Verdict
    move: float
    price: float

    @property
    def why(self) -> str:
        return _WHY[self.verdict]

    @property
    def change(self) -> str:
        if isnan(self.move):
            return f"a price of {self.price:.6g}"
        return f"{self.move - 1:+.0%}" if 0.02 < self.move < 10 else f"x{self.move:.4g}"


class Run(NamedTuple):
    """Two or more bars in a row that are held back. It is unsettled from its second bar until `stop`."""

    bars: list[Judged]
    stop: int
    recovers: bool  # whether a believable bar ends it
    undoes: int  # how many days earlier a jump was believed that this one takes back; else 0

    def remedy(self, data: str, symbol: str, day: date) -> str:
        """What is wrong, and the commands that settle it. The day is the first bar's."""
        first, second = self.bars[:2]
        command = shlex.join(["paperdesk", "data", "settle", data, symbol, str(day)])
        if not (0 < first.move < inf and second.verdict == Verdict.UNITS):
            other = f"believe them with `{command} --real`" if 0 < first.move < inf else "its delisting"
            cause = f"{symbol}'s bars are held back from {day} on: {first.why}."
            return f"{cause} Import corrected bars, or {other}."
        if self.undoes:
            return (
                f"{symbol} jumped to {first.price / first.move:.6g} on {day - timedelta(self.undoes)} and "
                f"was back at {first.price:.6g} on {day}, so the bars in between look wrong. The later ones "
                f"are held back. Import corrected bars or, if both moves are real, run `{command} --real`."
            )
        size = float(_size(first.move))
        ratio = 10 ** _power_of_ten(first.move) if _power_of_ten(first.move) else round(size)
        split = f"1:{ratio}" if first.move > 1 else f"{ratio}:1"
        return (
            f"{symbol} went from {first.price / first.move:.6g} to {first.price:.6g} on {day} and stayed "
            "there, which looks like a change of units or a missing split, so its bars are held back. "
            f"If it is one, run `{command} --split {split}`. If the move is real, run `{command} --real`."
        )


class Cells(NamedTuple):
    rows: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, table: Floats) -> "Cells":
        """From lines that start with the row and the column, and end with the value."""
        return cls(table[:, 0].astype(np.intp), table[:, 1].astype(np.intp), table[:, -1])

    def blanked(self, block: slice, values: Floats) -> Floats:
        """A copy of a block of a panel's rows, with NaN in these cells."""
        inside, values = (self.rows >= block.start) & (self.rows < block.stop), values.copy()
        values[self.rows[inside] - block.start, self.columns[inside]] = np.nan
        return values


class Screening:
    """The verdicts on a market's bars, from a table with the columns of `Judged`."""

    def __init__(self, table: Floats, days: list[int]) -> None:
        is_open = table[:, 2] == Verdict.OPEN
        self._table, self._days = table[~is_open], days
        self.opens = Cells.of(table[is_open])
        self.held_back = Cells.of(table[table[:, 2] < Verdict.ORDINARY])
        self.restarts = Cells.of(table[table[:, 2] == Verdict.RESTART])

    @cached_property
    def by_row(self) -> dict[int, list[Judged]]:
        found: dict[int, list[Judged]] = {}
        for bar in self.bars:
            found.setdefault(bar.row, []).append(bar)
        return found

    @cached_property
    def bars(self) -> list[Judged]:
        """By column, then row."""
        return [Judged(int(r), int(c), Verdict(int(v)), *rest) for r, c, v, *rest in self._table.tolist()]

    @cached_property
    def runs(self) -> list[Run]:
        found = []
        for held, ending in self._stretches:
            if len(held) > 1:
                expiry = int(np.searchsorted(self._days, self._days[held[0].row] + RESTART_DAYS))
                recovers = ending is not None and ending.verdict != Verdict.RESTART and ending.row <= expiry
                stop = ending.row if ending and recovers else expiry
                found.append(Run(held, stop, recovers, self._days_since_opposite_jump(held[0])))
        return found

    def _days_since_opposite_jump(self, bar: Judged) -> int:
        for row in range(bar.row - 1, bar.row - _PAST_BARS, -1):
            for jump in self.by_row.get(row, ()):
                is_jump = jump.column == bar.column and jump.verdict == Verdict.JUMP
                if is_jump and 1 / _WIDE < jump.move * bar.move < _WIDE:
                    # From the level's first bar, which may have waited for the one that was believed.
                    waited = (held[0].row for held, ending in self._stretches if ending == jump)
                    return self._days[bar.row] - self._days[next(waited, row)]
        return 0

    def unsettled(self, row: int) -> dict[int, Run]:
        """By column."""
        return {run.bars[0].column: run for run in self.runs if run.bars[1].row <= row < run.stop}

    def last_move(self, row: int, column: int) -> float:
        """The move of a security's last bar, if all that it lacks by that row is another; else 1.

        A security that ends after a crash has confirmed it.
        """
        for bar, until in self._awaiting.get(column, ()):
            if bar.row <= row < until:
                return bar.move
        return 1.0

    @cached_property
    def _awaiting(self) -> dict[int, list[tuple[Judged, float]]]:
        found: dict[int, list[tuple[Judged, float]]] = {}
        for (first, *rest), ending in self._stretches:
            if first.verdict == Verdict.UNCONFIRMED and first.move < 1 and _power_of_ten(first.move) < 2:
                following = rest[0] if rest else ending
                found.setdefault(first.column, []).append((first, following.row if following else inf))
        return found

    @cached_property
    def _stretches(self) -> list[tuple[list[Judged], Judged | None]]:
        """Consecutive bars that are held back, and the believed one after them."""
        found: list[tuple[list[Judged], Judged | None]] = []
        for bar in self.bars:
            goes_on = bool(found) and found[-1][1] is None and found[-1][0][0].column == bar.column
            if bar.verdict >= Verdict.ORDINARY:
                if goes_on:
                    found[-1] = found[-1][0], bar
            elif goes_on:
                found[-1][0].append(bar)
            else:
                found.append(([bar], None))
        return found


NO_VERDICTS: Floats = np.empty((0, len(Judged._fields)))


class Reported(NamedTuple):
    """A market's bars as the vendor gave them."""

    prices: Floats  # those traded at
    grid: Grid  # for the other fields, unadjusted
    actions: Actions
    days: list[int]
    frequency: Frequency
    real: set[tuple[int, int]]  # the rows and columns of the moves that a person has accepted
    last_row: int  # later bars are not judged


class _Ranges(NamedTuple):
    """Some bars, as the evidence that `_positive` gives."""

    rows: Ints
    columns: Ints
    opens: Array
    high: Array
    low: Array
    close: Array


def screen_bars(reported: Reported, first: int, earlier: Floats) -> Floats:
    """A line for each bar that is held back, follows one, is a large jump, or has a doubtful open.

    The lines before row `first` are given as `earlier`.
    """
    is_open, actions = earlier[:, 2] == Verdict.OPEN, reported.actions.without_endings()
    with np.errstate(all="ignore"):
        rows, columns, fields = reported.grid.find(("open", "high", "low", "close"), first, _is_odd)
        judged = rows <= reported.last_row
        odd = _Ranges(rows[judged], columns[judged], *(_positive(field[judged]) for field in fields))
        suspects, moves = _suspects(reported, actions, first, odd)
        lines = _judged(reported, actions, first, suspects, earlier[~is_open])
        opens = _doubtful_opens(reported, odd, moves, lines)
    return np.concatenate([lines, earlier[is_open], opens])


def _is_odd(*fields: Floats) -> Bools:
    """Whether a bar closes outside its range, or far from its open."""
    opens, high, low, close = map(_positive, fields)
    odd: Bools = _size(_excess(close, high, low)) > _OUTSIDE
    return odd | _is_gap(opens / close)


def _is_gap(opens: Array) -> Bools:
    return (opens > _OPEN_OUTSIDE) | (opens < 1 / _OPEN_OUTSIDE)


def _suspects(
    reported: Reported, actions: Actions, first: int, odd: _Ranges
) -> tuple[tuple[Ints, Ints], Floats]:
    """The rows and columns of the bars that may be wrong, and the return of each odd bar."""
    prices, large, found, moves = reported.prices, LARGE[reported.frequency], [], np.empty(len(odd.rows))
    for block, returns in total_returns(prices, actions, first):
        bars, closes = entries_in(odd.rows, block), prices[block]
        moves[bars] = returns[odd.rows[bars] - block.start, odd.columns[bars]]
        cells = np.flatnonzero((_size(returns + 1) > large) | (closes <= 0) | (closes == inf))
        found.append(np.divmod(cells + block.start * prices.shape[1], prices.shape[1]))
    # A first bar has no move, so only its own range can speak against it.
    outside = ~((moves <= _OUTSIDE - 1) & (moves >= 1 / _OUTSIDE - 1))
    outside &= _size(_excess(odd.close, odd.high, odd.low)) > _OUTSIDE
    outside &= ~np.isnan(prices[odd.rows, odd.columns])
    rows, columns = map(np.concatenate, zip(*found, (odd.rows[outside], odd.columns[outside]), strict=True))
    judged = rows <= reported.last_row
    return (rows[judged], columns[judged]), moves


def _judged(
    reported: Reported, actions: Actions, first: int, suspects: tuple[Ints, Ints], earlier: Floats
) -> Floats:
    """The earlier lines and those of the suspects, by column and row."""
    # Bars that were still held back on the eve of `first` are judged again, since they bear on the next.
    waiting = np.zeros(len(earlier), bool)
    for line in np.flatnonzero(earlier[:, 2] < Verdict.ORDINARY)[::-1].tolist():
        column = int(earlier[line, 1])
        if line + 1 < len(earlier) and earlier[line + 1, 1] == column:
            waiting[line] = waiting[line + 1]
        else:
            waiting[line] = not np.isnan(reported.prices[first:, column]).all()
    again, earlier = Cells.of(earlier[waiting]), earlier[~waiting]
    rows, columns = np.append(suspects[0], again.rows), np.append(suspects[1], again.columns)
    if not len(rows):
        return earlier

    judged, held_back = np.unique(columns), Cells.of(earlier[earlier[:, 2] < Verdict.ORDINARY])
    since = first
    for column in judged.tolist() if first else ():
        bars = np.flatnonzero(~np.isnan(reported.prices[: rows[columns == column].min() + 1, column]))
        since = int(bars[-_BARS_READ - 1 :].min(initial=since))
    lines: list[Judged] = []
    for column, fields in _evidence(reported.grid, since, judged):
        security = _Security(reported, actions, column, *fields)
        lines += security.judge(rows[columns == column], held_back.rows[held_back.columns == column])
    table = np.concatenate([earlier, np.array(lines, float).reshape(-1, NO_VERDICTS.shape[1])])
    return table.take(table[:, 1].argsort(kind="stable"), axis=0)


def _evidence(grid: Grid, since: int, columns: Ints) -> Iterator[tuple[int, list[Array]]]:
    """Each column with its closes, highs, lows and volumes, which are NaN before row `since`."""
    step = max(_MOST_CELLS // (len(grid.dates) - since), 1)
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        panels = grid.panels(("close", "high", "low", "volume"), since, some, np.float32)
        for place, column in enumerate(some.tolist()):
            yield column, [_positive(np.append(np.zeros(since), panel[:, place])) for panel in panels]
        del panels


def _doubtful_opens(reported: Reported, odd: _Ranges, moves: Floats, judged: Floats) -> Floats:
    """Those outside their own bar's range, or far from both its close and the last believable one."""
    cells, close, width = (odd.rows, odd.columns), odd.close.copy(), reported.prices.shape[1]
    places = odd.rows * width + odd.columns, (judged[:, 0] * width + judged[:, 1]).astype(np.intp)
    _, bars, its_lines = np.intersect1d(*places, assume_unique=True, return_indices=True)
    moves[bars] = judged[its_lines, 3] - 1
    close[bars[judged[its_lines, 2] < Verdict.ORDINARY]] = np.nan
    # All as multiples of the close.
    opens, before, high, low = odd.opens / close, 1 / (moves + 1), odd.high / close, odd.low / close
    # A range that misses the close is itself wrong, and proves nothing.
    ranged = (_size(_excess(np.ones(len(opens)), high, low)) <= _OPEN_OUTSIDE) & (high >= low)
    outside = ranged & (_size(_excess(opens, high, low)) > _OPEN_OUTSIDE)
    distance = _size(_excess(opens, np.fmax(before, 1), np.fmin(before, 1)))
    far = distance > np.where(ranged, _LARGE_WHEN_NEW, LARGE[reported.frequency])
    lines = np.broadcast_arrays(*cells, Verdict.OPEN, opens / before, opens * reported.prices[cells])
    return np.column_stack(lines)[_is_gap(opens) & (outside | far)]


def believable_range(
    opens: Floats, high: Floats, low: Floats, close: Floats, trusted: bool, frequency: Frequency
) -> tuple[Floats, Floats, Bools]:
    """The highs and lows that may set an order off, and which bars had a doubtful one.

    One that is missing or doubtful gives way to the open or the close. It is doubtful if it lies a large move
    beyond both, or if the range misses them. Without an open, only the close counts.
    """
    top, bottom = np.fmax(opens, close), np.fmin(opens, close)
    bad_high = bad_low = np.isnan(opens)
    doubtful = np.zeros(len(close), bool)
    if not trusted:
        misses = (high * _OPEN_OUTSIDE < top) | (low > bottom * _OPEN_OUTSIDE)
        spikes, dips = misses | (high > top * LARGE[frequency]), misses | (low * LARGE[frequency] < bottom)
        bad_high, bad_low, doubtful = bad_high | spikes, bad_low | dips, spikes | dips
    return (
        np.where(bad_high, top, np.fmax(high, top)),
        np.where(bad_low, bottom, np.fmin(low, bottom)),
        doubtful,
    )


class _Past(NamedTuple):
    large: float  # the least move that is doubted
    volume: float


class _Security:
    """One security's bars, without the days that have none. `at` and `base` count those bars."""

    def __init__(self, reported: Reported, actions: Actions, column: int, *fields: Array) -> None:
        self._reported, self._column = reported, column
        prices = reported.prices[:, column]
        self._rows = rows = np.flatnonzero(prices == prices)
        self._prices = prices[rows]
        close, high, low, volume = (field[rows].astype(float) for field in fields)
        self._excess, self._range = _excess(close, high, low), high / low
        # What one first share has become, and has been paid, by each bar.
        splits, paid = np.ones(len(prices)), np.zeros(len(prices))
        for row, action in actions.of_column(column):
            if action.kind == "split":
                splits[row] *= action.value
            else:
                paid[row] += payout(action, reported.prices[row])
        shares = splits.cumprod()
        self._worth, self._paid = self._prices * shares[rows], (paid * shares).cumsum()[rows]
        self._volume = volume / shares[rows]
        self._believed = np.ones(len(rows), bool)

    def judge(self, suspects: Ints, held_back: Ints) -> list[Judged]:
        """Both are rows. Those held back come before the suspects."""
        self._believed[self._rows.searchsorted(held_back)] = False
        lines: list[Judged] = []
        for at in self._rows.searchsorted(np.unique(suspects)).tolist():
            if not lines or self._rows[at] > lines[-1].row:
                lines += self._until_believed(at)
        return lines

    def _until_believed(self, first: int) -> Iterator[Judged]:
        base, past, days = first - 1, self._past(first), self._reported.days
        last: Judged | None = None
        for at in range(first, len(self._rows)):
            row, price = int(self._rows[at]), float(self._prices[at])
            move = self._move(base, at) if first else np.nan
            if row > self._reported.last_row:
                return
            if not 0 < price < inf:
                verdict = Verdict.NO_PRICE
            elif not first:
                verdict = self._on_listing(at)
            elif (row, self._column) in self._reported.real:
                verdict = Verdict.JUMP
            elif at > first + 1 and days[row] >= days[self._rows[first]] + RESTART_DAYS:
                verdict = Verdict.RESTART
            else:
                verdict = self._verdict(base, at, move, last, past)
            if verdict == Verdict.ORDINARY and _size(move) > LARGE[self._reported.frequency]:
                verdict = Verdict.JUMP
            bar = Judged(row, self._column, verdict, move, price)
            if last or verdict != Verdict.ORDINARY:
                yield bar
            if verdict >= Verdict.ORDINARY:
                return
            last, self._believed[at] = bar, False

    def _on_listing(self, at: int) -> Verdict:
        """Only once, since highs and lows may be on another basis throughout."""
        contradicted = at == 0 and _size(self._excess[0]) > _ALWAYS_LARGE
        return Verdict.OUTSIDE_RANGE if contradicted else Verdict.ORDINARY

    def _verdict(self, base: int, at: int, move: float, last: Judged | None, past: _Past) -> Verdict:
        step = move / last.move if last else move
        # Only another jump leaves the new units. Drifting towards the old level does not.
        stays = _size(step) < _LARGE_WHEN_NEW or _size(move) > _ALWAYS_LARGE
        if last and last.verdict == Verdict.UNITS and stays:
            return Verdict.UNITS
        excess = self._excess[at]
        outside = _size(excess) > _OUTSIDE >= _size(self._excess[base]) and _size(move / excess) < _size(move)
        outside = outside and _size(move) > _OUTSIDE
        if not outside and _size(move) <= past.large:
            return Verdict.ORDINARY
        if (
            last
            and (move > 1) == (last.move > 1)
            and last.verdict in (Verdict.UNCONFIRMED, Verdict.OUTSIDE_RANGE)
        ):
            if self._are_units(base, at, last.move, step, past):
                return Verdict.UNITS
            if not outside and last.verdict == Verdict.UNCONFIRMED and not _unit_like(step):
                return Verdict.JUMP
        if outside:
            return Verdict.OUTSIDE_RANGE
        heavy = self._volume[at] >= _HEAVY * past.volume and move <= _SQUEEZE
        # A missing split multiplies the volume too, but leaves an ordinary range.
        if heavy and (not (power := _power_of_ten(move)) or (power == 1 and self._range[at] > _WIDE)):
            return Verdict.JUMP
        return Verdict.UNCONFIRMED

    def _are_units(self, base: int, at: int, move: float, step: float, past: _Past) -> bool:
        """Of the move of the bar before, which this one has kept but for `step`."""
        if not _unit_like(move) or _size(step) > _ALWAYS_LARGE:
            return False
        if move > _IMPOSSIBLE_RISE:
            return True
        volumes = self._volume[at - 1 : at + 1] / past.volume
        like_a_split = move < 1 and bool((_size(volumes * move) < 2.5).all())
        if _power_of_ten(move) > 1:
            return like_a_split or not volumes[0] >= _PANIC
        if move < 1 and (_size(step) > _OUTSIDE or self._rows[at - 1] - self._rows[base] > _HALT_ROWS):
            return False
        wild = past.large >= _ALWAYS_LARGE
        return not wild and (like_a_split or not volumes[0] >= _HEAVY)

    def _move(self, base: int | Ints, at: int | Ints) -> float:
        move: float = (self._worth[at] + self._paid[at] - self._paid[base]) / self._worth[base]
        return move

    def _past(self, at: int) -> _Past:
        start = max(0, at - _BARS_READ)
        bars = start + self._believed[start:at].nonzero()[0][-_PAST_BARS - 1 :]
        volumes = sorted(volume for volume in self._volume[bars].tolist() if volume > 0)
        large = LARGE[self._reported.frequency]
        if len(bars) > _FEW_BARS:
            usual = abs(np.log(self._move(bars[:-1], bars[1:]))).mean()
            large = max(large, min(float(np.exp(_USUAL_MOVES * usual)), _ALWAYS_LARGE))
        else:
            large = _LARGE_WHEN_NEW
        return _Past(large, volumes[len(volumes) // 2] if volumes else np.nan)


def _unit_like(move: float) -> bool:
    return move > _IMPLAUSIBLE_RISE or _power_of_ten(move) > 0


def _power_of_ten(move: float) -> int:
    """1 for about ten times or a tenth, 2 for about a hundred, and so on; else 0.

    The room is for the day's own move. Real crashes come near a tenth, so there is least there.
    """
    if not 0 < move < inf:
        return 0
    power = round(log10(move))
    room = {-1: 1.07, 1: 1.15}.get(power, 1.3)
    return abs(power) if abs(log(move / 10.0**power)) < log(room) else 0


def _size(move: Array | float) -> Array:
    return np.maximum(move, np.divide(1, move))


def _excess(prices: Array, high: Array, low: Array) -> Array:
    """Each price over the nearer end of its range; 1 inside it, or without one."""
    excess: Array = prices / np.fmin(np.fmax(prices, low), high)
    return excess


def _positive(panel: Floats) -> Array:
    """In single precision, which is enough for evidence and halves the memory."""
    evidence = panel.astype(np.float32)
    evidence[evidence <= 0] = np.nan
    return evidence
