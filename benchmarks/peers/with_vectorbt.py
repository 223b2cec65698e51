"""The reference replay in vectorbt. With `--warm`, also the seconds of a second simulation alone."""

import sys

import vectorbt as vbt

from benchmarks.peers.reference import CASH, COST, load
from benchmarks.timing import best_seconds

closes, weights = load()


def simulate():
    return vbt.Portfolio.from_orders(
        closes,
        weights,
        size_type="targetpercent",
        size_granularity=1,
        fees=COST,
        init_cash=CASH,
        cash_sharing=True,
        group_by=True,
        call_seq="auto",
        freq="1D",
    ).final_value()


print(simulate())
if "--warm" in sys.argv:
    print(best_seconds(simulate))
