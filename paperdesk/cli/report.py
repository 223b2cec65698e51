"""`report` and `serve`."""

from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.arguments import AccountArgument, BenchmarkOption, EndOption, StartOption
from paperdesk.progress import say

app = typer.Typer()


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
