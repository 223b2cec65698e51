"""How well a model ranks returns, on validation and since, and whether that has clearly fallen."""

from collections.abc import Sequence
from math import erfc, hypot, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import CrossSectionalModel, MonthlyModel
from paperdesk.signals.jobs import forecast_rows
from paperdesk.signals.labels import fill_delay, returns_between
from paperdesk.signals.model import Fitted, Model, SavedModel, scores_in

WINDOW = 252  # the latest forecasts that count
FEWEST_STOCKS = 5
_FEWEST_FOR_ERROR = 3  # periods that share no return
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
    return int(horizon) if isinstance(horizon, int | np.integer) and horizon > 0 else 1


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
    if known.sum() < FEWEST_STOCKS:
        return nan
    ranks = [pd.Series(values[known]).rank() for values in (scores[:width], returns)]
    with np.errstate(invalid="ignore", divide="ignore"):  # where all tie
        return float(np.corrcoef(ranks)[0, 1])


def overlapping_mean(values: Floats, rows: Ints, horizon: int) -> tuple[float, float, float, float]:
    """The mean, its error, t and two-sided p-value, where each value spans `horizon` bars from its row.

    The variance is Hansen and Hodrick's: it counts in full every pair of values that share a bar, whatever
    the schedule. Newey and West's fading weights would understate it. It is never below that of independent
    values.
    """
    known = ~np.isnan(values)
    values, rows = values[known], rows[known]
    mean = float(values.mean()) if len(values) else nan
    first, stop = rows.searchsorted(rows - horizon, "right"), rows.searchsorted(rows + horizon)
    count, pairs = len(values), int((stop - first).sum())
    if not count or count**2 < _FEWEST_FOR_ERROR * pairs:
        return mean, nan, nan, nan
    sums = np.append(0, np.cumsum(values - mean))
    overlapping = (values - mean) @ (sums[stop] - sums[first]) / (count**2 - pairs)
    error = sqrt(max(overlapping, values.var(ddof=1) / count))
    if error < 1e-12:
        return mean, 0.0, nan, nan
    t, freedom = mean / error, count**2 / pairs - 1
    # Wallace's normal equivalent of Student's t. Importing SciPy would take as long as the analysis.
    z = (8 * freedom + 1) / (8 * freedom + 3) * sqrt(freedom * np.log1p(t * t / freedom))
    return mean, error, t, erfc(z / sqrt(2))


def estimate(correlations: Floats, overlapping: int = 1) -> Estimate:
    """The mean, with an error that allows for so many returns in a row sharing days."""
    return Estimate(*overlapping_mean(correlations, np.arange(len(correlations)), overlapping)[:2])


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
