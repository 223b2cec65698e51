"""Random accidents in clean markets never give a wrong number in silence.

Set ACCIDENT_SEEDS for a longer run.
"""

import os
import re
from dataclasses import dataclass, field

import numpy as np
import pytest

import paperdesk
from paperdesk.errors import InputError
from tests.markets import store, wide
from tests.replays import Books, weights_file
from tests.scheduler.desks import assert_books_tie, assert_same_books, books

SEEDS = range(int(os.environ.get("ACCIDENT_SEEDS", "24")))
DAYS, CALM_DAYS, CASH = 44, 12, 100_000
# Of the starting cash, for each accident. An order that fills a few days late misses those days' moves.
DISTANCE = 0.01
PRICES = ("close", "open", "high", "low")


@dataclass
class Case:
    """A market, with what is traded on it and how."""

    basis: str
    panels: dict
    weights: dict
    options: dict
    accidents: list = field(default_factory=list)
    causes: list = field(default_factory=list)  # one of which an error must name
    crashed: str | None = None
    undecidable: bool = False  # whether an accident may be one that the manual lists among the rule's limits

    @property
    def close(self):
        return self.panels["close"]

    def scale(self, rows, symbol, factor, fields=PRICES):
        for name in self.panels.keys() & fields:
            self.panels[name].loc[self.close.index[rows], symbol] *= factor

    def store(self, workspace, name, rows=slice(None)):
        panels = {key: panel.iloc[rows] for key, panel in self.panels.items()}
        store(workspace, panels.pop("close"), name, self.basis, panels)


def clean_case(random):
    stocks = int(random.integers(4, 10))
    close = wide(random.uniform(20, 200, stocks) * np.cumprod(random.normal(1, 0.005, (DAYS, stocks)), 0))
    panels = {"close": close}
    if random.random() < 0.6:
        panels["open"] = close * random.normal(1, 0.003, close.shape)
    if random.random() < 0.5:
        panels |= {"high": close * 1.015, "low": close * 0.985}
    if random.random() < 0.5:
        panels["volume"] = close * 0 + random.integers(800_000, 1_200_000, close.shape)
    weights = random.uniform(0.5, 1, stocks) / stocks * random.choice([1, random.choice([-1, 1])], stocks)
    rows = range(0, DAYS, random.choice([1, 5, DAYS]))
    case = Case(
        random.choice(["raw", "adjusted"]),
        panels,
        {row: dict(zip(close, weights * random.uniform(0.9, 1, stocks), strict=True)) for row in rows},
        {
            "broker": random.choice(["paper", "backtrader"]),
            "fill": random.choice(["next-open", "next-close", "same-close"]),
        },
    )
    if case.basis == "raw":
        panels |= {"split": close * 0 + 1, "dividend": close * 0}
        for symbol in random.choice(close.columns, 2, replace=False):
            row, ratio = random.integers(2, DAYS), random.choice([2, 10, 0.25])
            panels["split"].loc[close.index[row], symbol] = ratio
            case.scale(slice(row, None), symbol, 1 / ratio)
            case.scale(slice(row, None), symbol, ratio, ["volume"])
            day = close.index[random.integers(2, DAYS)]
            panels["dividend"].loc[day, symbol] = close.loc[day, symbol] * 0.01
    if random.random() < 0.3:  # a real crash, which no accident may hide
        row, symbol = random.integers(CALM_DAYS, DAYS - 3), random.choice(close.columns)
        case.scale(slice(row, None), symbol, random.uniform(0.15, 0.45), [*PRICES, "dividend"])
        case.scale([row], symbol, 20, ["volume"])
        case.crashed = symbol
        case.weights = {0: case.weights[0]}  # else a decision that is a day late buys another amount
    return case


def wrong_close(case, random, row, symbol):
    factor = random.choice([100, 0.01, 1000, 10, 0.1, 3, 0.3, 0, -1])
    case.scale([row], symbol, factor, PRICES[: random.choice([1, 4])])
    case.undecidable |= factor in (3, 0.3) and row < CALM_DAYS


def wrong_closes(case, random, row, symbol):
    factor = random.choice([100, 0.01, 10, 0.1, 30])
    case.scale(slice(row, row + random.integers(2, 5)), symbol, factor, PRICES[: random.choice([1, 4])])
    case.causes.append(symbol)


def wrong_open(case, random, row, symbol):
    case.scale([row], symbol, random.choice([100, 0.01, 0.2, 0]), ["open"])


def change_of_units(case, random, row, symbol):
    factor = random.choice([100, 0.01, 10, 0.1, 1000])
    case.scale(slice(row, None), symbol, factor)
    case.undecidable |= factor == 0.1  # after a halt, that is a crash
    case.causes.append(symbol)


def halt(case, random, row, symbol):
    days = random.choice([1, 5, 20])
    if symbol == case.crashed:  # a presumed delisting ends in cash, so the account would miss a later crash
        days = min(days, 5)
    leave_out(case, slice(row, min(row + days, DAYS - 2)), [symbol])


def no_volume(case, random, row, symbol):
    case.scale(slice(row, row + 2), symbol, 0, ["volume"])


def universe_stops(case, random, row, symbol):
    leave_out(case, slice(row, random.choice([row + 1, row + 18, DAYS])), case.close.columns.drop(symbol))


def leave_out(case, rows, symbols):
    """A bar that carries an event stays, since nothing could make up for the event."""
    gone = case.close.isna()
    gone.loc[gone.index[rows], symbols] = True
    if case.basis == "raw":
        gone &= (case.panels["split"] == 1) & (case.panels["dividend"] == 0)
    case.panels["close"] = case.close.mask(gone)


ACCIDENTS = [
    wrong_close,
    wrong_close,
    wrong_closes,
    wrong_open,
    change_of_units,
    halt,
    no_volume,
    universe_stops,
]


def add_accidents(case, random):
    for accident in random.choice(ACCIDENTS, random.integers(1, 4)):
        row, symbol = int(random.integers(2, DAYS)), random.choice(case.close.columns)
        if accident is change_of_units and symbol == case.crashed:  # on one day, the two would cancel out
            accident = wrong_close
        accident(case, random, row, symbol)
        case.accidents.append((accident.__name__, row, symbol))


def options_of(case, workspace):
    settings = {"file": weights_file(workspace, case.close, case.weights)}
    return {"settings": settings, "start": case.close.index[0], "cash": CASH, **case.options}


def backtest(case, workspace, name, **options):
    case.store(workspace, name)
    paperdesk.backtest("weights", name, name, **options_of(case, workspace), **options)
    return Books(name, workspace)


def resting_on_jumps(name):
    said = re.search(r"(\S+) of the PnL rests on large jumps", paperdesk.pnl(name)["warning"] or "")
    return float(said[1].replace(",", "")) if said else 0


@pytest.mark.parametrize("seed", SEEDS)
def test_a_backtest_ends_near_the_clean_result_or_names_the_cause(workspace, seed):
    random = np.random.default_rng(seed)
    case = clean_case(random)
    clean = backtest(case, workspace, "clean", trust_bars=True).days.set_index("date")["equity"]
    add_accidents(case, random)
    try:
        account = backtest(case, workspace, "test")
    except InputError as error:
        account, refusal = None, str(error)
    if account is None:
        assert "paperdesk data settle" in refusal, case.accidents
        assert any(symbol in refusal for symbol in case.causes), case.accidents
        return
    last = account.days.iloc[-1]
    gap, distance = last["equity"] - clean[last["date"]], DISTANCE * CASH * len(case.accidents)
    if abs(gap) >= distance:  # a jump that nothing can disprove, for which the result must then account
        backtest(clean_case(np.random.default_rng(seed)), workspace, "screened")
        assert abs(gap - resting_on_jumps("test") + resting_on_jumps("screened")) < distance, case.accidents
        assert case.undecidable, case.accidents
    assert last["date"] == clean.index[-1] or "The backtest ends on" in paperdesk.pnl("test")["warning"]
    assert_books_tie(account)


@pytest.mark.parametrize("seed", SEEDS[::12])
def test_a_live_account_that_is_fed_day_by_day_equals_the_replay_or_waits(workspace, seed):
    random = np.random.default_rng(seed)
    case = clean_case(random)
    add_accidents(case, random)
    case.store(workspace, "test", [0])
    paperdesk.create_account("live", "weights", "test", **options_of(case, workspace))
    order, late = list(range(1, DAYS)), random.integers(0, DAYS - 4)
    order.insert(late, order.pop(late + 3))  # a day's file comes before the three that precede it
    for count, row in enumerate(order, 1):
        case.store(workspace, "test", [row])
        done = paperdesk.run_once(case.close.index[max(order[:count])]).iloc[0]
        assert done["error"] is None, case.accidents
    days = books().days["date"]
    if days.iloc[-1] < f"{case.close.last_valid_index():%F}":
        assert "have none" in done["trouble"], case.accidents
    assert paperdesk.verify("live").empty, case.accidents
    try:
        replayed = backtest(case, workspace, "whole", end=days.iloc[-1])
    except InputError:
        assert "unsettled" in set(books().alerts["kind"])
        return
    assert_same_books(books(), replayed)
