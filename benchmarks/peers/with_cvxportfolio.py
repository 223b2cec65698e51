"""cvxportfolio's backtest of the problem that `benchmarks.construction` saved. It prints daily equity."""

import json
import sys

import cvxportfolio as cvx
import numpy as np
import pandas as pd

VOLUME = 1e8  # the saved impact rates hold each stock's volume already


def main(path: str) -> None:
    given = dict(np.load(path))
    days, symbols = pd.DatetimeIndex(given["dates"]), list(given["symbols"])

    def daily(name: str) -> pd.DataFrame:
        return pd.DataFrame(given[name], days, symbols)

    def costs(**expected: object) -> list[object]:
        sigma = daily("impact") * VOLUME**0.5
        trading = cvx.TransactionCost(a=float(given["fee"]), b=1.0, sigma=sigma, **expected)
        return [trading, cvx.HoldingCost(short_fees=100 * float(given["borrow"]), periods_per_year=252)]

    volumes = pd.DataFrame(VOLUME, days, symbols)
    by_factor = pd.MultiIndex.from_product([days, range(given["loadings"].shape[1])])
    loadings = pd.DataFrame(given["loadings"].reshape(len(by_factor), -1), by_factor, symbols)
    risk = cvx.FactorModelCovariance(F=loadings, d=daily("specific"))
    trading, holding = costs(volume_hat=volumes)
    objective = cvx.ReturnsForecast(daily("alpha")) - float(given["aversion"]) / 2 * risk - trading - holding
    position = float(given["position"])
    limits = [cvx.LeverageLimit(1), cvx.DollarNeutral(), cvx.MaxWeights(position), cvx.MinWeights(-position)]
    returns = daily("returns").assign(USDOLLAR=0.0)
    data = cvx.UserProvidedMarketData(returns, volumes, min_history=pd.Timedelta(0))
    result = cvx.MarketSimulator(market_data=data, costs=costs()).backtest(
        # The objective is in basis points, since in fractions the solver's tolerance would blur the weights.
        cvx.SinglePeriodOptimization(1e4 * objective, limits, include_cash_return=False, solver="CLARABEL"),
        days[1],
        initial_value=float(given["cash"]),
    )
    print(json.dumps(result.v.tolist()))


if __name__ == "__main__":
    main(sys.argv[1])
