"""A ten-year daily book with a stop-loss and a take-profit, beside vectorbt. Needs the `bench` extra.

It holds the reference replay's names: each is bought or sold short when it joins the book, and then kept
until it leaves or is stopped.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import paperdesk
from benchmarks.peers.reference import PRICES, STOP_LOSS, TAKE_PROFIT, load_weights
from benchmarks.replay import OPTIONS, REPEATS
from benchmarks.timing import PAPERDESK, PEERS_PYTHON, Run, compile_package, print_table, run_process

# vectorbt makes one order a bar, so it drops a signal on a day on which a stop is hit.
TOLERANCE = 0.03


def write_weights(path: Path) -> None:
    weights = load_weights()
    stays = weights == weights.shift()
    rows = weights.astype(object).mask(stays, "keep").mask(weights == 0).stack().dropna()
    rows.rename("weight").to_csv(path)


def ours(home: Path, name: str, *more: str) -> Run:
    flags = [f"--{key}={value}" for key, value in OPTIONS.items()] + ["--max-volume=none", "--trust-bars"]
    words = ["backtest", "weights", f"--set=file={home / 'weights.csv'}", "--data=us", f"--name={name}"]
    return run_process([*PAPERDESK, *words, *flags, *more, "--format=json"], home)


def main() -> None:
    compile_package()
    stops = f"--stop-loss={STOP_LOSS}", f"--take-profit={TAKE_PROFIT}"
    peer = [PEERS_PYTHON, "-m", "benchmarks.peers.stops_vectorbt"]
    with TemporaryDirectory() as folder:
        home = Path(folder)
        write_weights(home / "weights.csv")
        run_process([*PAPERDESK, "data", "import", PRICES, "--name", "us"], home)
        # The first runs fill the caches: vectorbt's of compiled code, and ours of the price panels.
        theirs = int(run_process(peer).output.split()[1])
        runs = {"first in a workspace": [ours(home, "first", *stops)]}
        runs |= {name: [] for name in ("with stops", "without stops", "vectorbt")}
        for number in range(REPEATS):
            runs["with stops"].append(ours(home, f"stops-{number}", *stops))
            runs["without stops"].append(ours(home, f"plain-{number}"))
            runs["vectorbt"].append(run_process(peer))
        kinds = paperdesk.orders("first", home=home)["kind"]
    stopped = int(kinds.isin(["stop_loss", "take_profit"]).sum())
    print(f"Holdings closed by a stop or a profit: {stopped:,} here, and {theirs:,} in vectorbt\n")
    if abs(theirs / stopped - 1) > TOLERANCE:
        raise SystemExit("The two do not trade the same book.")
    best = {
        name: {
            "seconds": min(run.seconds for run in some),
            "CPU seconds": min(run.cpu_seconds for run in some),
            "MB": min(run.megabytes for run in some),
        }
        for name, some in runs.items()
    }
    print_table([{"whole process": name, **figures} for name, figures in best.items()])
    for name in ("with stops", "first in a workspace"):
        wall, cpu = (best["vectorbt"][clock] / best[name][clock] for clock in ("seconds", "CPU seconds"))
        print(f"Against vectorbt, {name}: {wall:.1f}x, and {cpu:.1f}x in CPU time")


if __name__ == "__main__":
    main()
