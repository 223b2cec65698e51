"""Reused tickers, renames and the days of index changes."""

import pandas as pd
import pytest

import paperdesk
from paperdesk.data.pull.update import refresh
from paperdesk.market.market import Market
from tests.data.pull.reading import assert_as_traded, pull, rows
from tests.data.pull.test_universe import known, view


def spells(dataset, symbol):
    found = rows(dataset, "membership", symbol)[["start", "end"]]
    return found.map(lambda day: "" if pd.isna(day) else f"{day:%F}").to_numpy().tolist()


def test_a_reused_ticker_is_not_stored_as_the_old_member(world, us, source):
    world.list("LATER", "2021-04-15")
    world.list("JUST", "2021-02-24")
    for symbol in ("SHELL", "TRUE", "AGAIN"):
        world.list(symbol)
        world.bars[symbol].loc[:"2021-03-31", "volume"] = 1e6 if symbol == "TRUE" else 20.0
    world.history += [(s, "2020-01-02", "2021-03-01") for s in ("LATER", "JUST", "SHELL", "TRUE", "AGAIN")]
    world.list("LONG", "2021-04-15")
    world.history.append(("LONG", "2002-01-02", "2012-01-03"))
    world.history.append(("AGAIN", "2021-05-03", ""))
    world.members["AGAIN"] = "Energy"

    result = pull(world, universe="sp500", source=source)

    assert result.index[result["status"] == "absent"].tolist() == ["JUST", "LATER", "LONG", "SHELL"]
    assert "another security" in result.loc["SHELL", "detail"]
    pull(world, full=True)
    assert set(rows(us, "bars")["symbol"]) == {*world.members, "SPY", "TRUE"}
    assert set(known(us, "2021-02-26")[0]) == {"AAA", "BBB", "BRK.B", "TRUE"}


def test_a_fund_under_an_old_members_ticker_is_not_that_member(world):
    world.list("OLD")
    world.meta["OLD"]["instrumentType"] = "ETF"
    world.history.append(("OLD", "2020-01-02", "2021-03-01"))
    assert pull(world, universe="sp500").loc["OLD", "status"] == "absent"


def test_a_renamed_member_keeps_its_earlier_years(world, us):
    for symbol in ("RTX", "TT", "IR", "LUMN"):
        world.list(symbol)
    world.members |= dict.fromkeys(["RTX", "TT", "IR", "LUMN"], "Industrials")
    world.history += [("UTX", "1996-01-02", "2020-04-03"), ("RTX", "2020-04-03", "")]
    world.history += [("IR", "2010-11-17", ""), ("TT", "2020-03-03", "")]  # IR went to another company
    world.history += [("CTL", "1999-03-25", "")]  # the history lags
    assert "UTX" not in pull(world, universe="sp500").index
    assert [spells(us, symbol) for symbol in ("RTX", "TT", "IR", "LUMN")] == [
        [[start, ""]] for start in ("1996-01-02", "2010-11-17", "2020-03-03", "1999-03-25")
    ]


@pytest.mark.parametrize("list_lags", [False, True])
def test_a_new_rename_is_followed_and_a_holder_keeps_its_shares(world, us, source, list_lags):
    pull(world, universe="sp500", source=source)
    paperdesk.create_account("live", "equal-weight", "us")
    paperdesk.run_once(now=world.now)
    paperdesk.run_once(now=world.go_to("2021-06-02 17:00"))
    members = dict(world.members)
    world.rename("AAA", "NEW")
    if list_lags:
        members, world.members = world.members, members
        assert list(refresh(us, world.go_to("2021-06-03 17:00")).failed) == ["AAA"]
        world.members = members
    assert not refresh(us, world.go_to("2021-06-04 17:00"), held=["AAA"]).failed
    done = paperdesk.run_once(now=world.go_to("2021-06-07 17:00")).iloc[0]

    assert done["days"] == 3
    assert pd.isna(done["trouble"])
    market = Market(us.version())
    assert len(market.securities) == 4
    closes = market.close[:, market.column_of["AAA"]]
    assert closes == pytest.approx(world.bars["NEW"]["close"][:"2021-06-07"].to_numpy())
    assert known(us, "2021-06-07")[0] == world.members
    assert len(known(us, "2021-06-03")[0]) == 3
    assert paperdesk.verify("live").empty


def test_a_users_spell_moves_only_if_it_ends_at_the_rename(world, us):
    given = [("UTX", "2010-01-04", "2020-04-03"), ("RTX", "2020-04-03", None), ("IR", "2018-01-02", None)]
    for symbol in ("RTX", "IR"):
        world.list(symbol)
    assert list(pull(world, membership=pd.DataFrame(given, columns=["symbol", "start", "end"])).index) == [
        "IR",
        "RTX",
    ]
    assert (spells(us, "RTX"), spells(us, "IR")) == ([["2010-01-04", ""]], [["2018-01-02", ""]])


def test_a_company_can_take_its_old_ticker_back(world, us):
    pull(world, universe="sp500")
    for old, new, day in [("AAA", "NEW", "2021-06-03"), ("NEW", "AAA", "2021-08-02")]:
        refresh(us, world.go_to(pd.Timestamp(f"{day} 17:00") - pd.Timedelta(days=1)), held=["AAA"])
        world.rename(old, new)
        assert not refresh(us, world.go_to(f"{day} 17:00"), held=["AAA"]).failed
    assert not refresh(us, world.go_to("2021-08-04 17:00"), held=["AAA"]).failed
    market = Market(us.version())
    assert len(market.securities) == 4
    assert market.close[:, market.column_of["AAA"]] == pytest.approx(
        world.bars["AAA"]["close"][:"2021-08-04"].to_numpy()
    )
    assert known(us, "2021-08-04")[0] == world.members


def test_a_replacement_is_no_rename(world, us):
    pull(world, universe="sp500")
    world.list("NEW")
    world.halt("AAA", "2021-06-02")
    world.members["NEW"] = world.members.pop("AAA")
    refresh(us, world.go_to("2021-06-02 17:00"))
    assert rows(us, "events").empty
    assert_as_traded(us, world, "NEW", "2021-06-02")


def test_alpacas_new_name_changes_are_followed_but_not_an_earlier_holders(world, us):
    world.actions["name_changes"].append(
        {"old_symbol": "BBB", "new_symbol": "X", "process_date": "2021-03-01"}
    )
    pull(world, symbols=["AAA", "BBB"], source="alpaca")
    world.rename("AAA", "NEW")
    world.actions["name_changes"].append(
        {"old_symbol": "AAA", "new_symbol": "NEW", "process_date": "2021-06-02"}
    )
    assert not refresh(us, world.go_to("2021-06-03 17:00")).failed
    assert sorted(view(us, "2021-06-03").symbols) == ["BBB", "NEW"]


def test_the_lists_day_reveals_a_rename_that_no_table_knows(world, us):
    world.history = [
        ("WAS", "2005-03-01", "2021-03-01"),
        ("AAA", "2021-03-01", ""),
        ("BBB", "2021-03-01", ""),
    ]
    world.added |= {"AAA": "2005-03-01", "BBB": "2015-01-02"}
    pull(world, universe="sp500", source="alpaca")
    assert (spells(us, "AAA"), spells(us, "BBB")) == ([["2005-03-01", ""]], [["2021-03-01", ""]])


def test_a_first_pull_dates_members_by_the_list(world, us):
    for symbol in ("NEW", "EARLY"):
        world.list(symbol)
    world.members |= {"NEW": world.members.pop("BBB"), "EARLY": "Energy"}
    world.history.append(("EARLY", "2021-02-01", ""))
    world.added |= {"NEW": "2021-04-19", "EARLY": "2021-03-22"}
    pull(world, universe="sp500", source="alpaca")
    assert [spells(us, symbol) for symbol in ("NEW", "EARLY", "BBB")] == [
        [["2021-04-19", ""]],
        [["2021-03-22", ""]],
        [["2021-01-04", "2021-04-19"]],
    ]


@pytest.mark.parametrize(
    ("added", "first_day"),
    [("2021-06-07", "2021-06-07"), ("2021-05-24", "2021-06-02"), ("2021-06-21", "2021-06-21")],
)
def test_a_later_change_takes_the_lists_day_but_never_a_decided_one(world, us, added, first_day):
    pull(world, universe="sp500", source="alpaca")
    world.list("NEW")
    world.members["NEW"], world.added["NEW"] = world.members.pop("BBB"), added
    for day in ("2021-06-14", "2021-06-15"):
        refresh(us, world.go_to(f"{day} 17:00"))
    assert (spells(us, "NEW"), spells(us, "BBB")) == ([[first_day, ""]], [["2021-01-04", first_day]])
