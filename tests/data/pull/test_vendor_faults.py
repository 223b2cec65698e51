"""Vendors as they really behave: limits, passing errors, and events that their prices contradict."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.pull.job import Pull
from paperdesk.data.pull.update import refresh
from paperdesk.data.vendors import network
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from tests.data.pull.reading import assert_as_traded, pull, rows, waiting_after_refresh
from tests.standins import answers
from tests.standins.world import PRICES


def returns(dataset):
    market = Market(dataset.version(), trust_bars=True)
    return pd.DataFrame(market.panel("returns"), pd.DatetimeIndex(market.dates), market.securities)


@pytest.fixture
def waits(world, monkeypatch):
    """The seconds that a pull would sleep under the default settings."""
    slept = []
    monkeypatch.setattr(network.time, "sleep", slept.append)
    monkeypatch.delenv("PAPERDESK_RETRY_SECONDS")
    return slept


def test_yahoo_is_asked_once_a_symbol_at_a_pace_members_and_missing_symbols_first(world, waits):
    world.list("A")
    world.history.append(("A", "2020-01-02", "2021-03-01"))
    world.fail("yahoo", "SPY", "empty", times=1)
    pull(world, universe="sp500")
    assert [name for name, _ in world.asked("yahoo")] == ["AAA", "BBB", "BRK.B", "SPY", "A"]
    assert waits
    assert max(waits) <= 0.25
    world.requests.clear()
    pull(world)
    assert [name for name, _ in world.asked("yahoo")] == ["SPY", "AAA", "BBB", "BRK.B", "A"]


def test_a_long_rate_limit_is_waited_out(world, waits):
    world.limit_yahoo(budget=2, refusals=12)
    assert set(pull(world, universe="sp500")["status"]) == {"ok"}
    assert sum(waits) > 3600


def test_a_limit_that_never_lifts_leaves_a_pull_that_says_it_is_incomplete(world, us, waits, capsys):
    world.limit_yahoo(budget=2, refusals=np.inf)
    assert pull(world, universe="sp500").query("status == 'failed'").index.tolist() == ["BRK.B", "SPY"]
    assert "The pull is incomplete: BRK.B" in capsys.readouterr().err
    assert len(world.asked("yahoo")) == 2 + 14

    waits.clear()
    assert list(refresh(us, world.now).failed) == ["BRK.B", "SPY"]
    assert sum(waits) < 180  # the scheduler has other work


def test_a_pull_goes_on_from_where_it_was_interrupted(world, us, workspace, monkeypatch):
    answer = answers.yahoo

    def interrupt_at_spy(world, ticker, query):
        if ticker == "SPY":
            raise KeyboardInterrupt
        return answer(world, ticker, query)

    world.split("AAA", "2021-03-01", 2)
    monkeypatch.setattr(answers, "yahoo", interrupt_at_spy)
    with pytest.raises(KeyboardInterrupt):
        pull(world, universe="sp500")
    monkeypatch.setattr(answers, "yahoo", answer)
    world.requests.clear()
    assert set(pull(world, universe="sp500")["status"]) == {"ok"}
    assert [name for name, _ in world.asked("yahoo")] == ["SPY"]
    assert_as_traded(us, world, "AAA", "2021-06-01")
    assert not list(workspace.datasets.glob("*.pull"))


@pytest.mark.parametrize(("errors", "status"), [(1, "ok"), (7, "ok"), (10, "failed")])
def test_a_500_is_no_word_on_whether_a_past_member_exists(world, us, errors, status):
    world.list("OLD")
    world.history.append(("OLD", "2020-01-02", "2021-03-01"))
    world.fail("yahoo", "OLD", times=errors)
    assert pull(world, universe="sp500").loc["OLD", "status"] == status
    pull(world)
    assert_as_traded(us, world, "OLD", "2021-06-01")


def test_a_null_last_bar_fails_nothing_and_comes_later(world, us):
    truth = world.bars["AAA"].copy()
    world.bars["AAA"].loc["2021-06-01", [*PRICES, "volume"]] = np.nan
    assert pull(world, symbols=["AAA"]).loc["AAA", ["status", "last"]].tolist() == [
        "ok",
        pd.Timestamp("2021-05-28"),
    ]
    world.bars["AAA"] = truth
    refresh(us, world.now)
    assert_as_traded(us, world, "AAA", "2021-06-01")


@pytest.mark.parametrize(
    ("dividend", "gain", "paid"), [(20.1, 20, 20.1), (0.1, 20, 20.1), (10, 10, 20), (1.1, 1, 1.1)]
)
def test_a_capital_gain_is_counted_once(world, us, dividend, gain, paid):
    world.bars["AAA"][PRICES] = 100.0
    world.rescale("AAA", 1 - paid / 100, "2021-03-01")
    world.dividend("AAA", "2021-03-01", dividend)
    world.gains["AAA"]["2021-03-01"], world.meta["AAA"]["instrumentType"] = gain, "MUTUALFUND"
    pull(world, symbols=["AAA"])
    assert rows(us, "bars")["dividend"].sum() == pytest.approx(paid)


def test_a_real_fall_on_the_day_of_a_small_split_is_kept(world, us):
    world.bars["AAA"][PRICES] = 100.0
    world.split("AAA", "2021-05-20", 1.21)
    world.rescale("AAA", 0.89, "2021-05-20")
    pull(world, symbols=["AAA"])
    assert returns(us).loc["2021-05-20", "AAA"] == pytest.approx(-0.11, abs=1e-3)


@pytest.mark.parametrize("ratio", [5, 1.25, 0.1])
def test_a_split_that_yahoo_only_listed_is_applied(world, us, ratio):
    world.dividend("AAA", "2021-05-10", 0.5)
    world.split("AAA", "2021-05-20", ratio)
    world.unapplied.add("AAA")
    assert "applied the split of 2021-05-20" in pull(world, symbols=["AAA"]).loc["AAA", "detail"]
    world.unapplied.clear()  # Yahoo's own repair is no revision
    assert pull(world).loc["AAA", "revised"] == 0
    assert_as_traded(us, world, "AAA", "2021-06-01")


@pytest.mark.parametrize(
    ("file", "calendar", "now", "truth"),
    [
        ("JENYX-1d-cg-double-count.csv", "XNYS", "2025-11-14", {"2025-11-13": (43.38 + 16.88) / 60.71 - 1}),
        (
            "4063-T-1d-bad-stock-split.csv",
            "XTKS",
            "2023-04-14",
            {"2023-03-29": 4206 * 5 / 20710 - 1, "2023-03-30": (4161 + 55) / 4206 - 1},
        ),
    ],
)
def test_yahoos_real_faults_give_the_true_returns(world, us, shared, monkeypatch, file, calendar, now, truth):
    table = pd.read_csv(shared / "yahoo-faults" / file).sort_values("Date")
    table.index = [int(pd.Timestamp(day).timestamp()) + 9 * 3600 for day in table["Date"]]

    def events(column, key, **more):
        given = table[column][table[column] > 0] if column in table else {}
        return {str(t): {"date": t, key: value, **more} for t, value in given.items()}

    zone = {"XNYS": "America/New_York", "XTKS": "Asia/Tokyo"}[calendar]
    chart = {
        "meta": {"currency": "USD", "instrumentType": "MUTUALFUND", "exchangeTimezoneName": zone},
        "timestamp": table.index.tolist(),
        "events": {
            "dividends": events("Dividends", "amount"),
            "capitalGains": events("Capital Gains", "amount"),
            "splits": events("Stock Splits", "numerator", denominator=1),
        },
        "indicators": {"quote": [{name: table[name.title()].tolist() for name in [*PRICES, "volume"]}]},
    }
    monkeypatch.setattr(answers, "yahoo", lambda *_: (200, {"chart": {"result": [chart], "error": None}}))
    world.go_to(f"{now} 17:00")
    pull(world, symbols=["REAL"], calendar=calendar)
    found = returns(us)["REAL"]
    assert {day: found[day] for day in truth} == pytest.approx(truth, abs=1e-5)
    assert found.abs().max() < 0.1


def test_pence_become_pounds_and_currencies_do_not_mix(world, us):
    world.list("VOD.L")
    world.dividend("VOD.L", "2021-03-01", 4.0)
    world.meta["VOD.L"]["currency"] = "GBp"
    world.meta["BBB"]["currency"] = "GBP"
    pull(world, symbols=["VOD.L", "BBB"], calendar="XLON")
    world.bars["VOD.L"][[*PRICES, "dividend"]] /= 100
    assert_as_traded(us, world, "VOD.L", "2021-06-01")
    assert_as_traded(us, world, "BBB", "2021-06-01")
    assert pull(world, symbols=["AAA"]).loc["AAA", "detail"] == "it is quoted in USD, and the data set in GBP"
    assert rows(us, "bars", "AAA").empty


@pytest.mark.parametrize(("field", "value"), [("split", 4.0), ("split", 0.1), ("dividend", 150.0)])
def test_an_event_that_the_price_never_shows_is_left_out(world, us, source, field, value):
    truth = world.bars["AAA"].copy()
    world.bars["AAA"].loc["2021-05-03", field] = value  # the next pull's first day, too
    assert (
        f"left out the {field} of 2021-05-03"
        in pull(world, symbols=["AAA"], source=source).loc["AAA", "detail"]
    )
    assert pull(world).loc["AAA", ["status", "revised"]].tolist() == ["ok", 0]
    world.bars["AAA"] = truth
    assert_as_traded(us, world, "AAA", "2021-06-01")


DAY = "2021-05-20"


def reverse_split_on_a_fall(world):
    world.split("AAA", DAY, 0.5)
    world.rescale("AAA", 0.6, DAY)
    return -0.4, 0.2


def dividend_on_a_rise(world):
    world.dividend("AAA", DAY, 25.0)
    world.rescale("AAA", 1.03, DAY)
    return 0.28, 0.03


def doubling_after_a_reverse_split(world):
    world.split("AAA", "2021-05-17", 0.5)
    world.rescale("AAA", 2, DAY)
    return 1.0, 0.0


def crash_on_heavy_volume_after_a_split(world):
    world.split("AAA", "2021-05-17", 2)
    world.rescale("AAA", 0.5, DAY)
    world.bars["AAA"].loc[DAY, "volume"] *= 30
    return -0.5, 0.0


MOVES = [
    (reverse_split_on_a_fall, "yahoo"),
    (reverse_split_on_a_fall, "alpaca"),
    (dividend_on_a_rise, "yahoo"),
    (doubling_after_a_reverse_split, "yahoo"),
    (crash_on_heavy_volume_after_a_split, "yahoo"),
]


@pytest.mark.parametrize("answer", ["real", "mend"])
@pytest.mark.parametrize(("move", "vendor"), MOVES)
def test_a_move_that_may_be_real_waits_until_it_is_settled(world, us, move, vendor, answer):
    world.bars["AAA"][PRICES] = 100.0
    expected = dict(zip(["real", "mend"], move(world), strict=True))[answer]
    for _ in range(2):
        found = pull(world, symbols=["AAA"], source=vendor).loc["AAA"]
        assert found["status"] == "unsettled"
        assert f"`paperdesk data settle us AAA {DAY} --{answer}`" in found["detail"]
        assert not (rows(us, "bars")["date"] >= DAY).any()
    paperdesk.settle_jump("us", "aaa", DAY, **{answer: True})
    assert pull(world, full=True).loc["AAA", ["status", "added", "revised"]].tolist() == ["ok", 0, 0]
    gains = returns(us)["AAA"].dropna()
    assert gains.pop(pd.Timestamp(DAY)) == pytest.approx(expected)
    assert gains.abs().max() < 1e-6
    assert gains.index[-1] == pd.Timestamp("2021-06-01")
    if answer == "real":
        assert_as_traded(us, world, "AAA", "2021-06-01")


def test_a_doubted_move_stops_a_backtest_and_is_not_accepted_in_passing(world, us):
    world.bars["AAA"][PRICES] = 100.0
    doubling_after_a_reverse_split(world)
    pull(world, symbols=["AAA", "BBB"])
    result = paperdesk.backtest("equal-weight", data="us")
    assert result.fills.empty
    assert f"data settle us AAA {DAY} --real" in result.summary()["warning"]
    assert paperdesk.check_data("us").query("check == 'unsettled'")["symbol"].tolist() == ["AAA"]
    for wrong in (
        lambda: paperdesk.accept_data("us"),
        lambda: paperdesk.settle_jump("us", "AAA", DAY, split=2),
    ):
        with pytest.raises(InputError, match=f"data settle us AAA {DAY} --mend"):
            wrong()
    with pytest.raises(InputError, match="No pull has held back"):
        paperdesk.settle_jump("us", "BBB", DAY, mend=True)


@pytest.mark.parametrize("is_real", [True, False])
def test_stored_bars_tell_a_doubling_from_a_split_that_was_only_listed(world, us, is_real):
    world.go_to("2021-05-14 17:00")
    world.bars["AAA"][PRICES] = 100.0
    pull(world, symbols=["AAA"])
    if is_real:
        doubling_after_a_reverse_split(world)
    else:
        world.split("AAA", DAY, 0.5)
        world.unapplied.add("AAA")
    world.go_to("2021-06-01 17:00")
    assert waiting_after_refresh(us, world.now) == []
    assert returns(us).loc[DAY, "AAA"] == pytest.approx(float(is_real))


def test_alpacas_kept_answers_keep_their_events(world, us, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    world.take_over("BBB", "2021-04-01", 130.0)
    with monkeypatch.context() as patch:
        patch.setattr(Pull, "_publish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            pull(world, symbols=["AAA", "BBB"], source="alpaca")
    world.fail("alpaca")
    assert set(pull(world, symbols=["AAA", "BBB"], source="alpaca")["status"]) == {"ok"}
    assert rows(us, "events")[["date", "value"]].to_numpy().tolist() == [[pd.Timestamp("2021-04-01"), 130.0]]


def test_a_misdated_split_moves_to_its_day(world, us):
    world.split("AAA", "2021-03-01", 3)
    truth = world.bars["AAA"].copy()
    world.bars["AAA"]["split"] = truth["split"].shift(2, fill_value=1.0)
    pull(world, symbols=["AAA"], source="alpaca")
    world.bars["AAA"] = truth
    assert_as_traded(us, world, "AAA", "2021-06-01")


@pytest.mark.parametrize(("rate", "ratio"), [(0.05, 1.05), (1.04113, 1.04113), (1, 2), (2, 3), (2, 2)])
def test_alpacas_stock_dividend_is_read_as_the_price_shows_it(world, us, rate, ratio):
    world.rescale("AAA", 1 / ratio, "2021-03-01")
    days = dict.fromkeys(["ex_date", "process_date"], "2021-03-01")
    world.actions["stock_dividends"].append({"symbol": "AAA", "rate": rate, **days})
    pull(world, symbols=["AAA"], source="alpaca")
    assert rows(us, "bars")["split"].prod() == pytest.approx(ratio)


def test_alpacas_false_deal_terms_make_no_return(world, us):
    world.list("KID", "2021-03-01")
    terms = {"source_symbol": "AAA", "source_rate": 1, "new_symbol": "KID", "new_rate": 3}
    world.actions["spin_offs"].append(terms | dict.fromkeys(["ex_date", "process_date"], "2021-03-01"))
    world.take_over("BBB", "2021-04-01", 10_000.0)
    result = pull(world, symbols=["AAA", "BBB"], source="alpaca")
    assert "left out the spin-off" in result.loc["AAA", "detail"]
    assert returns(us).abs().max().max() < 0.1
