"""`demo` and `strategies`: a newcomer's first commands."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.inspecting import show_summary
from paperdesk.cli.output import Format, FormatOption, show

app = typer.Typer()


@app.command()
def demo() -> None:
    """Train, backtest and paper trade a sector LSTM on 20 real stocks, with no network or keys."""
    from loguru import logger

    logger.remove()
    done = paperdesk.run_demo()
    for account in (done.backtest, done.live):
        print()
        show_summary(account.headline(), Format.table)
    command = "paperdesk" if shutil.which("paperdesk") else Path(sys.executable).with_name("paperdesk")
    replayed, live = done.backtest.name, done.live.name
    print(f"\nThe tear sheet is {done.report}\n\nTry next:")
    for words in (
        f"pnl {replayed} --by year",
        f"positions {live}",
        "run --as-of 2022-01-31",
        f"backtest reversal --data {done.live.record.data} --name reversal --set top=3 --start 2019-01-01",
        "serve",
    ):
        print(f"  {command} {words}")


@app.command()
def strategies(
    strategy: Annotated[str | None, typer.Argument(help="Show this one's settings.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """List the strategies, or one strategy's settings."""
    show(paperdesk.list_strategies(strategy), form)
