"""`signal` beside Alphalens, as whole processes: 600 stocks by ten years, at three horizons."""

import argparse
import io
import json
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.timing import PAPERDESK, compile_package, print_table, run_process
from tests.markets import random_closes

STOCKS, DAYS, LOOKBACK, LONGEST = 600, 2520, 5, 21


def timed(name, command, home, repeats):
    """The run with the least CPU time, and its output."""

    def once():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run, after = run_process(command, home), resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return {"process": name, "seconds": run.seconds, "cpu": cpu, "megabytes": run.megabytes}, run.output

    return min((once() for _ in range(repeats)), key=lambda found: found[0]["cpu"])


def main(home: Path, peer_runs: int) -> None:
    closes = random_closes(LOOKBACK + DAYS + LONGEST, STOCKS, start="2010-01-04")
    prices, scores = home / "closes.parquet", home / "scores.parquet"
    closes.to_parquet(prices)
    (1 - closes / closes.shift(LOOKBACK)).to_parquet(scores)
    compile_package()
    run_process([*PAPERDESK, "data", "import", prices, "--name", "made-up"], home)
    # Alphalens fills at the same close, and drops the decisions that lack the longest return.
    options = ["--data=made-up", "--fill=same-close", f"--end={closes.index[-1 - LONGEST]:%F}"]
    command = [*PAPERDESK, "signal", "reversal", *options]
    runs = [
        timed("signal, first use of the data", [*command, "--format=csv"], home, 1),
        timed("signal", [*command, "--format=csv"], home, 3),
        timed("signal, of a scores file", [*PAPERDESK, "signal", scores, *options, "--format=csv"], home, 2),
    ]
    printed = [timed("signal, in the terminal", command, home, 3)]
    printed.append(timed("signal --all", [*command, "--all"], home, 1))
    peer = [PAPERDESK[0], "-m", "benchmarks.peers.with_alphalens", prices]
    theirs, output = timed("Alphalens", peer, home, peer_runs)
    expected = pd.DataFrame(json.loads(output))
    gap = max(
        (pd.read_csv(io.StringIO(text)) - expected)[expected.columns].abs().to_numpy().max()
        for _, text in runs
    )
    if not gap < 1e-9:
        raise SystemExit(f"The results differ by up to {gap}.")
    rows = [*(row for row, _ in [*runs, *printed]), theirs]
    print_table(
        [row | {f"{key} ratio": theirs[key] / row[key] for key in ("seconds", "cpu")} for row in rows]
    )
    print(f"Rank correlations, spreads and turnovers agree within {gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-runs", type=int, default=2, help="how often to run Alphalens (default 2)")
    with TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args().peer_runs)
