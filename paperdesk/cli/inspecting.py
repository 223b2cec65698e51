"""`pnl`, `fills`, `orders`, `positions`, `accounts` and `models`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import paperdesk
from paperdesk.cli.output import Format, FormatOption, aligned, note, print_lines, show, side_by_side
from paperdesk.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


class By(StrEnum):
    day = "day"
    month = "month"
    year = "year"
    symbol = "symbol"
    sector = "sector"
    side = "side"


AccountArgument = Annotated[str, typer.Argument(help="The account's name.", show_default=False)]
StartOption = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day.")]
EndOption = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day.")]
SymbolOption = Annotated[str | None, typer.Option(help="Only this symbol.")]


def note_warnings(*names: str) -> None:
    """Rows have no place for a warning, so it goes beside them."""
    for name in names:
        for warning in paperdesk.account(name).warnings:
            note(f"{name}: {warning}")


def show_summary(summary: "pd.Series", form: Format, chart: Sequence[str] = ()) -> None:
    from paperdesk.reports.display import heading, sections

    if form is not Format.table:
        show(summary, form)
        return
    columns: list[list[str]] = [[], []]
    for side in (0, 1):
        own = list(sections(summary).items())[side::2]
        lines = iter(aligned([row for _, rows in own for row in rows], [False, True]))
        for title, rows in own:
            columns[side] += ["", title, *(f"  {next(lines)}" for _ in rows)]
    print_lines([*heading(summary), *(["", *chart] if chart else []), *side_by_side(*columns)])


@app.command()
def pnl(
    account: Annotated[str | None, typer.Argument(help="The account's name.", show_default=False)] = None,
    by: Annotated[By | None, typer.Option(help="Break the PnL down.")] = None,
    start: StartOption = None,
    end: EndOption = None,
    all_live: Annotated[bool, typer.Option("--all", help="All live accounts together.")] = False,
    benchmark: Annotated[
        str | None, typer.Option(help="A symbol, market or equal-weight (default: SPY, else market).")
    ] = None,
    factors: Annotated[
        bool, typer.Option("--factors", help="Fama-French loadings with their errors, instead.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Show an account's profit and loss: a summary, or a breakdown."""
    from paperdesk.reports.display import PERCENT, chart

    if sum(map(bool, (by, benchmark, factors))) > 1:
        raise InputError("Give only one of --by, --benchmark and --factors.")
    chosen: dict[str, Any] = {"account": account, "start": start, "end": end, "all_live": all_live}
    if by or factors:
        show(paperdesk.pnl(by=by.value, **chosen) if by else paperdesk.factors(**chosen), form, PERCENT)
        note_warnings(*([account] if account else paperdesk.accounts().query("kind == 'live'")["name"]))
        return
    summary = paperdesk.pnl(benchmark=benchmark, **chosen)
    days = paperdesk.pnl(by="day", **chosen) if form is Format.table else None
    show_summary(summary, form, [] if days is None else chart(days.set_index("date")["equity"]))


@app.command()
def fills(
    account: AccountArgument,
    symbol: SymbolOption = None,
    start: StartOption = None,
    end: EndOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's fills. A sale's quantity is negative."""
    show(paperdesk.fills(account, symbol=symbol, start=start, end=end), form)
    note_warnings(account)


@app.command()
def orders(
    account: AccountArgument,
    symbol: SymbolOption = None,
    status: Annotated[str | None, typer.Option(help="Only this status, such as open or rejected.")] = None,
    start: StartOption = None,
    end: EndOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's orders, with how each ended and why."""
    show(paperdesk.orders(account, symbol=symbol, status=status, start=start, end=end), form)
    note_warnings(account)


@app.command()
def positions(
    account: AccountArgument,
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="At that day's close (default: the last).")
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="At every close until then.")] = False,
    symbol: SymbolOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's holdings."""
    held = paperdesk.positions(account, date=date, history=history, symbol=symbol)
    show(held, form, ["weight", "target_weight"])
    note_warnings(account)


@app.command()
def accounts(form: FormatOption = Format.table) -> None:
    """List the backtests and the live accounts."""
    show(paperdesk.accounts(), form, ["total_return"])


@app.command()
def models(
    account: Annotated[str | None, typer.Argument(help="Only this account's.", show_default=False)] = None,
    form: FormatOption = Format.table,
) -> None:
    """List the models that accounts have traded with."""
    listed = paperdesk.models(account)
    show(listed.drop(columns=["settings", "details"]) if form is Format.table else listed, form)
