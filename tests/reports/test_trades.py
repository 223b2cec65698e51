from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.accounting.round_trips import NOTHING_HELD, summarise
from paperdesk.reports.trades import trade_statistics
from paperdesk.store.ledger import Ledger
from paperdesk.store.migrating import upgrade
from tests.markets import random_closes, store, trading_days, wide
from tests.replays import weights_file
from tests.reports.books import FREE, busy_account, events, macro, trade
from tests.scheduler.desks import step

AMOUNTS = ["price_pnl", "dividends", "fees", "slippage", "borrow"]


@pytest.fixture(autouse=True)
def short_periods(monkeypatch):
    monkeypatch.setattr("paperdesk.store.totals._FILLS", 40)
    monkeypatch.setattr("paperdesk.store.totals._DAYS", 20)


def by_hand(account):
    """The trips and the average costs, an entry at a time from the account's first day."""
    whole, dates = account.between(), account.days.index
    with whole.read() as rows:
        positions = rows.frame("SELECT * FROM positions WHERE account_id = :id").fillna({"borrow_rate": 0})
    fills, happenings, held = (defaultdict(list) for _ in range(3))
    for by_date, table in ((fills, whole.fills), (happenings, whole.events), (held, positions)):
        for row in table.itertuples():
            by_date[row.date].append(row)
    trips, latest, shares, costs, eve = [], {}, defaultdict(float), defaultdict(float), None

    def add(security, side, **amounts):
        for name, amount in amounts.items():
            latest[security, side][name] += amount * (day >= dates[0])

    def move(security, quantity, price, fee=0.0, slippage=0.0):
        before = shares[security]
        for leg in (-before, quantity + before) if before * (before + quantity) < 0 else (quantity,):
            side = np.sign(shares[security] or leg)
            if not shares[security]:
                latest[security, side] = defaultdict(float, security=security, side=side, entry_date=day)
                trips.append(latest[security, side])
            costs[security] += leg * (price if leg * side > 0 else costs[security] / shares[security])
            shares[security] += leg
            part = leg / quantity
            add(security, side, price_pnl=-leg * price, fees=fee * part, slippage=slippage * part)
            latest[security, side]["exit_date"] = pd.NaT if shares[security] else day

    def book(event):
        if event.quantity and event.kind != "split":
            return move(event.security, event.quantity, -event.cash / event.quantity)
        shares[event.security] += event.quantity
        name = "dividends" if event.kind == "dividend" else "price_pnl"
        return add(event.security, np.sign(event.position), **{name: event.cash})

    for day, borrow in whole.days["borrow"][: dates[-1]].items():
        shorts = [row for row in held[eve] if row.quantity < 0]
        weights = [row.quantity * row.price * (row.borrow_rate or 1) for row in shorts]
        for row, weight in zip(shorts, weights, strict=True):
            add(row.security, -1, borrow=borrow * weight / sum(weights))
        for row in held[eve] * (day == dates[0]):
            add(row.security, np.sign(row.quantity), price_pnl=-row.quantity * row.price)
        at_close = [event for event in happenings[day] if event.note == "shares received"]
        at_close *= account.record.fill != "same-close" if at_close else 1
        for event in happenings[day]:
            if event not in at_close:
                book(event)
        for fill in fills[day]:
            move(
                fill.security,
                fill.quantity,
                fill.price - fill.slippage / fill.quantity,
                fill.fee,
                fill.slippage,
            )
        for event in at_close:
            book(event)
        eve = day
    for row in held[day]:
        add(row.security, np.sign(row.quantity), price_pnl=row.quantity * row.price)
    table = pd.DataFrame([dict.fromkeys(AMOUNTS, 0.0) | trip for trip in trips])
    table = table[~(table["exit_date"] < dates[0]) | table[AMOUNTS].any(axis=1)]
    table["side"] = table["side"].map({1: "long", -1: "short"})
    return table, {row.security: costs[row.security] / row.quantity for row in held[day]}


def assert_agrees(account):
    (expected, costs), found = by_hand(account), account.trades
    assert found["pnl"].sum() + account.days["interest"].sum() == pytest.approx(account.days["pnl"].sum())
    keys = ["security", "side", "entry_date", "exit_date"]
    found, expected = (table.sort_values(keys, ignore_index=True) for table in (found, expected))
    pd.testing.assert_frame_equal(
        found[keys + AMOUNTS], expected[keys + AMOUNTS], check_dtype=False, rtol=1e-9, atol=1e-6
    )
    held = paperdesk.positions(account).set_index("security")
    assert held["average_cost"].to_dict() == pytest.approx(costs)


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"fill": "next-open", "stop_loss": 0.02, "contribution": "5000/month"}),
        (1, {"fill": "same-close", "fractional": True}),
        (2, {"fill": "next-close"}),
    ],
)
def test_trips_are_those_of_a_plain_recomputation_over_any_dates(workspace, seed, options):
    whole = busy_account(workspace, seed, **options)
    with whole.read() as rows:
        stored = rows.frame("SELECT date FROM totals")["date"]
    assert len(stored) > 10
    dates = whole.equity.index
    ranges = np.sort(np.random.default_rng(seed).choice(dates, (2, 2)))
    on_the_totals = dates[dates.get_loc(stored[2]) + 1], stored[5]
    for start, end in [(None, None), on_the_totals, (dates[150], dates[150]), *ranges]:
        assert_agrees(whole.between(*(day and pd.Timestamp(day) for day in (start, end))))


def test_borrow_follows_each_stocks_rate(workspace):
    close = random_closes(30, 4)
    store(workspace, close, fields={"volume": close * 0 + 1e6})
    rates = pd.DataFrame({"symbol": close.columns[:3], "date": close.index[0], "lend": [0.5, 0.02, 0.1]})
    paperdesk.import_data(name="test", fields=rates.assign(known=rates["date"]))
    weights = close * 0 + np.random.default_rng(0).normal(0, 0.1, close.shape)
    account = paperdesk.backtest(weights, "test", start=close.index[2], borrow_field="lend", impact=1)
    assert_agrees(account)
    borrow = account.trades.groupby("symbol")["borrow"].sum()
    assert borrow["S000"] > 10 * borrow["S001"]


def test_figures_are_the_same_without_totals_and_with_those_of_a_migration(workspace):
    account = busy_account(workspace)

    def figures():
        later = account.between("2015-06-10", "2016-01-20")
        return account.trades, later.trades, later.pnl("symbol"), paperdesk.positions(later)

    written = figures()
    with Ledger.open(workspace) as ledger:
        dates = [day for (day,) in ledger.execute("SELECT date FROM totals")]
        ledger.execute("DELETE FROM totals")
        without = figures()
        upgrade(ledger.connection)
        assert [day for (day,) in ledger.execute("SELECT date FROM totals")] == dates
    for tables in (without, figures()):
        for table, expected in zip(tables, written, strict=True):
            pd.testing.assert_frame_equal(table, expected, rtol=1e-10)


@pytest.mark.parametrize("days", [1, 20])
def test_late_news_goes_to_the_trip_that_it_concerns(workspace, monkeypatch, days):
    monkeypatch.setattr("paperdesk.store.totals._DAYS", days)
    nan = np.nan
    close = wide(
        {
            "PAID": [100, 98, 98, 98, 98, 98],
            "SPLIT": [100, 50, 50, 50, 50, 50],
            "OLD": [100, nan, nan, nan, nan, nan],
            "NEW": [nan, 110, 110, 110, 120, 120],
        }
    )
    store(workspace, close[:4], basis="raw")
    weights = {0: {"PAID": 0.1, "SPLIT": 0.1, "OLD": 0.1}, 2: {"OLD": "keep"}}
    settings = {"file": weights_file(workspace, close, weights)}
    options = FREE | {"start": close.index[0], "settings": settings, "trust_bars": True}
    paperdesk.create_account("live", "weights", "test", **options)
    step(*close.index[2:4])
    news = events(
        (1, "PAID", "dividend", 2, None, None),
        (1, "SPLIT", "split", 2, None, None),
        (1, "OLD", "rename", None, "NEW", None),
    )
    store(workspace, close, basis="raw", events=news)
    step(close.index[-1])
    found = paperdesk.trades("live").set_index("symbol")
    assert found["pnl"].to_dict() == pytest.approx({"PAID": 0, "SPLIT": 0, "NEW": 200})
    assert found["status"].to_dict() == {"PAID": "closed", "SPLIT": "open", "NEW": "open"}
    assert set(found["entry_date"]) == {close.index[0]}
    assert found.loc["PAID", ["exit_date", "dividends"]].tolist() == [close.index[2], 20]
    assert paperdesk.trades("live", symbol="NEW")["pnl"].tolist() == [200]
    assert paperdesk.positions("live", symbol="NEW")["average_cost"].tolist() == [100]
    later = paperdesk.trades("live", start=close.index[4]).set_index("symbol")
    assert later["pnl"].to_dict() == pytest.approx({"PAID": 20, "SPLIT": 500, "NEW": 200})
    assert later.loc["PAID", ["entry_date", "exit_date", "quantity"]].isna().all()
    assert paperdesk.trades("live", start=close.index[5], symbol="NEW")["entry_date"].item() == close.index[0]


def test_a_presumed_delisting_takes_its_later_difference(workspace):
    store(workspace, wide({"A": [10, 11, *[np.nan] * 4, 12], "B": [1] * 7}))
    (trip,) = trade({0: {"A": 0.1}}, delist_after=2).trades.to_dict("records")
    assert [trip[name] for name in ("status", "exit_date", "exit_price", "pnl")] == [
        *("closed", trading_days(4)[3], 12, 200)
    ]


def test_a_flip_ends_one_trip_and_opens_another(workspace):
    store(workspace, wide({"A": [100, 110, 99]}))
    trade({0: {"A": 0.5}, 1: {"A": -0.5}}, cost="10bps")
    first, second = paperdesk.trades("a").to_dict("records")
    days = trading_days(3)
    assert [first[name] for name in ("side", "status", "entry_date", "exit_date")] == [
        "long",
        "closed",
        *days[:2],
    ]
    assert [second[name] for name in ("side", "status", "entry_date", "exit_date")] == [
        "short",
        "open",
        days[1],
        pd.NaT,
    ]
    assert (first["holding_days"], second["holding_days"]) == (
        (days[1] - days[0]).days,
        (days[2] - days[1]).days,
    )
    names = ("quantity", "entry_price", "exit_price", "pnl", "return")
    assert [first[name] for name in names] == pytest.approx([50, 100, 110, 489.5, 489.5 / 5000])
    assert [second[name] for name in names] == pytest.approx([-47, 110, 99, 511.83, 511.83 / 5170])


def test_adding_trimming_and_a_split_stay_in_one_trip(workspace):
    split = events((2, "A", "split", 2, None, None))
    store(workspace, wide({"A": [10, 20, 10, 15, 16]}), basis="raw", events=split)
    account = trade({0: {"A": 0.1}, 1: {"A": 4001 / 11_000}, 3: {"A": 1501 / 13_000}})
    names = ["quantity", "entry_price", "exit_price", "pnl"]
    # 400 shares at 7.50, of which 300 are sold at 15 and 100 are worth 16.
    assert account.trades[names].to_numpy().tolist() == [pytest.approx([400, 7.5, 15.25, 3100])]
    later = account.between(trading_days(4)[3]).trades
    assert later[names].to_numpy().tolist() == [pytest.approx([400, 10, 15.25, 2100])]
    assert later["entry_date"].tolist() == [trading_days(1)[0]]


def test_statistics_and_filters(workspace):
    store(workspace, wide({"A": [10, 13, 13, 12, 12], "B": [10, 10, 8, 8, 9]}))
    account = trade(
        {0: {"A": 0.1}, 1: {"B": -1001 / 10_300}, 2: {"A": 1301 / 10_500}, 3: {"B": 801 / 10_400}}
    )
    assert account.trades["pnl"].tolist() == pytest.approx([300, 200, -100, 100])
    figures = trade_statistics(account.trades)
    measures = [
        "closed_trades",
        "open_trades",
        "win_rate",
        "profit_factor",
        "average_win",
        "average_loss",
        "pnl",
    ]
    assert figures.loc[measures, "all"].tolist() == pytest.approx([3, 1, 2 / 3, 5, 250, -100, 500])
    assert figures.loc[measures, "short"].tolist() == pytest.approx(
        [1, 0, 1, np.nan, 200, np.nan, 200], nan_ok=True
    )
    tables = paperdesk.report("a").tables
    assert tables["trades"].set_index("measure").equals(figures)
    assert tables["best_trades"]["pnl"].tolist() == pytest.approx([300, 200, 100])
    assert tables["worst_trades"]["symbol"].tolist() == ["A"]
    assert paperdesk.trades("a", symbol="b")["pnl"].tolist() == pytest.approx([200, 100])
    latest = paperdesk.trades("a", last=1)
    assert (latest["status"].tolist(), latest.attrs["rows"]) == (["open"], 4)
    assert paperdesk.trades("a", symbol="C").empty
    assert paperdesk.trades("a", start="2030").empty


def test_interest_on_idle_cash_is_no_hit(workspace):
    bills = macro("dtb3", trading_days(1), [0.05])
    store(workspace, wide({"A": [10, 10, 10, 10, 9, 10, 9]}), macro=bills)
    account = trade({0: {"A": 0.0}, 3: {"A": 0.5}})
    assert account.summary()["hit_rate"] == pytest.approx(1 / 3)
    in_cash = account.between(None, trading_days(3)[2]).summary()
    assert in_cash["interest"] > 0
    assert np.isnan(in_cash["hit_rate"])
    assert paperdesk.report("a").tables["measures"].set_index("measure").loc["hit_rate", "account"] == 1 / 3


def test_a_decision_sums_up_its_targets_as_the_migration_does(workspace):
    store(workspace, wide({"A": [10, 20, 20], "B": [1e6] * 3, "C": [5] * 3, "LATE": [np.nan, np.nan, 1]}))
    trade({0: {"A": 0.5, "B": 0.1, "LATE": 0.2}, 1: {"A": "keep", "C": -0.25}})
    sql = "SELECT gross_weight, net_weight, rounded_to_zero, without_price FROM decisions"
    expected = [pytest.approx((0.8, 0.8, 1, 1)), pytest.approx((2 / 3 + 0.25, 2 / 3 - 0.25, 0, 0))]
    with Ledger.open(workspace) as ledger:
        assert list(map(tuple, ledger.execute(sql))) == expected
        ledger.connection.executescript(
            """DROP TABLE totals; UPDATE alembic_version SET version_num = '0013';
               ALTER TABLE decisions DROP gross_weight; ALTER TABLE decisions DROP net_weight;
               ALTER TABLE decisions DROP rounded_to_zero; ALTER TABLE decisions DROP without_price"""
        )
        upgrade(ledger.connection, "0014")
        assert list(map(tuple, ledger.execute(sql))) == expected


def test_trips_before_1970_have_their_dates(workspace):
    close = wide({"A": np.arange(10, 55), "B": np.arange(50, 95)}, "1969-11-17")
    store(workspace, close)
    weights = {"file": weights_file(workspace, close, {0: {"A": 0.5}, 2: {"B": 0.5}})}
    account = paperdesk.backtest("weights", "test", settings=weights, **FREE)
    assert account.trades["exit_date"].tolist() == [close.index[2], pd.NaT]
    assert account.trades["entry_date"].tolist() == close.index[[0, 2]].tolist()
    assert_agrees(account.between(close.index[1], close.index[25]))


def test_what_rounding_leaves_of_a_long_is_not_held_beside_a_short():
    quantity, free = np.array([0.1, 0.2, -0.3, -500]), np.zeros(4)
    fills = {"security": np.zeros(4, int), "day": np.arange(4), "quantity": quantity, "price": free + 1}
    fills |= {"fee": free, "slippage": free, "position": quantity.cumsum()}
    nothing = defaultdict(lambda: np.empty(0, int))
    assert summarise(NOTHING_HELD, fills, nothing, nothing)[1]["shares"].tolist() == [-500]
