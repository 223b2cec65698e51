"""Small accounts whose PnL can be worked out by hand, and busy random ones."""

import numpy as np
import pandas as pd

import paperdesk
from tests.markets import random_closes, store, trading_days

FREE = {"cost": "0", "borrow": 0, "fill": "same-close", "cash": 10_000, "fractional": False}


def trade(weights, name="a", data="test", **options):
    """`weights` maps a row of the calendar to that day's weights."""
    days = trading_days(max(weights) + 1)
    rows = [
        (days[row], symbol, weight) for row, targets in weights.items() for symbol, weight in targets.items()
    ]
    frame = pd.DataFrame(rows, columns=["date", "symbol", "weight"])
    return paperdesk.backtest(frame, data, name, **(FREE | options))


def events(*rows):
    """Each is (row of the calendar, symbol, kind, value, other, ratio)."""
    frame = pd.DataFrame(rows, columns=["date", "symbol", "kind", "value", "other", "ratio"])
    return frame.assign(date=trading_days(frame["date"].max() + 1)[frame["date"]])


def macro(series, dates, values):
    return pd.DataFrame({"series": series, "date": dates, "known": dates, "value": values})


def busy_account(workspace, seed=0, days=300, **options):
    """Long and short, with flips, every cost, interest, and every kind of corporate event."""
    rng = np.random.default_rng(seed)
    close = random_closes(days, 8, seed)
    close.iloc[40:, 0] /= 1.5
    close["NEW"] = close["S001"].where(np.arange(days) >= 100)
    close.iloc[100:, 1] = close.iloc[151:, 2] = close.iloc[201:, 3] = close.iloc[60:63, 5] = np.nan
    happenings = events(
        (40, "S000", "split", 1.5, None, None),
        (100, "S001", "rename", None, "NEW", None),
        (150, "S002", "takeover", 5, "S004", 0.7),
        (200, "S003", "delist", -0.3, None, None),
        (120, "S005", "spinoff", 0, "S006", 0.1),
        *((row, f"S00{row % 4 + 4}", "dividend", 0.4, None, None) for row in range(11, days, 13)),
    )
    sectors = pd.DataFrame({"symbol": close.columns[:6], "sector": ["Tech", "Oil", "Banks"] * 2})
    bills = macro("dtb3", close.index[::50], rng.uniform(0.01, 0.05, len(close.index[::50])))
    fields = {"open": close * rng.uniform(0.99, 1.01, close.shape)}
    fields |= {"high": close * 1.011, "low": close * 0.989}
    store(workspace, close, basis="raw", fields=fields, events=happenings, sectors=sectors, macro=bills)
    weights = (close * 0 + rng.normal(0, 0.12, close.shape)).iloc[::3]
    costs = {"cost": "3bps", "slippage": "2bps", "borrow": 0.05}
    return paperdesk.backtest(weights, "test", "busy", **(costs | options))
