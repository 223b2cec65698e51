"""An account's days, and the figures that follow from them alone."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any

import pandas as pd

from paperdesk.errors import InputError
from paperdesk.reports import metrics
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows

COSTS = ["fees", "slippage", "borrow"]
FLOWS = ["pnl", *COSTS, "price_pnl", "dividends", "interest", "traded", "fills"]
_RELATIVE = ["pnl", *COSTS, "traded"]  # the amounts that are also measured against equity


def without_cash_flows(days: pd.DataFrame, cash: float, fills_at_once: bool) -> pd.DataFrame:
    """Each day's PnL, costs and trading on the scale of its opening equity, over which they are returns.

    The days are all of an account's. Cash moves at the close, so this changes only what
    `same-close` orders trade and cost afterwards, when the account has another size.
    """
    amounts = days[_RELATIVE]
    if not (fills_at_once and days["cash_flow"].any()):
        return amounts
    growth = days["units"] / days["units"].shift(fill_value=1.0)
    pnl = days["equity"] / growth - days["equity"].shift(fill_value=cash)
    # A withdrawal leaves after the sales that pay for it.
    trading = {name: days[name] / growth.clip(lower=1) for name in ("fees", "slippage", "traded")}
    return amounts.assign(pnl=pnl.where(days["cash_flow"] != 0, days["pnl"]), **trading)


@dataclass(frozen=True)
class Performance:
    """Returns are time-weighted: deposits and withdrawals change none."""

    days: pd.DataFrame
    starting_equity: float
    periods_a_year: int
    day_before: pd.Timestamp | None = None  # the close that `starting_equity` is from
    weighted: pd.DataFrame | None = None  # `without_cash_flows` of the days, if that may differ from them

    @classmethod
    def of(cls, *accounts: AccountRows) -> "Performance":
        """Several accounts add up. One counts as its cash before it starts, and is frozen after it ends."""
        parts = [cls._of_one(rows) for rows in accounts]
        first = accounts[0]
        if (first.start or first.end) and not any(len(part.days) for part in parts):
            spans = "; ".join(_span(rows.account) for rows in accounts)
            raise InputError(f"No trading day lies in that range: {spans}. Change the dates.")
        if len(parts) == 1:
            return parts[0]
        dates = pd.concat([part.days for part in parts]).index.unique().sort_values()
        days = pd.concat([part._spread_over(dates) for part in parts]).groupby(level=0).sum()
        days["bill_rate"] /= days["equity"]
        periods = {part.periods_a_year for part in parts if len(part.days)} or {parts[0].periods_a_year}
        if len(periods) > 1 and len(dates) > 1:  # one's months may lie before another's days
            periods = {max(1, round((len(dates) - 1) * 365.25 / (dates[-1] - dates[0]).days))}
        equity = sum(part.starting_equity for part in parts)
        day_before = max((part.day_before for part in parts if part.day_before), default=None)
        weighted = pd.concat([part._amounts.reindex(dates, fill_value=0.0) for part in parts])
        days = days.astype({"fills": int})
        return cls(days, equity, max(periods), day_before, weighted.groupby(level=0).sum())

    @classmethod
    def _of_one(cls, rows: AccountRows) -> "Performance":
        days, account = AccountRows(rows.ledger, rows.account).days(), rows.account
        periods = metrics.periods_a_year(days.index, account.frequency)
        first, stop = days.index.slice_locs(
            rows.start and pd.Timestamp(rows.start), rows.end and pd.Timestamp(rows.end)
        )
        weighted = without_cash_flows(days, account.cash, account.fill == "same-close").iloc[first:stop]
        days = days.drop(columns="units")
        if not first:
            return cls(days.iloc[:stop], account.cash, periods, None, weighted)
        equity, day_before = float(days["equity"].iloc[first - 1]), days.index[first - 1]
        return cls(days.iloc[first:stop], equity, periods, day_before, weighted)

    def _spread_over(self, dates: pd.DatetimeIndex) -> pd.DataFrame:
        days = self.days.drop(columns="data_version").reindex(dates)
        levels = days.columns.difference([*FLOWS, "cash_flow"])
        days[levels] = days[levels].ffill()
        days = days.fillna({"equity": self.starting_equity, "cash": self.starting_equity}).fillna(0.0)
        return days.assign(bill_rate=days["bill_rate"] * days["equity"])

    @cached_property
    def opening_equity(self) -> pd.Series:
        return self.days["equity"].shift(fill_value=self.starting_equity)

    @property
    def _amounts(self) -> pd.DataFrame:
        return self.days[_RELATIVE] if self.weighted is None else self.weighted

    @cached_property
    def returns(self) -> pd.Series:
        return (self._amounts["pnl"] / self.opening_equity).rename("return")

    def returns_by(self, labels: pd.Index) -> pd.Series:
        """Of each period. Where no cash moved, its PnL over its opening equity is the same, and exact."""
        periods, compounded = self.days.groupby(labels), (1 + self.returns).groupby(labels).prod() - 1
        plain = periods["pnl"].sum() / self.opening_equity.groupby(labels).first()
        return plain.mask((self.days["cash_flow"] != 0).groupby(labels).any(), compounded)

    @cached_property
    def bill_returns(self) -> pd.Series:
        return self.days["bill_rate"] / self.periods_a_year

    @cached_property
    def excess_returns(self) -> pd.Series:
        return (self.returns - self.bill_returns).rename("excess_return")

    @cached_property
    def monthly_excess_returns(self) -> pd.Series:
        months = self.days.index.to_period("M")
        return (1 + self.returns).groupby(months).prod() - (1 + self.bill_returns).groupby(months).prod()

    @cached_property
    def gross_returns(self) -> pd.Series:
        """Before fees, slippage and borrow."""
        return (self.returns + self._amounts[COSTS].sum(axis=1) / self.opening_equity).rename("gross_return")

    @cached_property
    def holdings_pnl(self) -> pd.DataFrame:
        """Each day's PnL without interest, `gross` and `net` of costs: exactly 0 on a day spent in cash."""
        gross = self.days["price_pnl"] + self.days["dividends"]
        return pd.DataFrame({"gross": gross, "net": gross - self.days[COSTS].sum(axis=1)})

    @cached_property
    def turnover(self) -> pd.Series:
        """Purchases and sales together, over equity."""
        return self._amounts["traded"] / self.opening_equity

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """Long, and short as a negative share of equity, at each close at which there was equity left."""
        held = self.days[["long_value", "short_value"]].set_axis(["long", "short"], axis=1)
        return held.div(self.days["equity"].where(self.days["equity"] > 0), axis=0)

    def headline(self) -> dict[str, Any]:
        days = self.days
        final = float(days["equity"].iloc[-1]) if len(days) else self.starting_equity
        cash_flow, growth = float(days["cash_flow"].sum()), final / self.starting_equity - 1
        return {
            "start": days.index[0].date() if len(days) else None,
            "end": days.index[-1].date() if len(days) else None,
            "starting_equity": self.starting_equity,
            "final_equity": final,
            "pnl": final - self.starting_equity - cash_flow,
            "total_return": metrics.total_return(self.returns) if days["cash_flow"].any() else growth,
            **metrics.main_measures(self.returns, self.excess_returns, self.periods_a_year),
            "fills": int(days["fills"].sum()),
            **{name: float(days[name].sum()) for name in COSTS},
            "cash_flow": cash_flow,
        }

    def figures(self) -> dict[str, Any]:
        """The headline, and the rest."""
        days, excess, periods = self.days, self.excess_returns, self.periods_a_year
        sums = {name: float(days[name].sum()) for name in FLOWS}
        gross_excess = self.gross_returns - self.bill_returns
        turnover = self.turnover.mean()
        before_trading_costs = (
            excess + (self._amounts["fees"] + self._amounts["slippage"]) / self.opening_equity
        )
        long, short = self.exposure["long"], self.exposure["short"]
        low, high = metrics.sharpe_interval(excess, periods)
        return self.headline() | {
            "gross_pnl": sums["price_pnl"] + sums["dividends"] + sums["interest"],
            **{name: sums[name] for name in ("price_pnl", "dividends", "interest", "traded")},
            "gross_annual_return": metrics.annual_return(self.gross_returns, periods),
            "gross_sharpe": metrics.sharpe(gross_excess, periods),
            "sharpe_low": low,
            "sharpe_high": high,
            "sortino": metrics.sortino(excess, periods),
            "longest_drawdown": metrics.longest_drawdown(self.returns),
            "hit_rate": metrics.hit_rate(self.holdings_pnl["net"]),
            "turnover": float(turnover * periods),
            "break_even_bps": float(before_trading_costs.mean() / turnover * 1e4) if turnover > 0 else nan,
            "gross_exposure": float((long - short).mean()),
            "net_exposure": float((long + short).mean()),
            "periods": len(days),
            "periods_a_year": periods,
        }


def _span(account: AccountRecord) -> str:
    days = f"runs from {account.start} to {account.last_day}" if account.last_day else "has had none"
    return f"{account.name!r} {days}"
