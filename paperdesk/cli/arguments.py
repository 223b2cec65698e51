"""Arguments and options that several commands take. Their completion needs no pandas, and writes nothing."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import paperdesk
from paperdesk.engine.options import OPTIONS
from paperdesk.store import ledger
from paperdesk.strategies.registry import BUILT_IN
from paperdesk.workspace import Workspace


def account_names() -> list[str]:
    return ledger.account_names(Workspace.at())


def data_names() -> list[str]:
    return Workspace.at().dataset_names()


def strategy_names() -> list[str]:
    """Where none fits, the shell offers files."""
    return sorted(BUILT_IN)


def page_in_workspace(command: str, strategy: str, data: str) -> Path:
    """Where a command writes its page without --out."""
    label = Path(strategy).name.replace(":", "-")
    return Workspace.at().root / "studies" / f"{command}-{label}-{data}.html"


def _connect(context: Context, address: str | None) -> str | None:
    if address and not context.resilient_parsing:
        context.with_resource(paperdesk.cluster(address))
    return address


AccountArgument = Annotated[str, Argument(help="The account.", autocompletion=account_names)]
AnyAccountArgument = Annotated[
    str | None, Argument(help="The account (default: all).", autocompletion=account_names)
]
DataArgument = Annotated[str, Argument(help="The data set.", autocompletion=data_names)]
StrategyArgument = Annotated[
    str, Argument(help="A built-in strategy, FILE.py or FILE.py:Class.", autocompletion=strategy_names)
]

ClusterOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", callback=_connect, help="Run folds and trials on this Dask cluster."),
]
DataOption = Annotated[str, Option(help="The data set.", autocompletion=data_names)]
JobsOption = Annotated[int | None, Option(min=1, help="Processes to use (default: all cores).")]
StartOption = Annotated[str | None, Option(metavar="DATE", help=OPTIONS["start"].help)]
EndOption = Annotated[str | None, Option(metavar="DATE", help=OPTIONS["end"].help)]
CloseOption = Annotated[
    str | None, Option(metavar="YYYY-MM-DD", help="At that day's close (default: the last).")
]
BenchmarkOption = Annotated[
    str | None, Option(help="A symbol, market or equal-weight (default: SPY, else market).")
]
