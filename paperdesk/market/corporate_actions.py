"""Corporate actions, placed on the market's rows and columns."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Floats, Ints, entries_in, row_blocks
from paperdesk.market.panels import Grid
from paperdesk.market.symbols import Tickers, day_numbers

# The order within a day: a dividend is per share after that day's split.
_ORDER = ("split", "dividend", "spinoff", "takeover", "delist")
ENDINGS = ("takeover", "delist")
_SPLIT, _DIVIDEND, _, _TAKEOVER, _DELIST = range(len(_ORDER))
_ROW, _DAY, _KIND, _COLUMN, _VALUE = range(5)  # places in a line of the table
_LEAST_BID, _HIGHEST_BID = 0.02, 8.0  # times the last close; beyond them, the two are in different units
_Owed = dict[int, tuple[float, float]]  # the shares and cash that one share has become since its last bar


class Action(NamedTuple):
    kind: str
    column: int
    value: float  # as in the events table; 0 where it gave none
    other: int | None = None
    ratio: float = 0.0


@lru_cache(maxsize=4096)
def exact_ratio(ratio: float) -> Fraction:
    """The simple fraction that a vendor's rounded ratio stands for: 7.00000700001 is 7, 1.3333 is 4/3."""
    if ratio < 1:
        return 1 / exact_ratio(1 / ratio)
    simple = Fraction(ratio).limit_denominator(25)
    return simple if abs(simple / ratio - 1) < 2e-4 else Fraction(ratio).limit_denominator(10**6)


class Actions(Mapping[int, list[Action]]):
    """By row. They are made when asked for, since a wide market pays a million dividends."""

    def __init__(self, table: Floats) -> None:
        self._table = table
        rows, starts = np.unique(table[:, _ROW].astype(np.intp), return_index=True)
        stops = [*starts.tolist()[1:], len(table)]
        self._spans: dict[int, slice] = dict(zip(rows.tolist(), map(slice, starts, stops), strict=False))

    def __getitem__(self, row: int) -> list[Action]:
        return _actions(self._table[self._spans[row]])

    def __iter__(self) -> Iterator[int]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def concerning(self, row: int, shares: Floats) -> list[Action]:
        """The day's, without the dividends of what is not held."""
        if row not in self._spans:
            return []
        today = self._table[self._spans[row]]
        return _actions(
            today[(today[:, _KIND] != _DIVIDEND) | (shares[today[:, _COLUMN].astype(np.intp)] != 0)]
        )

    def of_column(self, column: int) -> Iterator[tuple[int, Action]]:
        """Each with its row."""
        order, columns = self._by_column
        lines = self._table[order[slice(*columns.searchsorted([column, column + 1]))]]
        return zip(lines[:, _ROW].astype(np.intp).tolist(), _actions(lines), strict=True)

    @cached_property
    def _by_column(self) -> tuple[Ints, Floats]:
        order = self._table[:, _COLUMN].argsort(kind="stable")
        return order, self._table[order, _COLUMN]

    def columns(self) -> Ints:
        """Each action's."""
        return self._table[:, _COLUMN].astype(np.intp)

    def splits(self) -> Floats:
        """The column, day and ratio of each."""
        lines: Floats = self._table[self._table[:, _KIND] == _SPLIT][:, [_COLUMN, _DAY, _VALUE]]
        return lines

    def without_endings(self) -> "Actions":
        return Actions(self._table[self._table[:, _KIND] < _TAKEOVER])

    def end_rows(self) -> dict[int, int]:
        endings = self._table[np.isin(self._table[:, _KIND], [_TAKEOVER, _DELIST])]
        return dict(endings[:, [_COLUMN, _ROW]].astype(np.intp).tolist())

    def apart_from_plain_dividends(self, prices: Floats, first: int) -> tuple["Actions", Ints, Ints, Floats]:
        """From row `first`, with their rows, columns and cash. Each is alone between consecutive bars."""
        table = self._table[self._table[:, _ROW].searchsorted(first) :]
        rows, columns = table[:, [_ROW, _COLUMN]].astype(np.intp).T
        plain = (table[:, _KIND] == _DIVIDEND) & (rows > 0) & ~pd.Index(_cells(table)).duplicated(keep=False)
        plain &= ~np.isnan(prices[rows, columns] + prices[rows - 1, columns])
        return Actions(table[~plain]), rows[plain], columns[plain], table[plain, _VALUE]


def _cells(table: Floats) -> Floats:
    return table[:, _ROW] * 2**32 + table[:, _COLUMN]


def _actions(table: Floats) -> list[Action]:
    return [
        Action(_ORDER[int(kind)], int(column), value, None if other < 0 else int(other), ratio)
        for _, _, kind, column, value, other, ratio in table.tolist()
    ]


def bar_actions(grid: Grid, first: int) -> Floats:
    """The splits and dividends that bars carry from that row on, as lines of `action_table`."""

    def has_any(splits: Floats, dividends: Floats) -> Bools:
        found: Bools = ((splits > 0) & (splits != 1)) | (dividends > 0)
        return found

    rows, columns, found = grid.find(_ORDER[:2], first, has_any)
    days, parts = grid.dates.astype(np.intp)[rows], []
    for kind, usual, values in zip((_SPLIT, _DIVIDEND), (1, 0), found, strict=True):
        lines = np.column_stack(np.broadcast_arrays(rows, days, kind, columns, values, -1, 0))
        parts.append(lines[(values > 0) & (values != usual)])
    return _in_order(_effective(np.concatenate(parts)))


def action_table(grid: Grid, of_bars: Floats, events: pd.DataFrame, raw: bool) -> Floats:
    """A line an action, in the order of booking: row, day, kind, column, value, other (or -1), ratio."""
    if events.empty or not len(entered := _entered(grid, events, raw)):
        return of_bars
    for kind in {_SPLIT, _DIVIDEND} & set(entered[:, _KIND].tolist()):
        # An event overrules the bar's own, but not another day's event that falls on the same bar.
        overruled = np.isin(_cells(of_bars), _cells(entered[entered[:, _KIND] == kind]))
        of_bars = of_bars[~overruled | (of_bars[:, _KIND] != kind)]
    return _in_order(np.concatenate([_effective(entered), of_bars]))


def _effective(table: Floats) -> Floats:
    """With exact ratios, and without the splits and dividends that change nothing."""
    splits, values = table[:, _KIND] == _SPLIT, table[:, _VALUE]
    values[splits] = [float(exact_ratio(ratio or 1)) for ratio in values[splits].tolist()]
    kept: Floats = table[~(splits & (values == 1)) & ~((table[:, _KIND] == _DIVIDEND) & (values == 0))]
    return kept


def _in_order(table: Floats) -> Floats:
    keys = (table[:, _DAY] * len(_ORDER) + table[:, _KIND]) * 2**32 + table[:, _COLUMN]
    return table.take(keys.argsort(kind="stable"), axis=0)


def with_adjusted_terms(table: Floats, prices: Floats, quoted: Callable[[], Floats]) -> Floats:
    """Each takeover's cash at the level of adjusted prices, by the last bar's adjusted and quoted close.

    Where the terms cannot be compared with that close, it becomes a delisting at the last price.
    """
    table, takeovers = table.copy(), np.flatnonzero(table[:, _KIND] == _TAKEOVER).tolist()
    closes = quoted() if takeovers else prices
    for line in takeovers:
        row, column = table[line, [_ROW, _COLUMN]].astype(np.intp)
        last = np.flatnonzero(prices[: row + 1, column] > 0)[-1:]
        multiple = table[line, _VALUE] / closes[last, column]
        if len(last) and _LEAST_BID < multiple[0] < _HIGHEST_BID:
            table[line, _VALUE] *= prices[last[0], column] / closes[last[0], column]
        else:
            table[line, [_KIND, _VALUE]] = _DELIST, 0
    return table


def with_last_moves(table: Floats, last_move: Callable[[int, int], float]) -> Floats:
    """A delisting's return is on the last price. Where that is held back, it takes in that bar's move."""
    lines = np.flatnonzero(table[:, _KIND] == _DELIST)
    moves = np.array([last_move(*cell) for cell in table[lines][:, [_ROW, _COLUMN]].astype(np.intp).tolist()])
    if len(lines := lines[moves != 1]):
        table = table.copy()
        table[lines, _VALUE] = (1 + table[lines, _VALUE]) * moves[moves != 1] - 1
    return table


def settled_jumps(events: pd.DataFrame, priced: list[str]) -> list[tuple[int, str, float]]:
    """The day, the security and the split behind each jump that a person has explained; 1 for a real move."""
    if (jumps := events[events["kind"] == "jump"]).empty:
        return []
    tickers, days = Tickers(events, priced), day_numbers(jumps["date"]).tolist()
    return [
        (day, tickers.security(symbol, day), float(exact_ratio(ratio)))
        for day, symbol, ratio in zip(days, jumps["symbol"], jumps["value"], strict=True)
    ]


def _entered(grid: Grid, events: pd.DataFrame, raw: bool) -> Floats:
    # Adjusted prices already hold every distribution.
    events = events[events["kind"].isin(_ORDER if raw else ENDINGS)]
    days = day_numbers(events["date"])
    rows = grid.dates.astype(np.intp).searchsorted(days)
    lines = {}
    for day, row, event in zip(
        days.tolist(), rows.tolist(), events.fillna({"value": 0, "ratio": 0}).itertuples(), strict=True
    ):
        if (column := grid.column(event.symbol, day)) is None or row == len(grid.dates):
            continue
        other = grid.column(event.other, day) if isinstance(event.other, str) and event.ratio else None
        terms = (event.value, -1 if other is None else other, event.ratio)
        if event.kind == "takeover" and event.ratio and not raw:
            terms = (0.0, -1, 0.0)  # the buyer's close holds its later splits, so it cannot value its shares
        lines[day, event.kind, column] = (row, day, _ORDER.index(event.kind), column, *terms)
    return np.array(list(lines.values()), float).reshape(-1, 7)


def total_returns(prices: Floats, actions: Actions, first: int) -> Iterator[tuple[slice, Floats]]:
    """Each bar's return since the one before, with what was paid out in between; NaN without a bar.

    It yields a block of rows at a time, from `first` on.
    """
    others, rows, columns, dividends = actions.apart_from_plain_dividends(prices, first)
    paying_gains = (prices[rows, columns] + dividends) / prices[rows - 1, columns]
    last, owed = _carried(prices, actions, first, others.columns())
    acting = set(others) - {0}
    for block in row_blocks(prices, first):
        lasts = pd.DataFrame(np.vstack([last, prices[block]]), copy=False).ffill().to_numpy()
        gains, last = prices[block] / lasts[:-1], lasts[-1]
        for at, row in enumerate(range(block.start, block.stop)):
            if owed or row in acting:
                _add_actions(gains[at], others[row] if row in acting else [], owed, lasts[at], prices[row])
        paying = entries_in(rows, block)
        gains[rows[paying] - block.start, columns[paying]] = paying_gains[paying]
        yield block, gains - 1


def _add_actions(gain: Floats, due: list[Action], owed: _Owed, last: Floats, today: Floats) -> None:
    """Correct one day's gains for its actions, and for what is owed from days without a bar."""
    for action in due:
        _owe(owed, action, today)
    for column, (shares, cash) in list(owed.items()):
        if not isnan(today[column]):
            gain[column] = (shares * today[column] + cash) / last[column]
            del owed[column]
    for action in due:
        if action.kind in ENDINGS:
            column = action.column
            price = last[column] if isnan(today[column]) else today[column]
            so_far = 1.0 if isnan(gain[column]) else gain[column]
            gain[column] = so_far * final_value(action, price, today) / price


def _carried(prices: Floats, actions: Actions, first: int, acting: Ints) -> tuple[Floats, _Owed]:
    """The last prices before that row, and what is owed on them, for the columns that trade or act later."""
    owed: _Owed = {}
    if not first:
        return np.full(prices.shape[1], np.nan), owed
    last, needed = prices[first - 1].copy(), np.any(~np.isnan(prices[first:]), axis=0)
    for column in np.union1d(
        np.flatnonzero(needed & np.isnan(last)), acting[np.isnan(last[acting])]
    ).tolist():
        if len(bars := np.flatnonzero(~np.isnan(prices[:first, column]))):
            last[column] = prices[bars[-1], column]
            for row, action in actions.of_column(column):
                if bars[-1] < row < first:
                    _owe(owed, action, prices[row])
    return last, owed


def _owe(owed: _Owed, action: Action, prices: Floats) -> None:
    shares, cash = owed.get(action.column, (1.0, 0.0))
    if action.kind == "split":
        owed[action.column] = (shares * action.value, cash)
    elif action.kind not in ENDINGS:
        owed[action.column] = (shares, cash + shares * payout(action, prices))


def paid_in_shares(action: Action, prices: Floats) -> int | None:
    """The security that the action pays in, if that has a price to book it at."""
    return None if action.other is None or isnan(prices[action.other]) else action.other


def payout(action: Action, prices: Floats) -> float:
    """What one share receives, valued at those prices."""
    other = paid_in_shares(action, prices)
    if other is None:
        return action.value
    cash = 0.0 if action.kind == "spinoff" else action.value  # a spin-off's cash stands in for its shares
    return cash + action.ratio * float(prices[other])


def final_value(action: Action, last_price: float, prices: Floats) -> float:
    """What one share of a security that ends is worth: its last price, where the terms cannot be valued."""
    if action.kind == "delist":
        return last_price * (1 + action.value)
    if action.ratio and paid_in_shares(action, prices) is None:
        return last_price
    return payout(action, prices) or last_price
