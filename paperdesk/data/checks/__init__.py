"""Finds the faults in a data set that would mislead a backtest. It changes nothing."""

import numpy as np
import pandas as pd

from paperdesk.data.checks.days import check_days
from paperdesk.data.checks.events import check_events
from paperdesk.data.checks.findings import Finding
from paperdesk.data.checks.securities import check_securities
from paperdesk.data.checks.universe import check_universe
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.workspace import Home, Workspace

_ORDER = ["survivorship", "no prices", "event", "missing days", "stray rows"]
_ORDER += ["jump", "gap", "stale", "missing open", "bad price"]


def check_data(name: str, *, version: int | None = None, home: Home = None) -> pd.DataFrame:
    """A row for each finding: `check, symbol, start, end, count, detail`. `count` is in bars."""
    market = Market(DataSet(Workspace.at(home), name).version(version))
    checks = (check_universe, check_events, check_days, check_securities)
    with np.errstate(all="ignore"):  # a price of zero is itself a finding
        findings = sorted((finding for check in checks for finding in check(market)), key=_rank)
    table = pd.DataFrame(findings, columns=["check", "symbol", "start", "end", "count", "detail"])
    return table.astype({"start": "M8[s]", "end": "M8[s]", "count": int})


def _rank(finding: Finding) -> tuple[int, int]:
    """By check, then the latest first; but survivorship, which is worst at the start, the earliest."""
    return _ORDER.index(finding.check), 0 if finding.check == "survivorship" else -finding.end.toordinal()
