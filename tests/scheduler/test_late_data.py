"""Data that stops or comes late gives the right books, and the same ones live and in a replay."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import bars, market_of, random_closes, store, wide
from tests.replays import FREE, events, trade, weights_file
from tests.scheduler.desks import assert_books_tie, assert_same_books, books, step

NAN = np.nan


def holder(workspace, close, weight=0.5, **options):
    """Opens a live account that buys A at the first close, and returns its options."""
    file = weights_file(workspace, close, {0: {"A": weight}})
    options |= FREE | {
        "cash": 10_000,
        "start": close.index[0],
        "fill": "same-close",
        "settings": {"file": file},
    }
    paperdesk.create_account("live", "weights", "test", **options)
    return options


def assert_as_replayed(strategy, **options):
    paperdesk.backtest(strategy, "test", "replay", **options)
    assert_same_books(books(), books("replay"))
    assert_books_tie(books())
    assert paperdesk.verify("live").empty


def last_day():
    return pd.Timestamp(books().account["last_day"])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("after", "happened", "worth"),
    [
        (20, [], 20),
        (NAN, [(22, "A", "takeover", {"value": 150})], 150),
        (NAN, [(22, "A", "delist", {"value": -0.3})], 70),
        (9, [(18, "A", "split", {"value": 2}), (19, "A", "dividend", {"value": 1})], 20),
        (NAN, [(5, "A", "split", {"value": 2}), (22, "A", "takeover", {"other": "B", "ratio": 7})], 140),
    ],
)
def test_the_difference_is_taken_after_a_long_halt(workspace, broker, side, after, happened, worth):
    close = wide({"A": [100, 100, *[NAN] * 20, after, after], "B": [10] * 24})
    tables = {"events": events(close, *happened)} if happened else {}
    store(workspace, close, basis="raw", fields={"volume": close * 0 + 1e6}, **tables)
    options = holder(workspace, close, side * 0.5, broker=broker, trust_bars=True)
    step(*close.index[[17, 22, 23]])
    assert books().days["equity"].tolist() == [10_000] * 22 + [10_000 + side * 50 * (worth - 100)] * 2
    assert_as_replayed("weights", **options)
    assert f"changed the PnL by {side * 50 * (worth - 100):,}: A" in paperdesk.pnl("live")["warning"]


@pytest.mark.parametrize(("silent", "equity"), [(240, 9_500), (455, 10_000)])
def test_a_bar_more_than_a_year_later_books_nothing(workspace, silent, equity):
    close = wide({"A": [100, *[NAN] * silent, 90], "B": [10] * (silent + 2)})
    store(workspace, close)
    assert trade(workspace, close, {0: {"A": 0.5}}, fill="same-close").days["equity"].iloc[-1] == equity


@pytest.mark.parametrize(("level", "split_on"), [(0.5, None), (1, 2), (1, 5)])
def test_late_news_of_a_presumed_delisting_survives_a_restart(workspace, level, split_on):
    close = wide({"A": [100, 100, *[NAN] * 6, 45, 45], "B": [10] * 10})
    store(workspace, close[:7], basis="raw")
    holder(workspace, close, delist_after=3)
    step(close.index[6])
    close.iloc[:2, 0] *= level
    late = {"events": events(close, (split_on, "A", "split", {"value": 2}))} if split_on else {}
    store(workspace, close, basis="raw", **late)
    step(*close.index[7:])
    assert books().days["equity"].tolist() == [10_000] * 8 + [9_500] * 2
    assert_books_tie(books())


def test_a_takeover_learned_after_the_presumed_delisting_pays_its_terms(workspace):
    close = wide({"A": [100, 100, *[NAN] * 7], "B": [10] * 9})
    store(workspace, close, basis="raw")
    holder(workspace, close, delist_after=3)
    step(close.index[6])
    store(workspace, close[:1], basis="raw", events=events(close, (2, "A", "takeover", {"value": 150})))
    step(*close.index[7:])
    assert books().days["equity"].tolist() == [10_000] * 7 + [12_500] * 2


def test_a_cash_account_that_spent_the_proceeds_decides_again(workspace):
    close = wide({"A": [100, *[NAN] * 5, 80, 80], "B": [10] * 8})
    store(workspace, close)
    done = trade(workspace, close, {0: {"A": 0.5}, 4: {"B": 1}}, fill="same-close", delist_after=3)
    assert done.days[["equity", "cash"]].values.tolist()[5:] == [[10_000, 0], [9_000, 0], [9_000, 0]]


def stopped(stocks=30, days=40, since=10, until=None):
    close = random_closes(days, stocks)
    close.iloc[since:until, 1:] = NAN
    return close


@pytest.mark.parametrize("stocks", [4, 30])
def test_a_backtest_ends_where_its_universe_does(workspace, broker, stocks):
    store(workspace, close := stopped(stocks))
    paperdesk.backtest("equal-weight", "test", "live", broker=broker)
    assert last_day() == close.index[9]
    assert f"ends on {close.index[9]:%F}" in paperdesk.pnl("live")["warning"]
    paperdesk.backtest("equal-weight", "test", "longer", end=close.index[-1], broker=broker)
    assert books("longer").positions.groupby("date").size().eq(stocks).all()
    assert books("longer").decisions.equals(books().decisions)


def test_a_universe_that_stops_over_a_few_days_has_stopped(workspace):
    close = random_closes(40, 30)
    for n in range(1, 30):
        close.iloc[10 + n // 3 :, n] = NAN
    store(workspace, close)
    paperdesk.backtest("equal-weight", "test", "live")
    assert last_day() == close.index[14]


def test_a_live_account_waits_for_its_universe(workspace, broker):
    store(workspace, close := stopped())
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0], broker=broker)
    assert "Most of the universe stopped" in step(*close.index[[10, 11, 39]])["trouble"]
    assert last_day() == close.index[9]
    store(workspace, random_closes(40, 30)[10:])
    step(close.index[-1])
    assert_as_replayed("equal-weight", start=close.index[0], broker=broker)


def test_the_days_of_a_stop_do_not_count_towards_a_delisting(workspace):
    close = stopped(days=50, until=30)
    close.iloc[30:, 1] = NAN
    store(workspace, close)
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0])
    step(*close.index[[20, 30, 49]])
    assert books().orders.query("kind == 'delisting'")["date"].tolist() == [f"{close.index[44]:%F}"]
    assert_as_replayed("equal-weight", start=close.index[0])


def test_a_universe_that_really_shrinks_does_not_stall():
    slow = random_closes(310, 30)
    for n in range(1, 30):
        slow.iloc[10 * n :, n] = NAN
    declared = events(stopped(), *[(10, symbol, "delist", {}) for symbol in stopped().columns[1:]])
    for market in (market_of(slow), market_of(stopped(3)), market_of(stopped(), events=declared)):
        assert not len(market.stops)
    assert market_of(stopped(days=300)).stops.tolist() == [[9, 10, 262, False]]  # a year on


def test_whether_a_day_is_stopped_depends_on_no_later_day():
    def stopped_rows(close):
        return {row for _, first, stop, _ in market_of(close).stops.tolist() for row in range(first, stop)}

    random = np.random.default_rng(0)
    for _ in range(5):
        close = random_closes(60, 10)
        for first, length, spared in random.integers([1, 1, 1], [60, 25, 7], (3, 3)):
            close.iloc[first : first + length, spared:] = NAN
        whole = stopped_rows(close)
        for days in (15, 30, 45):
            assert stopped_rows(close[:days]) == {row for row in whole if row < days}


@pytest.mark.parametrize("first", [0, 3])
def test_a_live_account_waits_for_the_sessions_before_fridays(workspace, broker, first):
    close = random_closes(6, 3)  # Friday to Friday
    store(workspace, close.iloc[[0, 1, 5]])
    options = {"start": close.index[first], "broker": broker}
    paperdesk.create_account("live", "equal-weight", "test", **options)
    assert "2015-01-07, 2015-01-08. The account waits" in step(close.index[5])["trouble"]
    store(workspace, close[2:5])
    assert step(close.index[5])["days"] == 4 - max(first - 2, 0)
    assert_as_replayed("equal-weight", **options)


def test_data_with_holidays_of_its_own_waits_for_one_bar(workspace):
    close = random_closes(30, 3)
    store(workspace, close := close.drop(close.index[[3, 9, 15, 27]]))
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[-4])
    assert "after 1 more bar" in step(close.index[-2])["trouble"]
    assert step(close.index[-1])["days"] == 2


def test_an_unknown_closure_holds_an_account_up_for_five_bars(workspace):
    close = random_closes(9, 3)
    store(workspace, close := close.drop(close.index[2]))
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0])
    assert "after 1 more bar" in step(close.index[6])["trouble"]
    assert step(close.index[7])["days"] == 6
    assert_as_replayed("equal-weight", start=close.index[0])


@pytest.mark.parametrize("symbols", [["A"], ["A", "B"]])
@pytest.mark.parametrize(("kept", "level"), [(slice(6, 9), 1), (slice(6, 9), 0.5), (slice(0, 2), 1)])
def test_a_history_that_is_cut_short_and_restored_books_nothing(workspace, symbols, kept, level):
    close = wide({"A": [100, 104, 108, 110, 112, 116, *[120] * 5], "B": [10] * 11})
    dividend = close * 0
    dividend.iloc[3, 0] = 2
    rows = bars(close, dividend=dividend, split=close * 0 + 1).drop(columns="adj_close")
    paperdesk.import_data(rows[rows["date"] <= close.index[8]], name="test", basis="raw")
    holder(workspace, close)
    step(close.index[7])
    rows.loc[rows["symbol"] == "A", ["close", "dividend"]] *= level
    part = rows[rows["date"].isin(close.index[kept]) & rows["symbol"].isin(symbols)]
    notices = paperdesk.import_data(part, name="test", basis="raw", replace=True)["notices"]
    assert any("dropped the history" in notice for notice in notices) == (kept.start > 0)
    step(close.index[8])
    paperdesk.import_data(rows, name="test", basis="raw", replace=True)
    step(close.index[10])
    assert books().days["equity"].tolist()[7:] == [11_100] * 4
    assert books().days["dividends"].tolist() == [0, 0, 0, 100] + [0] * 7


@pytest.mark.parametrize("basis", ["raw", "adjusted"])
def test_a_corrected_first_close_books_nothing(workspace, basis):
    store(workspace, close := wide({"A": [100] * 5}), basis=basis)
    holder(workspace, close)
    step(close.index[2])
    store(workspace, close[:1] * 0.9, basis=basis)
    step(close.index[4])
    assert books().days["equity"].tolist() == [10_000] * 5
    assert books().events.empty


def rates(series, days, value):
    return pd.DataFrame({"series": series, "date": days, "known": days, "value": value})


def test_a_bill_rate_that_has_ended_gives_way_to_a_current_one(workspace):
    close = wide({"A": [100] * 300})
    ended, current = rates("dtb3", close.index[:20], 0.04), rates("rf_daily", close.index, 0.01 / 252)
    assert market_of(close, macro=pd.concat([ended, current])).macro.risk_free(
        close.index[[19, 24, 30, 299]].to_numpy().astype("M8[D]")
    ) == pytest.approx([0.04, 0.04, 0.01, 0.01])
    store(workspace, close, macro=ended)
    alone = trade(workspace, close, {0: {}})
    assert alone.days["bill_rate"][[19, 80, 85, 299]].tolist() == [0.04, 0.04, 0, 0]
    assert not alone.days["interest"][86:].any()
    assert "out of date by 2015-05-04" in paperdesk.pnl(alone.name)["warning"]
    assert "bill rate is out of date" in paperdesk.pnl(alone.name, start="2016-02-01")["warning"]


@pytest.mark.parametrize(("factor", "wrong"), [(3, ["close", "adj_close"]), (0.7, ["adj_close"])])
@pytest.mark.parametrize("since", [0, 28])
def test_a_file_that_corrects_the_latest_closes_is_no_new_base(workspace, factor, wrong, since):
    close = random_closes(40, 1)
    right = bars(close)
    spoilt = right[:34].copy()
    spoilt.loc[30:, wrong] *= factor
    paperdesk.import_data(spoilt, name="test")
    paperdesk.create_account("live", "buy-and-hold", "test", start=close.index[0], **FREE)
    step(close.index[33])
    paperdesk.import_data(right[since:], name="test")
    step(close.index[-1])
    assert books().events.empty
    assert books().days["equity"].iloc[-1] == pytest.approx(
        paperdesk.backtest("buy-and-hold", "test", **FREE).equity.iloc[-1]
    )
