"""`backtest`."""

from functools import partial
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import ClusterOption, DataOption, JobsOption, StrategyArgument
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, show_summary
from paperdesk.cli.tracebacks import blaming_users_code
from paperdesk.engine.options import BACKTEST_OPTIONS, TIME_LIMITS
from paperdesk.strategies.registry import BUILT_IN

app = typer.Typer()


@app.command()
@with_options(BACKTEST_OPTIONS | TIME_LIMITS)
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
    run = partial(_backtest, strategy, data, name, form, replace=replace, jobs=jobs, **options)
    users_code = strategy not in BUILT_IN or ":" in options.get("broker", "") or ".py" in str(options)
    if (users_code or options.keys() & TIME_LIMITS) and not cluster:
        from paperdesk.isolation import apart

        apart(run)  # the whole command, so that this process need not load what the worker does
    else:
        run()


def _backtest(strategy: str, data: str, name: str | None, form: Format, **options: Any) -> None:
    quiet = form is Format.table  # whose heading has the warnings
    with blaming_users_code():
        account = paperdesk.backtest(strategy, data, name, quiet=quiet, **options)
    show_summary(account.headline(), form)
