"""`--cluster`."""

from typing import Annotated

import typer

import paperdesk


def _connect(context: typer.Context, address: str | None) -> None:
    if address and not context.resilient_parsing:
        context.with_resource(paperdesk.cluster(address))


ClusterOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", callback=_connect, help="Run folds and trials on this Dask cluster."),
]
