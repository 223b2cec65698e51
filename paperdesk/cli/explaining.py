"""`why` and `compare`."""

from textwrap import wrap
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.arguments import AccountArgument, EndOption, StartOption
from paperdesk.cli.completing import account_names
from paperdesk.cli.output import Format, FormatOption, aligned, print_lines, show

app = typer.Typer()
_WIDTH = 100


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
            for step, own in sections(trail, STEPS).items()
            for number, row in enumerate(own)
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
    from paperdesk.reports.display import ANNUAL_RETURNS, UNDER_A_YEAR, cell, field_text, under_a_year

    def row(field: str) -> list[str]:
        exact = field.startswith(("option.", "set."))
        values = ("" if value is None else str(value) for value in table[field]) if exact else table[field]
        return [field, *(field_text(field, value) for value in values)]

    short = any(table.apply(under_a_year, axis=1))
    rows = [row(field) for field in table if field not in ("warning", "verdict", *ANNUAL_RETURNS * short)]
    remarks = [
        cell(f"{name}: {text}")
        for field in ("verdict", "warning")
        for name, text in table.set_index("account")[field].dropna().items()
    ]
    remarks += [UNDER_A_YEAR] * short
    print_lines([*aligned(rows, [False, *[True] * len(table)], header=True), "", *remarks])
