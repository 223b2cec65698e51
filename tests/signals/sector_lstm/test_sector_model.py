from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch

from paperdesk.errors import InputError
from paperdesk.signals.sector_lstm.model import LAGS, SectorModel, covariate_values, default_patience
from paperdesk.signals.sector_lstm.network import SectorNetwork, stretch_loss
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.strategies.sector_lstm import SectorLstm
from tests.markets import market_of
from tests.signals.planted import (
    forecasts,
    planted_closes,
    rows_from,
    sector_market,
    sector_table,
    skill,
    view_on,
)

CUTOFF = date(2015, 12, 31)
VARIANTS = {
    "sector": {},
    "base": {"embedding": 0},
    "covariates": {"covariates": True, "epochs": 5},
    "one layer": {"layers": 1},
    "two layers": {"layers": 2},
    "five layers": {"layers": 5, "learning_rate": 0.005, "epochs": 6},
    "windows": {"training": "windows", "layers": 1, "epochs": 2},
    "forest": {"learner": "forest", "years": 2, "trees": 20, "tree_share": 0.5},
}


def model(**settings):
    return SectorLstm(**{"years": 1, "epochs": 4} | settings).model()


def macro(days):
    oil = 40 + np.random.default_rng(1).normal(size=len(days)).cumsum() / 4
    oil[[150, 260]] = -36.98
    both = [{"series": "oil", "value": oil}, {"series": "vix", "value": 20 + np.sin(np.arange(len(days)))}]
    return pd.concat(pd.DataFrame({"date": days, "known": days} | series) for series in both)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_finds_a_reversal_and_ignores_later_data(variant, workspace):
    chosen = model(**VARIANTS[variant])
    year, days = 2015 + chosen.years, 252 * chosen.years + 40
    closes = planted_closes(days, reversal=0.4)
    market = sector_market(closes, macro=macro(closes.index))
    rows = rows_from(market, year)
    scores = forecasts(WalkForward(chosen, market, workspace), rows)
    assert skill(market, scores, rows) > 0.2  # the planted rule itself scores 0.37

    later = closes.index > closes.index[rows[9]]
    changed, series = closes.copy(), macro(closes.index)
    changed[later] = planted_closes(days, seed=7)[later]
    changed.loc[later, "NEW"] = 10.0
    series.loc[np.tile(later, 2), "value"] *= 3
    other = sector_market(changed, macro=series)
    walk = WalkForward(chosen, other, workspace)
    assert np.array_equal(forecasts(walk, rows[:10]), scores[:10])
    assert len(list(workspace.models.iterdir())) == 1
    assert not np.array_equal(forecasts(walk, rows[10:11])[0, :30], scores[10])


def test_the_embedding_finds_a_planted_sector_effect_beside_the_reversal(workspace):
    market = sector_market(planted_closes(330, reversal=0.3, drift=0.002))
    rows = rows_from(market, 2016)
    walk = WalkForward(model(epochs=6, learning_rate=0.003), market, workspace)
    scores = forecasts(walk, rows)
    effects = walk.model_for(rows[0]).details["sector_log_odds"]
    assert effects["Falling"] < effects["Flat"] < effects["Rising"]
    assert scores[:, 2::3].mean() > scores[:, 1::3].mean() > scores[:, 0::3].mean()
    rising, today = scores[:, 2::3], market.panel("returns")[rows, 2::3]
    assert np.corrcoef(rising.ravel(), today.ravel())[0, 1] < -0.5


def test_it_finds_nothing_in_noise(workspace):
    market = sector_market(planted_closes(400))
    rows = rows_from(market, 2016)
    walk = WalkForward(model(), market, workspace)
    standard_error = (29 * len(rows)) ** -0.5
    assert abs(skill(market, forecasts(walk, rows), rows)) < 3 * standard_error
    assert min(walk.model_for(rows[0]).details["validation_loss"]) > np.log(2) - 0.003


def test_a_small_universe_outlasts_a_slow_start():
    rows = model().training_rows(view_on(sector_market(planted_closes(292, reversal=0.15, seed=1)), CUTOFF))
    by_default, impatient = (model(epochs=12, patience=most).fit(rows, 0, "cpu") for most in (None, 2))
    assert by_default.details["best_epoch"] > 5
    assert len(impatient.details["validation_loss"]) == 3
    assert [default_patience(600 * stocks) for stocks in (30, 100, 500, 5000)] == [20, 7, 2, 2]


def test_labels_are_tomorrow_against_that_days_members():
    closes = planted_closes(300, stocks=7)
    spells = pd.DataFrame({"symbol": closes.columns, "start": closes.index[0], "end": pd.NaT})
    spells.loc[0, "end"] = closes.index[150]
    rows = SectorModel(years=1).training_rows(view_on(sector_market(closes, membership=spells), CUTOFF))

    returns = closes.pct_change().loc[:"2015"]
    tomorrow = returns.shift(-1)
    tomorrow.iloc[150:, 0] = np.nan
    expected = tomorrow.gt(tomorrow.median(axis=1), axis=0).astype(float).where(tomorrow.notna())
    assert np.array_equal(rows.arrays["labels"], expected.iloc[LAGS:-1], equal_nan=True)
    assert np.allclose(rows.arrays["returns"], returns.iloc[1:-1])
    assert (rows.start, rows.end) == (returns.index[LAGS + 1].date(), CUTOFF)


def test_a_stretch_has_the_loss_of_its_prefixes_run_one_by_one():
    torch.manual_seed(0)
    network = SectorNetwork(1, 4, 2, sectors=2, embedding=2, dropout=0)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    returns, labels = torch.randn(12, 2), torch.tensor([[1.0, 0, 1]])
    batch = {"stock": torch.tensor([1]), "first_day": torch.tensor([2]), "label": labels}
    batch |= {"weight": torch.tensor([[1.0, 0, 1]]), "returns": returns}
    batch |= {"covariates": torch.empty(12, 0), "sectors": torch.tensor([1, 2])}

    def papers_loss(step):
        state = network.lstm(returns[2 : 7 + step, 1:, None])[0][-1]
        logits = network.head(torch.cat([state, network.embedding(torch.tensor([2]))], dim=1))
        return torch.nn.functional.cross_entropy(logits, labels[:, step].long(), label_smoothing=0.1).item()

    loss = stretch_loss(network, batch, lags=5, smoothing=0.1).item()
    assert loss == pytest.approx((papers_loss(0) + papers_loss(2)) / 2, rel=1e-5)


def test_a_forecast_reads_exactly_60_returns_and_a_missing_sector_is_zero():
    closes = planted_closes(330, reversal=0.4)
    sectors = sector_table(closes)[1:]
    chosen = model(layers=1, epochs=1)
    fitted = chosen.fit(chosen.training_rows(view_on(market_of(closes, sectors=sectors), CUTOFF)), 0, "cpu")
    assert not fitted.tensors["embedding.weight"][0].any()
    fitted.tensors["lstm.bias_ih_l0"][25:50] = 10  # forget nothing, so that every input shows

    def score_with_jump(returns_ago):
        jumped = closes.copy()
        jumped.iloc[:-returns_ago] *= 1.1
        return chosen.forecaster(fitted)(view_on(market_of(jumped, sectors=sectors), date.max))

    assert np.isfinite(score_with_jump(100)).all()
    assert np.array_equal(score_with_jump(LAGS + 1), score_with_jump(100))
    assert not np.array_equal(score_with_jump(LAGS), score_with_jump(100))


def test_a_negative_oil_price_leaves_ordinary_returns():
    closes = planted_closes(300, stocks=3)
    values = covariate_values(view_on(market_of(closes, macro=macro(closes.index)), date.max), ["oil"], 200)
    assert np.abs(values).max() < 0.05


def test_data_that_a_variant_needs_is_asked_for():
    bare = market_of(planted_closes(10))
    with pytest.raises(InputError, match="--set embedding=0"):
        SectorLstm()._check_data(bare)
    with pytest.raises(InputError, match="none of the covariates"):
        SectorLstm(embedding=0, covariates=True)._check_data(bare)
    SectorLstm(embedding=0)._check_data(bare)


def test_sectors_that_start_after_the_cutoff_are_not_silently_done_without():
    closes = planted_closes(300, stocks=6)
    view = view_on(market_of(closes, sectors=sector_table(closes).assign(start=closes.index[-1])), CUTOFF)
    with pytest.raises(InputError, match="No member has a sector by 2015-12-31"):
        model().training_rows(view)
    assert model(embedding=0).training_rows(view).end == CUTOFF


def test_a_wide_market_is_forecast_in_parts_to_the_same_odds():
    network = SectorNetwork(1, 25, 3, sectors=3, embedding=2, dropout=0)
    torch.nn.init.normal_(network.head.weight)
    inputs, sectors = torch.randn(5, 1101, 1), torch.arange(1101) % 4
    with torch.no_grad():
        torch.testing.assert_close(network.eval()(inputs, sectors, 2), network.train()(inputs, sectors, 2))
