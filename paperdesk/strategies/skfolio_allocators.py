"""Any of skfolio's optimisers, working from a model's moments."""

import inspect
import warnings
from functools import cache
from typing import Any

import numpy as np
from skfolio import optimization
from skfolio.prior import BasePrior, ReturnDistribution

from paperdesk.arrays import Floats
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.signals.portfolio.moments import Moments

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
_ROUNDING = 1e-6


class _GivenPrior(BasePrior):  # type: ignore[misc]
    def __init__(self, moments: Moments) -> None:
        self.moments = moments

    def fit(self, returns: Floats, y: None = None, **unused: Any) -> "_GivenPrior":
        moments = self.moments.definite()
        self.return_distribution_ = ReturnDistribution(moments.mean, moments.covariance, np.asarray(returns))
        return self


@cache
def optimiser_class(name: str) -> type:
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
    if len(moments.mean) == 1:
        return np.ones(1)
    optimiser = optimiser_class(name)()
    if hasattr(optimiser, "prior_estimator"):
        optimiser.prior_estimator = _GivenPrior(moments)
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
