"""The least that pyarrow, pandas and sqlite3 need for a job, without Paperdesk's checks.

Each function imports for itself, so that its process pays only for what it uses.
"""

import json
import os
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import Any

HOME = Path(os.environ["PAPERDESK_HOME"])
_MAIN = "(SELECT id FROM accounts WHERE name = 'main')"


def read(path: str) -> Any:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    def one(file: Path) -> Any:
        bars = pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(use_threads=False))
        return bars.append_column("symbol", pa.repeat(file.stem, len(bars)))

    if path.endswith(".csv"):
        return pyarrow.csv.read_csv(path)
    if not (files := sorted(Path(path).glob("*.csv"))):
        return pq.ParquetDataset(path).read()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return pa.concat_tables(pool.map(one, files), promote_options="permissive")


def store(bars: Any, out: str) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(bars if isinstance(bars, pa.Table) else pa.table(bars), out, use_dictionary=["symbol"])
    return len(bars)


def frame(path: str) -> Any:
    import pandas as pd

    return pd.read_parquet(path)


def printed(rows: Any) -> int:
    """As CSV, by pyarrow, which is several times as fast as pandas."""
    import pyarrow as pa
    import pyarrow.csv

    pyarrow.csv.write_csv(pa.table(rows), sys.stdout.buffer)
    return len(rows)


def unzip(path: str) -> int:
    from zipfile import ZipFile

    with ZipFile(path) as archive:
        return sum(len(json.loads(archive.read(name))["facts"]) for name in archive.namelist())


def jumps(path: str) -> int:
    """One of the ten checks."""
    import numpy as np
    import pyarrow.parquet as pq

    closes = pq.ParquetDataset(path).read(["adj_close"])["adj_close"].to_numpy()
    return int((np.abs(np.diff(np.log(closes))) > 0.37).sum())


def query(sql: str) -> Any:
    import pandas as pd

    with closing(sqlite3.connect(HOME / "ledger.sqlite")) as ledger:
        return pd.read_sql(sql.replace("MAIN", _MAIN), ledger)


def delete() -> None:
    with closing(sqlite3.connect(HOME / "ledger.sqlite")) as ledger, ledger:
        for table in ("fills", "stored_orders", "targets", "positions", "events", "decisions", "days"):
            ledger.execute(f"DELETE FROM {table} WHERE account_id = {_MAIN}")


def export(out: str) -> None:
    import pyarrow as pa
    import pyarrow.csv

    for table in ("days", "fills", "orders", "positions"):
        rows = query(f"SELECT * FROM {table} WHERE account_id = MAIN")
        pyarrow.csv.write_csv(pa.table(rows), f"{out}-{table}.csv")


def copy(out: str) -> None:
    shutil.copytree(HOME, out, ignore=shutil.ignore_patterns(".*"))


def _returns(account: str) -> Any:
    days = query(f"SELECT date, return FROM daily_pnl WHERE account = '{account}'")
    return days.astype({"date": "M8[ns]"}).set_index("date")["return"]


def with_empyrical(account: str) -> list[float]:
    import empyrical as e

    returns = _returns(account)
    measures = e.sharpe_ratio, e.cum_returns_final, e.annual_return, e.annual_volatility, e.sortino_ratio
    return [measure(returns) for measure in (*measures, e.max_drawdown)]


def with_quantstats(account: str, out: str) -> None:
    """A tear sheet from daily returns alone: no attribution, costs, exposure or forecasts."""
    import quantstats

    quantstats.reports.html(_returns(account), output=out)


def _get(source: str, path: str) -> Any:
    from urllib.request import ProxyHandler, Request, build_opener

    keys = {name.replace("_", "-"): os.environ[name] for name in ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY")}
    request = Request(os.environ[f"PAPERDESK_{source}_URL"] + path, headers=keys)
    return json.load(build_opener(ProxyHandler({})).open(request))


def from_alpaca(symbols: str, out: str) -> int:
    import pyarrow as pa

    names, bars = symbols.split(","), []
    span = f"start=2016-01-01&end={date.today() - timedelta(1)}&timeframe=1Day&adjustment=raw&feed=iex"
    for first in range(0, len(names), 100):
        batch = ",".join(names[first : first + 100])
        reply = _get("ALPACA_DATA", f"/v2/stocks/bars?symbols={batch}&{span}&limit=10000")
        bars += [bar | {"symbol": symbol} for symbol, rows in reply["bars"].items() for bar in rows]
    return store(pa.Table.from_pylist(bars), out)


def from_yahoo(symbols: str) -> list[Any]:
    span = f"period1=0&period2={2**32}"
    return [_get("YAHOO", f"/v8/finance/chart/{symbol}?{span}") for symbol in symbols.split(",")]
