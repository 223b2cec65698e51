"""No setting is ignored, and a strategy can neither see ahead in `check` nor write to the market."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from pydantic import PrivateAttr

import paperdesk
from paperdesk import EstimatorModel, ModelRanking, Ranking, Strategy
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market import private_rows
from paperdesk.signals.identity import settings_of
from paperdesk.strategies.baselines import EqualWeight
from paperdesk.strategies.registry import configure, strategy_class
from tests.markets import random_closes, store
from tests.scheduler.desks import books
from tests.scheduler.tiny import Tiny

CLOSE = random_closes(350, 6)
CLOSE.iloc[:100, 5] = np.nan


@pytest.fixture(autouse=True)
def data(workspace):
    store(workspace, CLOSE)


@pytest.mark.parametrize(
    ("strategy", "given", "ignored"),
    [
        ("momentum", {"fraction": 0.2}, {"top": 3}),
        ("sector-lstm", {}, {"trees": 5, "leaf": 5, "tree_share": 0.5}),
        ("sector-lstm", {"learner": "forest"}, {"epochs": 1, "covariates": True, "training": "windows"}),
        ("takeuchi", {}, {"min_price": 10}),
        ("deep-pricing", {"learner": "ols"}, {"hidden": 4, "epochs": 1, "history": 3, "ensemble": 2}),
        ("deep-pricing", {}, {"lag_months": 3, "sheet": "A"}),
        ("market-timing", {"learner": "ols1"}, {"years": 20, "candidates": 3, "without": "tbl"}),
        ("market-timing", {"rule": "raw-timing", "rebalance": "monthly"}, {"risk_aversion": 3, "month": 1}),
        ("neural-portfolio", {"learner": "historical"}, {"layers": 2, "history": 100}),
        ("neural-portfolio", {"train_until": "2015-12-31"}, {"refit": "monthly"}),
        (Tiny, {}, {"refit": "yearly", "label": "fill"}),
    ],
)
def test_a_setting_without_effect_is_refused(strategy, given, ignored):
    for name, value in ignored.items():
        with pytest.raises(InputError, match=f"Setting '{name}' .*has no effect"):
            paperdesk.backtest(strategy, "test", settings=given | {name: value})


def test_weights_follow_their_schedule():
    weights = pd.DataFrame(np.random.default_rng(0).random((60, 2)) / 2, CLOSE.index[:60], CLOSE.columns[:2])
    paperdesk.backtest(weights, "test", "monthly", settings={"schedule": "monthly"})
    assert books("monthly").decisions["date"].tolist() == ["2015-01-30", "2015-02-27", "2015-03-31"]
    for setting in ({"schedule": "monthly"}, {"sheet": "Weights"}, {"encoding": "cp1252"}):
        with pytest.raises(InputError, match="has no effect"):
            paperdesk.backtest(weights.loc[["2015-01-30", "2015-02-27"]], "test", settings=setting)


class Yesterday(EstimatorModel):
    task = "regress"

    def features(self, view):
        return view.array("returns", 1).T

    def estimator(self):
        from sklearn.linear_model import Ridge

        return Ridge()


def trading(model):
    class Mine(ModelRanking):
        def model(self):
            return model(years=1)

    return Mine


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"period": "weekly"}, "period = 'weekly'. Choose from: 'daily', 'monthly'.*horizon"),
        ({"task": "regression"}, "task = 'regression'"),
        ({"allow_nan": "no"}, "allow_nan = 'no'"),
        ({"cross_sectional": "false"}, "Choose from: True, False"),
        ({"peroid": "monthly"}, "Did you mean 'period'"),
        ({"lables": lambda self, returns: returns}, "Did you mean 'labels'"),
        ({"cutoff": date(2015, 1, 1)}, "it is a method"),
        ({"horizon": 5}, "Pass it when you create the model"),
    ],
)
def test_a_models_unknown_value_or_misspelt_name_is_refused(attributes, message):
    model = type("Slip", (Yesterday,), attributes | {"__module__": "notebook"})
    with pytest.raises(InputError, match=message):
        paperdesk.backtest(trading(model), "test")


def test_a_strategys_misspelt_name_is_refused_unless_its_code_reads_it():
    class Hook(EqualWeight):
        def max_gros(self):
            return 3.0

    class Setting(EqualWeight):
        shedule: str = "monthly"

    class Meant(Strategy):
        schedules: int = 1

        def decide(self, view, account):
            return {"S000": self.schedules}

    for kind, meant in ((Hook, "max_gross"), (Setting, "schedule")):
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            paperdesk.backtest(kind, "test")
    assert len(paperdesk.backtest(Meant, "test", end="2015-01").fills)


@pytest.mark.parametrize(
    ("refit", "cutoffs"),
    [
        ("yearly", ["2015-12-31"]),
        ("quarterly", ["2015-12-31", "2016-03-31"]),
        ("monthly", ["2015-12-31", "2016-01-31", "2016-02-29", "2016-03-31"]),
    ],
)
def test_a_users_model_is_refitted_on_calendar_dates(refit, cutoffs):
    settings = {"refit": refit, "schedule": "weekly", "top": 1}
    paperdesk.backtest(
        trading(Yesterday), "test", settings=settings, start="2016-01-12", end="2016-04", jobs=1
    )
    assert sorted(str(cutoff)[:10] for cutoff in paperdesk.models()["cutoff"]) == cutoffs


@pytest.mark.parametrize(
    "name", ["sector-lstm", "takeuchi", "deep-pricing", "neural-portfolio", "market-timing"]
)
def test_every_built_in_model_takes_refit_and_keeps_its_hash(name):
    def model(**settings):
        account = AccountSettings(strategy=name, data="test", label_fill="next-open")
        return account.model(configure(strategy_class(name), settings))

    found = [model(refit=refit).cutoff(date(2020, 8, 31)) for refit in ("yearly", "quarterly", "monthly")]
    # Market timing learns up to the month before a refit.
    ends = ["2019-11-30", "2020-05-31"] if name == "market-timing" else ["2019-12-31", "2020-06-30"]
    assert list(map(str, found)) == [*ends, "2020-07-31"]
    assert settings_of(model(refit="monthly")) == settings_of(model())
    assert not {"refit", "label_fill", "horizon"} & settings_of(model()).keys()
    if name in ("sector-lstm", "takeuchi", "deep-pricing"):
        assert model(label="fill").label_fill == "next-open"


def test_check_sees_no_future_and_keeps_no_state(workspace):
    seen = []

    class Peeking(EqualWeight):
        _last: list = PrivateAttr(default_factory=list)

        def check(self, market):
            super().check(market)  # of a symbol that lists later
            seen.append((market.date(-1), market.close.shape))
            self._last.append(market.close[-1])

        def decide(self, view, account):
            seen.append(len(self._last))
            return {"S000": 1}

    paperdesk.backtest(Peeking, "test", settings={"symbols": "S005"}, start="2015-01-06", end="2015-01-07")
    assert seen == [(date(2015, 1, 6), (3, 5)), 0, 0]


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("most_copied", [0, 10**9])
def test_writing_through_torch_changes_neither_the_book_nor_a_later_view(monkeypatch, most_copied):
    import torch

    class Careful(Ranking):
        def scores(self, view, account):
            return view.array("close", 3)[0] + view.array("close")[-1]

    class Careless(Careful):
        def scores(self, view, account):
            scores = super().scores(view, account)
            for array in (view.array("close"), view.array("close", 2), view.members(), account.shares):
                torch.as_tensor(array).zero_()
            return scores

    monkeypatch.setattr(private_rows, "_MOST_BYTES_COPIED", most_copied)
    careful, careless = (
        paperdesk.backtest(kind, "test", end="2015-06").fills for kind in (Careful, Careless)
    )
    pd.testing.assert_frame_equal(careless, careful)


@pytest.mark.parametrize("declared", ["str", "Literal['fortnightly']"])
def test_an_unknown_schedule_in_a_users_class_is_refused(workspace, tmp_path, declared):
    (tmp_path / "mine.py").write_text(
        "from typing import Literal\nfrom paperdesk import Strategy\n"
        f"class Mine(Strategy):\n    schedule: {declared} = 'fortnightly'\n"
        "    def decide(self, view, context):\n        return {}\n"
    )
    store(workspace, random_closes(30, 2))
    with pytest.raises(InputError, match="Mine has schedule = 'fortnightly'"):
        paperdesk.backtest(f"{tmp_path / 'mine.py'}:Mine", "test")


@pytest.mark.parametrize(("strategy", "name"), [("equal-weight", "symbols"), ("momentum", "neutral")])
@pytest.mark.parametrize("given", [7203, [7203], True])
def test_a_list_of_names_that_is_not_text_is_refused(strategy, name, given):
    with pytest.raises(InputError, match=f"Setting '{name}' is .*Give names as text"):
        paperdesk.backtest(strategy, "test", settings={name: given})
