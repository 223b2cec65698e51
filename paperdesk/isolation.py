"""Running tasks in worker processes, so that one that exits, hangs or crashes fails alone.

A worker is a new interpreter that never imports the caller's script, which therefore needs no `__main__`
guard. The pools of the standard library and joblib do not serve: one worker's death fails all their tasks,
and their workers outlive a parent that is killed.
"""

import atexit
import faulthandler
import gc
import io
import os
import pickle
import re
import signal
import subprocess
import sys
import sysconfig
import traceback
from base64 import b64decode, b64encode
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread, Timer
from time import monotonic
from typing import Any, BinaryIO, TypeVar

from paperdesk import watchdog
from paperdesk.errors import PaperdeskError
from paperdesk.source import class_reference, given_class

_T = TypeVar("_T")
_IDLE_SECONDS = 30  # a loop over `run_once` keeps its workers; a runner that waits for the close does not
_GROWTH_SECONDS = 2  # a worker takes about a second to start, so short runs make do with two
_EXIT_SECONDS = 5
_MESSAGE = b"@"  # starts a line from a worker. Any other line is faulthandler's
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from paperdesk.isolation import work; work()"
# A process of its own, since no thread of a worker runs while compiled code holds the interpreter's lock.
# SIGTERM for the worker's children lets joblib's resource tracker, which ignores it, clean up after them.
_GUARD = """import os, signal, subprocess, sys
os.read(0, 1)
if sys.platform == "win32":
    sys.exit(subprocess.call(["taskkill", "/F", "/T", "/PID", sys.argv[1]]))
try:
    os.kill(int(sys.argv[1]), signal.SIGKILL)
finally:
    os.killpg(0, signal.SIGTERM)
"""


@dataclass
class Task:
    """A call that can be pickled, and in the end its value or its error."""

    call: Callable[[], Any]
    classes: tuple[str, ...] = ()  # references, any of which may be to a class that this program passed in
    # If a step of these kinds ends the worker, the call is repeated and that step raises.
    outlives: tuple[watchdog.Kind, ...] = ()
    key: Any = None  # for the caller
    value: Any = None
    error: Exception | None = None
    fatal: dict[str, str] = field(default_factory=dict)


def apart(call: Callable[[], _T], *classes: str) -> _T:
    """Make one call in a worker, unless this process is one."""
    return call() if watchdog.current else in_worker(call, *classes)


def in_worker(call: Callable[[], _T], *classes: str) -> _T:
    """Make one call in a worker, whose death this process outlives even if it is a worker itself."""
    (task,) = finished([Task(call, classes)], 1)
    if task.error:
        raise task.error
    value: _T = task.value
    return value


def finished(tasks: Iterable[Task], most_workers: int) -> Generator[Task, None, None]:
    """Each task as it ends. A worker that dies is replaced. Closing the generator kills those at work."""
    waiting, inbox = iter(tasks), SimpleQueue[tuple[_Worker, str, Any]]()
    busy: dict[_Worker, Task] = {}
    upcoming, size, grown = next(waiting, None), min(2, most_workers), monotonic()

    def start(task: Task) -> None:
        busy[worker := _Worker.take()] = task
        worker.start(task, inbox)

    try:
        while upcoming or busy:
            if monotonic() - grown > _GROWTH_SECONDS:
                size, grown = min(2 * size, most_workers), monotonic()
            while upcoming and len(busy) < size:
                start(upcoming)
                upcoming = next(waiting, None)
            try:
                worker, kind, content = inbox.get(timeout=0.5)
            except Empty:
                continue
            if kind == "relay":
                content()
            elif kind == "done":
                task = busy.pop(worker)
                task.value, task.error = content
                worker.rest()
                yield task
            elif worker in busy:
                task, step = busy.pop(worker), worker.step
                if step and step.kind in task.outlives:
                    task.fatal[step.name] = content
                    start(task)
                else:
                    task.error = PaperdeskError(content)
                    yield task
    finally:
        for worker in busy:
            worker.kill()


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    """The parent's end of a worker, with the guard that kills it when the parent asks or dies."""

    def __init__(self) -> None:
        self.step: watchdog.Step | None = None
        self._surroundings = _surroundings()
        self._inbox = SimpleQueue[tuple[_Worker, str, Any]]()
        self._retirement: Timer | None = None
        self._killing = Lock()
        # In a process group of their own, which a terminal's Ctrl-C does not reach: the parent stops them.
        pipe, nowhere, posix = subprocess.PIPE, subprocess.DEVNULL, sys.platform != "win32"
        flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        command = [sys.executable, "-W", "ignore:resource_tracker", "-c", _WORKER, *map(str, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, process_group=0 if posix else None, creationflags=flags
        )
        self._guard = subprocess.Popen(
            [sys.executable, "-IS", "-c", _GUARD, str(self._process.pid)],
            stdin=pipe,
            stdout=nowhere,
            stderr=nowhere,
            process_group=self._process.pid if posix else None,
            creationflags=flags,
        )
        for watch in (self._listen, self._clear_up):
            Thread(target=watch, daemon=True).start()

    @classmethod
    def take(cls) -> "_Worker":
        """An idle one, if it started with the environment that a new one would get."""
        for worker in _idle.copy():
            if worker._wake():
                if worker._process.poll() is None and worker._surroundings == _surroundings():
                    return worker
                worker._end()
        return cls()

    def start(self, task: Task, inbox: "SimpleQueue[tuple[_Worker, str, Any]]") -> None:
        self._inbox, self.step = inbox, None
        given = [kind for reference in task.classes if (kind := given_class(reference))]
        terminals = {name: getattr(sys, name).isatty() for name in ("stdout", "stderr")}
        script = getattr(sys.modules["__main__"], "__file__", None)
        message = (pickle.dumps(task.call), list(map(_by_value, given)), task.fatal, terminals, script)
        assert self._process.stdin
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
        except OSError:
            inbox.put((self, "lost", "A worker process ended before it got its task."))

    def rest(self) -> None:
        self._retirement = Timer(_IDLE_SECONDS, self.retire)
        self._retirement.daemon = True
        self._retirement.start()
        _idle.append(self)

    def retire(self) -> None:
        if self._wake():
            self._end()

    def kill(self) -> None:
        """With all its children."""
        with self._killing:
            self._guard.communicate(None if self._guard.returncode is not None else b"!")
            self._process.kill()  # in case somebody killed the guard
        self._process.wait()

    def _wake(self) -> bool:
        """Whether this thread is the one that took it off the idle list."""
        try:
            _idle.remove(self)
        except ValueError:
            return False
        assert self._retirement
        self._retirement.cancel()
        return True

    def _end(self) -> None:
        """In good order if it will, so that files that a strategy left open are written."""
        assert self._process.stdin
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.stdin.close()
            self._process.wait(_EXIT_SECONDS)
        self.kill()

    def _clear_up(self) -> None:
        self._process.wait()
        self.kill()  # a child that it forked would hold the pipe open

    def _listen(self) -> None:
        assert self._process.stdout
        last_words = []
        with self._process.stdout as lines:
            for line in lines:
                if not (line.startswith(_MESSAGE) and line.endswith(_MESSAGE + b"\n")):
                    last_words.append(line.decode(errors="replace"))
                    continue
                kind, content = pickle.loads(b64decode(line))
                if kind == "step":
                    self.step = content
                else:
                    self._inbox.put((self, kind, content))
        self._inbox.put((self, "lost", _cause(self.step, self._process.wait(), "".join(last_words))))


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def retire_workers() -> None:
    """End those that wait for another task."""
    for worker in _idle.copy():
        worker.retire()


def _surroundings() -> object:
    return dict(os.environ), os.getcwd(), sys.path.copy()


def _by_value(kind: type) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(kind))
    except (pickle.PicklingError, TypeError):  # the worker then loads its file
        return pickle.dumps(None)


def _cause(step: watchdog.Step | None, status: int, last_words: str) -> str:
    """Why a worker died, with the line of the user's code at which it stood, if faulthandler told."""
    libraries = (str(Path(__file__).parent), "<", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    frames = re.findall(r'File "(.*)", line (\d+)', last_words)
    where = next((f" at {file}:{line}" for file, line in frames if not file.startswith(libraries)), "")
    name = step.name if step else "A worker"
    if step and last_words.startswith("Timeout"):
        option = "--training-limit" if step.kind == "training" else "--time-limit"
        return f"{name} passed its time limit, and was stopped{where} after {step.seconds:g} s. See {option}."
    if status >= 0:
        return f"{name} ended its process{where}, with exit status {status}."
    hint = " It may have run out of memory." if -status == signal.SIGKILL else ""
    return f"{name} crashed{where}: {signal.strsignal(-status)}.{hint}"


class _Parent:
    """A worker's end of the pipe."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._lock = pipe, Lock()

    def send(self, kind: str, content: object) -> None:
        line = _MESSAGE + b64encode(pickle.dumps((kind, content))) + _MESSAGE + b"\n"
        with self._lock:
            self._pipe.write(line)
            self._pipe.flush()


_parent: _Parent | None = None


def in_parent(call: Callable[[], object]) -> None:
    """Have a worker's parent make the call, in order with what the worker prints."""
    assert _parent
    _parent.send("relay", call)


class _Relayed(io.TextIOBase):
    """A standard stream that is the parent's, wherever that leads: in a notebook, to the cell."""

    encoding = "utf-8"

    def __init__(self, name: str, is_terminal: bool) -> None:
        self._name, self._is_terminal = name, is_terminal

    def write(self, text: str) -> int:
        in_parent(partial(_print, self._name, text))
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal

    def fileno(self) -> int:
        return 2


def _print(stream: str, text: str) -> None:
    print(text, end="", file=getattr(sys, stream), flush=True)


def work() -> None:
    """A worker's life: one task after another, until the parent has no more."""
    global _parent
    gc.set_threshold(200_000)  # as in a command
    atexit.register(gc.freeze)
    # The pipes move to descriptors that neither users' code nor its children know.
    tasks, pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or a write to the terminal could suspend it
    faulthandler.enable(pipe)
    parent = _parent = _Parent(pipe)
    with suppress(EOFError, BrokenPipeError), closing(tasks):
        while True:
            call, classes, fatal, terminals, script = pickle.load(tasks)
            for name, is_terminal in terminals.items():
                setattr(sys, name, _Relayed(name, is_terminal))
            if script:  # whose hash is the version of the classes that it defines
                sys.modules["__main__"].__file__ = script
            watchdog.current = watchdog.Watch(pipe.fileno(), lambda step: parent.send("step", step), fatal)
            parent.send("done", _outcome(call, classes))


def _outcome(call: bytes, classes: list[bytes]) -> tuple[Any, Exception | None]:
    try:
        with watchdog.limited("The strategy", "unlimited"):
            for packed in classes:
                with suppress(ImportError):  # as for a class of a file that was loaded by its path
                    if kind := pickle.loads(packed):
                        class_reference(kind)
            return pickle.loads(call)(), None
    except BaseException as error:
        return None, _portable(error)


def _portable(error: BaseException) -> Exception:
    """The error as the parent can raise it, with its traceback as a note."""
    sent: Exception = PaperdeskError(f"{type(error).__name__}: {error}")
    if isinstance(error, Exception) and type(error).__module__.partition(".")[0] in ("builtins", "paperdesk"):
        with suppress(Exception):
            sent = pickle.loads(pickle.dumps(error))
    sent.add_note("In a worker:\n" + "".join(traceback.format_exception(error)).rstrip())
    return sent
