from itertools import product

import numpy as np
import pytest
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from paperdesk.errors import InputError
from paperdesk.signals.portfolio.moments import Moments
from paperdesk.strategies.allocators import max_sharpe, optimiser_class, skfolio_weights

STEPS = 50
GRID = np.array(
    [(*steps, STEPS - sum(steps)) for steps in product(range(STEPS + 1), repeat=3) if sum(steps) <= STEPS]
)
GRID = GRID / STEPS


def problem(seed, assets, days=60, factors=2, noise=1.0):
    random = np.random.default_rng(seed)
    returns = random.normal(size=(days, factors)) @ random.normal(size=(factors, assets))
    returns = (returns + noise * random.normal(size=(days, assets))) * random.uniform(0.005, 0.02, assets)
    sample = Moments.sample(returns)
    return Moments(random.normal(3e-4, 1e-3, assets), sample.volatility, sample.correlation), returns


def risk(weights, moments):
    return np.sqrt(((weights @ moments.covariance) * weights).sum(-1))


@pytest.mark.parametrize("seed", range(20))
def test_no_portfolio_on_a_grid_has_a_higher_sharpe_ratio(seed):
    moments, _ = problem(seed, 4)
    moments.mean[0] = abs(moments.mean[0])
    weights, searched = max_sharpe(moments), GRID @ moments.mean / risk(GRID, moments)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights @ moments.mean / risk(weights, moments) >= searched.max() - 1e-12
    assert weights == pytest.approx(GRID[searched.argmax()], abs=2 / STEPS)


@pytest.mark.parametrize("seed", range(10))
def test_without_a_positive_forecast_no_portfolio_has_less_variance(seed):
    moments, _ = problem(seed, 4)
    moments.mean[:] = np.minimum(moments.mean, 0)
    weights, searched = max_sharpe(moments), risk(GRID, moments)
    assert risk(weights, moments) <= searched.min() + 1e-12
    assert weights == pytest.approx(GRID[searched.argmin()], abs=2 / STEPS)


def test_singular_and_lopsided_problems_agree_with_non_negative_least_squares():
    for seed in range(300):
        moments, _ = problem(
            seed, 1 + seed % 50, days=30, factors=1 + seed % 3, noise=(0, 1e-3, 1, 1)[seed % 4]
        )
        moments.mean[0] = abs(moments.mean[0])
        if seed % 7 == 0:
            moments.mean[:] = -abs(moments.mean)
            moments.mean[0] = 1e-10
        root = np.linalg.cholesky(moments.definite().covariance)
        exact = nnls(root.T, np.linalg.solve(root, moments.mean), maxiter=5000)[0]
        assert max_sharpe(moments) == pytest.approx(exact / exact.sum(), abs=1e-5)


def test_skfolio_works_from_the_given_moments_and_not_from_past_returns():
    moments, unrelated = problem(0, 6)[0], problem(1, 6)[1]
    least = max_sharpe(Moments(-np.ones(6), moments.volatility, moments.correlation))
    assert skfolio_weights("min-variance", moments, unrelated) == pytest.approx(least, abs=2e-3)
    parity = skfolio_weights("risk-parity", moments, unrelated)
    contributions = parity * (moments.covariance @ parity)
    assert contributions / contributions.sum() == pytest.approx(1 / 6, abs=2e-3)


@pytest.mark.parametrize(
    "name",
    [
        "hierarchical",
        "risk-parity",
        "HierarchicalEqualRiskContribution",
        "NestedClustersOptimization",
        "MaximumDiversification",
        "InverseVolatility",
        "SchurComplementary",
    ],
)
@pytest.mark.parametrize("assets", [1, 2, 3, 8])
def test_skfolios_optimisers_give_long_only_weights_even_from_a_singular_correlation(name, assets):
    weights = skfolio_weights(name, problem(0, assets, noise=0)[0], problem(0, assets)[1])
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "message"),
    [("risk-party", "'risk-parity'"), ("Random", "seed"), ("BaseOptimization", "no alloc")],
)
def test_an_unfit_allocator_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        optimiser_class(name)


def test_the_weights_do_not_depend_on_the_machines_threads():
    def weights(threads):
        with threadpool_limits(threads):
            return [max_sharpe(problem(seed, 50)[0]) for seed in range(5)]

    assert np.array_equal(weights(1), weights(2))
