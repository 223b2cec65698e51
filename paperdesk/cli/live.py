"""`account create` and `run`."""

import sys
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.options import DataOption, JobsOption, StrategyArgument, with_account_options
from paperdesk.cli.output import Format, FormatOption, note, show
from paperdesk.workspace import Workspace

app = typer.Typer()
account_app = typer.Typer(name="account", help="Create and manage accounts.", no_args_is_help=True)
app.add_typer(account_app)


@account_app.command()
@with_account_options
def create(
    account: Annotated[str, typer.Argument(help="The new account's name.", show_default=False)],
    strategy: StrategyArgument,
    data: DataOption,
    jobs: JobsOption = None,
    **options: Any,
) -> None:
    """Open a live paper account. Without --start, it first decides on the data's latest day."""
    paperdesk.create_account(account, strategy, data, **options)
    note(f"Created {account!r}. `paperdesk run` trades it after each close.")


@app.command()
def run(
    once: Annotated[bool, typer.Option("--once", help="Process what is due, then exit.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Run once, hiding all after that day's close.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="With --once or --as-of: only this account.")] = None,
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Trade every live account after each close."""
    _start_logging()
    if not once and as_of is None:
        paperdesk.run(jobs=jobs)
        return
    done = paperdesk.run_once(as_of, account=account, jobs=jobs)
    show(done, form)
    if done["error"].notna().any():
        raise typer.Exit(1)


def _start_logging() -> None:
    from loguru import logger

    logger.remove()
    logger.add(sys.stderr, level="INFO", format=lambda _: "{time:YYYY-MM-DD HH:mm:ss} {level} {message}\n")
    # `diagnose` would print the values of variables, keys among them.
    logger.add(Workspace.at().logs / "paperdesk.log", rotation="10 MB", retention=10, diagnose=False)
