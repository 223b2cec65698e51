"""Replaying history into an account."""

from itertools import count
from typing import Unpack

from paperdesk.api.options import DataLike, Settings, StrategyLike, account_settings, with_options
from paperdesk.engine.options import BACKTEST_OPTIONS, BacktestOptions
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.reports.caveats import account_caveats
from paperdesk.scheduler.replay import run_backtest
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Home, Workspace


@with_options(BACKTEST_OPTIONS)
def backtest(
    strategy: StrategyLike,
    data: DataLike,
    name: str | None = None,
    *,
    settings: Settings = None,
    replace: bool = False,
    quiet: bool = False,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[BacktestOptions],
) -> Account:
    """Replay history through a strategy, into a new account.

    >>> paperdesk.backtest("reversal", "us", settings={"top": 2}, start="2022", cost="5bps").summary()

    Parameters
    ----------
    name
        The new account's name. By default backtest-1, backtest-2 and so on.
    replace
        Overwrite a backtest of that name.
    quiet
        Do not print what qualifies the result. The account's `warnings` hold it either way.
    """
    workspace = Workspace.at(home)
    wanted = account_settings(strategy, data, settings, options, workspace)
    name = _free_name(workspace) if name is None else name
    run_backtest(workspace, name, wanted, replace=replace, jobs=jobs)
    account = Account(name, workspace)
    if not quiet:
        with account.read() as rows:
            for warning in account_caveats(rows).values():
                say(f"{name}: {warning}")
    return account


def _free_name(workspace: Workspace) -> str:
    with Ledger.open(workspace) as ledger:
        taken = {account.name for account in all_accounts(ledger)}
    return next(name for number in count(1) if (name := f"backtest-{number}") not in taken)
