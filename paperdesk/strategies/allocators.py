"""Long-only, fully invested weights from a model's moments: the highest Sharpe ratio, or skfolio's."""

import inspect
import warnings
from functools import cache
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from paperdesk.arrays import Floats
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.signals.portfolio.moments import Moments

_NEVER_HELD = -1e3  # times the best asset's Sharpe ratio: no hedge among 50 assets is worth so much
_ROUNDING = 1e-6
_TOLERANCE = 1e-3
_SHORT_NAMES = {
    "min-variance": "MeanRisk",
    "risk-parity": "RiskBudgeting",
    "hierarchical": "HierarchicalRiskParity",
}
_UNFIT = {
    "BenchmarkTracker": "needs a benchmark",
    "StackingOptimization": "needs other optimisers to combine",
    "Random": "takes no seed, so its decisions could not be repeated",
}


def max_sharpe(moments: Moments) -> Floats:
    """By SLSQP. Where no mean is positive, the minimum-variance portfolio.

    The weights are proportional to the y >= 0 that minimises y'Cy / 2 - m'y, which unlike the ratio is
    convex; equal means give the least variance. In x = R y, where C = R'R, the Hessian is the identity that
    SLSQP starts from, so its first step lands on the optimum.
    """
    # Waking BLAS's threads costs many times the whole solution, and changes its last digits.
    with _thread_pools().limit(limits=1):
        return _solved(moments)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.optimize  # noqa: F401 - a pool is found only once its library is loaded

    return ThreadpoolController()


def _solved(moments: Moments) -> Floats:
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import minimize

    sharpe = (moments.mean if moments.mean.max() > 0 else 1.0) / moments.volatility
    sharpe = np.maximum(sharpe / sharpe.max(), _NEVER_HELD)
    correlation = moments.definite().correlation
    root = cholesky(correlation)
    to_risks = solve_triangular(root, np.eye(len(root)))
    sharpe /= np.linalg.norm(sharpe @ to_risks)  # SLSQP's subproblem loses digits far from unit length
    ideal, best = sharpe @ to_risks, sharpe.argmax()
    solved = minimize(
        lambda x: x @ (x / 2 - ideal),
        root[:, best] * sharpe[best] / correlation[best, best],
        jac=lambda x: x - ideal,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda x: to_risks @ x, "jac": lambda x: to_risks},
        options={"ftol": 1e-15, "maxiter": 10},
    )
    risks = to_risks @ solved.x
    # SLSQP may call it a failure when rounding leaves no second step, so the optimum's conditions judge.
    if not abs(np.minimum(risks, correlation @ risks - sharpe)).max() < _TOLERANCE * risks.max():
        raise PaperdeskError(f"SLSQP found no portfolio ({solved.message}). Try --set risk=shrunk.")
    weights: Floats = np.where(risks > _ROUNDING * risks.max(), risks, 0) / moments.volatility
    return weights / float(weights.sum())


@cache
def optimiser_class(name: str) -> type:
    from skfolio import optimization

    # Looking up a deprecated name would warn, so the module's own table is read instead.
    known = {
        title: kind
        for title, kind in vars(optimization).items()
        if isinstance(kind, type) and issubclass(kind, optimization.BaseOptimization)
        if not inspect.isabstract(kind) and title not in _UNFIT
    }
    if name in _UNFIT:
        raise InputError(f"skfolio's {name} {_UNFIT[name]}. Choose from: {', '.join(sorted(known))}.")
    if _SHORT_NAMES.get(name, name) not in known:
        raise unknown_name("allocator", name, ["max-sharpe", *_SHORT_NAMES, *known])
    return known[_SHORT_NAMES.get(name, name)]


def skfolio_weights(name: str, moments: Moments, past_returns: Floats) -> Floats:
    """With the optimiser's default settings. Its scenarios and clusters come from the past returns."""
    from skfolio.prior import BasePrior, ReturnDistribution

    class GivenPrior(BasePrior):  # type: ignore[misc]
        def __init__(self, moments: Moments) -> None:
            self.moments = moments

        def fit(self, returns: Floats, y: None = None, **unused: Any) -> Self:
            given = self.moments.definite()
            self.return_distribution_ = ReturnDistribution(given.mean, given.covariance, np.asarray(returns))
            return self

    if len(moments.mean) == 1:
        return np.ones(1)
    optimiser = optimiser_class(name)()
    if hasattr(optimiser, "prior_estimator"):
        optimiser.prior_estimator = GivenPrior(moments)
    try:
        with warnings.catch_warnings(action="ignore"):  # a solver's, which would be repeated every day
            found = optimiser.fit(past_returns).weights_
    except Exception as error:
        raise PaperdeskError(
            f"skfolio's {type(optimiser).__name__} failed on {len(moments.mean)} assets: {error} "
            "Choose another allocator, or --set risk=shrunk."
        ) from error
    weights: Floats = np.where(found > _ROUNDING, found, 0)
    return weights / float(weights.sum())
