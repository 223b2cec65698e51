import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import random_closes, store, wide
from tests.replays import Books

NAN = np.nan


def run(workspace, strategy, name="account", options=None, **settings):
    paperdesk.backtest(strategy, "test", name, settings=settings, **(options or {}))
    return Books(name, workspace)


def legs(targets, day):
    chosen = targets[targets["date"] == f"{day:%F}"]
    return set(chosen.query("weight > 0")["security"]), set(chosen.query("weight < 0")["security"])


def test_buy_and_hold_trades_once_and_equal_weight_keeps_rebalancing(workspace):
    store(workspace, random_closes(30, 4))
    assert len(run(workspace, "buy-and-hold").fills) == 4
    rebalanced = run(workspace, "equal-weight", "other", {"fill": "same-close"})
    last = rebalanced.positions.tail(4)
    weights = last["quantity"] * last["price"] / rebalanced.days["equity"].iloc[-1]
    assert weights.tolist() == pytest.approx([0.25] * 4, abs=1e-3)


def test_reversal_buys_the_five_day_losers_from_its_first_possible_day(workspace):
    close = random_closes(20, 12)
    store(workspace, close)
    books = run(workspace, "reversal", top=3)
    assert books.account["start"] == f"{close.index[5]:%F}"
    for day, past in close.pct_change(5).dropna().iterrows():
        assert legs(books.targets, day) == (set(past.nsmallest(3).index), set(past.nlargest(3).index))


def test_momentum_ranks_at_month_ends_and_skips_the_last_month(workspace):
    close = random_closes(330, 10)
    store(workspace, close)
    books = run(workspace, "momentum", top=2)
    assert books.decisions["date"].tolist() == ["2016-01-29", "2016-02-29", "2016-03-31"]
    past = (close.shift(21) / close.shift(252)).loc["2016-02-29"]
    assert legs(books.targets, past.name) == (set(past.nlargest(2).index), set(past.nsmallest(2).index))


def test_scores_from_a_wide_file_are_ranked_and_a_weekend_row_counts_on_monday(workspace, tmp_path):
    store(workspace, wide({symbol: [10] * 3 for symbol in "ABCD"}))
    (tmp_path / "scores.csv").write_text("date,A,B,C,D,UNPRICED\n2015-01-03,1,4,,2,9\n")
    books = run(workspace, "scores", file=tmp_path / "scores.csv", top=1)
    assert books.targets[["date", "security", "weight"]].values.tolist() == [
        ["2015-01-05", "A", -0.5],
        ["2015-01-05", "B", 0.5],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [("2015-01-02,TYPO,1", "TYPO, which the data set lacks"), ("01/02/2015,A,1", "--set date_order=")],
)
def test_a_bad_weights_file_is_refused_with_its_cause(workspace, tmp_path, content, message):
    store(workspace, wide({"A": [10] * 3}))
    (tmp_path / "weights.csv").write_text(f"date,symbol,weight\n{content}\n")
    with pytest.raises(paperdesk.InputError, match=message):
        run(workspace, "weights", file=tmp_path / "weights.csv")


@pytest.mark.parametrize("strategy", ["buy-and-hold", "equal-weight", "reversal", "momentum"])
def test_changing_later_prices_changes_no_earlier_order(workspace, strategy):
    close = random_closes(340, 24)
    store(workspace, close)
    before = run(workspace, strategy).orders
    store(workspace, random_closes(340, 24, seed=1)[300:])
    after = run(workspace, strategy, "other").orders
    placed = ["date", "security", "quantity"]
    early = [orders[orders["date"] < f"{close.index[300]:%F}"][placed] for orders in (before, after)]
    assert len(early[0]) >= 20
    pd.testing.assert_frame_equal(*early, check_exact=True)


def test_monthly_bars_trade_like_daily_ones(workspace):
    close = random_closes(40, 6).set_axis(pd.date_range("2010-01-31", periods=40, freq="ME", name="date"))
    paperdesk.import_data(close, name="test")
    books = run(workspace, "momentum", top=1)
    assert len(books.decisions) == 28
    past = (close.shift(1) / close.shift(12)).iloc[20]
    assert legs(books.targets, past.name) == ({past.idxmax()}, {past.idxmin()})


def test_another_exchange_ends_its_months_on_its_own_days(workspace):
    days = pd.bdate_range("2019-12-02", "2020-01-10", name="date").difference(
        pd.to_datetime(["2019-12-31", "2020-01-01"])
    )
    paperdesk.import_data(
        random_closes(len(days), 2).set_axis(days.rename("date")), name="test", calendar="XTKS"
    )
    assert run(workspace, "equal-weight", schedule="monthly").decisions["date"].tolist() == ["2019-12-30"]


def test_momentums_months_are_months_where_every_day_trades(workspace):
    close = random_closes(70, 4).set_axis(pd.date_range("2020-01-01", periods=70, name="date"))
    paperdesk.import_data(close, name="test")
    assert run(workspace, "momentum", months=2, schedule="daily").decisions["date"].iloc[0] == "2020-03-01"


def test_weights_in_percent_without_a_sign_are_refused(workspace, tmp_path):
    store(workspace, random_closes(5, 2))
    (file := tmp_path / "weights.csv").write_text("date,S000,S001\n2015-01-05,60,40\n")
    with pytest.raises(paperdesk.InputError, match="100 times equity"):
        run(workspace, "weights", file=file)


def test_keep_is_read_from_parquet(workspace, tmp_path):
    store(workspace, wide({"A": [10, 20, 30]}))
    rows = {"date": ["2015-01-02", "2015-01-05"], "symbol": "A", "weight": ["0.25", "keep"]}
    pd.DataFrame(rows).to_parquet(tmp_path / "weights.parquet")
    assert run(workspace, "weights", file=tmp_path / "weights.parquet").fills["quantity"].tolist() == [25_000]
