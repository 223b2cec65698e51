"""Market timing: the search against a PyTorch loop, the solver against a million draws, and whole runs.

Name parts to run only those: `python -m benchmarks.market_timing search solver nn1 lstm`.
"""

import sys
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import PAPERDESK, SHARED, best_seconds, print_table, run_process
from paperdesk.arrays import Floats
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.timing.model import MONTHS_HELD, NETWORKS, TimingModel
from paperdesk.signals.timing.networks import Architecture
from paperdesk.signals.timing.search import Sample, Settings, train_population
from paperdesk.signals.timing.utility import best_weights, expected_utility, sobol_normals
from paperdesk.signals.training import as_tensor, one_thread
from paperdesk.workspace import Workspace
from tests.signals.timing.plain import train_alone

PREDICTORS = SHARED / "macro" / "PredictorData2022_Monthly.csv"
YEARS = (1966, 1983, 2008)
MILLION, CHUNK = 1_000_000, 4000


def search(latest: MarketView, home: Path) -> None:
    """The same 100 candidates, starts and stopping rule, in CPU seconds on one thread."""
    window = TimingModel().training_rows(latest.until(date(1983, 11, 30))).arrays
    table = np.column_stack([window["returns"], window["predictors"][:-1]])
    table = (table - table[:96].mean(0)) / table[:96].std(0)
    sample = Sample.of(table[:, 1:].reshape(10, 12, -1), table[:, 0], 96, "cpu")
    rows = []
    for kind in NETWORKS:
        random, architecture = np.random.default_rng(0), Architecture(kind, table.shape[1] - 1)
        given = architecture, as_tensor(architecture.initial_weights(100, random)), Settings.draw(100, random)
        with one_thread():
            train_alone(*given, 0, sample, 1)
            batched = min(_cpu_seconds(train_population, *given, sample, 1000, 0) for _ in range(3))
            loop = sum(_cpu_seconds(train_alone, *given, member, sample, 1000) for member in range(100))
        rows.append({"network": kind, "population s": batched, "loop s": loop, "ratio": loop / batched})
    print_table(rows)


def _cpu_seconds(call: Callable[..., object], *arguments: object) -> float:
    started = process_time()
    call(*arguments)
    return process_time() - started


def solver(latest: MarketView, home: Path) -> None:
    """The plain draws go through the same vectorised simulation and grid, in chunks that fit the cache."""
    cases = [("ols4", "quarterly"), ("nn1", "quarterly"), ("lstm", "quarterly"), ("nn1", "yearly")]
    print_table(
        [_solved(TimingModel(*case), latest.until(date(year, 12, 31))) for case in cases for year in YEARS]
    )


def _solved(model: TimingModel, view: MarketView) -> dict[str, object]:
    fitted = model.fit(model.training_rows(view.until(model.cutoff(view.date))), 0, "cpu")
    _, simulate = model.outlook(fitted, model.recent(fitted, view))
    shape, random = (2 * MONTHS_HELD[model.rebalance], len(fitted.tensors["root"])), np.random.default_rng(0)

    def utility(normals: Floats) -> Floats:
        return expected_utility(simulate(normals), model.risk_aversion)

    with threadpool_limits(1):
        ours = best_weights(utility(sobol_normals(*shape)))
        seconds = best_seconds(lambda: best_weights(utility(sobol_normals(*shape))))
        started = perf_counter()
        plain = best_weights(
            sum(utility(random.standard_normal((CHUNK, *shape))) for _ in range(MILLION // CHUNK))
        )
        plain_seconds = perf_counter() - started
    return {
        "model": f"{model.learner} {model.rebalance} {view.date.year}",
        "Sobol ms": 1000 * seconds,
        "million s": plain_seconds,
        "ratio": plain_seconds / seconds,
        "weight": ours[0],
        "million's": plain[0],
        "widest gap under any bound": np.abs(np.subtract(ours, plain)).max(),
    }


def run(kind: str, latest: MarketView, home: Path) -> None:
    """1955 to 2018, quarterly, with the full search: 256 fits."""
    options = f"--data index --name {kind} --start 1955-01-01 --end 2018-12-31 --jobs 2 --maintenance 0"
    settings = f"--set learner={kind} --set month=1"
    whole = run_process([*PAPERDESK, "backtest", "market-timing", *options.split(), *settings.split()], home)
    print_table([{"network": kind, "seconds": whole.seconds}])


def main() -> None:
    parts = {"search": search, "solver": solver} | {kind: partial(run, kind) for kind in NETWORKS}
    with TemporaryDirectory() as folder:
        home = Path(folder)
        run_process([*PAPERDESK, "data", "import", PREDICTORS, "--name", "index"], home)
        market = Market(DataSet(Workspace(home), "index").version())
        for name in sys.argv[1:] or parts:
            parts[name](MarketView(market, len(market.dates) - 1), home)


if __name__ == "__main__":
    main()
