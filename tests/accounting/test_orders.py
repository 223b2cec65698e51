"""Small ledgers worked by hand: sizing, fills, costs and margin."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import paperdesk
from paperdesk import InputError
from tests.markets import store, wide
from tests.replays import FREE, Books, trade, weights_file

NAN = np.nan


@pytest.mark.parametrize(
    ("fill", "row", "price"), [("same-close", 0, 100), ("next-open", 1, 90), ("next-close", 1, 95)]
)
def test_each_timing_fills_the_shares_sized_at_the_decision(workspace, broker, fill, row, price):
    close = wide({"A": [100, 95, 99]})
    store(workspace, close, fields={"open": wide({"A": [101, 90, 97]})})
    books = trade(workspace, close, {0: {"A": 0.555}}, fill=fill, broker=broker)
    assert books.fills[["date", "quantity", "price"]].values.tolist() == [
        [f"{close.index[row]:%F}", 55, price]
    ]
    assert books.days["equity"].iloc[-1] == 10_000 + 55 * (99 - price)


def test_data_without_opens_fills_at_the_next_close_and_says_so(workspace):
    close = wide({"A": [100, 95]})
    store(workspace, close)
    books = trade(workspace, close, {0: {"A": 0.5}})
    assert (books.account["fill"], books.fills["price"].item()) == ("next-close", 95)


def test_an_open_of_zero_is_no_price(workspace, broker):
    close = wide({"A": [100, 95]})
    store(workspace, close, fields={"open": wide({"A": [100, 0]})})
    assert trade(workspace, close, {0: {"A": 0.5}}, broker=broker).fills["price"].item() == 95


@pytest.mark.parametrize(
    ("options", "fees"),
    [
        ({"cost": "2bps"}, [1.0, 2.0]),
        ({"cost": "0.004/share"}, [0.2, 0.4]),
        ({"cost": "0.004/share", "min_fee": 1}, [1.0, 1.0]),
        ({"cost": "2/share", "max_fee": 0.01}, [50.0, 100.0]),
    ],
)
def test_a_flip_is_one_fill_with_one_fee(workspace, broker, options, fees):
    close = wide({"A": [100, 100]})
    store(workspace, close, basis="raw")
    books = trade(
        workspace, close, {0: {"A": 0.505}, 1: {"A": -0.505}}, fill="same-close", broker=broker, **options
    )
    assert books.fills["quantity"].tolist() == [50, -100]
    assert books.fills["fee"].tolist() == approx(fees)
    assert books.days["equity"].iloc[-1] == approx(10_000 - sum(fees))


def test_slippage_moves_the_price_and_has_its_own_line(workspace, broker):
    close = wide({"A": [100, 100]})
    store(workspace, close)
    books = trade(
        workspace, close, {0: {"A": 0.5}, 1: {}}, fill="same-close", slippage="10bps", broker=broker
    )
    assert books.fills["price"].tolist() == approx([100.1, 99.9])
    assert books.days["slippage"].tolist() == approx([5, 5])
    assert books.days["price_pnl"].tolist() == approx([0, 0])


def test_a_cost_per_share_is_refused_on_adjusted_prices(workspace):
    close = wide({"A": [100, 100]})
    store(workspace, close)
    with pytest.raises(InputError, match="every later split"):
        trade(workspace, close, {0: {"A": 1}}, cost="0.004/share")


@pytest.mark.parametrize(
    ("weight", "interest", "borrow"), [(-0.5, 15_000 * 0.05, 5_000 * 0.02), (1.5, -5_000 * 0.06, 0)]
)
def test_interest_and_borrow_accrue_over_a_weekend(workspace, broker, weight, interest, borrow):
    close = wide({"A": [100, 100]})  # a Friday and a Monday
    day = pd.Timestamp("2014-12-31")
    store(
        workspace, close, macro=pd.DataFrame({"series": ["dtb3"], "date": day, "known": day, "value": 0.05})
    )
    options = {"fill": "same-close", "borrow": 0.02, "margin_spread": 0.01, "broker": broker}
    days = trade(workspace, close, {0: {"A": weight}}, **options).days
    assert days["interest"].tolist() == approx([0, interest * 3 / 365])
    assert days["borrow"].tolist() == approx([0, borrow * 3 / 365])


def test_a_full_target_shrinks_at_a_higher_open_and_says_why(workspace, broker):
    close = wide({"A": [100, 105]})
    store(workspace, close, fields={"open": wide({"A": [100, 105]})})
    books = trade(workspace, close, {0: {"A": 1}}, cost="2bps", broker=broker)
    order = books.orders.iloc[0]
    assert (order["quantity"], order["unfilled"], order["status"]) == (100, 5, "shrunk")
    assert "cash" in order["reason"]
    assert 0 <= books.days["cash"].iloc[-1] < 105


def test_minimum_fees_never_overdraw_a_cash_account(workspace):
    close = wide({symbol: [1, 1] for symbol in "ABCD"})
    store(workspace, close, basis="raw")
    books = trade(workspace, close, {0: dict.fromkeys("ABCD", 0.25)}, cash=100, cost="0.001/share", min_fee=5)
    assert books.fills["quantity"].tolist() == [20] * 4
    assert books.days["cash"].iloc[-1] == 0


def test_a_buy_listed_before_the_sale_that_funds_it_fills_whole(workspace, broker):
    close = wide({"A": [10] * 3, "Z": [10] * 3})
    store(workspace, close)
    books = trade(workspace, close, {0: {"Z": 1}, 1: {"A": 1}}, broker=broker)
    assert books.orders["status"].tolist() == ["filled"] * 3
    assert books.positions.iloc[-1][["symbol", "quantity"]].tolist() == ["A", 1000]


def test_two_decisions_before_one_fill_make_one_net_order(workspace, broker):
    close = wide({"A": [100, NAN, 100], "B": [1, 1, 1]})
    store(workspace, close)
    books = trade(workspace, close, {0: {"A": 0.8}, 1: {"A": 0.3}}, broker=broker)
    assert books.orders["status"].tolist() == ["replaced", "filled"]
    assert books.fills["quantity"].tolist() == [30]


@pytest.mark.parametrize(("squeezed", "cause"), [(170, "margin call"), (300, "ruin")])
def test_a_short_squeeze_ends_the_account(workspace, broker, squeezed, cause):
    close = wide({"A": [100, 100, squeezed, 10, 1]})
    store(workspace, close)
    books = trade(workspace, close, {0: {"A": -1}, 3: {"A": -1}}, broker=broker)
    assert books.account["status"] == "liquidated"
    assert books.account["reason"].startswith(cause)
    assert books.days["equity"].tolist() == [10_000, 10_000, 20_000 - 100 * squeezed]
    assert books.orders["kind"].tolist() == ["trade", "liquidation"]


def test_a_volume_cap_spreads_an_order_over_days(workspace, broker):
    close = wide({"A": [10] * 5})
    store(workspace, close, fields={"open": close, "volume": wide({"A": [9e9, 4000, 0, 4000, 4000]})})
    books = trade(workspace, close, {0: {"A": 1}}, max_volume=0.1, broker=broker)
    assert books.fills["quantity"].tolist() == [400, 400, 200]
    assert books.orders["status"].tolist() == ["filled"]


def test_a_target_that_rounds_to_nothing_is_recorded_unless_shares_are_fractional(workspace, broker):
    close = wide({"A": [40_000] * 3})
    store(workspace, close)
    whole = trade(workspace, close, {0: {"A": 0.5}}, broker=broker)
    assert whole.targets[["weight", "shares"]].values.tolist() == [[0.5, 0]]
    assert whole.orders.empty
    fractional = trade(workspace, close, {0: {"A": 0.5}, 1: {}}, fractional=True, broker=broker)
    assert fractional.fills["quantity"].tolist() == [0.125, -0.125]


def test_keep_leaves_shares_alone_while_the_rest_is_rebalanced(workspace):
    close = wide({"A": [10, 20], "B": [10, 10]})
    store(workspace, close)
    books = trade(workspace, close, {0: {"A": 0.5, "B": 0.5}, 1: {"A": "keep", "B": 0.1}}, fill="same-close")
    assert books.fills[["symbol", "quantity"]].values.tolist() == [["A", 500], ["B", 500], ["B", -350]]


def test_a_late_listing_changes_no_earlier_result(workspace, broker):
    close = wide({"B": [10, 11, 12, 13], "C": [7, 6, 8, 9]})
    weights = {row: {"B": 0.4, "C": -0.3} for row in range(4)}
    store(workspace, close)
    before = trade(workspace, close, weights, cost="2bps", broker=broker)
    store(workspace, wide({"A": [NAN, NAN, 5, 6]}))
    after = trade(workspace, close, weights, cost="2bps", broker=broker)
    pd.testing.assert_frame_equal(before.fills, after.fills, check_exact=True)
    assert before.days["equity"].tolist() == after.days["equity"].tolist()


def test_a_margin_call_leaves_a_halted_holding_unsold_for_good(workspace, broker):
    close = wide({"A": [100, 100, NAN, 500, 500], "B": [100, 100, 260, 260, 260]})
    store(workspace, close)
    settings = {"file": weights_file(workspace, close, {0: {"A": 0.5, "B": -0.5}})}
    options = FREE | {"start": close.index[0], "cash": 10_000, "broker": broker}
    paperdesk.create_account("live", "weights", "test", settings=settings, **options)
    assert paperdesk.run_once(close.index[3])["status"].item() == "liquidated"
    assert paperdesk.close_account("live")["status"].item() == "closed"
    paperdesk.run_once(close.index[4])
    books = Books("live", workspace)
    assert books.fills[["symbol", "quantity"]].values.tolist() == [["A", 50], ["B", -50], ["B", 50]]
    assert books.orders["status"].tolist()[2:] == ["cancelled", "filled"]
    assert books.days["equity"].tolist() == [10_000, 10_000, 2_000]
    assert paperdesk.verify("live").empty


def test_a_sales_fee_is_at_most_its_proceeds(workspace, broker):
    close = wide({"A": [100, 0.01, 0.01]})
    store(workspace, close)
    books = trade(
        workspace,
        close,
        {0: {"A": 1}, 1: {}},
        trust_bars=True,
        cash=1001.5,
        min_fee=1,
        fill="same-close",
        broker=broker,
    )
    assert books.fills["fee"].tolist() == approx([1, 0.1])
    assert (books.account["status"], books.days["equity"].iloc[-1]) == ("finished", approx(0.5))


def test_a_backtest_without_a_decision_is_refused(workspace):
    close = wide({"A": [100] * 4})
    store(workspace, close)
    with pytest.raises(InputError, match="no decision from 2015-01-02 to 2015-01-05"):
        trade(workspace, close, {3: {"A": 1}}, end=close.index[1])
    assert paperdesk.accounts().empty
