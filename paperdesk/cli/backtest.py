"""`backtest`."""

from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import ClusterOption, DataOption, JobsOption, StrategyArgument
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, show_summary
from paperdesk.engine.options import BACKTEST_OPTIONS

app = typer.Typer()


@app.command()
@with_options(BACKTEST_OPTIONS)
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
    account = paperdesk.backtest(strategy, data, name, replace=replace, quiet=quiet, jobs=jobs, **options)
    show_summary(account.headline(), form)
