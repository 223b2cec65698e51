"""Rank correlation, quantile returns and turnover in Alphalens, without its charts. Prints JSON."""

import json
import sys
from contextlib import redirect_stdout

import pandas as pd
from alphalens import performance, utils

HORIZONS, QUANTILES, LOOKBACK = (1, 5, 21), 5, 5


def measures(scores, closes):
    """By horizon. `scores` is a Series by (date, symbol), and `closes` a frame of dates by symbols."""
    with redirect_stdout(sys.stderr):
        data = utils.get_clean_factor_and_forward_returns(
            scores, closes, quantiles=QUANTILES, periods=HORIZONS, filter_zscore=None
        )
    ics = performance.factor_information_coefficient(data).mean()
    returns, _ = performance.mean_return_by_quantile(data)
    ends = data["factor_quantile"]
    return {
        "rank_ic": ics.tolist(),
        "spread": (returns.iloc[-1] - returns.iloc[0]).tolist(),
        "turnover": [
            sum(performance.quantile_turnover(ends, end, horizon).mean() for end in (1, QUANTILES)) / 2
            for horizon in HORIZONS
        ],
    }


if __name__ == "__main__":
    prices = pd.read_parquet(sys.argv[1])
    print(json.dumps(measures((1 - prices / prices.shift(LOOKBACK)).stack().dropna(), prices)))
