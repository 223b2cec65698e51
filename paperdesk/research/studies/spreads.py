"""What the studies of monthly decile spreads share: running one, and measuring it by the month."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from paperdesk.arrays import Days
from paperdesk.data.macro_series import NEVER_KNOWN
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports import metrics
from paperdesk.reports.account import Account
from paperdesk.reports.forecasts import Forecasts, forecasts_of
from paperdesk.reports.significance import newey_west
from paperdesk.research.studies.framework import Run
from paperdesk.strategies.construction import MARKET_CAP

CONVENTIONS = (
    "Each leg is 100% of equity, and returns are monthly, over the bill rate. As paper: free fills at the "
    "decision's own close, which cannot be traded. Tradable: fills at the next price, 2 bp a half turn, and "
    "0.3% a year to borrow."
)
PERCENT = ["annual_return", "volatility", "max_drawdown"]


@dataclass(frozen=True)
class Spread:
    """An account, with everything by the month in which it was earned."""

    account: Account
    market: Market

    @classmethod
    def run(cls, run: Run, label: str, strategy: str, settings: Mapping[str, Any], **options: Any) -> Self:
        legs, end = {"long": 1, "short": 1}, labelled_months(run)[-1].item()
        return cls(run.backtest(label, strategy, legs | dict(settings), end=end, **options), run.market)

    @cached_property
    def returns(self) -> pd.Series:
        """Over the bill rate, from the month after the first decision."""
        first = pd.Period(self.account.decisions["date"].iloc[0], "M") + 1
        return self.account.performance.monthly_excess_returns.loc[first:].rename_axis("month")

    @cached_property
    def forecasts(self) -> Forecasts:
        """Beside returns over the bill rate that was known at the decision."""
        scores, returns = self._by_date.scores, self._by_date.returns
        bills = self.market.macro.risk_free(scores.index.to_numpy().astype("M8[D]")) / 12
        return Forecasts(self._by_month(scores), self._by_month(returns.sub(bills, axis=0)))

    def deciles(self, values: pd.DataFrame, by_value: bool = False) -> pd.DataFrame:
        """Months by deciles of the forecasts: the mean of `values`, which are shaped like them.

        `by_value` ranks only the stocks that had a market value at the decision, and weights them by it.
        """
        if not by_value:
            return self.forecasts.by_decile(values)
        caps = self._market_caps
        valued = Forecasts(self.forecasts.scores.where(caps > 0), self.forecasts.returns.where(caps > 0))
        return valued.by_decile(values * caps) / valued.by_decile(caps)

    @cached_property
    def _market_caps(self) -> pd.DataFrame:
        scores = self._by_date.scores
        caps = pd.DataFrame(np.nan, scores.index, scores.columns)
        for line, day in enumerate(scores.index):
            view = MarketView(self.market, self.market.row(day.date()), trusted=True)
            caps.iloc[line, : view.width] = view.array(MARKET_CAP, 1)[0]
        return self._by_month(caps)

    @cached_property
    def _by_date(self) -> Forecasts:
        return forecasts_of(self.account, self.market)

    def _by_month(self, by_date: pd.DataFrame) -> pd.DataFrame:
        decided = by_date.index
        # A decision falls on a month's last session or, where the data lacks that, just after.
        months = (decided + pd.Timedelta(days=15)).to_period("M").rename("month")
        if self.market.about.frequency == "monthly":
            months = decided.to_period("M").rename("month") + 1
        return by_date.set_axis(months)[months.isin(self.returns.index)]


def labelled_months(run: Run) -> Days:
    """The last day of each month up to the run's end, from the first that has members with a past."""
    row = run.market.row(run.end or date.max)
    ends = MarketView(run.market, row).month_ends()[1:] if row >= 0 else np.empty(0, np.intp)
    ends = ends[np.maximum.accumulate(run.market.members[ends].any(1))]
    if len(ends) < 62:
        raise InputError(
            f"The study needs more than five years of members' prices, and {run.data!r} has {len(ends)} "
            f"months{f' up to {run.end}. Move --end, or import' if run.end else '. Import'} more history."
        )
    return run.market.dates[ends]


def has_market_caps(market: Market) -> bool:
    return MARKET_CAP in market.fields.first_known


def market_returns(spread: Spread) -> pd.Series:
    """Over the bill rate: French's market if the data has it for all the spread's months, else members."""
    macro, months = spread.market.macro, spread.returns.index
    if "mkt_rf" in macro.names(NEVER_KNOWN):
        french = macro.series("mkt_rf", NEVER_KNOWN).to_period("M").reindex(months)
        if french.notna().all():
            return french.rename("market")
    return spread.forecasts.returns.mean(axis=1).rename("equal-weighted members")


def return_measures(returns: pd.Series) -> dict[str, float]:
    return metrics.main_measures(returns, returns, 12) | {"t": newey_west(returns).statistic}


def growth(returns: pd.DataFrame) -> pd.DataFrame:
    """Of 1, by the day on which each month ends."""
    return (1 + returns).cumprod().to_timestamp(how="end").rename(pd.Timestamp.normalize)
