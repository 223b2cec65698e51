"""One account, or several together, as one record."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from paperdesk.reports.performance import Performance, warnings_about
from paperdesk.store.queries import AccountRows

# The fields that a table shows as percentages.
PERCENT = frozenset(
    """total_return annual_return gross_annual_return volatility max_drawdown hit_rate gross_exposure
    net_exposure target_gross_exposure target_net_exposure alpha benchmark_annual_return factor_alpha return
    weight""".split()  # noqa: SIM905
)


def headline(rows: AccountRows) -> pd.Series:
    """The few figures that need only the account's days."""
    return _record([rows], Performance.of([rows]).headline())


def summarise(accounts: Sequence[AccountRows]) -> pd.Series:
    performance = Performance.of(accounts)
    return _record(accounts, performance.headline() | performance.details())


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
