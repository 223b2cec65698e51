from dataclasses import dataclass
from datetime import date
from fractions import Fraction

import numpy as np
import pytest
import skops.io
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.features import FeatureSet, field
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import EstimatorModel, NetworkModel
from paperdesk.signals.labels import above_median
from paperdesk.signals.model import SKOPS, Fitted
from paperdesk.signals.skill import label_end
from paperdesk.signals.training import Training
from paperdesk.signals.transfer import mismatch, read_users_weights
from paperdesk.signals.walk_forward import WalkForward
from tests.markets import market_of, random_closes
from tests.signals.planted import forecasts, planted_closes, rows_from, skill, view_on

QUICK = Training(epochs=5, learning_rate=0.05)


class LastDays:
    def features(self, view):
        return view.array("returns", 2).T if view.row else np.full((view.width, 2), np.nan)


class OneLogit(LastDays, NetworkModel):
    def network(self, shape):
        return nn.Linear(*shape, 1)


class TwoLogits(OneLogit):
    def network(self, shape):
        return nn.Linear(*shape, 2)


class Regression(OneLogit):
    task = "regress"


@dataclass(frozen=True)
class Logistic(LastDays, EstimatorModel):
    def estimator(self):
        return make_pipeline(StandardScaler(), LogisticRegression())


class Linear(Logistic):
    task = "regress"

    def estimator(self):
        return Ridge(1e-6)


@pytest.mark.parametrize(
    "model",
    [
        OneLogit(years=1, training=QUICK),
        TwoLogits(years=1, training=QUICK),
        Regression(years=1, training=Training(epochs=15, learning_rate=0.05)),
        Logistic(years=1),
        Linear(years=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_few_lines_find_a_planted_reversal(model, workspace):
    market = market_of(planted_closes(300, reversal=0.4))
    rows = rows_from(market, 2016)
    assert skill(market, forecasts(WalkForward(model, market, workspace), rows), rows) > 0.25
    (weights,) = (file for file in workspace.models.glob("*/*") if file.name != "model.json")
    assert weights.suffix == (".skops" if isinstance(model, EstimatorModel) else ".safetensors")


def test_monthly_labels_are_the_next_months_returns():
    class Monthly(Linear):
        period = "monthly"

    closes = planted_closes(300, stocks=4)
    rows = Monthly(years=1).training_rows(view_on(market_of(closes), date(2015, 12, 31)))
    expected = closes[:"2015"].resample("ME").last().pct_change()[1:]
    assert np.allclose(rows.arrays["labels"], expected.to_numpy().ravel(), atol=1e-7)
    assert (rows.start, rows.end) == (date(2015, 1, 30), date(2015, 12, 31))


def test_the_scaler_never_sees_the_validation_rows():
    closes = planted_closes(260, stocks=10)
    closes.iloc[230::2] *= 2
    model = OneLogit(years=1, training=Training(epochs=1))
    fitted = model.fit(model.training_rows(view_on(market_of(closes), date(2015, 12, 31))), 0, "cpu")
    assert fitted.tensors["scaler"][1] == pytest.approx(0.01, rel=0.1)


def test_the_median_ignores_missing_returns():
    labels = above_median(np.array([[0.1, np.nan, 0.3, 0.2], [np.nan] * 4]))
    assert np.array_equal(labels, [[0, np.nan, 1, 0], [np.nan] * 4], equal_nan=True)


def test_features_of_the_wrong_shape_are_explained(workspace):
    class Transposed(Linear):
        def features(self, view):
            return view.array("returns", 2)

    with pytest.raises(InputError, match="one row for each of the view's 30 symbols"):
        WalkForward(Transposed(years=1), market_of(planted_closes(260)), workspace).model_for(255)


def test_a_saved_estimator_with_a_foreign_type_is_not_loaded():
    estimator = Ridge()
    estimator.extra_ = Fraction
    with pytest.raises(PaperdeskError, match="not safe to load"):
        Linear().scorer(Fitted({SKOPS: np.frombuffer(skops.io.dumps(estimator), np.uint8)}, {}))


@pytest.mark.parametrize(("horizon", "cause"), [(1, "a value of slow on"), (400, "The horizon, 400,")])
def test_a_model_without_rows_says_why(horizon, cause):
    class Slow(EstimatorModel):
        features = FeatureSet({"quick": field("returns"), "slow": field("returns").lag(900)})

        def estimator(self):
            return LogisticRegression()

    with pytest.raises(InputError, match=cause):
        Slow(years=1, horizon=horizon).training_rows(MarketView(market_of(random_closes(300, 6)), 299))


def test_weights_are_imported_for_a_network_whose_features_are_expressions(tmp_path):
    class Declared(OneLogit):
        features = (field("returns"), field("returns").lag())

    save_file(nn.Linear(2, 1).state_dict(), file := tmp_path / "weights.safetensors")
    market = market_of(random_closes(30, 6))
    fit = read_users_weights(file, Declared(), date(2014, 12, 31), MarketView(market, 29))
    assert (fit.saved.details["shape"], mismatch(Declared(), [fit], market)) == ([2], None)


def test_a_numpy_horizon_is_judged_over_its_whole_length():
    assert label_end(OneLogit(horizon=np.int64(5)), market_of(random_closes(30, 6)), 10, 29) == 15
