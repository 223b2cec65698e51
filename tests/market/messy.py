"""A seeded market with every accident that a panel has to carry from one day to the next."""

import numpy as np
import pandas as pd

from paperdesk.market.tables import PRICE_FIELDS
from tests.markets import bars, random_closes


def messy_tables(seed, raw, days=240, stocks=14):
    rng = np.random.default_rng(seed)
    close = random_closes(days, stocks, seed)
    dates, names = close.index, close.columns

    def cells(count):
        return zip(rng.integers(days, size=count), rng.integers(stocks, size=count), strict=True)

    split, dividend = close * 0 + 1, close * 0.01 * (rng.random(close.shape) < 0.03)
    for row, column in cells(6):
        split.iloc[row, column] = 2.00001
        close.iloc[row:, column] /= 2 if raw else 1
    for row, column in cells(25):  # spikes, wrong units and crashes, for a day or for long
        close.iloc[row : row + rng.choice([1, 1, 2, 7, 90]), column] *= rng.choice([100, 0.01, 0.3, 2.5, 10])
    spread = {"open": close * rng.lognormal(0, 0.02, close.shape), "high": close * 1.05, "low": close * 0.95}
    for row, column in cells(15):
        spread["open"].iloc[row, column] *= rng.choice([5, 0.8, 0])
    for row, column in cells(15):
        close.iloc[row, column] *= rng.choice([1.3, 0.7, 0, 20])
    for row, column in cells(14):  # halts
        close.iloc[row : row + rng.choice([1, 3, 30]), column] = np.nan
    for column in range(stocks - 5, stocks):  # late listings
        close.iloc[: rng.integers(days), column] = np.nan
    volume = close * 0 + rng.lognormal(13, 1, close.shape)
    rows = bars(close, adj_close=close * 0.9, volume=volume, split=split, dividend=dividend, **spread)

    renamed_on = dates[rng.integers(days)]
    rows.loc[(rows["symbol"] == names[0]) & (rows["date"] >= renamed_on), "symbol"] = "NEW"
    events = [(renamed_on, names[0], "rename", np.nan, "NEW", np.nan)]
    terms = [("delist", -0.3), ("takeover", 40), ("jump", 1 if raw else 2), ("spinoff", 1)]
    terms += [("split", 3), ("dividend", 0.5)] * 4
    for (kind, value), (row, column) in zip(terms, cells(len(terms)), strict=True):
        child = (names[-1], 0.1) if kind == "spinoff" else (None, np.nan)
        events.append((dates[row], names[column], kind, value, *child))
    stays = [(names[column], dates[row // 2], dates[row]) for row, column in cells(20)]
    return {
        "bars": rows,
        "events": pd.DataFrame(events, columns=["date", "symbol", "kind", "value", "other", "ratio"]),
        "membership": pd.DataFrame(stays, columns=["symbol", "start", "end"]),
    }


def all_arrays(market):
    """What strategies and the engine can see of a market."""
    actions = [(row, *action) for row, its in market.actions.items() for action in its]
    found = {name: getattr(market, name) for name in ("dates", "listed", "members", "stops", "bars_lost")}
    found |= {"securities": market.securities.tolist(), "actions": repr(actions)}
    found |= {"verdicts": repr(market.screening.bars), "opens": np.array(market.screening.opens)}
    found["fingerprint"] = market.fingerprint.removeprefix(market.source.fingerprint)
    return found | {field: market.panel(field) for field in PRICE_FIELDS}
