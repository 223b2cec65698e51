"""`run`, `status`, `halt`, `resume`, `verify` and `backup`."""

import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import paperdesk
from paperdesk.cli.arguments import AccountArgument, AnyAccountArgument, JobsOption, account_names
from paperdesk.cli.output import Format, FormatOption, print_lines, show
from paperdesk.errors import InputError
from paperdesk.progress import say
from paperdesk.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


def _show_accounts(table: "pd.DataFrame", form: Format) -> None:
    """In a table, an account's trouble is too long for a cell, so it goes below."""
    if form is not Format.table:
        show(table, form)
        return
    from paperdesk.reports.display import HEADINGS

    none = "There is no live account to trade. `paperdesk account create` opens one."
    cells = table.drop(columns=["error", "trouble", "note"], errors="ignore")
    show(cells.rename(columns=HEADINGS), form, empty=none)
    said = table.set_index("account").filter(["trouble", "note"]).stack().dropna()
    if lines := [f"{account}: {text}" for account, text in said.droplevel(1).items()]:
        print_lines(["", *lines])


@app.command()
def run(
    once: Annotated[bool, typer.Option("--once", help="Process what is due, then exit.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Run once, hiding all after that day's close.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the orders that are due; book and send nothing.")
    ] = False,
    account: Annotated[
        str | None, typer.Option(help="In a single run: only this account.", autocompletion=account_names)
    ] = None,
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Trade every live account after each close."""

    start_logging(to_file=not dry_run)
    if dry_run:
        orders = paperdesk.dry_run(as_of, account=account, jobs=jobs)
        failed = orders["error"].notna()
        show(orders[~failed].drop(columns="error"), form, empty="No order is due.")
        say("A dry run: nothing was booked or sent.")
        if failed.any():
            raise typer.Exit(1)
    elif once or as_of is not None:
        done = paperdesk.run_once(as_of, account=account, jobs=jobs)
        _show_accounts(done, form)
        if done["error"].notna().any():
            raise typer.Exit(1)
    elif account is not None:
        raise InputError("The scheduler serves every account. Add --once to run one alone.")
    else:
        paperdesk.run(jobs=jobs)


@app.command()
def status(account: AnyAccountArgument = None, form: FormatOption = Format.table) -> None:
    """Show how each live account stands. Exits 1 if any needs your attention."""
    table = paperdesk.status(account)
    _show_accounts(table, form)
    if table["needs_person"].any():
        raise typer.Exit(1)


@app.command()
def halt(
    account: AnyAccountArgument = None,
    reason: Annotated[str, typer.Option(help="Shown by `status`.")] = "on request",
    form: FormatOption = Format.table,
) -> None:
    """Cancel open orders and place no more until `resume`. Positions stay, and days are still booked."""
    show(paperdesk.halt(account, reason=reason), form)


@app.command()
def resume(account: AnyAccountArgument = None, form: FormatOption = Format.table) -> None:
    """Lift a halt. A decision that it stopped is made at the next close."""
    show(paperdesk.resume(account), form)


@app.command()
def verify(
    account: AccountArgument,
    accept_revisions: Annotated[
        bool, typer.Option("--accept-revisions", help="Exit 0 if only data revised afterwards differs.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Replay an account on the data as it was known each day, then on today's. Exits 1 where they differ."""
    causes = paperdesk.verify(account)
    known, as_booked = causes["as_known"].any(), causes.attrs["as_booked"]
    if paperdesk.account(account).record.last_day is None:
        lines = [f"{account!r} has booked no day yet, so there is nothing to compare."]
    elif causes.empty and as_booked:
        lines = [f"{account!r} agrees with its replay."]
    elif causes.empty:
        lines = [f"{account!r} and its replay are identical in forecasts, targets, orders and fills."]
    else:
        first = causes.iloc[0]
        lines = [f"{account!r} first differs from its replay on {first['date']:%F}: {first['cause']}."]
        if not known:
            lines.append("It does match the data as it was known each day, which --accept-revisions passes.")
    lines += filter(None, [as_booked])
    if form is Format.table:
        details = [f"{row.cause.capitalize()}: {row.detail}" for row in causes.itertuples()]
        print_lines([*lines, *details, *([" "] if details else [])])
        if details:
            show(causes[["cause", "date", "pnl_gap"]], form)
    else:
        show(causes, form)
        say(" ".join(lines))
    if known or (len(causes) and not accept_revisions):
        raise typer.Exit(1)


@app.command()
def backup(
    out: Annotated[
        Path | None, typer.Option(help="A new folder (default: under the workspace's backups).")
    ] = None,
) -> None:
    """Copy the workspace, safely even while it runs. Prints the copy's folder."""
    print_lines([str(paperdesk.backup(out))])


class _Log(RotatingFileHandler):
    """On a full disk, loguru's own file would bury the real error under a traceback for each line."""

    def handleError(self, record: object) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def start_logging(to_file: bool) -> None:
    from loguru import logger

    logger.remove()
    logger.add(sys.stderr, level="INFO", format=lambda _: "{time:YYYY-MM-DD HH:mm:ss} {level} {message}\n")
    if to_file:
        (folder := Workspace.at().logs).mkdir(parents=True, exist_ok=True)
        log = _Log(folder / "paperdesk.log", maxBytes=10_000_000, backupCount=10, encoding="utf-8")
        logger.add(log, format=lambda _: "{time} {level} {message}")
