"""Where torch runs, and the settings that make it repeatable there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from paperdesk.arrays import Array
from paperdesk.errors import InputError, PaperdeskError, unknown_name

if TYPE_CHECKING:
    from torch import Tensor

DEVICES = ("auto", "cpu", "cuda", "mps")


def as_tensor(values: Array, device: str = "cpu") -> Tensor:
    """Always a contiguous copy, because the layout of memory can change a result's last bit."""
    import torch

    kind = np.float32 if values.dtype.kind == "f" else None
    return torch.tensor(np.asarray(values, kind, order="C"), device=device)


def resolve_device(device: str) -> str:
    import torch

    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        return next(name for name, found in present.items() if found)
    if not present[device]:
        raise InputError(f"PyTorch finds no {device} device on this machine. Use --device auto or cpu.")
    return device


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


@contextmanager
def explaining_full_gpu() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Only the allocator raises OutOfMemoryError: a context that does not fit raises a plainer error.
        if not re.search("(CUDA|MPS).* out of memory", str(error)):
            raise
        raise PaperdeskError(
            "The GPU ran out of memory. Each worker keeps its own context and training rows there, "
            "so lower --jobs, or use --device cpu."
        ) from error


def reuse_freed_memory() -> None:
    """Having freed one large block, glibc keeps smaller ones for reuse. That halves an LSTM step's time."""
    np.empty(30 << 20, np.uint8)
