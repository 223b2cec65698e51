from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from torch import nn

from paperdesk.signals.pricing import characteristics, networks
from paperdesk.signals.pricing.characteristics import UserCharacteristics, current_factors, factor_values
from paperdesk.signals.pricing.model import LEARNERS, PricingModel
from paperdesk.signals.pricing.networks import least_squares, products, window_loss
from paperdesk.signals.training import Training
from paperdesk.strategies.decile_spreads import DeepPricing
from paperdesk.workspace import Workspace
from tests.markets import market_of
from tests.signals.monthly import (
    another_future,
    decisions,
    month_end_closes,
    monthly_market,
    monthly_skill,
    reverting_closes,
    scores_of,
    view_on,
)

MONTH_ENDS = pd.date_range("2015-01-31", "2020-12-31", freq="ME")


def model_of(learner, **settings):
    return DeepPricing(learner=learner, **settings).model()


def macro_table(dates=MONTH_ENDS, days_late=0, **series):
    known = dates + pd.Timedelta(days=days_late)
    frames = [
        {"series": name, "date": dates, "value": values, "known": known} for name, values in series.items()
    ]
    return pd.concat(map(pd.DataFrame, frames))


@pytest.fixture(scope="module")
def reverting():
    return market_of(reverting_closes(4))


@pytest.mark.parametrize("learner", LEARNERS)
def test_each_model_finds_a_planted_reversal(learner, reverting, workspace):
    model = model_of(learner, epochs=4, learning_rate=5e-3)
    assert monthly_skill(model, reverting, workspace, 2018) > 0.25


def test_the_default_settings_find_it_in_a_small_market_of_monthly_bars(workspace):
    market = monthly_market(reverting_closes(4))
    assert monthly_skill(model_of("lstm"), market, workspace, 2018) > 0.25


def test_only_a_model_with_history_finds_what_lies_in_earlier_months(workspace):
    closes = reverting_closes(4, reversal=0)
    past = month_end_closes(closes).pct_change().shift(-4)  # public three months before it comes true
    hints = UserCharacteristics(past.stack().rename_axis(["date", "symbol"]).reset_index(name="hint"), 0)
    with_history, without = (
        monthly_skill(
            replace(model_of(learner, epochs=8, learning_rate=5e-3), from_user=hints), market, workspace, 2018
        )
        for market in [monthly_market(closes)]
        for learner in ("cnn", "mlp")
    )
    assert with_history > 0.4 > 0.15 > without


def test_a_macro_series_can_set_the_sign_of_an_effect(workspace):
    regime = np.random.default_rng(0).choice([-1, 1], 72)
    closes = reverting_closes(6, reversal=0.6 * np.roll(regime, 1))
    market = market_of(closes, macro=macro_table(MONTH_ENDS - pd.Timedelta(days=5), bm=regime.astype(float)))
    with_macro, without = (
        monthly_skill(model_of("ols", macro=macro), market, workspace, 2020) for macro in (True, False)
    )
    assert with_macro > 0.35 > 0.2 > without


@pytest.fixture(scope="module")
def futures():
    """Markets that agree up to March 2018; a macro value for then is published, or revised, only later."""
    closes, day = reverting_closes(4, 10), "2018-03-29"
    macro = macro_table(days_late=20, svar=np.random.default_rng(0).random(72))
    other = macro.assign(value=macro["value"].mask(macro["known"] > day, 9.0))
    revised = macro_table(MONTH_ENDS[:30], days_late=2000, svar=5.0)
    return [
        market_of(closes, macro=macro),
        market_of(closes[:day], macro=macro[macro["known"] <= day]),
        market_of(another_future(closes, day), macro=pd.concat([other, revised])),
    ]


@pytest.mark.parametrize("learner", LEARNERS)
def test_later_data_cannot_change_earlier_forecasts(learner, futures, tmp_path):
    rows = decisions(futures[0], 2018)[:3]
    full, *others = (
        scores_of(model_of(learner, epochs=1), market, Workspace.at(tmp_path / str(n)), rows)
        for n, market in enumerate(futures)
    )
    assert np.isfinite(full).all()
    assert all(np.array_equal(full, other) for other in others)


def test_labels_are_excess_returns_and_a_stock_that_ends_counts_at_its_last_price():
    closes = reverting_closes(3, 5)
    closes.loc["2017-12-12":, "S000"] = np.nan
    market = market_of(closes, macro=macro_table(tbl=np.full(72, 0.06)))
    rows = model_of("ols").training_rows(view_on(market, 2017, 12, 31))
    december = closes.ffill().iloc[-1] / closes.loc["2017-11-30"] - 1 - 0.005
    np.testing.assert_allclose(rows.arrays["labels"][-5:], december, atol=1e-7)


def test_a_training_window_is_what_the_forecast_of_that_day_would_read(futures):
    seen = []

    class Spy(nn.Linear):
        def forward(self, inputs):
            seen.append(inputs)
            return super().forward(inputs.flatten(1))

    class Spying(PricingModel):
        def network(self, shape):
            return Spy(np.prod(shape), 1)

    model, market = Spying(training=Training(epochs=1)), futures[0]
    fitted = model.fit(model.training_rows(view_on(market, 2017, 12, 31)), 0, "cpu")
    last_validation_month = seen[-1][-10:]
    model.forecaster(fitted)(view_on(market, 2017, 11, 30))
    assert seen[-1].shape[:2] == (10, 12)
    assert torch.equal(seen[-1], last_validation_month)


def test_a_forecast_computes_only_the_months_that_it_reads(reverting, monkeypatch):
    model = model_of("gru", epochs=1)
    forecast = model.forecaster(model.fit(model.training_rows(view_on(reverting, 2017, 12, 31)), 0, "cpu"))
    computed, compute = [], characteristics.characteristics
    monkeypatch.setattr(
        characteristics, "characteristics", lambda *given: computed.append(1) or compute(*given)
    )
    fresh = market_of(reverting_closes(4))
    forecast(view_on(fresh, 2018, 5, 31))
    forecast(view_on(fresh, 2018, 6, 29))
    assert len(computed) == 13


def test_a_factor_is_used_as_published_and_only_while_it_is_kept_up():
    parts = [macro_table(d12=np.arange(1.0, 73), days_late=80), macro_table(index=np.full(72, 100.0))]
    market = market_of(
        reverting_closes(3, 3), macro=pd.concat([*parts, macro_table(MONTH_ENDS[:12], smb=0.1)])
    )
    view = view_on(market, 2017, 6, 30)
    assert current_factors(view_on(market, 2016, 6, 30)) == ["dp", "smb"]
    assert current_factors(view) == ["dp"]
    values = factor_values(view, ["dp"], np.array([-1, 0, view.row]))
    np.testing.assert_allclose(values[:, 0], [np.nan, np.nan, np.log(27 / 100)])


def test_least_squares_is_scikit_learns_and_the_loss_reads_the_same_inputs():
    rng = np.random.default_rng(0)
    panel, factors = rng.normal(size=(20, 9, 3)), rng.normal(size=(9, 2))
    stock, month = np.nonzero(np.ones((20, 9)))
    examples = {"stock": stock, "month": month, "label": rng.normal(size=180)}
    inputs = np.array([np.kron(factors[m], panel[s, m]) for s, m in zip(stock, month, strict=True)])
    assert np.array_equal(products(panel[stock, month], factors[month]), inputs)
    reference = LinearRegression().fit(inputs, examples["label"])
    network = networks.build_network("ols", 1, 6, 0, 0).double()
    weights = least_squares(panel, factors, examples).tensors
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    np.testing.assert_allclose(weights["1.weight"][0], reference.coef_, atol=1e-6)
    batch = {
        name: torch.tensor(values)
        for name, values in (examples | {"panel": panel, "factors": factors}).items()
    }
    error = np.mean((reference.predict(inputs) - examples["label"]) ** 2)
    assert window_loss(network, batch, 1).item() == pytest.approx(error)


def test_the_quick_convolution_is_torchs():
    ours, inputs = networks.Convolution(4), torch.randn(5, 12, 4)
    kernel = ours.weight[:, :, 0]
    torch.testing.assert_close(ours(inputs), nn.functional.conv1d(inputs.mT, kernel, ours.bias, padding=1).mT)


def test_the_quick_encoder_is_the_last_output_of_torchs_transformer_layer():
    ours, inputs = networks.LastMonthEncoder(12, 8), torch.randn(5, 12, 8)
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True, norm_first=True)
    for name in ("weight", "bias"):
        joined = torch.cat([getattr(layer, name) for layer in (ours.query, ours.key, ours.value)])
        setattr(layer.self_attn, f"in_proj_{name}", nn.Parameter(joined))
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = ours.mix, *list(ours.feed_forward)[1::2]
    torch.testing.assert_close(ours(inputs), layer(inputs + ours.position)[:, -1])


@pytest.mark.parametrize("months", [1, 5])
@pytest.mark.parametrize("learner", LEARNERS)
def test_any_history_works_and_stocks_are_scored_apart(learner, months):
    network, inputs = networks.build_network(learner, months, 6, 4, 0.1).eval(), torch.randn(7, months, 6)
    assert network(inputs).shape == (7, 1)
    torch.testing.assert_close(network(inputs)[:2], network(inputs[:2]))
