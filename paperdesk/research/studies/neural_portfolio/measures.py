"""The neural portfolio paper's measures. Frames are dates by securities, and returns are logarithms."""

import numpy as np
import pandas as pd

from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.stored import outputs_by_date
from paperdesk.signals.portfolio.moments import log_returns

DAYS_A_YEAR = 252
REALISED_DAYS = 21


def daily_log_returns(market: Market) -> pd.DataFrame:
    dates = pd.DatetimeIndex(market.dates, name="date")
    return pd.DataFrame(log_returns(market.panel("returns")), dates, market.securities)


def decided_weights(account: Account) -> pd.DataFrame:
    return account.targets.pivot(index="date", columns="security", values="weight").fillna(0)


def averaged_log_measures(weights: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """The paper's table 2. A weighted mean of log returns is less than what the portfolio earns."""
    daily = (weights * following.reindex_like(weights)).sum(axis=1, min_count=1)
    return {
        "log_return": DAYS_A_YEAR * daily.mean(),
        "log_sharpe": DAYS_A_YEAR**0.5 * daily.mean() / daily.std(ddof=0),
    }


def means_and_volatilities(account: Account, market: Market) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By decision date."""
    rows = outputs_by_date(account.workspace, account.decisions.set_index("date")["model_hash"], market)
    means, volatilities = (
        pd.DataFrame({day: pd.Series(own[:, output]) for day, own in rows.items()})
        .T.rename(columns=market.securities.item)
        .dropna(axis=1, how="all")
        for output in (0, 1)
    )
    return means, volatilities


def forecast_errors(means: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """The paper's table 1, pooled over days and assets."""
    forecast, actual = _pooled(means, following)
    return {
        "rmse": float(np.sqrt(((forecast - actual) ** 2).mean())),
        "mae": float((forecast - actual).abs().mean()),
        "direction": float((np.sign(forecast) == np.sign(actual)).mean()),
    }


def naive_errors(means: pd.DataFrame, following: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Of forecasts that know nothing, on the days and assets that `means` covers."""
    zero = forecast_errors(means * 0, following)
    up = forecast_errors(means * 0 + 1, following)
    return {"zero": {"rmse": zero["rmse"], "mae": zero["mae"]}, "always up": {"direction": up["direction"]}}


def realised_volatility(following: pd.DataFrame) -> pd.DataFrame:
    """Over the days after each date, so that it shares none with a forecast made then."""
    return following[::-1].rolling(REALISED_DAYS).std()[::-1]


def volatility_errors(volatilities: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """QLIKE, against the next day's squared return, is lower where the forecast is better."""
    forecast, actual = _pooled(volatilities, following)
    predicted, realised = _pooled(volatilities, realised_volatility(following))
    return {
        "qlike": float((np.log(forecast**2) + (actual / forecast) ** 2).mean()),
        "correlation": predicted.corr(realised),
        "realised_over_predicted": realised.mean() / predicted.mean(),
    }


def _pooled(forecasts: pd.DataFrame, outcomes: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    pairs = pd.DataFrame({"forecast": forecasts.stack(), "outcome": outcomes.reindex_like(forecasts).stack()})
    pairs = pairs.dropna()
    return pairs["forecast"], pairs["outcome"]
