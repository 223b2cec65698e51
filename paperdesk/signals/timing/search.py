"""The random search over settings, and the ensemble trained with the best of them (section 2.1)."""

from dataclasses import asdict

import numpy as np
import torch

from paperdesk.arrays import Array, Floats
from paperdesk.signals.devices import as_tensor, one_thread, resolve_device
from paperdesk.signals.model import Fitted
from paperdesk.signals.timing.networks import Architecture, Networks
from paperdesk.signals.timing.population import Sample, Settings, Trained, train_population
from paperdesk.signals.training import DivergedError


def search(
    architecture: Architecture,
    sample: Sample,
    candidates: int,
    ensemble: int,
    epochs: int,
    seed: int,
) -> Fitted:
    random = np.random.default_rng(seed)
    device = sample.inputs.device.type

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


def sample_of(sequences: Floats, targets: Floats, training_rows: int, device: str) -> Sample:
    place = resolve_device(device)
    return Sample(as_tensor(sequences, place), as_tensor(targets, place), training_rows)


def ensemble_mean(kind: str, fitted: Fitted, sequences: Floats, past: Floats | None = None) -> Array:
    """(sequences, steps), on the CPU. A recurrent network first reads `past`, (months, inputs)."""
    architecture, weights = Architecture(kind, sequences.shape[2]), fitted.tensors["weights"]
    with one_thread(), torch.inference_mode():
        networks = Networks(
            architecture, as_tensor(weights), len(weights) * fitted.details["chosen"]["sigmoid"]
        )
        if past is not None:
            networks.forward(as_tensor(past[None]))
        outputs = networks.forward(as_tensor(sequences), resume=past is not None)
        return outputs.mean(0).view(sequences.shape[:2]).double().numpy()
