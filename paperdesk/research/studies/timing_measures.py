"""The market-timing paper's measures (its sections 2.5, 4.1, 4.3 and 4.4), and the accounts measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports.account import Account
from paperdesk.reports.metrics import sharpe
from paperdesk.reports.model_outputs import outputs_by_date
from paperdesk.reports.significance import Inference, factor_loadings, newey_west
from paperdesk.research.studies.framework import Run
from paperdesk.signals.timing.model import MONTHS_HELD, OUTPUTS, TimingModel, fund_column
from paperdesk.signals.timing.predictors import Months
from paperdesk.strategies.market_timing import MarketTiming

_LAGS = np.arange(1, 25)


@dataclass(frozen=True)
class Case:
    """Its accounts run when first needed. Tables have a row a measure and a column a model."""

    run: Run
    name: str
    learners: Sequence[str]  # with "eh", the benchmark
    settings: Mapping[str, Any]
    options: Mapping[str, Any]

    def variant(self, name: str, settings: Mapping[str, Any] | None = None, **options: Any) -> "Case":
        settings = {**self.settings, **(settings or {})}
        return replace(self, name=name, settings=settings, options={**self.options, **options})

    @cached_property
    def model(self) -> TimingModel:
        return MarketTiming(**self.settings).model()

    @property
    def market(self) -> Market:
        return self.run.market_of(self.options["data"])

    @cached_property
    def accounts(self) -> dict[str, Account]:
        accounts = {}
        for learner in self.learners:
            label, chosen = f"{self.name} {learner}".replace(" ", "-"), {**self.settings, "learner": learner}
            accounts[learner] = self.run.backtest(label, "market-timing", chosen, **self.options)
        return accounts

    @cached_property
    def months(self) -> dict[str, pd.DataFrame]:
        return {learner: monthly_returns(account) for learner, account in self.accounts.items()}

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        forecasts = (rebalance_forecasts(each, self.model, self.market) for each in self.accounts.values())
        return pd.DataFrame(map(accuracy, forecasts), list(self.accounts)).T

    def table(self, measure: Callable[[pd.DataFrame], Mapping[str, float]]) -> pd.DataFrame:
        return pd.DataFrame({learner: measure(months) for learner, months in self.months.items()})

    def performance(self, within: pd.PeriodIndex | None = None) -> pd.DataFrame:
        return self.table(lambda months: performance(months, self.months["eh"], self.model, within))

    def sharpes(self) -> dict[str, float]:
        return {learner: sharpe(months["excess"], 1) for learner, months in self.months.items()}

    def by_period(self, periods: Mapping[str, pd.PeriodIndex]) -> dict[str, pd.DataFrame]:
        return {f"{self.name} in {name}": self.performance(within) for name, within in periods.items()}


def monthly_returns(account: Account) -> pd.DataFrame:
    """Columns return, excess and turnover, for each month after the one in which the account began."""
    days = account.days.to_period("M").groupby(level=0)
    equity = days["equity"].last()
    returns, bills = equity.pct_change(), days["bill_rate"].last().shift() / 12
    turnover = days["traded"].sum() / equity
    return pd.DataFrame({"return": returns, "excess": returns - bills, "turnover": turnover})[1:]


def rebalance_forecasts(account: Account, model: TimingModel, market: Market) -> pd.DataFrame:
    """At each rebalance: the forecast, its window's mean, and the log excess return that followed."""
    decisions = account.decisions.set_index("date")["model_hash"][:-1]
    rebalances = decisions[(decisions.index.month - model.month) % MONTHS_HELD[model.rebalance] == 0]
    view = MarketView(market, len(market.dates) - 1)
    column = fund_column(view, model.symbol)
    outputs = [row[column] for row in outputs_by_date(account.workspace, rebalances, market).values()]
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
    utility = utilities(months["return"], horizon, model.risk_aversion).reindex(chosen)
    lead = utility - utilities(benchmark["return"], horizon, model.risk_aversion).reindex(chosen)
    return {
        "cer": (power * utility.mean()) ** (12 / horizon / power) - 1,
        "cer_p": newey_west(lead, horizon, "greater").p_value,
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
    fit = factor_loadings(pair["gains"], pair[["driver"]], 1, lags).loc["driver"]
    return {"slope": fit.estimate, "p_value": fit.p_value, "r2": fit.estimate**2, "months": len(pair)}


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
