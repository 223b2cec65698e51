"""How well a model ranks returns, on validation and since, and whether that has clearly fallen."""

from collections.abc import Sequence
from math import hypot, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import CrossSectionalModel, MonthlyModel
from paperdesk.signals.jobs import forecast_rows
from paperdesk.signals.labels import fill_delay, returns_between
from paperdesk.signals.model import Fitted, Model, SavedModel, scores_in

WINDOW = 252  # the latest forecasts that count
_FEWEST_STOCKS = 5
_FEWEST_PERIODS = 12  # that do not overlap, before any verdict
_DAYS_A_MONTH = 21
_CLEARLY, _RECOVERED = 3.0, 1.0  # standard errors below validation


class Estimate(NamedTuple):
    """A mean rank correlation. Either number is NaN where there is too little to tell."""

    mean: float = nan
    error: float = nan


def label_end(model: Model, market: Market, row: int, today: int) -> int | None:
    """The row of the decision that ends the return forecast at that row, if it has been filled by `today`."""
    horizon = _horizon(model)
    end = row + horizon * (_DAYS_A_MONTH if _is_monthly(model) else 1)
    if _is_monthly(model) and market.closes_month[row]:
        later = np.flatnonzero(market.closes_month[row + 1 : today + 1])
        end = row + 1 + int(later[horizon - 1]) if len(later) >= horizon else today + 1
    return end if end + fill_delay(model.label_fill) <= today else None


def _horizon(model: Model) -> int:
    """A model that makes its own labels reads its `horizon` itself, and is still judged over it."""
    horizon = (
        model._option("horizon") if isinstance(model, CrossSectionalModel) else getattr(model, "horizon", 1)
    )
    return horizon if isinstance(horizon, int) and horizon > 0 else 1


def _is_monthly(model: Model) -> bool:
    return isinstance(model, MonthlyModel) or getattr(model, "period", None) == "monthly"


def overlap(starts: Sequence[int], ends: Sequence[int]) -> int:
    """The most returns that share a day."""
    later = np.searchsorted(starts, ends) - np.arange(len(starts))
    return int(later.max(initial=1))


def rank_correlation(scores: Floats, model: Model, market: Market, row: int, end: int) -> float:
    """Spearman's with the return that the model learns, over that row's members, as first known."""
    view = MarketView(market, end + fill_delay(model.label_fill))
    width = market.listed[row]
    returns = returns_between(view, np.array([row]), np.array([end]), model.label_fill)[0, :width]
    known = np.isfinite(scores[:width] + returns) & market.members[row, :width]
    if known.sum() < _FEWEST_STOCKS:
        return nan
    ranks = [pd.Series(values[known]).rank() for values in (scores[:width], returns)]
    with np.errstate(invalid="ignore", divide="ignore"):  # where all tie
        return float(np.corrcoef(ranks)[0, 1])


def estimate(correlations: Floats, overlapping: int = 1) -> Estimate:
    """The mean, with an error that allows for so many returns in a row sharing days.

    It is Newey and West's at twice the overlap, since their weights fade, and never below that of
    independent periods.
    """
    values = correlations[~np.isnan(correlations)]
    count, width = len(values), 2 * overlapping - 1
    if count <= 2 * width:
        return Estimate(float(values.mean()) if count else nan)
    sums = np.convolve(values - values.mean(), np.ones(width))
    variance = max(sums @ sums / width / (count - width), values.var(ddof=1))
    return Estimate(float(values.mean()), sqrt(variance / count))


def has_fallen(live: Estimate, validation: Estimate, periods: float, already: bool) -> bool:
    """`periods` is how many independent returns `live` rests on. Without validation, the mark is zero.

    Once fallen it stays so until it has recovered, so that hovering at the line gives one alert.
    """
    if periods < _FEWEST_PERIODS or isnan(live.error):
        return False
    mark, error = (0.0, 0.0) if isnan(validation.error) else validation
    errors = _RECOVERED if already else _CLEARLY * (1 + 2.5 / periods)  # Student's t, to first order
    return mark - live.mean > errors * hypot(live.error, error)


def on_validation(model: Model, saved: SavedModel, members: Sequence[Fitted], market: Market) -> Estimate:
    """Of the days that the fit held out, measured as its live forecasts are."""
    first, last = market.row(saved.train_start), market.row(saved.train_end)
    rows = np.arange(max(first, 0), last)
    if _is_monthly(model):
        rows = rows[market.closes_month[rows]]
    ends = {row: end for row in rows.tolist() if (end := label_end(model, market, row, last))}
    count = getattr(model, "validation_rows", None)  # a model without it holds nothing out
    held_out = count(market.dates[list(ends)].astype(int)) if count and len(ends) > 1 else 0
    starts = list(ends)[len(ends) - min(held_out, WINDOW) :]
    if not starts:
        return Estimate()
    forecasts = [forecast_rows(model.forecaster(fitted), market, starts) for fitted in members]
    scores = {row: scores_in(np.mean([each[row] for each in forecasts], 0)) for row in starts}
    correlations = [rank_correlation(scores[row], model, market, row, ends[row]) for row in starts]
    return estimate(np.array(correlations), overlap(starts, [ends[row] for row in starts]))
