import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from paperdesk.signals.timing.utility import GRID, Dynamics, best_weights, expected_utility, sobol_normals

STEP = GRID[1] - GRID[0]


@pytest.mark.parametrize("horizon", [2, 6, 24])
@pytest.mark.parametrize(
    ("mean", "deviation", "gamma"), [(0.005, 0.04, 4), (-0.004, 0.045, 4), (0.006, 0.04, 2.5)]
)
def test_independent_normal_returns_give_the_closed_form(horizon, mean, deviation, gamma):
    returns = mean + deviation * sobol_normals(horizon, 1)[:, :, 0]
    merton = (mean + deviation**2 / 2) / (gamma * deviation**2)
    expected = [merton, np.clip(merton, -1, 1), np.clip(merton, 0, 1)]
    assert best_weights(expected_utility(returns, gamma)) == pytest.approx(expected, abs=1.001 * STEP)


def test_volatile_returns_match_quadrature():
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    gains = np.expm1(0.02 + 0.1 * nodes)
    exact = minimize_scalar(lambda w: weights @ (1 + w * gains) ** -3, bounds=(0, 1), method="bounded").x
    simulated = best_weights(expected_utility(0.02 + 0.1 * sobol_normals(6, 1)[:, :, 0], 4))[0]
    assert simulated == pytest.approx(exact, abs=STEP)


def test_the_grid_equals_equation_8_path_by_path():
    returns = np.random.default_rng(0).normal(0.004, 0.05, (200, 6))
    utility = expected_utility(returns, 4)
    for first, second in [(0, 150), (70, 20), (150, 149)]:
        weights = np.repeat(GRID[[first, second]], 3)
        wealth = (1 - weights + weights * np.exp(returns)).prod(1)
        assert utility[first, second] == pytest.approx(np.mean(wealth**-3 / -3))


def test_one_ruinous_path_rules_a_weight_out():
    returns = np.full((100_000, 4), 0.05)
    assert best_weights(expected_utility(returns[:10], 4))[0] == 2
    returns = returns[:500]
    returns[0, :2] = np.log(0.35)  # two such losses multiply to a positive wealth
    utility = expected_utility(returns, 4)
    assert np.isfinite(utility).any(1).tolist() == (GRID < 1 / 0.65).tolist()
    assert np.isfinite(utility).any(0).all()


def test_dynamics_recover_a_planted_process_and_simulate_it():
    random = np.random.default_rng(1)
    covariance = np.array([[1.0, -0.8, 0.1], [-0.8, 1.0, 0.0], [0.1, 0.0, 0.5]])
    errors = random.multivariate_normal(np.zeros(3), covariance, 20_000)
    predictors = np.zeros((len(errors) + 1, 2))
    for month, error in enumerate(errors):
        predictors[month + 1] = [0.1, -0.3] + np.array([0.9, 0.2]) * predictors[month] + error[1:]
    dynamics = Dynamics.estimate(predictors, errors[:, 0])
    assert [*dynamics.intercept, *dynamics.slope] == pytest.approx([0.1, -0.3, 0.9, 0.2], abs=0.02)
    assert dynamics.root.T @ dynamics.root == pytest.approx(covariance, abs=0.03)

    returns = dynamics.simulate(np.array([5.0, 0.0]), lambda paths: paths[:, :, 0], sobol_normals(2, 3))
    assert returns.mean(0) == pytest.approx([5, 0.1 + 0.9 * 5], abs=0.03)
    assert np.cov(returns.T) == pytest.approx(np.array([[1, -0.8], [-0.8, 2]]), abs=0.05)


def test_collinear_and_constant_predictors_are_simulated():
    walk = np.random.default_rng(2).normal(size=61).cumsum()
    dynamics = Dynamics.estimate(np.c_[walk, 2 * walk, np.ones(61)], np.diff(walk))
    gaps = dynamics.simulate(np.array([1.0, 2, 1]), lambda paths: paths @ [2, -1, 1], sobol_normals(6, 4))
    noise = dynamics.simulate(np.array([1.0, 2, 1]), lambda paths: 0, sobol_normals(6, 4))
    assert np.allclose(gaps - noise, 1)
