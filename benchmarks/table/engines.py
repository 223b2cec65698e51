"""The table's replays in vectorbt and backtrader's Cerebro. Each returns its number of fills.

They get every advantage: adjusted closes in one wide file, no dividends, margin or membership, no order where
nothing changes hands, and no ledger.
"""

import multiprocessing
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq

CASH, COST = 1e9, 0.0002


@cache
def _closes(files: str) -> pd.DataFrame:
    table = pq.ParquetFile(f"{files}/closes.parquet").read()
    return table.to_pandas(date_as_object=False).set_index("date")[:-1]


def _weights(files: str, name: str) -> tuple[pd.DataFrame, Any]:
    """The closes of the days and symbols that the file names, and its weights in that shape."""
    long = pyarrow.csv.read_csv(f"{files}/{name}").to_pandas(date_as_object=False)
    (rows, days), (columns, symbols) = long["date"].factorize(), long["symbol"].factorize()
    weights = np.zeros((len(days), len(symbols)))
    weights[rows, columns] = long["weight"]
    return _closes(files).loc[days[0] :, symbols], weights


def _simulate(closes: Any, weights: Any) -> Any:
    import vectorbt as vbt

    untouched = weights == 0
    untouched[1:] &= weights[:-1] == 0
    weights[untouched] = np.nan
    portfolio = vbt.Portfolio.from_orders(
        np.array(closes, order="C"),
        np.ascontiguousarray(weights),
        size_type="targetpercent",
        size_granularity=1,
        fees=COST,
        init_cash=CASH,
        cash_sharing=True,
        group_by=True,
        max_orders=int((~untouched).sum()),
        freq="1D",
    )
    portfolio.returns()
    return len(portfolio.order_records)


def warm_up() -> None:
    _simulate(np.ones((3, 3)), np.full((3, 3), 0.1))


def weights_in_vectorbt(files: str) -> int:
    return int(_simulate(*_weights(files, "weights.csv")))


def reversal_in_vectorbt(files: str, start: str, top: int, lookback: int = 5) -> int:
    closes = _closes(files)
    recent = np.ascontiguousarray(closes[max(0, closes.index.searchsorted(start) - lookback) :])
    past = np.nan_to_num(recent[lookback:] / recent[:-lookback], nan=1)
    order, weights = np.argpartition(past, [top - 1, -top], axis=1), np.zeros_like(past)
    np.put_along_axis(weights, order[:, :top], 0.5 / top, axis=1)
    np.put_along_axis(weights, order[:, -top:], -0.5 / top, axis=1)
    return int(_simulate(recent[lookback:], weights))


def sweep_in_vectorbt(files: str, start: str, top: int, lookbacks: int) -> int:
    first, *rest = [(files, start, top, lookback + 1) for lookback in range(lookbacks)]
    fills = reversal_in_vectorbt(*first)  # loads the closes and the compiled code once, before the fork
    with multiprocessing.get_context("fork").Pool() as pool:
        return fills + sum(pool.starmap(reversal_in_vectorbt, rest, chunksize=1))


def weights_in_cerebro(files: str) -> int:
    import backtrader as bt

    closes, weights = _weights(files, "quarter.csv")

    class Targets(bt.Strategy):  # type: ignore[misc]
        held, fills = np.zeros(closes.shape[1]), 0

        def next(self) -> None:
            row = len(self) - 1
            shares = np.trunc(weights[row] * self.broker.getvalue() / prices[row])
            changes, self.held = shares - self.held, shares
            for column in sorted(np.flatnonzero(changes), key=changes.__getitem__):
                (self.buy if changes[column] > 0 else self.sell)(self.datas[column], abs(changes[column]))
                self.fills += 1

    cerebro, closes = bt.Cerebro(stdstats=False), closes.ffill().bfill()
    prices, columns = closes.to_numpy(), dict.fromkeys(["open", "high", "low", "close"], 1)
    for _, close in closes.items():
        feed = bt.feeds.PandasDirectData(dataname=close.to_frame(), volume=-1, openinterest=-1, **columns)
        cerebro.adddata(feed)
    cerebro.broker.setcash(CASH)
    cerebro.broker.setcommission(commission=COST)
    cerebro.broker.set_coc(True)
    cerebro.broker.set_checksubmit(False)
    cerebro.addstrategy(Targets)
    return int(cerebro.run()[0].fills)
