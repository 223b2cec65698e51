"""The audit, the ladder and sweeps. `options` are `backtest`'s."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paperdesk.api.backtests import StrategyLike, account_settings
from paperdesk.data.dataset import DataSet
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.research.sweep import Grid
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import run_backtest
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import stored_trial
from paperdesk.workspace import Home, Workspace

if TYPE_CHECKING:
    from paperdesk.reports.pages.document import Document
    from paperdesk.research.audit import Audit
    from paperdesk.research.sweep import Sweep

Settings = Mapping[str, Any] | None


def audit(
    strategy: StrategyLike,
    data: str,
    *,
    settings: Settings = None,
    cuts: int = 3,
    jobs: int | None = None,
    home: Home = None,
    **options: Any,
) -> "Audit":
    """Refit with the future removed, and with it scrambled, and require the same decisions."""
    from paperdesk.research.audit import run_audit

    return run_audit(Workspace.at(home), account_settings(strategy, data, settings, options), cuts, jobs)


def ladder(
    strategy: StrategyLike,
    data: str,
    *,
    settings: Settings = None,
    recent: int = 5,
    out: str | Path | None = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Any,
) -> "Document":
    """The result's `tables["ladder"]` has a row a step. `out` is an HTML file for the table and the chart."""
    from paperdesk.research.ladder import DEFAULT_SLIPPAGE, run_ladder

    if options.get("slippage") is None:
        options["slippage"] = DEFAULT_SLIPPAGE
    page = run_ladder(Workspace.at(home), account_settings(strategy, data, settings, options), recent, jobs)
    if out:
        page.write(Path(out).expanduser())
    return page


def sweep(
    strategy: StrategyLike,
    data: str,
    grid: Grid | None = None,
    *,
    random: int | None = None,
    seeds: int = 1,
    benchmark: str | None = None,
    settings: Settings = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Any,
) -> "Sweep":
    """Try every combination of the grid, or `random` of them, with each of `seeds` seeds."""
    from paperdesk.research.sweep import run_sweep

    base = account_settings(strategy, data, settings, options)
    return run_sweep(Workspace.at(home), base, grid or {}, random, seeds, benchmark, jobs)


def expand(trial: int, name: str, *, jobs: int | None = None, home: Home = None) -> Account:
    """Replay a sweep's trial, on the data that it saw, into a full account."""
    workspace = Workspace.at(home)
    with Ledger.open(workspace) as ledger:
        stored, version, identity = stored_trial(ledger, int(trial))
    settings = AccountSettings.of(stored)
    market = Market(DataSet(workspace, settings.data).version(version))
    plan = Plan.new(settings, workspace, market)
    # The stored start may be one that the trial found for itself.
    if identity and identity not in (plan.identity(), plan.with_settings(start=None).identity()):
        raise InputError(
            f"The code or files of trial {trial} have changed since it ran. Run the sweep again."
        )
    run_backtest(workspace, name, settings, jobs=jobs, market=market)
    return Account(name, workspace)
