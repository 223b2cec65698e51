"""`account create` and `run`."""

import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.options import DataOption, JobsOption, StrategyArgument, with_account_options
from paperdesk.cli.output import Format, FormatOption, note, show
from paperdesk.errors import InputError
from paperdesk.workspace import Workspace

app = typer.Typer()
account_app = typer.Typer(name="account", help="Create and manage accounts.", no_args_is_help=True)
app.add_typer(account_app)

ProfileOption = Annotated[
    str | None, typer.Option(help="At Alpaca, use the keys in APCA_API_KEY_ID_PROFILE and its secret.")
]


@account_app.command()
@with_account_options
def create(
    account: Annotated[str, typer.Argument(help="The new account's name.", show_default=False)],
    strategy: StrategyArgument,
    data: DataOption,
    profile: ProfileOption = None,
    jobs: JobsOption = None,
    **options: Any,
) -> None:
    """Open a live paper account. Without --start, its first day is the data's latest."""
    paperdesk.create_account(account, strategy, data, profile=profile, **options)
    note(f"Created {account!r}. `paperdesk run` trades it after each close.")


@app.command()
def run(
    once: Annotated[bool, typer.Option("--once", help="Process what is due, then exit.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Run once, hiding all after that day's close.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the orders that are due; book and send nothing.")
    ] = False,
    account: Annotated[str | None, typer.Option(help="In a single run: only this account.")] = None,
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Trade every live account after each close."""
    _start_logging(to_file=not dry_run)
    if dry_run:
        orders = paperdesk.dry_run(as_of, account=account, jobs=jobs)
        failed = orders["error"].notna()
        show(orders[~failed].drop(columns="error"), form)
        note("A dry run: nothing was booked or sent.")
        if failed.any():
            raise typer.Exit(1)
    elif once or as_of is not None:
        done = paperdesk.run_once(as_of, account=account, jobs=jobs)
        show(done.drop(columns=["error", "trouble"]) if form is Format.table else done, form)
        if done["error"].notna().any():
            raise typer.Exit(1)
    elif account is not None:
        raise InputError("The scheduler serves every account. Add --once to run one alone.")
    else:
        paperdesk.run(jobs=jobs)


def _start_logging(to_file: bool) -> None:
    from logging.handlers import RotatingFileHandler

    from loguru import logger

    class _Log(RotatingFileHandler):
        """On a full disk, loguru's own file would bury the real error under a traceback for each line."""

        def handleError(self, record: object) -> None:
            pass

        def close(self) -> None:
            with suppress(OSError):
                super().close()

    logger.remove()
    logger.add(sys.stderr, level="INFO", format=lambda _: "{time:YYYY-MM-DD HH:mm:ss} {level} {message}\n")
    if to_file:
        (folder := Workspace.at().logs).mkdir(parents=True, exist_ok=True)
        log = _Log(folder / "paperdesk.log", maxBytes=10_000_000, backupCount=10, encoding="utf-8")
        logger.add(log, format=lambda _: "{time} {level} {message}")
