"""The audit, the ladder and sweeps."""

from pathlib import Path
from typing import Unpack

from paperdesk.api.options import DataLike, Settings, StrategyLike, account_settings, with_options
from paperdesk.data.dataset import DataSet
from paperdesk.docstrings import documented
from paperdesk.engine.options import BACKTEST_OPTIONS, LADDER_OPTIONS, BacktestOptions
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.pages.document import Document, page_path
from paperdesk.research.audit.checks import Audit, run_audit
from paperdesk.research.sweep import Grid, Sweep, run_sweep
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import run_backtest
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import stored_trial
from paperdesk.workspace import Home, Workspace


@with_options(BACKTEST_OPTIONS)
def audit(
    strategy: StrategyLike,
    data: DataLike,
    *,
    settings: Settings = None,
    cuts: int = 3,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[BacktestOptions],
) -> Audit:
    """Look for look-ahead: refit with the future removed, then scrambled, and require the same decisions.

    >>> paperdesk.audit("reversal", "us", start="2022", cuts=1).passed

    Parameters
    ----------
    cuts
        How many dates to cut the data at.
    """
    return run_audit(
        Workspace.at(home), account_settings(strategy, data, settings, options, home), cuts, jobs
    )


@with_options(LADDER_OPTIONS)
def ladder(
    strategy: StrategyLike,
    data: DataLike,
    *,
    settings: Settings = None,
    recent: int = 5,
    out: str | Path | None = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[BacktestOptions],
) -> Document:
    """Walk from a paper's conventions to a tradable account. The result's table has a row a step.

    >>> paperdesk.ladder("reversal", "us", recent=1).tables["ladder"]

    Parameters
    ----------
    recent
        Years in the last step.
    out
        An HTML file to write, with the table and its chart.
    """
    from paperdesk.research.ladder import run_ladder  # with Plotly

    path = page_path(out) if out else None
    if options.get("slippage") is None:
        options["slippage"] = LADDER_OPTIONS["slippage"].default
    page = run_ladder(
        Workspace.at(home), account_settings(strategy, data, settings, options, home), recent, jobs
    )
    if path:
        page.write(path)
    return page


@with_options(BACKTEST_OPTIONS)
def sweep(
    strategy: StrategyLike,
    data: DataLike,
    grid: Grid | None = None,
    *,
    random: int | None = None,
    seeds: int = 1,
    benchmark: str | None = None,
    settings: Settings = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[BacktestOptions],
) -> Sweep:
    """Search settings and seeds. The result has the `trials`, best first, and a `verdict` on the winner.

    >>> paperdesk.sweep("reversal", "us", {"top": [1, 2], "cost": ["0", "5bps"]}).trials

    Parameters
    ----------
    grid
        The values to try, by setting or option: a list, or text such as '5,10' or '1:20'.
    random
        Draw so many combinations, instead of trying all.
    seeds
        How many seeds to run each combination with.
    benchmark
        A symbol to beat. By default cash.
    """
    base = account_settings(strategy, data, settings, options, home)
    return run_sweep(Workspace.at(home), base, grid or {}, random, seeds, benchmark, jobs)


@documented
def expand(trial: int, name: str, *, jobs: int | None = None, home: Home = None) -> Account:
    """Replay a sweep's trial, on the data that it saw, into a full account.

    >>> paperdesk.expand(1, "winner")

    Parameters
    ----------
    trial
        The trial's number, as in the sweep's `trials`.
    name
        The new account's name.
    """
    workspace = Workspace.at(home)
    with Ledger.open(workspace) as ledger:
        stored, version, identity = stored_trial(ledger, int(trial))
    settings = AccountSettings.of(stored)
    market = Market(DataSet(workspace, settings.data).version(version), None, settings.trust_bars)
    plan = Plan.new(settings, workspace, market)
    # The stored start may be one that the trial found for itself.
    if identity and identity not in (plan.identity(), plan.with_settings(start=None).identity()):
        raise InputError(
            f"The code or files of trial {trial} have changed since it ran. Run the sweep again."
        )
    run_backtest(workspace, name, settings, jobs=jobs, market=market)
    return Account(name, workspace)
