import gzip
import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.data.sec import Company
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.market_cap import share_ratio
from paperdesk.market.view import MarketView
from paperdesk.workspace import Workspace
from tests.data.filings import COVER, company
from tests.markets import bars, store, wide

YEAR = "2014-01-01 2014-12-31"


def values(field, **tags):
    found = dict(Company(company(**tags)).fields())[field]
    return [
        (str(np.datetime64(end, "D")), str(np.datetime64(filed, "D")), value) for end, filed, value in found
    ]


def view_of(workspace, name="test", until=None):
    market = Market(DataSet(workspace, name).version(), until)
    return MarketView(market, len(market.days) - 1)


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    home, sec = tmp_path_factory.mktemp("sec"), shared / "sec"
    chosen = [("symbol", "in", ["AAPL", "KHC", "GOOGL", "KR", "EBAY", "DIS", "ORCL"])]
    prices = pd.read_parquet(shared / "us_daily.parquet", filters=chosen).query(
        "date >= @pd.Timestamp('2009').date()"
    )
    tickers, splits = sec / "company_tickers.json", sec / "splits.csv"
    paperdesk.import_data(prices, name="test", sec=sec, sec_tickers=tickers, splits=splits, home=home)
    rows = paperdesk.export_data("test", "fields", home=home).astype({"date": str, "known": str})
    return view_of(Workspace.at(home)), rows.set_index(["symbol", "field", "date"]).sort_index()


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (("KHC", "net_income", "2016-12-31"), [["2017-02-24", 3632e6], ["2019-06-10", 3596e6]]),
        (("AAPL", "net_income", "2023-09-30"), [["2023-11-06", 96_995e6]]),
        (("AAPL", "net_income_quarter", "2023-09-30"), [["2023-11-06", 22_956e6]]),
        (("GOOGL", "shares", "2021-12-31"), [["2022-02-03", 662_121e3], ["2022-07-28", 13_242e6]]),
    ],
)
def test_published_figures(real, key, expected):
    assert real[1].loc[[key], ["known", "value"]].to_numpy().tolist() == expected


def test_real_market_values_hold_across_splits_and_spin_offs(real):
    view = real[0]
    caps, returns = view.history("market_cap"), view.history("returns")
    assert caps.at["2020-06-30", "AAPL"] == pytest.approx(4_334_335_000 * 4 * 91.20, rel=1e-6)
    surprise = (caps / caps.shift() / (1 + returns)).stack().dropna()
    assert surprise.pop((pd.Timestamp("2015-07-20"), "EBAY")) == pytest.approx(1 / 2.376, rel=1e-3)
    # Oracle has a count a million times too large. Kroger's of 2015 is amended a day later.
    assert surprise.drop("KR", level=1).between(0.85, 1.25).all()
    assert caps["DIS"].first_valid_index().year == 2019  # a new CIK


def test_krogers_sixteen_week_quarter_adds_up(real):
    rows = real[1].loc["KR"]["value"]
    quarters = rows["revenue_quarter"].groupby("date").first()["2022-02":"2023-02"]
    assert len(quarters) == 4
    assert quarters.sum() == rows["revenue"].groupby("date").first()["2023-01-28"]


@pytest.mark.parametrize("cik", ["0000320193", "0001637459"])
def test_removing_later_filings_changes_no_earlier_value(shared, cik):
    document = json.loads(gzip.decompress((shared / f"sec/CIK{cik}.json.gz").read_bytes()))
    whole = dict(Company(document).fields())
    for cut in ("2022-08-01", "2019-06-06", "2017-02-23"):
        for tag in (tag for tags in document["facts"].values() for tag in tags.values()):
            for facts in tag["units"].values():
                facts[:] = [fact for fact in facts if fact["filed"] <= cut]
        last = np.datetime64(cut).astype(int)
        earlier = {name: [row for row in rows if row[1] <= last] for name, rows in whole.items()}
        assert dict(Company(document).fields()) == earlier
        assert earlier["net_income"]


def test_twelve_months_and_quarters_come_from_figures_for_the_year_to_date():
    flows = [
        ("2013-12-29 2014-04-19", 16, "2014-05-20"),  # 16 weeks
        ("2013-12-29 2014-10-04", 40, "2014-11-04"),
        ("2013-12-29 2015-01-03", 53, "2015-02-20"),  # 53 weeks
        ("2015-01-04 2015-04-25", 20, "2015-05-20"),
    ]
    tags = {"NetCashProvidedByUsedInOperatingActivities": flows}
    assert values("operating_cash_flow", **tags) == [
        ("2015-01-03", "2015-02-20", 53),
        ("2015-04-25", "2015-05-20", 57),
    ]
    assert [row[2] for row in values("operating_cash_flow_quarter", **tags)] == [16, 13, 20]


def test_repeats_add_nothing_and_a_restated_year_leaves_its_fourth_quarter_alone():
    income = [
        ("2014-01-01 2014-09-30", 7, "2014-11-03"),
        (YEAR, 10, "2015-02-02"),
        (YEAR, 10, "2016-02-01"),
        (YEAR, 2, "2017-02-01", {"frame": "CY2014", "fy": 2016}),
    ]
    assert [row[1:] for row in values("net_income", NetIncomeLoss=income)] == [
        ("2015-02-02", 10),
        ("2017-02-01", 2),
    ]
    assert values("net_income_quarter", NetIncomeLoss=income) == [("2014-12-31", "2015-02-02", 3)]


def test_an_amendment_wins_its_day_and_a_fact_from_the_future_is_dropped():
    assets = [
        ("2014-12-31", 2, "2015-02-02", {"form": "10-K/A"}),
        ("2014-12-31", 1, "2015-02-02", {"accn": "2"}),
        ("2041-12-31", 9, "2015-02-02"),
    ]
    for order in (assets, assets[::-1]):
        assert values("assets", Assets=order) == [("2014-12-31", "2015-02-02", 2)]


def test_other_tags_stand_in_for_missing_ones():
    def sheet(value):
        return [("2014-12-31", value, "2015-02-02")]

    assert (
        values("liabilities", LiabilitiesAndStockholdersEquity=sheet(9), StockholdersEquity=sheet(4))[0][2]
        == 5
    )
    assert values("shares", CommonStockSharesOutstanding=sheet(7))[0][2] == 7
    profit = [(YEAR, 6, "2015-02-02"), (YEAR, 6, "2016-02-01")]
    assert values("net_income", ProfitLoss=profit)[0][2] == 6
    assert [
        row[2] for row in values("net_income", ProfitLoss=profit, NetIncomeLoss=[(YEAR, 5, "2015-02-02")])
    ] == [5]
    renamed = [("2014-01-01 2014-03-31", 20, "2015-05-01"), ("2015-01-01 2015-03-31", 30, "2015-05-01")]
    revenue = values("revenue", SalesRevenueNet=[(YEAR, 100, "2015-02-02")], Revenues=renamed)
    assert [row[2] for row in revenue] == [100, 110]


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_count_that_is_a_thousand_times_too_large_is_passed_over(wrong):
    days = ["2015-02-02", "2015-05-01", "2015-08-03"]
    cover = [(day, 5e6 * (1000 if n == wrong else 1), day) for n, day in enumerate(days)]
    average = [(f"2014-10-01 {day}", 5.1e6, day) for day in days]
    counts = values("shares", **{COVER: cover, "WeightedAverageNumberOfSharesOutstandingBasic": average})
    assert [row[2] for row in counts] == [5.1e6 if n == wrong else 5e6 for n in range(3)]
    if wrong:
        assert [row[2] for row in values("shares", **{COVER: cover})] == [5e6, 5e6]


def test_counts_of_other_shares_than_trade_are_left_out():
    day = "2015-02-02"
    assert not values("shares", **{COVER: [(day, 1.6e6, day)], "StockholdersEquity": [(day, 2e11, day)]})
    assert not values("shares", **{COVER: [(day, 5e9, day, {"form": "20-F"})]})


@pytest.mark.parametrize(
    ("factor", "shares"),
    [
        (4, 4),
        (1.5, 1.5),
        (0.333333, 1 / 3),
        (1.998, 2),
        (1.196, 1),
        (1.252, 1),
        (2.01167, 1),
        (0.4725, np.nan),
    ],
)
def test_only_a_simple_fraction_changes_the_count(factor, shares):
    np.testing.assert_equal(share_ratio(factor), shares)


@pytest.fixture
def files(tmp_path):
    """A million shares, which become four on row 60. A spin-off takes 1/1.196 of the price on row 120."""
    counts = [("2014-12-31", 1e6, "2015-01-16"), ("2015-06-01", 4e6, "2015-06-05")]
    (tmp_path / "facts.json").write_text(json.dumps(company("0000000001", **{COVER: counts})))
    (tmp_path / "company_tickers.json").write_text(json.dumps({"0": {"cik_str": 1, "ticker": "BRK-B"}}))
    return {"name": "test", "sec": tmp_path / "facts.json", "sec_tickers": tmp_path / "company_tickers.json"}


TRADED = wide({"BRK.B": [100] * 60 + [25] * 60 + [25 / 1.196] * 30})
ADJUSTED = TRADED * 0 + 25 / 1.196
SPLITS = pd.DataFrame({"date": TRADED.index[[60, 120]], "symbol": "BRK.B", "ratio": [4, 1.196]})
CAPS = [np.nan] * 11 + [1e8] * 109 + [1e8 / 1.196] * 30  # Friday's filing is known after Monday's holiday


@pytest.mark.parametrize("prices", ["raw", "adjusted", "traded beside adjusted"])
def test_market_cap_is_the_same_on_any_prices_and_as_known_earlier(workspace, files, prices):
    if prices == "raw":
        store(workspace, TRADED, basis="raw", events=SPLITS.assign(kind="split", value=SPLITS["ratio"]))
    else:
        store(workspace, ADJUSTED if prices == "adjusted" else TRADED, fields={"adj_close": ADJUSTED * 0.9})
    paperdesk.import_data(**files, splits=None if prices == "raw" else SPLITS)
    caps = view_of(workspace).array("market_cap")
    np.testing.assert_allclose(caps[:, 0], CAPS)
    for row in (30, 60, 110):
        then = view_of(workspace, until=TRADED.index[row].date())
        np.testing.assert_array_equal(then.array("market_cap", 3), caps[row - 2 : row + 1])
    assert view_of(workspace).array("split_adjusted_shares", 1) == 1e6


def test_market_cap_survives_a_rescaled_download(workspace, files):
    paperdesk.import_data(bars(TRADED[:60]), name="test")
    paperdesk.import_data(bars(ADJUSTED[50:]), **files, splits=SPLITS)
    np.testing.assert_allclose(view_of(workspace).array("market_cap")[:, 0], CAPS, rtol=1e-4)


@pytest.mark.parametrize(
    ("date", "known", "count"),
    [(55, 65, 1.01e6), (55, 65, 4.04e6), (50, 55, 4.04e6)],
    ids=["old", "new", "early"],
)
def test_a_count_from_around_a_split_is_read_in_the_right_shares(workspace, date, known, count):
    store(workspace, ADJUSTED)
    days = TRADED.index
    shares = {"symbol": "BRK.B", "date": days[[0, date]], "known": days[[0, known]], "shares": [1e6, count]}
    paperdesk.import_data(name="test", fields=pd.DataFrame(shares), splits=SPLITS)
    assert view_of(workspace).array("market_cap")[70] == pytest.approx(1.01e8)


def test_without_splits_the_rest_is_imported_and_the_remedy_named(workspace, files):
    store(workspace, ADJUSTED)
    assert "--splits FILE" in paperdesk.import_data(**files)["notices"][-1]
    assert view_of(workspace).field_names == ["shares"]
    with pytest.raises(InputError, match="--splits FILE"):
        view_of(workspace).array("market_cap")
    assert paperdesk.list_fields("test")["field"].tolist() == ["shares"]
    assert "market_cap is now available" in paperdesk.import_data(name="test", splits=SPLITS)["notices"][-1]
    listed = paperdesk.list_fields("test").set_index("field")
    assert listed.index.tolist() == view_of(workspace).field_names
    assert listed.loc[["market_cap", "shares"], "origin"].tolist() == ["derived", "stored"]
    np.testing.assert_allclose(view_of(workspace).array("market_cap")[:, 0], CAPS)


def test_splits_without_share_counts_promise_no_market_cap(workspace, cli):
    store(workspace, ADJUSTED)
    assert "needs a field named shares" in paperdesk.import_data(name="test", splits=SPLITS)["notices"][-1]
    assert "has no fields" in cli("data", "fields", "test").stderr


def test_json_gzip_a_folder_and_a_zip_are_the_same(workspace, files, tmp_path):
    store(workspace, ADJUSTED)
    content = files["sec"].read_bytes()
    (tmp_path / "in").mkdir()
    (tmp_path / "in/CIK0000000001.json.gz").write_bytes(gzip.compress(content))
    with ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("facts/CIK0000000001.json", content)
        archive.writestr("empty.json", "{}")
    paths = [files["sec"], tmp_path / "in/CIK0000000001.json.gz", tmp_path / "in", tmp_path / "all.zip"]
    assert [paperdesk.import_data(**files | {"sec": path})["new_rows"] for path in paths] == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'{"cik": 1, "facts": {"us-', "cannot be read as company facts"),
        ("a.json", b"[1]", "cannot be read as company facts"),
        ("a.json.gz", gzip.compress(b"{}")[:-9], "cannot be read"),
        ("a.zip", b"<html>", "cannot be read as a zip"),
        ("a.json", b'{"cik": 2}', "holds no facts"),
        ("a.json", None, "does not exist"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_and_changes_nothing(workspace, files, tmp_path, name, content, message):
    store(workspace, ADJUSTED)
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        paperdesk.import_data(**files | {"sec": tmp_path / name})
    assert len(paperdesk.list_data("test")) == 1


def test_filings_never_go_to_an_earlier_holder_of_the_ticker(workspace, files):
    close = wide({"BRK.B": [1] * 30 + [np.nan] * 30 + [9] * 90, "OLD": [9] * 60 + [np.nan] * 90})
    events = {"date": close.index[[30, 60]], "symbol": ["BRK.B", "OLD"], "kind": ["delist", "rename"]}
    store(workspace, close, events=pd.DataFrame(events).assign(other=[None, "BRK.B"]))
    paperdesk.import_data(**files)
    np.testing.assert_array_equal(
        view_of(workspace).array("shares")[[20, -1]], [[np.nan, 1e6], [np.nan, 4e6]]
    )
