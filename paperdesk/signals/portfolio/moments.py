"""Means, volatilities and correlations of log returns, from history that may have gaps."""

from dataclasses import dataclass

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.market.view import MarketView
from paperdesk.signals.inputs import in_order_of_id

_WORST_RETURN = -0.999  # a total loss has no logarithm
_NO_VARIATION = 1e-12
_LEAST_EIGENVALUE = 1e-3


@dataclass(frozen=True)
class Moments:
    """Of one day's log returns."""

    mean: Floats
    volatility: Floats
    correlation: Floats

    @classmethod
    def sample(cls, returns: Array) -> "Moments":
        """Of days by assets. Each asset's mean and volatility come from the days that it has."""
        mean, volatility, scores = _standardised(returns)
        correlation = scores.T @ scores / len(scores)
        np.fill_diagonal(correlation, 1)
        return cls(mean, volatility, correlation)

    @property
    def covariance(self) -> Floats:
        return self.correlation * np.outer(self.volatility, self.volatility)

    def definite(self) -> "Moments":
        """Forecasts that move as one have a singular correlation, by which some portfolio has no risk."""
        lift = max(0, _LEAST_EIGENVALUE - np.linalg.eigvalsh(self.correlation)[0])
        return Moments(self.mean, self.volatility, self.correlation + lift * np.eye(len(self.mean)))

    def take(self, assets: Bools) -> "Moments":
        return Moments(self.mean[assets], self.volatility[assets], self.correlation[assets][:, assets])


def shrunk(returns: Floats) -> Moments:
    """The sample's moments, with correlations shrunk toward none by Ledoit and Wolf's (2004) amount."""
    from sklearn.covariance import ledoit_wolf

    mean, volatility, scores = _standardised(returns)
    return Moments(mean, volatility, ledoit_wolf(scores, assume_centered=True)[0])


def log_returns(returns: Floats) -> Floats:
    return np.log1p(np.maximum(returns, _WORST_RETURN))


def mean_and_volatility(returns: Array) -> tuple[Floats, Floats]:
    """Each column's, over the days that it has; zeros for one that has none."""
    present = ~np.isnan(returns)
    days = np.maximum(present.sum(0), 1)
    mean = np.where(present, returns, 0).sum(0, float) / days
    volatility = np.sqrt((np.where(present, returns - mean, 0) ** 2).sum(0) / days)
    return mean, np.where(volatility > _NO_VARIATION, volatility, 0)


def as_forecast(view: MarketView, columns: Ints, moments: Moments, most_assets: int) -> Floats:
    """An asset's row: its mean, its volatility, and its correlation with each asset, in order of id."""
    forecast = np.full((view.width, 2 + most_assets), np.nan)
    rows = np.column_stack([moments.mean, moments.volatility, moments.correlation])
    forecast[columns, : rows.shape[1]] = rows
    return forecast


def from_forecast(view: MarketView, forecast: Floats) -> tuple[Ints, Moments]:
    columns = in_order_of_id(view, ~np.isnan(forecast[:, 0]))
    rows = forecast[columns]
    return columns, Moments(rows[:, 0], rows[:, 1], rows[:, 2 : 2 + len(columns)])


def _standardised(returns: Array) -> tuple[Floats, Floats, Floats]:
    """Gaps count as the mean, since correlations taken pair by pair could imply a negative variance."""
    mean, volatility = mean_and_volatility(returns)
    deviations = np.where(np.isnan(returns) | (volatility == 0), 0, returns - mean)
    spread = np.sqrt((deviations**2).mean(0))
    return mean, volatility, deviations / np.where(spread > 0, spread, 1)
