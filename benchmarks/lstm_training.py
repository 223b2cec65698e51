"""Sector-LSTM training beside a plain PyTorch loop over 60-day windows.

    python -m benchmarks.lstm_training speed      labels a second, on all cores
    python -m benchmarks.lstm_training core       labels a CPU second, on one thread
    python -m benchmarks.lstm_training quality    rank correlation out of sample; slow, and resumes
    python -m benchmarks.lstm_training whole      1999 to 2023, prices to ledger; use a fresh workspace

Each reads data set `us` in $PAPERDESK_HOME: the shared panel with its membership and sectors.
"""

import argparse
import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from time import perf_counter, process_time, sleep

import joblib
import numpy as np
import pandas as pd

from benchmarks.plain_lstm import BATCH, PlainLoop
from benchmarks.timing import PAPERDESK, print_table
from paperdesk.arrays import Floats
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.devices import DEVICES
from paperdesk.signals.model import TrainingRows
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.training import one_thread, repeatable
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.workspace import Workspace

TEST_YEARS = (1999, 2002, 2008, 2020)
SEEDS = (0, 1)
PLAIN_EPOCHS = 6


def rows_before(market: Market, year: int) -> TrainingRows:
    return SectorModel().training_rows(MarketView(market, market.row(date(year - 1, 12, 31))))


def rate(labels: int, work: Callable[[], object], clock: Callable[[], float] = perf_counter) -> float:
    work()
    started = clock()
    work()
    return labels / (clock() - started)


def print_rates(rates: dict[str, float]) -> None:
    baseline = next(iter(rates.values()))
    print_table(
        [
            {"training": name, "labels_a_second": found, "ratio": found / baseline}
            for name, found in rates.items()
        ]
    )


def speed(market: Market) -> None:
    rows, cores, model = rows_before(market, 2008), joblib.cpu_count(), SectorModel(epochs=4)
    plain = PlainLoop(rows)

    def folds(count: int) -> object:
        return joblib.Parallel(count)(joblib.delayed(model.fit)(rows, seed, "cpu") for seed in range(count))

    # Our times include validation and set-up; the plain loop's are of its training steps alone.
    rates = {"plain loop, all cores": rate(40 * BATCH, lambda: plain.learn(40 * BATCH))}
    rates["Paperdesk, one fold on one core"] = rate(model.epochs * plain.split, lambda: folds(1))
    rates["Paperdesk, a fold on each core"] = rate(cores * model.epochs * plain.split, lambda: folds(cores))
    print_rates(rates)


def speed_per_core(market: Market) -> None:
    """In CPU time on one thread, so that other work on the machine matters little."""
    rows, model = rows_before(market, 2008), SectorModel(epochs=4)
    plain = PlainLoop(rows)
    with one_thread():
        rates = {"plain loop": rate(20 * BATCH, lambda: plain.learn(20 * BATCH), process_time)}
    rates["Paperdesk"] = rate(model.epochs * plain.split, lambda: model.fit(rows, 0, "cpu"), process_time)
    print_rates(rates)


def quality(market: Market, workspace: Workspace) -> None:
    table = [fold_quality(market, workspace, year, seed) for seed in SEEDS for year in TEST_YEARS]
    by_fold = pd.DataFrame(table).set_index(["year", "seed"]).sort_index()
    by_fold.loc[("mean", ""), :] = by_fold.mean()
    print(by_fold.to_string(float_format="{:.4f}".format))


def fold_quality(market: Market, workspace: Workspace, year: int, seed: int) -> dict[str, float]:
    """Mean daily rank correlation with the next day's return, on the same stocks for each method."""
    days = range(market.row(date(year - 1, 12, 31)) + 1, market.row(date(year, 12, 31)) + 1)
    walk = WalkForward(SectorModel(), market, workspace, seed=seed, device="cpu")
    walk.prepare(days)

    def correlation(score: Callable[[MarketView, np.ndarray], Floats]) -> float:
        daily = []
        for row in days:
            stocks = np.flatnonzero(~np.isnan(walk.forecast(walk.model_for(row), row)))
            scores, realised = (
                score(MarketView(market, row), stocks),
                market.panel("returns")[row + 1, stocks],
            )
            daily.append(pd.Series(scores).corr(pd.Series(realised), method="spearman"))
        return float(np.mean(daily))

    kept = workspace.root / "benchmarks" / f"plain-lstm-{market.source.fingerprint}-{year}-{seed}.json"
    if not kept.exists():
        with repeatable(seed):
            plain = PlainLoop(rows_before(market, year))
            plain.fit(PLAIN_EPOCHS)
            found = correlation(plain.forecast)
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(found))
    return {
        "year": year,
        "seed": seed,
        "paperdesk": correlation(
            lambda view, stocks: walk.forecast(walk.model_for(view.row), view.row)[stocks]
        ),
        "plain_loop": json.loads(kept.read_text()),
        "reversal": correlation(
            lambda view, stocks: -np.prod(1 + view.array("returns", 5)[:, stocks], axis=0)
        ),
    }


def tree_megabytes(pid: int) -> float:
    """Of a process and its descendants, shared pages counted once. Linux only."""
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        alone = next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return alone + sum(tree_megabytes(int(child)) for file in lists for child in file.read_text().split())
    return 0.0


def whole(data: str, device: str) -> None:
    rows = []
    for name, cost in (("lstm-whole", "2bps"), ("lstm-whole-rerun", "5bps")):
        command = [*PAPERDESK, "backtest", "sector-lstm", "--data", data, "--name", name, "--cost", cost]
        command += ["--device", device]
        started, before, peak = perf_counter(), sum(os.times()[2:4]), 0.0
        with subprocess.Popen([*command, "--start", "1999-01-01", "--end", "2023-12-31"]) as child:
            while child.poll() is None:
                peak = max(peak, tree_megabytes(child.pid))
                sleep(0.25)
        if child.returncode:
            raise SystemExit("The backtest failed.")
        wall, cpu = perf_counter() - started, sum(os.times()[2:4]) - before
        rows.append({"run": name, "seconds": wall, "cpu_seconds": cpu, "peak_megabytes": peak})
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speed", "core", "quality", "whole"])
    parser.add_argument("--data", default="us")
    parser.add_argument("--device", choices=DEVICES, default="cpu", help="for `whole`")
    given = parser.parse_args()
    if given.part == "whole":
        whole(given.data, given.device)
    else:
        home = Workspace.at()
        panel = Market(DataSet(home, given.data).version())
        {"speed": speed, "core": speed_per_core, "quality": partial(quality, workspace=home)}[given.part](
            panel
        )
