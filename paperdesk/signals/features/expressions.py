"""The vocabulary. An expression only describes a computation, and no operation can reach a later day."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from paperdesk.errors import InputError, unknown_name

Operand: TypeAlias = "Feature | float"
Step = Literal["bar", "week", "month", "quarter", "year"]
Group = Literal["sector"] | None

_STEPS = {"bar": ("bar", 1), "week": ("week", 1), "month": ("month", 1)}
_STEPS |= {"quarter": ("month", 3), "year": ("month", 12)}
_LONGEST = 100_000  # of a window or a lag


class Window(NamedTuple):
    """`length` values, `step` units apart, up to today's. The unit "span" is every bar of `length` months."""

    length: int
    unit: str
    step: int
    min_periods: int


class Feature:
    """A number for each stock on each day, from what was known on that day.

    Start from `field` or `adjusted`, and combine with `+ - * / **`, comparisons (which give 1 or 0) and the
    methods. What cannot be computed, such as a division by zero, is NaN, and NaN spreads.

    Parameters
    ----------
    operation, inputs, options
        The definition, which the functions and methods fill in.

    Examples
    --------
    >>> close = adjusted("close")
    >>> momentum = (close.lag(months=1) / close.lag(months=12)).neutralise().rank()
    """

    __slots__ = ("inputs", "key", "operation", "options")
    __array_ufunc__ = None  # so that a NumPy number on the left leaves the arithmetic to this class

    def __init__(self, operation: str, inputs: tuple[Operand, ...] = (), options: tuple[Any, ...] = ()):
        self.operation, self.options = operation, options
        self.inputs: tuple[Feature, ...] = tuple(map(_as_feature, inputs))
        definition = operation, options, [part.key for part in self.inputs]
        self.key: str = hashlib.sha256(repr(definition).encode()).hexdigest()[:20]

    def __repr__(self) -> str:
        return f"<Feature {self.operation} {self.key}>"

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        """Whether the definitions are the same. `equals` compares values."""
        return isinstance(other, Feature) and self.key == other.key

    def __bool__(self) -> bool:
        raise InputError("A feature is neither true nor false. Use `where`, `maximum`, `minimum`, & or |.")

    def __add__(self, other: Operand) -> Feature:
        return Feature("add", (self, other))

    def __radd__(self, other: float) -> Feature:
        return Feature("add", (other, self))

    def __sub__(self, other: Operand) -> Feature:
        return Feature("subtract", (self, other))

    def __rsub__(self, other: float) -> Feature:
        return Feature("subtract", (other, self))

    def __mul__(self, other: Operand) -> Feature:
        return Feature("multiply", (self, other))

    def __rmul__(self, other: float) -> Feature:
        return Feature("multiply", (other, self))

    def __truediv__(self, other: Operand) -> Feature:
        return Feature("divide", (self, other))

    def __rtruediv__(self, other: float) -> Feature:
        return Feature("divide", (other, self))

    def __pow__(self, exponent: float) -> Feature:
        return Feature("power", (self,), (_number(exponent),))

    def __neg__(self) -> Feature:
        return 0 - self

    def __abs__(self) -> Feature:
        return Feature("abs", (self,))

    def __gt__(self, other: Operand) -> Feature:
        return Feature("greater", (self, other))

    def __lt__(self, other: Operand) -> Feature:
        return Feature("greater", (other, self))

    def __ge__(self, other: Operand) -> Feature:
        return 1 - (self < other)

    def __le__(self, other: Operand) -> Feature:
        return 1 - (self > other)

    def __and__(self, other: Feature) -> Feature:
        return minimum(abs(self), abs(_as_feature(other))) > 0

    def __or__(self, other: Feature) -> Feature:
        return maximum(abs(self), abs(_as_feature(other))) > 0

    def equals(self, other: Operand) -> Feature:
        """1 where the values are equal, else 0."""
        return abs(self - other) <= 0

    def log(self) -> Feature:
        """The natural logarithm; NaN of a number that is not positive."""
        return Feature("log", (self,))

    def exp(self) -> Feature:
        """The exponential."""
        return Feature("exp", (self,))

    def sign(self) -> Feature:
        """-1, 0 or 1."""
        return (self > 0) - (self < 0)

    def clip(self, lower: Operand, upper: Operand) -> Feature:
        """Keep the value between `lower` and `upper`."""
        return minimum(maximum(self, lower), upper)

    def fillna(self, other: Operand) -> Feature:
        """Replace NaN with `other`."""
        return Feature("fillna", (self, other))

    def notna(self) -> Feature:
        """1 where there is a value, else 0."""
        return (self * 0 + 1).fillna(0)

    def lag(self, bars: int | None = None, *, weeks: int | None = None, months: int | None = None) -> Feature:
        """The value that many bars, weeks or months ago. The default is one bar.

        If the market was closed on that day, the last trading day before it is used. From the last trading
        day of a month, a lag in months goes to the last trading day of the earlier month.
        """
        lengths = {"bar": bars, "week": weeks, "month": months}
        given = [(unit, length) for unit, length in lengths.items() if length is not None] or [("bar", 1)]
        if len(given) > 1:
            raise InputError("Give a lag in one of bars, weeks and months.")
        unit, length = given[0]
        return Feature("lag", (self,), (unit, int(length))) if _whole("A lag", length, 0) else self

    def diff(
        self, bars: int | None = None, *, weeks: int | None = None, months: int | None = None
    ) -> Feature:
        """Today's value minus the value that `lag` gives for the same arguments."""
        return self - self.lag(bars, weeks=weeks, months=months)

    def pct_change(
        self, bars: int | None = None, *, weeks: int | None = None, months: int | None = None
    ) -> Feature:
        """The relative change since `lag` with the same arguments, as a fraction."""
        return self / self.lag(bars, weeks=weeks, months=months) - 1

    def at_month_end(self) -> Feature:
        """The value on the last session of the latest finished month, which may be today."""
        return Feature("lag", (self,), ("month_end", 0))

    def rolling(
        self,
        length: int | None = None,
        *,
        every: Step = "bar",
        months: int | None = None,
        min_periods: int | None = None,
    ) -> Rolling:
        """A window that ends today. Call a statistic on it, such as `mean()`, to get a feature.

        The window holds `length` values, spaced `every` bar, week, month, quarter or year. With `months`, it
        holds all the bars of that many months instead. A statistic skips NaN, and needs `min_periods` values.
        The default is `length` values, or 1 with `months`.
        """
        if every not in _STEPS:
            raise unknown_name("step", every, _STEPS)
        if (length is None) == (months is None) or (months is not None and every != "bar"):
            raise InputError("Give a window either a length, with `every` if you like, or `months`.")
        size = _whole("A window's length", months if length is None else length, 1)
        least = _whole("min_periods", (length or 1) if min_periods is None else min_periods, 1)
        if length is None:
            return Rolling(self, Window(size, "span", 1, least))
        if least > size:
            raise InputError(f"min_periods is {least}, but the window has only {size} values.")
        return Rolling(self, Window(size, *_STEPS[every], least))

    def across(self, by: Group = None) -> CrossSection:
        """Group each day's universe, or with `by="sector"` each sector, for a statistic such as `mean()`."""
        if by not in (None, "sector"):
            raise unknown_name("grouping", str(by), ["sector"])
        return CrossSection(self, by)

    def rank(self, by: Group = None) -> Feature:
        """The rank in the day's universe or sector, divided by the count. Ties share their mean rank."""
        return self.across(by).statistic("rank") / self.across(by).count()

    def zscore(self, by: Group = None) -> Feature:
        """Standard deviations from the mean of the day's universe or sector."""
        return self.neutralise(by) / self.across(by).std()

    def neutralise(self, by: Group = "sector") -> Feature:
        """Subtract the day's mean of the stock's sector, or with `by=None` the mean of the universe."""
        return self - self.across(by).mean()

    def winsorise(self, share: float = 0.01) -> Feature:
        """Clip the value to the day's quantiles `share` and 1 - `share`."""
        if _share(share) > 0.5:
            raise InputError(f"winsorise cannot cut {share} from each end. Give at most 0.5.")
        return self.clip(self.across().quantile(share), self.across().quantile(1 - share))


@dataclass(frozen=True)
class CrossSection:
    """Statistics of a day's members that have a value. Each member gets its group's."""

    values: Feature
    by: Group

    def statistic(self, name: str, *options: float) -> Feature:
        return Feature("across", (self.values,), (self.by, name, *options))

    def count(self) -> Feature:
        return self.statistic("count")

    def sum(self) -> Feature:
        return where(self.count(), self.statistic("sum"), np.nan)

    def mean(self) -> Feature:
        return self.statistic("mean")

    def std(self) -> Feature:
        return self.statistic("std")

    def median(self) -> Feature:
        return self.quantile(0.5)

    def quantile(self, share: float) -> Feature:
        return self.statistic("quantile", _share(share))


@dataclass(frozen=True)
class Rolling:
    """Statistics of each stock's own window. Variances divide by one less than the count, as in pandas."""

    values: Feature
    window: Window

    def _of(self, kernel: str, part: int, *others: Operand, options: tuple[float, ...] = ()) -> Feature:
        """A kernel gives several statistics in one pass, and those of one window share it."""
        together = Feature("window", (self.values, *others), (kernel, self.window, *options))
        return Feature("part", (together,), (part,))

    def count(self) -> Feature:
        """How many values there are, whatever `min_periods` is."""
        return self._of("sums", 0)

    def sum(self) -> Feature:
        return self._of("sums", 1)

    def mean(self) -> Feature:
        return self._of("sums", 2)

    def var(self) -> Feature:
        return self._of("variance", 0)

    def std(self) -> Feature:
        return self.var() ** 0.5

    def max(self) -> Feature:
        return self._of("peak", 0)

    def min(self) -> Feature:
        return -Rolling(-self.values, self.window).max()

    def since_max(self) -> Feature:
        """Steps since the maximum: 0 if it is today's. Of equal values, the oldest counts."""
        return self._of("peak", 1)

    def since_min(self) -> Feature:
        """As `since_max`."""
        return Rolling(-self.values, self.window).since_max()

    def quantile(self, share: float) -> Feature:
        """Interpolated linearly."""
        return self._of("quantile", 0, options=(_share(share),))

    def median(self) -> Feature:
        return self.quantile(0.5)

    def rank(self) -> Feature:
        """Today's rank in the window, over the number ranked. Ties share their mean."""
        return self._of("rank", 0)

    def zscore(self) -> Feature:
        return (self.values - self.mean()) / self.std()

    def cov(self, other: Feature) -> Feature:
        return self._of("pair", 0, other)

    def corr(self, other: Feature) -> Feature:
        return self._of("pair", 1, other)

    def regress(self, *regressors: Feature) -> Regression:
        """Least squares with an intercept, on the days on which all have a value."""
        if not regressors:
            raise InputError("A regression needs at least 1 regressor. For one on time, use `trend`.")
        return Regression(self, regressors)

    def trend(self) -> Regression:
        """The regression on time, counted in bars."""
        return self.regress(Feature("bar_number"))


@dataclass(frozen=True)
class Regression:
    """NaN where a regressor is constant, or follows from the others."""

    rolling: Rolling
    regressors: tuple[Feature, ...]

    def _part(self, part: int) -> Feature:
        if len(self.regressors) == 1:
            return self.rolling._of("pair", 2 + part, *self.regressors)
        return self.rolling._of("regression", part, *self.regressors)

    def r2(self) -> Feature:
        return self._part(0)

    def residual(self) -> Feature:
        """Today's."""
        return self._part(1)

    def residual_std(self) -> Feature:
        """The root of the squared residuals' sum over its degrees of freedom."""
        return self._part(2) ** 0.5

    def slope(self, regressor: int = 0) -> Feature:
        """The coefficient of the regressor with that position."""
        if regressor not in range(len(self.regressors)):
            raise InputError(f"There is no regressor {regressor}. They are counted from 0.")
        return self._part(4 + regressor)

    def intercept(self) -> Feature:
        return self._part(3)


def field(name: str, *, months_earlier: int = 0) -> Feature:
    """A price field or one of the data set's own, as `MarketView.array` gives it.

    Parameters
    ----------
    name : str
        Such as "returns", "dollar_volume" or "book_equity". Prices are as traded: see `adjusted`.
    months_earlier : int, default 0
        For the period that ended so many months before the newest one, as known on each day.

    Examples
    --------
    >>> asset_growth = field("assets") / field("assets", months_earlier=12) - 1
    """
    return Feature("field", (), (str(name), _whole("months_earlier", months_earlier, 0)))


def adjusted(name: str) -> Feature:
    """A price or the volume, adjusted for splits and dividends. Its level is arbitrary, so use it in ratios.

    Parameters
    ----------
    name : str
        "open", "high", "low", "close" or "volume". It is NaN on a day without a bar.

    Examples
    --------
    >>> gap = adjusted("open") / adjusted("close").lag(1) - 1
    """
    if name not in (names := ("open", "high", "low", "close", "volume")):
        raise unknown_name("price", name, names)
    if name == "volume":
        return field("dollar_volume") / field("growth")
    return field(name) / field("close") * field("growth")


def where(condition: Feature, then: Operand, otherwise: Operand) -> Feature:
    """Choose `then` where the condition is true (not 0), and else `otherwise`. A NaN condition gives NaN."""
    return Feature("where", (condition, then, otherwise))


def maximum(first: Operand, second: Operand) -> Feature:
    """The greater of the two; NaN if either is."""
    return Feature("maximum", (first, second))


def minimum(first: Operand, second: Operand) -> Feature:
    """The lesser of the two; NaN if either is."""
    return Feature("minimum", (first, second))


def _as_feature(value: Operand) -> Feature:
    return value if isinstance(value, Feature) else Feature("constant", (), (_number(value),))


def _number(value: object) -> float:
    if isinstance(value, bool):
        raise InputError(f"A feature was combined with {value}. Write `a.equals(b)` in place of `a == b`.")
    if not isinstance(value, Real) or np.isinf(float(value)):
        raise InputError(
            f"A feature cannot be combined with {value!r:.40}. Give a feature or a finite number."
        )
    return float(value)


def _whole(what: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= _LONGEST:
        raise InputError(
            f"{what} cannot be {value!r}. Give a whole number from {least} to {_LONGEST:,}: "
            "features look only at the past."
        )
    return int(value)


def _share(value: float) -> float:
    if not 0 <= _number(value) <= 1:
        raise InputError(f"A quantile cannot be {value}. Give a share from 0 to 1.")
    return float(value)
