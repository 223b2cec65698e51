"""`backtest`."""

from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.cluster import ClusterOption
from paperdesk.cli.inspecting import show_summary
from paperdesk.cli.options import DataOption, JobsOption, StrategyArgument, with_account_options
from paperdesk.cli.output import Format, FormatOption

app = typer.Typer()


@app.command()
@with_account_options
def backtest(
    strategy: StrategyArgument,
    data: DataOption,
    name: Annotated[str, typer.Option(help="The new account's name.", show_default=False)],
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a backtest of that name.")] = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Replay history through a strategy, into a new account."""
    account = paperdesk.backtest(strategy, data, name, replace=replace, jobs=jobs, **options)
    show_summary(account.headline(), form)
