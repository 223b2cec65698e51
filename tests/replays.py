"""Running small made-up accounts, and reading back what the ledger holds."""

from dataclasses import dataclass
from functools import partial
from itertools import count

import pandas as pd

import paperdesk
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

FREE = {"cost": "0", "borrow": 0}
PLAIN_RULES = {"fractional": False, "max_volume": None, "trust_bars": True}  # as other engines trade
_numbers = count()


@dataclass
class Books:
    """An account's rows, straight from SQL."""

    name: str
    workspace: Workspace

    def __getattr__(self, table):
        with Ledger.open(self.workspace) as ledger:
            read = partial(pd.read_sql, con=ledger.connection, params=[self.name])
            if table == "account":
                return read("SELECT * FROM accounts WHERE name = ?").iloc[0]
            rows = read(f"SELECT t.* FROM {table} t JOIN accounts a ON a.id = account_id WHERE name = ?")
        order = [key for key in ("id", "date", "security") if key in rows]
        # `ordered_on` says only where an order is stored, and `orders` is the same either way.
        rows = rows.drop(columns=["account_id", "ordered_on"], errors="ignore")
        return rows.sort_values(order, ignore_index=True)


def weights_file(workspace, close, weights):
    """`weights` is {row: {symbol: weight}}; an empty row means all cash."""
    rows = [
        (close.index[row].date(), symbol, weight)
        for row, by_symbol in weights.items()
        for symbol, weight in (by_symbol or {close.columns[0]: 0}).items()
    ]
    workspace.root.mkdir(parents=True, exist_ok=True)
    path = workspace.root / f"weights-{next(_numbers)}.csv"
    pd.DataFrame(rows, columns=["date", "symbol", "weight"]).to_csv(path, index=False)
    return path


def trade(workspace, close, weights, data="test", cash=10_000, **options):
    """Backtest the weights on a stored data set, in whole shares and without costs unless given."""
    name, settings = f"account-{next(_numbers)}", {"file": weights_file(workspace, close, weights)}
    options = FREE | {"start": close.index[0], "fractional": False} | options
    paperdesk.backtest("weights", data, name, settings=settings, cash=cash, home=workspace, **options)
    return Books(name, workspace)


def events(close, *rows):
    """An events table from (row, symbol, kind, {value, other, ratio})."""
    made = [{"date": close.index[row], "symbol": s, "kind": kind, **terms} for row, s, kind, terms in rows]
    return pd.DataFrame(made, columns=["date", "symbol", "kind", "value", "other", "ratio"])
