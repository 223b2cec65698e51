"""Training many networks as one batch: full-batch Adam on the Huber loss, with early stopping.

Each member ends as it would alone. Members share each epoch's uniform draws and cut them at their own
dropout rate, so the company that a member keeps does not change its masks either.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.signals.timing.networks import Architecture, Networks

PATIENCE = 20
_BETAS, _EPSILON = (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Settings:
    """One entry a member."""

    rate: Floats
    decay: Floats
    dropout: Floats
    sigmoid: Bools  # else ReLU

    @classmethod
    def draw(cls, members: int, random: np.random.Generator) -> "Settings":
        """From the ranges of the paper's section 2.1."""
        rate, decay, dropout, coin = random.uniform([0.001, 0, 0, 0], [0.02, 0.001, 0.6, 1], (members, 4)).T
        return cls(rate, decay, dropout, coin < 0.5)

    def take(self, members: Ints) -> "Settings":
        return Settings(self.rate[members], self.decay[members], self.dropout[members], self.sigmoid[members])


@dataclass(frozen=True)
class Sample:
    inputs: Tensor  # (sequences, steps, inputs)
    targets: Tensor  # one a row
    training_rows: int  # whole sequences; the later rows validate


@dataclass(frozen=True)
class Trained:
    """Each member at the epoch of its lowest validation loss."""

    weights: Tensor
    loss: Floats
    best_epoch: Ints
    curves: Floats  # (epochs, members, training and validation loss); NaN once a member has stopped


@torch.inference_mode()
def train_population(
    architecture: Architecture, start: Tensor, settings: Settings, sample: Sample, epochs: int, seed: int
) -> Trained:
    random = np.random.default_rng(seed)
    best, best_loss, best_epoch = start.clone(), np.full(len(start), np.inf), np.zeros(len(start), np.intp)
    curves = np.full((epochs + 1, len(start), 2), np.nan)
    running = _Running(architecture, start, settings, sample)
    for epoch in range(epochs + 1):
        members = running.members
        losses = curves[epoch, members] = running.evaluate(random)
        if epoch:
            (better,) = np.nonzero(losses[:, 1] < best_loss[members])
            if len(better):
                improved = members[better]
                best_loss[improved], best_epoch[improved] = losses[better, 1], epoch
                best[_tensor(improved, best)] = running.weights.index_select(0, _tensor(better, best))
        (continuing,) = np.nonzero(best_epoch[members] > epoch - PATIENCE)
        if epoch == epochs or not len(continuing):
            break
        running.step(epoch + 1)
        if len(continuing) < len(members):
            running.keep(continuing)
    return Trained(best, best_loss, best_epoch, curves[1 : epoch + 1])


class _Running:
    """The members that have not stopped, sigmoids first."""

    def __init__(self, architecture: Architecture, start: Tensor, settings: Settings, sample: Sample) -> None:
        self._architecture, self._sigmoid, self._sample = architecture, settings.sigmoid, sample
        self.members = np.arange(len(start))
        self.weights, self._mean, self._square = start, torch.zeros_like(start), torch.zeros_like(start)
        self._settings = start.new_tensor(np.c_[settings.rate, settings.decay, settings.dropout])
        training = np.arange(len(sample.targets)) < sample.training_rows
        self._training = start.new_tensor(training[:, None])
        self._averaging = start.new_tensor(np.c_[training / training.sum(), ~training / (~training).sum()])
        self.keep(np.argsort(~settings.sigmoid, kind="stable"))

    def keep(self, positions: Ints) -> None:
        self.members, index = self.members[positions], _tensor(positions, self.weights)
        self.weights, self._mean, self._square, self._settings = (
            own.index_select(0, index) for own in (self.weights, self._mean, self._square, self._settings)
        )
        self._rate, self._decay, dropout = self._settings.chunk(3, 1)
        self._dropout = dropout[:, None]
        self._survivor_scale = 1 / (1 - self._dropout * self._training)
        self._networks = Networks(self._architecture, self.weights, int(self._sigmoid[self.members].sum()))

    def evaluate(self, random: np.random.Generator) -> Array:
        """Each member's training loss, with dropout, and its validation loss, without."""
        masks = [self._mask(units, random) for units in self._architecture.hidden]
        errors = self._networks.forward(self._sample.inputs, masks).sub_(self._sample.targets)
        self._slopes = errors.clamp(-1, 1)
        huber = errors.sub_(self._slopes, alpha=0.5).mul_(self._slopes)
        return (huber[:, 0] @ self._averaging).cpu().numpy()

    def step(self, count: int) -> None:
        """torch.optim.Adam's update, from the last evaluation."""
        rows = self._sample.training_rows
        gradient = self._networks.backward(self._slopes[:, :, :rows] / rows).addcmul_(
            self.weights, self._decay
        )
        self._mean.lerp_(gradient, 1 - _BETAS[0])
        self._square.lerp_(gradient.square_(), 1 - _BETAS[1])
        mean_share, root_share = 1 - _BETAS[0] ** count, (1 - _BETAS[1] ** count) ** 0.5
        spread = torch.sqrt(self._square, out=gradient).add_(_EPSILON * root_share)
        direction = torch.div(self._mean, spread, out=spread)
        self.weights.addcmul_(direction, self._rate, value=-root_share / mean_share)

    def _mask(self, units: int, random: np.random.Generator) -> Tensor:
        draws = np.ones((len(self._training), units), np.float32)
        random.random(dtype=np.float32, out=draws[: self._sample.training_rows])
        mask = self.weights.new_empty((len(self.members), *draws.shape))
        return torch.ge(_tensor(draws, mask), self._dropout, out=mask).mul_(self._survivor_scale)


def _tensor(values: Array, beside: Tensor) -> Tensor:
    return torch.from_numpy(values).to(beside.device)
