"""A fund's monthly excess returns, and each predictor as it was known at the end of each month."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paperdesk.arrays import Days, Floats
from paperdesk.data.macro_series import Release, listed_release, month_ends
from paperdesk.market.view import MarketView

_GRACE = np.timedelta64(10, "D")
_LARGEST_DIVIDEND = 0.1  # a wider gap between total and price return is a split


class Months:
    """Arrays have one entry for each finished month of the view, oldest first."""

    def __init__(self, view: MarketView, column: int) -> None:
        self._view, self._column = view, column
        self._rows = view.month_ends()
        self.dates: Days = view.dates[self._rows]
        self._known: dict[str, Floats] = {}

    def excess_returns(self) -> Floats:
        """In logs, over the bill rate known when the month began."""
        growth = np.log(self._field("growth")[self._rows])
        return growth - _earlier(growth + np.log1p(self._view.risk_free()[self._rows] / 12))

    def known(self, series: str) -> Floats:
        if series not in self._known:
            self._known[series] = self._view.macro_as_known(series)[self._rows]
        return self._known[series]

    def is_current(self, series: str) -> bool:
        """Whether the series has moved in the last month or, failing that, its next value is not overdue."""
        recent = self.known(series)[-2:]
        if len(recent) < 2 or np.isnan(recent[1]):
            return False
        if recent[0] != recent[1]:
            return True
        newest = self._view.macro(series).index.to_numpy()[-1:]
        due = (listed_release(series) or Release()).known(month_ends(newest, 1))[0]
        return bool(self.dates[-1] <= due + _GRACE)

    def log_dividend_yield(self) -> Floats:
        """Over twelve months, from the gap between the fund's total return and its quoted price's."""
        raw = self._view.raw_prices
        quoted = self._field("close") if raw else self._field("dollar_volume") / self._field("volume")
        gaps = pd.Series(np.log(self._field("growth") / quoted)).ffill().diff().to_numpy()
        paid = pd.Series(np.where(np.abs(gaps) > _LARGEST_DIVIDEND, 0, gaps)).cumsum().to_numpy()[self._rows]
        yearly = paid - _earlier(paid, 12)
        return np.log(np.where(yearly > 1e-4, yearly, np.nan))

    def variance(self) -> Floats:
        """The month's sum of squared daily returns."""
        if self._view.frequency != "daily":
            return np.full(len(self._rows), np.nan)
        sums: Floats = pd.Series(self._field("returns") ** 2).cumsum().ffill().to_numpy()[self._rows]
        return sums - _earlier(sums)

    def inflation(self) -> Floats:
        """Of the month before last, the newest that is public at every month's last session."""
        changes = self._view.macro("cpiaucns").pct_change()
        measured = pd.DatetimeIndex(month_ends(self.dates, -2))
        inflation: Floats = changes.reindex(measured, method="ffill").to_numpy()
        return inflation

    def _field(self, name: str) -> Floats:
        return self._view.array(name)[:, self._column]


def _earlier(values: Floats, months: int = 1) -> Floats:
    return np.append(np.full(months, np.nan), values)[: len(values)]


@dataclass(frozen=True)
class Recipe:
    """One way to compute a predictor."""

    predictor: str
    series: tuple[str, ...]  # none, where the fund's own bars give it
    compute: Callable[[Months], Floats]

    @property
    def source(self) -> str:
        return ", ".join(self.series) or "the fund"

    def values(self, months: Months) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.compute(months)
        return np.where(np.isfinite(values), values, np.nan)


def _of(predictor: str, formula: Callable[..., Floats], *series: str) -> Recipe:
    return Recipe(predictor, series, lambda months: formula(*map(months.known, series)))


def _log_ratio(above: Floats, below: Floats) -> Floats:
    return np.log(above / below)


_WELCH_GOYAL = [
    _of("dy", lambda dividends, index: _log_ratio(dividends, _earlier(index)), "d12", "index"),
    _of("ep", _log_ratio, "e12", "index"),
    _of("de", _log_ratio, "d12", "e12"),
    *(_of(name, np.asarray, name) for name in ("bm", "ntis", "tbl")),
    _of("tms", np.subtract, "lty", "tbl"),
    _of("dfy", np.subtract, "baa", "aaa"),
    _of("dfr", np.subtract, "corpr", "ltr"),
    *(_of(name, np.asarray, name) for name in ("csp", "infl", "svar")),
]
_LIVE = [
    Recipe("dy", (), Months.log_dividend_yield),
    _of("tbl", np.asarray, "tb3ms"),
    _of("tms", np.subtract, "gs10", "tb3ms"),
    _of("dfy", np.subtract, "baa", "aaa"),
    Recipe("infl", ("cpiaucns",), Months.inflation),
    Recipe("svar", (), Months.variance),
]
PREDICTORS = {
    "all": tuple(recipe.predictor for recipe in _WELCH_GOYAL),
    "live": tuple(recipe.predictor for recipe in _LIVE),
}
SERIES = frozenset(series for recipe in _WELCH_GOYAL + _LIVE for series in recipe.series)


def recipe_for(predictor: str, source: str) -> Recipe:
    return next(
        recipe for recipe in _WELCH_GOYAL + _LIVE if (recipe.predictor, recipe.source) == (predictor, source)
    )


def available(
    months: Months, predictors: Iterable[str], prefer_live: bool, fewest_months: int
) -> Iterator[tuple[Recipe, Floats]]:
    """Each predictor that some recipe keeps current, with its values."""
    recipes = _LIVE + _WELCH_GOYAL if prefer_live else _WELCH_GOYAL + _LIVE
    for predictor in predictors:
        for recipe in recipes:
            if recipe.predictor == predictor and all(map(months.is_current, recipe.series)):
                values = recipe.values(months)
                if not np.isnan(values[-fewest_months:]).any():
                    yield recipe, values
                    break
