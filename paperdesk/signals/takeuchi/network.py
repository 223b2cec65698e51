"""The 33-40-4-50-2 network, and the original's pretraining of its encoder by stacked Boltzmann machines."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from paperdesk.arrays import Array
from paperdesk.signals.training import Batch, Loss, Training, as_tensor, predictor, train

HIDDEN, CODE, _CLASSIFIER = 40, 4, 50

Weights = Mapping[str, Array]


class Classifier(nn.Module):
    """With ReLU throughout, or with the units that the Boltzmann machines have."""

    def __init__(self, inputs: int, pretrained: bool, encoder: Weights | None = None) -> None:
        super().__init__()
        first, bottleneck = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, CODE)
        # Stocks for which all four units are off share one score, so each unit starts well on.
        nn.init.ones_(bottleneck.bias)
        units = (nn.Sigmoid(), nn.Identity()) if pretrained else (nn.ReLU(), nn.ReLU())
        self.encoder = nn.Sequential(first, units[0], bottleneck, units[1])
        self.head = nn.Sequential(nn.Linear(CODE, _CLASSIFIER), nn.ReLU(), nn.Linear(_CLASSIFIER, 2))
        if encoder:
            self.encoder.load_state_dict({name: as_tensor(values) for name, values in encoder.items()})

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(inputs))
        return logits


_EPOCHS = 10  # a stage


class BoltzmannMachine(nn.Module):
    """Restricted. One side's units are binary, and the other's Gaussian with a variance of 1."""

    def __init__(self, visible: int, hidden: int, binary_hidden: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(hidden, visible))
        self.hidden_bias = nn.Parameter(torch.zeros(hidden))
        self.visible_bias = nn.Parameter(torch.zeros(visible))
        self.binary_hidden = binary_hidden

    def forward(self, visible: Tensor) -> Tensor:
        """The hidden units' means."""
        drive = functional.linear(visible, self.weight, self.hidden_bias)
        return drive.sigmoid() if self.binary_hidden else drive

    def reconstruct(self, hidden: Tensor) -> Tensor:
        drive = functional.linear(hidden, self.weight.T, self.visible_bias)
        return drive if self.binary_hidden else drive.sigmoid()

    def contrastive_divergence(self, visible: Tensor) -> Tensor:
        """The data's energy less its reconstruction's. With both held fixed, its gradient is CD-1."""
        with torch.no_grad():
            hidden = self(visible)
            noise = torch.rand_like if self.binary_hidden else torch.randn_like
            drawn = (noise(hidden) < hidden).float() if self.binary_hidden else hidden + noise(hidden)
            rebuilt = self.reconstruct(drawn)
            rebuilt_hidden = self(rebuilt)
        return self._energy(visible, hidden) - self._energy(rebuilt, rebuilt_hidden)

    def _energy(self, visible: Tensor, hidden: Tensor) -> Tensor:
        drive = functional.linear(visible, self.weight, self.hidden_bias)
        return -((drive * hidden).sum(1) + visible @ self.visible_bias).mean()


def pretrained_encoder(inputs: Array, settings: Training, seed: int, device: str) -> Weights:
    """As Hinton and Salakhutdinov (2006): a machine a layer, then the unrolled stack tuned to reconstruct."""
    settings = replace(settings, epochs=min(settings.epochs, _EPOCHS))

    def learn(build: Callable[[], nn.Module], loss: Loss, rows: Array) -> Weights:
        return train(build, loss, {"inputs": rows}, None, settings, seed, device).tensors

    build_lower = partial(BoltzmannMachine, inputs.shape[1], HIDDEN, binary_hidden=True)
    build_upper = partial(BoltzmannMachine, HIDDEN, CODE, binary_hidden=False)
    lower = learn(build_lower, _divergence, inputs)
    upper = learn(build_upper, _divergence, predictor(build_lower, lower)(inputs))
    tuned = learn(partial(_unrolled, lower, upper), _reconstruction_error, inputs)
    return {name: tuned[name] for name in ("0.weight", "0.bias", "2.weight", "2.bias")}


def _unrolled(lower: Weights, upper: Weights) -> nn.Module:
    def layer(weight: Array, bias: Array) -> nn.Module:
        linear = nn.Linear(*weight.T.shape)
        linear.load_state_dict({"weight": as_tensor(weight), "bias": as_tensor(bias)})
        return linear

    up = [layer(machine["weight"], machine["hidden_bias"]) for machine in (lower, upper)]
    down = [layer(machine["weight"].T, machine["visible_bias"]) for machine in (upper, lower)]
    return nn.Sequential(up[0], nn.Sigmoid(), up[1], down[0], nn.Sigmoid(), down[1])


def _divergence(machine: nn.Module, batch: Batch) -> Tensor:
    assert isinstance(machine, BoltzmannMachine)
    return machine.contrastive_divergence(batch["inputs"])


def _reconstruction_error(autoencoder: nn.Module, batch: Batch) -> Tensor:
    return functional.mse_loss(autoencoder(batch["inputs"]), batch["inputs"])
