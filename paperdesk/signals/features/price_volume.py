"""Alpha158, the price and volume features of Qlib's baseline (Yang and others, 2020), under Qlib's names."""

from functools import cache

from paperdesk.signals.features.expressions import Feature, Rolling, adjusted, maximum, minimum

WINDOWS = (5, 10, 20, 30, 60)


def alpha158() -> dict[str, Feature]:
    """Qlib's 158 price and volume features, as a dict by name.

    Thirteen describe the day's bar. The others are 29 measures over each of the last 5, 10, 20, 30 and 60
    bars. Bars have no VWAP, so "VWAP0" uses the mean of the high, the low and the close.

    Examples
    --------
    >>> features = alpha158() | {"surprise": field("surprise").rank()}
    """
    return dict(_definitions())


@cache
def _definitions() -> dict[str, Feature]:
    opening, high, low, close = map(adjusted, ("open", "high", "low", "close"))
    shapes = {
        "KMID": close - opening,
        "KUP": high - maximum(opening, close),
        "KLOW": minimum(opening, close) - low,
        "KSFT": 2 * close - high - low,
    }
    features = {"KLEN": (high - low) / opening}
    for name, length in shapes.items():
        features |= {name: length / opening, f"{name}2": length / (high - low)}
    prices = {"OPEN0": opening, "HIGH0": high, "LOW0": low, "VWAP0": (high + low + close) / 3}
    features |= {name: price / close for name, price in prices.items()}
    for bars in WINDOWS:
        features |= {f"{name}{bars}": feature for name, feature in _measures(bars).items()}
    return features


def _measures(bars: int) -> dict[str, Feature]:
    def recent(values: Feature) -> Rolling:
        return values.rolling(bars, min_periods=1)

    def share_of_rises(values: Feature) -> Feature:
        return recent(maximum(values.diff(), 0)).sum() / recent(abs(values.diff())).sum()

    high, low, close, volume = map(adjusted, ("high", "low", "close", "volume"))
    trend, highest, lowest = recent(close).trend(), recent(high).max(), recent(low).min()
    since_high, since_low = recent(high).since_max() / bars, recent(low).since_min() / bars
    up_days, down_days = recent(close > close.lag()).mean(), recent(close < close.lag()).mean()
    gains, volume_gains = share_of_rises(close), share_of_rises(volume)
    weighted_moves = recent(abs(close.pct_change()) * volume)
    return {
        "ROC": close.lag(bars) / close,
        "MA": recent(close).mean() / close,
        "STD": recent(close).std() / close,
        "BETA": trend.slope() / close,
        "RSQR": trend.r2(),
        "RESI": trend.residual() / close,
        "MAX": highest / close,
        "MIN": lowest / close,
        "QTLU": recent(close).quantile(0.8) / close,
        "QTLD": recent(close).quantile(0.2) / close,
        "RANK": recent(close).rank(),
        "RSV": (close - lowest) / (highest - lowest),
        "IMAX": 1 - since_high,
        "IMIN": 1 - since_low,
        "IMXD": since_low - since_high,
        "CORR": recent(close).corr((volume + 1).log()),
        "CORD": recent(close.pct_change()).corr((volume / volume.lag() + 1).log()),
        "CNTP": up_days,
        "CNTN": down_days,
        "CNTD": up_days - down_days,
        "SUMP": gains,
        "SUMN": 1 - gains,
        "SUMD": 2 * gains - 1,
        "VMA": recent(volume).mean() / volume,
        "VSTD": recent(volume).std() / volume,
        "WVMA": weighted_moves.std() / weighted_moves.mean(),
        "VSUMP": volume_gains,
        "VSUMN": 1 - volume_gains,
        "VSUMD": 2 * volume_gains - 1,
    }
