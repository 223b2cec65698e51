"""Dashboard pages and 25-year reports, on a ledger of 50 accounts and 5 million fills."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from urllib.request import ProxyHandler, build_opener

import numpy as np

import paperdesk
from benchmarks.inspection import build_ledger
from benchmarks.timing import PAPERDESK, print_table, run_process
from paperdesk.signals.model import Fitted, Model, TrainingRows
from paperdesk.workspace import Workspace

# A tear sheet from daily returns alone: no attribution, costs, exposure or forecasts.
_WITH_QUANTSTATS = """
import sqlite3, sys, pandas as pd, quantstats
sql = "SELECT date, return FROM daily_pnl WHERE account = 'reversal'"
returns = pd.read_sql(sql, sqlite3.connect(sys.argv[1]), "date", parse_dates="date")["return"]
quantstats.reports.html(returns, output=sys.argv[2])
"""


@dataclass(frozen=True)
class LastWeek(Model):
    """Costs nothing to fit, and leaves as many forecasts to rank as a daily network."""

    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {"returns": view.array("returns", 5)})

    def fit(self, rows, seed, device):
        return Fitted({"weight": -np.ones(1)}, {"train_loss": [2.0, 1.0]})

    def forecaster(self, fitted):
        return lambda view: fitted.tensors["weight"] * view.array("returns", 5).sum(axis=0)


class Modelled(paperdesk.ModelRanking):
    def model(self):
        return LastWeek()


def add_accounts(home: Path) -> None:
    paperdesk.backtest(
        Modelled(top=5), "made-up", "modelled", start="2000-01-01", cash=1e8, jobs=1, home=home
    )
    for number in range(5):
        paperdesk.create_account(
            f"live-{number}", "reversal", "made-up", settings={"top": 5}, start="2023-10-02", home=home
        )
    paperdesk.run_once(home=home)


def dashboard_rows(home: Path) -> list[dict[str, object]]:
    """Each page's first request, in this order, to a new server; then the same request again."""
    fill = paperdesk.fills("reversal", start="2020-06-01", end="2020-06-01", home=home).iloc[0]
    tabs = ("returns", "trading", "attribution", "latest", "blotter")
    pages = ["", "today", *(f"account/{tab}?name=reversal" for tab in tabs), "account/returns?name=steady"]
    pages += [f"account/blotter?name=reversal&{query}" for query in ("page=1000", "symbol=S123&side=sell")]
    pages += [f"account/why?name=reversal&symbol={fill['symbol']}&date=2020-06-01"]
    pages += ["account/backtest?name=live-0", "account/model?name=modelled"]
    script = "import sys, paperdesk; paperdesk.serve(port=0, home=sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", script, home], stderr=subprocess.PIPE, text=True) as server:
        try:
            origin, opener = (
                re.search(r"http\S+", server.stderr.readline())[0],
                build_opener(ProxyHandler({})),
            )
            opener.open(f"{origin}static/page.css").read()

            def seconds(page: str) -> float:
                started = perf_counter()
                opener.open(origin + page).read()
                return perf_counter() - started

            return [{"page": f"/{page}", "first": seconds(page), "again": seconds(page)} for page in pages]
        finally:
            server.terminate()


def main() -> None:
    """A folder may be named, to keep the ledger (1.4 GB) for the next run."""
    with TemporaryDirectory() as scratch:
        home = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not Workspace(home).ledger.exists():
            build_ledger(home)
        if "modelled" not in set(paperdesk.accounts(home=home)["name"]):
            add_accounts(home)
        print_table(dashboard_rows(home))
        out = Path(scratch, "report.html")
        commands = {name: [*PAPERDESK, "report", name, "--out", out] for name in ("reversal", "modelled")}
        commands["(QuantStats)"] = [sys.executable, "-c", _WITH_QUANTSTATS, home / "ledger.sqlite", out]
        runs = {
            name: min((run_process(command, home) for _ in range(2)), key=lambda run: run.seconds)
            for name, command in commands.items()
        }
        print()
        print_table(
            [{"report": name, "seconds": run.seconds, "MB": run.megabytes} for name, run in runs.items()]
        )
        print(f"\nAgainst QuantStats: {runs['(QuantStats)'].seconds / runs['reversal'].seconds:.1f}x")


if __name__ == "__main__":
    main()
