"""`pnl`, `why` and `--help` as whole processes, on a ledger of 50 accounts and 5 million fills."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import paperdesk
from benchmarks.timing import PAPERDESK, Run, best_seconds, print_table, run_process
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

ACCOUNTS, DAYS, STOCKS = 50, 25 * 252, 500
_COPIED = ("securities", "decisions", "targets", "orders", "fills", "events", "positions", "days")
# The least that a user of empyrical must do for six of the summary's figures.
_WITH_EMPYRICAL = """
import sqlite3, sys, empyrical as e, pandas as pd
query = "SELECT return FROM daily_pnl WHERE account = 'reversal'"
r = pd.read_sql(query, sqlite3.connect(sys.argv[1]))["return"]
measures = e.sharpe_ratio, e.cum_returns_final, e.annual_return, e.annual_volatility, e.sortino_ratio
print(*(measure(r) for measure in (*measures, e.max_drawdown)))
"""


def build_ledger(home: Path) -> None:
    """Two 25-year accounts of about 100,000 fills, `reversal` and `steady`, and copies of the first.

    `steady` trades the same few names throughout, so their average cost depends on every one of its fills.
    """
    from paperdesk.market.calendar import sessions

    dates = pd.DatetimeIndex(sessions("XNYS", 1999, 2024)[:DAYS], name="date")
    returns = np.random.default_rng(0).normal(0.0004, 0.015, (DAYS, STOCKS + 1))
    prices = pd.DataFrame(
        50 * np.cumprod(1 + returns, axis=0), dates, [*(f"S{n:03}" for n in range(STOCKS)), "SPY"]
    )
    paperdesk.import_data(prices, name="made-up", home=home)
    paperdesk.backtest("reversal", "made-up", "reversal", settings={"top": 5}, cash=1e8, home=home)
    paperdesk.backtest(prices.iloc[:, :16] * 0 + 0.06, "made-up", "steady", cash=1e8, home=home)
    with Ledger.open(Workspace(home)) as ledger:
        ledger.execute("PRAGMA foreign_keys = OFF")

        def others(table: str, *keys: str) -> str:
            columns = (row["name"] for row in ledger.execute(f"PRAGMA table_info({table})").fetchall())
            return ", ".join(f'"{name}"' for name in columns if name not in keys)

        for number in range(3, ACCOUNTS + 1):
            with ledger.transaction():
                columns = others("accounts", "id", "name")
                ledger.execute(
                    f"INSERT INTO accounts (id, name, {columns}) "
                    f"SELECT ?, ?, {columns} FROM accounts WHERE id = 1",
                    [number, f"copy-{number}"],
                )
                for table in _COPIED:
                    columns = others(table, "account_id")
                    ledger.execute(
                        f"INSERT INTO {table} (account_id, {columns}) "
                        f"SELECT ?, {columns} FROM {table} WHERE account_id = 1",
                        [number],
                    )


def measure(home: Path) -> None:
    def best(*command: object) -> Run:
        return min((run_process(command, home) for _ in range(3)), key=lambda run: run.seconds)

    with Ledger.open(Workspace(home)) as ledger:
        accounts, fills = ledger.execute("SELECT count(*), sum(fills) FROM account_totals").fetchone()
    fill = paperdesk.fills("reversal", start="2020-06-01", end="2020-06-01", home=home).iloc[0]
    commands = ["--help", "pnl reversal", "pnl steady", "pnl reversal --format json"]
    commands += [f"pnl reversal --by {by} --format csv" for by in ("day", "symbol")]
    commands += ["accounts", "positions reversal", f"why reversal {fill['symbol']} 2020-06-01"]
    runs = {command: best(*PAPERDESK, *command.split()) for command in commands}
    peer = runs["(empyrical, six figures)"] = best(
        sys.executable, "-c", _WITH_EMPYRICAL, home / "ledger.sqlite"
    )
    ours = runs["pnl reversal --format json"]
    if not np.isclose(json.loads(ours.output)["sharpe"], float(peer.output.split()[0]), rtol=1e-9):
        raise SystemExit("empyrical gives another Sharpe ratio.")
    print(f"{accounts} accounts, {fills:,} fills\n")
    print_table([{"command": name, "seconds": run.seconds} for name, run in runs.items()])
    print(f"\nThe whole summary against empyrical's six figures: {peer.seconds / ours.seconds:.1f}x")
    headline = best_seconds(paperdesk.account("reversal", home=home).headline)
    print(f"The summary that `backtest` prints, for 25 years: {headline * 1000:.0f} ms")


def main() -> None:
    """A folder may be named, to keep the ledger (1 GB) for the next run."""
    with TemporaryDirectory() as scratch:
        home = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not Workspace(home).ledger.exists():
            build_ledger(home)
        measure(home)


if __name__ == "__main__":
    main()
