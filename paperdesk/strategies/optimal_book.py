"""`weighting=optimal`: today's problem from the scores, risk, costs and limits, and what its answer means."""

from dataclasses import replace
from math import inf, sqrt

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.market.calendar import Schedule
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Targets, Trail
from paperdesk.strategies.construction import (
    MARKET_CAP,
    Construction,
    NoBookError,
    field_today,
    held_weights,
    known_risk,
    neutral_rows,
)
from paperdesk.strategies.optimiser import TOLERANCE, Problem, solve
from paperdesk.strategies.risk import MARKET, standardised

_LEAST_AVERSION = 0.1  # under a target for risk: below it, more risk would buy next to nothing
_INSIDE = 1 - 100 * TOLERANCE  # so that the account's own check of a limit never sees a rounding error
_WORTH_SAYING = 0.8  # of the target for risk
_MONTHS = {"daily": 0, "weekly": 12 / 52, "monthly": 1, "quarterly": 3, "yearly": 12}


def optimal_book(
    settings: Construction, scores: Floats, view: MarketView, account: Context, schedule: Schedule
) -> Targets | None:
    if np.count_nonzero(np.isfinite(scores) & view.universe) < 2:
        return None
    day = _Rebalance(settings, scores, view, account, schedule)
    problem, notes = day.problem(), {}
    status, weights, _ = solve(problem)
    if status != "solved":
        weights, notes["off_target"] = day.partly_met(problem)
    volatility = sqrt(problem.variance(weights) * day.risk.bars_a_year)
    risk = f"a predicted {'tracking error' if settings.benchmark_name else 'volatility'} of {volatility:.1%}"
    gross, traded = abs(weights).sum(), abs(weights - problem.held).sum()
    sizes = {day.gross_name: gross / problem.gross, "max_turnover": traded / problem.turnover}
    binding = " and ".join(name for name, used in sizes.items() if used > 1 - 1e-6)
    reached = f" It reached {binding}." if binding else ""
    if day.target and volatility < _WORTH_SAYING * day.target and not notes:
        notes["off_target"] = (
            f"On {view.date} the optimal book had {risk}, short of {day.target:.1%}: at ic={settings.ic:g}, "
            f"no more was worth its costs within the limits.{reached}"
        )
    elif not gross and not traded and not notes:
        notes["off_target"] = (
            f"On {view.date} the optimal book held nothing: at ic={settings.ic:g}, "
            "no position was worth its costs within the limits."
        )
    summary = (
        f"The optimiser chose {np.count_nonzero(weights)} names with {gross:.1%} gross and {risk}, "
        f"by trading {traded:.1%} of equity.{reached}"
    )
    return replace(day.targets(problem, weights, summary), notes=notes)


class _Rebalance:
    """Arrays are of `columns`: the members and the holdings. Returns, risk and costs are those of one bar."""

    def __init__(
        self, settings: Construction, scores: Floats, view: MarketView, account: Context, schedule: Schedule
    ) -> None:
        self.settings, self.view, self.account, self.risk = settings, view, account, known_risk(view)
        members, caps = view.universe, account.caps
        held = held_weights(view, account)
        self.columns: Ints = (members | (held != 0) | (account.pending != 0)).nonzero()[0]
        self.held, self.scores = held[self.columns], scores[self.columns]
        self.scored = members[self.columns] & np.isfinite(self.scores)
        self.halted = np.isnan(view.array("close", 1)[0, self.columns])
        self.bars = settings.holding_bars or max(1, round(_MONTHS[schedule] * view.bars_a_month))
        self.target = settings.tracking_error if settings.benchmark_name else settings.target_vol
        long, short = settings.legs
        self.sized_by_risk = bool(self.target and not settings.benchmark_name)
        self.gross_name = f"--max-gross {caps.gross:g}"
        if long + short < caps.gross and not self.sized_by_risk:
            self.gross_name = f"long plus short, {long + short:g}"
        # As the account would scale any other book that its caps do not allow.
        scale = caps.gross / (long + short or 1)
        scale = scale if self.sized_by_risk else min(scale, 1)
        most_net = inf if caps.net is None else caps.net * _INSIDE
        self.gross = (long + short) * scale * _INSIDE
        self.net = min(max((long - short) * scale * _INSIDE, -most_net), most_net)
        self.position = (caps.position or inf) * _INSIDE
        self.pace = self._largest_trades()

    def problem(self, without: tuple[str, ...] = ()) -> Problem:
        """`without` names limits to leave out, to find which stand in the way."""
        settings, risk, columns, costs = self.settings, self.risk, self.columns, self.account.costs
        scores = np.where(self.scored, self.scores, np.nan)
        leads = standardised(scores / (np.nanmax(abs(scores)) or 1), self.scored)
        benchmark = self._benchmark()
        lower, upper, turnover = self._bounds(without)
        rows, least, most = self._exposure_limits(benchmark, without)
        has_target = self.target and "the target for risk" not in without
        return Problem(
            alpha=settings.ic * np.sqrt(risk.specific[columns] / self.bars) * leads,
            loadings=risk.loadings[columns],
            specific=risk.specific[columns],
            risk_aversion=_LEAST_AVERSION if self.target else settings.risk_aversion,
            held=self.held,
            benchmark=benchmark,
            lower=lower,
            upper=upper,
            linear=costs.linear[columns] / self.bars,
            impact=costs.impact[columns] * sqrt(self.account.equity) / self.bars,
            borrow=costs.borrow[columns] / risk.bars_a_year,
            rows=rows,
            least=least,
            most=most,
            gross=self.gross if settings.long and settings.short else inf,  # with one leg, net is gross
            turnover=turnover,
            volatility=(self.target or 0) / sqrt(risk.bars_a_year) if has_target else inf,
        )

    def partly_met(self, problem: Problem) -> tuple[Floats, str]:
        """Where only the limits on trading stand in the way, go part of the way. Otherwise say what does."""
        status = solve(self.problem(("trading",))).status
        if status == "failed":
            raise NoBookError("the optimiser failed to converge. Loosen its limits, or raise risk_aversion.")
        if status == "solved":
            for share in 0.5 ** np.arange(1, 9):
                if (part := solve(_relaxed(problem, share))).status == "solved":
                    return part.weights, (
                        f"On {self.view.date} the limits on trading did not let the book meet its other "
                        f"limits at once, so it went at least {share:.1%} of the way."
                    )
            raise NoBookError(
                "max_turnover, max_participation, --max-volume or --max-order left no room to move toward "
                "the other limits. Raise them, or trade less capital."
            )
        limits = ("--max-position", "neutral", "max_exposure", "the target for risk")
        at_fault = [name for name in limits if solve(self.problem(("trading", name))).status == "solved"]
        remedy = f"Loosen {' or '.join(at_fault)}" if at_fault else "Loosen several, or score more stocks"
        if unscored := float(problem.benchmark[~self.scored].sum()):
            remedy += (
                f". Members with {unscored / self.net:.0%} of the benchmark had no score, and so no weight"
            )
        raise NoBookError(
            f"the limits were infeasible: no book with {self.net:.0%} net met them all. {remedy}."
        )

    def targets(self, problem: Problem, weights: Floats, summary: str) -> Targets:
        held, pending, trades = self.held, self.account.pending[self.columns], abs(weights - self.held)
        rules = np.full(len(held), np.nan, object)
        rules[trades == 0] = "No trade was worth its cost"
        rules[abs(weights) >= self.position] = "It is at --max-position"
        rules[~self.scored] = "It is being closed, as it is not a scored member"
        rules[trades >= self.pace * _INSIDE] = "Its trade is the largest that the limits allow"
        rules[self.halted] = "It cannot be traded without a price"
        named = (weights != 0) | (held != 0) | (pending != 0)
        kept = named & (trades == 0) & (pending == 0)  # a weight, unlike keeping, cancels an open order
        steps = {"score": self.scores, "expected_return": problem.alpha * self.bars, "held_weight": held}
        trail = Trail(
            summary, self.columns[named], {k: v[named] for k, v in (steps | {"rule": rules}).items()}
        )
        weights = np.where(trades == 0, held * (1 + 1e-14), weights)  # lest rounding down sell a share
        return Targets(self.columns[named & ~kept], weights[named & ~kept], self.columns[kept], trail=trail)

    def _benchmark(self) -> Floats:
        if not (name := self.settings.benchmark_name):
            return np.zeros(len(self.columns))
        sizes = self.view.universe * 1.0
        if name != "equal":
            field = MARKET_CAP if name == "value" else name
            sizes *= np.nan_to_num(field_today(self.view, field, sizes > 0, positive=True))
        weights: Floats = sizes[self.columns] * (self.net / sizes.sum())
        return weights

    def _largest_trades(self) -> Floats:
        view, caps = self.view, self.account.caps
        largest = np.full(len(self.columns), (caps.order or inf) * _INSIDE)
        if share := min(filter(None, (self.settings.max_participation, caps.volume)), default=None):
            dollars = view.array("dollar_volume", view.bars_a_month)
            traded = np.fmax(dollars, 0).sum(axis=0)[self.columns]
            bars = (dollars == dollars).sum(axis=0)[self.columns]
            allowed = share * traded / np.maximum(bars, 1) / self.account.equity
            # As at the fill, only a security that has never had any volume trades freely.
            free = traded == 0
            if not free.all() and (dry := free & ~self.halted).any():
                free[dry] = ~(view.array("volume")[:, self.columns[dry]] > 0).any(axis=0)
            largest = np.minimum(largest, np.where(free, inf, allowed))
        return largest

    def _bounds(self, without: tuple[str, ...]) -> tuple[Floats, Floats, float]:
        """On each weight, and on turnover. A holding beyond its bounds returns as fast as trading allows."""
        held, settings = self.held, self.settings
        largest = self.scored * min(self.gross, inf if "--max-position" in without else self.position)
        bounds = np.array([-largest * bool(settings.short), largest * bool(settings.long)])
        pace, turnover = np.where(self.halted, 0, inf), inf
        if "trading" not in without:
            pace, turnover = np.minimum(pace, self.pace), settings.max_turnover or inf
        lower, upper = bounds.clip(held - pace, held + pace)
        forced = held.clip(lower, upper) - held
        if (amount := abs(forced).sum()) > turnover / 4:  # the rest must replace and hedge them
            nearest = held + forced * (turnover / 4 / amount)
            lower, upper = np.minimum(lower, nearest), np.maximum(upper, nearest)
        return lower, upper, turnover

    def _exposure_limits(self, benchmark: Floats, without: tuple[str, ...]) -> tuple[Floats, Floats, Floats]:
        """The net exposure comes first. The others are measured from the benchmark's."""
        settings, risk = self.settings, self.risk
        rows = neutral_rows(() if "neutral" in without else settings.neutral, self.view)
        room = np.zeros(len(rows))
        if settings.max_exposure is not None and "max_exposure" not in without:
            factors = risk.exposures.T[[name != MARKET for name in risk.factors]]
            rows = np.vstack([rows, risk.betas, factors])
            room = np.append(room, np.full(len(factors) + 1, settings.max_exposure))
        rows = rows[:, self.columns]
        nets = sorted((0.0, self.net)) if self.sized_by_risk else (self.net, self.net)
        least, most = np.append(nets[0], rows @ benchmark - room), np.append(nets[1], rows @ benchmark + room)
        return np.vstack([np.ones(len(self.columns)), rows]), least, most


def _relaxed(problem: Problem, share: float) -> Problem:
    """Each limit that the holdings break asks only for that share of the gap to be closed."""
    exposures, gross = problem.rows @ problem.held, float(abs(problem.held).sum())
    volatility = sqrt(problem.variance(problem.held))
    return replace(
        problem,
        least=np.minimum(problem.least, exposures + share * (problem.least - exposures)),
        most=np.maximum(problem.most, exposures + share * (problem.most - exposures)),
        gross=max(problem.gross, gross + share * (problem.gross - gross)),
        volatility=max(problem.volatility, volatility + share * (problem.volatility - volatility)),
    )
