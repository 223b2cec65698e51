"""The whole path on real prices, with no network and no keys."""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from paperdesk.api.backtests import backtest
from paperdesk.api.housekeeping import delete_account
from paperdesk.api.live import create_account, run_once
from paperdesk.api.results import accounts
from paperdesk.data.importer import import_data
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.reports.tear_sheet import report
from paperdesk.workspace import Home, Workspace, atomic_path

DATA, BACKTEST, LIVE = "demo-stocks", "demo-backtest", "demo-live"
_SETTINGS = {"top": 3}
_LAST_OF_HISTORY = "2022-12-16"

# GICS sectors, model-labelled.
_SECTORS = {
    "Consumer Discretionary": "BBY HD",
    "Consumer Staples": "KO PEP PG WMT",
    "Energy": "CVX RRC XOM",
    "Financials": "BAC JPM",
    "Health Care": "JNJ LLY MRK PFE UNH",
    "Industrials": "GE",
    "Information Technology": "AAPL AMD MSFT",
}


class Demo(NamedTuple):
    backtest: Account
    live: Account
    report: Path


@documented
def run_demo(*, home: Home = None) -> Demo:
    """Train a sector LSTM, replay three years through backtrader, then paper trade into the next year.

    Returns a named tuple of the `backtest` account, the `live` account and the path of the `report`.

    >>> paperdesk.run_demo().backtest.summary()
    """
    workspace = Workspace.at(home)
    _remove_earlier_demo(workspace)
    say("Importing the 20 stocks that skfolio ships")
    closes, sectors = _stocks()
    import_data(closes, name=DATA, sectors=sectors, home=workspace)

    say("Training a sector LSTM for each year, and replaying 2019 to 2021 through backtrader")
    replayed = backtest(
        "sector-lstm",
        DATA,
        BACKTEST,
        settings=_SETTINGS,
        start="2019-01-01",
        end="2021-12-31",
        broker="backtrader",
        home=workspace,
    )
    say("Paper trading through the scheduler, a day at a time, across January's retraining")
    days = closes.loc["2021-12-27":"2022-01-07"].index
    live = create_account(
        LIVE, "sector-lstm", DATA, settings=_SETTINGS, start=days[0], end=closes.index[-1], home=workspace
    )
    for day in days:
        if error := run_once(day, account=LIVE, home=workspace)["error"].item():
            raise PaperdeskError(error)
    tear_sheet = workspace.root / "demo.html"
    report(replayed, tear_sheet)
    return Demo(replayed, live, tear_sheet)


def write_demo_files(folder: str | os.PathLike[str]) -> list[Path]:
    """Write a CSV file of prices for each of the demo's stocks, to practise importing and trading with.

    The subfolder `history` covers 2016 to Friday 16 December 2022. The subfolder `update` covers that day
    and the next seven sessions. `sectors.csv` gives the sectors. Returns the paths of the files.

    >>> paperdesk.write_demo_files("practice")

    Parameters
    ----------
    folder
        The folder to write in. An existing file with different contents is never overwritten.
    """
    root = Path(folder).expanduser()
    closes, sectors = _stocks()
    parts = {"history": closes.loc["2016":_LAST_OF_HISTORY], "update": closes.loc[_LAST_OF_HISTORY:]}
    texts = {root / "sectors.csv": sectors.to_csv(index=False)} | {
        root / part / f"{symbol}.csv": prices.rename("Close").rename_axis("Date").to_csv()
        for part, days in parts.items()
        for symbol, prices in days.items()
    }
    for file, text in texts.items():
        if file.exists() and file.read_bytes() != text.encode():
            raise InputError(f"{file} exists, and is not the demo's. Name a new folder.")
    for file, text in texts.items():
        with atomic_path(file) as scratch:
            scratch.write_bytes(text.encode())
    return list(texts)


def _stocks() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Adjusted closes, a column a symbol, and the sectors."""
    from skfolio.datasets import load_sp500_dataset

    sectors = [(symbol, sector) for sector, symbols in _SECTORS.items() for symbol in symbols.split()]
    return load_sp500_dataset(), pd.DataFrame(sectors, columns=["symbol", "sector"])


def _remove_earlier_demo(workspace: Workspace) -> None:
    existing = accounts(home=workspace)
    existing = existing[existing["name"].isin([BACKTEST, LIVE])]
    if len(foreign := existing[existing["data"] != DATA]):
        raise InputError(
            f"The demo needs the name {foreign['name'].iloc[0]!r}, which one of your accounts has. "
            "Rename it with `paperdesk account rename`."
        )
    for name in existing["name"]:
        delete_account(name, confirm=True, home=workspace)
