import pandas as pd
import pytest

import paperdesk
from paperdesk.data.pull.revisions import accept_data, diff_data, waiting_bars
from paperdesk.data.pull.update import refresh
from paperdesk.errors import InputError
from paperdesk.market.tables import current_rows
from tests.data.pull.reading import assert_as_traded, pull, rows, waiting_after_refresh
from tests.scheduler.desks import books


@pytest.fixture
def pulled(world):
    pull(world, symbols=["AAA", "BBB"], source="alpaca")
    world.go_to("2021-06-02 17:00")


def test_a_small_revision_makes_a_version_and_the_old_one_stays(world, us, source):
    pull(world, symbols=["AAA"], source=source)
    old = world.bars["AAA"].loc["2021-05-28", "close"]
    world.bars["AAA"].loc["2021-05-28", "close"] += 0.25

    assert pull(world).loc["AAA", ["status", "revised", "version"]].tolist() == ["ok", 1, 2]

    assert_as_traded(us, world, "AAA", "2021-06-01")
    [change] = diff_data("us").itertuples()
    assert (f"{change.date:%F}", change.field, change.large) == ("2021-05-28", "close", False)
    assert (change.old, change.new) == pytest.approx((old, old + 0.25))
    first = current_rows(us.version(1), "bars").set_index("date")
    assert first.loc["2021-05-28", "close"] == pytest.approx(old)


def test_a_rewrite_is_followed_back_to_its_start(world, us, pulled):
    world.rescale("AAA", 1.01, last="2021-05-10")
    assert not waiting_after_refresh(us, world.now)
    assert_as_traded(us, world, "AAA", "2021-06-02")


def test_a_large_revision_waits_with_its_newer_bars_while_the_rest_go_on(world, us, pulled):
    before = rows(us, "bars", "AAA").reset_index(drop=True)
    world.rescale("AAA", 0.5)

    assert waiting_after_refresh(us, world.now) == ["AAA"]
    refresh(us, world.go_to("2021-06-03 17:00"))

    assert rows(us, "bars", "AAA").reset_index(drop=True).equals(before)
    assert_as_traded(us, world, "BBB", "2021-06-03")
    closes = diff_data("us").query("field == 'close'")
    assert len(closes) == len(before)
    assert closes["change"].to_numpy() == pytest.approx(-0.5, abs=1e-3)

    assert accept_data("us").iloc[0].tolist() == ["AAA", 2, len(before), 4]
    assert_as_traded(us, world, "AAA", "2021-06-03")
    assert waiting_bars(us).empty
    with pytest.raises(InputError, match="No revision"):
        accept_data("us")


def test_a_revision_outlasts_a_failure_and_goes_when_the_vendor_takes_it_back(world, us, pulled):
    truth = world.bars["AAA"].copy()
    world.split("AAA", "2021-05-20", 2)
    refresh(us, world.now)
    world.fail("alpaca", times=5)
    assert waiting_after_refresh(us, world.now) == ["AAA"]
    world.bars["AAA"] = truth
    assert waiting_after_refresh(us, world.now) == []
    assert_as_traded(us, world, "AAA", "2021-06-02")


def test_a_declined_revision_is_not_raised_again(world, us, pulled):
    truth = world.bars["AAA"].copy()
    world.rescale("AAA", 10, "2021-05-20", "2021-05-20")
    refresh(us, world.now)
    accept_data("us", keep_stored=True)
    assert pull(world)["status"].tolist() == ["ok", "ok"]
    assert not waiting_after_refresh(us, world.go_to("2021-06-03 17:00"))
    world.bars["AAA"] = truth
    assert_as_traded(us, world, "AAA", "2021-06-03")


def test_a_full_pull_sees_old_rewrites_and_the_next_does_not_forget_them(world, us, pulled):
    world.rescale("AAA", 1.2, "2021-02-01", "2021-02-01")
    assert pull(world).loc["AAA", "status"] == "ok"
    assert pull(world, full=True).loc["AAA", "status"] == "waiting"
    assert pull(world).loc["AAA", "status"] == "waiting"
    assert set(diff_data("us")["date"]) == {pd.Timestamp("2021-02-01")}


def test_another_company_under_the_ticker_is_not_joined_on(world, us, pulled):
    world.list("AAA", "2021-06-02")
    world.rescale("AAA", 0.1)
    assert waiting_after_refresh(us, world.now) == ["AAA"]
    assert diff_data("us")["field"].tolist() == ["first close"]


def test_bars_that_the_vendor_drops_are_kept(world, us, pulled):
    world.halt("AAA", "2021-05-20", "2021-05-21")
    world.bars["AAA"].loc["2021-05-24", "open"] = 0
    assert pull(world).loc["AAA", "revised"] == 0
    assert len(rows(us, "bars", "AAA").dropna(subset="open")) == len(rows(us, "bars", "BBB"))
    assert diff_data("us").empty
    assert diff_data("us", 1).empty


@pytest.mark.parametrize(
    ("revised", "stopped"), [("GONE", []), ("LEFT", ["holder"]), ("BBB", ["all", "holder"])]
)
def test_a_revision_stops_only_the_accounts_that_use_the_symbol(world, us, revised, stopped):
    for symbol in ("GONE", "LEFT", *(f"S{n}" for n in range(20))):
        world.list(symbol)
        world.members[symbol] = "Energy"
    del world.members["GONE"]
    world.history.append(("GONE", "2010-01-04", "2012-01-03"))
    pull(world, universe="sp500", source="alpaca")
    accounts = {
        "all": ("equal-weight", {}),
        "holder": ("buy-and-hold", {}),
        "named": ("fixed", {"weights": {"AAA": 1}, "schedule": "daily"}),
    }
    for name, (strategy, settings) in accounts.items():
        paperdesk.create_account(name, strategy, "us", settings=settings)
    paperdesk.run_once(now=world.now, jobs=1)
    paperdesk.run_once(now=world.go_to("2021-06-02 17:00"), jobs=1)
    del world.members["LEFT"]
    paperdesk.run_once(now=world.go_to("2021-06-04 17:00"), jobs=1)
    paperdesk.run_once(now=world.go_to("2021-06-07 17:00"), jobs=1)
    world.rescale(revised, 1.03)

    done = paperdesk.run_once(now=world.go_to("2021-06-09 17:00"), jobs=1).set_index("account")

    assert done["days"].to_dict() == {name: 0 if name in stopped else 2 for name in accounts}
    assert done.index[done["trouble"].notna()].tolist() == stopped
    for name, (strategy, settings) in accounts.items():
        paperdesk.backtest(strategy, "us", f"{name}-replay", settings=settings, start="2021-06-01")
        assert ("revision" in set(books(f"{name}-replay").incidents["kind"])) == (name in stopped)
