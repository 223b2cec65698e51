"""Measures of a series of simple returns: `sharpe(account.performance.excess_returns, 252)`.

Ratios are fractions, and an undefined measure is NaN. The functions share their parameters.

Parameters
----------
returns
    One simple return a period, as a fraction.
excess_returns, benchmark_excess
    The same, less the bill rate: the account's, and its benchmark's.
factors
    A column of returns for each factor, on the same dates.
periods
    How many periods make a year, such as 252 or 12. With 1, the measure is per period.
"""

from math import nan, sqrt

import numpy as np
import pandas as pd

from paperdesk.market.calendar import calendar_of

_Z_95 = 1.959963984540054
_NO_SPREAD = 1e-14  # what rounding leaves in the deviation of a constant series


def periods_a_year(dates: pd.DatetimeIndex, frequency: str = "daily") -> int:
    """12 for monthly bars, 365 for a market that never closes, 260 for one without holidays, else 252."""
    if frequency == "monthly":
        return 12
    days = dates.to_numpy().astype("M8[D]").astype(np.intp)
    calendar = calendar_of(days)
    if calendar == "24/7":
        return 365
    return 260 if calendar == "24/5" and len(days) / (np.ptp(days) + 1) > 257 / 365.25 else 252


def total_return(returns: pd.Series) -> float:
    """Compounded over the whole series."""
    return float((1 + returns).prod() - 1)


def annual_return(returns: pd.Series, periods: float) -> float:
    """Compounded; -1 once everything is lost."""
    if not len(returns):
        return nan
    with np.errstate(over="ignore"):
        return float(np.maximum(1 + total_return(returns), 0) ** (periods / len(returns)) - 1)


def volatility(returns: pd.Series, periods: float) -> float:
    """The annual standard deviation."""
    return float(returns.std(ddof=1)) * sqrt(periods)


def sharpe(excess_returns: pd.Series, periods: float) -> float:
    """The annual mean over the annual standard deviation."""
    return _ratio(excess_returns.mean(), excess_returns.std(ddof=1)) * sqrt(periods)


def sharpe_interval(excess_returns: pd.Series, periods: float) -> tuple[float, float]:
    """95%, allowing for skew and fat tails but not for autocorrelation (Mertens 2002)."""
    ratio = sharpe(excess_returns, 1)
    if len(excess_returns) < 4 or np.isnan(ratio):
        return nan, nan
    scores = ((excess_returns - excess_returns.mean()) / excess_returns.std(ddof=0)).to_numpy()
    influence = scores - ratio / 2 * (scores**2 - 1)
    margin = _Z_95 * sqrt(np.mean(influence**2) / (len(scores) - 1))
    return (ratio - margin) * sqrt(periods), (ratio + margin) * sqrt(periods)


def sortino(excess_returns: pd.Series, periods: float) -> float:
    """As `sharpe`, but over the root mean square of the losses, in which a gain counts as zero."""
    downside = sqrt((excess_returns.clip(upper=0) ** 2).mean())
    return _ratio(excess_returns.mean(), downside) * sqrt(periods)


def drawdown(returns: pd.Series) -> pd.Series:
    """The fall from the highest value so far, the starting value included; 0 or negative."""
    growth = (1 + returns).cumprod()
    return (growth / np.maximum(growth.cummax(), 1) - 1).rename("drawdown")


def max_drawdown(returns: pd.Series) -> float:
    """The deepest fall from a peak; 0 or negative."""
    return float(drawdown(returns).min())


def longest_drawdown(returns: pd.Series) -> int:
    """The most periods in a row spent below an earlier peak."""
    at_peak = np.concatenate([[True], drawdown(returns).to_numpy() >= 0, [True]])
    return int(np.diff(np.flatnonzero(at_peak)).max()) - 1


def hit_rate(returns: pd.Series) -> float:
    """The share of gains among the periods with a gain or a loss."""
    return _ratio((returns > 0).sum(), (returns != 0).sum())


def main_measures(returns: pd.Series, excess_returns: pd.Series, periods: float) -> dict[str, float]:
    return {
        "annual_return": annual_return(returns, periods),
        "volatility": volatility(returns, periods),
        "sharpe": sharpe(excess_returns, periods),
        "max_drawdown": max_drawdown(returns),
    }


def regression(excess_returns: pd.Series, factors: pd.DataFrame, periods: float) -> tuple[float, pd.Series]:
    """The intercept, times the periods a year, and the slopes, over the dates that all have."""
    sample = pd.concat([excess_returns, factors], axis=1, join="inner").dropna().to_numpy(float)
    regressors = np.column_stack([np.ones(len(sample)), sample[:, 1:]])
    fit, _, rank, _ = np.linalg.lstsq(regressors, sample[:, 0])
    if rank < len(fit) or len(sample) <= len(fit):
        fit[:] = nan
    return float(fit[0]) * periods, pd.Series(fit[1:], factors.columns)


def alpha_beta(excess_returns: pd.Series, benchmark_excess: pd.Series, periods: float) -> tuple[float, float]:
    """The annual intercept and the slope of a regression on the benchmark."""
    alpha, slopes = regression(excess_returns, benchmark_excess.to_frame(), periods)
    return alpha, float(slopes.iloc[0])


def tracking_error(excess_returns: pd.Series, benchmark_excess: pd.Series, periods: float) -> float:
    """The annual standard deviation of the return less the benchmark's, over the dates that both have."""
    return volatility((excess_returns - benchmark_excess).dropna(), periods)


def information_ratio(excess_returns: pd.Series, benchmark_excess: pd.Series, periods: float) -> float:
    """The annual mean of the return less the benchmark's, over the tracking error."""
    return sharpe((excess_returns - benchmark_excess).dropna(), periods)


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > _NO_SPREAD else nan
