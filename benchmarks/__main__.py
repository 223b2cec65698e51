"""Times every command and its Python function on made-up inputs, and prints one table as Markdown.

A command's time is its whole process. A function's is the call alone, in a new process, without imports.
Each stands beside a baseline timed in the same way: a ratio over 1 means that Paperdesk is faster. A floor
does less than the job. Memory is the peak of the largest process. Exits 1 if anything failed.
"""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.table.measuring import Bench, Costs
from benchmarks.table.printing import markdown
from benchmarks.table.row import Row
from benchmarks.table.rows import ROWS
from benchmarks.table.sizes import SIZES
from benchmarks.timing import SHARED, compile_package

REFERENCE = "reference"


def _options(words: list[str] | None) -> argparse.Namespace:
    names = [*ROWS, REFERENCE]
    parser = argparse.ArgumentParser("python -m benchmarks", None, __doc__, f"Rows: {' '.join(names)}")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help="rows; * is a wildcard")
    parser.add_argument("--size", choices=SIZES, help="default: usual, then large")
    parser.add_argument("--seed", type=int, default=0, help="makes other inputs")
    parser.add_argument("--folder", type=Path, help="keep the inputs, workspaces and results here")
    parser.add_argument("--resume", action="store_true", help="measure only what has no result there")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each process (default 300)")
    parser.add_argument("--cpu", action="store_true", help="show CPU seconds, as a busy machine needs")
    options = parser.parse_args(words)
    for pattern in options.only:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no row is named {pattern!r}; --help lists them")
    options.only = [name for name in names if any(fnmatch(name, pattern) for pattern in options.only)]
    return options


def _failed(costs: Costs) -> bool:
    return any(cost.problem.startswith(("failed", "timed out", "differs")) for cost in costs.values())


def _costs(bench: Bench, row: Row, resume: bool) -> Costs:
    if resume and (kept := bench.kept(row)) and not _failed(kept):
        return kept
    print(f"{row.name}, {bench.size}", file=sys.stderr)
    return bench.measure(row)


def _reference() -> None:
    if not SHARED.is_dir():
        print(f"\nThe reference replay was not run: its data is not in {SHARED}.")
        return
    from benchmarks.replay import main as replay

    print("\nThe reference replay:\n", flush=True)
    replay()


def main(words: list[str] | None = None) -> int:
    options, results = _options(words), {}
    rows = [ROWS[name] for name in options.only if name in ROWS]
    sizes = [options.size] if options.size else ["usual", "large"]
    compile_package()
    with TemporaryDirectory() as scratch:
        for size in sizes:
            bench = Bench(options.folder or Path(scratch), size, options.seed, options.timeout)
            for row in rows:
                if not (row.usual_only and size == "large"):
                    results[row.name, size] = _costs(bench, row, options.resume)
    if rows:
        print(markdown(rows, sizes, results, "cpu" if options.cpu else "seconds"))
    if REFERENCE in options.only:
        _reference()
    return any(map(_failed, results.values()))


if __name__ == "__main__":
    sys.exit(main())
