"""Replays that keep only their equity."""

import pandas as pd

from paperdesk.market.market import Market
from paperdesk.reports import metrics
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay


def replayed_equity(plan: Plan, jobs: int | None) -> pd.Series:
    days = replay(plan, jobs).activity.days
    return pd.Series([day.equity for day in days], plan.market.dates[[day.row for day in days]])


def returns_of(equity: pd.Series, cash: float) -> pd.Series:
    return equity / equity.shift(fill_value=cash) - 1


class Scale:
    """Annualising and the bill rate, as `pnl` applies them to an account on that market."""

    def __init__(self, market: Market) -> None:
        dates = pd.DatetimeIndex(market.dates)
        self.periods = metrics.periods_a_year(dates, market.about.frequency)
        self.bill_returns = pd.Series(market.macro.risk_free(market.dates), dates) / self.periods

    def excess(self, returns: pd.Series) -> pd.Series:
        return returns - self.bill_returns.reindex(returns.index)

    def measures(self, returns: pd.Series) -> dict[str, float]:
        return {
            "annual_return": metrics.annual_return(returns, self.periods),
            "volatility": metrics.volatility(returns, self.periods),
            "sharpe": metrics.sharpe(self.excess(returns), self.periods),
            "max_drawdown": metrics.max_drawdown(returns),
        }
