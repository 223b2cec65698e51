"""The market-timing paper's measures of forecasts and of portfolios (its sections 2.5, 4.1, 4.3 and 4.4)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports.account import Account
from paperdesk.reports.metrics import sharpe
from paperdesk.reports.model_outputs import outputs_by_date
from paperdesk.reports.significance import Inference, factor_loadings, newey_west
from paperdesk.signals.timing.model import MONTHS_HELD, OUTPUTS, TimingModel, fund_column
from paperdesk.signals.timing.predictors import Months

_LAGS = np.arange(1, 25)


def monthly_returns(account: Account) -> pd.DataFrame:
    """Columns return, excess and turnover, for each month after the one in which the account began."""
    days = account.days
    months = days.groupby(days.index.to_period("M")).agg(
        {"equity": "last", "traded": "sum", "bill_rate": "last"}
    )
    returns = months["equity"].pct_change()
    excess = returns - months["bill_rate"].shift() / 12
    return pd.DataFrame(
        {"return": returns, "excess": excess, "turnover": months["traded"] / months["equity"]}
    )[1:]


def rebalance_forecasts(account: Account, model: TimingModel, market: Market) -> pd.DataFrame:
    """At each rebalance: the forecast, its window's mean, and the log excess return that followed."""
    decisions = account.decisions.set_index("date")["model_hash"][:-1]
    rebalances = decisions[(decisions.index.month - model.month) % MONTHS_HELD[model.rebalance] == 0]
    view = MarketView(market, len(market.dates) - 1)
    column = fund_column(view, model.symbol)
    outputs = [own[column] for own in outputs_by_date(account.workspace, rebalances, market).values()]
    months = Months(view, column)
    following = pd.Series(months.excess_returns(), pd.DatetimeIndex(months.dates)).shift(-1)
    return pd.DataFrame(outputs, rebalances.index, OUTPUTS, float).assign(actual=following)


def clark_west(actual: pd.Series, benchmark: pd.Series, forecast: pd.Series) -> Inference:
    """One-sided, for a model that nests the benchmark, on forecasts that do not overlap."""
    return newey_west(2 * (actual - benchmark) * (forecast - benchmark).round(14), 0, "greater")


def accuracy(forecasts: pd.DataFrame) -> dict[str, float]:
    actual, mean, forecast = (forecasts[name] for name in ("actual", "mean", "forecast"))
    squared_error = ((actual - forecast) ** 2).mean()
    return {
        "mspe": 1e4 * squared_error,
        "r2": np.round(1 - squared_error / np.float64(((actual - mean) ** 2).mean()), 12),
        "clark_west_p": clark_west(actual, mean, forecast).p_value,
    }


def utilities(returns: pd.Series, horizon: int, risk_aversion: float) -> pd.Series:
    """Of the wealth after `horizon` months, labelled by the first of them."""
    wealth = (1 + returns).clip(lower=0).rolling(horizon).apply(np.prod, raw=True).shift(1 - horizon)
    return wealth.clip(lower=1e-6) ** (1 - risk_aversion) / (1 - risk_aversion)


def performance(
    months: pd.DataFrame, benchmark: pd.DataFrame, model: TimingModel, within: pd.PeriodIndex | None = None
) -> dict[str, float]:
    """The annual certainty-equivalent return, the p-value of its lead, and the monthly Sharpe ratio.

    Utility is taken over every stretch of the model's horizon that begins `within`.
    """
    horizon, power = 2 * MONTHS_HELD[model.rebalance], 1 - model.risk_aversion
    chosen = months.index if within is None else months.index.intersection(within)
    own, others = (
        utilities(account["return"], horizon, model.risk_aversion).reindex(chosen)
        for account in (months, benchmark)
    )
    return {
        "cer": (power * own.mean()) ** (12 / horizon / power) - 1,
        "cer_p": newey_west(own - others, horizon, "greater").p_value,
        "sharpe": sharpe(months.loc[chosen, "excess"], 1),
    }


def moments(months: pd.DataFrame) -> dict[str, float]:
    """Of excess returns. The mean and deviation are annual, as those of the paper's table 3 prove to be."""
    excess = months["excess"]
    return {
        "mean": 12 * excess.mean(),
        "deviation": 12**0.5 * excess.std(),
        "skew": excess.skew(),
        "kurtosis": excess.kurt() + 3,
    }


def risks(months: pd.DataFrame) -> dict[str, float]:
    """Losses are in logs, as in the paper's table 6, so they can pass 100%."""
    logs = np.log1p(months["return"])
    wealth = logs.cumsum()
    return {
        "drawdown": (wealth.cummax().clip(lower=0) - wealth).max(),
        "worst_month": -logs.min(),
        "turnover": months["turnover"].mean(),
    }


def driver_regression(gains: pd.Series, driver: pd.Series, lags: int) -> dict[str, float]:
    """Both sides standardised, with Newey-West errors."""
    pair = pd.DataFrame({"gains": gains, "driver": driver}).dropna()
    pair = (pair - pair.mean()) / pair.std()
    slope, p_value = factor_loadings(pair["gains"], pair[["driver"]], 1, lags).iloc[1][
        ["estimate", "p_value"]
    ]
    return {"slope": slope, "p_value": p_value, "r2": slope**2, "months": len(pair)}


def distance_correlation(a: Floats, b: Floats) -> float:
    distances = np.abs([a[:, None] - a, b[:, None] - b])
    distances -= distances.mean(1, keepdims=True)
    first, second = distances - distances.mean(2, keepdims=True)
    scale = np.sqrt(np.vdot(first, first) * np.vdot(second, second))
    return float(np.sqrt(abs(np.vdot(first, second)) / scale)) if scale else 0.0


def serial_dependence(values: Floats) -> Mapping[str, float]:
    """Three averages over the first 24 lags."""
    distance = [distance_correlation(values[lag:], values[:-lag]) for lag in _LAGS]
    centred = values - values.mean()
    covariances = np.correlate(centred, centred, "full")[len(values) - 1 :]
    return {
        "autocorrelation": covariances[_LAGS].mean() / covariances[0] if covariances[0] else np.nan,
        "distance_correlation": float(np.mean(distance)),
        "bartlett_distance_correlation": float(np.average(distance, weights=1 - _LAGS / 25)),
    }
