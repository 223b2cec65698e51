"""`study`."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import paperdesk
from paperdesk.cli.cluster import ClusterOption
from paperdesk.cli.options import DataOption, JobsOption, parse_assignments
from paperdesk.cli.output import Format, FormatOption, note, show
from paperdesk.reports.studies import STUDIES

if TYPE_CHECKING:
    from paperdesk.reports.pages.document import Document

app = typer.Typer()


@app.command()
def study(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(STUDIES)}.")],
    data: DataOption,
    quick: Annotated[bool, typer.Option("--quick", help="A small run that shows the study works.")] = False,
    out: Annotated[Path | None, typer.Option(help="The folder for the page and the CSV files.")] = None,
    start: Annotated[str | None, typer.Option(help="The first day.", metavar="YYYY-MM-DD")] = None,
    end: Annotated[str | None, typer.Option(help="The last day.", metavar="YYYY-MM-DD")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed (default 0).")] = None,
    device: Annotated[str | None, typer.Option(help="auto (default), cpu, cuda or mps.")] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Run a paper's experiment: its figures, ours under its conventions, and ours as tradable."""
    settings = parse_assignments(assignments or [])
    found = paperdesk.study(
        name,
        data,
        quick=quick,
        out=out,
        start=start,
        end=end,
        settings=settings,
        seed=seed,
        device=device,
        jobs=jobs,
    )
    show_document(found, form)


def show_document(found: "Document", form: Format) -> None:
    """JSON is one object of tables by name. CSV is the first table, since the others are files already."""
    import pandas as pd

    from paperdesk.reports.pages.cells import cells, is_numeric
    from paperdesk.reports.pages.document import Table

    for warning in found.warnings:
        note(warning)
    if form is Format.json:
        as_json = {"orient": "records", "date_format": "iso", "double_precision": 15, "default_handler": str}
        print(json.dumps({name: json.loads(own.to_json(**as_json)) for name, own in found.tables.items()}))
    elif form is Format.csv:
        show(next(iter(found.tables.values())), form)
    else:
        for part in found.parts:
            if isinstance(part, Table):
                print(f"\n{part.title}")
                texts = pd.DataFrame(cells(part), columns=part.frame.columns, dtype=str)
                for name in (name for name, column in part.frame.items() if is_numeric(column)):
                    texts[name] = texts[name].str.rjust(max(len(name), *texts[name].str.len()))
                show(texts, form)
                if part.note:
                    print(textwrap.fill(part.note, 100))
            elif isinstance(part, str):
                print(f"\n{textwrap.fill(part, 100)}")
