import numpy as np
import pandas as pd
import pytest

from paperdesk.data.importer import import_data
from paperdesk.data.pull.update import refresh
from paperdesk.data.vendors import network
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from tests import markets
from tests.data.pull.reading import assert_as_traded, pull, rows, waiting_after_refresh
from tests.standins import World, serving


def test_bars_are_stored_as_traded_under_one_spelling(world, us, source):
    world.dividend("AAA", "2021-02-01", 0.83)
    world.split("AAA", "2021-03-01", 7)
    world.split("BRK.B", "2021-04-01", 0.1)
    world.page_size = 70

    result = pull(world, symbols="aaa,brk-b", source=source)

    assert result["status"].to_dict() == {"AAA": "ok", "BRK.B": "ok"}
    assert us.version().about.basis == "raw"
    for symbol in result.index:
        assert_as_traded(us, world, symbol, "2021-06-01")


@pytest.mark.parametrize("time", ["08:00", "12:00", "16:10"])
def test_todays_unfinished_bar_is_left_out_even_with_a_split_in_it(world, us, source, time):
    world.split("AAA", "2021-06-02", 4)
    world.go_to(f"2021-06-02 {time}")
    assert pull(world, symbols=["AAA"], source=source).loc["AAA", "status"] == "ok"
    assert_as_traded(us, world, "AAA", "2021-06-01")


def test_a_half_day_is_finished_early(world, us, source):
    world.go_to("2021-11-26 13:25")
    pull(world, symbols=["AAA"], source=source)
    assert_as_traded(us, world, "AAA", "2021-11-26")


def test_a_later_pull_asks_for_recent_bars_and_a_split_revises_nothing(world, us, source):
    world.dividend("AAA", "2021-05-20", 0.83)
    pull(world, symbols=["AAA"], source=source)
    world.split("AAA", "2021-06-03", 7)
    world.go_to("2021-06-04 17:00")
    world.requests.clear()

    result = pull(world)

    assert result.loc["AAA", ["added", "revised", "version"]].tolist() == [3, 0, 2]
    assert_as_traded(us, world, "AAA", "2021-06-04")
    for _, query in world.asked(source):
        start = query.get("start") or f"{pd.Timestamp(query['period1'], unit='s'):%F}"
        assert start == "2021-05-02"
    assert pull(world)["version"].item() == 2


@pytest.mark.parametrize("seed", range(2))
def test_many_pulls_store_what_one_would(world, us, source, seed):
    random = np.random.default_rng(seed)
    pull(world, symbols=["AAA", "BBB"], source=source)
    for day in np.sort(random.choice(world.days[world.days > "2021-06-02"], 5, replace=False)):
        symbol, day = random.choice(["AAA", "BBB"]), pd.Timestamp(day)
        world.split(symbol, day, random.choice([1, 0.25, 1.5, 3]))
        world.dividend(symbol, day, 0.37)
        world.faults.clear()
        world.fail(source, random.choice(["AAA", "BBB", "neither"]), "empty")
        refresh(us, world.go_to(day + pd.Timedelta(hours=random.integers(24))))
    world.faults.clear()
    assert not waiting_after_refresh(us, world.go_to("2021-12-31 17:00"))
    for symbol in ["AAA", "BBB"]:
        assert_as_traded(us, world, symbol, "2021-12-31")


def test_an_empty_reply_is_a_failure_that_stops_nothing_and_leaves_no_hole(world, us, source):
    pull(world, symbols=["AAA", "BBB"], source=source)
    world.fail(source, "AAA", "empty")

    pulled = refresh(us, world.go_to("2021-06-02 17:00"))

    assert list(pulled.failed) == ["AAA"]
    assert_as_traded(us, world, "BBB", "2021-06-02")
    assert rows(us, "events").empty
    world.faults.clear()
    world.requests.clear()
    assert not refresh(us, world.now).failed
    assert {name for name, _ in world.asked(source)} == {"AAA"}
    assert_as_traded(us, world, "AAA", "2021-06-02")


def test_a_reply_without_the_last_session_is_a_failure(world, us, source):
    world.halt("AAA", "2021-06-01", "2021-06-01")
    assert "no bar for 2021-06-01" in pull(world, symbols=["AAA"], source=source).loc["AAA", "detail"]
    assert_as_traded(us, world, "AAA", "2021-06-01")


def test_refresh_leaves_current_and_imported_data_alone(world, us, workspace):
    pull(world, universe="sp500", source="alpaca")
    markets.store(workspace, markets.random_closes(5, 2), "mine")
    world.requests.clear()
    for dataset in (us, type(us)(workspace, "mine")):
        pulled = refresh(dataset, world.go_to("2021-06-02 15:00"), held=["AAA"])
        assert (pulled.version.number, pulled.failed) == (1, {})
    assert world.requests == []


@pytest.mark.parametrize("answer", [429, 503, "garbage", "hang"])
def test_passing_faults_are_retried_with_back_off(world, us, source, answer, monkeypatch):
    waits = []
    monkeypatch.setattr(network.time, "sleep", waits.append)
    monkeypatch.setenv("PAPERDESK_RETRY_SECONDS", "2")
    if answer == "hang":
        monkeypatch.setenv("PAPERDESK_TIMEOUT_SECONDS", "0.5")
    pull(world, symbols=["AAA"], source=source)
    waits.clear()
    world.fail(source, answer=answer, times=2)
    assert not refresh(us, world.go_to("2021-06-02 17:00")).failed
    assert [wait for wait in waits if wait > 1][:2] == [2, 4]  # the shorter ones keep the pace


def test_an_outage_is_given_up_on_and_stores_nothing(world, us):
    world.fail("yahoo")
    with pytest.raises(PaperdeskError, match="Nothing could be pulled"):
        pull(world, symbols=[f"S{n}" for n in range(200)])
    assert len(world.requests) < 40
    assert not us.folder.exists()


def test_a_symbol_that_alpaca_rejects_spoils_no_batch(world):
    result = pull(world, symbols=["AAA", "^VIX", "BBB", "SPY"], source="alpaca")
    assert result.index[result["status"] == "failed"].tolist() == ["^VIX"]
    assert "^VIX" not in pull(world, forget=["^vix"]).index


def test_keys_come_from_the_profile_and_are_never_shown(world, monkeypatch, workspace):
    with pytest.raises(InputError, match="APCA_API_KEY_ID_SECOND and APCA_API_SECRET_KEY_SECOND"):
        pull(world, symbols=["AAA"], source="alpaca", profile="second")
    monkeypatch.setenv("APCA_API_KEY_ID_SECOND", "stand-in-key")
    for wrong in ("hunter2", "hunter2\nx"):
        monkeypatch.setenv("APCA_API_SECRET_KEY_SECOND", wrong)
        with pytest.raises(PaperdeskError, match="APCA_API_SECRET_KEY_SECOND") as refused:
            pull(world, symbols=["AAA"], source="alpaca", profile="second")
        assert "hunter2" not in str(refused.value)
    monkeypatch.setenv("APCA_API_SECRET_KEY_SECOND", "stand-in-secret")
    pull(world, symbols=["AAA"], source="alpaca", profile="second")
    assert "stand-in" not in (workspace.datasets / "us/versions/1.json").read_text()


def test_alpacas_spin_offs_and_takeovers_become_events(world, us):
    world.list("KID", "2021-06-03")
    world.rescale("AAA", 0.5, "2021-06-03")
    terms = {"source_symbol": "AAA", "source_rate": 2, "new_symbol": "KID", "new_rate": 1}
    world.actions["spin_offs"].append(terms | dict.fromkeys(["ex_date", "process_date"], "2021-06-03"))
    world.take_over("BBB", "2021-06-03", 130.0)
    pull(world, symbols=["AAA", "BBB"], source="alpaca")
    assert rows(us, "events").empty

    assert not refresh(us, world.go_to("2021-06-03 17:00"), held=["BBB"]).failed

    market = Market(us.version())
    returns = dict(zip(market.securities, market.panel("returns")[-1], strict=True))
    before, after = (
        {s: rows["close"].get(day) for s, rows in world.bars.items()} for day in ("2021-06-02", "2021-06-03")
    )
    assert returns["AAA"] == pytest.approx((after["AAA"] + after["KID"] / 2) / before["AAA"] - 1)
    assert returns["BBB"] == pytest.approx(130 / before["BBB"] - 1)


def test_events_during_a_halt_move_to_the_next_bar(world, us):
    world.dividend("AAA", "2021-05-04", 1.0)
    world.split("AAA", "2021-05-05", 2)
    world.bars["AAA"].loc["2021-05-03":"2021-05-06", ["open", "high", "low", "close"]] = np.nan
    world.bars["AAA"].loc["2021-05-10", "open"] = 0
    pull(world, symbols=["AAA"])
    bars = rows(us, "bars").set_index("date").loc["2021-05-01":]
    assert bars.index[0] == pd.Timestamp("2021-05-07")
    assert bars.iloc[0][["split", "dividend"]].tolist() == [2, 0.5]
    assert np.isnan(bars.loc["2021-05-10", "open"])


def test_yahoos_address_is_a_setting(monkeypatch, tmp_path, us):
    with serving(World(["BRK.B"], end="2021-01-29"), monkeypatch, tmp_path, yahoo_seam=False) as world:
        world.fail("yahoo", answer=429, times=2)
        assert pull(world, symbols=["BRK.B", "NOPE"])["status"].tolist() == ["ok", "failed"]
    assert_as_traded(us, world, "BRK.B", "2021-01-29")


def test_an_earlier_start_backfills(world, us):
    pull(world, symbols=["AAA"], start="2021-05-03")
    assert rows(us, "bars")["date"].min() == pd.Timestamp("2021-05-03")
    pull(world, start="2021-01-01")
    assert_as_traded(us, world, "AAA", "2021-06-01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to pull"),
        ({"universe": "sp50"}, "Did you mean 'sp500'"),
        ({"symbols": ["../v7"]}, "not a ticker"),
        ({"symbols": ["AAA"], "source": "iex"}, "alpaca, yahoo"),
        ({"symbols": ["AAA"], "start": "01/02/2020"}, "not a date"),
        ({"symbols": ["AAA"], "start": "2030-01-01"}, "out of range"),
        ({"symbols": ["AAA"], "calendar": "XNYZ"}, "calendar"),
        ({"series": ["ecb:rate"]}, "names no series"),
    ],
)
def test_bad_input_asks_nothing_and_writes_nothing(world, us, options, message):
    with pytest.raises(InputError, match=message):
        pull(world, **options)
    assert not world.requests
    assert not us.folder.exists()


def test_raw_prices_never_join_adjusted_ones(world, workspace):
    markets.store(workspace, markets.random_closes(5, 2), "us")
    with pytest.raises(InputError, match="adjusted"):
        pull(world, symbols=["AAA"])


def test_a_buyer_is_priced_only_from_the_takeover(world, us):
    pull(world, symbols=["AAA", "SPY"], source="alpaca")
    world.halt("AAA", "2021-06-03")
    terms = {"acquiree_symbol": "AAA", "acquiree_rate": 2, "acquirer_symbol": "BBB", "acquirer_rate": 3}
    world.actions["stock_mergers"].append(
        terms | dict.fromkeys(["effective_date", "process_date"], "2021-06-03")
    )
    assert not refresh(us, world.go_to("2021-06-04 17:00")).failed
    assert rows(us, "events")[["other", "ratio"]].to_numpy().tolist() == [["BBB", 1.5]]
    assert rows(us, "bars", "BBB")["date"].dt.day.tolist() == [3, 4]


def test_a_rename_event_carries_the_history_on(world, us, source):
    pull(world, symbols=["AAA"], source=source)
    world.bars["NEW"] = world.bars.pop("AAA")
    rename = pd.DataFrame({"date": ["2021-06-02"], "symbol": "AAA", "kind": "rename", "other": "NEW"})
    import_data(name="us", events=rename)
    assert not refresh(us, world.go_to("2021-06-03 17:00"), held=["AAA"]).failed
    assert Market(us.version()).close[:, 0] == pytest.approx(
        world.bars["NEW"]["close"][:"2021-06-03"].to_numpy()
    )


def test_importing_a_corrected_bar_keeps_the_calendar_of_the_pull(world, us):
    pull(world, symbols=["AAA"], calendar="XTSE")
    corrected = pd.DataFrame({"date": ["2021-05-28"], "symbol": "AAA", "close": 7.0})
    assert import_data(corrected, name="us", basis="raw")["calendar"] == "XTSE"
