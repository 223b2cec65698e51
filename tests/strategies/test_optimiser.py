from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from paperdesk.strategies.optimiser import Problem, solve

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # it still agrees to 1e-6


def random_problem(seed):
    """Each term and limit is there or not by chance, and some problems are infeasible."""
    rng = np.random.default_rng(seed)
    stocks, factors, long_only = rng.integers(5, 120), rng.integers(0, 8), rng.random() < 0.35

    def maybe(value, otherwise=0.0):
        return value if rng.random() < 0.6 else otherwise

    benchmark = rng.dirichlet(np.full(stocks, 3.0)) * long_only
    held = rng.dirichlet(np.ones(stocks)) if long_only else rng.normal(0, 1 / stocks, stocks)
    held = held if long_only else held * (rng.random(stocks) < maybe(0.7))
    position, pace = maybe(rng.uniform(3, 8) / stocks, 1.0), maybe(rng.uniform(2, 9, stocks) / stocks, 9.0)
    sectors = np.eye(3)[rng.integers(0, 3, stocks)].T
    rows = np.vstack([np.ones(stocks), sectors, rng.normal(size=(2, stocks))])[: rng.integers(1, 7)]
    slack = rng.choice([0, 0, 0.02, 0.2], len(rows))
    return Problem(
        alpha=rng.normal(0, 10 ** rng.uniform(-4, -2.5), stocks),
        loadings=rng.normal(0.002, 0.004, (stocks, factors)),
        specific=rng.uniform(0.007, 0.04, stocks) ** 2,
        risk_aversion=10 ** rng.uniform(-1, 2),
        held=held,
        benchmark=benchmark,
        lower=np.maximum(0 if long_only else -position, held - pace),
        upper=np.minimum(position, held + pace),
        linear=maybe(rng.uniform(0, 1e-3, stocks)),
        impact=maybe(rng.uniform(0, 1e-2, stocks)),
        borrow=maybe(rng.uniform(0, 2e-4, stocks)),
        rows=rows,
        least=rows @ benchmark - slack,
        most=rows @ benchmark + slack,
        gross=maybe(rng.uniform(1, 2), np.inf),
        turnover=maybe(rng.uniform(0.1, 1.5), np.inf),
        volatility=maybe(rng.uniform(0.001, 0.008), np.inf),
    )


def objective(p, weights):
    return p.alpha @ weights - p.risk_aversion / 2 * p.variance(weights) - p.cost(weights)


def clarabel(p):
    """The best objective, or None if there is no feasible book."""
    w = cp.Variable(len(p.alpha))
    traded, root = cp.abs(w - p.held), np.vstack([p.loadings.T, np.diag(np.sqrt(p.specific))])
    risks = 100 * root @ (w - p.benchmark)
    costs = cp.multiply(p.linear, traded) + cp.multiply(p.impact, traded**1.5)
    costs += cp.multiply(p.borrow, cp.neg(w))
    limits = [w >= p.lower, w <= p.upper, p.rows @ w >= p.least, p.rows @ w <= p.most]
    sizes = (cp.norm1(w), p.gross), (cp.sum(traded), p.turnover), (cp.norm2(risks), 100 * p.volatility)
    limits += [size <= most for size, most in sizes if most < np.inf]
    basis_points = 1e4 * (p.alpha @ w - cp.sum(costs)) - p.risk_aversion / 2 * cp.sum_squares(risks)
    best = cp.Problem(cp.Maximize(basis_points), limits).solve(cp.CLARABEL)
    return best / 1e4 if np.isfinite(best) else None


@pytest.mark.parametrize("seed", range(60))
def test_the_objective_is_clarabels_and_every_limit_holds(seed):
    p = random_problem(seed)
    (status, w, _), best = solve(p), clarabel(p)
    if best is None:
        assert status != "solved"  # about one in thirty runs out of steps before it has a proof
        assert np.array_equal(w, p.held)
        return
    assert status == "solved"
    assert objective(p, w) == pytest.approx(best, rel=1e-6, abs=1e-9)
    assert (p.lower <= w).all()
    assert (w <= p.upper).all()
    assert (abs(p.rows @ w - (p.least + p.most) / 2) <= (p.most - p.least) / 2 + 2e-9).all()
    assert abs(w).sum() <= p.gross + 2e-9
    assert abs(w - p.held).sum() <= p.turnover + 2e-9
    assert np.sqrt(p.variance(w)) <= p.volatility * (1 + 2e-9)


def test_limits_that_contradict_each_other_are_proved_infeasible():
    problem = random_problem(0)
    net, wanted = np.ones((1, len(problem.alpha))), np.array([1.0])
    assert solve(replace(problem, rows=net, least=wanted, most=wanted, gross=0.9)).status == "infeasible"


@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_linear_problem_in_which_few_stocks_may_trade(seed):
    rng, stocks = np.random.default_rng(seed), 300
    held, rows = rng.normal(0, 0.004, stocks), np.vstack([np.ones(stocks), rng.normal(size=(15, stocks))])
    bound, risks = np.full(stocks, 0.02), (rng.normal(0, 0.003, (stocks, 15)), np.full(stocks, 2e-4))
    limits = {"rows": rows, "least": rows @ held, "most": rows @ held, "turnover": 0.02}
    p = Problem(rng.normal(0, 3e-4, stocks), *risks, 0.1, held, 0 * held, -bound, bound, **limits)
    assert objective(p, solve(p).weights) == pytest.approx(clarabel(p), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("name", ["alpha", "specific", "linear"])
def test_a_number_that_is_missing_fails_and_leaves_the_holdings(name):
    problem = random_problem(0)
    status, weights, _ = solve(replace(problem, **{name: np.full(len(problem.alpha), np.nan)}))
    assert status == "failed"
    assert np.array_equal(weights, problem.held)
