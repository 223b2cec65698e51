"""Years of a daily long-short book, against an independent book-keeper."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.workspace import Workspace
from tests.markets import bars, random_closes
from tests.replays import PLAIN_RULES, Books

CASH = 10_000_000
TERMS = {"cash": CASH, "cost": "2bps", "borrow": 0} | PLAIN_RULES


@pytest.fixture(scope="module")
def panel(shared, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("reference"))
    paperdesk.import_data(shared / "us_daily.parquet", name="us", home=workspace)
    return workspace


@pytest.mark.parametrize(
    ("fill", "equity", "fills"),
    [
        ("same-close", 4_280_559.55, 72_181),
        ("next-open", 4_997_148.93, 72_182),
        ("next-close", 6_380_668.95, 72_192),
    ],
)
def test_final_equity_and_fills_on_real_prices(panel, shared, broker, fill, equity, fills):
    name, settings = f"{broker} {fill}", {"file": shared / "reference_weights.csv"}
    options = TERMS | {"start": "2014-01-01", "end": "2023-12-31", "fill": fill, "broker": broker}
    paperdesk.backtest("weights", "us", name, settings=settings, home=panel, **options)
    books = Books(name, panel)
    assert books.days["equity"].iloc[-1] == pytest.approx(equity, abs=0.01)
    assert (len(books.days), len(books.fills)) == (2516, fills)


def made_up_market(days=750, stocks=40):
    """Closes and opens with a few missing bars, and each day five longs and five shorts of 10%."""
    random = np.random.default_rng(1)
    closes = random_closes(days, stocks, seed=1).round(2)
    closes.iloc[1:] = closes.iloc[1:].mask(random.random((days - 1, stocks)) < 0.005)
    opens = (closes * random.normal(1, 0.005, closes.shape)).round(2)
    ranks = (closes * 0 + random.random(closes.shape)).rank(axis=1)
    weights = 0.1 * ranks.le(5) - 0.1 * ranks.gt(ranks.max(axis=1) - 5, axis=0)
    return closes, opens, weights


def keep_books(closes, opens, weights, fill):
    """The manual's rules in plain Python, a symbol at a time, sharing no code with Paperdesk."""
    cash, shares, marks, waiting = CASH, dict.fromkeys(closes, 0), {}, {}
    equities, fills = [], []

    def execute(day, prices):
        nonlocal cash
        for symbol in [symbol for symbol in waiting if symbol in prices]:
            quantity, price = waiting.pop(symbol), prices[symbol]
            cash -= quantity * price + abs(quantity) * price * 0.0002
            shares[symbol] += quantity
            fills.append((f"{day:%F}", symbol, quantity, price))

    def equity():
        return cash + sum(held * marks[symbol] for symbol, held in shares.items())

    for day in closes.index:
        today = closes.loc[day].dropna().to_dict()
        execute(day, opens.loc[day].dropna().to_dict() if fill == "next-open" else today)
        marks |= today
        wealth = equity()
        targets = {
            symbol: int(weight * wealth / marks[symbol]) for symbol, weight in weights.loc[day].items()
        }
        waiting = {
            symbol: target - shares[symbol] for symbol, target in targets.items() if target != shares[symbol]
        }
        if fill == "same-close":
            execute(day, today)
        equities.append(equity())
    return equities, sorted(fills)


@pytest.mark.parametrize("fill", ["same-close", "next-open", "next-close"])
def test_every_day_and_fill_on_made_up_prices(workspace, broker, fill):
    closes, opens, weights = made_up_market()
    paperdesk.import_data(bars(closes, open=opens), name="made-up")
    paperdesk.backtest(weights, "made-up", "replay", fill=fill, broker=broker, **TERMS)

    books, (equities, fills) = Books("replay", workspace), keep_books(closes, opens, weights, fill)
    assert books.days["equity"].tolist() == pytest.approx(equities, abs=0.005)
    columns = ["date", "symbol", "quantity", "price"]
    ours = books.fills[columns].sort_values(columns, ignore_index=True)
    pd.testing.assert_frame_equal(ours, pd.DataFrame(fills, columns=columns), check_dtype=False, rtol=1e-12)
    assert len(fills) > 10_000
