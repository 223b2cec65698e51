"""Running tasks on an existing Dask cluster. Its workers never touch the workspace."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

from paperdesk import __version__
from paperdesk.data.derived import Portable
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market

_CONNECT_SECONDS = 10
_TASKS_A_WORKER = 2  # in flight; a fold's training rows are built only when its turn is near
_ONE_AT_A_TIME = threading.Lock()

current_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


class LostWorkerError(PaperdeskError):
    def __init__(self) -> None:
        super().__init__("A worker process died. It may have run out of memory, or crashed in compiled code.")


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._sent: dict[object, Any] = {}

    def results(
        self, call: Callable[[bytes, Market], Any], tasks: Iterator[bytes], market: Market
    ) -> Iterator[Any]:
        """Each task's result as it finishes. Dask runs a lost worker's tasks again on another."""
        from distributed import KilledWorker, as_completed

        there = self._send(market)

        def submit(count: int) -> list[Any]:
            return [
                self._client.submit(_alone, call, task, there, pure=False) for task in islice(tasks, count)
            ]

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
        key = (market.source.fingerprint, market.until)
        if key not in self._sent:
            # As a task, so that the scheduler can restore it even if every worker that held it is lost.
            self._sent[key] = self._client.submit(
                Market, Portable.of(market.source), market.until, pure=False
            )
        return self._sent[key]


def _alone(call: Callable[[bytes, Market], Any], task: bytes, market: Market) -> Any:
    # Torch's seed and thread count belong to the whole process, so a worker's threads take turns.
    with _ONE_AT_A_TIME:
        return call(task, market)


def _installed_version() -> str:
    return __version__


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Inside this block, folds and trials run on the Dask cluster whose scheduler is at that address."""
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
        versions = client.run(_installed_version, on_error="return")
        if not versions or any(own != __version__ for own in versions.values()):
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
