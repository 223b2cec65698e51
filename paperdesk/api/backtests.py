"""Replaying history into an account."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from paperdesk import isolation, watchdog
from paperdesk.api.options import DataLike, Settings, StrategyLike, account_settings, with_options
from paperdesk.engine.options import BACKTEST_OPTIONS, TIME_LIMITS, TimedBacktestOptions
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.reports.caveats import account_caveats
from paperdesk.scheduler.replay import run_backtest
from paperdesk.signals.workers import current_cluster
from paperdesk.store.accounts import AccountRecord
from paperdesk.workspace import Home, Workspace


@with_options(BACKTEST_OPTIONS | TIME_LIMITS)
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
    **options: Unpack[TimedBacktestOptions],
) -> Account:
    """Backtest a strategy, save the result as a new account and return that `Account`.

    The strategy runs in your own process, so you can use a debugger, and no time limit applies. If you pass
    `time_limit` or `training_limit`, it runs in a worker process under both limits.

    >>> paperdesk.backtest("reversal", "us", settings={"top": 2}, start="2022", cost="5bps").summary()

    Parameters
    ----------
    name
        The new account's name. Without one, backtests are named backtest-1, backtest-2 and so on.
    replace
        Overwrite an existing backtest of that name.
    quiet
        Do not print warnings about the result. They are still in the account's `warnings`.
    """
    workspace = Workspace.at(home)
    others: dict[str, Any] = dict(options)
    limits = {limit: value for limit in TIME_LIMITS if (value := others.pop(limit, None)) is not None}
    if limits and current_cluster.get():
        raise InputError("A time limit cannot stop work on a cluster. Leave out one or the other.")
    limited = AccountSettings.of({**limits, "strategy": "", "data": ""})
    wanted = account_settings(strategy, data, settings, others, workspace)
    run = partial(
        _within, limited, partial(run_backtest, workspace, name, wanted, replace=replace, jobs=jobs)
    )
    name = (isolation.apart(run, *wanted.class_references) if limits else run()).name
    account = Account(name, workspace)
    if not quiet:
        with account.read() as rows:
            for warning in account_caveats(rows).values():
                say(f"{name}: {warning}")
    return account


def _within(limits: AccountSettings, run: Callable[[], AccountRecord]) -> AccountRecord:
    watchdog.set_limits(limits.time_limit, limits.training_limit)
    return run()
