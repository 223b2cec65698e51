"""Gates and limits: what they stop, that they are retried, and that a backtest agrees with a live account."""

from datetime import UTC, datetime

import numpy as np
import pytest

import paperdesk
from paperdesk.engine.limits import Limits
from paperdesk.strategies.base import Targets
from tests.markets import random_closes, store, wide
from tests.replays import FREE, trade, weights_file
from tests.scheduler.desks import TINY, assert_same_books, books, step
from tests.standins import World, serving


def both(strategy, close, first, every=1, **options):
    """A live account, stepped, and its backtest: they must agree, and `verify` must pass."""
    options["start"] = close.index[first]
    paperdesk.create_account("live", strategy, "test", **options)
    step(*close.index[first::every], close.index[-1])
    paperdesk.backtest(strategy, "test", "replay", **options)
    assert_same_books(books(), books("replay"))
    assert paperdesk.verify("live").empty
    return books()


def dates(close, *rows):
    return [f"{close.index[row]:%F}" for row in rows]


def test_a_thin_month_end_puts_a_monthly_decision_off_to_the_next_day(workspace):
    close = random_closes(24, 12)
    close.iloc[19, :6] = np.nan  # 30 January
    store(workspace, close)
    file = weights_file(workspace, close, {19: {"S001": 0.5}})
    live = both("weights", close, 17, settings={"file": file, "schedule": "monthly"})
    assert live.decisions["date"].tolist() == dates(close, 20)
    assert live.incidents[["kind", "stopped"]].values.tolist() == [["coverage", 1]]


def test_a_thin_day_waits_and_is_booked_in_full_when_its_bars_come(workspace, cli):
    close = random_closes(4, 12)
    store(workspace, close.mask((close.index == close.index[3])[:, None] & (np.arange(12) < 5)))
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0])
    assert "5 of the 12 members" in step(close.index[3])["trouble"]
    assert (books().account["last_day"], cli("status").returncode) == (dates(close, 2)[0], 1)
    store(workspace, close[3:])
    step(close.index[3])
    paperdesk.backtest("equal-weight", "test", "replay", start=close.index[0])
    assert_same_books(books(), books("replay"))
    assert cli("status").returncode == 0


def test_a_few_missing_symbols_are_only_set_aside(workspace):
    close = random_closes(4, 4)
    close.iloc[2, :2] = np.nan
    store(workspace, close)
    live = both("equal-weight", close, 0)
    assert len(live.decisions) == 4
    assert "missing or doubtful: S000, S001" in live.alerts.query("kind == 'set_aside'")["message"].item()


def test_stale_data_is_judged_by_the_accounts_clock(workspace, cli):
    close = random_closes(5, 3)
    store(workspace, close)
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0])
    step(close.index[2])
    assert cli("status").returncode == 0
    assert cli("run", "--once").returncode == 0
    assert len(books().days) == 5
    status = cli("status")
    assert (status.returncode, "is stale" in status.stdout) == (1, True)
    assert books().live_days["caught_up"].tolist() == [1, 1, 0, 1, 1]


def test_monthly_bars_are_not_stale_within_their_month(workspace):
    close = random_closes(300, 3).resample("BME").last()[:-1]
    close.rename_axis(columns="symbol").stack().rename("close").to_csv(
        file := workspace.root.parent / "monthly.csv"
    )
    paperdesk.import_data(file, name="test")
    both("equal-weight", close, 8, every=2)
    for day, stale in (("2016-03-25", False), ("2016-04-25", True)):
        assert (
            paperdesk.run_once(now=datetime.fromisoformat(day).replace(tzinfo=UTC))["trouble"].notna().item()
            == stale
        )


def test_a_forecast_without_a_number_stops_that_days_orders(workspace):
    close = random_closes(27, 6)
    store(workspace, close)
    live = both(TINY, close, 22, settings={"blind_on": dates(close, 24)[0]})
    assert live.decisions["date"].tolist() == dates(close, 22, 23, 25, 26)
    assert live.incidents["kind"].tolist() == ["forecast"]


def test_after_a_failed_retraining_the_last_model_serves_until_it_is_too_old(workspace):
    close = random_closes(45, 6)
    store(workspace, close)
    options = {"settings": {"fails_from": "2015-02-15"}, "model_grace": 3, "start": close.index[37]}
    paperdesk.create_account("live", TINY, "test", **options)
    assert "out of memory" in step(*close.index[37:40])["trouble"]  # 2 March
    assert paperdesk.status()["model_age"].item() == 30
    assert "past --model-grace" in step(*close.index[40:])["trouble"]
    assert books().decisions["date"].tolist() == dates(close, *range(37, 42))
    assert books().decisions["model_hash"].nunique() == 1
    paperdesk.backtest(TINY, "test", "replay", end=close.index[-2], **options)
    assert_same_books(books(), books("replay"), ("days", "decisions", "orders", "incidents"))
    assert paperdesk.verify("live").empty


def test_a_large_revision_stops_the_account_until_it_is_accepted(monkeypatch, tmp_path):
    world = World(list("ABCD"), "2021-01-04", "2021-03-31", now="2021-03-01 17:00")
    with serving(world, monkeypatch, tmp_path):
        paperdesk.pull_data("test", symbols=list("ABCD"), source="alpaca", start="2021-01-04", now=world.now)
        paperdesk.create_account("live", "equal-weight", "test")
        paperdesk.run_once(now=world.now)
        paperdesk.run_once(now=world.go_to("2021-03-02 17:00"))
        world.rescale("A", 0.5)
        done = paperdesk.run_once(now=world.go_to("2021-03-04 17:00")).iloc[0]
        assert (done["days"], "revision of A waits" in done["trouble"]) == (0, True)
        paperdesk.backtest("equal-weight", "test", "replay", start="2021-03-01")
        assert books("replay").decisions["date"].tolist() == books().decisions["date"].tolist()
        paperdesk.accept_data("test")
        assert paperdesk.run_once(now=world.now)["days"].item() == 2
    assert abs(books().days.eval("pnl / equity")).max() < 0.03
    assert not paperdesk.verify("live")["as_known"].any()


@pytest.mark.parametrize(
    ("limit", "shares"),
    [
        ({"max_position": 0.2}, [20, 20, -10]),
        ({"max_net": 0.3}, [24, 16, -10]),
        ({"max_gross": 0.55}, [30, 20, -5]),
        ({"max_order": 0.25}, [25, 25, -10]),
    ],
)
def test_limits_on_size_and_exposure(workspace, limit, shares):
    close = wide({symbol: [99.999] * 2 for symbol in "ABC"})
    store(workspace, close)
    done = trade(workspace, close, {0: {"A": 0.6, "B": 0.4, "C": -0.1}}, **limit)
    assert done.orders["quantity"].tolist() == shares
    assert next(iter(limit)).replace("_", "-") in done.incidents["message"].item()


def test_limited_weights_break_no_limit_and_only_ever_shrink():
    random = np.random.default_rng(0)
    for _ in range(200):
        weights = random.normal(random.normal(0, 0.1), 0.2, 8)
        limits = Limits(*random.uniform(0.05, 1, 3))
        targets, _ = limits.applied(Targets(np.arange(5), weights[:5], np.arange(5, 8)), weights[5:])
        limited = weights.copy()
        limited[targets.columns] = targets.weights
        reached = [abs(limited).sum(), abs(limited.sum()), abs(limited).max()]
        assert (np.array(reached) <= np.array([limits.gross, limits.net, limits.position]) + 1e-9).all()
        assert ((limited / weights >= 0) & (limited / weights <= 1)).all()


def test_a_bad_day_places_no_orders_and_a_deep_fall_closes_out_until_resumed(workspace):
    close = wide({"A": [100, 100, 94, 94, 90, 84, 80, 70, 70, 70]})
    store(workspace, close)
    options = FREE | {"max_daily_loss": 0.05, "max_drawdown": 0.15, "cash": 10_000}
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0], **options)
    assert step(*close.index[:8])["status"] == "halted"
    paperdesk.backtest("equal-weight", "test", "replay", start=close.index[0], end=close.index[7], **options)
    assert_same_books(books(), books("replay"))
    assert books().decisions["date"].tolist() == dates(close, 0, 1, 3, 4)
    assert books().days["equity"].tolist()[-2:] == [8_000, 8_000]
    paperdesk.resume("live")
    assert step(*close.index[8:])["status"] == "active"
    assert books().fills["quantity"].tolist() == [100, -100, 114.285714]
    assert paperdesk.verify("live").empty
