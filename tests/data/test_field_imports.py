import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from tests.markets import bars, random_closes, store

CLOSE = random_closes(130, 6)
ROWS = "symbol,date,Surprise\nS000,2015-01-31,1.5\nS001,2015-01-31,\n"
STRATEGIES = """
import numpy as np
from paperdesk import Strategy

class Honest(Strategy):
    schedule: str = "weekly"

    def values(self, view):
        return view.array("x", 1)[0]

    def decide(self, view, account):
        return {view.symbols[np.nan_to_num(self.values(view), nan=-9).argmax()]: 0.9}

class Early(Honest):
    def values(self, view):
        return view._market.panel("x")[min(view.row + 10, len(view._market.days) - 1), : view.width]
"""


def view_of(workspace, until=None):
    market = Market(DataSet(workspace, "test").version(), until)
    return MarketView(market, len(market.days) - 1)


@pytest.fixture
def load(workspace, tmp_path):
    store(workspace, CLOSE)

    def load(text, **options):
        (tmp_path / "f.csv").write_text(text)
        return paperdesk.import_data(name="test", fields=tmp_path / "f.csv", **options)

    return load


def exported(**options):
    return (
        paperdesk.export_data("test", "fields", **options)
        .astype({"known": str})[["known", "value"]]
        .to_numpy()
        .tolist()
    )


def test_an_export_has_the_fixed_columns_and_reads_back(load, cli):
    assert load(ROWS, lag="1m")["fields"] == 1
    text = cli("data", "export", "test", "--table", "fields", "--format", "csv").stdout
    assert text == "symbol,field,date,known,value\nS000,surprise,2015-01-31,2015-02-28,1.5\n"
    assert load(text)["new_rows"] == load(ROWS, lag="1m")["new_rows"] == 0


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ROWS, {}, "--lag 45d"),
        (ROWS, {"lag": "45"}, "such as 45d"),
        (ROWS, {"lag": "-3d"}, "such as 45d"),
        (ROWS, {"lag": 0, "expires": "0"}, "never"),
        (ROWS.replace("Surprise", "Close"), {"lag": 0}, "prices already give"),
        (ROWS + "S000,2015-01-31,2\n", {"lag": 0}, "given twice"),
        (ROWS + "S002,2015-01-31,many\n", {"lag": 0}, "row 4.*not a number"),
        ("symbol,date,known,x\nS000,2015-03-31,2015-03-30,1\n", {}, "is before"),
        ("symbol,date,known,x\nS000,2015-03-31,,1\n", {}, "give --lag"),
        ("symbol,date,x\nS000,2015-03-31,good\n", {"lag": 0}, "no values"),
    ],
    ids=range(10),
)
def test_mistakes_are_named_and_change_nothing(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)
    assert len(paperdesk.list_data("test")) == 1


def test_symbols_without_prices_are_named(load):
    assert "no prices for ZZZ," in load(ROWS + "ZZZ,2015-01-31,1\n", lag=0)["notices"][0]


def test_a_value_expires_as_the_user_says(load, workspace):
    for expires, last in (("5d", "2015-02-04"), ("1m", "2015-02-27")):
        load(ROWS, lag=0, expires=expires)
        assert view_of(workspace).history("surprise")["S000"].last_valid_index() == pd.Timestamp(last)


def test_a_changed_value_without_its_own_day_is_not_backdated(load):
    load(ROWS, lag="45d")
    changed, tomorrow = ROWS.replace("1.5", "2"), f"{pd.Timestamp.today() + pd.Timedelta(days=1):%F}"
    assert [load(changed, lag="45d")["revised_rows"] for _ in range(2)] == [1, 0]
    assert exported() == [["2015-03-17", 1.5], [tomorrow, 2]]
    with pytest.raises(InputError, match="--replace"):
        load(changed, lag="60d")
    load(changed, lag="60d", replace=True)
    assert (exported(), exported(version=2)) == ([["2015-04-01", 2]], [["2015-03-17", 1.5]])


def test_extra_columns_of_a_price_file_need_a_lag(workspace):
    prices = bars(CLOSE, market_cap=CLOSE * 7)
    with pytest.raises(InputError, match="--lag has nothing"):
        paperdesk.import_data(bars(CLOSE), name="test", lag=0)
    [notice] = paperdesk.import_data(prices, name="test")["notices"]
    assert "market_cap" in notice
    assert "--lag 0" in notice
    paperdesk.import_data(prices, name="test", lag=0)
    np.testing.assert_array_equal(view_of(workspace).array("market_cap"), CLOSE * 7)


def test_a_price_files_own_splits_give_market_cap(workspace):
    prices = bars(CLOSE, **{"Stock Splits": CLOSE * 0})
    prices.loc[600, "Stock Splits"] = 2
    shares = pd.DataFrame({"symbol": ["S000"], "date": "2015-01-02", "shares": 1e6})
    paperdesk.import_data(prices.drop(columns="adj_close"), name="test", fields=shares, lag=0)
    np.testing.assert_allclose(view_of(workspace).history("market_cap")["S000"], CLOSE["S000"] * 2e6)


@pytest.mark.parametrize("by", ["", " by size"])
def test_a_rule_picks_last_months_leaders_among_the_members(workspace, by):
    volume = random_closes(130, 6, seed=1) * np.random.default_rng(0).lognormal(0, 2, CLOSE.shape)
    members = pd.DataFrame({"symbol": CLOSE.columns[1:]})
    store(workspace, CLOSE, fields={"volume": volume}, membership=members)
    paperdesk.import_data(name="test", fields=bars(CLOSE, size=-volume)[["date", "symbol", "size"]], lag=0)
    paperdesk.import_data(name="test", universe=f"top 2{by}")
    months = CLOSE.index.to_period("M")
    sizes = (-volume).groupby(months).last() if by else (CLOSE * volume).groupby(months).sum()
    expected = (sizes.assign(S000=np.nan).rank(axis=1, ascending=False).shift() <= 2).loc[months].to_numpy()
    for row in (45, 60, 129):
        np.testing.assert_array_equal(
            view_of(workspace, CLOSE.index[row].date()).members(), expected[: row + 1]
        )
    paperdesk.backtest("equal-weight", "test", "a")
    assert set(paperdesk.fills("a")["symbol"]) <= set(CLOSE.columns[expected.any(axis=0)])
    assert paperdesk.audit("equal-weight", "test", cuts=1).passed
    paperdesk.import_data(name="test", universe="all")
    assert view_of(workspace).universe.sum() == 5


@pytest.mark.parametrize(
    ("rule", "message"), [("best", "top 500"), ("top 5", "no volume"), ("top 5 by x", "no field")]
)
def test_a_rule_that_cannot_work_is_refused(load, rule, message):
    with pytest.raises(InputError, match=message):
        paperdesk.import_data(name="test", universe=rule)


def weekly_values(seed):
    values = random_closes(130, 6, seed).diff()[5::5].rename_axis(columns="symbol")
    return values.stack().reset_index(name="x").assign(known=lambda rows: rows["date"] + pd.Timedelta(days=9))


def test_the_audit_catches_a_field_used_before_it_was_known(workspace, tmp_path):
    close = CLOSE.assign(OLD=CLOSE["S000"][:110], S000=CLOSE["S000"][110:])
    rename = {"date": CLOSE.index[[110]], "symbol": "OLD", "kind": "rename", "other": "S000"}
    store(workspace, close, events=pd.DataFrame(rename))
    paperdesk.import_data(name="test", fields=weekly_values(1))
    (tmp_path / "mine.py").write_text(STRATEGIES)
    assert paperdesk.audit(f"{tmp_path}/mine.py:Honest", "test", cuts=2).passed
    faults = paperdesk.audit(f"{tmp_path}/mine.py:Early", "test", cuts=2).faults
    assert set(faults["check"]) == {"later data removed", "later data scrambled"}


def test_a_backdated_import_does_not_rewrite_what_a_live_account_knew(workspace, tmp_path):
    store(workspace, CLOSE)
    paperdesk.import_data(name="test", fields=weekly_values(1))
    (tmp_path / "mine.py").write_text(STRATEGIES)
    paperdesk.create_account("live", f"{tmp_path}/mine.py:Honest", "test", start="2015-03-02")
    paperdesk.run_once(as_of="2015-04-30", jobs=1)
    fills = paperdesk.fills("live")
    assert paperdesk.verify("live").empty
    assert "live account keeps" in paperdesk.import_data(name="test", fields=weekly_values(2))["notices"][0]
    paperdesk.run_once(as_of="2015-05-04", jobs=1)
    assert paperdesk.fills("live")[: len(fills)].equals(fills)
    [cause] = paperdesk.verify("live").itertuples()
    assert (cause.cause, cause.as_known) == ("revised data", False)
    assert cause.detail.startswith("The x of S000 on 2015-03-02")


@pytest.mark.parametrize(
    ("time", "first"), [("", 3), (" 07:30", 3), (" 16:05", 4), ("T21:30:00Z", 4), (" 5:30 PM", 4)]
)
def test_news_after_the_close_counts_from_the_next_day(workspace, load, time, first):
    load(f"symbol,date,known,x\nS000,2015-01-31,2015-02-03{time},1\n")
    load(f"symbol,date,y\nS000,2015-02-03{time},1\n", lag=0)
    rates = pd.DataFrame({"series": ["z"], "date": "2015-01-31", "value": 1, "known": f"2015-02-03{time}"})
    paperdesk.import_data(name="test", macro=rates)
    days = [view_of(workspace).history(name)["S000"].first_valid_index() for name in "xy"]
    assert [*days, *paperdesk.export_data("test", "macro")["known"]] == [pd.Timestamp(2015, 2, first)] * 3


TRADED = bars(CLOSE)[["date", "symbol", "close"]]
PAYING = TRADED["close"] * np.where(TRADED["date"] < CLOSE.index[90], 0.95, 1)
SHARES = pd.DataFrame({"symbol": CLOSE.columns, "date": "2014-12-31", "known": "2014-12-31", "shares": 1e6})
SPLIT = pd.DataFrame({"date": [CLOSE.index[60]], "symbol": "S001", "ratio": 2})


@pytest.mark.parametrize(
    "columns", [{"adj_close": PAYING}, {"close": PAYING, "Dividends": 0.01, "Stock Splits": 0}]
)
def test_closes_that_hold_later_dividends_give_no_market_cap(workspace, columns):
    prices = TRADED.drop(columns="close").assign(**columns)
    done = paperdesk.import_data(prices, name="test", fields=SHARES, splits=SPLIT)
    assert "adjusted for later dividends" in done["notices"][-1]
    assert list(view_of(workspace).field_names) == ["shares", "split_adjusted_shares"]
    with pytest.raises(InputError, match="both close and adj_close"):
        view_of(workspace).array("market_cap")
    with pytest.raises(InputError, match="cannot rank every stock"):
        paperdesk.import_data(name="test", universe="top 2 by market_cap")
    paperdesk.import_data(
        TRADED.assign(adj_close=PAYING).query("symbol == 'S000'"), name="test", replace=True
    )
    caps = view_of(workspace).history("market_cap")
    np.testing.assert_allclose(caps.pop("S000"), CLOSE["S000"] * 1e6)
    assert caps.isna().all(axis=None)


def test_splits_that_the_prices_still_show_are_refused():
    halved = (TRADED["symbol"] == "S001") & (TRADED["date"] >= CLOSE.index[60])
    with pytest.raises(InputError, match=r"jump at their splits \(S001"):
        paperdesk.import_data(TRADED.assign(close=TRADED["close"] / (1 + halved)), name="test", splits=SPLIT)
