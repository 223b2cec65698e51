"""`risk` and `capacity`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import (
    AccountArgument,
    CloseOption,
    ClusterOption,
    DataOption,
    JobsOption,
    StrategyArgument,
    page_in_workspace,
)
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, records, show, show_document
from paperdesk.engine.options import CAPACITY_OPTIONS
from paperdesk.progress import say

app = typer.Typer()
_SHOWN_HOLDINGS = 10
_PERCENT = {"weight", "risk_share", "participation", "gross_exposure", "net_exposure", "volatility"}
_PERCENT |= {f"{part}_volatility" for part in ("predicted", "factor", "specific")}


class RiskTable(StrEnum):
    summary = "summary"
    factors = "factors"
    holdings = "holdings"


@app.command()
def risk(
    account: AccountArgument,
    date: CloseOption = None,
    table: Annotated[RiskTable | None, typer.Option(help="Only this part (for CSV: holdings).")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Show a day's exposures, predicted volatility, largest contributors and days to liquidate."""
    found = paperdesk.risk(account, date=date)
    if table or form is Format.csv:
        show(getattr(found, table or "holdings"), form, _PERCENT)
    elif form is Format.json:
        summary = records(found.summary.to_frame().T)[0]
        print(
            json.dumps(
                {"summary": summary, "factors": records(found.factors), "holdings": records(found.holdings)}
            )
        )
    else:
        show(found.summary, form, _PERCENT)
        print("\nExposures")
        show(found.factors, form, _PERCENT)
        print("A style's exposure is in z-scores, so the style named beta differs from the account's beta.")
        print("\nLargest contributors")
        show(found.holdings.head(_SHOWN_HOLDINGS), form, _PERCENT, "The account holds nothing.")


@app.command()
@with_options(CAPACITY_OPTIONS)
def capacity(
    strategy: StrategyArgument,
    data: DataOption,
    capital: Annotated[
        str | None, typer.Option(help="The starting cash to try, as in 1e6,1e8 (default: powers of ten).")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The page with the charts (default: in the workspace).")
    ] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Show net return and Sharpe ratio against capital, and where half the return is gone."""
    out = out or page_in_workspace("capacity", strategy, data)
    amounts: Any = capital.split(",") if capital else ()
    page = paperdesk.capacity(strategy, data, capital=amounts, out=out, jobs=jobs, **options)
    show_document(page, form)
    if form is Format.csv:
        say(page.conclusion)
    say(f"Wrote {out}")
