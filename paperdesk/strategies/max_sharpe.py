"""The long-only, fully invested portfolio with the highest Sharpe ratio."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from paperdesk.arrays import Floats
from paperdesk.errors import PaperdeskError
from paperdesk.signals.portfolio.moments import Moments

_NEVER_HELD = -1e3  # times the best asset's Sharpe ratio: no hedge among 50 assets is worth so much
_ROUNDING = 1e-6
_TOLERANCE = 1e-3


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
