"""Arguments and options that several commands take. Their completion needs no pandas, and writes nothing."""

from contextlib import closing, suppress
from typing import Annotated

from typer import Argument, Context, Option

import paperdesk
from paperdesk.engine.options import OPTIONS
from paperdesk.workspace import Workspace


def account_names() -> list[str]:
    import sqlite3

    address = f"{Workspace.at().ledger.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, timeout=0.2, uri=True)) as ledger:
        return [name for (name,) in ledger.execute("SELECT name FROM accounts ORDER BY name")]
    return []


def data_names() -> list[str]:
    return Workspace.at().dataset_names()


def strategy_names() -> list[str]:
    """Where none fits, the shell offers files."""
    from paperdesk.strategies.registry import BUILT_IN

    return sorted(BUILT_IN)


def _connect(context: Context, address: str | None) -> None:
    if address and not context.resilient_parsing:
        context.with_resource(paperdesk.cluster(address))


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
BenchmarkOption = Annotated[
    str | None, Option(help="A symbol, market or equal-weight (default: SPY, else market).")
]
