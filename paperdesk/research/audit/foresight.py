"""How much of perfect foresight a strategy's decisions would have earned."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.engine.records import SizedTargets
from paperdesk.market.market import Market

# Strong real signals earn up to about 15% of what perfect foresight would.
_PLAUSIBLE_SHARE = 0.3
_SURE_T = 5.0
_FEWEST_OUTCOMES = 8  # decisions whose period has ended


class Foresight(NamedTuple):
    """Predicting implausibly well betrays a leak from outside the data."""

    share: float  # of what the same position sizes would earn if each were on the right side
    t: float
    period: str

    @property
    def implausible(self) -> bool:
        return self.share > _PLAUSIBLE_SHARE and self.t > _SURE_T


def foresight(market: Market, decisions: Sequence[SizedTargets]) -> Foresight | None:
    """How well decisions predict, at the most suspicious of several readings; None where they are too few."""
    growth, last = market.panel("growth"), len(market.days) - 1
    rows = np.array([decided.row for decided in decisions], np.intp)
    held = list(_holdings(decisions, len(market.securities)))
    periods = {
        "the next day": (rows, rows + 1),
        "the day after the next": (rows + 1, rows + 2),
        "the time to the next decision": (rows, np.append(rows[1:], last + 1)),
    }
    readings = []
    for period, (first, end) in periods.items():
        count = int((end <= last).sum())
        if count < _FEWEST_OUTCOMES:
            continue
        returns = growth[end[:count]]
        with np.errstate(invalid="ignore"):
            returns /= growth[first[:count]]
        returns -= 1
        for decision, gains in _gains(returns, held[:count]):
            earned = np.bincount(decision, gains, count)
            if earned.std() > 1e-12:
                t = earned.mean() / earned.std(ddof=1) * np.sqrt(count)
                readings.append(Foresight(float(gains.sum() / abs(gains).sum()), float(t), period))
    return max(readings, key=lambda reading: (reading.implausible, reading.t), default=None)


def _holdings(decisions: Sequence[SizedTargets], width: int) -> Iterator[tuple[Ints, Floats]]:
    """Each decision's columns and weights. What it keeps has the weight that it had."""
    weights = np.zeros(width)
    for decided in decisions:
        targets, before, weights = decided.targets, weights, np.zeros(width)
        weights[targets.columns] = targets.weights
        if targets.keep is not None:
            weights[targets.keep] = before[targets.keep]
        columns = np.flatnonzero(weights)
        yield columns, weights[columns]


def _gains(returns: Floats, held: Sequence[tuple[Ints, Floats]]) -> Iterator[tuple[Ints, Floats]]:
    """For each reading: every holding's decision, as a row of `returns`, and what it earned."""
    known = np.isfinite(returns)
    columns, weights = map(np.concatenate, zip(*held, strict=True))
    rows = np.repeat(np.arange(len(held)), [len(positions) for positions, _ in held])
    priced = known[rows, columns]
    rows, columns, weights = rows[priced], columns[priced], weights[priced]
    # Picking stocks against the day's mean, and timing each against its own.
    for axis, group in ((1, rows), (0, columns)):
        surprise = returns[rows, columns] - returns.sum(axis, where=known)[group] / known.sum(axis)[group]
        mean_weight = np.bincount(group, weights)[group] / np.bincount(group)[group]
        yield rows, weights * surprise
        yield rows, (weights - mean_weight).round(12) * surprise  # a long-only book may only lean to winners
