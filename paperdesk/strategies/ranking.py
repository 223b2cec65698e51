"""Strategies that buy the best scores and sell the worst."""

from abc import abstractmethod

import numpy as np

from paperdesk.arrays import NO_COLUMNS, Floats, Ints
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.settings import Fraction, KeepInLeg, LabelChoice, RefitPace, setting, unused


class Ranking(Strategy):
    """Buys the members with the best scores and sells the worst, at equal weights. A subclass gives `scores`.

    Parameters
    ----------
    top : int, default 10
        Names in each leg.
    fraction : float, optional
        The share of the scored members in each leg, instead of `top`.
    long, short : float, default 0.5
        Each leg's share of equity. 0 leaves that leg out.
    keep : bool, default False
        Do not trade a name that stays in its leg.
    schedule : str, default "daily"
        Or "weekly", "monthly", "quarterly" or "yearly".

    Examples
    --------
    >>> class Losers(Ranking):
    ...     def scores(self, view, account):
    ...         return -view.array("returns", 1)[0]
    """

    top: int = setting(10, "names in each leg", ge=1)
    fraction: Fraction = None
    long: float = setting(0.5, "the long leg's share of equity", ge=0)
    short: float = setting(0.5, "the short leg's share of equity", ge=0)
    keep: KeepInLeg = False

    @abstractmethod
    def scores(self, view: MarketView, account: Context) -> Floats | None:
        """One a column of the view, higher is better, NaN for none; or None for no decision."""

    def unused_settings(self, market: Market) -> dict[str, str]:
        return {} if self.fraction is None else unused(f"with fraction={self.fraction}", "top")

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
    """A `Ranking`, with its parameters, whose scores are a model's forecasts. A subclass gives `model`.

    Parameters
    ----------
    refit : str, optional
        "yearly", "quarterly" or "monthly". By default the model's own, which is yearly.
    label : str, optional
        "fill" learns the return from the account's fill to its next, and "close" that from the decision's
        close. The default is "fill" for your own features, and "close" for the papers' models.

    Examples
    --------
    >>> class Priced(ModelRanking):
    ...     schedule: Schedule = "monthly"
    ...     def model(self):
    ...         return PricingModel(learner="mlp")
    """

    refit: RefitPace = None
    label: LabelChoice = None

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        forecast = account.forecast
        if forecast is None:
            return None
        scores = forecast if forecast.ndim == 1 else forecast[:, 0]
        given = scores[~np.isnan(scores)]
        # A small tree may put all of a day's stocks in one leaf, which ranks none of them.
        return None if len(given) > 1 and given.min() == given.max() else scores


def _ends(columns: Ints, scores: Floats, count: int, view: MarketView) -> tuple[Ints, Ints]:
    """The lowest and the highest. A tie at the edge of a leg is settled by name, not by a column's place."""
    ordered = np.sort(scores)
    worst, best = columns[scores <= ordered[count - 1]], columns[scores >= ordered[-count]]
    if len(worst) == len(best) == count:
        return worst, best
    columns = columns[np.lexsort((view.securities[columns], scores))]
    return columns[:count], columns[-count:]
