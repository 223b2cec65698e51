import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from paperdesk.reports.significance import (
    _parzen,
    diebold_mariano,
    factor_loadings,
    holm,
    newey_west,
    rank_correlation,
    sharpe_test,
)


def wild_pair(rng, periods=400):
    """Correlated, autocorrelated and fat-tailed, with equal Sharpe ratios and unequal volatilities."""
    shocks = rng.standard_t(6, (periods + 50, 2)) @ np.linalg.cholesky([[1, 0.5], [0.5, 1]]).T
    pair = signal.lfilter([1], [1, -0.3], shocks, axis=0)[50:] + 0.1
    return pair[:, 0] * 0.01, pair[:, 1] * 0.03


def test_newey_west_matches_a_worked_example():
    # About the mean of 3, the sums of products are 24 at lag 0 and -11 at lag 1, whose weight is a half.
    found = newey_west([1, 4, 6, 0, 4], lags=1)
    t = 3 / np.sqrt((24 - 11) / (5 * 4))
    assert found == pytest.approx((3, t, 2 * stats.norm.sf(t)))


def test_newey_west_without_lags_is_students_t():
    sample = np.random.default_rng(0).normal(0.1, 1, 200)
    assert newey_west(sample, 0).statistic == pytest.approx(stats.ttest_1samp(sample, 0).statistic)


@pytest.mark.parametrize("lags", [0, 5, 70])
def test_loadings_and_their_errors_are_those_of_statsmodels(lags):
    from statsmodels.api import OLS, add_constant

    excess, factor = map(pd.Series, wild_pair(np.random.default_rng(0), 60))
    factors = pd.DataFrame({"a": factor, "b": factor**2})
    options = {"maxlags": lags, "use_correction": True}
    fit = OLS(excess, add_constant(factors)).fit(cov_type="HAC", cov_kwds=options)
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues])
    np.testing.assert_allclose(factor_loadings(excess, factors, 1, lags), expected)


@pytest.mark.parametrize("bandwidth", [0.4, 3.0, 7.6])
def test_the_parzen_kernel_is_that_of_arch(bandwidth):
    from arch.covariance.kernel import Parzen

    pair = np.column_stack(wild_pair(np.random.default_rng(0)))
    np.testing.assert_allclose(_parzen(pair, bandwidth), Parzen(pair, bandwidth, center=False).cov.long_run)


def test_diebold_mariano_favours_the_better_forecast_on_common_dates():
    rng = np.random.default_rng(0)
    worse, better = pd.Series(rng.normal(0, 1.5, 500) ** 2), pd.Series(rng.normal(0, 1, 500) ** 2)
    found = diebold_mariano(worse, better[100:][::-1], alternative="greater")
    assert found.estimate == pytest.approx((worse - better)[100:].mean())
    assert found.p_value < 0.001
    assert diebold_mariano(better, worse, alternative="greater").p_value > 0.999


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_sharpe_test_rejects_a_true_null_one_time_in_twenty(alternative):
    rng = np.random.default_rng(1)
    p = [sharpe_test(*wild_pair(rng), draws=199, seed=n, alternative=alternative).p_value for n in range(600)]
    assert 0.03 <= np.mean(np.array(p) <= 0.05) <= 0.075


def test_sharpe_test_finds_a_planted_difference_on_the_right_side():
    a, b = wild_pair(np.random.default_rng(2), 2000)
    a = a + 0.003
    found = sharpe_test(a, b, block=19, alternative="greater")
    assert found.estimate == pytest.approx(a.mean() / a.std(ddof=1) - b.mean() / b.std(ddof=1))
    assert found.p_value == 1 / 1001
    assert sharpe_test(b, a, alternative="greater").p_value > 0.99
    assert sharpe_test(b, a).p_value < 0.01


def test_sharpe_statistic_is_memmels_on_normal_returns():
    a, b = np.random.default_rng(3).multivariate_normal([0.2, 0.1], [[1, 0.6], [0.6, 1]], 20_000).T
    x, y, rho = a.mean() / a.std(), b.mean() / b.std(), np.corrcoef(a, b)[0, 1]
    memmel = (x - y) / np.sqrt((2 - 2 * rho + (x**2 + y**2 - 2 * x * y * rho**2) / 2) / len(a))
    assert sharpe_test(a, b, draws=10).statistic == pytest.approx(memmel, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_samples_that_cannot_be_tested_give_no_p_value():
    noise = np.random.default_rng(0).normal(size=100)
    for a, b in [([], []), (noise[:5], noise[5:10]), (noise, noise * 0), (noise, noise), (noise, 2 * noise)]:
        assert np.isnan(sharpe_test(a, b).p_value)
    assert np.isnan(newey_west(np.ones(50)).p_value)
    assert np.isnan(newey_west([]).p_value)
    assert factor_loadings(pd.Series(noise[:2]), pd.DataFrame(noise[2:4]), 252).isna().all(axis=None)


def test_rank_correlation_is_scipys_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    scores, returns = (
        pd.DataFrame(rng.integers(8, size=(20, 30))).mask(rng.random((20, 30)) < 0.2) for _ in range(2)
    )
    expected = [stats.spearmanr(scores.loc[n], returns.loc[n], nan_policy="omit")[0] for n in scores.index]
    assert rank_correlation(scores, returns.iloc[:, ::-1]).tolist() == pytest.approx(expected)


def test_loadings_recover_planted_ones():
    rng = np.random.default_rng(0)
    factors = pd.DataFrame(rng.normal(0, 0.01, (5000, 2)), columns=["market", "size"])
    excess = 0.0004 + factors @ [1.2, -0.5] + rng.normal(0, 0.002, 5000)
    table = factor_loadings(excess, factors, 252)
    assert table["estimate"].to_dict() == pytest.approx({"alpha": 0.1, "market": 1.2, "size": -0.5}, abs=0.02)
    assert table.loc["alpha", "error"] == pytest.approx(252 * 0.002 / np.sqrt(5000), rel=0.1)


def test_holms_adjustment_is_that_of_statsmodels_and_skips_missing_values():
    from statsmodels.stats.multitest import multipletests

    p_values = np.random.default_rng(0).uniform(0, 0.4, 9).round(2)
    expected = multipletests(p_values, method="holm")[1]
    np.testing.assert_array_equal(holm(np.insert(p_values, 3, np.nan)), np.insert(expected, 3, np.nan))
    np.testing.assert_array_equal(holm([np.nan, 0.3]), [np.nan, 0.3])
