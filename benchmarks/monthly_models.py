"""Takeuchi's features and walk-forward, and one fold of each deep-pricing model, on the shared panel.

python -m benchmarks.monthly_models [features] [walks] [pricing]
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory
from time import process_time
from timeit import repeat

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

import paperdesk
from benchmarks.timing import PAPERDESK, SHARED, print_table, run_process
from paperdesk.arrays import Array
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.pricing.model import LEARNERS, TRAINING, PricingModel
from paperdesk.signals.pricing.networks import Convolution, LastMonthEncoder, Recurrent
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.workspace import Workspace

PANEL = SHARED / "us_daily.parquet"
MACRO = ["PredictorData2024_user_edited.xlsx", "F-F_Research_Data_5_Factors_2x3.csv"]
BASELINE_STOCKS = 30  # the baseline's cost is per stock and month, so a sample gives its rate


def cpu_seconds(call: Callable[[], object], repeats: int) -> float:
    """All that is timed here runs on one thread, so this is its time on an idle machine."""
    return min(repeat(call, timer=process_time, repeat=repeats, number=1))


def market_in(home: Path, name: str) -> Market:
    return Market(DataSet(Workspace.at(home), name).version())


def our_features(market: Market) -> dict[date, Array]:
    ends = MarketView(market, len(market.dates) - 1).month_ends()
    return {market.date(row): TakeuchiModel().features(MarketView(market, row)) for row in ends}


def a_stock_and_a_date_at_a_time(closes: pd.DataFrame, ends: pd.DatetimeIndex) -> pd.DataFrame:
    """The tutorial's method: shifts for the months, a look-up by date for the days, z-scores by group."""
    stocks = {}
    for symbol, close in closes.items():
        close = close.loc[close.first_valid_index() : close.last_valid_index()].ffill()
        monthly = close.reindex(ends).dropna()
        months = pd.DataFrame({n: monthly.shift(12 - n) for n in range(13)}).dropna()
        dates = pd.DataFrame({n: close.index.to_series().shift(20 - n) for n in range(21)}).loc[months.index]
        days = pd.DataFrame(np.nan, months.index, dates.columns)
        for day in months.index:
            days.loc[day] = close.loc[dates.loc[day].to_numpy()].to_numpy()
        stocks[symbol] = pd.concat(
            [closes.iloc[:, 1:].div(closes[0], axis=0) - 1 for closes in (months, days)], axis=1
        )
    table = pd.concat(stocks, names=["symbol", "date"]).set_axis(range(32), axis=1)
    return table.groupby("date").transform(lambda values: (values - values.mean()) / values.std())


def features(home: Path) -> None:
    markets = [market_in(home, "all") for _ in range(3)]
    months = [market.closes_month for market in markets][-1]  # the calendar is loaded with the data
    count = sum(np.isfinite(values).all(1).sum() for values in our_features(market_in(home, "all")).values())
    closes = pd.DataFrame(markets[0].close, pd.DatetimeIndex(markets[0].dates), markets[0].securities)
    ours = cpu_seconds(lambda: our_features(markets.pop()), 3)  # each from closes alone

    sample = closes.sample(BASELINE_STOCKS, axis=1, random_state=0).rename_axis("date")
    started = process_time()
    theirs = a_stock_and_a_date_at_a_time(sample, closes.index[months])
    scaled = (process_time() - started) * count / len(theirs)
    paperdesk.import_data(sample.reset_index(), name="sample", home=home)
    market, day = market_in(home, "sample"), date(2023, 12, 29)
    expected = theirs.xs(pd.Timestamp(day), level="date").reindex(market.securities)
    np.testing.assert_allclose(our_features(market)[day][:, :32], expected, atol=1e-5)
    print_table(
        [
            {"Takeuchi's features": "ours", "stock-months": count, "seconds": ours, "ratio": 1.0},
            {"Takeuchi's features": f"the tutorial's way, scaled from {BASELINE_STOCKS} stocks"}
            | {"stock-months": count, "seconds": scaled, "ratio": scaled / ours},
        ]
    )


def walks(home: Path) -> None:
    rows = []
    for strategy, data in [("takeuchi", "members"), ("takeuchi", "all"), ("deep-pricing", "members")]:
        name = f"{strategy}-{data}"
        before = sum(getrusage(RUSAGE_CHILDREN)[:2])
        run = run_process(
            [*PAPERDESK, "backtest", strategy, "--data", data, "--name", name, "--jobs", 1], home
        )
        times = {"seconds": run.seconds, "CPU seconds": sum(getrusage(RUSAGE_CHILDREN)[:2]) - before}
        folds = len(paperdesk.account(name, home=home).models)
        rows.append({"prices to ledger": strategy, "stocks": data, "folds": folds} | times)
    print_table(rows)


class TorchConvolution(nn.Conv1d):
    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.mT).mT


class TorchEncoder(nn.TransformerEncoderLayer):
    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs)[:, -1]


class Untuned(PricingModel):
    """With Conv1d, the whole of PyTorch's Transformer layer, and recurrent gates that read every input."""

    def network(self, shape: tuple[int, ...]) -> nn.Module:
        network, size = super().network(shape), self.hidden
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, Convolution):
                    setattr(parent, name, TorchConvolution(size, size, 3, padding=1))
                elif isinstance(child, LastMonthEncoder):
                    setattr(
                        parent, name, TorchEncoder(size, 2, 2 * size, 0, batch_first=True, norm_first=True)
                    )
                elif isinstance(child, Recurrent):
                    network[0], child.cell = nn.Identity(), type(child.cell)(shape[1], size)
        return network


def pricing(home: Path) -> None:
    market = market_in(home, "members")
    view, rows = MarketView(market, market.row(date(2023, 12, 31))), []
    started = process_time()
    examples = len(PricingModel().training_rows(view).arrays["labels"])
    print(f"One fold's {examples:,} stock-months, from the stored bars: {process_time() - started:.2f} s")
    once = replace(TRAINING, epochs=1)
    for learner in LEARNERS:
        model = PricingModel(learner=learner)
        data = model.training_rows(view)

        def seconds(model: PricingModel, repeats: int = 2, data=data) -> float:
            return cpu_seconds(lambda: model.fit(data, 0, "cpu"), repeats)

        epoch = seconds(replace(model, training=once))
        untuned = seconds(Untuned(learner=learner, training=once)) if model.history > 1 else None
        rows.append({"model": learner, "fit": seconds(model, 1), "epoch": epoch, "untuned epoch": untuned})
    print_table(rows)


def main() -> None:
    parts = {part.__name__: part for part in (features, walks, pricing)}
    with TemporaryDirectory() as folder:
        home = Path(folder)
        paperdesk.import_data(PANEL, name="all", home=home)
        tables = {"membership": SHARED / "sp500_membership.csv", "sectors": SHARED / "sectors.csv"}
        macro = [SHARED / "macro" / name for name in MACRO]
        paperdesk.import_data(PANEL, name="members", macro=macro, home=home, **tables)
        for name in sys.argv[1:] or parts:
            with threadpool_limits(1):
                parts[name](home)


if __name__ == "__main__":
    main()
