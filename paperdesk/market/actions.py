"""Corporate actions, placed on the market's rows and columns."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import isnan

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.market.grid import Grid
from paperdesk.market.tickers import day_numbers

# The order within a day: a dividend is per share after that day's split.
_ORDER = ("split", "dividend", "spinoff", "takeover", "delist")
ENDINGS = ("takeover", "delist")


@dataclass(frozen=True)
class Action:
    kind: str
    column: int
    value: float  # as in the events table; 0 where it gave none
    other: int | None = None
    ratio: float = 0.0


def exact_ratio(ratio: float) -> Fraction:
    """The simple fraction that a vendor's rounded ratio stands for: 7.00000700001 is 7, 1.3333 is 4/3."""
    if ratio < 1:
        return 1 / exact_ratio(1 / ratio)
    simple = Fraction(ratio).limit_denominator(25)
    return simple if abs(simple / ratio - 1) < 2e-4 else Fraction(ratio).limit_denominator(10**6)


def actions_by_row(
    grid: Grid, events: pd.DataFrame, raw: bool, column: Callable[[str, int], int | None]
) -> dict[int, list[Action]]:
    found: dict[tuple[int, int, int, int], Action] = {}  # by row, day, kind and column
    row_days: list[int] = grid.dates.astype(np.intp).tolist()
    if raw:
        for kind, nothing in (("split", 1.0), ("dividend", 0.0)):
            panel = grid.panel(kind)
            for row, at in np.argwhere((panel > 0) & (panel != nothing)).tolist():
                found[row, row_days[row], _ORDER.index(kind), at] = Action(kind, at, float(panel[row, at]))

    # Adjusted prices already hold every distribution, and cannot be compared with a takeover's terms.
    events = events[events["kind"].isin(_ORDER if raw else ENDINGS)]
    days = day_numbers(events["date"])
    rows = grid.dates.astype(np.intp).searchsorted(days)
    for day, row, event in zip(
        days.tolist(), rows.tolist(), events.fillna({"value": 0, "ratio": 0}).itertuples(), strict=True
    ):
        if (own := column(event.symbol, day)) is None or row == len(grid.dates):
            continue
        other = column(event.other, day) if isinstance(event.other, str) and event.ratio else None
        action = Action(event.kind, own, event.value, other, event.ratio)
        if event.kind == "takeover" and not raw:
            action = Action("delist", own, 0.0)
        # It overrules the bar's own, but not another day's event that falls on the same bar.
        found.pop((row, row_days[row], _ORDER.index(event.kind), own), None)
        found[row, day, _ORDER.index(event.kind), own] = action

    by_row = defaultdict(list)
    for (row, _, _, own), action in sorted(found.items()):
        if action.kind == "split":
            action = Action("split", own, float(exact_ratio(action.value or 1)))
        if (action.kind, action.value) not in (("split", 1), ("dividend", 0)):
            by_row[row].append(action)
    return dict(by_row)


def total_returns(prices: Floats, actions: dict[int, list[Action]]) -> Floats:
    """Each bar's return since the one before, with what was paid out in between; NaN without a bar."""
    gains = np.full_like(prices, np.nan)
    last = prices[0].copy()
    owed: dict[int, tuple[float, float]] = {}  # shares and cash that one share has become since its last bar
    for row in range(1, len(prices)):
        today = prices[row]
        np.divide(today, last, out=gains[row])
        for action in actions.get(row, ()):
            shares, cash = owed.get(action.column, (1.0, 0.0))
            if action.kind == "split":
                owed[action.column] = (shares * action.value, cash)
            elif action.kind not in ENDINGS:
                owed[action.column] = (shares, cash + shares * payout(action, today))
        for own, (shares, cash) in list(owed.items()):
            if not isnan(today[own]):
                gains[row, own] = (shares * today[own] + cash) / last[own]
                del owed[own]
        np.copyto(last, today, where=today == today)
        for action in actions.get(row, ()):
            if action.kind in ENDINGS:
                own = action.column
                so_far = 1.0 if isnan(gains[row, own]) else gains[row, own]
                gains[row, own] = so_far * final_value(action, last[own], today) / last[own]
    gains -= 1
    return gains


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
