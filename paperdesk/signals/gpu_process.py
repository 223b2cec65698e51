"""The one process that owns the GPU. It runs many fits together, and ends when they are done.

Every other process, be it a command, a sweep's worker or a live account's, opens no context of its own. It
starts this one, which waits for a lock that all of a user's workspaces share.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from traceback import format_exc
from typing import IO, Any, TypeVar

from paperdesk.interrupts import children_spared_ctrl_c
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.signals.devices import taking_turns
from paperdesk.signals.workers import LostWorkerError, loaded, packed_tasks, run_packed

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_MOST_FITS = 16  # at once; PyTorch has 32 streams to hand out
_MOST_BYTES = 2**30  # of the training rows of the fits under way, unless one alone has more
_START = "import sys; sys.path[:] = sys.argv[1:]; from paperdesk.signals.gpu_process import serve; serve()"


def gpu_outcomes(
    call: Callable[[_Task, Market], _Result], work: Iterator[_Task], market: Market, jobs: int | None
) -> Iterator[_Result]:
    """Each task's result as it finishes, with at most `jobs` under way."""
    most = min(jobs, _MOST_FITS) if jobs and jobs > 0 else _MOST_FITS
    # By default CUDA folds all streams into 8 queues.
    environment = {"CUDA_DEVICE_MAX_CONNECTIONS": "32", **os.environ}
    with children_spared_ctrl_c():
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    assert process.stdin
    assert process.stdout
    requests, replies = process.stdin, process.stdout
    sizes: dict[int, int] = {}

    def finished() -> Any:
        try:
            number, result, error = pickle.load(replies)
        except (EOFError, pickle.UnpicklingError):
            raise LostWorkerError from None
        del sizes[number]
        if error:
            raise error
        return result

    try:
        _send(requests, loaded(market))
        for number, task in enumerate(packed_tasks(call, work)):
            while sizes and (len(sizes) >= most or sum(sizes.values()) + len(task) > _MOST_BYTES):
                yield finished()
            sizes[number] = len(task)
            _send(requests, (number, task))
        while sizes:
            yield finished()
    except BrokenPipeError:
        raise LostWorkerError from None
    finally:
        process.kill()
        process.wait()
        replies.close()
        with suppress(BrokenPipeError):
            requests.close()


def _send(pipe: IO[bytes], message: object) -> None:
    import cloudpickle

    pipe.write(cloudpickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """Until the parent closes the pipe, as it does by dying."""
    replies, replying = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # a model may print
    sys.stdout = sys.stderr
    import torch
    from filelock import FileLock, Timeout
    from platformdirs import user_cache_path
    from threadpoolctl import threadpool_limits

    # Each fit sets these and puts back what it found, which must not disturb the fits still under way.
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].replace("/", "-")
    lock = FileLock(user_cache_path("paperdesk") / f"gpu-{card}.lock", thread_local=False)

    def run(number: int, task: bytes) -> None:
        result = error = None
        with taking_turns():
            try:
                try:
                    lock.acquire(blocking=False)  # held until the process ends, as its context is
                except Timeout:
                    say("Waiting for the GPU, on which another Paperdesk process is training.")
                    lock.acquire()
                result = run_packed(task, market)
            except BaseException as failure:  # a user's model can raise anything
                error = failure
                error.add_note(f"In the GPU's process: {format_exc()}")  # pickling drops the traceback
        try:
            with replying:
                _send(replies, (number, result, error))
        except Exception:
            os._exit(1)  # the parent would otherwise wait for ever

    try:
        with suppress(EOFError, pickle.UnpicklingError):
            market, threads = pickle.load(sys.stdin.buffer), ThreadPoolExecutor(_MOST_FITS)
            while True:
                threads.submit(run, *pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)
