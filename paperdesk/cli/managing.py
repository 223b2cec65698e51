"""`account rename`, `account export` and `account delete`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.inspecting import AccountArgument
from paperdesk.cli.live import account_app
from paperdesk.cli.output import Format, FormatOption, note, show

app = typer.Typer()  # its commands all belong to the `account` group


@account_app.command()
def rename(account: AccountArgument, new_name: Annotated[str, typer.Argument(show_default=False)]) -> None:
    """Give an account another name."""
    paperdesk.rename_account(account, new_name)
    note(f"Renamed {account!r} to {new_name!r}.")


@account_app.command()
def export(
    account: AccountArgument,
    out: Annotated[Path, typer.Option(help="A new folder, for CSV, or FILE.xlsx.", show_default=False)],
    form: FormatOption = Format.table,
) -> None:
    """Write an account's summary, settings, days, fills, orders and positions."""
    show(paperdesk.export_account(account, out), form)


@account_app.command()
def delete(
    account: AccountArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Delete a live account without asking.")] = False,
) -> None:
    """Delete an account and all its rows. Its data and models stay."""
    if not yes and sys.stdin.isatty() and paperdesk.account(account).record.kind == "live":
        question = f"{account!r} is a live account, whose record cannot be made again. Delete it?"
        yes = typer.confirm(question, abort=True, err=True)
    paperdesk.delete_account(account, confirm=yes)
    note(f"Deleted {account!r}.")
