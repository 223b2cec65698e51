"""One account, or several together, as one record."""

from collections.abc import Sequence
from math import nan
from typing import Any

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.errors import PaperdeskError
from paperdesk.reports import metrics
from paperdesk.reports.benchmark import benchmark_returns, factor_sample
from paperdesk.reports.caveats import caveat_fields, labelled_warnings
from paperdesk.reports.display import chart
from paperdesk.reports.performance import Performance
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.holdings import target_totals, unrealised_gain
from paperdesk.workspace import Workspace


def headline(rows: AccountRows) -> pd.Series:
    """The few figures that need only the account's days."""
    return _record([rows], Performance.of(rows).headline())


def summarise(
    accounts: Sequence[AccountRows], workspace: Workspace, benchmark: str | None = None
) -> pd.Series:
    performance = Performance.of(*accounts)
    figures = performance.figures()
    unrealised = sum(
        unrealised_gain(rows, rows.last_day()) - unrealised_gain(rows, rows.day_before()) for rows in accounts
    )
    figures |= {"realised": figures["price_pnl"] - unrealised, "unrealised": unrealised}
    figures |= _targets(accounts, performance)
    figures |= {"benchmark": None, "benchmark_annual_return": nan, "alpha": nan, "beta": nan}
    figures |= {"tracking_error": nan, "information_ratio": nan}
    try:
        figures |= _market_figures(workspace, accounts[0].account.data, performance, benchmark)
    except PaperdeskError:
        if benchmark:  # without one, the ledger alone must be enough
            raise
    record = _record(accounts, figures)
    record.attrs["chart"] = _equity_chart(performance)  # so that the command need not read the days again
    return record


def _equity_chart(performance: Performance) -> list[str]:
    if len(performance.days) < 2 or not performance.days["cash_flow"].any():
        return chart(performance.days["equity"])
    growth = performance.starting_equity * (1 + performance.returns).cumprod()
    return ["Equity without deposits and withdrawals", *chart(growth)]


def _targets(accounts: Sequence[AccountRows], performance: Performance) -> dict[str, Any]:
    totals, dates = list(map(target_totals, accounts)), performance.days.index
    gross = net = nan
    if len(accounts) == 1:
        gross, net = totals[0][["gross", "net"]].reindex(dates, method="ffill").fillna(0.0).mean()
    decided = pd.concat(totals)
    unmet = decided.loc[decided.index >= dates.min(), ["rounded_to_zero", "without_price"]].sum().astype(int)
    exposure = {"target_gross_exposure": gross, "target_net_exposure": net}
    return {**exposure, **unmet.add_prefix("targets_").to_dict()}


def _market_figures(
    workspace: Workspace, data_name: str, performance: Performance, name: str | None
) -> dict[str, Any]:
    data, periods = DataSet(workspace, data_name).version(), performance.periods_a_year
    figures: dict[str, Any] = {}
    if (returns := benchmark_returns(data, performance, name)) is not None:
        excess = returns - performance.bill_returns
        alpha, beta = metrics.alpha_beta(performance.excess_returns, excess, periods)
        figures |= {"benchmark": returns.name, "alpha": alpha, "beta": beta}
        figures["tracking_error"] = metrics.tracking_error(performance.excess_returns, excess, periods)
        figures["information_ratio"] = metrics.information_ratio(performance.excess_returns, excess, periods)
        figures["benchmark_annual_return"] = metrics.annual_return(returns.dropna(), periods)
    if sample := factor_sample(data, performance):
        alpha, loadings = metrics.regression(*sample)
        figures |= {"factor_alpha": alpha} | loadings.add_prefix("loading_").to_dict()
    return figures


def _record(accounts: Sequence[AccountRows], figures: dict[str, Any]) -> pd.Series:
    records = [rows.account for rows in accounts]
    about: dict[str, Any] = {
        field: ", ".join(dict.fromkeys(getattr(record, field) for record in records))
        for field in ("name", "kind", "status", "strategy", "data", "broker", "fill")
    }
    name = about.pop("name")
    record = pd.Series(
        {"account": name} | about | caveat_fields(*accounts) | figures, dtype=object, name=name
    )
    record.attrs["warnings"] = labelled_warnings(*accounts)  # for a heading, which gives each a line
    return record
