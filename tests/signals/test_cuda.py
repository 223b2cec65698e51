"""The GPU path on a real card."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from paperdesk.market.view import MarketView
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.sector_lstm.network import SectorNetwork
from paperdesk.signals.storage import load_fit
from paperdesk.signals.walk_forward import WalkForward
from tests.signals.planted import forecasts, planted_closes, rows_from, sector_market, skill
from tests.signals.test_devices import MODELS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

MODEL = SectorModel(years=1, epochs=8)


@pytest.fixture(scope="module")
def market():
    return sector_market(planted_closes(900, stocks=61, reversal=0.2))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "learner", model.name))
def test_each_network_passes_its_trial_and_repeats(model, market):
    if model.name == "neural-portfolio":  # which takes at most 50 assets
        market = sector_market(planted_closes(560, stocks=10))
    rows = model.training_rows(MarketView(market, 559))
    first, second = (model.fit(rows, 0, "cuda") for _ in range(2))
    assert first.details["device"] == "cuda"
    np.testing.assert_equal(first.tensors, second.tensors)


def test_replayed_steps_are_the_steps_themselves(market, monkeypatch):
    rows = MODEL.training_rows(MarketView(market, 559))
    replayed = MODEL.fit(rows, 0, "cuda")
    monkeypatch.setattr(SectorNetwork, "replayable", False)
    np.testing.assert_equal(replayed.tensors, MODEL.fit(rows, 0, "cuda").tensors)


def test_a_fit_gives_the_same_forecasts_on_the_cpu(market):
    fitted = MODEL.fit(MODEL.training_rows(MarketView(market, 559)), 0, "cuda")
    network = MODEL._network(fitted.details).eval()
    network.load_state_dict({name: torch.tensor(fitted.tensors[name]) for name in network.state_dict()})
    inputs, sectors = torch.randn(60, 200, 1), torch.randint(4, (200,))
    with torch.no_grad():
        expected = network(inputs, sectors)
        found = network.cuda()(inputs.cuda(), sectors.cuda()).cpu()
    assert (found - expected).norm() < 0.002 * expected.norm()


def test_no_fit_depends_on_those_beside_it(market, workspace, tmp_path):
    model, rows = replace(MODEL, seeds=6), rows_from(market, 2017)
    together = WalkForward(model, market, workspace, device="cuda")
    assert skill(market, forecasts(together, rows), rows) > 0.1
    for row in (rows[0], rows[-1]):
        alone = WalkForward(model, market, type(workspace).at(tmp_path / "alone"), device="cuda", jobs=1)
        fits = [
            load_fit(walk.workspace, walk._fits[member])
            for walk in (together, alone)
            for member in walk.model_for(row).members
        ]
        assert {fit.details["device"] for fit in fits} == {"cuda"}
        np.testing.assert_equal([fit.tensors for fit in fits[:6]], [fit.tensors for fit in fits[6:]])
