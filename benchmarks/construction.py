"""A daily backtest with the optimiser and market impact, beside cvxportfolio's, and at ten times the stocks.

    PAPERDESK_BENCH_CVXPORTFOLIO=ITS_PYTHON python -m benchmarks.construction [--days 1000]

Both are timed as whole processes. Paperdesk estimates risk and impact, and writes its ledger, within its
time. The peer is handed those estimates, so that it solves the same problem, and is not timed for them.
"""

import json
import os
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import paperdesk
from benchmarks.timing import PAPERDESK, SHARED, Run, compile_package, print_table, run_process
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.strategies.risk import standardised
from paperdesk.workspace import Workspace

PEER = os.environ.get("PAPERDESK_BENCH_CVXPORTFOLIO")  # a Python that has cvxportfolio
STOCKS, HISTORY = 500, 300  # days before the first decision
TERMS = {"cash": 1e8, "fee": 2e-4, "borrow": 0.003, "aversion": 10.0, "position": 0.02}
IC = 0.02


def real_bars(days: int) -> pd.DataFrame:
    """The 500 most traded stocks that have a bar on each of the last days to the end of 2023."""
    bars = pd.read_parquet(SHARED / "us_daily.parquet")
    dates = pd.to_datetime(bars["date"])
    bars = bars[dates.isin(np.unique(dates[dates < "2024"])[-(days + HISTORY) :])]
    traded = (bars["close"] * bars["volume"]).groupby(bars["symbol"], observed=True).agg(["count", "min"])
    chosen = traded[traded["count"] == days + HISTORY].nlargest(STOCKS, "min").index
    return bars[bars["symbol"].isin(chosen)]


def made_up_bars(dates: pd.Series, stocks: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.01, (len(dates), 1)) * rng.uniform(0.5, 1.5, stocks)
    returns += rng.normal(size=returns.shape) * rng.uniform(0.008, 0.025, stocks)
    symbols = pd.Index([f"S{number:04}" for number in range(stocks)], name="symbol")
    close = pd.DataFrame(50 * np.cumprod(1 + returns, axis=0), pd.Index(dates, name="date"), symbols).stack()
    volume = rng.lognormal(15, 0.5, len(close))
    return pd.DataFrame({"close": close, "adj_close": close, "volume": volume}).reset_index()


def imported(home: Path, name: str, bars: pd.DataFrame, sectors: pd.DataFrame) -> Market:
    paperdesk.import_data(bars, name=name, sectors=sectors, home=home)
    return Market(DataSet(Workspace.at(home), name).version(), trust_bars=True)


def backtest(home: Path, data: str, market: Market, days: int, size: float = 1) -> Run:
    """`size` is the universe's, in 500s: capital grows with it, and risk aversion keeps the book as broad."""
    options = {
        "data": data,
        "name": f"{data}-{days}",
        "start": market.date(HISTORY),
        "end": market.date(HISTORY + days - 1),
        "cash": TERMS["cash"] * size,
        "cost": f"{TERMS['fee'] * 1e4}bps",
        "borrow": TERMS["borrow"],
        "impact": 1,
        "max-position": TERMS["position"] / size,
        "max-volume": "none",
        "fill": "same-close",
    }
    settings = {"weighting": "optimal", "ic": IC, "risk_aversion": TERMS["aversion"] * size}
    words = [f"--{name}={value}" for name, value in options.items()]
    words += [f"--set={name}={value}" for name, value in settings.items()]
    return run_process([*PAPERDESK, "backtest", "reversal", "--trust-bars", *words], home)


def save_problem(market: Market, path: Path) -> None:
    """From the day before the first decision, which the peer needs as history."""
    rows, growth = range(HISTORY - 1, len(market.days)), market.panel("growth")
    models = [paperdesk.risk_model(paperdesk.MarketView(market, row)) for row in rows]
    leads = [standardised(-growth[row] / growth[row - 5], market.members[row]) for row in rows]
    specific = np.array([model.specific for model in models])
    loadings = np.zeros((len(rows), max(len(model.factors) for model in models), specific.shape[1]))
    for day, model in zip(loadings, models, strict=True):
        day[: len(model.factors)] = model.loadings.T
    np.savez(
        path,
        dates=market.dates[rows].astype("M8[ns]"),
        symbols=market.securities.astype(str),
        returns=np.vstack([market.panel("returns")[HISTORY:], np.zeros(specific.shape[1])]),
        alpha=IC * np.sqrt(specific) * leads,
        loadings=loadings,
        specific=specific,
        impact=[
            paperdesk.Costs(impact=1).impact_rates(paperdesk.MarketView(market, row - 1)) for row in rows
        ],
        **TERMS,
    )


def beside_the_peer(home: Path, days: int) -> Market:
    bars, sectors = real_bars(days), pd.read_csv(SHARED / "sectors.csv")
    market = imported(home, "real", bars, sectors[sectors["symbol"].isin(bars["symbol"])])
    backtest(home, "real", market, 2)  # which stores the panels
    runs = {"Paperdesk": backtest(home, "real", market, days)}
    equity = {"Paperdesk": paperdesk.pnl(f"real-{days}", by="day", home=home)["equity"].to_numpy()}
    if PEER:
        save_problem(market, home / "problem.npz")
        script = Path(__file__).parent / "peers" / "with_cvxportfolio.py"
        runs["cvxportfolio"] = run_process([PEER, script, home / "problem.npz"])
        equity["cvxportfolio"] = np.array(json.loads(runs["cvxportfolio"].output.splitlines()[-1]))
    returns = {name: np.diff(np.log(values)) for name, values in equity.items()}
    print(f"{len(market.securities)} stocks, {days} days")
    print_table(
        [
            {
                "engine": name,
                "seconds": run.seconds,
                "CPU seconds": run.cpu_seconds,
                "CPU ratio": run.cpu_seconds / runs["Paperdesk"].cpu_seconds,
                "final equity": equity[name][-1],
                "volatility %": 100 * returns[name].std() * 252**0.5,
                "correlation": f"{np.corrcoef(returns[name], returns['Paperdesk'])[0, 1]:.5f}",
            }
            for name, run in runs.items()
        ]
    )
    return market


def at_scale(home: Path, dates: pd.Series) -> None:
    """A day's cost is the difference between a long and a short backtest."""
    table, days = [], len(dates) - HISTORY
    for size in (1, 10):
        bars, name = made_up_bars(dates, STOCKS * size), f"made-up-{size}"
        symbols = bars["symbol"].unique()
        sectors = pd.DataFrame({"symbol": symbols, "sector": [f"G{n % 11}" for n in range(len(symbols))]})
        market = imported(home, name, bars, sectors)
        _, short, long = (backtest(home, name, market, span, size) for span in (2, 3, days))
        a_day = 1e3 * (long.cpu_seconds - short.cpu_seconds) / (days - 3)
        table.append({"stocks": len(symbols), "CPU ms a day": a_day})
    print_table(table)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=1000)
    days = parser.parse_args().days
    compile_package()
    with TemporaryDirectory() as folder:
        market = beside_the_peer(Path(folder), days)
        at_scale(Path(folder), pd.Series(market.dates[: HISTORY + 250]))


if __name__ == "__main__":
    main()
