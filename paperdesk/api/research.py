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
    """Test a strategy for look-ahead, in its training as well as its decisions.

    The strategy is rerun with later data removed, and again with it scrambled. Earlier decisions must not
    change. The result has `passed`, a table of `checks`, and the `faults` among those checks.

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
    """Show how much of a strategy's return survives realistic membership, fills and costs.

    The ladder starts from a paper's conventions, and changes one assumption at each step. The result's table
    "ladder" has one row for each step.

    >>> paperdesk.ladder("reversal", "us", recent=1).tables["ladder"]

    Parameters
    ----------
    recent
        The last step measures only this many of the latest years.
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
    """Backtest many combinations of settings, and judge whether the best is better than luck.

    The result has the `trials` with the best first, a `verdict` on the winner, each trial's daily `returns`,
    and `notes` that qualify the verdict.

    >>> paperdesk.sweep("reversal", "us", {"top": [1, 2], "cost": ["0", "5bps"]}).trials

    Parameters
    ----------
    grid
        The values to try, by setting or option: a list, or text such as '5,10' or '1:20'.
    random
        Try this many combinations, drawn at random, instead of all of them.
    seeds
        How many seeds to run each combination with.
    benchmark
        The symbol that the trials must beat. By default they must beat cash.
    """
    base = account_settings(strategy, data, settings, options, home)
    return run_sweep(Workspace.at(home), base, grid or {}, random, seeds, benchmark, jobs)


@documented
def expand(trial: int, name: str, *, jobs: int | None = None, home: Home = None) -> Account:
    """Replay one trial of a sweep as a full account, on the version of the data that the trial used.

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
            f"The code or files of trial {trial} have changed since it ran, or Paperdesk was upgraded. "
            "Run the sweep again."
        )
    run_backtest(workspace, name, settings, jobs=jobs, market=market)
    return Account(name, workspace)
