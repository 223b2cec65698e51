"""A factor risk model from past data alone: the market, sectors and styles.

Each bar's returns are regressed across the members on the exposures of the bar before. The factors'
covariance and the specific variances are exponentially weighted means over a fixed number of calendar
months. So a day's model depends on the view alone, not on where an account started or on what was cached.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from operator import add
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from paperdesk.arrays import Bools, Floats, Ints, read_only
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView

MARKET, SECTOR = "market", "sector:"  # a factor's name, and how a sector's begins
_FEWEST_FOR_STYLES, _FEWEST_IN_SECTOR = 20, 5  # members
_STYLE_CAP, _RETURN_CAP = 3.0, 8.0  # standard deviations
_PRIOR_BARS = 2.0  # what the members' typical variance counts for, beside a stock's own returns
_BETA_PRIOR_VARIANCE = 0.25
_VARIANCE_FLOOR = 0.1  # of the members' median: a pinned or stale price is not free of risk
_TINY = 1e-12


class _Horizons(NamedTuple):
    half_lives: tuple[float, float]  # in bars: one that follows the regime, and one that averages noise out
    months: int  # of history
    fewest_bars: int


_HORIZONS = {"daily": _Horizons((10, 84), 12, 20), "monthly": _Horizons((6, 24), 48, 6)}


@dataclass(frozen=True)
class RiskModel:
    """The covariance of the next bar's returns: `exposures @ covariance @ exposures.T + diag(specific)`.

    Arrays are read-only, and have a row for each column of the view. Get one from `risk_model`.

    Parameters
    ----------
    factors : tuple of str
        "market", then "sector:NAME" for each sector, then the styles. They may change from month to month.
    exposures : ndarray of shape (width, factors)
        Each stock has an exposure of 1 to the market and to its own sector. Style exposures are z-scores.
    covariance : ndarray of shape (factors, factors)
        The covariance of the factors' returns over one bar.
    specific : ndarray of shape (width,)
        The variance over one bar that the factors leave unexplained.
    members : ndarray of shape (width,)
        A mask of the stocks whose equal-weighted portfolio is the market for `betas`.
    precision : ndarray of shape (width,)
        Each stock's weight in the regression that finds the factors' returns.
    bars_a_year : int
        The number that turns the variance of one bar into an annual variance.

    Examples
    --------
    >>> model = risk_model(view)
    >>> model.volatility(weights), model.betas @ weights
    """

    factors: tuple[str, ...]
    exposures: Floats
    covariance: Floats
    specific: Floats
    members: Bools
    precision: Floats
    bars_a_year: int

    def covariances(self, weights: Floats) -> Floats:
        """Each stock's covariance with a portfolio of those weights, over one bar. Shape (width,)."""
        return self.exposures @ (self.covariance @ (weights @ self.exposures)) + self.specific * weights

    def volatility(self, weights: Floats) -> float:
        """The annual volatility of a portfolio with those weights, one for each column."""
        return float(np.sqrt(abs(weights @ self.covariances(weights)) * self.bars_a_year))

    @cached_property
    def loadings(self) -> Floats:
        """Exposures to uncorrelated factors of unit variance. Shape (width, factors)."""
        values, vectors = np.linalg.eigh(self.covariance)
        loadings: Floats = self.exposures @ (vectors * np.sqrt(np.maximum(values, 0)))
        return read_only(loadings)

    @cached_property
    def variances(self) -> Floats:
        """Each stock's whole variance over one bar. Shape (width,)."""
        common: Floats = np.einsum("ij,ij->i", self.exposures @ self.covariance, self.exposures)
        return read_only(common + self.specific)

    @cached_property
    def betas(self) -> Floats:
        """Each stock's predicted beta to the members at equal weights. Shape (width,)."""
        market = self.members / self.members.sum()
        covariances = self.covariances(market)
        return read_only(covariances / float(market @ covariances))

    def factor_returns(self, returns: Floats) -> Floats:
        """What each factor earned on the next bar, given the stocks' returns on it (NaN for none)."""
        return _regress(self.factors, self.exposures, self.precision, returns[: len(self.exposures)])[0]


def risk_model(view: MarketView) -> RiskModel | None:
    """The risk model as of the view's close, or None with fewer than 20 daily or 6 monthly returns.

    Parameters
    ----------
    view : MarketView
        Nothing after its last close is used. Consecutive days are the cheapest to ask for.

    Examples
    --------
    >>> model = risk_model(view)
    >>> calmest = model.variances[view.universe].argmin()
    """
    view.array("returns", 1), view.universe  # the engine notes what a decision read, cached or not
    months = _months.setdefault(view._market, {})
    view, horizons = MarketView(view._market, view.row, trusted=True), _HORIZONS[view.frequency]
    first = _first_row(view, view.row)
    month = _advanced(months, view, first, view.row)
    if month.earlier is None:
        month = months[first] = replace(month, earlier=_earlier_sums(months, view, month, horizons))
    assert month.earlier is not None
    sums = month.earlier.aged(view.row - first, horizons).plus(month.sums)
    members = view.universe
    if sums.bars < horizons.fewest_bars or not members.any():
        return None
    return RiskModel(
        month.factors,
        month.exposures,
        read_only(_factor_covariance(sums)),
        read_only(_specific_variances(sums.widened(view.width), members)),
        read_only(members),
        month.precision,
        12 * view.bars_a_month,
    )


class _Sums(NamedTuple):
    """Exponentially weighted sums, and the sums of their weights. The first axis is the half-life."""

    products: Floats  # of the factors' returns
    factor_weights: Floats
    squares: Floats  # of the specific returns
    stock_weights: Floats
    bars: int

    @classmethod
    def empty(cls, factors: int, width: int) -> "_Sums":
        by_stock = np.zeros((2, width))
        return cls(np.zeros((2, factors, factors)), np.zeros((2, factors)), by_stock, by_stock, 0)

    def aged(self, bars: int, horizons: _Horizons) -> "_Sums":
        decay = 0.5 ** (bars / np.array(horizons.half_lives))[:, None]
        products, factor_weights, squares, stock_weights, count = self
        return _Sums(
            products * decay[:, None], factor_weights * decay, squares * decay, stock_weights * decay, count
        )

    def widened(self, width: int) -> "_Sums":
        if not (more := width - self.squares.shape[-1]) > 0:
            return self
        squares, weights = (np.hstack([part, np.zeros((2, more))]) for part in self[2:4])
        return self._replace(squares=squares, stock_weights=weights)

    def plus(self, later: "_Sums") -> "_Sums":
        return _Sums._make(map(add, self.widened(later.squares.shape[-1]), later))

    def reordered(self, factors: tuple[str, ...], wanted: tuple[str, ...]) -> "_Sums":
        if factors == wanted:
            return self
        pick = np.array([[float(old == new) for old in factors] for new in wanted])
        weights = self.factor_weights @ pick.T
        return self._replace(products=pick @ self.products @ pick.T, factor_weights=weights)


@dataclass(frozen=True)
class _Month:
    """A calendar month up to `row`. Its sectors and slow styles are those of its first bar."""

    first: int
    row: int
    factors: tuple[str, ...]
    exposures: Floats  # at `row`
    precision: Floats
    sums: _Sums  # of the returns after the first bar
    earlier: _Sums | None = None  # of the months before, as of the first bar


_months: WeakKeyDictionary[Market, dict[int, _Month]] = WeakKeyDictionary()  # by first row


def _first_row(view: MarketView, row: int) -> int:
    return int(view.dates.searchsorted(view.dates[row].astype("M8[M]").astype("M8[D]")))


def _on(view: MarketView, row: int) -> MarketView:
    return MarketView(view._market, row, trusted=True)


def _advanced(months: dict[int, _Month], view: MarketView, first: int, row: int) -> _Month:
    month, horizons = months.get(first), _HORIZONS[view.frequency]
    if month is None or month.row > row:
        month = replace(_new_month(_on(view, first)), earlier=month.earlier if month else None)
    while month.row < row:
        month = _next_bar(month, _on(view, month.row + 1), horizons)
    months[first] = month
    return month


def _earlier_sums(months: dict[int, _Month], view: MarketView, month: _Month, horizons: _Horizons) -> _Sums:
    starts = [month.first]
    while starts[0] and len(starts) <= horizons.months:
        starts.insert(0, _first_row(view, starts[0] - 1))
    sums = _Sums.empty(len(month.factors), 0)
    for first, last in pairwise(starts):
        past = _advanced(months, view, first, last)
        sums = sums.aged(last - first, horizons).plus(past.sums.reordered(past.factors, month.factors))
    for stale in set(months) - set(starts):
        months.pop(stale, None)
    return sums


def _new_month(view: MarketView) -> _Month:
    members, year = view.universe, 12 * view.bars_a_month
    returns = _live_returns(view, year if view.frequency == "daily" else 3 * year)
    betas, variances = _betas_and_variances(returns, members)
    columns = {MARKET: betas}  # of a few stocks, no more can be told apart
    if members.sum() >= _FEWEST_FOR_STYLES:
        sectors = view.sectors
        names, counts = np.unique(sectors[members], return_counts=True)
        names = names[(counts >= _FEWEST_IN_SECTOR) & (names != "")]
        columns = {MARKET: np.ones(view.width)}
        columns |= {SECTOR + name: (sectors == name) * 1.0 for name in names if len(names) > 1}
        traded = view.array("dollar_volume", 3 * view.bars_a_month)
        days = (traded > 0).sum(axis=0)
        styles = {
            "beta": betas,
            "volatility": np.log(variances),
            "size": np.log(
                np.nansum(traded, axis=0) / np.maximum(days, 1), where=days > 0, out=days * np.nan
            ),
        }
        columns |= {name: standardised(values, members) for name, values in styles.items()}
        columns |= _fast_styles(view, members)
        columns = {name: values for name, values in columns.items() if values.any()}
    exposures = read_only(np.column_stack(list(columns.values())))
    sums = _Sums.empty(len(columns), view.width)
    return _Month(view.row, view.row, tuple(columns), exposures, read_only(members / variances), sums)


def _next_bar(month: _Month, view: MarketView, horizons: _Horizons) -> _Month:
    factors, width = month.factors, len(month.exposures)
    returns = _live_returns(view, 1)[0, :width]
    factor_returns, squares = _regress(factors, month.exposures, month.precision, returns)
    known, counts = ~np.isnan(squares), float(factor_returns.any())
    squares[~known] = 0
    today = _Sums(
        np.outer(factor_returns, factor_returns), np.array(counts), squares, known * 1.0, int(counts)
    )
    sums = month.sums.aged(1, horizons).plus(today).widened(view.width)
    exposures, precision = month.exposures.copy(), month.precision
    if view.width > width:  # a new listing is an average stock of its sector
        listed = [[name in (MARKET, SECTOR + sector) for name in factors] for sector in view.sectors[width:]]
        exposures = np.vstack([exposures, listed])
        precision = read_only(np.append(precision, np.zeros(view.width - width)))
    if len(factors) > 1:
        for name, values in _fast_styles(view, view.universe).items():
            if name in factors:
                exposures[:, factors.index(name)] = values
    return _Month(month.first, view.row, factors, read_only(exposures), precision, sums, month.earlier)


def _live_returns(view: MarketView, bars: int) -> Floats:
    """A price that stood still without a trade says nothing about risk."""
    returns = view.array("returns", bars)
    return np.where((returns != 0) | (view.array("volume", bars) > 0), returns, np.nan)


def _betas_and_variances(returns: Floats, members: Bools) -> tuple[Floats, Floats]:
    """Betas shrunk toward 1 by their standard errors (Vasicek), and the variances that they leave."""
    known = ~np.isnan(returns) * 1.0
    returns = np.where(known, returns.clip(-0.5, 0.5), 0.0)
    market = returns @ members / np.maximum(known @ members, 1)
    bars, market_squares, products = known.sum(axis=0), market**2 @ known + _TINY, market @ returns
    squares = np.einsum("ij,ij->j", returns, returns)
    left = np.maximum(squares - products**2 / market_squares, 0) / np.maximum(bars - 1, 1)
    seasoned = members & (bars > 2) & (left > _TINY)
    typical = float(np.median(left[seasoned])) if seasoned.any() else 1.0
    variances = (left * bars + typical * _PRIOR_BARS) / (bars + _PRIOR_BARS)
    variances = np.maximum(variances, typical * _VARIANCE_FLOOR)
    prior = variances / _BETA_PRIOR_VARIANCE
    return (products + prior) / (market_squares + prior), variances


def _fast_styles(view: MarketView, members: Bools) -> dict[str, Floats]:
    """Those that are measured again at each bar."""
    month = view.bars_a_month
    spans = {"momentum": (12 * month, month), "last_month": (month, 0)}
    if view.frequency == "daily":
        spans["last_week"] = (5, 0)
    return {name: standardised(_log_return(view, *span), members) for name, span in spans.items()}


def _log_return(view: MarketView, bars: int, skipped: int) -> Floats:
    growth = view.array("growth", bars + 1)
    with np.errstate(all="ignore"):  # a total loss
        change: Floats = np.log(growth[max(len(growth) - 1 - skipped, 0)] / growth[0])
    return change


def standardised(values: Floats, members: Bools) -> Floats:
    """In standard deviations across the members, with outliers pulled in. Unknown is average."""
    known = np.isfinite(values)
    if len(sample := values[known & members]) < 2:
        return np.zeros(len(values))
    for _ in range(2):
        mean = sample.sum() / len(sample)
        deviations = sample - mean
        spread = np.sqrt(deviations @ deviations / len(sample))
        if spread < 1e-9:
            return np.zeros(len(values))
        sample = sample.clip(mean - _STYLE_CAP * spread, mean + _STYLE_CAP * spread)
    return np.where(known, ((values - mean) / spread).clip(-_STYLE_CAP, _STYLE_CAP), 0.0)


def _regress(
    factors: tuple[str, ...], exposures: Floats, precision: Floats, returns: Floats
) -> tuple[Floats, Floats]:
    """The factors' returns, and an unbiased square of each specific return (NaN for none)."""
    used: Ints = ((precision > 0) & (returns == returns)).nonzero()[0]
    if not len(used):
        return np.zeros(len(factors)), returns**2
    sample, weights, earned = exposures[used], precision[used], returns[used]
    # One takeover or false price must not move a factor.
    middle = weights @ earned / weights.sum()
    reach = _RETURN_CAP / np.sqrt(weights)
    reach *= max(1.0, float((abs(earned - middle) / reach).sum()) / len(used) * _RETURN_CAP)
    weighted = sample.T * (weights / weights.sum())
    normal = weighted @ sample
    # The sectors' returns average to zero, which leaves what they share to the market.
    shares = normal[0] * [name.startswith(SECTOR) for name in factors]
    normal += 1e3 * np.outer(shares, shares) + 1e-8 * np.eye(len(factors))
    projection = np.linalg.inv(normal) @ weighted
    factor_returns = projection @ earned.clip(middle - reach, middle + reach)
    squares = (returns - exposures @ factor_returns) ** 2
    if len(used) > 2 * len(factors):  # a fit hides part of each return that it was made on
        squares[used] /= np.maximum(1 - np.einsum("ij,ji->i", sample, projection), 0.5)
    return factor_returns, squares


def _factor_covariance(sums: _Sums) -> Floats:
    """Correlations come from the long half-life, and variances from both."""
    variances = (sums.products.diagonal(axis1=1, axis2=2) / (sums.factor_weights + _TINY)).mean(axis=0)
    scale = np.sqrt(variances / (sums.products[1].diagonal() + _TINY**2))
    covariance: Floats = sums.products[1] * np.outer(scale, scale)
    return covariance


def _specific_variances(sums: _Sums, members: Bools) -> Floats:
    """Each stock's own history, in the members' present regime. With little history it counts as risky."""
    fast, slow = sums.squares / (sums.stock_weights + _TINY)
    seasoned = members & (sums.stock_weights[0] > 1) & (slow > 0)
    if not seasoned.any():
        return np.full(len(slow), max(slow.max(), _TINY))
    regime = (fast[seasoned] / slow[seasoned]).sum() / seasoned.sum()
    variances = 0.25 * fast + slow * (0.25 + 0.5 * regime)
    ordered = np.sort(variances[seasoned])
    median, risky = ordered[len(ordered) // 2], ordered[len(ordered) * 3 // 4]
    bars = sums.stock_weights[1]
    shrunk: Floats = (variances * bars + risky * _PRIOR_BARS) / (bars + _PRIOR_BARS)
    return np.maximum(shrunk, max(median * _VARIANCE_FLOOR, _TINY))
