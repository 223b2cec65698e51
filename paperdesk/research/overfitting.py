"""How much of a search's best result is luck. Returns and Sharpe ratios are per period."""

from itertools import combinations
from math import e, log, nan, sqrt
from statistics import NormalDist

import numpy as np

from paperdesk.arrays import Floats

_NORMAL = NormalDist()
_BLOCKS = 16
_FEWEST_PERIODS = 2 * _BLOCKS
_MOST_CELLS = 2_000_000


def expected_best_sharpe(trials: int, variance: float) -> float:
    """Of so many trials without skill, whose Sharpe ratios have that variance."""
    if trials < 2:
        return 0.0
    first, second = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * e))
    return sqrt(variance) * ((1 - np.euler_gamma) * first + np.euler_gamma * second)


def deflated_sharpe(sharpe: float, hurdle: float, periods: int, skew: float, kurtosis: float) -> float:
    """The probability that the true ratio beats the hurdle (Bailey and López de Prado, 2014).

    Kurtosis is raw: 3 for normal returns.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - hurdle) * sqrt((periods - 1) / variance)) if variance > 0 else nan


def overfitting_probability(returns: Floats) -> float:
    """How often the best trial on half the history is in the worse half on the rest.

    Combinatorially symmetric cross-validation (Bailey and others, 2017). Rows are periods; columns, trials.
    """
    periods, trials = returns.shape
    if trials < 2 or periods < _FEWEST_PERIODS:
        return nan
    blocks = np.array_split(returns, _BLOCKS)
    sums, squares = (np.array([(block**power).sum(axis=0) for block in blocks]) for power in (1, 2))
    sizes = np.array([len(block) for block in blocks])
    halves = np.eye(_BLOCKS)[np.array(list(combinations(range(_BLOCKS), _BLOCKS // 2)))].sum(axis=1)

    def sharpe(chosen: Floats) -> Floats:
        count = (chosen @ sizes)[:, None]
        mean = chosen @ sums / count
        ratio: Floats = mean / np.sqrt(np.maximum(chosen @ squares / count - mean**2, 1e-30))
        return ratio

    worse = 0.0
    for chosen in np.array_split(halves, 1 + len(halves) * trials // _MOST_CELLS):
        later = sharpe(1 - chosen)
        best = np.take_along_axis(later, sharpe(chosen).argmax(axis=1)[:, None], axis=1)
        lead = (later < best).sum(axis=1) - (later > best).sum(axis=1)
        worse += (lead < 0).sum() + (lead == 0).sum() / 2
    return float(worse / len(halves))


def reality_check(returns: Floats, benchmark: Floats, seed: int, draws: int = 1000) -> float:
    """The p-value of "no trial's mean return beats the benchmark's": Hansen's (2005) SPA test.

    Each draw of circular blocks is studentised by its own error (Götze and Künsch, 1996).
    """
    leads = returns - benchmark[:, None]
    leads = leads[:, np.ptp(leads, axis=0) > 1e-14]
    if len(leads) < _FEWEST_PERIODS or not leads.size:
        return nan
    # From sums of blocks: arch's SPA goes through every period in every draw, and outlasts the trials.
    periods, means = len(leads), leads.mean(axis=0)
    length = int(sqrt(periods))
    count = periods // length
    running = np.cumsum(np.concatenate([leads, leads[:length]]) - means, axis=0)
    blocks = (running[length:] - running[:-length]) / length  # each circular block's mean, less the whole's
    errors = np.sqrt((blocks**2).mean(axis=0) * length / (periods - length))
    centres = np.where(means / errors > -sqrt(2 * log(log(periods))), 0.0, means)
    best, luckier = (means / errors).max(), 0
    for starts in np.random.default_rng(seed).integers(periods, size=(draws, count)):
        drawn = blocks[starts]
        # A draw that misses a trial's few active days has next to no error, and would beat any winner.
        error = np.maximum(drawn.std(axis=0, ddof=1) / sqrt(count), errors / 2)
        luckier += ((drawn.mean(axis=0) + centres) / error).max() > best
    return float(luckier / draws)
