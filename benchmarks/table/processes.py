"""Running one process to its end or its time limit, and what that cost.

A child's peak memory starts at its parent's, so the table's own process loads no library.
"""

import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Timer
from time import perf_counter
from typing import Any
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Cost:
    """With a `problem` there are no figures. `megabytes` is the peak of the largest process."""

    seconds: float = 0
    cpu: float = 0
    megabytes: float = 0
    problem: str = ""
    figure: float | None = None
    pages: dict[str, float] = field(default_factory=dict)


@contextmanager
def started(command: Sequence[object], settings: Mapping[str, str], **pipes: Any) -> Iterator[Any]:
    """The user's own keys, alerts and addresses are kept from it. It ends with all that it has started."""
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("PAPERDESK_", "APCA_"))
    }
    words, environment = list(map(str, command)), inherited | dict(settings)
    with subprocess.Popen(words, env=environment, cwd=ROOT, text=True, process_group=0, **pipes) as child:
        try:
            yield child
        finally:
            _kill(child.pid)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def run(
    command: Sequence[object], settings: Mapping[str, str], timeout: float, pages: Sequence[str] | None = None
) -> Cost:
    """With `pages` it is a server: once it says that it is serving, they are fetched and it is stopped."""
    began, said, fetched = perf_counter(), deque([""], 1), None
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with started(command, settings, **pipes) as child:
        limit = Timer(timeout, _kill, [child.pid])
        limit.start()
        try:
            for line in filter(str.strip, child.stderr):
                said.append(line.strip())
                if pages is not None and fetched is None and "Serving" in line:
                    fetched = {page: _fetch(line, page) for page in pages}
                    os.kill(child.pid, signal.SIGINT)
            _, status, usage = os.wait4(child.pid, 0)
        except OSError as error:
            status, said = 1, deque([str(error)])
        finally:
            limit.cancel()
        seconds = perf_counter() - began
    if seconds >= timeout:
        return Cost(problem=f"timed out: over {timeout:g} s")
    if status or (pages is not None and fetched is None):
        return Cost(problem=f"failed: {said[0] or f'exit {os.waitstatus_to_exitcode(status)}'}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, megabytes, pages=fetched or {})


def _fetch(announcement: str, page: str) -> float:
    [origin], began = re.findall(r"http://127\.0\.0\.1:\d+/", announcement), perf_counter()
    build_opener(ProxyHandler({})).open(origin + page).read()
    return perf_counter() - began
