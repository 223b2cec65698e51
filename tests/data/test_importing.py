import json
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from paperdesk.data.dataset import DataSet
from paperdesk.data.exporter import export_data, list_data
from paperdesk.data.importer import import_data
from paperdesk.errors import InputError
from paperdesk.market.market import Market

DAYS = pd.bdate_range("2023-01-03", periods=90)


def traded(seed=0, symbol="KO"):
    """Raw bars with two splits and two dividends, and the total-return price behind them."""
    random = np.random.default_rng(seed)
    worth = 100 * np.exp(random.normal(0, 0.01, len(DAYS)).cumsum())
    split, dividend_yield = np.ones(len(DAYS)), np.zeros(len(DAYS))
    split[[35, 65]], dividend_yield[[20, 50]] = [4, 0.5], 0.01
    close = worth / np.cumprod(split * (1 + dividend_yield))
    bars = {"open": close * 0.99, "close": close, "volume": 1e6, "dividend": close * dividend_yield}
    return pd.DataFrame({"date": DAYS, "symbol": symbol, **bars, "split": split}), worth


def download(kind, rows, seed=0, symbol="KO"):
    """What a vendor would serve after the first so many days."""
    bars, worth = (part[:rows] for part in traded(seed, symbol))
    later = bars["split"].prod() / bars["split"].cumprod()
    adj_close = worth / worth[-1] * bars["close"].iloc[-1]
    scaled = bars.assign(
        **{name: bars[name] / later for name in ("open", "close", "dividend")}, volume=1e6 * later
    )
    return {
        "raw": bars,
        "yahoo": scaled.assign(adj_close=adj_close).rename(columns={"split": "Stock Splits"}),
        "adjusted": scaled.assign(adj_close=adj_close).drop(columns=["dividend", "split"]),
        "closes": bars[["date", "symbol"]].assign(close=adj_close),
        "crsp": bars[["date", "symbol"]].assign(PRC=bars["close"], RET=pd.Series(worth).pct_change()),
    }[kind]


KINDS = ["raw", "yahoo", "adjusted", "closes", "crsp"]


@pytest.fixture
def assert_true_returns(workspace):
    def check(name="d", symbol="KO", seed=0):
        market = Market(DataSet(workspace, name).version())
        returns = market.panel("returns")[1:, market.column_of[symbol]]
        np.testing.assert_allclose(returns, pd.Series(traded(seed)[1]).pct_change()[1:], atol=1e-9)

    return check


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_importing_in_parts_equals_importing_at_once(kind, seed, assert_true_returns):
    whole = pd.concat([download(kind, 90), download(kind, 90, 1, "PEP")])
    cuts = [0, *np.sort(np.random.default_rng(seed).choice(np.arange(3, 88, 4), 3, replace=False)), 90]
    overlap = seed % 2 * 3
    parts = [whole[whole["date"].isin(DAYS[max(a - overlap, 0) : b])] for a, b in pairwise(cuts)]
    import_data(whole, name="whole")
    import_data(parts[::-1], name="files")
    for part in parts:
        import_data(part, name="d")
    assert_frame_equal(export_data("d"), export_data("whole"))
    assert_frame_equal(export_data("files"), export_data("whole"))
    assert_true_returns()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("overlap", [1, 10, 30])
def test_later_downloads_make_no_false_return_and_keep_the_stored_level(kind, overlap, assert_true_returns):
    overlap += (kind, overlap) == ("closes", 1)  # one close alone proves no factor
    import_data(download(kind, 30), name="d")
    before = export_data("d")
    results = [import_data(download(kind, rows)[rows - 30 - overlap :], name="d") for rows in (60, 90)]
    assert [(result["new_rows"], result["revised_rows"]) for result in results] == [(30, 0), (30, 0)]
    assert ("scaled to match" in " ".join(results[0]["notices"])) == (kind in ("adjusted", "closes"))
    assert_frame_equal(export_data("d")[:30], before)
    assert_true_returns()


@pytest.mark.parametrize("cut", [30, 40, 50, 70, 89])
@pytest.mark.parametrize("overlap", [0, 15])
def test_crsp_securities_are_followed_across_exports(cut, overlap, assert_true_returns):
    renamed = download("crsp", 90).assign(PERMNO=1, symbol=["KO"] * 40 + ["NEW"] * 50)
    ended = download("crsp", 90, 1, "X")[:30].assign(PERMNO=2)
    heir = download("crsp", 90, 2, "X")[50:].assign(PERMNO=3)
    failed = download("crsp", 90, 3, "F").assign(PERMNO=4)
    failed.loc[89, ["symbol", "PRC", "RET", "DLRET"]] = [None, np.nan, np.nan, -0.3]
    whole = pd.concat([renamed, ended, heir, failed])
    import_data(whole, name="whole")
    for part in (whole[whole["date"] < DAYS[cut]], whole[whole["date"] >= DAYS[cut - overlap]]):
        import_data(part, name="d")
    for table in ("bars", "events"):
        assert_frame_equal(export_data("d", table), export_data("whole", table))
    assert_true_returns()
    assert import_data(whole, name="d")["version"] == 2


def test_a_chained_level_carries_over_to_a_file_without_overlap(assert_true_returns):
    import_data(download("adjusted", 30), name="d")
    import_data(download("adjusted", 70)[25:], name="d")
    import_data(download("adjusted", 90)[70:], name="d")
    assert_true_returns()


def test_rounded_prices_are_chained_without_revisions():
    import_data(download("closes", 30).round({"close": 2}), name="d")
    assert import_data(download("closes", 60).round({"close": 2}), name="d")["revised_rows"] == 0


@pytest.mark.parametrize("backfill", [False, True])
def test_yahoo_bars_become_the_prices_that_were_traded(backfill):
    bars = download("yahoo", 90)
    for part in [bars[30:], bars[:30]] if backfill else [bars]:
        import_data(part, name="d")
    expected = traded()[0].drop(columns=["date", "symbol"])
    np.testing.assert_allclose(export_data("d")[list(expected)], expected)


def test_a_split_that_the_file_does_not_list_is_refused():
    import_data(download("yahoo", 25), name="d")
    with pytest.raises(InputError, match="no split explains"):
        import_data(download("yahoo", 40)[20:30], name="d")


@pytest.mark.parametrize("column", ["close", "adj_close"])
def test_a_file_with_one_price_keeps_the_stored_dividends(column, assert_true_returns):
    bars = download("adjusted", 90)
    import_data(bars[:80], name="d")
    assert import_data(bars[["date", "symbol"]].assign(close=bars[column]), name="d")["revised_rows"] == 0
    assert_true_returns()


def test_a_months_gap_before_an_append_moves_no_price(workspace):
    ko, pep = download("closes", 90), download("closes", 90, 1, "PEP")
    import_data(ko[:60], pep[:38], name="d")
    import_data(ko[60:], pep[60:], name="d")
    market = Market(DataSet(workspace, "d").version())
    expected = pep["close"].mask((pep.index >= 38) & (pep.index < 60))
    np.testing.assert_array_equal(market.close[:, market.column_of["PEP"]], expected)


def test_mixed_bases(assert_true_returns):
    result = import_data(download("raw", 90), download("closes", 90, 1, "PEP"), name="d")
    assert result["basis"] == "adjusted"
    assert "turned into adjusted" in result["notices"][0]
    assert_true_returns()
    import_data(download("raw", 90), name="raw")
    with pytest.raises(InputError, match="holds raw prices"):
        import_data(download("closes", 90, 1, "PEP"), name="raw")


def test_nothing_new_writes_nothing(workspace):
    tables = {
        "membership": pd.DataFrame({"symbol": ["KO"], "start": ["2020-01-02"]}),
        "sectors": pd.DataFrame({"symbol": ["KO"], "sector": ["Staples"]}),
        "macro": pd.DataFrame({"date": DAYS, "vix": 20.0}),
        "events": pd.DataFrame({"date": DAYS[-1:], "symbol": "KO", "kind": "delist"}),
        "calendar": "24/5",
    }
    import_data(download("yahoo", 90), name="d", **tables)
    files = set(workspace.datasets.rglob("*"))
    assert import_data(download("yahoo", 90), name="d", **tables)["version"] == 1
    assert set(workspace.datasets.rglob("*")) == files


def test_a_correction_is_a_new_version_but_a_conflict_is_refused():
    bars = download("closes", 30)
    corrected = bars[29:].assign(close=7.0)
    with pytest.raises(InputError, match="Two files price KO on 2023-02-13"):
        import_data(bars, corrected, name="d")
    assert list_data().empty
    import_data(bars, name="d")
    assert import_data(corrected, name="d")["revised_rows"] == 1
    assert [export_data("d", version=n)["close"].iloc[-1] for n in (1, 2)] == [bars["close"].iloc[-1], 7]


def test_replacing_a_symbol_leaves_the_others():
    import_data(download("closes", 30), download("closes", 30, 1, "PEP"), name="d")
    import_data(download("closes", 10).assign(close=7.0), name="d", replace=True)
    assert export_data("d").groupby("symbol").size().to_dict() == {"KO": 10, "PEP": 30}
    assert set(export_data("d", symbols=["ko"])["close"]) == {7}


def test_events_can_be_corrected_and_removed(tmp_path):
    event = pd.DataFrame({"date": DAYS[-1:], "symbol": "KO", "kind": "delist", "value": -0.3})
    import_data(download("raw", 90), name="d", events=event)
    import_data(name="d", events=event.assign(value=-0.5))
    assert export_data("d", "events")["value"].tolist() == [-0.5]
    (none := tmp_path / "events.csv").write_text("date,symbol,kind\n")
    import_data(name="d", events=none, replace=True)
    assert export_data("d", "events").empty


def test_a_split_is_not_booked_on_adjusted_prices():
    split = pd.DataFrame({"date": DAYS[:1], "symbol": "KO", "kind": "split", "value": 2})
    with pytest.raises(InputError, match="--basis raw"):
        import_data(download("closes", 30), name="d", events=split)


def test_a_dividend_on_a_day_without_a_price_is_kept():
    bars = download("raw", 30)
    import_data(bars.assign(close=bars["close"].mask(bars["dividend"] > 0)), name="d")
    assert export_data("d", "events")[["date", "value"]].values.tolist() == [[DAYS[20], bars["dividend"][20]]]


def test_a_macro_revision_is_not_known_early(workspace):
    first = pd.DataFrame({"date": ["2023-01-01", "2023-02-01"], "CPIAUCNS": [299.0, 300.0]})
    import_data(download("closes", 90), name="d", macro=first)
    for _ in range(2):
        import_data(name="d", macro=first.assign(CPIAUCNS=[299.0, 301.0]))
    version = DataSet(workspace, "d").version()
    macro, today = Market(version).macro, np.datetime64(date.today())
    assert version.number == 2
    assert [macro.series("cpiaucns", day).iloc[-1] for day in (today, today + 1)] == [300, 301]


@pytest.mark.parametrize(
    ("dates", "frequency", "calendar"),
    [
        (pd.bdate_range("2023-06-01", "2023-08-31").drop(["2023-06-19", "2023-07-04"]), "daily", "XNYS"),
        (pd.bdate_range("2023-06-01", "2023-08-31"), "daily", "24/5"),
        (pd.date_range("2023-06-01", "2023-06-20"), "daily", "24/7"),
        (pd.date_range("2020-01-01", periods=30, freq="BME"), "monthly", "XNYS"),
    ],
)
def test_frequency_and_calendar(dates, frequency, calendar):
    result = import_data(pd.DataFrame({"KO": 1.0}, dates), name="d")
    assert (result["frequency"], result["calendar"]) == (frequency, calendar)


def test_monthly_bars_share_their_dates_and_do_not_mix_with_others():
    def bars(symbol, frequency):
        return pd.DataFrame({symbol: 1.0}, pd.date_range("2020-01-01", periods=12, freq=frequency))

    import_data(bars("KO", "BME"), bars("PEP", "ME"), name="d")
    assert export_data("d")["date"].nunique() == 12
    for frequency, message in [("B", "separate data sets"), ("W", "7 days apart")]:
        with pytest.raises(InputError, match=message):
            import_data(bars("T", frequency), name="d")


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr("paperdesk.data.merge.bars.MOST_ROWS", 50)
    with pytest.raises(InputError, match="at most 50 bars"):
        import_data(download("raw", 90), name="d")


def test_a_folder_with_a_file_for_each_day(tmp_path):
    whole = pd.concat([download("raw", 5), download("raw", 5, 1, "PEP")])
    (folder := tmp_path / "days").mkdir()
    for day, bars in whole.groupby("date"):
        bars.to_csv(folder / f"{day:%Y%m%d}.csv", index=False)
    (folder / "holiday.csv").touch()
    (folder / "README.txt").write_text("Saved daily.")
    assert "holiday.csv" in import_data(folder, name="d")["notices"][0]
    import_data(whole, name="whole")
    assert_frame_equal(export_data("d"), export_data("whole"))


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_imports_to_the_same(kind, cli, tmp_path):
    basis = import_data(download(kind, 90), name="d")["basis"]
    exported = cli("data", "export", "d", "--format", "csv").stdout
    assert exported.startswith("date,symbol,open,high,low,close,adj_close,volume,dividend,split\n")
    (path := tmp_path / "exported.csv").write_text(exported)
    assert (
        json.loads(cli("data", "import", path, "--name", "copy", "--format", "json").stdout)["basis"] == basis
    )
    assert_frame_equal(export_data("copy"), export_data("d"), check_exact=True)


def test_a_symbol_is_not_exported_as_a_formula(cli, tmp_path):
    import_data(download("closes", 3, symbol="=A1"), name="d")
    cli("data", "export", "d", "--out", path := tmp_path / "out.csv")
    assert ",'=A1," in path.read_text()
    import_data(path, name="copy")
    assert set(export_data("copy")["symbol"]) == {"=A1"}


def test_one_bad_file_exits_2_and_changes_nothing(cli, tmp_path):
    (good := tmp_path / "KO.csv").write_text("Dag;Slot\n02.01.2024;5,5\n")
    (bad := tmp_path / "sectors.csv").write_text("symbol,colour\nKO,red\n")
    command = ["data", "import", good, "--name", "d", "--column", "Slot=close", "--date-order", "dmy"]
    failed = cli(*command, "--sectors", bad)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert "no sector column" in failed.stderr
    assert json.loads(cli("data", "list", "--format", "json").stdout) == []
    assert cli(*command).returncode == 0
    assert json.loads(cli("data", "list", "--format", "json").stdout)[0]["end"] == "2024-01-02"


def test_exports_of_what_is_not_there():
    import_data(name="d", macro=pd.DataFrame({"date": DAYS, "vix": 20.0}))
    assert export_data("d").empty
    import_data(download("closes", 3), name="d")
    with pytest.raises(InputError, match=r"KOO.*KO\b"):
        export_data("d", symbols=["koo"])
    assert list_data("d")["symbols"].tolist() == [0, 1]


def test_an_import_names_a_skipped_session_but_not_a_holiday(workspace):
    def notices(*days):
        bars = pd.DataFrame({"date": days, "symbol": "KO", "close": 40.0})
        return import_data(bars, name="days")["notices"]

    notices("2017-12-20", "2017-12-21", "2017-12-22")
    assert notices("2017-12-26") == []
    assert "no bars for 2017-12-27, 2017-12-28." in notices("2017-12-29")[0]
    assert notices("2017-12-27", "2017-12-28") == []
