"""The one-period portfolio problem on plain arrays, solved through its dual.

Given a price for each factor and each limit, every stock's best weight has a closed form. So Newton's method
runs on those few dozen prices, whatever the number of stocks. It starts from the same point every time.
"""

from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from paperdesk.arrays import Bools, Floats

TOLERANCE = 1e-9  # by which a limit may be missed
_MOST_STEPS = 400
_GROSS, _TURNOVER, _AVERSION = -3, -2, -1  # the last prices


@dataclass(frozen=True)
class Problem:
    """Choose weights `w`, which trade `t = w - held` and differ from the benchmark by `x`, to maximise

        alpha'w - risk_aversion / 2 * variance - linear'|t| - impact'|t|^1.5 - borrow'max(-w, 0)

    where `variance = |loadings'x|^2 + specific'x^2`. All terms are fractions of equity over one period.
    `specific` and `risk_aversion` are positive, and either `gross` or the bounds on weights are finite.
    """

    alpha: Floats
    loadings: Floats  # (stocks, factors): exposures times a square root of the factors' covariance
    specific: Floats
    risk_aversion: float
    held: Floats
    benchmark: Floats
    lower: Floats
    upper: Floats
    linear: Floats | float = 0.0
    impact: Floats | float = 0.0
    borrow: Floats | float = 0.0
    rows: Floats = field(default_factory=lambda: np.empty((0, 0)))  # least <= rows @ w <= most
    least: Floats = field(default_factory=lambda: np.empty(0))
    most: Floats = field(default_factory=lambda: np.empty(0))
    gross: float = inf  # of sum |w|
    turnover: float = inf  # of sum |t|
    volatility: float = inf  # of sqrt(variance)

    def variance(self, weights: Floats) -> float:
        active = weights - self.benchmark
        common = active @ self.loadings
        return float(common @ common + self.specific @ active**2)

    def cost(self, weights: Floats) -> float:
        """Of the trades and of borrowing."""
        traded = abs(weights - self.held)
        costs = traded * (self.linear + self.impact * np.sqrt(traded)) - self.borrow * np.minimum(weights, 0)
        return float(costs.sum())


class Solution(NamedTuple):
    """`weights` are the optimum if `status` is "solved", and otherwise the holdings."""

    status: Literal["solved", "infeasible", "failed"]
    weights: Floats
    steps: int


def solve(problem: Problem) -> Solution:
    """The optimum, to within `TOLERANCE` of every limit. "infeasible" is proved; "failed" is all else."""
    if (problem.lower > problem.upper).any() or (problem.least > problem.most).any():
        return Solution("infeasible", problem.held, 0)
    with np.errstate(all="ignore"):  # what is not finite ends as "failed"
        dual = _Dual(problem)
        point, damping = dual.at(dual.start), 1e-3
        for steps in range(_MOST_STEPS):
            if not np.isfinite(point.value):
                break
            if dual.is_optimal(point):
                return Solution("solved", point.weights, steps)
            if point.value > dual.ceiling:
                return Solution("infeasible", problem.held, steps)
            try:
                point, length = _along(dual, point, dual.direction(point, damping))
            except np.linalg.LinAlgError:
                break
            damping = max(damping / 10, 1e-13) if length == 1 else damping
    return Solution("failed", problem.held, steps)


class _Point(NamedTuple):
    prices: Floats
    value: float
    gradient: Floats  # by how much each limit is exceeded
    weights: Floats
    trades: Floats
    moving: Bools  # the weights that a small change of prices would change


class _Dual:
    """The prices are those of the factors, the rows, gross, turnover and variance, in that order."""

    def __init__(self, problem: Problem) -> None:
        self.problem = p = problem
        stocks, self.factors = p.loadings.shape
        rows, equal = p.rows.reshape(len(p.least), stocks), p.least == p.most
        above, below = ~equal & (p.most < inf), ~equal & (p.least > -inf)
        self.rows = np.vstack([p.loadings.T, rows[equal], rows[above], -rows[below], np.zeros((3, stocks))])
        last = np.array([p.gross, p.turnover, p.volatility**2 / 2])
        sides = [p.benchmark @ p.loadings, p.most[equal], p.most[above], -p.least[below]]
        self.limits = np.concatenate([*sides, np.where(last < inf, last, 0)])
        self.floor = np.zeros(len(self.rows))
        self.floor[: self.factors + equal.sum()], self.floor[_AVERSION] = -inf, p.risk_aversion
        self.used: Bools = np.append(np.ones(len(self.rows) - 3, bool), last < inf)
        self.tolerance = np.full(len(self.rows), TOLERANCE)
        self.tolerance[: self.factors] *= np.sqrt(p.specific.max())
        self.tolerance[_AVERSION] *= last[_AVERSION]
        self.start = np.maximum(self.floor, 0)
        self.start[_AVERSION] = max(p.risk_aversion, np.sqrt(p.alpha**2 @ (1 / p.specific)) / p.volatility)
        self.scale = self.rows**2 @ (1 / p.specific)
        self.scale[_GROSS:] = (1 / p.specific).sum()
        self.scale[self.scale == 0] = 1
        self.marginal_impact = 0.75 * p.impact
        self.pull = p.specific * (p.benchmark - p.held)
        # No book within the limits costs more than this, so a dual value above it proves that there is none.
        reach = min(p.gross, np.maximum(abs(p.lower), abs(p.upper)).sum())
        reach += abs(p.held).sum() + abs(p.benchmark).sum()
        riskiest = (np.einsum("ij,ij->i", p.loadings, p.loadings) + p.specific).max()
        slope = (abs(p.alpha) + p.linear + p.borrow + p.impact * np.sqrt(reach)).max()
        self.ceiling = slope * reach + p.risk_aversion * riskiest * reach**2

    def at(self, prices: Floats) -> _Point:
        p, factors = self.problem, prices[: self.factors]
        gross, turnover, aversion = prices[_GROSS:].tolist()
        gain = p.alpha - prices[:_GROSS] @ self.rows[:_GROSS] + aversion * self.pull
        # The best weight if it is long, and if it is short: at most one of them has the sign that it assumes.
        gains = np.array([gain - gross, gain + (gross + p.borrow)])
        excess = np.maximum(abs(gains) - (p.linear + turnover), 0)
        divisor = self.marginal_impact + np.sqrt(self.marginal_impact**2 + aversion * p.specific * excess)
        long, short = p.held + np.copysign((excess / (divisor + 1e-300)) ** 2, gains)
        free = np.maximum(long, 0) + np.minimum(short, 0)
        weights = np.minimum(np.maximum(free, p.lower), p.upper)
        trades, active = weights - p.held, weights - p.benchmark
        gradient = self.rows @ weights
        specific, common = p.specific @ active**2 / 2, factors @ factors / (2 * aversion)
        gradient[_GROSS:] = abs(weights).sum(), abs(trades).sum(), specific
        gradient -= self.limits
        value = p.cost(weights) - p.alpha @ weights + prices @ gradient - common
        value += p.risk_aversion * self.limits[_AVERSION]
        gradient[: self.factors] -= factors / aversion
        gradient[_AVERSION] += common / aversion
        moving = (weights == free) & (trades != 0) & (weights != 0)
        return _Point(prices, float(value), gradient * self.used, weights, trades, moving)

    def is_optimal(self, point: _Point) -> bool:
        missed = np.where(point.prices > self.floor, abs(point.gradient), point.gradient)
        return bool((missed <= self.tolerance).all())

    def direction(self, point: _Point, damping: float) -> Floats:
        """Newton's, within the prices' floors. Damping stands in for the stocks that do not move yet."""
        p, count, aversion = self.problem, self.factors, point.prices[_AVERSION]
        active = point.weights - p.benchmark
        self.rows[_GROSS:] = np.sign(point.weights), np.sign(point.trades), p.specific * active
        stiffness = aversion * p.specific + self.marginal_impact / np.sqrt(abs(point.trades) + 1e-300)
        curvature = (self.rows * (point.moving / stiffness)) @ self.rows.T
        common = point.prices[:count] / aversion
        curvature[:count, _AVERSION] -= common / aversion
        curvature[_AVERSION, :count] -= common / aversion
        diagonal = self.scale * damping
        diagonal[:count] += 1
        diagonal[_AVERSION] = common @ common + damping * (p.specific @ active**2 + self.limits[_AVERSION])
        curvature.flat[:: len(curvature) + 1] += diagonal / aversion
        lowest = self.floor - point.prices
        lowest[_AVERSION] = max(lowest[_AVERSION], -0.75 * aversion)  # weights go as its inverse
        return _bounded_step(curvature, point.gradient, lowest, self.used)


def _bounded_step(curvature: Floats, gradient: Floats, lowest: Floats, used: Bools) -> Floats:
    """Maximise `gradient's - s'curvature s / 2` over `s >= lowest`, by the active-set method."""
    step, free = np.zeros(len(gradient)), used & ((lowest < 0) | (gradient > 0))
    for _ in range(3 * len(step)):
        move, chosen = np.zeros(len(step)), free.nonzero()[0]
        move[chosen] = np.linalg.solve(curvature[chosen][:, chosen], (gradient - curvature @ step)[chosen])
        room = np.where(move < 0, (lowest - step) / move, inf)
        if room[first := room.argmin()] < 1:
            step += room[first] * move
            step[first], free[first] = lowest[first], False
            continue
        step += move
        pressure = np.where(used & ~free, gradient - curvature @ step, 0)
        if pressure[first := pressure.argmax()] <= 1e-3 * TOLERANCE**2:
            break
        free[first] = True
    return step


def _along(dual: _Dual, point: _Point, step: Floats) -> tuple[_Point, float]:
    """The whole step or, if that overshoots, the part of it at which the dual is nearly highest."""
    slope, length = float(point.gradient @ step), 1.0
    short, short_slope, long, long_slope = 0.0, slope, 1.0, 0.0  # either side of the top
    for tries in range(40):
        trial = dual.at(np.maximum(point.prices + length * step, dual.floor))
        ending = float(trial.gradient @ step)
        # Near the optimum the values differ by less than their rounding, and only the slopes tell.
        has_risen = ending >= -1e-3 * slope or trial.value >= point.value + 0.1 * length * slope
        if has_risen and (abs(ending) <= 0.2 * slope or (ending > 0 and not tries)):
            break
        if ending > 0:
            short, short_slope = length, ending
        else:
            long, long_slope = length, ending
        share = short_slope / (short_slope - long_slope) if short_slope > long_slope else 0.0
        length = short + (long - short) * (0.5 if short and tries > 2 else min(max(share, 0.1), 0.9))
    return trial, length
