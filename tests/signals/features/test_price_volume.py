import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from paperdesk.features import FeatureSet, alpha158
from paperdesk.market.view import MarketView
from tests.markets import market_of, random_closes


def in_pandas(opening, high, low, close, volume):
    top, bottom, span = np.maximum(opening, close), np.minimum(opening, close), high - low
    found = {"KLEN": span / opening, "OPEN0": opening / close, "HIGH0": high / close, "LOW0": low / close}
    found["VWAP0"] = (high + low + close) / 3 / close
    shapes = {
        "KMID": close - opening,
        "KUP": high - top,
        "KLOW": bottom - low,
        "KSFT": 2 * close - high - low,
    }
    for name, length in shapes.items():
        found |= {name: length / opening, f"{name}2": length / span}
    time = pd.Series(np.arange(len(close)), close.index, float)
    for n in (5, 10, 20, 30, 60):
        closes, highs, lows, volumes = (values.rolling(n) for values in (close, high, low, volume))
        slope, moves = (
            closes.cov(time) / time.rolling(n).var(),
            (close.pct_change().abs() * volume).rolling(n),
        )
        peak, trough = (highs.apply(np.argmax, raw=True) + 1) / n, (lows.apply(np.argmin, raw=True) + 1) / n
        levels = {"ROC": close.shift(n), "MA": closes.mean(), "STD": closes.std(), "BETA": slope}
        levels |= {"RESI": close - closes.mean() - slope * (n - 1) / 2, "MAX": highs.max(), "MIN": lows.min()}
        levels |= {"QTLU": closes.quantile(0.8), "QTLD": closes.quantile(0.2)}
        measures = {name: level / close for name, level in levels.items()} | {
            "RSQR": closes.corr(time) ** 2,
            "RANK": closes.rank(pct=True),
            "RSV": (close - lows.min()) / (highs.max() - lows.min()),
            "IMAX": peak,
            "IMIN": trough,
            "IMXD": peak - trough,
            "CORR": closes.corr(np.log(volume + 1)),
            "CORD": (close / close.shift()).rolling(n).corr(np.log(volume / volume.shift() + 1)),
            "VMA": volumes.mean() / volume,
            "VSTD": volumes.std() / volume,
            "WVMA": moves.std() / moves.mean(),
        }
        for name, change in {
            "CNT": np.sign(close.diff()),
            "SUM": close.diff(),
            "VSUM": volume.diff(),
        }.items():
            parts = {"P": change.clip(lower=0), "N": -change.clip(upper=0), "D": change}
            whole = change.abs().rolling(n).sum()
            measures |= {name + side: part.rolling(n).sum() / whole for side, part in parts.items()}
        found |= {f"{name}{n}": values for name, values in measures.items()}
    return pd.DataFrame(found)


def test_alpha158_matches_pandas_and_a_split_changes_nothing():
    rng, close = np.random.default_rng(0), random_closes(100, 1)
    opening = close * rng.lognormal(0, 0.005, close.shape)
    high, low = np.maximum(opening, close) * 1.004, np.minimum(opening, close) * 0.997
    volume = close * 0 + rng.integers(1e6, 9e6, close.shape)
    shares = np.where(np.arange(100) >= 70, 2.0, 1.0)[:, None]
    traded = {"open": opening / shares, "high": high / shares, "low": low / shares, "volume": volume * shares}
    events = pd.DataFrame({"date": close.index[[70]], "symbol": "S000", "kind": "split", "value": 2.0})
    market = market_of(close / shares, "raw", traded, events=events)
    features = FeatureSet(alpha158())
    found = features.panels(MarketView(market, 99), range(61, 100))[..., 0].T
    expected = in_pandas(*(frame["S000"] for frame in (opening, high, low, close, volume)))
    assert len(features.names) == expected.shape[1] == 158
    assert_allclose(found, expected[features.names][61:], atol=1e-5)
