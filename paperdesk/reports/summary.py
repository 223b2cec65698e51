"""One account, or several together, as one record."""

from collections import Counter
from collections.abc import Sequence
from math import nan
from typing import Any

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.market.dataset import DataSet
from paperdesk.reports import metrics
from paperdesk.reports.benchmark import benchmark_returns, factor_sample
from paperdesk.reports.performance import Performance, warnings_about
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.holdings import target_exposure, unmet_targets, unrealised_gain
from paperdesk.workspace import Workspace


def headline(rows: AccountRows) -> pd.Series:
    """The few figures that need only the account's days."""
    return _record([rows], Performance.of([rows]).headline())


def summarise(
    accounts: Sequence[AccountRows], workspace: Workspace, benchmark: str | None = None
) -> pd.Series:
    performance = Performance.of(accounts)
    figures = performance.headline() | performance.details()
    unrealised = sum(
        unrealised_gain(rows, rows.last_day()) - unrealised_gain(rows, rows.day_before()) for rows in accounts
    )
    figures |= {"realised": figures["price_pnl"] - unrealised, "unrealised": unrealised}
    figures |= _targets(accounts, performance)
    figures |= {"benchmark": None, "benchmark_annual_return": nan, "alpha": nan, "beta": nan}
    try:
        figures |= _against_the_market(DataSet(workspace, accounts[0].account.data), performance, benchmark)
    except PaperdeskError:
        if benchmark:  # without one, the ledger alone must be enough
            raise
    return _record(accounts, figures)


def _targets(accounts: Sequence[AccountRows], performance: Performance) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for rows in accounts:
        counts.update(unmet_targets(rows))
    gross = net = nan
    if len(accounts) == 1:
        in_force = target_exposure(accounts[0]).reindex(performance.days.index, method="ffill")
        gross, net = in_force.fillna(0.0).mean()
    return {"target_gross_exposure": gross, "target_net_exposure": net, **counts}


def _against_the_market(dataset: DataSet, performance: Performance, name: str | None) -> dict[str, Any]:
    data, periods = dataset.version(), performance.periods_a_year
    figures: dict[str, Any] = {}
    if (returns := benchmark_returns(data, performance, name)) is not None:
        alpha, beta = metrics.alpha_beta(
            performance.excess_returns, returns - performance.bill_returns, periods
        )
        annual = metrics.annual_return(returns.dropna(), periods)
        figures |= {
            "benchmark": returns.name,
            "benchmark_annual_return": annual,
            "alpha": alpha,
            "beta": beta,
        }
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
    warnings = [
        f"{record.name}: {warning}" if len(records) > 1 else warning
        for record in records
        for warning in warnings_about(record)
    ]
    name = about.pop("name")
    labels = {"tradable": all(r.fill != "same-close" for r in records), "warning": " ".join(warnings) or None}
    return pd.Series({"account": name} | about | labels | figures, dtype=object, name=name)
