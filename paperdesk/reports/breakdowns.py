"""PnL by period and by holding. In each, `pnl` is net and sums to the change in equity less cash flows."""

from collections.abc import Sequence

import pandas as pd

from paperdesk.errors import unknown_name
from paperdesk.reports.performance import COSTS, FLOWS, Performance
from paperdesk.reports.sleeves import INTEREST, strategy_pnl
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.totals import security_pnl
from paperdesk.workspace import Workspace

BREAKDOWNS = ("day", "month", "year", "symbol", "sector", "side", "factor", "strategy")
NO_SECTOR = "(no sector)"
_PERIOD_FORMATS = {"month": "%Y-%m", "year": "%Y"}
_AMOUNTS = [name for name in FLOWS if name != "fills"]


def breakdown(accounts: Sequence[AccountRows], by: str, workspace: Workspace) -> pd.DataFrame:
    if by not in BREAKDOWNS:
        raise unknown_name("breakdown", by, BREAKDOWNS)
    if by == "factor":
        from paperdesk.reports.risk import factor_pnl  # loads the strategies

        return factor_pnl(accounts, workspace)
    if by == "strategy":
        return strategy_pnl(accounts)
    performance = Performance.of(*accounts)
    if by == "day":
        days = performance.days[["equity", "cash", *FLOWS, "long_value", "short_value"]]
        return days.assign(
            **{"return": performance.returns, "cash_flow": performance.days["cash_flow"]}
        ).reset_index()
    if by in _PERIOD_FORMATS:
        return by_period(performance, by)
    return group_holdings(holdings_pnl(accounts), by, float(performance.days["interest"].sum()))


def by_period(performance: Performance, by: str) -> pd.DataFrame:
    labels = performance.days.index.strftime(_PERIOD_FORMATS[by]).rename(by)
    periods = performance.days.groupby(labels)
    table = periods[["equity", "cash"]].last().join(periods[FLOWS].sum())
    table["return"] = performance.returns_by(labels)
    table["cash_flow"] = periods["cash_flow"].sum()
    return table.reset_index()


def holdings_pnl(accounts: Sequence[AccountRows]) -> pd.DataFrame:
    """One row an account, security and side, with the security's latest symbol and sector."""
    held = pd.concat([security_pnl(rows).join(rows.securities(), on="security") for rows in accounts])
    return held.assign(
        symbol=held["symbol"].fillna(held["security"]),
        sector=held["sector"].fillna(NO_SECTOR),
        pnl=held["price_pnl"] + held["dividends"] - held[COSTS].sum(axis=1),
        interest=0.0,
    )


def group_holdings(held: pd.DataFrame, by: str, interest: float) -> pd.DataFrame:
    """Best first, then the row for interest, which belongs to no holding."""
    groups = held.groupby("security" if by == "symbol" else by)
    table = groups[_AMOUNTS].sum()
    if by == "symbol":
        table = groups[["symbol"]].last().join(table).assign(security=table.index)
    table = table.reset_index(drop=by == "symbol").sort_values("pnl", ascending=False, kind="stable")
    interest_row = dict.fromkeys(_AMOUNTS, 0.0) | {by: INTEREST, "pnl": interest, "interest": interest}
    return pd.concat([table, pd.DataFrame([interest_row])], ignore_index=True)
