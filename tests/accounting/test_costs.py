"""Market impact, spreads and borrow rates by stock, and a user's own costs."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk import InputError
from tests.markets import store, wide
from tests.replays import Books, trade, weights_file

DAYS, ROW = 80, 70
BROKERS = pytest.mark.parametrize("broker", ["paper", "backtrader"])
STAMP_DUTY = """
import paperdesk

class Mine(paperdesk.Costs):
    def fee(self, quantity, price):
        return super().fee(quantity, price) + 0.005 * quantity * price * (quantity > 0)

    def slippage_rates(self, view):
        return 0.001 * (view.symbols == "B")
"""


def zigzag(step):
    return 100 * np.cumprod(1 + step * (-1) ** np.arange(DAYS))


@pytest.fixture
def close(workspace):
    """A moves 2% a day on $4 million, and B 1% on $1 million. C lists on the day of the decision."""
    close = wide({"A": zigzag(0.02), "B": zigzag(0.01), "C": [np.nan] * ROW + [50] * (DAYS - ROW)})
    volume = pd.Series({"A": 4e6, "B": 1e6, "C": 1e6}) / close
    volume.iloc[ROW + 1 :] *= 100  # which no fill on that day can have known
    store(workspace, close, fields={"open": close, "volume": volume})
    return close


def add_fields(close, **fields):
    table = pd.DataFrame(fields).rename_axis("symbol").reset_index()
    paperdesk.import_data(name="test", fields=table.assign(date=close.index[0], known=close.index[0]))


def moves(books):
    fills = books.fills.drop_duplicates("symbol").set_index("symbol")
    at_quotes = fills["quantity"] * fills["price"] - fills["slippage"]
    return fills["slippage"] / abs(at_quotes), abs(at_quotes)


@BROKERS
def test_impact_is_the_square_root_law_on_what_was_known(workspace, close, broker):
    weights = {ROW: {"A": 0.4, "B": -0.1, "C": 0.1}}
    books = trade(workspace, close, weights, cash=1e5, impact=0.5, broker=broker)
    move, value = moves(books)
    volatility = pd.Series({"A": 0.02, "B": 0.01, "C": 0.015})  # the young stock has the median
    np.testing.assert_allclose(move, 0.5 * volatility * np.sqrt(value / [4e6, 1e6, 1e6]), rtol=1e-9)
    assert books.days["slippage"].sum() == pytest.approx((move * value).sum())


def test_a_same_close_fill_does_not_know_its_own_day(workspace, close):
    books = trade(workspace, close, {ROW + 1: {"A": 0.4}}, cash=1e5, impact=1, fill="same-close")
    move, value = moves(books)
    assert move["A"] == pytest.approx(0.02 * np.sqrt(value["A"] / 4e6))


def test_buying_power_counts_impact(workspace, close):
    options = {"cash": 4e7, "impact": 1, "max_volume": None, "fill": "same-close", "end": close.index[ROW]}
    day = trade(workspace, close, {ROW: {"A": 1}}, **options).days.iloc[-1]
    assert day["slippage"] > 2e6
    assert 0 <= day["cash"] < 0.005 * 4e7
    day = trade(workspace, close, {ROW: {"A": 1, "B": -1}}, **options).days.iloc[-1]
    assert 1.95 < (day["long_value"] - day["short_value"]) / day["equity"] <= 2


def test_a_sale_of_any_size_brings_something(workspace, close):
    books = trade(workspace, close, {ROW: {"B": -0.1}}, cash=1e13, impact=1, max_volume=None)
    assert moves(books)[0]["B"] == pytest.approx(0.5)


@BROKERS
def test_spread_and_borrow_come_from_fields(workspace, close, broker):
    add_fields(close, spread={"A": 0.001, "B": 0.003}, lend={"A": 0.365})
    options = {"spread_field": "spread", "slippage": "1bps", "borrow_field": "lend", "borrow": 0.0365}
    books = trade(workspace, close, {ROW: {"A": -0.3, "B": -0.3, "C": 0.3}}, broker=broker, **options)
    np.testing.assert_allclose(moves(books)[0], [0.0006, 0.0016, 0.0011])
    held = books.positions.assign(value=lambda p: -p["quantity"] * p["price"])
    held = held.pivot(index="date", columns="symbol", values="value")[:-1]
    nights = np.diff(close.index[ROW + 1 :]).astype("m8[D]").astype(int)
    owed = held[["A", "B"]].mul(nights, axis=0).sum() * [0.001, 0.0001]
    assert books.days["borrow"].sum() == pytest.approx(owed.sum())
    by_symbol = paperdesk.pnl(books.name, by="symbol").set_index("symbol")
    np.testing.assert_allclose(by_symbol.loc[["A", "B"], "borrow"], owed)


@pytest.mark.parametrize("fill", ["next-open", "same-close"])
def test_the_strategy_sees_the_costs_that_the_book_charges(workspace, close, fill):
    add_fields(close, spread={"A": 0.001, "B": 0.003}, lend={"A": 0.2})
    seen = []

    class Watcher(paperdesk.Strategy):
        def decide(self, view, account):
            if view.row != ROW:
                return None
            seen.append(account.costs)
            return {"A": 0.3, "B": -0.2, "C": 0.1}

    options = {"impact": 1, "spread_field": "spread", "borrow_field": "lend", "cost": "0", "fill": fill}
    paperdesk.backtest(Watcher, "test", "seen", start=close.index[0], cash=1e5, **options)
    (move, value), costs = moves(Books("seen", workspace)), seen[-1]
    np.testing.assert_allclose(move * value, costs.linear * value + costs.impact * value**1.5)
    assert costs.borrow.tolist() == [0.2, 0.003, 0.003]
    paperdesk.backtest(Watcher, "test", start=close.index[0], cost="5bps", slippage="1bps", fill=fill)
    np.testing.assert_allclose(seen[-1], [[0.0006] * 3, [0] * 3, [0.003] * 3])


@BROKERS
def test_a_users_costs_are_stored_with_a_live_account(workspace, close, tmp_path, broker):
    (file := tmp_path / "my_costs.py").write_text(STAMP_DUTY)
    weights = {ROW: {"A": 0.3, "B": -0.2}, ROW + 2: {"A": 0.1}}
    options = {"cost_model": str(file), "impact": 1, "broker": broker, "start": close.index[ROW]}
    options |= {"cash": 1e5, "cost": "0", "borrow": 0.01, "fractional": False}
    replayed = trade(workspace, close, weights, **options)
    first, (move, value) = replayed.fills[:2], moves(replayed)
    np.testing.assert_allclose(first["fee"], first.eval("quantity * price") * [0.005, 0])
    assert move["B"] == pytest.approx(0.001 + 0.01 * np.sqrt(value["B"] / 1e6))

    settings = {"file": weights_file(workspace, close, weights)}
    paperdesk.create_account("live", "weights", "test", settings=settings, **options)
    file.write_text(STAMP_DUTY.replace("0.005", "0.05"))
    for day in close.index[ROW : ROW + 4]:
        assert paperdesk.run_once(day)["error"].isna().all()
    pd.testing.assert_frame_equal(Books("live", workspace).fills, replayed.fills, check_exact=True)
    assert str(file) in paperdesk.update_account("live")
    file.unlink()
    assert paperdesk.verify("live").empty
    assert paperdesk.verify(replayed.name).empty


def test_what_cannot_be_priced_is_refused(workspace, close, tmp_path):
    weights = {ROW: {"A": -0.3}}
    store(workspace, close, name="closes")
    with pytest.raises(InputError, match="no volume, so --impact"):
        trade(workspace, close, weights, data="closes", impact=1)
    add_fields(close, spread={"A": 5.0, "B": 3.0})
    with pytest.raises(InputError, match=r"sprad.*spread"):
        trade(workspace, close, weights, borrow_field="sprad")
    with pytest.raises(InputError, match=r"A has a 'spread' of 5 .* 10 bps"):
        trade(workspace, close, weights, spread_field="spread")
    with pytest.raises(InputError, match="names no cost model"):
        trade(workspace, close, weights, cost_model="mine")
    (file := tmp_path / "bad.py").write_text(STAMP_DUTY.replace("0.001", "-0.001"))
    with pytest.raises(InputError, match=r"Mine.slippage_rates gave B a cost of -0.001"):
        trade(workspace, close, weights, cost_model=str(file))
