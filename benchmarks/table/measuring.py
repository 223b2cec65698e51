"""Measuring rows at one size, with the files and workspaces that they start from cached in a folder."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from math import isclose
from pathlib import Path
from string import Template
from subprocess import PIPE
from tempfile import TemporaryDirectory

from benchmarks.table.processes import Cost, run, started
from benchmarks.table.row import Call, Row, SetUp
from benchmarks.table.rows import COLD, ROWS, SET_UPS, WARM
from benchmarks.table.sizes import SIZES, blanks
from benchmarks.timing import PAPERDESK, PEERS_PYTHON

Costs = dict[str, Cost]  # of the "command", the "function", and the baseline's "process" and "call"
_STEPS: dict[str, Row | SetUp] = {**ROWS, **SET_UPS}


class NotPreparedError(Exception):
    pass


class Bench:
    def __init__(self, folder: Path, size: str, seed: int, timeout: float) -> None:
        self.size, self._seed, self._timeout = size, seed, timeout
        self._folder = folder.resolve() / f"seed-{seed}" / size
        for name in ("results", "workspaces"):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        self._blanks = blanks(SIZES[size], seed, self._folder / "files")
        self._opened: set[str] = set()
        self._warmed: set[str] = set()
        self._unprepared: dict[str, NotPreparedError] = {}

    def kept(self, row: Row) -> Costs | None:
        if not (file := self._folder / "results" / f"{row.name}.json").exists():
            return None
        return {name: Cost(**cost) for name, cost in json.loads(file.read_text()).items()}

    def measure(self, row: Row) -> Costs:
        try:
            self._write_files()
            with self._stand_in(row) as (origin, settings):
                costs = self._ours(row, origin, settings) | self._baseline(row, origin, settings)
        except NotPreparedError as error:
            costs = dict.fromkeys(["command", "function", "process", "call"], Cost(problem=str(error)))
        ours, theirs = costs["function"].figure, costs["call"].figure
        if (
            ours is not None
            and theirs is not None
            and not isclose(ours, theirs, rel_tol=row.baseline.tolerance)
        ):
            differs = Cost(problem=f"differs: its figure is {theirs:.10g}, and ours {ours:.10g}")
            costs |= {"process": differs, "call": differs}
        record = json.dumps({name: asdict(cost) for name, cost in costs.items()}, indent=1)
        (self._folder / "results" / f"{row.name}.json").write_text(record)
        return costs

    def _ours(self, row: Row, origin: Path | None, settings: Mapping[str, str]) -> Costs:
        with self._copy(origin, row.reads_only) as home:
            costs = {"command": self._command(row, home, settings)}
            if not costs["command"].problem and any(step.after == row.name for step in _STEPS.values()):
                _keep(home, self._folder / "workspaces" / row.name)
        if not row.function:
            return costs | {"function": Cost(problem="none")}
        with self._copy(origin, row.reads_only) as home:
            call = Call("paperdesk", row.function, row.baseline.ours)
            return costs | {"function": self._call(call, home, settings, pages=row.pages)[1]}

    def _baseline(self, row: Row, origin: Path | None, settings: Mapping[str, str]) -> Costs:
        baseline = row.baseline
        python = PEERS_PYTHON if baseline.peer else sys.executable
        if baseline.usual_only and self.size == "large":
            process = call = Cost(problem="too slow")
        elif not shutil.which(python):
            process = call = Cost(problem=f"not installed: {python}")
        else:
            with self._copy(origin, row.reads_only) as home:
                if baseline.warm_up and baseline.warm_up not in self._warmed:
                    self._warmed.add(baseline.warm_up)
                    self._call(Call(baseline.call.module, baseline.warm_up), home, {}, python)
                process, call = self._call(baseline.call, home, settings, python)
        if missing := process.problem.partition("ModuleNotFoundError: ")[2]:
            process = call = Cost(problem=f"not installed: {missing}")
        return {"process": process, "call": Cost(problem="none") if baseline.process_only else call}

    def _command(self, row: Row, home: Path, settings: Mapping[str, str]) -> Cost:
        with self._scratch() as scratch:
            words = [self._filled(word, scratch) for word in shlex.split(row.command)]
            return run([*PAPERDESK, *words], _in(home, settings), self._timeout, row.pages)

    def _call(
        self,
        call: Call,
        home: Path,
        settings: Mapping[str, str],
        python: str = sys.executable,
        pages: tuple[str, ...] | None = None,
    ) -> tuple[Cost, Cost]:
        """The cost of the whole process, and of the call alone."""
        with self._scratch() as scratch:
            report = scratch / "report.json"
            words = [
                report,
                call.module,
                *(self._filled(code, scratch) for code in (call.expression, call.figure)),
            ]
            command = [python, "-m", "benchmarks.table.call", *words]
            whole = run(command, _in(home, settings), self._timeout, pages)
            return whole, whole if whole.problem else replace(whole, **json.loads(report.read_text()))

    def _prepare(self, name: str, call: Call, home: Path) -> None:
        _require(name, self._call(call, home, {})[0])

    def _write_files(self) -> None:
        if not (self._folder / "files").exists():
            with self._copy(None) as files:
                expression = f"write({str(files)!r}, {SIZES[self.size]}, {self._seed})"
                self._prepare("the files", Call("benchmarks.table.inputs", expression), files)
                _keep(files, self._folder / "files")

    def _workspace(self, name: str) -> Path:
        """As that row or set-up leaves it."""
        if name in self._unprepared:
            raise self._unprepared[name]
        kept, step = self._folder / "workspaces" / name, _STEPS[name]
        try:
            if not kept.exists():
                with self._copy(self._workspace(step.after) if step.after else None) as home:
                    if isinstance(step, Row):
                        _require(name, self._command(step, home, {}))
                    else:
                        self._prepare(name, step.call, home)
                    _keep(home, kept)
            if name not in self._opened:  # so that no row pays for creating or upgrading the ledger
                self._prepare(name, Call("paperdesk", "accounts()") if name in COLD else WARM, kept)
                self._opened.add(name)
        except NotPreparedError as error:
            self._unprepared[name] = error
            raise
        return kept

    @contextmanager
    def _stand_in(self, row: Row) -> Iterator[tuple[Path | None, dict[str, str]]]:
        """The workspace to start from, and the settings that lead to the row's stand-in, if it has one."""
        if not row.stand_in:
            yield self._workspace(row.after) if row.after else None, {}
            return
        with self._scratch() as scratch, self._copy(None) as home:
            expression = self._filled(row.stand_in, scratch)
            words = [
                "benchmarks.table.call",
                scratch / "report.json",
                "benchmarks.table.standins",
                expression,
            ]
            with started([sys.executable, "-m", *words], _in(home, {}), stdin=PIPE, stdout=PIPE) as server:
                if not (settings := server.stdout.readline()):
                    raise NotPreparedError("failed: the stand-in did not start")
                yield home, json.loads(settings)

    @contextmanager
    def _copy(self, origin: Path | None, reads_only: bool = False) -> Iterator[Path]:
        if origin and reads_only:
            yield origin
            return
        with self._scratch() as scratch:
            if origin:
                shutil.copytree(origin, scratch / "home", copy_function=_copy_file)
            else:
                (scratch / "home").mkdir()
            yield scratch / "home"

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="scratch-", dir=self._folder) as scratch:
            yield Path(scratch)

    def _filled(self, text: str, scratch: Path) -> str:
        return Template(text).substitute(self._blanks, out=scratch / "out")


def _in(home: Path, settings: Mapping[str, str]) -> dict[str, str]:
    return {**settings, "PAPERDESK_HOME": str(home)}


def _require(name: str, cost: Cost) -> None:
    if cost.problem:
        raise NotPreparedError(f"{cost.problem} (in preparing {name})")


def _copy_file(source: str, target: str) -> None:
    """Segments and panels never change, so copies share them."""
    (os.link if source.endswith((".parquet", ".npy")) else shutil.copy2)(source, target)


def _keep(made: Path, place: Path) -> None:
    with suppress(OSError):  # one is there already
        made.rename(place)
