"""Accounts side by side: the settings that differ, their metrics, and whether their Sharpe ratios differ."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import isnan, nan, sqrt

import numpy as np
import pandas as pd

from paperdesk.errors import InputError
from paperdesk.reports.caveats import caveat_fields
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import Settings, over_time, settings_in_force
from paperdesk.reports.significance import holm, sharpe_test
from paperdesk.store.queries.account import AccountRows

_LEVEL = 0.05
METRICS = [
    *("start", "end", "starting_equity", "final_equity", "total_return", "annual_return", "volatility"),
    *("sharpe", "sharpe_low", "sharpe_high", "gross_sharpe", "sortino", "max_drawdown", "hit_rate"),
    *("turnover", "gross_exposure", "net_exposure", "break_even_bps", "fills", "fees", "slippage", "borrow"),
    "cash_flow",
]


def compare_accounts(accounts: Sequence[AccountRows]) -> pd.DataFrame:
    """One row an account, over any dates that all share. Each is tested against the first."""
    if len(accounts) < 2:
        raise InputError("Name two or more accounts to compare.")
    accounts = on_shared_dates(accounts)
    return side_by_side(accounts, [Performance.of(rows) for rows in accounts])


def side_by_side(accounts: Sequence[AccountRows], performances: Sequence[Performance]) -> pd.DataFrame:
    labels = pd.DataFrame({"account": rows.account.name} | caveat_fields(rows) for rows in accounts)
    figures = pd.DataFrame(performance.figures() for performance in performances)[METRICS]
    if not figures["cash_flow"].any():
        figures = figures.drop(columns="cash_flow")
    tests = _tests(accounts[0].account.name, performances)
    return pd.concat([labels, _differing_settings(accounts), figures, tests], axis=1)


def on_shared_dates(accounts: Sequence[AccountRows]) -> Sequence[AccountRows]:
    ends = [rows.account.last_day for rows in accounts if rows.account.last_day]
    if len(ends) < len(accounts):
        return accounts
    start = max(day for rows in accounts for day in (rows.start, rows.account.start) if day)
    end = min(*ends, *(rows.end for rows in accounts if rows.end))
    shared = [replace(rows, start=start, end=end) for rows in accounts]
    return shared if all((rows.last_day() or "") >= str(start) for rows in shared) else accounts


def _differing_settings(accounts: Sequence[AccountRows]) -> pd.DataFrame:
    histories = []
    for rows in accounts:
        history = {day: flat_settings(settings) for day, settings in settings_in_force(rows).items()}
        histories.append({"kind": rows.account.kind} | over_time(history))
    keys = dict.fromkeys(key for settings in histories for key in settings)
    # A setting that only one strategy has cannot differ from another's.
    differing = [
        key for key in keys if any(a != b for a, b in pairwise(s[key] for s in histories if key in s))
    ]
    return pd.DataFrame([list(map(row.get, differing)) for row in histories], columns=differing, dtype=object)


def flat_settings(settings: Settings) -> Settings:
    """`option.cost` is what --cost gave, and `set.top` what --set top= gave."""
    options = {f"option.{key}": value for key, value in settings.items() if key != "settings"}
    return options | {f"set.{key}": value for key, value in settings["settings"].items()}


def setting_name(key: str) -> str:
    """A key of `flat_settings`, as a command takes it, so that --max-drawdown is not read as the measure."""
    kind, _, name = key.partition(".")
    if name == "strategy" and kind == "option":
        return name
    return {"option": f"--{name.replace('_', '-')}", "set": f"--set {name}"}.get(kind, key)


def _tests(first: str, performances: Sequence[Performance]) -> pd.DataFrame:
    differences, raw = np.array([_test(other, performances[0]) for other in performances[1:]]).T
    adjusted = holm(raw)
    verdicts = [_verdict(first, *pair) for pair in zip(differences, adjusted, strict=True)]
    return pd.DataFrame(
        {"sharpe_difference": [nan, *differences], "p_value": [nan, *adjusted], "verdict": [None, *verdicts]}
    )


def _test(other: Performance, first: Performance) -> tuple[float, float]:
    """The annual difference and its p-value. Accounts on different calendars are compared by month."""
    pair, periods = [other.excess_returns, first.excess_returns], other.periods_a_year
    if periods != first.periods_a_year:
        pair, periods = [other.monthly_excess_returns, first.monthly_excess_returns], 12
    test = sharpe_test(*pair)
    return test.estimate * sqrt(periods), test.p_value


def _verdict(first: str, difference: float, p_value: float) -> str:
    if abs(difference) < 1e-6:
        return f"The same Sharpe ratio as {first}."
    if isnan(p_value):
        return f"Too few shared days, or too little variation, to test against {first}."
    if p_value >= _LEVEL:
        return f"No significant difference from {first} at {_LEVEL:.0%}."
    direction = "higher" if difference > 0 else "lower"
    return f"A significantly {direction} Sharpe ratio than {first} at {_LEVEL:.0%}."
