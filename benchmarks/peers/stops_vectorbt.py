"""The reference names in vectorbt, held with a stop-loss and a take-profit. Prints how many those closed."""

import numpy as np
import pandas as pd
import vectorbt as vbt

from benchmarks.peers.reference import CASH, COST, END, PRICES, START, STOP_LOSS, TAKE_PROFIT, load_weights

weights = load_weights()
in_range = [("date", ">=", pd.Timestamp(START)), ("date", "<=", pd.Timestamp(END))]
fields = ["open", "high", "low", "close", "adj_close"]
bars = pd.read_parquet(PRICES, columns=["date", "symbol", *fields], filters=in_range)
wide = bars.pivot(index="date", columns="symbol")
wide.index = pd.DatetimeIndex(wide.index)
opens, high, low, raw, close = (wide[field][weights.columns].astype(float) for field in fields)
side = np.sign(weights.reindex(close.index).ffill().fillna(0))
changes = side != side.shift(fill_value=0)

book = vbt.Portfolio.from_signals(
    close,
    entries=changes & (side > 0),
    exits=side == 0,
    short_entries=changes & (side < 0),
    short_exits=side == 0,
    open=opens * close / raw,
    high=high * close / raw,
    low=low * close / raw,
    sl_stop=STOP_LOSS,
    tp_stop=TAKE_PROFIT,
    size=CASH * 0.02,  # signals take no share of equity, and no stop depends on a holding's size
    size_type="value",
    fees=COST,
    init_cash=CASH,
    cash_sharing=True,
    group_by=True,
    freq="1D",
)
orders = book.order_records
print(book.final_value(), (orders["price"] != close.to_numpy()[orders["idx"], orders["col"]]).sum())
