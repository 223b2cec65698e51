"""Ctrl-C, which a terminal sends to a command and to all its workers at once, and the death of a parent."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    """The block unwinds, so that writes roll back. Then the workers are stopped and the process exits."""
    pressed = False  # remembered, since libraries turn a KeyboardInterrupt into errors of any kind

    def interrupt(*_: object) -> NoReturn:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    # Joblib warns of the tasks that it cancels, and its manager can trip over them once the workers are gone.
    warnings.filterwarnings("ignore", ".*been cancelled", UserWarning, "joblib")
    threading.excepthook = _report_unless_cancelled
    previous = signal.getsignal(signal.SIGINT)
    if previous is signal.default_int_handler:  # a background job ignores it, and should go on doing so
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN if pressed else previous)
        if pressed:
            from multiprocessing import active_children

            for worker in active_children():
                worker.terminate()
            print("Interrupted.", file=sys.stderr)
            sys.exit(128 + signal.SIGINT)


def _report_unless_cancelled(fault: threading.ExceptHookArgs) -> None:
    if not (fault.exc_type is KeyError and fault.thread and fault.thread.name == "ExecutorManagerThread"):
        threading.__excepthook__(fault)


@contextmanager
def children_spared_ctrl_c() -> Iterator[None]:
    """Processes started in the block never receive it, and so print no traceback: their parent stops them.

    The parent takes it after the block, when none is half started.
    """
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT)
    if sys.platform == "win32" or not ours:
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it later would clear the mask
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


@cache
def end_with_parent(parent: int) -> None:
    """For a worker of joblib, which would go on with its task after its parent was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # Windows goes on naming a dead parent, and under a user's own joblib backend this may be no child.
    if sys.platform != "win32" and os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()
