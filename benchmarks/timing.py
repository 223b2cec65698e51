"""What every benchmark shares. Run one from the repository's root: `python -m benchmarks.NAME`."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from compileall import compile_dir
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

SHARED = Path(os.environ.get("PAPERDESK_BENCH_DATA", Path(__file__).parents[2] / "shared" / "data"))
PAPERDESK = [sys.executable, "-m", "paperdesk"]
PLAIN_RULES = ["--no-fractional", "--max-volume=none", "--trust-bars"]  # as the peers trade
PEERS_PYTHON = os.environ.get("PAPERDESK_BENCH_PYTHON", sys.executable)  # one with the `bench` extra


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float  # with the children that it waited for


def compile_package() -> None:
    """To bytecode, as pip does for the peers. Python may be set to keep none from a checkout."""
    compile_dir(Path(__file__).parents[1] / "paperdesk", quiet=1)


def run_process(command: Sequence[object], home: Path | None = None) -> Run:
    """Time a whole process, with its peak memory."""
    environment = os.environ | ({"PAPERDESK_HOME": str(home)} if home else {})
    started = perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
    ) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Run(perf_counter() - started, kilobytes / 1024, output, usage.ru_utime + usage.ru_stime)


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        started = perf_counter()
        call()
        return perf_counter() - started

    return min(once() for _ in range(repeats))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    import pandas as pd

    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:,.2f}".format))
