"""The random search over settings, and the ensemble trained with the best of them (section 2.1).

Candidates train as one batch, by full-batch Adam on the Huber loss, and each ends as it would alone.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.signals.devices import resolve_device
from paperdesk.signals.model import Fitted
from paperdesk.signals.timing.networks import Architecture
from paperdesk.signals.training import DivergedError, as_tensor, one_thread

PATIENCE = 20
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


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

    @classmethod
    def of(cls, sequences: Floats, targets: Floats, training_rows: int, device: str) -> "Sample":
        place = resolve_device(device)
        return cls(as_tensor(sequences, place), as_tensor(targets, place), training_rows)


@dataclass(frozen=True)
class Trained:
    """Each member at the epoch of its lowest validation loss."""

    weights: Tensor
    loss: Floats
    best_epoch: Ints
    curves: Floats  # (epochs, members, training and validation loss); NaN once a member has stopped


def search(
    architecture: Architecture, sample: Sample, candidates: int, ensemble: int, epochs: int, seed: int
) -> Fitted:
    random, device = np.random.default_rng(seed), sample.inputs.device.type

    def trained(settings: Settings) -> Trained:
        start = as_tensor(architecture.initial_weights(len(settings.rate), random), device)
        return train_population(architecture, start, settings, sample, epochs, int(random.integers(2**32)))

    with one_thread():
        drawn = Settings.draw(candidates, random)
        best = drawn.take(np.full(ensemble, trained(drawn).loss.argmin()))
        members = trained(best)
    if not np.isfinite(members.loss).all():
        raise DivergedError("its loss is not finite")
    longest = members.best_epoch.argmax()
    curve = members.curves[:, longest]
    train_loss, validation_loss = curve[np.isfinite(curve).all(1)].T.tolist()
    details = {
        "chosen": {name: values[0].item() for name, values in asdict(best).items()},
        "train_loss": train_loss,
        "validation_loss": validation_loss,
        "best_epoch": int(members.best_epoch[longest]),
        "device": device,
    }
    return Fitted({"weights": members.weights.cpu().numpy()}, details)


@torch.enable_grad()
def train_population(
    architecture: Architecture, start: Tensor, settings: Settings, sample: Sample, epochs: int, seed: int
) -> Trained:
    """A member leaves the batch after `PATIENCE` epochs without a better validation loss."""
    random, rows = np.random.default_rng(seed), sample.training_rows
    best, best_loss, best_epoch = start.clone(), np.full(len(start), np.inf), np.zeros(len(start), np.intp)
    curves = np.full((epochs + 1, len(start), 2), np.nan)
    members = np.argsort(~settings.sigmoid, kind="stable")  # those still training, sigmoids first
    weights = start[members]
    rates = start.new_tensor(np.c_[settings.rate, settings.decay, settings.dropout][members])
    means, squares = torch.zeros_like(weights), torch.zeros_like(weights)  # Adam's moments
    for epoch in range(epochs + 1):
        (rate, decay, dropout), sigmoids = rates.chunk(3, 1), int(settings.sigmoid[members].sum())
        masks = [_dropout_mask(dropout, units, sample, random) for units in architecture.hidden]
        forecasts, _ = architecture.forward(weights.requires_grad_(), sigmoids, sample.inputs, masks)
        errors = functional.huber_loss(forecasts, sample.targets.expand_as(forecasts), reduction="none")
        loss = errors[:, :rows].mean(1)
        (gradient,) = torch.autograd.grad(loss, weights, torch.ones_like(loss))
        weights = weights.detach()
        curves[epoch, members] = torch.stack([loss, errors[:, rows:].mean(1)], 1).numpy(force=True)
        if epoch and (better := curves[epoch, members, 1] < best_loss[members]).any():
            improved = members[better]
            best_loss[improved], best_epoch[improved] = curves[epoch, improved, 1], epoch
            best[improved] = _rows(weights, np.flatnonzero(better))
        weights.addcmul_(rate, _adam_step(gradient.addcmul_(decay, weights), means, squares, epoch))
        (staying,) = np.nonzero(best_epoch[members] > epoch - PATIENCE)
        if not len(staying):
            break
        if len(staying) < len(members):
            members = members[staying]
            weights, means, squares, rates = (_rows(old, staying) for old in (weights, means, squares, rates))
    return Trained(best, best_loss, best_epoch, curves[1 : epoch + 1])


def _rows(values: Tensor, rows: Ints) -> Tensor:
    return values.index_select(0, torch.as_tensor(rows, device=values.device))


def _adam_step(gradient: Tensor, means: Tensor, squares: Tensor, earlier_steps: int) -> Tensor:
    """At a learning rate of 1, since torch takes one rate a tensor and these rows' rates differ."""
    step, count = torch.zeros_like(gradient), torch.tensor(float(earlier_steps), device=gradient.device)
    adam([step], [gradient], [means], [squares], [], [count], fused=True, lr=1, weight_decay=0, **_ADAM)
    return step


def _dropout_mask(dropout: Tensor, units: int, sample: Sample, random: np.random.Generator) -> Tensor:
    """(members, rows, units). Members cut the same draws at their rates, so their company changes nothing."""
    rows, dropout = sample.training_rows, dropout[:, None]
    draws = dropout.new_tensor(random.random((rows, units), np.float32))
    mask = dropout.new_ones((len(dropout), len(sample.targets), units))
    torch.ge(draws, dropout, out=mask[:, :rows]).mul_(1 / (1 - dropout))
    return mask


def ensemble_mean(kind: str, fitted: Fitted, sequences: Floats, past: Floats | None = None) -> Array:
    """(sequences, steps), on the CPU. A recurrent network first reads `past`, (months, inputs)."""
    architecture, weights = Architecture(kind, sequences.shape[2]), as_tensor(fitted.tensors["weights"])
    sigmoids = len(weights) * fitted.details["chosen"]["sigmoid"]
    with one_thread():
        start = None if past is None else architecture.forward(weights, sigmoids, as_tensor(past[None]))[1]
        outputs, _ = architecture.forward(weights, sigmoids, as_tensor(sequences), start=start)
        return outputs.mean(0).view(sequences.shape[:2]).double().numpy()
