"""Which device a network trains on, whether it can be trusted, and how fits take turns on one GPU."""

from __future__ import annotations

import random
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from paperdesk.errors import InputError, PaperdeskError, unknown_name

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module, RNNBase

DEVICES = ("auto", "cpu", "cuda", "mps")
GPUS = DEVICES[2:]

# Multiply-adds of the forward pass. Below the first, a step waits on Python whatever the device. Below the
# second, the CPU has finished before a GPU's process has started.
_LEAST_STEP = 1e7
_LEAST_FIT = 5e10
_TOLERANCE = 0.02  # of a gradient's norm; TF32, which cuDNN uses, keeps about three digits

BatchLoss: TypeAlias = "Callable[[Module, str], Tensor]"  # of one batch, put on the named device
Step: TypeAlias = "Callable[[Tensor], Tensor]"

_TURN = threading.Lock()
_taking_turns: ContextVar[bool] = ContextVar("taking_turns", default=False)
_leaving_gpu: ContextVar[bool] = ContextVar("leaving_gpu", default=False)
_thread = threading.local()


class GpuWanted(BaseException):
    """This fit belongs in the GPU's process. Not an Exception, which a user's `fit` might catch."""


class UntrustedDeviceError(PaperdeskError):
    """A GPU failed its trial."""


def resolve_device(device: str) -> str:
    """The device of that name. Without a network to weigh and to try, `auto` is the CPU."""
    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    if device not in GPUS:
        return "cpu"
    if device not in present_gpus():
        raise InputError(f"PyTorch finds no {device} device on this machine. Use --device auto or cpu.")
    require_gpu()
    return device


def present_gpus() -> list[str]:
    """Asking opens no context."""
    import torch

    return [name for name in GPUS if torch.get_device_module(name).is_available()]


def choose_device(device: str, build: Callable[[], Module], loss: BatchLoss, steps: float) -> str:
    """Where to train for at most that many steps. It uses up random numbers, so call it under a seed.

    The answer depends on this fit and this machine, never on a timing or on what else is running.
    """
    if device != "auto":
        place = resolve_device(device)
    elif gpus := present_gpus():
        work = _multiply_adds(build(), loss)
        place = resolve_device(gpus[0] if work >= _LEAST_STEP and work * steps >= _LEAST_FIT else "cpu")
    else:
        place = "cpu"
    if place == "cpu" or not (fault := trial_fault(build, loss, place)):
        return place
    reason = f"The {place} device failed a trial of this network: {fault}."
    if device != "auto":
        raise UntrustedDeviceError(f"{reason} Use --device auto or cpu.")
    if _taking_turns.get():
        raise UntrustedDeviceError(reason)  # the CPU's workers take these fits back, to use every core
    say_cpu_instead(reason)
    return "cpu"


def say_cpu_instead(reason: str) -> None:
    from paperdesk.progress import say

    say(f"{reason} Training on the CPU instead.")


def _multiply_adds(network: Module, loss: BatchLoss) -> float:
    """Roughly: each layer uses each of its weights once for each vector that it puts out."""
    import torch

    counts = []

    def count(layer: Module, _: object, result: Any) -> None:
        output = result[0] if isinstance(result, tuple) else result
        if isinstance(output, torch.Tensor) and output.ndim and output.numel():
            width = getattr(layer, "out_channels", output.shape[-1])
            counts.append(output.numel() / width * sum(map(torch.numel, layer.parameters(recurse=False))))

    for layer in network.modules():
        if not isinstance(layer, torch.nn.Embedding):
            layer.register_forward_hook(count)
    with torch.no_grad():
        loss(network, "cpu")
    return float(sum(counts))


def trial_fault(build: Callable[[], Module], loss: BatchLoss, device: str) -> str | None:
    """How that device's loss or gradients on one real batch differ from the CPU's, if they do."""
    import torch

    def results(place: str, noise_seed: int = 0) -> dict[str, Tensor]:
        torch.default_generator.manual_seed(0)
        network = build()
        for weights in network.parameters():  # a head that starts at zero would hide all gradients below it
            weights.detach().add_(torch.randn_like(weights), alpha=0.02)
        network = placed(network, place).train()
        for layer in network.modules():  # devices draw different masks
            if isinstance(layer, torch.nn.modules.dropout._DropoutNd):
                layer.p = 0.0
            elif isinstance(layer, torch.nn.RNNBase | torch.nn.MultiheadAttention):
                layer.dropout = 0.0
        torch.default_generator.manual_seed(noise_seed)
        mean = loss(network, place)
        torch.autograd.backward(mean)
        found = {f"gradient of {name}": weights.grad for name, weights in network.named_parameters()}
        return {
            name: part.detach().cpu() for name, part in {"loss": mean, **found}.items() if part is not None
        }

    expected = results("cpu")
    try:
        found = results(device)
    except RuntimeError as error:
        if _is_full(error):
            raise
        return str(error).strip().partition("\n")[0].rstrip(".")
    if not torch.equal(expected["loss"], results("cpu", noise_seed=1)["loss"]):
        return None  # the loss draws its own noise, or is not a number: there is nothing to compare
    # A gradient that should be zero, such as a bias's before batch norm, is all rounding.
    floor = 0.001 * max(float(part.norm()) for name, part in expected.items() if name != "loss")
    for name, part in expected.items():
        gap = float((found.get(name, 0 * part) - part).norm())
        if not gap <= _TOLERANCE * max(float(part.norm()), floor):
            return f"its {name} differs from the CPU's"
    return None


def placed(network: Module, device: str) -> Module:
    """The network on that device. Off the CPU, a stack of recurrent layers with dropout runs layer by layer.

    MPS is reported to ignore a stack's dropout in the backward pass (PyTorch issues 190056 and 190057), and
    cuDNN draws it from one state that all the fits of a process would share.
    """
    import torch

    network = network.to(device)
    for stack in network.modules() if device != "cpu" else ():
        if isinstance(stack, torch.nn.RNNBase) and stack.num_layers > 1 and stack.dropout:
            run_layer_by_layer(stack)
    return network


def run_layer_by_layer(stack: RNNBase) -> None:
    """The stack keeps its weights and their names, which single layers now share."""
    import torch

    kind = next(kind for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN) if isinstance(stack, kind))
    names = ["bias", "batch_first", "bidirectional"]
    names += {"LSTM": ["proj_size"], "GRU": []}.get(stack.mode, ["nonlinearity"])
    options = {name: getattr(stack, name) for name in names}
    layers: list[RNNBase] = []
    for number in range(stack.num_layers):
        inputs = stack.get_parameter(f"weight_ih_l{number}").shape[1]
        layer = kind(inputs, stack.hidden_size, device="meta", **options)
        for name in dict(layer.named_parameters()):
            setattr(layer, name, stack.get_parameter(name.replace("_l0", f"_l{number}")))
        layer.flatten_parameters()
        layers.append(layer)
    stack.forward = partial(_through_layers, stack, layers)


def _through_layers(stack: RNNBase, layers: list[RNNBase], input: Any, hx: Any = None) -> tuple[Any, Any]:
    """With the parameters and results of `nn.LSTM.forward`."""
    import torch

    drop = partial(torch.nn.functional.dropout, p=stack.dropout, training=stack.training)
    is_lstm, directions, values, ends = stack.mode == "LSTM", 1 + stack.bidirectional, input, []
    for number, layer in enumerate(layers):
        if number:
            values = drop(values) if torch.is_tensor(values) else values._replace(data=drop(values.data))
        rows = slice(number * directions, (number + 1) * directions)
        start = None if hx is None else tuple(part[rows] for part in hx) if is_lstm else hx[rows]
        values, end = layer(values, start)
        ends.append(end)
    return values, tuple(map(torch.cat, zip(*ends, strict=True))) if is_lstm else torch.cat(ends)


def _is_full(error: RuntimeError) -> bool:
    # Only the allocator raises OutOfMemoryError: a context or a library's workspace raises a plainer error.
    return bool(re.search("(CUDA|MPS).* out of memory|CU(BLAS|DNN)_STATUS_\\w*ALLOC", str(error)))


@contextmanager
def explaining_full_gpu() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not _is_full(error):
            raise
        raise PaperdeskError(
            "The GPU ran out of memory. Each fit under way keeps its training rows there, "
            "so lower --jobs, or use --device cpu."
        ) from error


@contextmanager
def leaving_gpu() -> Iterator[None]:
    """In this block a fit that wants a GPU raises `GpuWanted`, unless this is the GPU's process."""
    token = _leaving_gpu.set(True)
    try:
        yield
    finally:
        _leaving_gpu.reset(token)


def require_gpu() -> None:
    if _leaving_gpu.get() and not _taking_turns.get():
        raise GpuWanted


@contextmanager
def taking_turns() -> Iterator[None]:
    """In the GPU's process each fit has a thread, and only one of them runs Python at a time."""
    token = _taking_turns.set(True)
    try:
        with _TURN:
            yield
    finally:
        _taking_turns.reset(token)


def let_others_run(device: str) -> None:
    """Until the device has done this fit's queued work. No other fit can touch its random numbers."""
    import torch

    if not _taking_turns.get() or device == "mps":  # which has one queue, so nothing would overlap
        return
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    if device == "cuda":
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        ours = generator.graphsafe_get_state()  # not a copy: this fit's graphs draw from it
        generator.graphsafe_set_state(generator.clone_state())
        done = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        done.record()
    _TURN.release()
    try:
        if device == "cuda":
            done.synchronize()
    finally:
        _TURN.acquire()
    if device == "cuda":
        generator.graphsafe_set_state(ours)
    torch.set_rng_state(states[0])
    np.random.set_state(states[1])
    random.setstate(states[2])


@contextmanager
def separate_queue(device: str) -> Iterator[None]:
    """A CUDA stream for this thread, so that its kernels run beside those of other fits."""
    import torch

    if device != "cuda":
        yield
        return
    if not hasattr(_thread, "stream"):
        _thread.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    _thread.stream.wait_stream(torch.cuda.current_stream())
    # Autograd's one thread for the device would share its cuDNN handle between the streams.
    with torch.cuda.stream(_thread.stream), torch.autograd.set_multithreading_enabled(False):
        yield


def replayed(step: Step) -> Step:
    """The step as a CUDA graph for each size of batch: one launch in place of a hundred from Python."""
    import torch

    seen: set[int] = set()
    graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def replay(chosen: Tensor) -> Tensor:
        size = len(chosen)
        if size not in seen:  # what a step sets up on first use cannot be recorded
            seen.add(size)
            return step(chosen)
        if size not in graphs:
            graph, rows = torch.cuda.CUDAGraph(), chosen.clone()
            # torch.cuda.graph would first wait for every other fit's stream.
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                graphs[size] = graph, rows, step(rows)
            finally:
                graph.capture_end()
        graph, rows, result = graphs[size]
        rows.copy_(chosen)
        graph.replay()
        return result.clone()

    return replay
