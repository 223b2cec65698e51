"""`demo` and `strategies`: a newcomer's first commands."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.arguments import strategy_names
from paperdesk.cli.output import Format, FormatOption, print_lines, show, show_summary
from paperdesk.progress import say

app = typer.Typer()


@app.command()
def demo(
    files: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Only write its prices there as CSV files, to practise on."),
    ] = None,
) -> None:
    """Train, backtest and paper trade a sector LSTM on 20 real stocks, with no network or keys."""
    if files:
        written = paperdesk.write_demo_files(files)
        say(f"Wrote {len(written)} files. Next: paperdesk data import {files / 'history'} --name stocks")
        return
    from loguru import logger

    logger.remove()
    done = paperdesk.run_demo()
    ten_days = done.live.headline().drop(["volatility", "sharpe"])  # too few to annualise
    for summary in (done.backtest.headline(), ten_days):
        print()
        show_summary(summary, Format.table)
    command = "paperdesk" if shutil.which("paperdesk") else Path(sys.executable).with_name("paperdesk")
    replayed, live = done.backtest.name, done.live.name
    print(f"\nThe tear sheet is {done.report}\n\nTry next:")
    for words in (
        f"pnl {replayed} --by year",
        f"positions {live}",
        f"run --as-of 2022-01-31 --account {live}",
        f"backtest reversal --data {done.live.record.data} --name reversal --set top=3 --start 2019-01-01",
        "demo --files practice",
        "serve",
    ):
        print(f"  {command} {words}")


@app.command()
def strategies(
    strategy: Annotated[
        str | None, typer.Argument(help="Explain this one's settings.", autocompletion=strategy_names)
    ] = None,
    form: FormatOption = Format.table,
) -> None:
    """List the strategies with their settings, or explain one strategy's."""
    listed = paperdesk.list_strategies(strategy)
    if strategy or form is not Format.table:
        show(listed, form)
        return
    width = min(110, shutil.get_terminal_size().columns)
    for entry in listed.itertuples():
        lines = (
            line
            for text in (entry.about, entry.settings)
            for line in textwrap.wrap(text, width - 4, break_on_hyphens=False)
        )
        print_lines([entry.strategy, *(f"    {line}" for line in lines)])
    say("\n--set KEY=VALUE changes a setting, and `paperdesk strategies NAME` explains them.")
