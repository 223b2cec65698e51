"""The default rules on shares, volume and gross exposure."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.errors import InputError
from tests.markets import random_closes, store, wide
from tests.replays import FREE, trade

NAN = np.nan


def warnings(books):
    return " ".join(paperdesk.account(books.name).warnings)


def test_the_level_of_an_adjusted_price_changes_no_result(workspace, broker):
    close = wide({"A": [100, 100, 100], "B": [70, 70, 56]})
    store(workspace, close)
    store(workspace, close * [1, 10_000], "scaled")
    for data in ("test", "scaled"):
        account = paperdesk.backtest("buy-and-hold", data, broker=broker, **FREE)
        assert account.summary()["total_return"] == pytest.approx(-0.1, abs=1e-6)
        assert account.record.settings["fractional"] is True


def test_raw_prices_trade_whole_shares_unless_told(workspace):
    close = wide({"A": [30] * 2})
    store(workspace, close, basis="raw")
    books = trade(workspace, close, {0: {"A": 1}}, fractional=None)
    assert books.fills["quantity"].tolist() == [333]
    assert paperdesk.account(books.name).record.settings["fractional"] is False
    assert trade(workspace, close, {0: {"A": 1}}, fractional=True).fills["quantity"].tolist() == [333.333333]


def test_a_security_is_capped_from_the_day_that_it_first_shows_volume(workspace, broker):
    close = wide({"A": [10] * 7, "INDEX": [10] * 7})
    volume = wide({"A": [0, NAN, 2000, 0, NAN, 1000, 9000], "INDEX": [0, 0, 0, NAN, 0, 0, 0]})
    store(workspace, close, fields={"open": close, "volume": volume})
    weights = {0: {"A": 0.5, "INDEX": 0.5}, 1: {}}
    books = trade(workspace, close, weights, broker=broker)
    assert books.fills["quantity"].tolist() == [500, 500, -200, -500, -100, -200]
    assert "orders worth 3,000 waited for volume (--max-volume): A." in warnings(books)
    lifted = trade(workspace, close, weights, broker=broker, max_volume="none")
    assert lifted.fills["quantity"].tolist() == [500, 500, -500, -500]
    assert not warnings(lifted)


def test_orders_of_the_last_day_are_no_news(workspace):
    close = wide({"A": [10] * 2})
    store(workspace, close, fields={"volume": close * 1e6})
    books = trade(workspace, close, {0: {"A": 1}, 1: {}})
    assert books.orders["status"].tolist() == ["filled", "open"]
    assert not warnings(books)


@pytest.mark.parametrize("cause", ["volume", "bar"])
@pytest.mark.parametrize("side", [1, -2])
def test_an_entry_waits_for_the_exit_that_pays_for_it(workspace, broker, cause, side):
    close = wide({"A": [10, 10, NAN if cause == "bar" else 10, 10, 10], "B": [10] * 5})
    volume = wide({"A": [1e9, 1e9, 4000, 1e9, 1e9], "B": [1e9] * 5})
    store(workspace, close, fields={"open": close, "volume": volume})
    books = trade(workspace, close, {0: {"A": side}, 1: {"B": side}}, broker=broker)
    bought = books.fills.query("symbol == 'B'")["quantity"].abs().tolist()
    assert bought == ([400, abs(side) * 1000 - 400] if cause == "volume" else [abs(side) * 1000])
    assert set(books.orders["status"]) == {"filled"}
    assert (books.days.eval("long_value - short_value") <= abs(side) * 10_000).all()


def test_a_liquidation_is_not_capped_and_says_so(workspace, broker):
    close = wide({"A": [100, 100, 170, 170]})
    store(workspace, close, fields={"volume": wide({"A": [1e4, 1e4, 100, 100]})})
    books = trade(workspace, close, {0: {"A": -1}}, broker=broker, trust_bars=True)
    assert books.fills["quantity"].tolist() == [-100, 100]
    assert "more of the day's volume than --max-volume" in warnings(books)


def test_a_cap_that_could_cap_nothing_is_refused(workspace):
    close = wide({"A": [10] * 2})
    store(workspace, close)
    with pytest.raises(InputError, match="has no volume"):
        trade(workspace, close, {0: {"A": 1}}, max_volume=0.05)


@pytest.mark.parametrize("fill", ["next-open", "same-close"])
def test_a_neutral_target_beyond_the_cap_keeps_its_shape(workspace, broker, fill):
    close = random_closes(40, 10)
    random = np.random.default_rng(0)
    store(workspace, close, fields={"open": close * random.normal(1, 0.003, close.shape)})
    weights = pd.DataFrame(random.normal(0, 0.05, close.shape).cumsum(axis=0), close.index, close.columns)
    weights = weights.sub(weights.mean(axis=1), axis=0)
    weights = weights.div(weights.abs().sum(axis=1), axis=0)
    options = FREE | {"fill": fill, "broker": broker}
    scaled = paperdesk.backtest(weights * 3.7, "test", **options)
    asked = paperdesk.backtest(weights * 2, "test", **options)
    assert scaled.equity.tolist() == pytest.approx(asked.equity.tolist())
    assert "Targets of 370.0% gross were scaled as a whole" in scaled.warnings[-1]
    assert len(asked.warnings) == (fill == "same-close")
    assert not scaled.orders["status"].isin(["shrunk", "rejected"]).any()
    shares = scaled.positions.pivot(index="date", columns="symbol", values="quantity")
    targets = scaled.targets.pivot(index="date", columns="symbol", values="shares")
    ratio = (shares / targets.shift(int(fill == "next-open"))).dropna()
    assert len(ratio) >= 39
    assert (ratio.max(axis=1) - ratio.min(axis=1)).max() < 1e-5


def test_a_gap_at_the_open_scales_the_holdings_with_the_orders(workspace, broker):
    close = wide({"A": [10, 10, 10], "B": [10, 10, 15]})
    store(workspace, close, fields={"open": close})
    books = trade(workspace, close, {0: {"A": 1}, 1: {"A": "keep", "B": -1}}, broker=broker)
    assert books.positions["quantity"].tolist() == [1000, 800, -800]  # 20,000 gross
    assert books.orders["status"].tolist() == ["filled", "replaced", "filled", "filled"]
    assert "scaled as a whole to 80.0%" in warnings(books)


def test_only_a_target_above_ten_times_equity_that_no_cap_allows_is_refused(workspace, broker):
    close = wide({"A": [10, 10], "B": [10, 10]})
    store(workspace, close)

    def bought(a, b, **options):
        books = trade(workspace, close, {0: {"A": a, "B": b}}, broker=broker, **options)
        return books.fills["quantity"].tolist()

    assert bought(7.5, -2.5) == [1500, -500]
    assert bought(10, 5, max_gross=15) == [10_000, 5000]
    for options in ({}, {"max_gross": 12}, {"max_position": 0.1}):
        with pytest.raises(InputError, match=r"15 times equity.*0.1 for 10%.*--max-gross 15"):
            bought(10, 5, **options)
