"""`paperdesk data import`, `export`, `list` and `delete`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import paperdesk
from paperdesk.cli import pull
from paperdesk.cli.arguments import DataArgument
from paperdesk.cli.completing import data_names
from paperdesk.cli.output import Format, FormatOption, show
from paperdesk.errors import InputError, counted
from paperdesk.progress import say

app = typer.Typer(name="data", help="Import, pull, check and export data sets.", no_args_is_help=True)
app.add_typer(pull.app)

_READING = "How to read the files"


@app.command("import")
def import_command(
    name: Annotated[str, Option(help="The data set to create or add to.", autocompletion=data_names)],
    paths: Annotated[list[Path] | None, Argument(help="Price files, or folders of them.")] = None,
    symbol: Annotated[str | None, Option(help="The symbol of a file that names none.")] = None,
    membership: Annotated[list[Path] | None, Option(help="Index spells: symbol, start, end.")] = None,
    sectors: Annotated[list[Path] | None, Option(help="Sectors: symbol, sector, perhaps start.")] = None,
    macro: Annotated[list[Path] | None, Option(help="Macro series; repeat for more files.")] = None,
    events: Annotated[
        list[Path] | None, Option(help="Events: date, symbol, kind, value, other, ratio.")
    ] = None,
    calendar: Annotated[str | None, Option(help="An exchange_calendars market, such as XLON.")] = None,
    basis: Annotated[str | None, Option(help="What the prices are: raw, split-adjusted or adjusted.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the symbols, series and tables given, instead of adding.")
    ] = False,
    column: Annotated[
        list[str] | None, Option(help="Map a column, as in Kurs=close; repeatable.", rich_help_panel=_READING)
    ] = None,
    header: Annotated[
        str | None, Option(help="Names for a file without a header: date,close.", rich_help_panel=_READING)
    ] = None,
    date_order: Annotated[str | None, Option(help="dmy, mdy or ymd.", rich_help_panel=_READING)] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,", rich_help_panel=_READING)] = None,
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.", rich_help_panel=_READING)] = "utf-8",
    sheet: Annotated[
        str | None, Option(help="A workbook's sheet, if not the first.", rich_help_panel=_READING)
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="Each column is a symbol's closes.", rich_help_panel=_READING)
    ] = False,
    to_daily: Annotated[
        bool, Option("--to-daily", help="Combine intraday bars into daily ones.", rich_help_panel=_READING)
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Add prices, membership, sectors, macro series or events to a data set."""
    result = paperdesk.import_data(
        *paths or (),
        name=name,
        symbol=symbol,
        membership=membership,
        sectors=sectors,
        macro=macro,
        events=events,
        calendar=calendar,
        basis=basis,
        replace=replace,
        columns=dict(map(_mapping, column or ())),
        header=header.replace(";", ",").split(",") if header else (),
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        wide=wide,
        to_daily=to_daily,
    )
    for notice in result.pop("notices"):
        say(notice)
    show(result, form)
    if form is Format.table and result["version"] == 1 and result["new_rows"]:
        say(f"\nNext: `paperdesk data check {name}`, then `paperdesk backtest STRATEGY --data {name}`.")


def _mapping(text: str) -> tuple[str, str]:
    theirs, equals, ours = text.rpartition("=")
    if not equals:
        raise InputError(
            f"--column {text} maps nothing. Write the file's name, then ours: --column Kurs=close."
        )
    return theirs, ours.strip().lower()


@app.command("export")
def export_command(
    name: DataArgument,
    table: Annotated[str, Option(help="bars, events, membership, sectors or macro.")] = "bars",
    symbol: Annotated[list[str] | None, Option(help="Only this symbol; repeatable.")] = None,
    version: Annotated[int | None, Option(min=1, help="An earlier version.")] = None,
    out: Annotated[Path | None, Option(help="Write a .csv or .parquet file instead of printing.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Print a data set's bars, or another of its tables."""
    from paperdesk.data.exporter import export_data, write_file

    rows = export_data(name, table, symbols=symbol, version=version)
    if out:
        write_file(rows, out)
        say(f"Wrote {len(rows):,} rows to {out}.")
    else:
        show(rows, form)


@app.command("list")
def list_command(
    name: Annotated[
        str | None, Argument(help="List this data set's versions.", autocompletion=data_names)
    ] = None,
    form: FormatOption = Format.table,
) -> None:
    """List the data sets."""
    show(
        paperdesk.list_data(name),
        form,
        empty="There is no data set yet. `paperdesk data import` or `data pull` makes one.",
    )


@app.command("delete")
def delete_command(
    name: DataArgument,
    yes: Annotated[bool, Option("--yes", help="Delete it without asking.")] = False,
) -> None:
    """Delete a data set that no account uses, with all its versions."""
    if not yes and sys.stdin.isatty():
        versions = counted(len(paperdesk.list_data(name)), "version")
        yes = typer.confirm(f"Delete {name!r}, with its {versions}?", abort=True, err=True)
    paperdesk.delete_data(name, confirm=yes)
    say(f"Deleted {name!r}.")
