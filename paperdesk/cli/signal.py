"""`signal`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import DataOption, JobsOption, strategy_names
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, print_lines, records, show, show_document
from paperdesk.engine.options import SIGNAL_OPTIONS
from paperdesk.errors import InputError
from paperdesk.progress import say

app = typer.Typer()


class Table(StrEnum):
    summary = "summary"
    quantiles = "quantiles"
    turnover = "turnover"
    decay = "decay"
    by_year = "by_year"
    by_sector = "by_sector"
    known_factors = "known_factors"
    daily = "daily"


@app.command()
@with_options(SIGNAL_OPTIONS)
def signal(
    strategy: Annotated[
        str,
        typer.Argument(
            help="A ranking strategy, FILE.py:Name, a file of scores, a field or a feature.",
            autocompletion=strategy_names,
        ),
    ],
    data: DataOption,
    horizons: Annotated[
        str | None,
        typer.Option(metavar="BARS", help="Bars held (default: 1,5,21, or on monthly bars 1,3,12)."),
    ] = None,
    quantiles: Annotated[int, typer.Option(help="Groups that each day's stocks are sorted into.")] = 5,
    neutral: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Take these out of the scores: sector, beta, size or any field."),
    ] = None,
    table: Annotated[
        Table | None, typer.Option(help="Print this table alone (default for CSV: summary).")
    ] = None,
    every_table: Annotated[
        bool, typer.Option("--all", help="Also print decay, sectors and known factors, which take longer.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Also write an HTML page with charts.")] = None,
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Measure how well scores rank later returns, without an account."""
    if every_table and (table or form is Format.csv):
        raise InputError("--table and --format csv print one table. Leave them out, or leave out --all.")
    found = paperdesk.signal(
        strategy,
        data,
        horizons=horizons,
        quantiles=quantiles,
        neutral=neutral or (),
        out=out,
        jobs=jobs,
        **options,
    )
    if table or form is not Format.table:
        for warning in found.warnings:
            say(warning)
    if table or form is Format.csv:
        show(getattr(found, table or Table.summary), form)
    elif form is Format.json:
        tables = {name: records(getattr(found, name)) for name in Table if name is not Table.daily}
        print(json.dumps(tables | {"warnings": found.warnings}))
    else:
        from paperdesk.research.signal_analysis.page import signal_document

        page = signal_document(found, brief=not (every_table or out))
        print_lines([page.title, "; ".join(f"{name}: {fact}" for name, fact in page.facts.items())])
        show_document(page, form)
    if out:
        say(f"Wrote {out}")
