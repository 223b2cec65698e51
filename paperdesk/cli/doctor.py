"""`doctor`."""

from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.output import Format, FormatOption, print_lines, show

app = typer.Typer()


@app.command()
def doctor(
    services: Annotated[
        bool, typer.Option("--services", help="Also make a small read-only call to each configured service.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Check the workspace, clock, disk and device. Exits 1 if a check fails."""
    found = paperdesk.doctor(services=services)
    if form is Format.table:  # a detail is too long for a cell
        print_lines([f"{row.status:8}{row.check}: {row.detail}" for row in found.itertuples()])
    else:
        show(found, form)
    if (found["status"] == "failed").any():
        raise typer.Exit(1)
