"""The one training loop, and what makes it repeatable on each device. A model gives its rows and loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from paperdesk.arrays import Array
from paperdesk.errors import PaperdeskError
from paperdesk.signals.devices import Step, choose_device, let_others_run, placed, replayed, separate_queue
from paperdesk.signals.model import Fitted

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Batch: TypeAlias = "Mapping[str, Tensor]"
Loss: TypeAlias = "Callable[[Module, Batch], Tensor]"


def as_tensor(values: Array, device: str = "cpu") -> Tensor:
    """Always a contiguous copy, because the layout of memory can change a result's last bit."""
    import torch

    kind = np.float32 if values.dtype.kind == "f" else None
    return torch.tensor(np.asarray(values, kind, order="C"), device=device)


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on how they are split between threads, and so would a result on `--jobs`."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # gradients that fade through a long sequence are otherwise very slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@contextmanager
def repeatable(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the CPU and that device, on one thread, and leave the caller's random numbers as they were."""
    import torch

    with ExitStack() as stack:
        stack.enter_context(one_thread())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would also reseed every GPU
        if device != "cpu":
            gpu = torch.get_device_module(device)
            stack.callback(gpu.set_rng_state, gpu.get_rng_state())
            gpu.manual_seed(seed)
        if device == "cuda":
            # Left alone, cuDNN may choose convolutions by timing them, and sum gradients in any order.
            for flag, value in (("benchmark", False), ("deterministic", True)):
                stack.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
                setattr(torch.backends.cudnn, flag, value)
        yield


class DivergedError(PaperdeskError):
    """No epoch had a finite loss."""


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a network is trained: by AdamW, keeping the epoch with the lowest validation loss.

    Parameters
    ----------
    epochs, patience : int, default 100 and 10
        Training stops after `epochs`, or after `patience` epochs without a lower validation loss.
    batch_size, validation_batch_size : int, default 512 and 4096
        The approximate number of rows in a batch. An epoch is cut into batches of equal size.
    learning_rate, weight_decay : float, default 0.001 and 0
        The settings of AdamW, which is the same as Adam if there is no weight decay.
    clip : float, optional
        Gradients are clipped to this norm.

    Examples
    --------
    >>> PricingModel(training=Training(epochs=20, learning_rate=1e-4))
    """

    epochs: int = 100
    patience: int = 10
    batch_size: int = 512
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    clip: float | None = None
    validation_batch_size: int = 4096


def train(
    build: Callable[[], Module],
    loss: Loss,
    training: Mapping[str, Array],
    validation: Mapping[str, Array] | None,
    settings: Training,
    seed: int,
    device: str = "auto",
    shared: Mapping[str, Array] | None = None,
    average_epochs: float = 0.0,
) -> Fitted:
    """Fit `build()` and return the weights of its best validation epoch; without validation, of its last.

    The arrays of `training` and `validation` have one example a row. A batch holds some rows of each, and
    all of each `shared` array, from which `loss` can gather windows that would be too large as copies.
    `loss` returns the batch's mean. Where examples count unequally, give an array named "weight" and
    return the mean weighted by it. Floats become float32, and everything stays on the device.

    With `average_epochs`, the weights that are validated and returned are an exponential moving average
    over the steps, with a memory of that many epochs. It removes the noise of the last few batches.

    A network whose `replayable` is true promises that a step runs the same kernels for every batch of one
    size, and reads nothing back. On CUDA its steps are then recorded once and replayed.
    """
    import torch

    count = len(next(iter(training.values())))
    batches = _batches(count, settings.batch_size)

    def trial_loss(network: Module, place: str) -> Tensor:
        rows = {name: values[::batches] for name, values in training.items()} | dict(shared or {})
        return loss(network, {name: as_tensor(values, place) for name, values in rows.items()})

    with repeatable(seed):
        place = choose_device(device, build, trial_loss, batches * settings.epochs)
    with repeatable(seed, place), separate_queue(place):
        network = placed(build(), place).train()
        validated = placed(build(), place) if average_epochs else network
        replays = place == "cuda" and getattr(network, "replayable", False)
        whole, training_rows, validation_rows = (
            {name: as_tensor(values, place) for name, values in (arrays or {}).items()}
            for arrays in (shared, training, validation)
        )
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(
            parameters,
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=replays,
        )

        def learn(mean: Tensor) -> None:
            optimiser.zero_grad()
            torch.autograd.backward(mean)
            if settings.clip:
                torch.nn.utils.clip_grad_norm_(parameters, settings.clip, foreach=place != "mps")
            optimiser.step()

        steps = [
            partial(step, network, loss, training_rows, whole, learn),
            partial(step, validated, loss, validation_rows, whole, None),
        ]
        learning, validating = map(replayed, steps) if replays else steps
        if average_epochs:
            learning = _averaging(learning, network, validated, average_epochs * batches)
        history: dict[str, list[float]] = {"train_loss": [], "validation_loss": []}
        best_loss, best_epoch, best_weights = math.inf, 0, None
        for number in range(1, settings.epochs + 1):
            means = [epoch(learning, training_rows, settings.batch_size, shuffled=True)]
            if validation_rows:
                means.append(epoch(validating, validation_rows, settings.validation_batch_size))
            let_others_run(place)
            losses = [float(mean) for mean in means]
            if not np.isfinite(losses).all():
                break
            for curve, value in zip(history.values(), losses, strict=False):
                curve.append(value)
            if not validation_rows or losses[-1] < best_loss:
                best_loss, best_epoch = losses[-1], number
                best_weights = {name: values.clone() for name, values in validated.state_dict().items()}
            elif number - best_epoch >= settings.patience:
                break
        if best_weights is None:
            raise DivergedError("its loss is not finite")
        tensors = {name: values.cpu().numpy() for name, values in best_weights.items()}
    return Fitted(tensors, history | {"best_epoch": best_epoch, "device": place})


def _averaging(learning: Step, network: Module, average: Module, memory: float) -> Step:
    """The step, followed by a move of `average` toward `network`. Neither waits for the device."""
    from torch.optim.swa_utils import get_ema_multi_avg_fn

    decay, total_weight = math.exp(-1 / memory), 0.0
    averaged, latest = (
        [values for values in module.state_dict(keep_vars=True).values() if values.is_floating_point()]
        for module in (average, network)
    )

    def learn_and_average(chosen: Tensor) -> Tensor:
        nonlocal total_weight
        result = learning(chosen)
        total_weight = decay * total_weight + 1  # so that the untrained weights count for nothing
        get_ema_multi_avg_fn(1 - 1 / total_weight)(averaged, latest, None)  # type: ignore[no-untyped-call]
        return result

    return learn_and_average


def _batches(rows: int, size: int) -> int:
    """They are of nearly equal size, since batch norm cannot learn from a last batch of one."""
    return max(1, round(rows / size))


def step(
    network: Module,
    loss: Loss,
    rows: Batch,
    shared: Batch,
    learn: Callable[[Tensor], None] | None,
    chosen: Tensor,
) -> Tensor:
    """The chosen rows' mean loss, which `learn` is given, and their weight. Nothing waits for the device."""
    import torch

    if network.training != (learn is not None):
        network.train(learn is not None)
    batch = {name: values[chosen] for name, values in rows.items()}
    with torch.set_grad_enabled(learn is not None):
        mean = loss(network, {**batch, **shared})
    if learn:
        learn(mean)
    weight = batch["weight"].sum() if "weight" in batch else mean.new_full((), len(chosen))
    return torch.stack([mean.detach(), weight])


def epoch(take_step: Step, rows: Batch, size: int, shuffled: bool = False) -> Tensor:
    """The mean loss over the rows."""
    import torch

    first = next(iter(rows.values()))
    count, device = len(first), first.device
    order = torch.randperm(count).to(device) if shuffled else torch.arange(count, device=device)
    results = [take_step(chosen) for chosen in order.tensor_split(_batches(count, size))]
    losses, weights = (column.clone() for column in torch.stack(results, 1))
    mean: Tensor = (losses * weights).sum() / weights.sum()
    return mean


def predictor(build: Callable[[], Module], tensors: Mapping[str, Array]) -> Callable[..., Array]:
    """The trained network as a function of NumPy arrays, on one CPU thread wherever it was trained.

    Tensors that are not the network's, such as a scaler's, are ignored. The result is float64.
    """
    import torch

    with repeatable(0):
        network = build()
    try:
        network.load_state_dict({name: torch.tensor(tensors[name]) for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise PaperdeskError(
            f"The saved weights do not fit {type(network).__name__} as it is now. Restore its earlier code."
        ) from error
    network.eval()

    def predict(*inputs: Array) -> Array:
        with one_thread(), torch.no_grad():
            outputs: Array = network(*(as_tensor(values) for values in inputs)).double().numpy()
        return outputs

    return predict
