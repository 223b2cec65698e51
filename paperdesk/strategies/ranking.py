"""Strategies that buy the best scores and sell the worst."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from paperdesk.arrays import NO_COLUMNS, Floats, Ints
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets


class Ranking(Strategy):
    """Equal weights in each leg. A subclass gives `scores`, or a model."""

    top: int = Field(default=10, ge=1, description="names in each leg")
    fraction: float | None = Field(
        default=None, gt=0, le=1, description="share of names in each leg, instead of top"
    )
    long: float = Field(default=0.5, ge=0, description="the long leg's share of equity")
    short: float = Field(default=0.5, ge=0, description="the short leg's share of equity")
    keep: bool = Field(default=False, description="leave alone a name that stays in its leg")

    @abstractmethod
    def scores(self, view: MarketView, account: Context) -> Floats | None:
        """One a column of the view, higher is better, NaN for none; or None for no decision."""

    def max_gross(self) -> float:
        # Kept names drift, so a book near the cap needs room above it.
        return max(2.0, 1.5 * (self.long + self.short))

    def decide(self, view: MarketView, account: Context) -> Decision:
        scores = self.scores(view, account)
        if scores is None:
            return None
        ranked = (np.isfinite(scores) & view.universe).nonzero()[0]
        most = len(ranked) // 2 if self.long and self.short else len(ranked)
        count = min(
            most, self.top if self.fraction is None else max(1, int(len(ranked) * self.fraction + 1e-9))
        )
        if not count:
            return None
        worst, best = _ends(ranked, scores[ranked], count, view)
        longs = best if self.long else NO_COLUMNS
        columns = np.concatenate([longs, worst]) if self.short else longs
        weights = np.empty(len(columns))
        weights[: len(longs)], weights[len(longs) :] = self.long / count, -self.short / count
        if not self.keep:
            return Targets(columns, weights)
        stays = (account.shares[columns] + account.pending[columns]) * weights > 0
        return Targets(columns[~stays], weights[~stays], columns[stays])


class ModelRanking(Ranking):
    """Ranks by the forecast of the strategy's model."""

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        forecast = account.forecast
        return forecast if forecast is None or forecast.ndim == 1 else forecast[:, 0]


def _ends(columns: Ints, scores: Floats, count: int, view: MarketView) -> tuple[Ints, Ints]:
    """The lowest and the highest. A tie at the edge of a leg is settled by name, not by a column's place."""
    ordered = np.sort(scores)
    worst, best = columns[scores <= ordered[count - 1]], columns[scores >= ordered[-count]]
    if len(worst) == len(best) == count:
        return worst, best
    columns = columns[np.lexsort((view.securities[columns], scores))]
    return columns[:count], columns[-count:]
