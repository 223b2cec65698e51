"""The index weight that maximises expected power utility over two sub-periods (the paper's section 2.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from paperdesk.arrays import Floats, read_only

BOUNDS = {"levered": (-1, 2), "no-borrowing": (-1, 1), "long-only": (0, 1)}
GRID: Floats = read_only(np.arange(-50, 101) / 50)
_DRAWS = {2: 2048, 6: 2048, 24: 8192}  # by horizon, in months

# Predictors (paths, months, predictors) to the log excess return expected after each, (paths, months).
Predict = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Dynamics:
    """Each predictor's AR(1), and the joint errors of the return and the predictors."""

    intercept: Floats
    slope: Floats
    root: Floats  # upper triangular, the return first; its square is the errors' covariance

    @classmethod
    def estimate(cls, predictors: Floats, return_errors: Floats) -> "Dynamics":
        """`predictors` has one more row than there are errors: each error falls between two rows."""
        before, after = predictors[:-1], predictors[1:]
        centred = before - before.mean(0)
        spread = (centred**2).sum(0)
        slope = np.divide((centred * after).sum(0), spread, out=np.zeros_like(spread), where=spread > 1e-12)
        intercept = after.mean(0) - slope * before.mean(0)
        errors = np.column_stack([return_errors, after - intercept - slope * before])
        # Unlike Cholesky's, this root exists where the predictors are collinear.
        return cls(intercept, slope, np.linalg.qr(errors / np.sqrt(len(errors))).R)

    def simulate(self, today: Floats, predict: Predict, normals: Floats) -> Floats:
        """Log excess returns (paths, months), from standard normals (paths, months, 1 + predictors)."""
        errors = (normals.reshape(-1, len(self.root)) @ self.root).reshape(normals.shape)
        paths = np.empty_like(errors[:, :, 1:])
        paths[:, 0] = today
        for month in range(1, paths.shape[1]):
            paths[:, month] = self.intercept + self.slope * paths[:, month - 1] + errors[:, month - 1, 1:]
        return predict(paths) + errors[:, :, 0]


@cache
def sobol_normals(months: int, errors: int) -> Floats:
    """(draws, months, errors). Mirrored and whitened, so that their first three moments are exact."""
    from scipy.stats import qmc

    draws, sequence = _DRAWS[months], qmc.Sobol(months * errors, seed=0)
    half = qmc.MultivariateNormalQMC(np.zeros(months * errors), engine=sequence).random(draws // 2)
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    # The return's errors matter most, so they take Sobol's first dimensions, which are its most even.
    by_month = np.concatenate([half, -half]).reshape(draws, errors, months).transpose(0, 2, 1)
    return read_only(np.ascontiguousarray(by_month))


def expected_utility(returns: Floats, risk_aversion: float) -> Floats:
    """For each pair of weights on the grid; -inf where some path ends in ruin.

    The bill's return scales every outcome alike, so it is left out.
    """
    (first, safe_first), (second, safe_second) = (
        _powered_wealth(np.expm1(half), 1 - risk_aversion) for half in np.split(returns, 2, axis=1)
    )
    utility = np.full((len(GRID), len(GRID)), -np.inf)
    utility[safe_first, safe_second] = first.T @ second / (len(returns) * (1 - risk_aversion))
    return utility


def best_weights(utility: Floats) -> list[float]:
    """The first sub-period's weight under each of `BOUNDS`."""
    allowed = [(low <= GRID) & (high >= GRID) for low, high in BOUNDS.values()]
    return [float(GRID[inside][utility[inside][:, inside].max(1).argmax()]) for inside in allowed]


def _powered_wealth(gains: Floats, power: float) -> tuple[Floats, slice]:
    """(paths, weights), for the stretch of the grid that survives every month."""
    (safe,) = np.nonzero(np.minimum(GRID * gains.min(), GRID * gains.max()) > -1)
    # Wealth, the product over months of 1 + weight x gain, is a polynomial in the weight.
    coefficients = np.zeros((gains.shape[1] + 1, len(gains)))
    coefficients[0] = 1
    for gain in gains.T:
        coefficients[1:] += coefficients[:-1] * gain
    wealth = coefficients.T @ GRID[safe] ** np.arange(len(coefficients))[:, None]
    return np.power(wealth, power, out=wealth), slice(safe[0], safe[-1] + 1)
