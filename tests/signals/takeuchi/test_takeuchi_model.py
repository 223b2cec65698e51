from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.signals.takeuchi.network import BoltzmannMachine, Classifier, pretrained_encoder
from paperdesk.signals.training import Training
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.workspace import Workspace
from tests.markets import market_of, random_closes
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

QUICK = TakeuchiModel(years=2, training=Training(epochs=2))


def z_scores(frame):
    return frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1), axis=0)


@pytest.mark.parametrize("skip", [0, 2])
@pytest.mark.parametrize(("day", "january"), [("2016-12-30", 1), ("2016-04-29", 0)])
def test_the_inputs_are_the_tutorials(day, january, skip):
    closes = random_closes(560, 12)
    monthly = month_end_closes(closes[:day]).shift(skip).tail(13)
    blocks = [prices.iloc[1:] / prices.iloc[0] - 1 for prices in (monthly, closes[:day].tail(21))]
    view = view_on(market_of(closes), *map(int, day.split("-")))
    features = TakeuchiModel(skip_months=skip).features(view)
    assert features.shape == (12, 33)
    np.testing.assert_allclose(features[:, :32], z_scores(pd.concat(blocks)).T, atol=1e-6)
    assert (features[:, 32] == january).all()


@pytest.mark.parametrize(("day", "january"), [((2016, 12, 9), 0), ((2017, 1, 5), 1), ((2017, 1, 20), 0)])
def test_the_flag_is_for_the_month_ahead(day, january):
    assert TakeuchiModel().features(view_on(market_of(random_closes(560, 3)), *day))[0, -1] == january


def test_within_a_month_the_months_end_on_the_same_day():
    closes = random_closes(560, 12)
    anchors = closes.asof([pd.Timestamp("2016-08-30") - pd.DateOffset(months=n) for n in range(12, -1, -1)])
    features = TakeuchiModel().features(view_on(market_of(closes), 2016, 8, 30))
    np.testing.assert_allclose(features[:, :12], z_scores(anchors.iloc[1:] / anchors.iloc[0]).T, atol=1e-6)


@pytest.mark.parametrize(("basis", "filtered"), [("raw", True), ("adjusted", False)])
def test_cheap_stocks_are_left_out_only_where_prices_are_as_quoted(basis, filtered):
    closes = random_closes(300, 6)
    closes["S000"] /= 100
    features = TakeuchiModel().features(view_on(market_of(closes, basis), 2016, 2, 29))
    assert np.isnan(features).any(1).tolist() == [filtered] + [False] * 5
    assert np.nanmean(features[:, 0]) == pytest.approx(0, abs=1e-6)


def test_half_of_the_stocks_with_inputs_are_above_the_median():
    closes = reverting_closes(3, 12)
    closes.loc[:"2017-03", ["S010", "S011"]] = np.nan  # members, but too young to have inputs
    rows = QUICK.training_rows(view_on(market_of(closes), 2017, 12, 31))
    assert (pd.Series(rows.arrays["labels"]).groupby(rows.arrays["periods"]).sum() == 5).all()
    assert rows.end == date(2017, 12, 29)


def test_twelve_years_hold_out_the_last_two_and_five_are_the_least():
    assert TakeuchiModel().validation_rows(np.arange(144).repeat(3)) == 24 * 3
    closes = reverting_closes(7, 6)
    members = pd.DataFrame({"symbol": closes.columns, "start": pd.Timestamp("2017-01-03"), "end": pd.NaT})
    market = market_of(closes, membership=members)
    with pytest.raises(InputError, match=r"needs 58 months.*there are 47"):
        TakeuchiModel().training_rows(view_on(market, 2020, 12, 31))
    assert TakeuchiModel().training_rows(view_on(market, 2021, 12, 31)).start == date(2017, 1, 31)


@pytest.mark.parametrize("pretrain", [False, True])
def test_it_finds_a_planted_reversal(pretrain, workspace):
    model = TakeuchiModel(years=3, pretrain=pretrain, training=Training(epochs=12))
    assert monthly_skill(model, market_of(reverting_closes(5)), workspace, 2019) > 0.25


def test_it_finds_the_reversal_in_monthly_bars(workspace):
    model = TakeuchiModel(days=0, training=Training(epochs=25))
    assert monthly_skill(model, monthly_market(reverting_closes(7)), workspace, 2021) > 0.25


@pytest.mark.parametrize("pretrain", [False, True])
def test_later_data_cannot_change_earlier_forecasts(pretrain, tmp_path):
    closes, day = reverting_closes(4, 12), "2018-03-29"
    markets = [market_of(prices) for prices in (closes, closes[:day], another_future(closes, day))]
    rows = decisions(markets[0], 2018)[:3]
    full, *others = (
        scores_of(replace(QUICK, pretrain=pretrain), market, Workspace.at(tmp_path / str(n)), rows)
        for n, market in enumerate(markets)
    )
    assert np.isfinite(full).all()
    assert all(np.array_equal(full, other) for other in others)


def test_a_fixed_fit_is_never_used_before_its_last_day():
    model = TakeuchiModel(train_until=date(2018, 6, 29))
    assert model.cutoff(date(2018, 6, 29)) == date(2017, 12, 31)
    assert model.cutoff(date(2018, 7, 2)) == model.cutoff(date(2030, 1, 31)) == date(2018, 6, 29)


@pytest.mark.parametrize("deaths", [1, 99])
def test_a_dead_bottleneck_is_refitted_or_refused(deaths, workspace, monkeypatch):
    biases = iter([-1e3] * deaths + [1.0] * 9)
    monkeypatch.setattr(torch.nn.init, "ones_", lambda bias: torch.nn.init.constant_(bias, next(biases)))
    market = market_of(reverting_closes(4, 12))
    walk, row = WalkForward(QUICK, market, workspace, jobs=1), decisions(market, 2018)[0]
    if deaths > 1:
        with pytest.raises(PaperdeskError, match="only 1 distinct scores"):
            walk.model_for(row)
    else:
        saved = walk.model_for(row)
        assert len(saved.details["discarded_fits"]) == 1
        assert len(set(walk.forecast(saved, row))) == 12


def test_the_loss_of_a_boltzmann_machine_has_hintons_update_as_its_gradient():
    torch.manual_seed(0)
    machine, visible = BoltzmannMachine(5, 3, binary_hidden=True), torch.randn(8, 5)
    torch.manual_seed(1)
    machine.contrastive_divergence(visible).backward()
    torch.manual_seed(1)
    with torch.no_grad():
        hidden = torch.sigmoid(visible @ machine.weight.T)
        rebuilt = (torch.rand(8, 3) < hidden).float() @ machine.weight
        update = (hidden.T @ visible - torch.sigmoid(rebuilt @ machine.weight.T).T @ rebuilt) / 8
    torch.testing.assert_close(-machine.weight.grad, update)


def test_the_pretrained_code_holds_the_inputs_hidden_factors():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1500, 2))
    inputs = (factors @ rng.normal(size=(2, 33)) / 2 + rng.normal(size=(1500, 33))).astype(np.float32)
    weights = pretrained_encoder(inputs, Training(batch_size=64), 0, "cpu")
    code = Classifier(33, True, weights).encoder(torch.tensor(inputs)).detach().numpy()
    residuals = np.linalg.lstsq(np.column_stack([code, np.ones(1500)]), factors)[1]
    assert (residuals / 1500 < 0.25).all()
