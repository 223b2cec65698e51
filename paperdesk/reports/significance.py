"""Whether a result could be luck. Series are aligned on their index; periods without a value are left out.

statsmodels has Newey-West errors and Holm's adjustment, but importing either takes 0.5 CPU seconds, which
would double `pnl --factors` and add half to a report. So they are written here, and tested against it.
"""

from math import erfc, sqrt
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from paperdesk.arrays import Floats

Alternative = Literal["two-sided", "greater"]
_FEWEST_BLOCKS = 4
_MOST_PERSISTENCE = 0.97


class Inference(NamedTuple):
    """The statistic and the p-value are NaN where the sample is too short or never varies."""

    estimate: float
    statistic: float
    p_value: float


def newey_west(
    values: ArrayLike, lags: int | None = None, alternative: Alternative = "two-sided"
) -> Inference:
    """Test a mean against zero, allowing for autocorrelation: `newey_west(account.returns).p_value`.

    Parameters
    ----------
    values
        One number a period.
    lags
        How many autocovariances count. The default is 4 (T / 100) ^ (2 / 9), for T periods.
    alternative
        "two-sided", or "greater" to test that the mean is positive.
    """
    sample = _aligned(values)[:, 0]
    if len(sample) < 3 or not np.ptp(sample):
        return Inference(float(pd.Series(sample).mean()), np.nan, np.nan)
    (mean,), (error,) = _regress(sample, np.ones((len(sample), 1)), lags)
    t = float(mean / error)
    return Inference(float(sample.mean()), t, _p_value(t, alternative))


def diebold_mariano(
    loss_a: ArrayLike, loss_b: ArrayLike, lags: int | None = None, alternative: Alternative = "two-sided"
) -> Inference:
    """Test whether two forecasts are equally good: `diebold_mariano(errors_a**2, errors_b**2)`.

    Parameters
    ----------
    loss_a, loss_b
        One loss a period. The estimate is the mean of a less b, so it is positive where b is better.
    lags, alternative
        As for `newey_west`. "greater" tests that b is better.
    """
    a, b = _aligned(loss_a, loss_b).T
    return newey_west(a - b, lags, alternative)


def sharpe_test(
    excess_a: ArrayLike,
    excess_b: ArrayLike,
    *,
    block: int | None = None,
    draws: int = 1000,
    seed: int = 0,
    alternative: Alternative = "two-sided",
) -> Inference:
    """Test whether two Sharpe ratios differ: `sharpe_test(ours, theirs, alternative="greater")`.

    This is Ledoit and Wolf's (2008) studentised circular block bootstrap.

    Parameters
    ----------
    excess_a, excess_b
        Returns over the bill rate. The estimate is a's Sharpe ratio less b's, per period and not annual.
    block
        The periods in a block. The default is the cube root of the sample's length.
    draws, seed
        The number of bootstrap samples, and the seed that draws them.
    alternative
        "two-sided", or "greater" to test that a's is higher.
    """
    pair = _aligned(excess_a, excess_b)
    periods = len(pair)
    block = block or max(1, round(periods ** (1 / 3)))
    if periods < 3 or not np.ptp(pair, axis=0).all():
        return Inference(np.nan, np.nan, np.nan)
    pair = pair / pair.std(axis=0)  # the ratios stay, and the four moments get one scale
    moments = np.hstack([pair, pair**2])
    difference, gradient = _sharpe_difference(moments.mean(axis=0), periods)
    if periods < max(12, _FEWEST_BLOCKS * block) or np.allclose(pair[:, 0], pair[:, 1]):
        return Inference(float(difference), np.nan, np.nan)
    covariance = _long_run_covariance(moments - moments.mean(axis=0))
    t = float(difference / np.sqrt(gradient @ covariance @ gradient / periods))

    # A draw needs only each block's means, so blocks are drawn rather than days.
    wrapped = np.vstack([moments, moments[: block - 1]])
    block_means = np.lib.stride_tricks.sliding_window_view(wrapped, block, axis=0).mean(axis=-1)
    blocks = periods // block
    drawn = block_means[np.random.default_rng(seed).integers(periods, size=(draws, blocks))]
    with np.errstate(all="ignore"):  # a draw from an account that seldom trades may never vary
        differences, gradients = _sharpe_difference(drawn.mean(axis=1), blocks * block)
        errors = np.einsum("dbm,dm->db", drawn, gradients).std(axis=1) / np.sqrt(blocks)
        drawn_t = (differences - difference) / errors
    drawn_t = drawn_t[np.isfinite(drawn_t)]
    beyond = drawn_t >= t if alternative == "greater" else np.abs(drawn_t) >= abs(t)
    return Inference(float(difference), t, float((1 + beyond.sum()) / (len(beyond) + 1)))


def rank_correlation(scores: pd.DataFrame, returns: pd.DataFrame) -> pd.Series:
    """Spearman's correlation on each date: `rank_correlation(scores, returns.shift(-1)).mean()`.

    Parameters
    ----------
    scores, returns
        Dates by securities. Only the cells that both have count.
    """
    scores, returns = scores.align(returns, join="inner")
    both = np.isfinite(scores) & np.isfinite(returns)
    return row_correlation(centred_ranks(scores.where(both)), centred_ranks(returns.where(both)))


def factor_loadings(
    excess: pd.Series, factors: pd.DataFrame, periods_a_year: float, lags: int | None = None
) -> pd.DataFrame:
    """Regress returns on factors: `factor_loadings(excess, factors[["mkt_rf", "smb"]], 252)`.

    The result has a row for `alpha` and one a factor, with estimate, error (Newey-West), t and p_value.

    Parameters
    ----------
    excess, factors
        Returns over the bill rate, and a column of returns for each factor.
    periods_a_year
        What alpha is multiplied by to make it annual.
    lags
        As for `newey_west`.
    """
    sample = _aligned(excess, factors)
    table = pd.DataFrame(np.nan, ["alpha", *factors], ["estimate", "error", "t", "p_value"])
    if len(sample) > len(table) + 1 and np.ptp(sample, axis=0).all():
        regressors = np.column_stack([np.ones(len(sample)), sample[:, 1:]])
        table["estimate"], table["error"] = _regress(sample[:, 0], regressors, lags)
        table["t"] = table["estimate"] / table["error"]
        table["p_value"] = table["t"].map(_p_value)
        table.loc["alpha", ["estimate", "error"]] *= periods_a_year
    return table.rename_axis("factor")


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down adjustment for how many tests there are. One without a value does not count."""
    ascending = pd.Series(np.asarray(p_values, float)).sort_values()
    adjusted = (ascending * (ascending.count() - np.arange(len(ascending)))).cummax().clip(upper=1)
    return np.asarray(adjusted.sort_index())


def centred_ranks(values: pd.DataFrame) -> pd.DataFrame:
    """Each rank less its row's mean rank. Ties share their mean, and a missing value gets 0."""
    ranks = values.rank(axis=1)
    return ranks.sub(ranks.mean(axis=1), axis=0).fillna(0.0)


def row_correlation(a: pd.DataFrame, b: pd.DataFrame) -> pd.Series:
    """Of centred ranks; NaN where either never varies."""
    ab, aa, bb = (pd.Series(np.einsum("ij,ij->i", *pair), a.index) for pair in ((a, b), (a, a), (b, b)))
    return (ab / np.sqrt(aa * bb)).rename("rank_correlation")


def _aligned(*samples: ArrayLike) -> Floats:
    columns = [sample if isinstance(sample, pd.DataFrame) else pd.Series(sample) for sample in samples]
    joined: Floats = pd.concat(columns, axis=1, join="inner").to_numpy(float)
    return joined[np.isfinite(joined).all(axis=1)]


def _p_value(t: float, alternative: Alternative = "two-sided") -> float:
    return erfc(t / sqrt(2)) / 2 if alternative == "greater" else erfc(abs(t) / sqrt(2))


def _regress(outcome: Floats, regressors: Floats, lags: int | None) -> tuple[Floats, Floats]:
    """The coefficients and their Newey-West errors."""
    periods, count = regressors.shape
    lags = int(4 * (periods / 100) ** (2 / 9)) if lags is None else lags
    inverse = np.linalg.pinv(regressors)
    fit = inverse @ outcome
    influence = (inverse * (outcome - regressors @ fit)).T
    variances = _kernel_sum(influence, 1 - np.arange(1, lags + 1) / (lags + 1)).diagonal()
    return fit, np.sqrt(variances * periods / (periods - count))


def _kernel_sum(values: Floats, weights: Floats) -> Floats:
    """Of the columns' products at each lag, with `weights` for lags from 1."""
    lagged = sum(weight * values[lag:].T @ values[:-lag] for lag, weight in enumerate(weights, 1))
    total: Floats = values.T @ values + lagged + np.transpose(lagged)
    return total


def _parzen(values: Floats, bandwidth: float) -> Floats:
    x = np.arange(1, bandwidth + 1) / (bandwidth + 1)
    return _kernel_sum(values, np.where(x <= 0.5, 1 - 6 * x**2 * (1 - x), 2 * (1 - x) ** 3)) / len(values)


def _sharpe_difference(moments: Floats, periods: int) -> tuple[Floats, Floats]:
    """From the two means and two raw second moments, along the last axis; and its gradient in them."""
    mean, second = moments[..., :2], moments[..., 2:]
    variance, sign = second - mean**2, np.array([1, -1])
    difference = (mean / np.sqrt(variance * periods / (periods - 1))) @ sign
    return difference, np.concatenate([sign * second / variance**1.5, -sign * mean / 2 / variance**1.5], -1)


def _long_run_covariance(centred: Floats) -> Floats:
    """Parzen kernel with Andrews' (1991) bandwidth, after prewhitening by a VAR(1)."""
    periods, columns = centred.shape
    left, singular, right = np.linalg.svd(np.linalg.lstsq(centred[:-1], centred[1:])[0].T)
    persistence = left * np.minimum(singular, _MOST_PERSISTENCE) @ right
    white = centred[1:] - centred[:-1] @ persistence.T
    rho = (white[1:] * white[:-1]).sum(axis=0) / ((white[:-1] ** 2).sum(axis=0) + np.finfo(float).tiny)
    weight = (white[1:] - rho * white[:-1]).var(axis=0) ** 2 / (1 - rho) ** 4
    alpha = (4 * rho**2 * weight / (1 - rho) ** 4).sum() / weight.sum()
    bandwidth = min(2.6614 * (alpha * periods) ** 0.2, periods - 2)
    inner = _parzen(white, bandwidth)
    recolour = np.linalg.inv(np.eye(columns) - persistence)
    covariance: Floats = recolour @ inner @ recolour.T * periods / (periods - columns)
    return covariance
