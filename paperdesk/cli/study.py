"""`study`."""

from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.options import DataOption, JobsOption, parse_assignments
from paperdesk.cli.output import Format, FormatOption, show
from paperdesk.reports.studies import STUDIES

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
    form: FormatOption = Format.table,
) -> None:
    """Run a paper's experiment: its figures, ours under its conventions, and ours as tradable."""
    from paperdesk.reports.pages.document import Table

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
    for part in [*found.warnings, *found.parts]:
        if isinstance(part, Table):
            print(f"\n{part.title}")
            show(part.frame, form, part.percent)
        elif isinstance(part, str):
            print(f"\n{part}")
