"""Accounts on prices that cannot be believed."""

import re
import shlex

import numpy as np
import pytest

import paperdesk
from paperdesk.errors import InputError
from paperdesk.reports.forecasts import forecasts_of
from paperdesk.store.ledger import Ledger
from tests.markets import random_closes, store, wide
from tests.replays import FREE, events, trade, weights_file
from tests.scheduler.desks import TINY, assert_books_tie, assert_same_books, books, step
from tests.standins import World, serving

CALM = [100.0] * 12


def stored(workspace, later, basis="adjusted", **more):
    close = wide({"A": CALM + later, "B": [50.0] * (12 + len(later))})
    store(workspace, close, basis=basis, **more)
    return close


def warning(account):
    return paperdesk.pnl(account.name)["warning"] or ""


def go_live(workspace, close, weights, **options):
    settings = {"file": weights_file(workspace, close, weights)}
    options = FREE | {"start": close.index[0], "cash": 10_000} | options
    paperdesk.create_account("live", "weights", "test", settings=settings, **options)


def commands(message):
    return [shlex.split(command)[1:] for command in re.findall(r"`(paperdesk data settle .*?)`", message)]


@pytest.mark.parametrize("spike", [[10_000], [10_000, 10_100], [1000] * 3])
def test_a_spike_does_not_liquidate_a_short(workspace, broker, spike):
    close = stored(workspace, [*spike, 102, 102])
    account = trade(workspace, close, {0: {"A": -0.2}}, broker=broker)
    assert account.days["equity"].tolist() == [10_000] * (12 + len(spike)) + [9960] * 2
    assert "A's bar of 2015-01-21" in warning(account)
    assert "data settle" not in warning(account)  # a split would spoil the bars that came back
    trusting = trade(workspace, close, {0: {"A": -0.2}}, broker=broker, trust_bars=True)
    assert trusting.account["status"] == "liquidated"


def test_a_bad_last_bar_is_not_marked(workspace, broker):
    close = stored(workspace, [10_000])
    assert trade(workspace, close, {0: {"A": 0.5}}, broker=broker).days["equity"].iloc[-1] == 10_000


def test_a_close_that_is_too_low_sizes_no_order(workspace, broker):
    close = stored(workspace, [1, 100, 100])
    account = trade(workspace, close, {12: {"A": 0.1}}, broker=broker, max_position=0.1)
    assert account.fills[["quantity", "price"]].values.tolist() == [[10, 100]]


def test_a_doubtful_open_is_not_filled(workspace, broker):
    close = wide({"A": [*CALM, 100.5]})
    fields = {"open": wide({"A": [*CALM, 1]}), "high": close * 0 + 101, "low": close * 0 + 99}
    store(workspace, close, fields=fields)
    account = trade(workspace, close, {11: {"A": 0.5}}, broker=broker)
    assert account.fills[["quantity", "price"]].values.tolist() == [[50, 100.5]]
    assert "open of 1" in warning(account)


@pytest.mark.parametrize("fill", ["same-close", "next-close", "next-open"])
def test_a_crash_without_volume_is_not_dodged(workspace, broker, fill):
    opens = wide({"A": [*CALM, 100, 19, 19], "B": [50] * 15})
    close = stored(workspace, [20, 19, 19], fields={"open": opens})
    exit_row = 12 if fill == "same-close" else 11
    account = trade(workspace, close, {0: {"A": 0.5}, exit_row: {}}, broker=broker, fill=fill)
    assert account.fills["price"].tolist() == [100, 19]
    assert account.days["equity"].tolist()[-3:] == [10_000, 5950, 5950]
    assert "-4,050 of the PnL rests on large jumps" in warning(account)


@pytest.mark.parametrize("delisted_on", [None, 13, 30])
def test_a_crash_on_the_last_bar_of_all_is_not_dodged(workspace, broker, delisted_on):
    close = wide({"A": [*CALM, 20] + [np.nan] * 20, "B": [50] * 33})
    ending = {"events": events(close, (delisted_on, "A", "delist", {"value": -0.5}))} if delisted_on else {}
    store(workspace, close, **ending)
    account = trade(workspace, close, {0: {"A": 0.5}}, broker=broker)
    assert account.days["equity"].iloc[-1] == pytest.approx(5500 if delisted_on else 6000)


def test_the_result_names_the_largest_jump(workspace):
    close = wide({"A": CALM + [300] * 5, "B": [*CALM, 100, 100, 500, 500, 500], "C": CALM + [20] * 5})
    store(workspace, close)
    account = trade(workspace, close, {0: {"A": 0.1, "B": 0.1}})
    assert "6,000 of the PnL rests" in warning(account)
    assert "The largest: B's bar of 2015-01-26 (+400%) made +4,000." in warning(account)


@pytest.mark.parametrize("basis", ["adjusted", "raw"])
@pytest.mark.parametrize("factor", [100, 0.01, 10])
@pytest.mark.parametrize("real", [False, True])
def test_a_change_of_units_stops_a_backtest_until_it_is_settled(workspace, cli, basis, factor, real):
    close = stored(workspace, [100 * factor, 100 * factor, 102 * factor], basis)
    with pytest.raises(InputError, match=r"A went from 100 to .* on 2015-01-21 .* change of units") as stop:
        trade(workspace, close, {0: {"A": 0.5}}, fractional=True)
    assert cli(*commands(str(stop.value))[real]).returncode == 0
    account = trade(workspace, close, {0: {"A": 0.5}}, fractional=True)
    assert account.days["equity"].iloc[-1] == pytest.approx(5000 + 5100 * (factor if real else 1))


@pytest.mark.parametrize("level", [30, 300])
def test_a_wrong_level_of_two_bars_is_traded_named_and_taken_back(workspace, broker, level):
    close = stored(workspace, [level, level, 100, 100])
    account = trade(workspace, close, {0: {"A": 0.1}}, broker=broker)
    assert account.days["equity"].tolist()[-4:] == [10_000, *[9000 + 10 * level] * 2, 10_000]
    assert "rests on large jumps in price, on 2 days" in warning(account)


def test_a_return_from_a_wrong_level_is_not_offered_as_a_split(workspace):
    close = stored(workspace, [5, 5, 100, 100, 100])
    with pytest.raises(
        InputError, match="A jumped to 5 on 2015-01-21 and was back at 100 on 2015-01-23"
    ) as stop:
        trade(workspace, close, {0: {"A": 0.1}})
    assert "--split" not in str(stop.value)


def test_a_change_of_units_stops_a_ranking_before_its_models_are_trained(workspace):
    close = random_closes(330, 8)
    close.iloc[320:, 2] *= 100
    store(workspace, close)
    with pytest.raises(InputError, match="S002 went from"):
        paperdesk.backtest(TINY, "test", "stopped", start=close.index[310])
    assert not list(workspace.root.glob("models/*"))


def test_four_bars_of_one_stock_are_enough_to_stop(workspace, broker):
    store(workspace, wide({"A": [6, 6, 600, 600]}))
    with pytest.raises(InputError, match="paperdesk data settle test A 2015-01-06 --split 1:100"):
        paperdesk.backtest("buy-and-hold", "test", "stopped", broker=broker)


def test_only_a_change_of_units_that_can_matter_stops_a_backtest(workspace):
    close = random_closes(60, 6)
    close.iloc[40:, 0] *= 100
    store(workspace, close)
    assert "S000" not in warning(trade(workspace, close, {0: {"S001": 1}, 50: {"S002": 1}}))
    with pytest.raises(InputError, match="change of units"):
        trade(workspace, close, {0: {"S001": 1}, 50: {"S000": 1}})
    with pytest.raises(InputError, match="change of units"):
        paperdesk.backtest("reversal", "test", "ranks", settings={"top": 1}, start=close.index[45])
    named = paperdesk.backtest("equal-weight", "test", "named", settings={"symbols": "S001"})
    assert "S000 went from" in warning(named)


@pytest.mark.parametrize("basis", ["adjusted", "raw"])
@pytest.mark.parametrize("real", [False, True])
def test_a_live_account_holds_the_symbol_until_it_is_settled(workspace, cli, broker, basis, real):
    close = stored(workspace, [10_000] * 20 + [10_200] * 2, basis)
    go_live(workspace, close, {0: {"A": 0.55}, 20: {"A": 0.25, "B": 0.1}}, broker=broker, fractional=True)
    step(close.index[31])
    live = books()
    assert set(live.days["equity"]) == {10_000}
    assert live.positions.groupby("security")["quantity"].last().to_dict() == {"A": 55, "B": 20}
    alert = live.alerts.query("kind == 'unsettled'")["message"].iloc[0]
    assert cli(*commands(alert)[real]).returncode == 0
    step(close.index[33])
    assert live.days["equity"].iloc[-1] == pytest.approx(4500 + 5610 * (100 if real else 1))
    assert live.positions.query("security == 'A'")["quantity"].iloc[-1] == pytest.approx(25 if real else 0.25)
    assert_books_tie(live)


def test_a_holding_that_is_never_settled_is_closed_at_its_last_believable_price(workspace):
    close = stored(workspace, [10_000] * 285)
    go_live(workspace, close, {0: {"A": 0.5}})
    step(close.index[-1])
    assert set(books().days["equity"]) == {10_000}
    assert books().fills["quantity"].tolist() == [50, -50]


@pytest.mark.parametrize("trust_bars", [False, True])
def test_live_equals_replay_and_alerts(workspace, broker, trust_bars):
    close = stored(workspace, [1, 100, 10_000, 10_000, 101, 30, 31, 32])
    weights = {row: {"A": 0.3, "B": 0.3} for row in range(len(close))}
    options = {"broker": broker, "trust_bars": trust_bars, "fractional": True}
    go_live(workspace, close, weights, **options)
    step(*close.index[11:])
    assert_same_books(books(), trade(workspace, close, weights, **options))
    assert ("held_back" in set(books().alerts["kind"])) != trust_bars
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize("source", ["alpaca", "yahoo"])
def test_a_spike_in_the_schedulers_own_pull_is_held_back(workspace, monkeypatch, tmp_path, source):
    world = World(list("AB"), "2021-01-04", "2021-03-31", now="2021-03-01 17:00")
    world.rescale("A", 100, "2021-03-03", "2021-03-03")
    with serving(world, monkeypatch, tmp_path):
        paperdesk.pull_data("test", symbols=list("AB"), source=source, start="2021-01-04", now=world.now)
        go_live(workspace, wide({"A": [0]}, "2021-03-01"), {0: {"A": -0.05}})
        for day in range(1, 6):
            paperdesk.run_once(now=world.go_to(f"2021-03-0{day} 17:00"))
    assert books().days["equity"].tolist() == pytest.approx([10_000] * 5, abs=50)
    assert "held_back" in set(books().alerts["kind"])


def test_a_holding_marked_at_a_bar_that_is_now_doubtful_recovers(workspace):
    close = stored(workspace, [10_000, 101, 101])
    go_live(workspace, close, {0: {"A": 0.5}}, trust_bars=True)
    step(close.index[12])
    with Ledger.open(workspace) as ledger, ledger.transaction():
        ledger.execute("UPDATE accounts SET settings = json_remove(settings, '$.trust_bars')")
    step(close.index[14])
    assert books().days["equity"].tolist()[-3:] == [505_000, 10_050, 10_050]


def test_models_and_forecasts_of_a_trusting_account_are_its_own(workspace):
    close = random_closes(330, 8)
    close.iloc[315, 2] *= 100
    store(workspace, close)
    scores = {}
    for name, trust_bars in (("first", False), ("trusting", True), ("again", False)):
        account = paperdesk.backtest(TINY, "test", name, start=close.index[310], trust_bars=trust_bars)
        scores[name] = forecasts_of(account).scores
    assert scores["first"].equals(scores["again"])
    assert np.isnan(scores["first"].loc[close.index[315], "S002"])
    assert not np.isnan(scores["trusting"].loc[close.index[315], "S002"])


@pytest.mark.parametrize(
    ("limit", "weights", "shares"),
    [
        ({"max_position": 0.1}, {"A": 0.1}, [8]),
        ({"max_position": 0.1}, {"A": -0.1, "B": 0.1}, [-8, 20]),
        ({"max_order": 0.1}, {"A": 0.1}, [8]),
        ({"max_net": 0}, {"A": 0.5, "B": -0.5}, [40, -100]),
        ({"max_gross": 0.5}, {"A": 0.5}, [40]),
    ],
)
def test_limits_hold_at_the_fill_price(workspace, broker, limit, weights, shares):
    close = stored(workspace, [125])
    account = trade(workspace, close, {11: weights}, broker=broker, **limit)
    assert account.fills.sort_values("security")["quantity"].tolist() == shares
    assert f"--{next(iter(limit)).replace('_', '-')}" in account.orders["reason"].iloc[0]


def test_an_ordinary_night_cuts_no_fill(workspace):
    close = stored(workspace, [102])
    assert trade(workspace, close, {11: {"A": 0.1}}, max_position=0.1).fills["quantity"].tolist() == [10]


def test_no_limit_cuts_an_exit_at_the_fill(workspace):
    close = stored(workspace, [150])
    account = trade(workspace, close, {0: {"A": 0.1}, 11: {}}, max_order=0.1, max_position=0.1)
    assert account.fills["quantity"].tolist() == [10, -10]


def test_data_check_lists_what_is_held_back(workspace):
    stored(workspace, [1, 100, 10_000, 10_000])
    found = paperdesk.check_data("test").set_index("check")
    assert found.loc["held back", "detail"].endswith("(x0.01)")
    assert "paperdesk data settle test A 2015-01-23 --split 1:100" in found.loc["unsettled", "detail"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("A 2015-01-21", "either --split"),
        ("A 2015-01-21 --split 100:1", "does not explain"),
        ("A 2015-01-21 --split half", "no ratio"),
        ("A 2015-01-20 --real", "no jump on 2015-01-20"),
        ("Z 2015-01-21 --real", "Z"),
    ],
)
def test_a_wrong_settlement_is_refused(workspace, cli, words, cause):
    stored(workspace, [10_000, 10_000])
    done = cli("data", "settle", "test", *words.split())
    assert done.returncode == 2
    assert cause in done.stderr
    assert len(paperdesk.list_data("test")) == 1


def test_status_names_the_latest_doubtful_price_and_verify_its_correction(workspace):
    close = stored(workspace, [10_000])
    go_live(workspace, close, {0: {"A": 0.5}})
    paperdesk.run_once(close.index[-1])
    standing = paperdesk.status().iloc[0]
    assert ("A's bar of 2015-01-21" in standing["trouble"], standing["needs_person"]) == (True, False)
    close = stored(workspace, [101, 102])
    paperdesk.run_once(close.index[-1])
    assert paperdesk.status()["trouble"].isna().all()
    assert "close of A on 2015-01-21 was 10000, and is now 101" in paperdesk.verify("live")["detail"].item()
