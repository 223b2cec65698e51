import io
from datetime import date
from zipfile import ZipFile

import pandas as pd
import pytest

from paperdesk.data.pull.update import refresh
from paperdesk.data.vendors import published
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from tests import markets
from tests.data.pull.reading import assert_as_traded, pull, rows


def view(dataset, day):
    market = Market(dataset.version())
    return MarketView(market, market.row(date.fromisoformat(day)))


def known(dataset, day):
    """The members with their sectors, and the bill rates, that a decision on that day sees."""
    seen = view(dataset, day)
    members = dict(zip(seen.symbols[seen.universe], seen.sectors[seen.universe], strict=True))
    return members, seen.macro("dtb3").to_dict()


def test_the_universe_brings_past_members_sectors_spy_and_the_bill_rate(world, us, source):
    world.list("OLD")
    world.history += [("OLD", "2020-01-02", "2021-03-01"), ("GONE", "2020-01-02", "2021-02-01")]
    world.history += [("ANCIENT", "1996-01-02", "1999-01-04")]

    result = pull(world, universe="sp500", source=source)

    assert result["status"][result["status"] != "ok"].to_dict() == {"GONE": "absent"}
    assert "ANCIENT" not in result.index
    assert known(us, "2021-02-26")[0] == world.members | {"OLD": ""}
    assert known(us, "2021-06-01")[0] == world.members
    assert_as_traded(us, world, "SPY", "2021-06-01")
    assert view(us, "2021-06-01").risk_free()[-1] == pytest.approx(world.fred["DTB3"]["2021-05-28"] / 100)
    assert us.version().notes["pull"]["start"] == "2001-01-01"
    assert "GONE" not in pull(world).index


@pytest.mark.parametrize(
    ("seen_at", "first_day"),
    [
        ("2021-06-01 21:00", "2021-06-02"),
        ("2021-06-02 17:00", "2021-06-02"),
        ("2021-06-05 09:00", "2021-06-07"),
    ],
)
def test_changes_count_from_when_they_were_first_seen(world, us, seen_at, first_day):
    pull(world, universe="sp500", source="alpaca")
    decided = known(us, "2021-06-01")
    world.list("NEW")
    del world.members["BBB"]
    world.members |= {"NEW": "Utilities", "AAA": "Materials"}
    world.history.append(("NEW", "2021-03-01", ""))
    world.fred["DTB3"]["2021-05-20"] = 9.0

    world.go_to(seen_at)
    assert pull(world).loc["sp500", "detail"] == "joined: NEW; left: BBB"
    refresh(us, world.go_to("2021-06-07 17:00"))

    assert known(us, "2021-06-01") == decided
    assert known(us, f"{pd.Timestamp(first_day) - pd.Timedelta(days=1):%F}")[0] == decided[0]
    members, rates = known(us, first_day)
    assert members == world.members
    assert rates[pd.Timestamp("2021-05-20")] == 0.09
    for symbol in ("NEW", "BBB"):  # backfilled; and priced though no one said that it is held
        assert_as_traded(us, world, symbol, "2021-06-07")


def test_a_leaver_is_given_up_once_its_bars_stop_unless_held(world, us):
    pull(world, universe="sp500", source="alpaca")
    del world.members["BBB"]
    world.halt("BBB", "2021-06-02", "2021-08-02")
    assert not refresh(us, world.go_to("2021-08-02 17:00")).failed
    assert "BBB" not in refresh(us, world.go_to("2021-08-03 17:00")).outcomes
    assert us.version().number < refresh(us, world.now, held=["BBB"]).version.number
    assert_as_traded(us, world, "BBB", "2021-08-03")


def test_a_value_that_arrives_late_is_not_known_early(world, us):
    pull(world, universe="sp500", source="alpaca")
    world.fail("fred")
    assert list(refresh(us, world.go_to("2021-06-02 17:00")).failed) == ["fred:DTB3"]
    decided = known(us, "2021-06-02")
    world.faults.clear()
    assert not refresh(us, world.now).failed
    refresh(us, world.go_to("2021-06-03 17:00"))
    assert known(us, "2021-06-02") == decided
    assert pd.Timestamp("2021-06-01") in known(us, "2021-06-03")[1].keys() - decided[1].keys()


@pytest.mark.parametrize("answer", [404, "garbage", "empty"])
def test_a_bad_member_list_changes_no_membership(world, us, answer):
    world.fail("members", answer=answer, times=1)
    with pytest.raises(PaperdeskError, match="Nothing was stored"):
        pull(world, universe="sp500", source="alpaca")
    pull(world, universe="sp500", source="alpaca")
    world.fail("members", answer=answer)
    assert list(refresh(us, world.go_to("2021-06-02 17:00")).failed) == ["sp500"]
    assert known(us, "2021-06-02")[0] == world.members


def test_a_cut_off_member_list_is_a_failure(world, us):
    world.members |= {f"S{n}": "Energy" for n in range(20)}
    pull(world, universe="sp500", source="alpaca")
    world.members = {"AAA": "Energy"}
    assert "cut off" in pull(world).loc["sp500", "detail"]
    assert rows(us, "membership")["end"].isna().all()


def test_a_membership_file_names_the_symbols(world, us, tmp_path):
    path = tmp_path / "members.csv"
    path.write_text("symbol,start,end\nBRK-B,2020-01-02,\nAAA,2020-01-02,2021-03-01\n")
    assert list(pull(world, membership=path).index) == ["BRK.B", "AAA"]
    seen = view(us, "2021-03-01")
    assert list(seen.symbols[seen.universe]) == ["BRK.B"]


def test_the_market_timing_preset_lags_each_series_to_its_release(world, us):
    pull(world, preset="market-timing")
    seen = view(us, "2021-05-10")
    assert list(seen.symbols) == ["SPY"]
    assert sorted(seen.macro_names) == ["aaa", "baa", "cpiaucns", "gs10", "tb3ms"]
    assert seen.macro("cpiaucns").iloc[-1] == world.fred["CPIAUCNS"]["2021-03-01"]
    assert seen.macro("gs10").iloc[-1] == pytest.approx(world.fred["GS10"]["2021-04-01"] / 100)
    assert pull(world)["version"].max() == 1


def zipped(content):
    archive = io.BytesIO()
    with ZipFile(archive, "w") as files:
        files.writestr("factors.CSV", content)
    return archive.getvalue()


def test_french_and_welch_goyal_join_imported_prices(world, us, workspace):
    markets.store(workspace, markets.random_closes(5, 2), "us")
    factors = "Made up\r\n\r\n,Mkt-RF,SMB,RF\r\n202101, 1.25, 0.50, 0.01\r\n202102, 3.00, 0.10, 0.02\r\n"
    world.files["F-F_Research_Data_Factors_CSV.zip"] = zipped(factors)
    world.files["49_Industry_Portfolios_CSV.zip"] = zipped(",Agric,Food\n202101,1.25,0.5\n202102,3,1\n")
    world.files["welch-goyal.csv"] = (
        'yyyymm,Index,D12,E12,AAA\n202011,"3,621.63",58.5,95.5,0.5\n202012,"3,756.07",58.3,94.1,0.5\n'
    )
    names = [
        "french:F-F_Research_Data_Factors",
        "welch-goyal",
        "aaa",
        "french:49_Industry_Portfolios",
        "NOPE",
    ]

    assert pull(world, series=names)["status"].tolist() == ["ok", "ok", "ok", "failed", "failed"]

    values = rows(us, "macro").set_index(["series", "date"])["value"]
    assert (values["mkt_rf", "2021-01-31"], values["index", "2020-12-31"]) == (0.0125, 3756.07)
    assert values["aaa", "2020-12-31"] == pytest.approx(world.fred["AAA"]["2020-12-01"] / 100)
    assert us.version().about.basis == "adjusted"
    assert pull(world)["version"].max() == 2


def test_the_published_files_are_read_as_they_really_are(world, shared, monkeypatch):
    files = {"members": "universe/constituents.csv", "history": "universe/sp500_ticker_start_end.csv"}
    monkeypatch.setattr(
        published, "download", lambda _, url: (shared / files[url.rpartition("/")[2]]).read_bytes()
    )
    members, history = published.sp500_members().set_index("symbol"), published.sp500_history()
    assert (len(members), members["sector"].nunique(), len(history)) == (503, 11, 1230)
    assert members.loc["BRK.B", "sector"] == "Financials"
