from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data import dataset
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.tables import About
from paperdesk.research.audit.altered_data import altered
from paperdesk.strategies.registry import BUILT_IN, strategy_class
from tests.markets import bars, random_closes, store

LEAKY = Path(__file__).with_name("leaky.py")
FEW = {"top": 3}


@pytest.fixture
def close(workspace):
    close = random_closes(300, 12)
    months = pd.date_range("2014-01-31", "2016-06-30", freq="ME")
    values = np.random.default_rng(0).normal(size=len(months))
    macro = pd.DataFrame(
        {"series": "cpi", "date": months, "known": months + pd.Timedelta(days=45), "value": values}
    )
    members = pd.DataFrame({"symbol": close.columns, "start": close.index[0], "end": pd.NaT})
    store(workspace, close, macro=macro, membership=members)
    return close


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("WholeSampleScaler", "target"),
        ("CentredAverage", "target"),
        ("TomorrowsMembers", "target"),
        ("UnreleasedMacro", "target"),
        ("OverlappingLabel", "training"),
    ],
)
def test_a_planted_leak_is_named_by_date_symbol_and_stage(close, name, stage):
    found = paperdesk.audit(f"{LEAKY}:{name}", "test", settings=FEW)
    first = found.faults.iloc[0]
    assert (found.passed, first["result"], first["stage"]) == (False, "leak", stage)
    assert first["date"] <= first["cut"]
    assert first["symbol"] in close


def test_a_model_that_fails_without_the_future_is_a_leak(close):
    found = paperdesk.audit(f"{LEAKY}:LabelPastTheEnd", "test", settings=FEW, cuts=1)
    assert "IndexError" in found.faults["detail"].iloc[0]


def test_a_cache_in_a_passed_class_or_an_imported_module_hides_no_leak(close, tmp_path):
    class Passed(strategy_class(f"{LEAKY}:WholeSampleScaler")):
        pass

    (tmp_path / "audited_spreads.py").write_text("CACHE = {}")
    (tmp_path / "mine.py").write_text(
        "from audited_spreads import CACHE\n"
        "from paperdesk import Ranking\n"
        "class Mine(Ranking):\n"
        "    def scores(self, view, account):\n"
        "        return CACHE.setdefault('last', view._market.close[-1])\n"
    )
    for strategy in (Passed, f"{tmp_path}/mine.py:Mine"):
        assert "leak" in paperdesk.audit(strategy, "test", settings=FEW, cuts=1).faults["result"].tolist()


def test_an_ensemble_passes_and_a_failed_retrain_is_a_blind_spot(close):
    assert paperdesk.audit(f"{LEAKY}:Ensemble", "test", settings=FEW, cuts=1).passed
    stale = paperdesk.audit(f"{LEAKY}:StaleModel", "test", settings=FEW, start="2015-05-01", end="2015-08-01")
    assert "no convergence" in stale.blind_spots[0]


def test_raw_prices_with_events_pass_and_a_leak_is_named_by_that_days_ticker(workspace):
    close = random_closes(80, 8)
    day = close.index
    close["NEW"] = close["S000"][10:]
    close.iloc[10:, 0] = close.iloc[30:, 1] = close.iloc[50:, 2] = close.iloc[:70, 7] = np.nan
    close.iloc[45:, 3] /= 2
    events = pd.DataFrame(
        [
            (day[10], "S000", "rename", None, "NEW", None),
            (day[30], "S001", "delist", -0.3, None, None),
            (day[45], "S003", "split", 2, None, None),
            (day[50], "S002", "takeover", 10, "S004", 0.5),
            (day[61], "S004", "dividend", 1, None, None),
            (day[70], "S005", "spinoff", None, "S007", 0.2),
        ],
        columns=["date", "symbol", "kind", "value", "other", "ratio"],
    )
    members = pd.DataFrame({"symbol": close.columns, "start": day[25], "end": pd.NaT})
    store(workspace, close, basis="raw", fields={"open": close * 1.01}, events=events)
    store(workspace, close, "late", membership=members)
    assert paperdesk.audit("reversal", "test", settings={"top": 2, "keep": True}, cuts=6).passed
    assert paperdesk.audit("equal-weight", "test", settings={"symbols": "S004,S007"}, cuts=1).passed

    class Members(paperdesk.Strategy):
        def decide(self, view, account):
            return dict.fromkeys(view.symbols[view.universe], 0.1)

    class Peeks(paperdesk.Strategy):
        def decide(self, view, account):
            return {view.symbols[0]: 1 / np.nanmean(view._market.close)}

    assert paperdesk.audit(Members, "late").passed
    assert paperdesk.audit(Peeks, "test", cuts=1, start=day[20]).faults["symbol"].iloc[0] == "NEW"


def test_monthly_bars_pass(workspace):
    close = random_closes(60, 8).set_axis(pd.date_range("2010-01-01", periods=60, freq="BME"))
    dataset = DataSet(workspace, "test")
    dataset.publish(dataset.stage(append={"bars": bars(close)}, about=About(frequency="monthly")))
    assert paperdesk.audit("momentum", "test", settings=FEW).passed
    assert not paperdesk.audit(f"{LEAKY}:CentredAverage", "test", settings=FEW).passed


def test_a_long_only_file_that_only_leans_to_tomorrows_winners_is_flagged(close, tmp_path):
    weights = (1 + 0.1 * np.sign(close.pct_change().shift(-1))) / 14
    weights.dropna().to_csv(tmp_path / "file.csv")
    assert not paperdesk.audit("weights", "test", settings={"file": tmp_path / "file.csv"}, cuts=1).passed


def test_a_model_cannot_even_ask_to_train_on_its_test_period(close):
    with pytest.raises(paperdesk.InputError, match="look-ahead"):
        paperdesk.backtest(f"{LEAKY}:TrainsOnItsTestYear", "test", start="2015-06-01")


def test_an_unseeded_strategy_is_not_called_a_leak(close, cli, workspace):
    unseeded = cli("audit", f"{LEAKY}:Unseeded", "--data", "test", "--set", "top=3")
    assert (unseeded.returncode, "unseeded" in unseeded.stdout, "leak" in unseeded.stdout) == (1, True, False)
    seeded = cli("audit", f"{LEAKY}:Seeded", "--data", "test", "--set", "top=3")
    assert (seeded.returncode, "opens itself" in seeded.stderr) == (0, True)
    assert not workspace.ledger.exists()


@pytest.mark.parametrize("strategy", ["scores", "weights"])
@pytest.mark.parametrize(("lead", "passed"), [(0, True), (1, False), (2, False)])
def test_a_file_made_from_later_returns_is_flagged(close, tmp_path, strategy, lead, passed):
    noisy = close.pct_change().shift(-lead) + np.random.default_rng(1).normal(0, 0.02, close.shape)
    noisy.dropna().to_csv(tmp_path / "file.csv")
    found = paperdesk.audit(strategy, "test", settings={"file": tmp_path / "file.csv"}, cuts=1)
    assert found.passed == passed
    assert found.checks["result"].iloc[-1] == ("plausible" if passed else "implausible")


SMALL = {
    "blend": {
        "sleeve": [
            {"name": "a", "strategy": "takeuchi", "set": {"epochs": 2}},
            {"name": "b", "strategy": "momentum"},
        ]
    },
    "sector-lstm": {"years": 1, "epochs": 1, "layers": 1, "covariates": True, "schedule": "weekly"},
    "takeuchi": {"epochs": 2},
    "deep-pricing": {"epochs": 2},
    "neural-portfolio": {"epochs": 1, "symbols": "S000,S001,S002", "schedule": "monthly"},
    "market-timing": {"learner": "nn1", "symbol": "S000", "candidates": 2, "ensemble": 1, "epochs": 3},
}


REQUIRED = {
    "fixed": {"weights": {"S000": 0.6, "S001": 0.4}},
    "blend": {
        "sleeve": [{"name": name, "strategy": name, "share": 0.5} for name in ("reversal", "momentum")]
    },
}


@pytest.mark.parametrize("strategy", sorted(set(BUILT_IN) - {"scores", "weights"}))
def test_every_built_in_passes(workspace, strategy):
    years = 13 if strategy in SMALL else 3
    close = random_closes(252 * years, 20, start=f"{2016 - years}-01-02")
    close.iloc[:-60, -1] = close.iloc[-40:, -2] = np.nan
    rng, months = np.random.default_rng(0), pd.date_range("2000-01-31", "2016-06-30", freq="ME")
    macro = [
        pd.DataFrame(
            {
                "series": name,
                "date": months,
                "known": months + pd.Timedelta(days=15),
                "value": rng.uniform(0.01, 0.05, len(months)),
            }
        )
        for name in ("tb3ms", "gs10", "baa", "aaa", "vix")
    ]
    fields = {
        "high": close * 1.01,
        "low": close * 0.99,
        "volume": close * 0 + rng.integers(1e5, 1e6, close.shape),
    }
    sectors = pd.DataFrame(
        {
            "symbol": close.columns,
            "sector": ["A", "B"] * 10,
        }
    )
    store(workspace, close, fields=fields, sectors=sectors, macro=pd.concat(macro))
    settings = (SMALL | REQUIRED).get(strategy)
    found = paperdesk.audit(
        strategy, "test", settings=settings, start="2015-03-01", end="2015-12-20", cuts=1, jobs=1
    )
    assert found.checks["result"].tolist()[:3] == ["same"] * 3
    assert found.passed


@pytest.mark.parametrize("how", ["removed", "scrambled"])
def test_a_split_that_was_settled_after_the_cut_keeps_earlier_levels(workspace, monkeypatch, how):
    """Even if its stock is renamed in between, or is one that the scrambling would delist."""
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    close = random_closes(60, 30)
    days, rows = close.index, bars(close)
    rows.loc[(rows["symbol"] == "S000") & (rows["date"] >= days[40]), "symbol"] = "NEW"
    events = [(days[40], "S000", "rename", None, "NEW")]
    events += [(days[50], symbol, "jump", 2, None) for symbol in ["NEW", *close.columns[1:]]]
    events = pd.DataFrame(events, columns=["date", "symbol", "kind", "value", "other"])
    stored = DataSet(workspace, "d")
    market = Market(stored.publish(stored.stage({"bars": rows, "events": events})), cache="write")
    other = altered(market, market.date(20), how, market.date(10))
    np.testing.assert_array_equal(other.close[:21, :30], close[:21] / 2)
