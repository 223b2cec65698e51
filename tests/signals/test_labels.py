"""Labels are what an account can earn, and hold nothing that came after the view."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import paperdesk
from paperdesk import EstimatorModel, ModelRanking, NetworkModel, PricingModel
from paperdesk.market.view import MarketView
from paperdesk.signals import cross_section
from paperdesk.signals.labels import forward_returns
from paperdesk.signals.model import Fitted
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.walk_forward import WalkForward
from tests.markets import market_of, random_closes, store, wide
from tests.signals.planted import view_on

NAN = np.nan
FILLS = ["same-close", "next-close", "next-open"]
CLOSE = random_closes(275, 10)
OPEN = CLOSE.shift().bfill() * np.random.default_rng(1).normal(1, 0.015, CLOSE.shape)
AHEAD = {
    "same-close": CLOSE.shift(-1) / CLOSE - 1,
    "next-close": CLOSE.shift(-2) / CLOSE.shift(-1) - 1,
    "next-open": OPEN.shift(-2) / OPEN.shift(-1) - 1,
}
FORESIGHT = np.nan_to_num(np.stack(list(AHEAD.values()), axis=-1))


def whole(market):
    return MarketView(market, len(market.dates) - 1)


def delisting(closes, symbol, row, value=-0.6):
    return pd.DataFrame({"date": [closes.index[row]], "symbol": symbol, "kind": "delist", "value": value})


class Oracle(EstimatorModel):
    """Knows all three returns, and has to learn which of them it is paid for."""

    task = "regress"

    def features(self, view):
        return FORESIGHT[view.row]

    def estimator(self):
        return Ridge(1e-9)


class Foresight(ModelRanking):
    top: int = 1
    short: float = 0

    def model(self):
        return Oracle(years=1)


@pytest.mark.parametrize("opens", [True, False])
@pytest.mark.parametrize("fill", FILLS)
def test_perfect_foresight_of_the_return_from_fill_to_fill_earns_it(workspace, fill, opens):
    store(workspace, CLOSE, fields={"open": OPEN} if opens else None)
    account = paperdesk.backtest(
        Foresight, "test", fill=fill, cost="0", start="2016", fractional=True, jobs=1
    )
    earned = AHEAD[fill if opens or fill == "same-close" else "next-close"]["2016":].dropna()
    assert account.summary()["total_return"] == pytest.approx(
        (1 + earned.max(axis=1) / 2).prod() - 1, rel=0.03
    )


def test_the_ladder_keeps_one_label_on_every_step(workspace):
    store(workspace, CLOSE, fields={"open": OPEN})
    paperdesk.ladder(Foresight, "test", start="2016", jobs=1)
    paperdesk.backtest(Foresight, "test", start="2016", jobs=1)
    assert len(list(workspace.models.iterdir())) == 1


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        ("same-close", [[0.1, 0.1, 0.1], [NAN, -0.6, 0.1], [NAN, NAN, NAN]]),
        ("next-close", [[-0.2, -0.6, 0.1], [NAN, NAN, NAN], [NAN, NAN, NAN]]),
    ],
)
def test_a_sale_waits_for_the_next_bar_or_the_delisting(fill, expected):
    closes = wide({"A": [10, 11, NAN, NAN, 8.8], "B": [10, 11, NAN, NAN, NAN], "C": [10, 11, 12.1, NAN, NAN]})
    closes["D"] = 1.0
    view = whole(market_of(closes, events=delisting(closes, "B", 4)))
    np.testing.assert_allclose(forward_returns(view, 1, fill)[:3, :3], expected)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fill", FILLS)
def test_removing_later_data_changes_no_earlier_label(fill, seed):
    rng = np.random.default_rng(seed)
    closes = random_closes(50, 8, seed).mask((rng.random((50, 8)) < 0.15) & (np.arange(50) > 0)[:, None])
    closes["S007"], last = 1.0, rng.integers(10, 40)
    closes.iloc[last, 0], closes.iloc[last + 1 :, 0] = 50, NAN
    tables = {"fields": {"open": closes * 1.01}, "events": delisting(closes, "S000", last + 1)}
    horizon = int(rng.integers(1, 6))
    full = forward_returns(whole(market_of(closes, **tables)), horizon, fill)
    for rows in rng.integers(15, 50, 4):
        known = forward_returns(whole(market_of(closes[:rows], **tables)), horizon, fill)
        given = ~np.isnan(known)
        np.testing.assert_array_equal(known[given], full[:rows][given])
        assert given[: rows - horizon - 1, 7].all()
        assert not given[rows - horizon :].any()


class Recent(EstimatorModel):
    task = "regress"

    def features(self, view):
        return np.column_stack([np.nan_to_num(view.array("returns", 1)[0]), view.array("volume", 1)[0]])

    def estimator(self):
        return HistGradientBoostingRegressor(max_iter=1)


class RecentMonthly(Recent):
    period = "monthly"


@pytest.mark.parametrize("days_later", [1, 30])
@pytest.mark.parametrize("fill", FILLS)
def test_every_model_learns_a_delisting_dated_after_the_last_bar(fill, days_later):
    closes = random_closes(800, 12)
    last = closes.index.get_loc("2017-06-30")
    closes.iloc[last + 1 :, 0] = NAN
    events = (delisting(closes, "S000", last + days_later, value) for value in (-0.9, 9))
    loss, gain = (view_on(market_of(closes, events=rows), date(2017, 12, 31)) for rows in events)
    common = {"years": 1, "label_fill": fill}
    for model in (Recent(**common), RecentMonthly(**common), PricingModel(learner="ols", **common)):
        assert model.training_rows(loss).arrays["labels"].min() == pytest.approx(-0.9, abs=0.02)
    lost, won = (
        SectorModel(embedding=0, **common).training_rows(view).arrays["labels"] for view in (loss, gain)
    )
    assert np.nansum(won[:, 0]) - np.nansum(lost[:, 0]) == 1


def test_a_horizon_sets_the_label_and_purges_the_rows_that_overlap_validation(monkeypatch):
    class Weekly(NetworkModel):
        task, network = "regress", None

        def features(self, view):
            return np.full((view.width, 1), view.row)

        standardise = False

    model, seen = Weekly(years=1, horizon=5, label_fill="next-close"), []
    rows = model.training_rows(view_on(market_of(CLOSE), date(2015, 12, 31)))
    expected = (CLOSE[:"2015"].shift(-6) / CLOSE[:"2015"].shift(-1) - 1).dropna()
    np.testing.assert_allclose(rows.arrays["labels"], expected.to_numpy().ravel(), atol=1e-7)
    monkeypatch.setattr(Weekly, "starting_network", lambda *_: None)
    monkeypatch.setattr(cross_section, "train", lambda *given: seen.extend(given[2:4]) or Fitted({}, {}))
    model.fit(rows, 0, "cpu")
    assert seen[1]["inputs"].min() - seen[0]["inputs"].max() == 5


@dataclass(frozen=True)
class Sparse(Recent):
    learner: object = None

    def features(self, view):
        features = np.repeat(view.array("close", 1).T, 2, axis=1)
        features[0] = features[1, 0] = NAN
        return features

    def estimator(self):
        return self.learner


@pytest.mark.parametrize(
    ("learner", "scored"),
    [
        (DecisionTreeRegressor(max_depth=2), 9),  # whose four leaves are not refused as ties
        (make_pipeline(StandardScaler(), SimpleImputer(), Ridge()), 9),
        (make_pipeline(StandardScaler(), Ridge()), 8),
    ],
)
def test_an_estimator_that_accepts_nan_gets_the_rows_that_lack_some_features(workspace, learner, scored):
    model, market = Sparse(years=1, learner=learner), market_of(wide(CLOSE.to_numpy() * np.arange(1, 11)))
    assert len(model.training_rows(view_on(market, date(2015, 12, 31))).arrays["labels"]) == 251 * scored
    walk = WalkForward(model, market, workspace)
    assert np.isfinite(walk.forecast(walk.model_for(260), 260)).sum() == scored
