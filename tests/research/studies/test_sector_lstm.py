import numpy as np
import pandas as pd
import pytest

from paperdesk.errors import InputError
from paperdesk.reports.forecasts import Forecasts
from paperdesk.research.studies.framework import study
from paperdesk.research.studies.sector_lstm import permutation_tests, skill
from tests.markets import store
from tests.signals.planted import planted_closes, sector_table

SMALL = {"years": 1, "top": 3, "hidden": 8, "learning_rate": 0.01, "trees": 10, "tree_share": 1, "leaf": 5}


def test_the_study_shows_a_planted_reversal_and_sector_effect(workspace, tmp_path):
    closes = planted_closes(300, stocks=18, reversal=0.4, drift=0.003)
    store(workspace, closes, sectors=sector_table(closes))
    found = study("sector-lstm", "test", quick=True, out=tmp_path, end="2016-03-01", settings=SMALL)
    tables = {name: table.set_index(table.columns[0]) for name, table in found.tables.items()}

    headline = tables["headline"]
    assert headline.loc["sharpe", "ours_as_paper"] > 3
    fees = 2 * headline.loc["daily_turnover", "ours_as_paper"]
    assert headline.loc["daily_cost_bps", "ours_as_paper"] == pytest.approx(fees)
    assert tables["sharpe"].index.tolist() == ["sector", "base", "forest", "industry-momentum", "market"]
    assert tables["hit_rates"].loc["sector", "traded_accuracy"] > 0.6
    assert tables["alignment"].loc[2016, ["with_trailing", "with_realised"]].min() > 0.8
    assert tables["sectors"].set_index("sector")["tilt"].idxmax() == "Rising"
    assert tables["layers"].loc[3, "sharpe"] == headline.loc["sharpe", "ours_as_paper"]
    assert tables["seeds"].loc["rank_correlation", "std"] > 0
    assert (tmp_path / "index.html").exists()


def test_data_that_cannot_serve_is_refused_before_training(workspace):
    closes = planted_closes(300)
    store(workspace, closes, "bare")
    store(workspace, closes, "short", sectors=sector_table(closes))
    with pytest.raises(InputError, match="no sectors"):
        study("sector-lstm", "bare")
    with pytest.raises(InputError, match="3 years to learn from"):
        study("sector-lstm", "short")
    with pytest.raises(InputError, match="chooses 'fraction' itself"):  # hit rates are of the `top` names
        study("sector-lstm", "short", settings={"fraction": 0.1})
    assert not workspace.models.exists()


def test_hit_rates_by_hand():
    scores = pd.DataFrame([[0.6, 0.55, 0.52, 0.45, 0.42, 0.4, np.nan]])
    returns = pd.DataFrame([[-0.01, 0.02, 0.03, 0.01, -0.02, -0.03, np.nan]])
    day = skill(Forecasts(scores, returns), top=1).iloc[0]
    assert (day["accuracy"], day["traded_accuracy"]) == pytest.approx((4 / 6, 1 / 2))


def test_the_permutation_test_counts_orderings():
    years = pd.DataFrame({"with_realised": [1, 2, 3, 4, 5], "accuracy_gain": [2, 4, 6, 8, 10.0]})
    tests = permutation_tests(years.assign(sharpe_gain=[5, 4, 3, 2, 1.0]), seed=0)
    assert tests["p_value"].tolist() == pytest.approx([1 / 120, 1])
    assert tests["holm_p_value"].tolist() == pytest.approx([2 / 120, 1])
