"""What a reader of the manual is taken to have: a made-up market, files of it, a data set and accounts."""

import re
from pathlib import Path

import pandas as pd

import paperdesk
from tests.standins import World

TODAY = "2023-03-31"
# Five of these have filings among the shared files, which is the fewest that `signal` ranks.
_SYMBOLS = ["AAPL", "JPM", "KO", "PEP", "UNH", "XOM", "CI", "DIS", "LIN", *(f"S{n:02}" for n in range(3, 18))]
_MINE = """import paperdesk

class LastMonth(paperdesk.NetworkModel):
    def features(self, view):
        return view.array("returns", 20).T

    def network(self, shape):
        import torch
        return torch.nn.Linear(shape[0], 1)

class Mine(paperdesk.ModelRanking):
    window: int = 20

    def model(self):
        return LastMonth(years=1)
"""


def new_world():
    return World(_SYMBOLS, start="2013-01-02", end="2023-04-28", now=f"{TODAY} 17:00")


def closes(world):
    return pd.DataFrame({symbol: world.bars[symbol]["close"] for symbol in world.members})[:TODAY]


def all_bars(world):
    return pd.concat(
        {symbol: bars[: world.today] for symbol, bars in world.bars.items()}, names=["symbol"]
    ).reset_index()


def _by_month(world, column):
    """A long table with a number for each stock at each month's end."""
    months = closes(world).groupby(lambda day: f"{day:%Y%m}").tail(1)
    return (
        months.div(months.sum(axis=1), axis=0).rename_axis(columns="symbol").stack().reset_index(name=column)
    )


_TABLES = {
    "prices": all_bars,
    "members": lambda world: pd.DataFrame(world.history, columns=["symbol", "start", "end"]),
    "sectors": lambda world: pd.DataFrame(world.members.items(), columns=["symbol", "sector"]),
    "events": lambda _: pd.DataFrame(
        [{"date": "2020-03-02", "symbol": "KO", "kind": "dividend", "value": 0.4}]
    ),
    "TB3MS": lambda world: world.fred["TB3MS"].rename_axis("observation_date").reset_index(name="TB3MS"),
    "weights": lambda world: _by_month(world, "weight"),
    "scores": lambda world: _by_month(world, "score"),
    "surprises": lambda world: _by_month(world, "surprise"),
    "accounts": lambda world: _by_month(world, "book_to_market"),
}


def provide_file(name, world, shared):
    """A made-up file of that name. One that only a publisher can write is taken from `shared()`."""
    path = Path(name)
    if path.exists():
        return
    if name.endswith("/"):
        path.mkdir()
        for symbol, bars in world.bars.items():
            bars[:TODAY].to_csv(path / f"{symbol}.csv")
    elif path.stem in _TABLES:
        table = _TABLES[path.stem](world)
        table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, index=False)
    else:
        path.symlink_to(next(shared().rglob(f"{path.stem}*{path.suffix}")))


def provide_missing(message, world):
    """Make the data set or account that an error asks for, if pages may take it for granted."""
    kind, name = (re.findall(r"There is no (data set|account) named '(\w+)'", message) or [(None, None)])[0]
    if (kind, name) == ("data set", "us"):
        tables = {"membership": _TABLES["members"](world), "sectors": _TABLES["sectors"](world)}
        paperdesk.import_data(all_bars(world), name="us", basis="raw", **tables)
    elif (kind, name) in (("account", "ref"), ("account", "lstm")):
        if paperdesk.list_data().empty:
            provide_missing("There is no data set named 'us'", world)
        paperdesk.backtest("reversal", "us", name, start="2022-10-01")
    elif (kind, name) == ("account", "mine"):
        Path("new").mkdir()
        for file in ("mine.py", "new/place.py"):
            Path(file).write_text(_MINE)
        paperdesk.create_account(name, "mine.py", "us")
    else:
        return False
    return True
