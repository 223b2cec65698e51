"""The reversal sweep in vectorbt, on all cores. Prints each setting's Sharpe ratio as JSON.

It gets every advantage: no order where nothing changes hands, no sorting of orders, no logs, no ledger.
"""

import json
import multiprocessing
import sys
from itertools import product

import numpy as np
import pandas as pd
import vectorbt as vbt

from benchmarks.sweep import CASH, FIRST_ROW, LOOKBACKS, TOPS

closes = pd.read_parquet(sys.argv[1]).to_numpy()


def sharpe(lookback, top):
    past = closes[FIRST_ROW:] / closes[FIRST_ROW - lookback : -lookback]
    order = np.argpartition(past, [top - 1, -top], axis=1)
    weights = np.zeros_like(past)
    np.put_along_axis(weights, order[:, :top], 0.5 / top, axis=1)
    np.put_along_axis(weights, order[:, -top:], -0.5 / top, axis=1)
    untouched = weights == 0
    untouched[1:] &= weights[:-1] == 0
    weights[untouched] = np.nan
    returns = vbt.Portfolio.from_orders(
        closes[FIRST_ROW:],
        weights,
        size_type="targetpercent",
        size_granularity=1,
        fees=0.0002,
        init_cash=CASH,
        cash_sharing=True,
        group_by=True,
        max_orders=int((~untouched).sum()),
        freq="1D",
    ).returns()
    return lookback, top, returns.mean() / returns.std() * 252**0.5


if __name__ == "__main__":
    first, *rest = product(LOOKBACKS, TOPS)
    found = [sharpe(*first)]  # loads the compiled code once, before the fork
    with multiprocessing.get_context("fork").Pool() as pool:
        print(json.dumps(found + pool.starmap(sharpe, rest, chunksize=1)))
