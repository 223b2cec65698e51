"""The commands that read an account's results."""

from enum import StrEnum
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import (
    AccountArgument,
    AnyAccountArgument,
    BenchmarkOption,
    CloseOption,
    EndOption,
    StartOption,
    account_names,
)
from paperdesk.cli.output import Format, FormatOption, aligned, print_lines, show, show_summary
from paperdesk.errors import InputError, unknown_name
from paperdesk.progress import say

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
_WIDTH = 100


class By(StrEnum):
    day = "day"
    month = "month"
    year = "year"
    symbol = "symbol"
    sector = "sector"
    side = "side"
    factor = "factor"
    strategy = "strategy"


SymbolOption = Annotated[str | None, typer.Option(help="Only this symbol.")]


def _note_warnings(*names: str, start: str | None = None, end: str | None = None) -> None:
    """Rows have no place for a warning, so it goes beside them."""
    for name in names:
        for warning in paperdesk.account(name).between(start, end).warnings:
            say(f"{name}: {warning}")


def _for_people(listed: "pd.DataFrame", form: Format) -> "pd.DataFrame":
    """A table gives units in its headings, and leaves `security` out where it only repeats `symbol`."""
    from paperdesk.reports.display import HEADINGS

    if form is not Format.table:
        return listed
    if "security" in listed and listed["security"].tolist() == listed["symbol"].tolist():
        listed = listed.drop(columns="security")
    return listed.rename(columns=HEADINGS)


def _show_trades(listed: "pd.DataFrame", form: Format, account: str, symbol: str | None) -> None:
    show(_for_people(listed, form), form, ["return"])
    if symbol and listed.empty:
        from paperdesk.market.symbols import canonical

        with paperdesk.account(account).read() as rows:
            known = rows.securities()
        if canonical(symbol) not in {*known.index, *known["symbol"]}:
            say(str(unknown_name(f"symbol in {account!r}", symbol, known["symbol"])))
    _note_warnings(account)


@app.command()
def pnl(
    account: Annotated[str | None, typer.Argument(help="The account.", autocompletion=account_names)] = None,
    by: Annotated[By | None, typer.Option(help="Break the PnL down.")] = None,
    start: StartOption = None,
    end: EndOption = None,
    all_live: Annotated[bool, typer.Option("--all", help="All live accounts together.")] = False,
    benchmark: BenchmarkOption = None,
    factors: Annotated[
        bool, typer.Option("--factors", help="Fama-French loadings with their errors, instead.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Show an account's profit and loss: a summary, or a breakdown."""
    from paperdesk.reports.display import PERCENT

    if sum(map(bool, (by, benchmark, factors))) > 1:
        raise InputError("Give only one of --by, --benchmark and --factors.")
    chosen: dict[str, Any] = {"account": account, "start": start, "end": end, "all_live": all_live}
    if by or factors:
        show(paperdesk.pnl(by=by.value, **chosen) if by else paperdesk.factors(**chosen), form, PERCENT)
        _note_warnings(
            *([account] if account else paperdesk.accounts().query("kind == 'live'")["name"]),
            start=start,
            end=end,
        )
        return
    summary = paperdesk.pnl(benchmark=benchmark, **chosen)
    show_summary(summary, form, summary.attrs["chart"])


@app.command()
def fills(
    account: AccountArgument,
    symbol: SymbolOption = None,
    start: StartOption = None,
    end: EndOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's fills. A sale's quantity is negative."""
    listed = paperdesk.fills(account, symbol=symbol, start=start, end=end, last=form.most_rows)
    _show_trades(listed, form, account, symbol)


@app.command()
def trades(
    account: AccountArgument,
    symbol: SymbolOption = None,
    start: StartOption = None,
    end: EndOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's round trips, open ones included, each with its net PnL."""
    listed = paperdesk.trades(account, symbol=symbol, start=start, end=end, last=form.most_rows)
    if form is Format.table:  # the parts of the PnL would not fit a terminal
        listed = listed.loc[:, :"return"]
    _show_trades(listed, form, account, symbol)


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
    listed = paperdesk.orders(
        account, symbol=symbol, status=status, start=start, end=end, last=form.most_rows
    )
    _show_trades(listed, form, account, symbol)


@app.command()
def positions(
    account: AccountArgument,
    date: CloseOption = None,
    history: Annotated[bool, typer.Option("--history", help="At every close until then.")] = False,
    symbol: SymbolOption = None,
    form: FormatOption = Format.table,
) -> None:
    """List an account's holdings."""
    held = paperdesk.positions(account, date=date, history=history, symbol=symbol)
    show(_for_people(held, form), form, ["weight", "target_weight"], "The account holds nothing.")
    _note_warnings(account)


@app.command()
def accounts(form: FormatOption = Format.table) -> None:
    """List the backtests and the live accounts."""
    show(
        paperdesk.accounts(),
        form,
        ["total_return"],
        "There is no account yet. `paperdesk backtest` or `paperdesk demo` makes one.",
    )


@app.command()
def models(
    account: AnyAccountArgument = None,
    form: FormatOption = Format.table,
) -> None:
    """List the models that accounts have traded with."""
    listed = paperdesk.models(account)
    show(listed.drop(columns=["settings", "details"]) if form is Format.table else listed, form)


@app.command()
def why(
    account: AccountArgument,
    symbol: Annotated[str, typer.Argument(show_default=False)],
    date: Annotated[str, typer.Argument(help="YYYY-MM-DD", show_default=False)],
    form: FormatOption = Format.table,
) -> None:
    """Trace a day's trade back to its order, target, score and model, or say why there was none."""
    trails = paperdesk.why(account, symbol, date)
    if form is not Format.table:
        show(trails, form)
        return
    from paperdesk.reports.display import cell, sections
    from paperdesk.reports.why import STEPS

    first = trails.iloc[0]
    lines = [
        cell(f"{first['symbol']} in {account} on {first['date']}"),
        *wrap(cell(first["warning"]), _WIDTH),
    ]
    for _, trail in trails.iterrows():
        rows = [
            ["" if number else step, *row]
            for step, fields in sections(trail, STEPS).items()
            for number, row in enumerate(fields)
        ]
        lines += ["", *wrap(cell(trail["answer"]), _WIDTH), "", *aligned(rows, [False] * 3)]
    print_lines(lines)


@app.command()
def compare(
    accounts: Annotated[
        list[str], typer.Argument(help="Two or more accounts.", autocompletion=account_names)
    ],
    start: StartOption = None,
    end: EndOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Set accounts side by side on the days they share, and test each Sharpe ratio against the first's."""
    table = paperdesk.compare(*accounts, start=start, end=end)
    if form is not Format.table:
        show(table, form)
        return
    from paperdesk.reports.display import (
        ANNUAL_RETURNS,
        HEADINGS,
        UNDER_A_YEAR,
        cell,
        field_text,
        under_a_year,
    )

    def row(field: str) -> list[str]:
        exact = field.startswith(("option.", "set."))
        values = ("" if value is None else str(value) for value in table[field]) if exact else table[field]
        return [HEADINGS.get(field, field), *(field_text(field, value) for value in values)]

    short = any(table.apply(under_a_year, axis=1))
    rows = [row(field) for field in table if field not in ("warning", "verdict", *ANNUAL_RETURNS * short)]
    remarks = [
        cell(f"{name}: {text}")
        for field in ("verdict", "warning")
        for name, text in table.set_index("account")[field].dropna().items()
    ]
    remarks += [UNDER_A_YEAR] * short
    print_lines([*aligned(rows, [False, *[True] * len(table)], header=True), "", *remarks])


@app.command()
def report(
    account: AccountArgument,
    out: Annotated[
        Path | None, typer.Option(help="The file to write (default: in the workspace).", metavar="FILE.html")
    ] = None,
    start: StartOption = None,
    end: EndOption = None,
    benchmark: BenchmarkOption = None,
) -> None:
    """Write an account's tear sheet as one HTML file that needs no network."""
    say(f"Wrote {paperdesk.report(account, out, start=start, end=end, benchmark=benchmark).path}")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8750,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name by which browsers may ask for it; repeatable.")
    ] = None,
) -> None:
    """Serve a read-only dashboard of all accounts."""
    paperdesk.serve(host=host, port=port, allow_hosts=allow_host or ())
