import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports.forecasts import Forecasts
from paperdesk.research.studies import deep_pricing
from paperdesk.research.studies.framework import AS_PAPER
from paperdesk.research.studies.spreads import Spread
from paperdesk.research.studies.takeuchi import confusion
from paperdesk.signals.pricing.model import LEARNERS
from tests.markets import store
from tests.signals.monthly import month_end_closes, reverting_closes


def test_the_takeuchi_study_finds_a_planted_effect_and_resumes(workspace, tmp_path):
    store(workspace, reverting_closes(6, 30))
    asked = {"settings": {"years": 3, "epochs": 6, "seeds": 2}, "jobs": 1, "out": tmp_path / "out"}
    tables = paperdesk.study("takeuchi", "test", **asked).tables
    headline = tables["headline"].set_index("measure")
    assert headline.loc["accuracy", "ours_as_paper"] > 0.58
    assert headline.loc["sharpe", ["ours_as_paper", "ours_tradable"]].min() > 3
    deciles = tables["deciles"].set_index("decile")["ours"]
    earned = headline.loc["annual_return", "ours_as_paper"]
    assert np.log1p(earned) == pytest.approx(deciles[10] - deciles[1], rel=0.1)
    assert (tables["seeds"].query("measure == 'sharpe'")["std"] > 0).all()
    assert (tmp_path / "out" / "confusion.csv").is_file()

    trained = paperdesk.models()
    again = paperdesk.study("takeuchi", "test", **asked).tables
    pd.testing.assert_frame_equal(again["headline"], tables["headline"])
    pd.testing.assert_frame_equal(paperdesk.models(), trained)


def test_the_deep_pricing_study_splits_by_time_and_its_accounts_earn_its_deciles():
    paperdesk.import_data(month_end_closes(reverting_closes(7, 20)).reset_index(), name="months")
    found = paperdesk.study("deep-pricing", "months", quick=True, jobs=1, start="2021-01-01")
    assert "long span is tested from 2021-05 to 2021-12, the short span from 2021-07 to" in found.summary
    tables, page = found.tables, found.path.read_text("utf-8")
    assert ("Chen Zhang" in page, 'id="seeds"' in page, "seeds" in tables) == (True, False, True)
    long = tables["long_span"].set_index("model")
    assert tuple(long.index) == LEARNERS
    assert long.loc["ols", "r2"] > 0.1
    assert tables["diebold_mariano_long"].set_index("model").loc["ols", "lstm"] < 0, "one epoch is too few"
    spreads = tables["deciles"].query("decile == 'spread'").set_index("model")
    np.testing.assert_allclose(spreads["sharpe"], long["sharpe"], rtol=1e-6)
    short = paperdesk.account(tables["accounts"].set_index("run").loc["lstm-short-0", "account"]).models
    assert [str(short[name].iloc[0])[:10] for name in ("train_start", "train_end")] == [
        "2016-11-30",
        "2021-05-28",
    ]


def test_the_comparison_finds_what_fields_add_and_value_weighted_accounts_earn_its_deciles(workspace):
    closes = reverting_closes(6, 24, reversal=0)
    paperdesk.import_data(month_end_closes(closes).reset_index(), name="months")
    asked = {"compare": "fields", "learners": "ols"}
    with pytest.raises(InputError, match="needs fields such as"):
        paperdesk.study("deep-pricing", "months", settings=asked)
    filers = month_end_closes(closes).iloc[:, :20]
    frames = {"cash": 1 + filers.pct_change().shift(-1), "assets": 0 * filers + 10}
    frames["market_cap"] = filers * np.arange(1, 21) ** 2
    table = pd.concat({name: frame.stack() for name, frame in frames.items()}, axis=1)
    paperdesk.import_data(name="months", fields=table.rename_axis(["date", "symbol"]).reset_index(), lag="0")
    found = paperdesk.study("deep-pricing", "months", settings=asked, jobs=1)
    assert "a value of assets, 20 in an average month" in found.summary
    assert found.conclusion.startswith("The fields give a reliable gain.")
    gains = found.tables["gains"].set_index("measure")
    assert (gains["t"] > 5).all()
    assert gains.loc["r2", ["prices", "fields"]].tolist() == pytest.approx(
        found.tables["headline"]["r2"].tolist()
    )
    assert gains.loc["rank_correlation", "prices"] < 0.2 < 0.9 < gains.loc["rank_correlation", "fields"]

    settings = {"learner": "ols", "require": "assets", "weighting": "value", "long": 1, "short": 1}
    account = paperdesk.backtest("deep-pricing", "months", "by-value", settings=settings, **AS_PAPER)
    earned = Spread(account, Market(DataSet(workspace, "months").version())).returns.mean()
    equal, by_value = (
        found.tables[name].set_index(["inputs", "decile"]).loc[("fields", "spread"), "realised"]
        for name in ("deciles", "deciles_by_value")
    )
    assert earned == pytest.approx(by_value, rel=1e-6)
    assert earned != pytest.approx(equal, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"compare": "field"}, "Did you mean 'fields'"),
        ({"learners": "ols"}, "add --set compare=fields"),
        ({"compare": "fields", "learners": "ols,lstn"}, "Did you mean 'lstm'"),
        ({"compare": "fields", "use_fields": False}, "chooses 'use_fields' itself"),
    ],
)
def test_the_comparison_refuses_settings_that_it_cannot_follow(settings, message, workspace):
    store(workspace, reverting_closes(1, 2))
    with pytest.raises(InputError, match=message):
        paperdesk.study("deep-pricing", "test", settings=settings)


@pytest.mark.parametrize("name", ["takeuchi", "deep-pricing"])
def test_a_study_refuses_before_it_trains(name, workspace):
    store(workspace, reverting_closes(3, 4))
    with pytest.raises(InputError, match="more than five years"):
        paperdesk.study(name, "test")
    with pytest.raises(InputError, match="chooses 'schedule' itself"):
        paperdesk.study(name, "test", settings={"schedule": "daily"})
    assert paperdesk.accounts().empty


def test_r_squared_is_against_zero():
    returns = pd.DataFrame([[1, -2, 3, 0, 2, np.nan]])
    assert deep_pricing.r_squared(pd.DataFrame([[0.5, -1, 1, 0.5, 1, np.nan]]), returns) == pytest.approx(
        1 - 6.5 / 18
    )


def test_the_confusion_matrix_counts_against_each_months_median():
    scores = pd.DataFrame([[0.6, 0.6, 0.6, 0.4], [0.4, 0.6, np.nan, np.nan]])
    returns = pd.DataFrame([[4, 3, 2, 1], [-2, -1, np.nan, np.nan]])
    assert (6 * confusion(Forecasts(scores, returns))).to_numpy().tolist() == [[2, 1], [0, 3]]
