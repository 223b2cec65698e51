"""The reference replay in backtrader's Cerebro, with its quickest feed and no observers."""

import backtrader as bt

from benchmarks.peers.reference import CASH, COST, load

closes, weights = load()
targets = {day.date(): row[row != 0].to_dict() for day, row in weights.dropna(how="all").iterrows()}


class Reference(bt.Strategy):
    def __init__(self):
        self.held = {}
        self.equity = CASH

    def next(self):
        wanted = targets.get(self.datetime.date())
        self.equity = self.broker.getvalue()
        if wanted is None:
            return
        feeds = {symbol: self.getdatabyname(symbol) for symbol in {*wanted, *self.held}}
        shares = {s: int(weight * self.equity / feeds[s].close[0]) for s, weight in wanted.items()}
        changes = {symbol: shares.get(symbol, 0) - self.held.get(symbol, 0) for symbol in feeds}
        for symbol, change in sorted(changes.items(), key=lambda item: item[1]):
            if change:
                (self.buy if change > 0 else self.sell)(feeds[symbol], size=abs(change))
        self.held = shares
        # The last day's orders never fill under cheat-on-close, so their fees are counted here.
        self.equity -= COST * sum(abs(change) * feeds[s].close[0] for s, change in changes.items())


cerebro = bt.Cerebro(stdstats=False)
for symbol, close in closes.ffill().bfill().items():
    columns = dict(open=1, high=1, low=1, close=1, volume=-1, openinterest=-1)  # noqa: C408
    cerebro.adddata(bt.feeds.PandasDirectData(dataname=close.to_frame(), **columns), name=symbol)
cerebro.broker.setcash(CASH)
cerebro.broker.setcommission(commission=COST)
cerebro.broker.set_coc(True)
cerebro.broker.set_checksubmit(False)
cerebro.addstrategy(Reference)
print(cerebro.run()[0].equity)
