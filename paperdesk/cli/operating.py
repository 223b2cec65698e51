"""`status`, `halt`, `resume`, `verify`, `backup`, and `account set`, `close` and `settle`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.live import ProfileOption, account_app
from paperdesk.cli.options import with_changeable_options
from paperdesk.cli.output import Format, FormatOption, note, print_lines, show

app = typer.Typer()

Account = Annotated[str, typer.Argument(help="The account.", show_default=False)]
AnyAccount = Annotated[str | None, typer.Argument(help="The account (default: all).", show_default=False)]


@app.command()
def status(account: AnyAccount = None, form: FormatOption = Format.table) -> None:
    """Show how each live account stands. Exits 1 when one needs a person."""
    table = paperdesk.status(account)
    if form is Format.table:
        show(table.drop(columns="trouble"), form)
        if troubles := [
            f"{own.account}: {own.trouble}" for own in table.dropna(subset="trouble").itertuples()
        ]:
            print_lines(["", *troubles])
    else:
        show(table, form)
    if table["needs_person"].any():
        raise typer.Exit(1)


@app.command()
def halt(
    account: AnyAccount = None,
    reason: Annotated[str, typer.Option(help="Shown by `status`.")] = "on request",
    form: FormatOption = Format.table,
) -> None:
    """Cancel open orders and place no more until `resume`. Positions stay, and days are still booked."""
    show(paperdesk.halt(account, reason=reason), form)


@app.command()
def resume(account: AnyAccount = None, form: FormatOption = Format.table) -> None:
    """Lift a halt. A decision that it stopped is made at the next close."""
    show(paperdesk.resume(account), form)


@app.command()
def verify(
    account: Account,
    accept_revisions: Annotated[
        bool, typer.Option("--accept-revisions", help="Exit 0 if only data revised afterwards differs.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Replay an account on the data as it was known each day, then on today's. Exits 1 where they differ."""
    causes = paperdesk.verify(account)
    known = causes["as_known"].any()
    if paperdesk.account(account).record.last_day is None:
        lines = [f"{account!r} has booked no day yet, so there is nothing to compare."]
    elif causes.empty:
        lines = [f"{account!r} and its replay are identical in forecasts, targets, orders and fills."]
    else:
        first = causes.iloc[0]
        lines = [f"{account!r} first differs from its replay on {first['date']:%F}: {first['cause']}."]
        if not known:
            lines.append("It does match the data as it was known each day, which --accept-revisions passes.")
    if form is Format.table:
        details = [f"{own.cause.capitalize()}: {own.detail}" for own in causes.itertuples()]
        print_lines([*lines, *details, *([" "] if details else [])])
        if details:
            show(causes[["cause", "date", "pnl_gap"]], form)
    else:
        show(causes, form)
        note(" ".join(lines))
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


@account_app.command("set")
@with_changeable_options
def set_(
    account: Account,
    first_day: Annotated[
        str | None,
        typer.Option("--from", "--start", metavar="YYYY-MM-DD", help="Default: the next day booked."),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="Restore a default, as in --unset max-order.")
    ] = None,
    profile: ProfileOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Change a live account's limits, costs or strategy settings from a day on."""
    given = {key: value for key, value in {**options, "profile": profile}.items() if value is not None}
    cleared = dict.fromkeys(key.lstrip("-").replace("-", "_") for key in unset or ())
    show(paperdesk.set_account(account, start=first_day, **cleared | given), form)


@account_app.command()
def close(account: Account, form: FormatOption = Format.table) -> None:
    """Close a live account's positions in the coming runs, then retire it. Its record stays."""
    show(paperdesk.close_account(account), form)


@account_app.command()
def settle(account: Account, form: FormatOption = Format.table) -> None:
    """Accept what Alpaca holds after a difference, and lift the halt."""
    show(paperdesk.settle_account(account), form)
    note("Settled. The next close books this, and trades to the target again.")
