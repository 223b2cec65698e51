"""`backtest`."""

from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import ClusterOption, DataOption, JobsOption, NewNameOption, StrategyArgument
from paperdesk.cli.options import with_account_options
from paperdesk.cli.output import Format, FormatOption, show_summary

app = typer.Typer()


@app.command()
@with_account_options
def backtest(
    strategy: StrategyArgument,
    data: DataOption,
    name: NewNameOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a backtest of that name.")] = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Replay history through a strategy, into a new account."""
    account = paperdesk.backtest(strategy, data, name, replace=replace, jobs=jobs, **options)
    show_summary(account.headline(), form)
