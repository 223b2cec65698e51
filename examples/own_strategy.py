"""A strategy without a model.

paperdesk backtest examples/own_strategy.py:Calmest --data us --name calm --set count=30
"""

import pandas as pd

from paperdesk import Context, MarketView, Schedule, Strategy


class Calmest(Strategy):
    """Each month, holds the members whose returns have varied least."""

    schedule: Schedule = "monthly"
    count: int = 20
    bars: int = 60

    def decide(self, view: MarketView, account: Context) -> pd.Series | None:
        returns = view.history("returns", self.bars).filter(view.symbols[view.universe])
        volatility = returns.std(skipna=False)
        calmest = volatility[volatility > 0].nsmallest(self.count)
        if calmest.empty:
            return None  # too little history: change nothing
        return (1 / calmest) / (1 / calmest).sum()
