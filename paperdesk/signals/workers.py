"""Running tasks in this process, in joblib's workers or on a Dask cluster. The results are the same."""

import gc
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from importlib import import_module
from itertools import islice
from pickle import PicklingError
from time import perf_counter
from typing import Any, TypeVar

from paperdesk import __version__
from paperdesk.data.dataset import Portable
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.interrupts import children_spared_ctrl_c, end_with_parent
from paperdesk.market.market import Market
from paperdesk.source import entered_code, modules_beside, user_modules

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_WORTH_WORKERS = 5  # times what it costs to start one
_CONNECT_SECONDS = 10
_TASKS_A_WORKER = 2  # in flight; a fold's training rows are built only when its turn is near
_ONE_AT_A_TIME = threading.Lock()

current_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


def outcomes(
    call: Callable[[_Task, Market], _Result],
    work: Iterator[_Task],
    count: int,
    market: Market,
    jobs: int | None,
    cluster: "Cluster | None",
    *,
    heavy: bool = False,
    apart: bool = False,
    import_seconds: float = 0.5,
) -> Iterator[_Result]:
    """Each task's result as it finishes. Unless told that they are heavy, it times some here first.

    `apart` keeps every task out of this process, which then outlives one that crashes.
    """
    if cluster and count:
        yield from cluster.results(packed_tasks(call, work), market)
        return
    import joblib

    workers = worker_count(jobs)
    imports = import_seconds
    while count and not (apart or (heavy and min(count, workers) > 1)):
        started = perf_counter()
        result = call(next(work), market)
        count -= 1
        remaining = (perf_counter() - started - imports) * count
        heavy |= jobs is not None or remaining > _WORTH_WORKERS * import_seconds
        imports = 0
        yield result
    if count:
        processes = max(2, min(count, workers))  # joblib takes 1 to mean this process
        parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
        market = loaded(market)  # joblib shares large arrays rather than copying them
        try:
            with children_spared_ctrl_c():
                done = parallel(
                    joblib.delayed(_run_in_worker)(task, market, os.getpid())
                    for task in packed_tasks(call, work)
                )
            yield from done
        except BrokenExecutor:
            raise LostWorkerError from None


def loaded(market: Market) -> Market:
    """With all that a worker needs, so that it opens no file."""
    _ = market.members, market.macro, market.closes_month, market.sectors(0), market.tickers(0)
    return copy(market)  # another thread pickles it while this one goes on using it


def worker_count(jobs: int | None) -> int:
    import joblib

    return int(joblib.effective_n_jobs(jobs or -1))


def packed_tasks(call: object, work: Iterator[object]) -> Iterator[bytes]:
    """As bytes, since joblib would keep every fold's arrays in shared memory until the last is done."""
    import cloudpickle

    for module in user_modules():  # which no worker can import
        for sent in (module, *modules_beside(str(module.__file__))):
            cloudpickle.register_pickle_by_value(sent)
    for task in work:
        try:
            packed = cloudpickle.dumps((entered_code(), call, task))
        except (PicklingError, TypeError) as error:
            raise InputError(f"The strategy cannot be sent to a worker: {error}. Use --jobs 1.") from None
        yield packed


def run_packed(packed: bytes, market: Market) -> Any:
    import cloudpickle

    try:
        _, call, task = cloudpickle.loads(packed)
    except ImportError as error:
        raise InputError(
            f"A worker cannot import {error.name!r}. Install it there, or name the strategy as FILE.py:Class."
        ) from None
    return call(task, market)


def _run_in_worker(packed: bytes, market: Market, parent: int) -> Any:
    end_with_parent(parent)
    gc.set_threshold(200_000)  # a replay makes many objects and few cycles; collecting adds 10% to a sweep
    return run_packed(packed, market)


class LostWorkerError(PaperdeskError):
    def __init__(self) -> None:
        super().__init__("A worker process died. It may have run out of memory, or crashed in compiled code.")


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._sent: dict[object, Any] = {}

    def results(self, tasks: Iterator[bytes], market: Market) -> Iterator[Any]:
        """Each task's result as it finishes. Dask runs a lost worker's tasks again on another."""
        from distributed import KilledWorker, as_completed

        there = self._send(market)

        def submit(count: int) -> list[Any]:
            return [self._client.submit(_run_alone, task, there, pure=False) for task in islice(tasks, count)]

        running = as_completed(
            submit(_TASKS_A_WORKER * max(1, len(self._client.nthreads()))), loop=self._client.loop
        )
        for future in running:
            running.update(submit(1))
            try:
                yield future.result()
            except KilledWorker:
                raise LostWorkerError from None

    def _send(self, market: Market) -> Any:
        key = (market.source.fingerprint, market.until, market.trust_bars)
        if key not in self._sent:
            # As a task, so that the scheduler can restore it even if every worker that held it is lost.
            self._sent[key] = self._client.submit(
                Market, Portable.of(market.source), market.until, market.trust_bars, pure=False
            )
        return self._sent[key]


def _run_alone(task: bytes, market: Market) -> Any:
    # Torch's seed and thread count belong to the whole process, so a worker's threads take turns.
    with _ONE_AT_A_TIME:
        return run_packed(task, market)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Inside this block, folds and trials run on a Dask cluster, whose workers never touch the workspace.

    Parameters
    ----------
    address : str or None
        Of the Dask scheduler. Every worker needs this version of Paperdesk. None runs the work here.

    Examples
    --------
    >>> with paperdesk.cluster("tcp://127.0.0.1:8786"):
    ...     paperdesk.backtest("sector-lstm", "us")
    """
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--cluster needs Dask. In a clone, run: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        versions = client.run(lambda: import_module("paperdesk").__version__, on_error="return")
        if not versions or any(version != __version__ for version in versions.values()):
            raise InputError(
                f"The cluster at {address} needs workers, each with Paperdesk {__version__} installed."
            )
        token = current_cluster.set(Cluster(client))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        finally:
            current_cluster.reset(token)
