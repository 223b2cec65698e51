"""What can be checked of the GPU path without a GPU.

On the meta device, an operation fails if it mixes in a CPU tensor or reads a value back to the host.
"""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.view import MarketView
from paperdesk.signals import cross_section
from paperdesk.signals.portfolio import model as portfolio
from paperdesk.signals.pricing import model as pricing
from paperdesk.signals.sector_lstm import model as sector_lstm
from paperdesk.signals.takeuchi import network as takeuchi
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.signals.training import Training, as_tensor, epoch, repeatable, resolve_device, train
from paperdesk.signals.walk_forward import WalkForward
from tests.signals.planted import planted_closes, sector_market

MONTHLY = {"years": 1, "training": Training(epochs=1)}
MODELS = [
    sector_lstm.SectorModel(years=1, epochs=1, layers=1),
    sector_lstm.SectorModel(years=1, epochs=1, layers=1, embedding=0),
    TakeuchiModel(**MONTHLY, pretrain=True),
    *(pricing.PricingModel(**MONTHLY, learner=learner, history=2) for learner in pricing.LEARNERS[1:]),
    portfolio.JointModel(epochs=1, window=3),
    portfolio.JointModel(epochs=1, window=3, heads=True),
]


@pytest.fixture(scope="module")
def market():
    return sector_market(planted_closes(560, stocks=4))


def step_on_meta(build, loss, training, shared):
    network = build().to("meta")
    rows = {name: as_tensor(values[:2], "meta") for name, values in training.items()}
    whole = {name: as_tensor(values, "meta") for name, values in (shared or {}).items()}
    return epoch(network, loss, rows, whole, 2, torch.autograd.backward)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "learner", model.name))
def test_a_training_step_stays_on_the_device(model, market, monkeypatch):
    losses = []

    def both(build, loss, training, validation, settings, seed, device, shared=None):
        losses.append(step_on_meta(build, loss, training, shared))
        return train(build, loss, training, validation, settings, seed, device, shared)

    for module in (cross_section, portfolio, pricing, sector_lstm, takeuchi):
        monkeypatch.setattr(module, "train", both)
    model.fit(model.training_rows(MarketView(market, 559)), 0, "cpu")
    assert {loss.device.type for loss in losses} == {"meta"}


@pytest.mark.parametrize("fault", [lambda x: x + torch.ones(2), lambda x: x * x.sum().item()])
def test_the_meta_device_notices_faults(fault, market):
    rows, build = {"x": market.close[:2, :2]}, partial(torch.nn.Linear, 2, 2)
    with pytest.raises(RuntimeError, match="meta"):
        step_on_meta(build, lambda network, batch: fault(network(batch["x"])).mean(), rows, None)


def test_a_seed_reaches_only_the_device_in_use_and_is_undone(monkeypatch):
    generator, cudnn = torch.Generator(), torch.backends.cudnn
    gpu = SimpleNamespace(
        get_rng_state=generator.get_state,
        set_rng_state=generator.set_state,
        manual_seed=generator.manual_seed,
    )
    monkeypatch.setattr(torch, "get_device_module", lambda device: gpu)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", generator.manual_seed)
    generator.manual_seed(1)
    with repeatable(2):
        assert generator.initial_seed() == 1
    with repeatable(3, "cuda"):
        assert (generator.initial_seed(), cudnn.deterministic) == (3, True)
    assert (generator.initial_seed(), cudnn.deterministic) == (1, False)


def test_a_full_gpu_is_explained(market, workspace):
    @dataclass(frozen=True)
    class Large(portfolio.JointModel):
        def fit(self, rows, seed, device):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    with pytest.raises(PaperdeskError, match="lower --jobs"):
        WalkForward(Large(), market, workspace).model_for(559)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_an_absent_device_is_refused():
    with pytest.raises(InputError, match="no cuda device"):
        resolve_device("cuda")
