"""The maximum-Sharpe solver beside a plain SLSQP loop and skfolio, on the same real problems.

python -m benchmarks.neural_portfolio
"""

from collections.abc import Callable
from time import process_time
from timeit import repeat

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from skfolio.optimization import MeanRisk, ObjectiveFunction
from threadpoolctl import threadpool_limits

from benchmarks.timing import SHARED, print_table
from paperdesk.arrays import Floats
from paperdesk.signals.portfolio.moments import Moments
from paperdesk.strategies.allocators import max_sharpe

PROBLEMS = 40
DAYS = 252


def ours(returns: Floats) -> Floats:
    return max_sharpe(Moments.sample(returns))


def plain_slsqp(returns: Floats) -> Floats:
    mean, covariance, assets = returns.mean(0), np.cov(returns.T), returns.shape[1]
    solved = minimize(
        lambda weights: -(weights @ mean) / np.sqrt(weights @ covariance @ weights),
        np.full(assets, 1 / assets),
        method="SLSQP",
        bounds=[(0, 1)] * assets,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    return np.asarray(solved.x)


def with_skfolio(returns: Floats) -> Floats:
    return np.asarray(MeanRisk(objective_function=ObjectiveFunction.MAXIMIZE_RATIO).fit(returns).weights_)


def measure(solve: Callable[[Floats], Floats], problems: list[Floats]) -> tuple[float, Floats]:
    weights = np.array([solve(returns) for returns in problems])
    cpu_seconds = repeat(
        lambda: [solve(returns) for returns in problems], timer=process_time, repeat=3, number=1
    )
    return min(cpu_seconds) / len(problems), weights


def main() -> None:
    bars = pd.read_parquet(SHARED / "us_daily.parquet", columns=["date", "symbol", "adj_close"])
    bars = bars[pd.to_datetime(bars["date"]).dt.year.between(2019, 2023)]
    closes = bars.pivot(index="date", columns="symbol", values="adj_close").dropna(axis=1)
    returns = np.diff(np.log(closes.to_numpy(float)), axis=0)
    rows = []
    for assets in (10, 50):
        starts = np.linspace(0, len(returns) - DAYS, PROBLEMS, dtype=int)
        windows = [returns[start : start + DAYS, :assets] for start in starts]
        problems = [
            returns for returns in windows if returns.mean(0).max() > 0
        ]  # else the peers solve another problem
        found = {solve.__name__: measure(solve, problems) for solve in (ours, plain_slsqp, with_skfolio)}
        our_seconds, our_weights = found["ours"]
        rows += [
            {
                "assets": assets,
                "solver": name,
                "cpu_milliseconds": 1e3 * seconds,
                "times_ours": seconds / our_seconds,
                "largest_weight_gap": f"{abs(weights - our_weights).max():.1e}",
            }
            for name, (seconds, weights) in found.items()
        ]
    print_table(rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
