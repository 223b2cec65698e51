"""Whether decisions predict the next period implausibly well, which betrays a leak from outside the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paperdesk.market.market import Market
from paperdesk.store.journal import Decided

# Strong real signals earn up to about 15% of what perfect foresight would.
_PLAUSIBLE_SHARE = 0.3
_SURE_T = 5.0
_FEWEST_DECISIONS = 8


class Foresight(NamedTuple):
    share: float  # of what the same position sizes would earn if each were on the right side
    t: float
    period: str

    @property
    def implausible(self) -> bool:
        return self.share > _PLAUSIBLE_SHARE and self.t > _SURE_T


def foresight(market: Market, decisions: Sequence[Decided]) -> Foresight | None:
    """The most suspicious of several readings, or None where there are too few decisions."""
    growth, last = market.panel("growth"), len(market.days) - 1
    rows = np.array([decided.row for decided in decisions], np.intp)
    weights = np.zeros((len(rows), len(market.securities)))
    for number, decided in enumerate(decisions):
        weights[number, decided.targets.columns] = decided.targets.weights
        if number and decided.targets.keep is not None:
            weights[number, decided.targets.keep] = weights[number - 1, decided.targets.keep]
    periods = {
        "the next day": (rows, rows + 1),
        "the day after the next": (rows + 1, rows + 2),
        "the time to the next decision": (rows, np.append(rows[1:], last + 1)),
    }
    readings = []
    for period, (first, end) in periods.items():
        known = end <= last
        if known.sum() < _FEWEST_DECISIONS:
            continue
        with np.errstate(invalid="ignore"):
            returns = np.ma.masked_invalid(growth[end[known]] / growth[first[known]] - 1)
        for axis in (1, 0):  # picking stocks against the day's mean, and timing each against its own
            surprise = (returns - returns.mean(axis=axis, keepdims=True)).filled(0)
            held = np.ma.array(weights[known], mask=returns.mask | (weights[known] == 0))
            tilts = held - held.mean(
                axis=axis, keepdims=True
            )  # a long-only book may only lean to the winners
            for gains in (weights[known] * surprise, tilts.filled(0).round(12) * surprise):
                earned = gains.sum(axis=1)
                if earned.std() > 1e-12:
                    t = earned.mean() / earned.std(ddof=1) * np.sqrt(len(earned))
                    readings.append(Foresight(float(gains.sum() / abs(gains).sum()), float(t), period))
    return max(readings, key=lambda reading: (reading.implausible, reading.t), default=None)
