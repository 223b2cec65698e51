"""What can be checked of the GPU path without a GPU. test_cuda.py has the rest.

On the meta device, an operation fails if it mixes in a CPU tensor or reads a value back to the host.
"""

import copy
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.view import MarketView
from paperdesk.signals import cross_section, devices, training
from paperdesk.signals.devices import GpuWanted, UntrustedDeviceError, leaving_gpu, resolve_device
from paperdesk.signals.portfolio import model as portfolio
from paperdesk.signals.pricing import model as pricing
from paperdesk.signals.sector_lstm import model as sector_lstm
from paperdesk.signals.takeuchi import network as takeuchi
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.signals.timing.search import Sample
from paperdesk.signals.training import Training, as_tensor, epoch, repeatable, step, train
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
    network = devices.placed(build(), "meta")
    rows = {name: as_tensor(values[:2], "meta") for name, values in training.items()}
    whole = {name: as_tensor(values, "meta") for name, values in (shared or {}).items()}
    return epoch(partial(step, network, loss, rows, whole, torch.autograd.backward), rows, 2, shuffled=True)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "learner", model.name))
def test_a_training_step_stays_on_the_device(model, market, monkeypatch):
    losses = []

    def both(build, loss, training, validation, settings, seed, device, shared=None, **options):
        losses.append(step_on_meta(build, loss, training, shared))
        return train(build, loss, training, validation, settings, seed, device, shared, **options)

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


@pytest.mark.parametrize(
    "message", ["CUDA out of memory. Tried to", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED"]
)
def test_a_full_gpu_is_explained(market, workspace, message):
    @dataclass(frozen=True)
    class Large(portfolio.JointModel):
        def fit(self, rows, seed, device):
            raise RuntimeError(message)

    with pytest.raises(PaperdeskError, match="lower --jobs"):
        WalkForward(Large(), market, workspace).model_for(559)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_an_absent_device_is_refused():
    with pytest.raises(InputError, match="no cuda device"):
        resolve_device("cuda")


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    "build",
    [
        partial(nn.LSTM, batch_first=True),
        partial(nn.LSTM, bidirectional=True, proj_size=2),
        partial(nn.GRU, bias=False),
        partial(nn.RNN, nonlinearity="relu"),
    ],
)
def test_a_stack_run_layer_by_layer_is_the_same_network(build):
    stack = build(2, 5, 3, dropout=0.4).double().eval()
    layered, inputs = copy.deepcopy(stack), torch.randn(4, 4, 2).double()
    devices.run_layer_by_layer(layered)
    start = stack(inputs)[1]
    packed = nn.utils.rnn.pack_padded_sequence(inputs, [4, 3, 3, 1])
    torch.testing.assert_close(layered.state_dict(), stack.state_dict())
    torch.testing.assert_close(layered(inputs, start), stack(inputs, start))
    torch.testing.assert_close(layered(packed)[1], stack(packed)[1])

    def outputs(network, values):
        with repeatable(0):
            return network.train()(values)[0]

    assert not torch.allclose(outputs(layered, inputs), stack(inputs)[0])
    assert torch.autograd.gradcheck(partial(outputs, layered), inputs.requires_grad_(), fast_mode=True)
    outputs(layered, inputs).sum().backward()
    assert all(weights.grad.any() for weights in layered.parameters())


def test_off_the_cpu_the_default_lstm_never_calls_a_stack_with_dropout(monkeypatch):
    calls, forward = [], nn.LSTM.forward

    def spy(lstm, *inputs):
        calls.append((lstm.num_layers, lstm.dropout))
        return forward(lstm, *inputs)

    monkeypatch.setattr(nn.LSTM, "forward", spy)
    for device in ("meta", "cpu"):
        network = devices.placed(
            sector_lstm.SectorModel()._network({"covariates": [], "sectors": []}), device
        )
        network(torch.zeros(2, 2, 1, device=device), torch.zeros(2, dtype=int, device=device))
    assert calls == [(1, 0), (1, 0), (1, 0), (3, 0.1)]


@pytest.fixture
def pretend_gpu(monkeypatch):
    """An "mps" that computes on the CPU, and does to each network there what the test asks."""

    def install(fault):
        def placed(network, device):
            if device == "mps":
                fault(network)
            return network

        monkeypatch.setattr(devices, "present_gpus", lambda: ["mps"])
        monkeypatch.setattr(devices, "placed", placed)
        monkeypatch.setattr(devices, "_LEAST_STEP", 0)
        monkeypatch.setattr(devices, "_LEAST_FIT", 0)
        monkeypatch.setattr(training, "as_tensor", lambda values, device="cpu": as_tensor(values))

    return install


def wrong_gradients(network):
    network.lstm.weight_hh_l0.register_hook(lambda gradient: 0.9 * gradient)


def no_kernels(network):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")


@pytest.mark.parametrize(
    ("fault", "reason"), [(wrong_gradients, "gradient of lstm.weight_hh_l0"), (no_kernels, "no kernel image")]
)
def test_a_device_that_fails_its_trial_is_not_used(pretend_gpu, market, capsys, fault, reason):
    model = sector_lstm.SectorModel(years=1, epochs=1)
    rows = model.training_rows(MarketView(market, 559))
    expected = model.fit(rows, 0, "cpu")
    pretend_gpu(fault)
    fitted = model.fit(rows, 0, "auto")
    np.testing.assert_equal((fitted.tensors, fitted.details), (expected.tensors, expected.details))
    (said,) = capsys.readouterr().err.splitlines()
    assert reason in said
    assert said.endswith("Training on the CPU instead.")
    with pytest.raises(UntrustedDeviceError, match=reason):
        model.fit(rows, 0, "mps")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "learner", model.name))
def test_a_sound_device_passes_its_trial(pretend_gpu, model, market, monkeypatch):
    chosen = []
    pretend_gpu(lambda network: None)
    monkeypatch.setattr(
        training, "choose_device", lambda *of: chosen.append(devices.choose_device(*of)) or "cpu"
    )
    model.fit(model.training_rows(MarketView(market, 559)), 0, "auto")
    assert set(chosen) == {"mps"}


def test_auto_leaves_small_work_on_the_cpu(market, monkeypatch):
    monkeypatch.setattr(devices, "present_gpus", lambda: ["cuda"])
    model, wide = sector_lstm.SectorModel(), sector_market(planted_closes(900, stocks=200))
    with leaving_gpu():
        small = sector_lstm.SectorModel(years=1, epochs=2)
        assert small.fit(small.training_rows(MarketView(market, 559)), 0, "auto").details["device"] == "cpu"
        assert Sample.of(np.zeros((2, 2, 2)), np.zeros(4), 2, "auto").inputs.is_cpu  # market timing's
        with pytest.raises(GpuWanted):
            model.fit(model.training_rows(MarketView(wide, 899)), 0, "auto")
