"""Replays that are not written to the ledger: their checks, returns and measures."""

import pandas as pd

from paperdesk.engine.records import Journal
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports import metrics
from paperdesk.scheduler.data_feed import waiting_days, waiting_revision
from paperdesk.scheduler.plan import Plan


def check_revisions(plan: Plan) -> None:
    """Refuse one that waits: it stops decisions on the data set, but not on a copy or on a cluster."""
    revision = waiting_revision(waiting_days(plan.workspace, plan.market.source), plan.market, plan.strategy)
    if revision and revision.row < plan.rows().stop:
        raise InputError(f"{revision.message} Or set --end before {plan.market.date(revision.row)}.")


def equity_of(journal: Journal) -> pd.Series:
    """What the starting cash grew to: deposits and withdrawals are left out."""
    days = journal.activity.days
    values = [day.equity / day.units for day in days]
    return pd.Series(values, journal.market.dates[[day.row for day in days]])


def returns_of(equity: pd.Series, cash: float) -> pd.Series:
    return equity / equity.shift(fill_value=cash) - 1


class ReturnBasis:
    """Annualising and the bill rate, as `pnl` applies them to an account on that market."""

    def __init__(self, market: Market) -> None:
        dates = pd.DatetimeIndex(market.dates)
        self.periods = metrics.periods_a_year(dates, market.about.frequency)
        self.bill_returns = pd.Series(market.macro.risk_free(market.dates), dates) / self.periods

    def excess(self, returns: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
        return returns.sub(self.bill_returns.reindex(returns.index), axis=0)

    def measures(self, returns: pd.Series) -> dict[str, float]:
        return metrics.main_measures(returns, self.excess(returns), self.periods)
