"""`paperdesk data`: importing, pulling, checking, exporting and deleting data sets."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import paperdesk
from paperdesk.cli.arguments import DataArgument, data_names
from paperdesk.cli.output import Format, FormatOption, show, show_parts
from paperdesk.errors import InputError, counted
from paperdesk.progress import say

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(name="data", help="Import, pull, check and export data sets.", no_args_is_help=True)

_READING = "How to read the files"


@app.command("import")
def import_command(
    name: Annotated[str, Option(help="The data set to create or add to.", autocompletion=data_names)],
    paths: Annotated[list[Path] | None, Argument(help="Price files, or folders of them.")] = None,
    symbol: Annotated[str | None, Option(help="The symbol of a file that names none.")] = None,
    membership: Annotated[list[Path] | None, Option(help="Index members: symbol, start, end.")] = None,
    sectors: Annotated[list[Path] | None, Option(help="Sectors: symbol, sector, perhaps start.")] = None,
    macro: Annotated[list[Path] | None, Option(help="Macro series; repeat for more files.")] = None,
    events: Annotated[
        list[Path] | None, Option(help="Events: date, symbol, kind, value, other, ratio.")
    ] = None,
    fields: Annotated[
        list[Path] | None, Option(help="Fields: symbol, date, known and a column for each field.")
    ] = None,
    lag: Annotated[str | None, Option(help="From a field's date until it was known: 45d, 6m or 0.")] = None,
    expires: Annotated[
        str | None, Option(help="How long a field's value lasts: 5d, 2y or never; 15m by default.")
    ] = None,
    sec: Annotated[
        list[Path] | None, Option(help="The SEC's company facts: JSON, gzip, a folder or a zip.")
    ] = None,
    sec_tickers: Annotated[Path | None, Option(help="The SEC's company_tickers.json.")] = None,
    splits: Annotated[
        list[Path] | None, Option(help="Splits that adjusted prices hide: date, symbol, ratio.")
    ] = None,
    universe: Annotated[
        str | None, Option(help="Members by rule: 'top 500' (most traded), 'top 500 by FIELD' or 'all'.")
    ] = None,
    calendar: Annotated[str | None, Option(help="An exchange_calendars market, such as XLON.")] = None,
    basis: Annotated[str | None, Option(help="What the prices are: raw, split-adjusted or adjusted.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the symbols, series and tables given, instead of adding.")
    ] = False,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Leave out price files and symbols with problems; import the rest.")
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(help="Kurs=close maps a column; Kurs=skip drops it.", rich_help_panel=_READING),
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
    """Add prices, membership, sectors, macro series, events or fields to a data set."""
    result = paperdesk.import_data(
        *paths or (),
        name=name,
        symbol=symbol,
        membership=membership,
        sectors=sectors,
        macro=macro,
        events=events,
        fields=fields,
        lag=lag,
        expires=expires,
        sec=sec,
        sec_tickers=sec_tickers,
        splits=splits,
        universe=universe,
        calendar=calendar,
        basis=basis,
        replace=replace,
        skip_bad=skip_bad,
        columns=dict(map(_mapping, column or ())),
        header=header.replace(";", ",").split(",") if header else (),
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        wide=wide,
        to_daily=to_daily,
    )
    _show_with_notices(result, form)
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
    table: Annotated[
        str, Option(help="bars, events, membership, sectors, macro, fields, splits or universe.")
    ] = "bars",
    symbol: Annotated[list[str] | None, Option(help="Only this symbol; repeatable.")] = None,
    version: Annotated[int | None, Option(min=1, help="An earlier version.")] = None,
    out: Annotated[Path | None, Option(help="Write a .csv or .parquet file instead of printing.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Print a data set's bars, or another of its tables."""
    from paperdesk.data.exporter import export_parts, write_file

    parts = export_parts(name, table, symbol, version)
    if out:
        say(f"Wrote {write_file(parts, out):,} rows to {out}.")
    else:
        show_parts(parts, form)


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


@app.command("fields")
def fields_command(name: DataArgument, form: FormatOption = Format.table) -> None:
    """List the fields that strategies can read from a data set."""
    empty = f"{name!r} has no fields. Add some with `paperdesk data import --fields FILE` or `--sec FILE`."
    show(paperdesk.list_fields(name), form, empty=empty)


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


_SHOWN = 10  # rows of each kind, in a table

Name = Annotated[str | None, Argument(metavar="DATA", help="The data set.", autocompletion=data_names)]
NameOption = Annotated[str | None, Option("--name", "--data", hidden=True)]


@app.command("pull", context_settings={"allow_extra_args": True})
def pull_command(
    context: typer.Context,
    name: Annotated[
        str, Option(help="The data set to create or bring up to date.", autocompletion=data_names)
    ],
    universe: Annotated[str | None, Option(help="sp500: members, sectors, SPY and the bill rate.")] = None,
    symbols: Annotated[list[str] | None, Option(help="Tickers, such as AAPL,KO,BRK.B.")] = None,
    membership: Annotated[Path | None, Option(help="Index members to store and get prices for.")] = None,
    preset: Annotated[str | None, Option(help="market-timing: SPY and five FRED series.")] = None,
    series: Annotated[
        list[str] | None, Option(help="fred:DGS10, french:F-F_Momentum_Factor or welch-goyal; repeatable.")
    ] = None,
    fundamentals: Annotated[
        str | None, Option(help="sec: keep the symbols' filings as fields; none: stop.")
    ] = None,
    source: Annotated[str | None, Option(help="The price vendor: yahoo (default) or alpaca.")] = None,
    profile: Annotated[str | None, Option(help="Take Alpaca's keys from APCA_API_KEY_ID_PROFILE.")] = None,
    start: Annotated[str | None, Option(help="The first day of prices; by default 20 years ago.")] = None,
    calendar: Annotated[str | None, Option(help="An exchange_calendars market, such as XLON.")] = None,
    forget: Annotated[list[str] | None, Option(help="Stop pulling this symbol or series.")] = None,
    full: Annotated[bool, Option("--full", help="Compare all of history with the vendor's.")] = False,
    form: FormatOption = Format.table,
) -> None:
    """Download prices, members, macro series and filings. With --name alone, repeat the last pull."""
    if context.args and not symbols:
        raise InputError(f"{context.args[0]!r} belongs to no option. Put --symbols before tickers.")
    result = paperdesk.pull_data(
        name,
        symbols=[*(symbols or ()), *context.args],
        membership=membership,
        universe=universe,
        preset=preset,
        series=series or (),
        fundamentals=fundamentals,
        source=source,
        profile=profile,
        start=start,
        calendar=calendar,
        forget=forget or (),
        full=full,
    )
    _show_some(result, ["kind", "status"], form)
    statuses = ", ".join(f"{count} {status}" for status, count in result["status"].value_counts().items())
    say(f"Pulled {name!r}: {statuses or 'nothing to ask for'}.")
    if (result["status"] == "waiting").any():
        say(f"A large revision waits. See `paperdesk data diff {name}`, then `paperdesk data accept {name}`.")
    if (result["status"] == "failed").any():
        raise typer.Exit(1)


@app.command("check")
def check_command(
    name: Name = None,
    named: NameOption = None,
    version: Annotated[int | None, Option(min=1, help="An earlier version.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Report held-back bars, gaps, stale prices, suspect jumps, stray rows and likely survivorship bias."""
    findings = paperdesk.check_data(_data_name(name, named), version=version)
    _show_some(findings, ["check"], form)
    counts = findings["check"].value_counts(sort=False)
    say(f"Findings: {', '.join(f'{check} {count:,}' for check, count in counts.items()) or 'none'}.")


@app.command("diff")
def diff_command(
    name: Name = None,
    named: NameOption = None,
    version: Annotated[int | None, Option(min=1, help="Show what this version changed.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Show the values that a waiting revision would change, or else those that the last version did."""
    changes = paperdesk.diff_data(_data_name(name, named), version)
    _show_some(changes, ["symbol", "large"], form)
    say(f"Values revised: {len(changes):,}. Large revisions among them: {changes['large'].sum():,}.")


@app.command("accept")
def accept_command(
    name: Name = None,
    named: NameOption = None,
    keep_stored: Annotated[
        bool, Option("--keep-stored", help="Decline the revision, and take only the newer bars.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Take a waiting revision into a new version."""
    show(paperdesk.accept_data(_data_name(name, named), keep_stored=keep_stored), form)


@app.command("settle")
def settle_command(
    name: DataArgument,
    symbol: Annotated[str, Argument(help="The ticker that jumped.")],
    day: Annotated[str, Argument(metavar="DATE", help="The first day at the new level.")],
    split: Annotated[str | None, Option(help="New shares for old, as in 2:1 or 1:100.")] = None,
    real: Annotated[bool, Option("--real", help="Believe the move.")] = False,
    mend: Annotated[bool, Option("--mend", help="Correct a move that a pull has held back.")] = False,
    form: FormatOption = Format.table,
) -> None:
    """Say whether a jump in price was a split, a change of units, a vendor's fault or a real move."""
    result = paperdesk.settle_jump(name, symbol, day, split=split, real=real, mend=mend)
    _show_with_notices(result, form)


def _data_name(name: str | None, named: str | None) -> str:
    if chosen := name or named:
        return chosen
    raise InputError("No data set is named. Give one; `paperdesk data list` shows them.")


def _show_with_notices(result: "pd.Series", form: Format) -> None:
    for notice in result.pop("notices"):
        say(notice)
    show(result, form)


def _show_some(rows: "pd.DataFrame", kinds: list[str], form: Format) -> None:
    """A table shows the first few rows of each kind, so that no kind drowns the others."""
    shown = rows.groupby(kinds).head(_SHOWN) if form is Format.table else rows
    if len(shown) or form is not Format.table:
        show(shown, form, percent=["change"])
    if len(shown) < len(rows):
        say(f"{len(shown)} of {len(rows):,} rows are shown; --format csv prints all.")
