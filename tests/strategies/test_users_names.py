"""A name that a user's code gives a meaning keeps it, though a built-in setting has the same name."""

from dataclasses import dataclass
from datetime import date
from typing import ClassVar

import pandas as pd
import pytest
from pydantic import field_validator

import paperdesk
from paperdesk import EstimatorModel, InputError, ModelRanking, Ranking
from paperdesk.market.view import MarketView
from paperdesk.signals.class_options import check_declared, check_values
from paperdesk.signals.identity import settings_of
from paperdesk.strategies.learning import account_model, check_model_settings
from tests.markets import market_of, random_closes, store

CLOSE = random_closes(300, 8)


class Plain(Ranking):
    top: int = 2

    def scores(self, view, account):
        return -view.array("returns", 1)[0]


def fills(kind, **settings):
    found = paperdesk.backtest(kind, "test", settings=settings, start="2015-03-02", end="2015-03-10").fills
    return found[["date", "symbol", "quantity"]]


class Fields(Plain):
    weighting: str = "score"
    neutral: bool = True
    target_vol: float = 15
    benchmark: str = "S000"
    legs: int = 2

    def scores(self, view, account):
        assert (self.neutral, self.target_vol, self.legs) == (True, 15, 2)
        assert all([self.weighting, self.benchmark])
        return super().scores(view, account)


class Methods(Plain):
    benchmark: ClassVar[str] = "S000"

    @property
    def exit_rank(self):
        return 1

    def neutral(self, scores):
        return scores - self.exit_rank - len(self.benchmark)

    def scores(self, view, account):
        return self.neutral(super().scores(view, account))

    @field_validator("top")
    @classmethod
    def validate_top(cls, top):
        return top


def test_a_rankings_own_names_keep_their_meaning(workspace):
    store(workspace, CLOSE)
    pd.testing.assert_frame_equal(fills(Fields, weighting="cap", benchmark="S001"), fills(Plain))
    pd.testing.assert_frame_equal(fills(Methods), fills(Plain))
    pd.testing.assert_frame_equal(fills(Fields, exit_rank=4), fills(Plain, exit_rank=4))
    with pytest.raises(InputError, match=r"'ic'.*must rename its own `weighting`"):
        fills(Fields, ic=0.1)


def test_a_name_that_a_helper_file_reads_is_the_users(workspace, tmp_path):
    store(workspace, CLOSE)
    (tmp_path / "sizing.py").write_text("RULES = {'a': lambda s: s.target_vol * s.schedules}\n")
    (tmp_path / "mine.py").write_text(
        "import sizing\nfrom paperdesk import Ranking\n"
        "class Mine(Ranking):\n    top: int = 2\n    target_vol: float = 0.02\n    schedules: int = 1\n"
        "    def scores(self, view, account):\n"
        "        return -view.array('returns', 1)[0] * sizing.RULES['a'](self)\n"
    )
    pd.testing.assert_frame_equal(fills(str(tmp_path / "mine.py")), fills(Plain))


def test_a_name_that_is_only_declared_is_a_new_default(workspace):
    class Defaults(Plain):
        neutral: str = "beta"
        target_vol: float = 0.05

    class Slip(Plain):
        weighting: str = "invers-vol"

    store(workspace, CLOSE)
    pd.testing.assert_frame_equal(fills(Defaults), fills(Plain, neutral="beta", target_vol=0.05))
    with pytest.raises(InputError, match="'target_vol' is 10"):
        fills(Defaults, target_vol=10)
    with pytest.raises(InputError, match="'weighting' is 'invers-vol'"):
        fills(Slip)


class Yesterday(EstimatorModel):
    def features(self, view):
        return view.array("returns", 1).T

    def estimator(self):
        from sklearn.linear_model import Ridge

        return Ridge()


@dataclass(frozen=True, kw_only=True)
class AsFields(Yesterday):
    horizon: int = 5
    refit: bool = True

    def features(self, view):
        return view.array("returns", 1).T * self.horizon * self.refit


class AsAttributes(Yesterday):
    horizon = 5

    @property
    def refit(self):
        return True

    def features(self, view):
        return view.array("returns", 1).T * self.horizon * self.refit


@pytest.mark.parametrize(("kind", "hashed"), [(AsFields, {"horizon": 5, "refit": True}), (AsAttributes, {})])
def test_a_models_own_names_keep_their_meaning(kind, hashed):
    view, model = MarketView(market_of(CLOSE), 299), kind(years=1)
    check_declared(model), check_values(model)
    rows, plain = (each.training_rows(view).arrays for each in (model, Yesterday(years=1)))
    assert rows["labels"].tolist() == plain["labels"].tolist()
    assert rows["inputs"] == pytest.approx(5 * plain["inputs"])
    assert model.cutoff(date(2020, 8, 3)) == date(2019, 12, 31)
    assert settings_of(model) == {"years": 1} | hashed


def test_a_strategys_own_refit_and_label_do_not_reach_its_model():
    class Mine(ModelRanking):
        refit: str = "monthly"
        label: str = "fill"

        def model(self):
            return Yesterday(years=len(self.refit + self.label))

    class Default(ModelRanking):
        refit: str = "monthly"

        def model(self):
            return Yesterday()

    model = account_model(Mine(), "next-open", None)
    assert (model.refit, model.label_fill) == ("yearly", "same-close")
    assert account_model(Default(), "next-open", None).refit == "monthly"
    with pytest.raises(InputError, match="has a `refit` of its own"):
        check_model_settings(Default(), AsFields())
