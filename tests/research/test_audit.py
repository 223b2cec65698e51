from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import random_closes, store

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


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        ("buy-and-hold", {}),
        ("equal-weight", {}),
        ("reversal", {}),
        ("momentum", {}),
        ("sector-lstm", {"years": 1, "epochs": 1, "layers": 1, "covariates": True, "schedule": "weekly"}),
        ("takeuchi", {"epochs": 2}),
        ("deep-pricing", {"epochs": 2}),
        ("neural-portfolio", {"epochs": 1, "symbols": "S000,S001,S002", "schedule": "monthly"}),
        ("market-timing", {"learner": "nn1", "symbol": "S000", "candidates": 2, "ensemble": 1, "epochs": 3}),
    ],
)
def test_every_built_in_passes(workspace, strategy, settings):
    close = random_closes(252 * 13, 20, start="2003-01-02")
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
    sectors = pd.DataFrame({"symbol": close.columns, "sector": ["A", "B"] * 10})
    store(workspace, close, fields=fields, sectors=sectors, macro=pd.concat(macro))
    found = paperdesk.audit(
        strategy, "test", settings=settings, start="2015-03-01", end="2015-12-20", cuts=1, jobs=1
    )
    assert found.checks["result"].tolist()[:3] == ["same"] * 3
    assert found.passed
