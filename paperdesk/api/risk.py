"""What an account risks, and how much money a strategy can run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from paperdesk.api.options import DataLike, Settings, StrategyLike, account_settings, with_options
from paperdesk.dates import DateLike
from paperdesk.docstrings import documented
from paperdesk.engine.options import CAPACITY_OPTIONS, BacktestOptions
from paperdesk.errors import InputError
from paperdesk.reports.account import Account, AccountLike
from paperdesk.reports.pages.document import Document, page_path
from paperdesk.reports.risk import Risk, account_risk
from paperdesk.workspace import Home, Workspace


@documented
def risk(account: AccountLike, *, date: DateLike = None, home: Home = None) -> Risk:
    """Predict the risk of an account's holdings on one day.

    The result has a `summary`, and the tables `factors` and `holdings`.

    >>> paperdesk.risk("first").holdings.head()

    Parameters
    ----------
    date
        Use the holdings at this day's close. The default is the account's last day.
    """
    found = Account.of(account, home)
    with found.between(None, date or found.end).read() as rows:
        return account_risk(rows, found.workspace)


@with_options(CAPACITY_OPTIONS)
def capacity(
    strategy: StrategyLike,
    data: DataLike,
    *,
    capital: Sequence[float] = (),
    settings: Settings = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[BacktestOptions],
) -> Document:
    """Backtest a strategy with more and more capital, to find the size at which half its return is gone.

    The result's tables are "capacity", with one row for each size, and "half_return".

    >>> paperdesk.capacity("reversal", "us", capital=[1e6, 1e9]).tables["capacity"]

    Parameters
    ----------
    capital
        The amounts of starting cash to try. By default powers of ten, and two more near the answer.
    out
        An HTML file to write, with the table and its charts.
    """
    from paperdesk.research.capacity import run_capacity  # with Plotly

    path = page_path(out) if out else None
    if "cash" in options:
        raise InputError("Capacity varies the cash itself. Give the amounts as capital=[1e6, 1e8].")
    if options.get("impact") is None:
        options["impact"] = CAPACITY_OPTIONS["impact"].default
    wanted = account_settings(strategy, data, settings, options, home)
    page = run_capacity(Workspace.at(home), wanted, _amounts(capital), jobs)
    if path:
        page.write(path)
    return page


def _amounts(capital: Any) -> list[float]:
    try:
        amounts = sorted(map(float, [capital] if isinstance(capital, str | float | int) else capital))
    except (TypeError, ValueError):
        amounts = [0]
    if not all(1 <= amount <= 1e13 for amount in amounts):
        raise InputError("Give the capital as amounts from 1 to 1e13, as in --capital 1e6,1e8.")
    return amounts
