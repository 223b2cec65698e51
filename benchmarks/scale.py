"""Time and peak memory of the stock pickers on a made-up market of 30 years, at 600 stocks and at 6,000.

Each runs in a process of its own: its features for every month, then a short backtest, which trains one
fold. A fit is one epoch, or ten trees: more take longer, but hold no more of the data.

python -m benchmarks.scale [STOCKS]...
"""

import sys
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import PAPERDESK, print_table, run_process
from paperdesk.market.calendar import sessions
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.scheduler.replay import run_backtest
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.signals.pricing.characteristics import ranked_characteristics
from paperdesk.signals.pricing.factors import FACTORS
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.workspace import Workspace

FIRST_YEAR, LAST_YEAR = 1994, 2023
# The sector LSTM's features are the panel of returns itself.
CASES = {
    "takeuchi": ("takeuchi", {"epochs": 1}, TakeuchiModel().features),
    "deep-pricing": ("deep-pricing", {"epochs": 1}, ranked_characteristics),
    "sector-lstm": ("sector-lstm", {"epochs": 1}, None),
    "forest": ("sector-lstm", {"learner": "forest", "trees": 10}, None),
}


def write_files(folder: Path, stocks: int) -> None:
    rng, days = np.random.default_rng(0), sessions("XNYS", FIRST_YEAR, LAST_YEAR)
    symbols = pa.array([f"S{number:05}" for number in range(stocks)])
    (folder / "bars").mkdir()
    for group in np.array_split(np.arange(stocks), max(1, stocks // 200)):
        close = 50 * np.exp(rng.normal(0, 0.015, (len(group), len(days))).cumsum(1)).ravel()
        bars = {"date": np.tile(days, len(group)), "symbol": symbols.take(group.repeat(len(days)))}
        bars |= {"open": close, "high": close * rng.uniform(1, 1.02, len(close)), "low": close * 0.99}
        bars |= {"close": close, "adj_close": close, "volume": rng.integers(1e4, 1e6, len(close))}
        pq.write_table(pa.table(bars), folder / "bars" / f"{group[0]}.parquet", use_dictionary=["symbol"])
    sectors = [f"Sector {number % 11}" for number in range(stocks)]
    pd.DataFrame({"symbol": symbols, "sector": sectors}).to_csv(folder / "sectors.csv", index=False)
    months = pd.date_range(f"{FIRST_YEAR}-01-31", f"{LAST_YEAR}-12-31", freq="ME", name="date")
    series = sorted({name for own in FACTORS.values() for name in own})
    macro = pd.DataFrame(rng.uniform(0.01, 0.05, (len(months), len(series))), months, series)
    macro.melt(var_name="series", ignore_index=False).to_csv(folder / "macro.csv")


def run_case(case: str) -> None:
    strategy, settings, features = CASES[case]
    workspace = Workspace.at()
    market = Market(DataSet(workspace, "made-up").version())
    ends = MarketView(market, len(market.dates) - 1).month_ends()
    held = [features(MarketView(market, row)) for row in ends] if features else []
    options = {"data": "made-up", "start": f"{LAST_YEAR}-01-20", "end": f"{LAST_YEAR}-02-03"}
    asked = AccountSettings.of(options | {"strategy": strategy, "settings": settings})
    run_backtest(workspace, case, asked, jobs=1, market=market)
    del held  # kept until now, so that the peak counts them


def main(sizes: list[int]) -> None:
    rows = []
    for stocks in sizes:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_files(folder, stocks)
            files = [folder / "bars", "--sectors", folder / "sectors.csv", "--macro", folder / "macro.csv"]
            commands = {"import": [*PAPERDESK, "data", "import", *files, "--name", "made-up"]}
            commands |= {case: [sys.executable, "-m", "benchmarks.scale", case] for case in CASES}
            for name, command in commands.items():
                before = sum(getrusage(RUSAGE_CHILDREN)[:2])
                peak = run_process(command, folder / "home").megabytes / 1024
                seconds = sum(getrusage(RUSAGE_CHILDREN)[:2]) - before
                rows.append({"stocks": stocks, "run": name, "CPU seconds": seconds, "GB": peak})
    print_table(rows)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in CASES:
        run_case(sys.argv[1])
    else:
        main([int(size) for size in sys.argv[1:]] or [600, 6000])
