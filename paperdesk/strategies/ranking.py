"""Strategies that buy the best scores and sell the worst."""

from abc import abstractmethod
from inspect import getattr_static
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.model import scores_in
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.construction import (
    USERS_MAY_TAKE,
    ConstructionSettings,
    NoBookError,
    NotYetKnownError,
    construction_of,
    unchanged,
)
from paperdesk.strategies.legs import equal_legs, legs_by_rules
from paperdesk.strategies.optimal_book import optimal_book
from paperdesk.strategies.settings import LabelChoice, RefitPace
from paperdesk.users_names import taken_names


def construct(
    scores: Floats | pd.Series,
    view: MarketView,
    account: Context,
    settings: ConstructionSettings,
    schedule: Schedule = "daily",
) -> Targets | None:
    """Turn scores into target weights, as a `Ranking` does. Return the result from `decide`.

    The result is None if there is not yet enough data to build a portfolio.

    Parameters
    ----------
    scores : ndarray of shape (width,), or Series by symbol
        Higher is better. A stock with NaN, or without an entry, is not held.
    view : MarketView
        The view that `decide` received.
    account : Context
        The account that `decide` received. It gives the holdings, the costs and the account's limits.
    settings : Construction
        The weighting, the neutrality, the target for risk and so on.
    schedule : str, default "daily"
        The strategy's schedule, which tells the optimiser how long it is until the next decision.

    Examples
    --------
    >>> class Neutral(Strategy):
    ...     def decide(self, view, account):
    ...         book = Construction(neutral="beta,sector", target_vol=0.1)
    ...         return construct(-view.array("returns", 1)[0], view, account, book)
    """
    if isinstance(scores, pd.Series) and not pd.api.types.is_integer_dtype(scores.index):
        named, scores = Targets.of(scores, view), np.full(view.width, np.nan)
        scores[named.columns] = named.weights
    if np.shape(scores) != (view.width,):
        raise InputError(
            f"On {view.date} the scores have shape {np.shape(scores)}. "
            f"Give one for each of the view's {view.width} columns, with NaN for none."
        )
    settings = construction_of(settings)
    has_rules = (
        settings.weighting != "equal" or settings.resizes or settings.exit_rank or settings.exit_fraction
    )
    if not (has_rules and (settings.long or settings.short)):
        return equal_legs(settings, scores, view, account)
    try:
        if settings.weighting == "optimal":
            return optimal_book(settings, np.asarray(scores, float), view, account, schedule)
        return legs_by_rules(settings, np.asarray(scores, float), view, account)
    except NoBookError as error:
        too_early = isinstance(error, NotYetKnownError) and account.first_decision is None
        return None if too_early else unchanged(account, str(error))


class Ranking(ConstructionSettings, Strategy):
    """A strategy that buys the highest scores and shorts the lowest. Subclass it and write `scores`.

    By default it holds ten stocks in each leg, at equal weights. It has all the settings of `Construction`.

    Parameters
    ----------
    schedule : str, default "daily"
        How often to rebalance: "daily", "weekly", "monthly", "quarterly" or "yearly".

    Examples
    --------
    >>> class Losers(Ranking):
    ...     def scores(self, view, account):
    ...         return -view.array("returns", 1)[0]
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """Pydantic would make a method or a property the default of the inherited field of its name."""
        super().__init_subclass__(**options)
        for name in (*USERS_MAY_TAKE, "refit", "label"):
            if name not in cls.__annotations__ and hasattr(getattr_static(cls, name, None), "__get__"):
                cls.__annotations__[name] = ClassVar[Any]

    @abstractmethod
    def scores(self, view: MarketView, account: Context) -> Floats | None:
        """Return one score for each column of the view, with NaN for no score, or None to skip the day."""

    def unused_settings(self, market: Market) -> dict[str, str]:
        taken = taken_names(type(self), USERS_MAY_TAKE)
        hidden = f", for which {type(self).__name__} must rename its own `weighting`" * ("weighting" in taken)
        return {
            name: reason + hidden * ("weighting" in reason)
            for name, reason in construction_of(self).unused_construction().items()
            if name not in taken
        }

    def max_gross(self) -> float:
        # Kept names drift, so a book near the cap needs room above it.
        return max(2.0, 1.5 * (self.long + self.short))

    def decide(self, view: MarketView, account: Context) -> Decision:
        scores = self.scores(view, account)
        return None if scores is None else construct(scores, view, account, self, self.schedule)


class ModelRanking(Ranking):
    """A `Ranking` whose scores are the forecasts of a trained model. Subclass it and write `model`.

    Parameters
    ----------
    refit : str, optional
        How often to retrain: "yearly", "quarterly" or "monthly". The default is the model's, usually yearly.
    label : str, optional
        With "fill", the model learns the return from one fill to the next. With "close", it learns the return
        from close to close. The default is "fill" for your own models, and "close" for the papers' models.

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
        if account.forecast is None:
            return None
        scores = scores_in(account.forecast)
        given = scores[~np.isnan(scores)]
        # A small tree may put all of a day's stocks in one leaf, which ranks none of them.
        return None if len(given) > 1 and given.min() == given.max() else scores
