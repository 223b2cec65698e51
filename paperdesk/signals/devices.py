"""Where torch runs, and the settings that make it repeatable there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from paperdesk.arrays import Array
from paperdesk.errors import InputError, unknown_name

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
def repeatable(seed: int) -> Iterator[None]:
    """Seed torch on one thread, and leave the caller's random numbers as they were."""
    import torch

    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def reuse_freed_memory() -> None:
    """Having freed one large block, glibc keeps smaller ones for reuse. That halves an LSTM step's time."""
    np.empty(30 << 20, np.uint8)
