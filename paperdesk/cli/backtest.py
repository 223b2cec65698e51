"""`backtest`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import ClusterOption, DataOption, JobsOption, StrategyArgument
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, show_summary
from paperdesk.cli.workers import isolated, names_users_code
from paperdesk.engine.options import BACKTEST_OPTIONS, TIME_LIMITS

app = typer.Typer()


def _needs_worker(given: Mapping[str, Any]) -> bool:
    return bool(names_users_code(given) or given.keys() & TIME_LIMITS) and not given["cluster"]


@app.command()
@with_options(BACKTEST_OPTIONS | TIME_LIMITS)
@isolated(when=_needs_worker)
def backtest(
    strategy: StrategyArgument,
    data: DataOption,
    name: Annotated[
        str | None, typer.Option(help="The new account's name (default: backtest-1 and so on).")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a backtest of that name.")] = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Replay history through a strategy, into a new account."""
    quiet = form is Format.table  # whose heading has the warnings
    account = paperdesk.backtest(strategy, data, name, quiet=quiet, replace=replace, jobs=jobs, **options)
    show_summary(account.headline(), form)
