"""The reference replay in bt."""

import bt

from benchmarks.peers.reference import CASH, COST, load

closes, weights = load()
decided = weights.dropna(how="all")
strategy = bt.Strategy("reference", [bt.algos.WeighTarget(decided.where(decided != 0)), bt.algos.Rebalance()])
test = bt.Backtest(
    strategy,
    closes.ffill(),
    initial_capital=CASH,
    commissions=lambda quantity, price: abs(quantity) * price * COST,
    progress_bar=False,
)
test.run()
print(test.strategy.value)
