"""`paperdesk account`: create, set, update, deposit, withdraw, close, settle, rename, export and delete."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import AccountArgument, DataOption, StrategyArgument
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, show
from paperdesk.cli.results import accounts
from paperdesk.cli.workers import isolated, names_users_code
from paperdesk.engine.options import OPTIONS, SET_OPTIONS
from paperdesk.errors import unknown_name
from paperdesk.progress import say

app = typer.Typer(name="account", help="Create and manage accounts.", no_args_is_help=True)
Amount = Annotated[float, typer.Argument(help="A positive sum of money.", show_default=False)]
_SIGNED = {"ignore_unknown_options": True}  # so that -500 is refused as an amount, and not as an option

app.command("list", hidden=True)(accounts)  # as `data list` leads one to expect


@app.command()
@with_options(OPTIONS)
@isolated(when=names_users_code)
def create(
    account: Annotated[str, typer.Argument(help="The new account's name.", show_default=False)],
    strategy: StrategyArgument,
    data: DataOption,
    jobs: Annotated[int | None, typer.Option(hidden=True)] = None,  # so that a backtest's --config serves
    **options: Any,
) -> None:
    """Open a live paper account. Without --start, its first day is the data's latest."""
    opened = paperdesk.create_account(account, strategy, data, **options).record.settings
    say(f"Created {account!r}, from {opened['start']}. `paperdesk run` trades it after each close.")
    settings = opened["settings"]
    sleeves = {
        f"Sleeve {key.partition('.')[0]!r}": settings[key] for key in settings if key.endswith(".schedule")
    }
    for subject, schedule in (sleeves or {"It": settings["schedule"]}).items():
        if schedule != "daily" and not opened["decide_now"]:
            say(
                f"{subject} decides {schedule}, so it may wait in cash. Created with --decide-now, "
                "it would not."
            )


@app.command("set")
@with_options(SET_OPTIONS)
@isolated()
def set_(
    account: AccountArgument,
    first_day: Annotated[
        str | None,
        typer.Option("--from", "--start", metavar="YYYY-MM-DD", help="Default: the next day booked."),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="Restore a default, as in --unset max-order.")
    ] = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Change a live account's limits, costs or strategy settings from a day on."""
    names = [name.lstrip("-").replace("-", "_") for name in unset or ()]
    if unknown := [name for name in names if name not in SET_OPTIONS]:
        raise unknown_name("option to unset", unknown[0], SET_OPTIONS, "Change a setting with --set.")
    defaults = {name: OPTIONS[name].default for name in names}
    show(paperdesk.set_account(account, start=first_day, **defaults | options), form)


@app.command()
@with_options({})
@isolated()
def update(
    account: AccountArgument,
    strategy: Annotated[
        str | None, typer.Argument(help="FILE.py or FILE.py:Class, if it has moved.", show_default=False)
    ] = None,
    broker: Annotated[str | None, typer.Option(help="Your adapter's file, if it has moved.")] = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Switch a live account to the current version of your code, from the next day that is booked."""
    changed = paperdesk.update_account(account, strategy, broker=broker, **options)
    if changed.empty:
        say(f"{account!r} runs that code already.")
        return
    table = changed.rename_axis("file or setting").reset_index(name="new stored copy or value")
    show(table if form is Format.table else changed, form)
    say(
        f"{account!r} runs this code from the next day booked. If its model has changed, it is refitted then."
    )


@app.command(context_settings=_SIGNED)
def deposit(account: AccountArgument, amount: Amount, form: FormatOption = Format.table) -> None:
    """Add cash to a live account. It is never counted as PnL."""
    show(paperdesk.deposit(account, amount), form)
    say("The next day booked takes it in at the close, and invests it.")


@app.command(context_settings=_SIGNED)
def withdraw(account: AccountArgument, amount: Amount, form: FormatOption = Format.table) -> None:
    """Take cash from a live account, which sells first if it must. It is never counted as PnL."""
    show(paperdesk.withdraw(account, amount), form)
    say("The next day booked pays it at the close. What it cannot spare then waits until it has sold enough.")


@app.command()
def close(account: AccountArgument, form: FormatOption = Format.table) -> None:
    """Close a live account's positions in the coming runs, then retire it. Its record stays."""
    show(paperdesk.close_account(account), form)


@app.command()
def settle(account: AccountArgument, form: FormatOption = Format.table) -> None:
    """Adopt an outside broker's positions after a mismatch, and lift the halt."""
    show(paperdesk.settle_account(account), form)
    say("Settled. The next close books this, and trades to the target again.")


@app.command()
def rename(account: AccountArgument, new_name: Annotated[str, typer.Argument(show_default=False)]) -> None:
    """Give an account another name."""
    paperdesk.rename_account(account, new_name)
    say(f"Renamed {account!r} to {new_name!r}.")


@app.command()
def export(
    account: AccountArgument,
    out: Annotated[Path, typer.Option(help="A new folder, for CSV, or FILE.xlsx.", show_default=False)],
    form: FormatOption = Format.table,
) -> None:
    """Write an account's summary, settings, days, fills, orders and positions."""
    show(paperdesk.export_account(account, out), form)


@app.command()
def delete(
    account: AccountArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Delete a live account without asking.")] = False,
) -> None:
    """Delete an account and all its rows. Its data and models stay."""
    if not yes and sys.stdin.isatty() and paperdesk.account(account).record.kind == "live":
        question = f"{account!r} is a live account, whose record cannot be made again. Delete it?"
        yes = typer.confirm(question, abort=True, err=True)
    paperdesk.delete_account(account, confirm=yes)
    say(f"Deleted {account!r}.")
