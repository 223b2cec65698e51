"""Computing features: only on the rows that are needed, and each distinct sub-expression once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from math import prod
from os import SEEK_END
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary, finalize

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.features.expressions import Feature, Window
from paperdesk.signals.input_files import files_opened

if TYPE_CHECKING:
    from paperdesk.market.market import Market

_CELLS_AT_ONCE = 40_000  # rows by columns, so that a step's panels stay in the processor's cache
_FEWEST_ROWS, _MONTHS_AT_ONCE = 64, 24
_MOST_BYTES_IN_MEMORY, _MOST_BYTES_KEPT = 1 << 26, 1 << 32
_Key = tuple[str, int]

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "abs", "log", "exp")},
    "maximum": np.maximum,
    "minimum": np.minimum,
    "power": lambda values, exponent: values**exponent + 0 * values if exponent == 0 else values**exponent,
    "greater": lambda first, second: np.heaviside(first - second, 0.0),
    "fillna": lambda values, other: np.where(np.isnan(values), other, values),
    "where": lambda test, then, otherwise: np.where(np.isnan(test), test, np.where(test, then, otherwise)),
}
_UNBOUNDED = {"divide", "log", "exp", "power"}


class FeatureSet:
    """Features that are computed together, and once for all the folds and decisions of a run.

    Parameters
    ----------
    features : Feature, list of Feature, or dict of name to Feature
        The features, in the order in which the results will have them.

    Examples
    --------
    >>> returns = field("returns")
    >>> inputs = FeatureSet({"week": returns.rolling(5).sum(), "risk": returns.rolling(60).std()})
    >>> inputs.today(view)[:, 0]
    """

    def __init__(self, features: Feature | Sequence[Feature] | Mapping[str, Feature]) -> None:
        if not isinstance(features, Mapping):
            listed: Any = features if isinstance(features, list | tuple) else [features]
            features = {f"feature_{number}": feature for number, feature in enumerate(listed)}
        if not features:
            raise InputError("There are no features. Give at least 1.")
        for name, feature in features.items():
            if not isinstance(feature, Feature):
                raise InputError(
                    f"{name} is a {type(feature).__name__}, not a feature. Build one from `field` or "
                    "`adjusted`, and end a window with a statistic, such as `.mean()`."
                )
        self.names, self.features = list(features), tuple(features.values())
        self.key = Feature("set", self.features).key  # of the definitions, whatever their names

    def __repr__(self) -> str:
        return f"<FeatureSet {self.key}>"

    def __call__(self, view: MarketView) -> Array:
        """As `today`, so that a set can stand for a model's `features` method."""
        return self.today(view)

    def today(self, view: MarketView) -> Array:
        """Today's values in float32, with NaN outside the universe. Shape (view.width, features)."""
        market = _market_of(view)
        cache = _cache_of(market)
        if (self.key, view.row) not in cache:
            self._compute_ahead(market, view.row, cache)
        values: Array = _kernel("lines", *cache[self.key, view.row], view.universe)
        return values

    def panels(self, view: MarketView, rows: Sequence[int] | Ints | None = None) -> Floats:
        """The values on those rows, by default all, in float64. Shape (features, rows, view.width)."""
        market = _market_of(view)
        wanted = np.arange(view.row + 1) if rows is None else np.asarray(rows, np.intp)
        if ((wanted < 0) | (wanted > view.row)).any():
            raise InputError(f"On {view.date}, features exist only for the rows from 0 to {view.row}.")
        panels, size = np.empty((len(self.features), len(wanted), view.width)), _rows_at_once(view.width)
        order = wanted.argsort()
        for first in range(0, len(order), size):
            places = order[first : first + size]
            distinct, repeats = np.unique(wanted[places], return_inverse=True)
            for number, values in _Pass(self, market, distinct, np.ones(view.width, bool)).results():
                panels[number, places] = values[repeats]
        panels[:, np.arange(view.width) >= np.take(market.listed, wanted)[:, None]] = np.nan
        return panels

    @cached_property
    def steps(self) -> list[Feature]:
        """Every distinct sub-expression, after its inputs."""
        done: dict[Feature, None] = {}
        stack = list(reversed(self.features))
        while stack:
            if waiting := [part for part in stack[-1].inputs if part not in done]:
                stack.extend(reversed(waiting))
            else:
                done[stack.pop()] = None
        return list(done)

    def _compute_ahead(self, market: Market, row: int, cache: _DayCache) -> None:
        """With the days that are likely to be asked for next. No day's values depend on the others'."""
        rows = np.arange(row, len(market.days))
        if market.closes_month[row] and (self.key, row - 1) not in cache:
            rows = rows[market.closes_month[row:]][:_MONTHS_AT_ONCE]
        rows = rows[: _rows_at_once(market.listed[row])]
        rows = rows[[(self.key, later) not in cache for later in rows.tolist()]]
        computing = _Pass(self, market, rows, np.asarray(_universe(market, rows).any(0)))
        block = cache.blank_block((len(rows), len(self.features), len(computing.columns)))
        for number, values in computing.results():
            block[:, number] = values
        cache.add([(self.key, later) for later in rows.tolist()], block, computing.columns)


def evaluate(feature: Feature, view: MarketView, bars: int | None = None) -> Floats:
    """Compute one feature, as an array of days by securities like that of `view.array`.

    Parameters
    ----------
    feature : Feature
        What to compute.
    view : MarketView
        The market up to the last day wanted.
    bars : int, optional
        Only the last so many rows. By default, all.

    Examples
    --------
    >>> todays_ranks = evaluate(field("returns").rolling(5).sum().rank(), view, 1)[0]
    """
    first = 0 if bars is None else max(0, view.row + 1 - bars)
    panel: Floats = FeatureSet(feature).panels(view, np.arange(first, view.row + 1))[0]
    return panel


class _DayCache:
    """The days that were computed, by set and row. Years of them go to a temporary file, to spare memory.

    Writing them takes half as long as computing them, so the file starts only once days are read again.
    """

    def __init__(self) -> None:
        self._latest: dict[_Key, tuple[Array, Ints]] = {}
        self._dropped: set[_Key] = set()
        self._buffer = np.empty(0, np.float32)
        self.read_again = False
        self._start_file()

    def _start_file(self) -> None:
        self._file = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._close = finalize(self, self._file.close)
        self._places: dict[_Key, tuple[int, int, Ints]] = {}  # offset, number of features, columns

    def __contains__(self, key: _Key) -> bool:
        return key in self._latest or key in self._places

    def __getitem__(self, key: _Key) -> tuple[Array, Ints]:
        """Features by columns, and those columns."""
        if key in self._latest:
            return self._latest[key]
        offset, count, columns = self._places[key]
        values = np.empty((count, len(columns)), np.float32)
        self._file.seek(offset)
        self._file.readinto(values.reshape(-1).data)
        return values, columns

    def blank_block(self, shape: tuple[int, ...]) -> Array:
        """In the latest block's place, since new memory is slow to touch."""
        self._latest, size = {}, prod(shape)
        if len(self._buffer) < size:
            self._buffer = np.empty(size + size // 8, np.float32)
        return self._buffer[:size].reshape(shape)

    def add(self, keys: list[_Key], block: Array, columns: Ints) -> None:
        self._latest = {key: (values, columns) for key, values in zip(keys, block, strict=True)}
        self.read_again |= not self._dropped.isdisjoint(keys)
        with suppress(OSError):  # a full disk only costs time
            end = self._file.seek(0, SEEK_END)
            if end + block.nbytes > _MOST_BYTES_IN_MEMORY and not self.read_again:
                self._dropped.update(keys)
                return
            if end + block.nbytes <= _MOST_BYTES_KEPT:
                self._file.write(block.reshape(-1).data)
                self._file.flush()
                for number, key in enumerate(keys):
                    self._places[key] = end + number * block[0].nbytes, block.shape[1], columns
                return
        with suppress(OSError):
            self._close()
        self._start_file()


_caches: WeakKeyDictionary[Market, _DayCache] = WeakKeyDictionary()


def _cache_of(market: Market) -> _DayCache:
    if market not in _caches:
        _caches[market] = _DayCache()
    return _caches[market]


def keep_every_day(market: Market) -> None:
    """Before work that will read the same days' features again, as folds do."""
    _cache_of(market).read_again = True


def _market_of(view: MarketView) -> Market:
    view._read_prices = view._read_universe = True
    return view._market


def _kernel(name: str, *arguments: object) -> Any:
    with files_opened(watch=False):  # the compiler's cache is no input file of a user's model
        from paperdesk.signals.features import kernels

        return getattr(kernels, name)(*arguments)


def _rows_at_once(width: int) -> int:
    return max(_FEWEST_ROWS, _CELLS_AT_ONCE // max(width, 1))


def _universe(market: Market, rows: Ints) -> Bools:
    universe: Bools = market.members[rows] & ~np.isnan(market.close[rows])
    return universe


class _Windows(NamedTuple):
    """Result row i is made from `rows[places[bounds[i]:bounds[i + 1]]]`, oldest first. `rows` rise."""

    rows: Ints
    places: Ints
    bounds: Ints


class _Pass:
    """One computation, of some rising rows. Row -1 stands for any day before the data, and is all NaN."""

    def __init__(self, features: FeatureSet, market: Market, rows: Ints, wanted: Bools) -> None:
        self._features, self._market, self._asked = features, market, rows
        self._rows: dict[Feature, Ints] = {}
        self._reads: dict[Feature, _Windows] = {}
        self._values: dict[Feature, Any] = {}
        needed = np.zeros(len(market.securities), bool)
        needed[: len(wanted)] = wanted
        demands: dict[Feature, dict[int, Ints]] = {step: {} for step in features.steps}
        for feature in features.features:
            demands[feature][id(rows)] = rows
        shared: dict[tuple[object, bytes], _Windows] = {}
        for step in reversed(features.steps):
            rows = self._rows[step] = reduce(_union, demands[step].values())
            if step.operation in ("lag", "window"):
                key = step.options if step.operation == "lag" else step.options[1], rows.tobytes()
                if key not in shared:
                    read, bounds = self._windows(step, rows)
                    shared[key] = _Windows(*np.unique(read, return_inverse=True), bounds)
                self._reads[step], rows = shared[key], shared[key].rows
            elif step.operation == "across":
                needed |= _universe(market, rows[rows >= 0]).any(0)
            for part in step.inputs:
                demands[part][id(rows)] = rows
        self.columns = np.flatnonzero(needed)

    def results(self) -> Iterator[tuple[int, Floats]]:
        """Each feature's position and panel. A step's panel is dropped after its last use."""
        steps, positions = self._features.steps, dict[Feature, list[int]]()
        for number, feature in enumerate(self._features.features):
            positions.setdefault(feature, []).append(number)
        uses = Counter(part for step in steps for part in step.inputs)
        with np.errstate(all="ignore"):  # also while the caller rounds them to float32
            for step in steps:
                self._values[step] = self._compute(step, self._rows[step])
                for number in positions.get(step, ()):
                    yield number, self._panel(step, self._asked)
                uses.subtract(step.inputs)
                for part in (step, *step.inputs):
                    if not uses[part]:
                        self._values.pop(part, None)

    def _at(self, step: Feature, rows: Ints) -> Any:
        values, computed = self._values[step], self._rows[step]
        if len(rows) == len(computed) or not values.ndim:
            return values
        return values[..., _slice_if_even(computed.searchsorted(rows)), :]

    def _panel(self, step: Feature, rows: Ints) -> Floats:
        values: Floats = self._at(step, rows)
        return values if values.ndim else np.full((len(rows), len(self.columns)), values)

    def _compute(self, step: Feature, rows: Ints) -> Any:
        operation, options = step.operation, step.options
        if operation == "constant":
            return np.float64(options[0])
        if operation in _ELEMENTWISE:
            values = _ELEMENTWISE[operation](*(self._at(part, rows) for part in step.inputs), *options)
            if operation in _UNBOUNDED and (infinite := np.isinf(values)).any():
                values = np.where(infinite, np.nan, values)
            return values
        if operation == "part":
            return self._at(step.inputs[0], rows)[options[0]]
        if operation == "field":
            return self._field(rows, *options)
        if operation == "bar_number":
            return np.repeat(rows[:, None].astype(float), len(self.columns), axis=1)
        if operation == "across":
            return self._across(self._panel(step.inputs[0], rows), rows, *options)
        distinct, places, bounds = self._reads[step]
        panels = [self._panel(part, distinct) for part in step.inputs]
        if distinct[0] < 0:
            panels = [np.where(distinct[:, None] < 0, np.nan, panel) for panel in panels]
        if operation == "lag":
            return panels[0][_slice_if_even(places)]
        kernel, window, *others = options
        if kernel == "regression":
            panels = [np.stack([*panels[1:], panels[0]])]
        panels = list(map(np.ascontiguousarray, panels))
        return _kernel(kernel, *panels, places, bounds, window.min_periods, *others)

    def _field(self, rows: Ints, name: str, months_earlier: int) -> Floats:
        rows = np.maximum(rows, 0)  # lags and windows blank row -1
        if months_earlier and rows[-1] - rows[0] > 10 * len(rows):  # spares the days between month ends
            return np.vstack([self._field(row, name, months_earlier) for row in rows[:, None]])
        first, panel = self._market.block(name, int(rows[0]), int(rows[-1]) + 1, months_earlier)
        values: Floats = panel[rows - first].take(self.columns, axis=1)
        return values

    def _across(self, values: Floats, rows: Ints, by: str | None, name: str, *options: float) -> Floats:
        """Members are taken in the order of their ids, which the data's start does not change."""
        market, rows = self._market, np.maximum(rows, 0)
        order = market.securities[self.columns].argsort()
        days, places = np.nonzero(_universe(market, rows)[:, self.columns[order]])
        groups, places = days, order[places]
        if by:
            sectors = np.array([market.sectors(row)[self.columns] for row in rows])[days, places]
            codes, names = pd.factorize(sectors)
            groups, days, places = (part[sectors != ""] for part in (days * len(names) + codes, days, places))
        result = np.full(values.shape, np.nan)
        result[days, places] = pd.Series(values[days, places]).groupby(groups).transform(name, *options)
        return result

    def _windows(self, step: Feature, rows: Ints) -> tuple[Ints, Ints]:
        if step.operation == "lag":
            unit, length = step.options
            return self._earlier(rows, unit, np.array([length]))[:, 0], np.arange(len(rows) + 1)
        window: Window = step.options[1]
        if window.unit != "span":
            earlier = self._earlier(rows, window.unit, np.arange(window.length)[::-1] * window.step)
            return earlier.ravel(), np.arange(len(rows) + 1) * window.length
        sizes = np.maximum(rows - self._earlier(rows, "month", np.array([window.length]))[:, 0], 1)
        ends = sizes.cumsum()
        return np.arange(ends[-1]) + np.repeat(rows + 1 - ends, sizes), np.append(0, ends)

    def _earlier(self, rows: Ints, unit: str, lengths: Ints) -> Ints:
        """The row so many units before each row. Shape (rows, lengths)."""
        rows, dates = rows[:, None], self._market.dates
        if unit == "bar":
            return np.asarray(np.maximum(rows - lengths, -1))
        today, ends_month = dates[rows], self._market.closes_month[rows]
        month = today.astype("M8[M]")
        if unit == "week":
            days = today - 7 * lengths
        elif unit == "month_end":
            days = np.where(ends_month, today, month.astype("M8[D]") - 1)
        else:
            last = (month - lengths + 1).astype("M8[D]") - 1
            days = np.where(ends_month, last, np.minimum(last, month - lengths + (today - month)))
        earlier: Ints = np.minimum(dates.searchsorted(days, side="right") - 1, rows)
        return earlier


def _union(first: Ints, second: Ints) -> Ints:
    """The first itself where it holds the second, so that most steps share a few arrays."""
    if len(first) < len(second):
        first, second = second, first
    if first[-1] - first[0] == len(first) - 1 and first[0] <= second[0] and second[-1] <= first[-1]:
        return first
    joined: Ints = np.union1d(first, second)
    return joined


def _slice_if_even(places: Ints) -> slice | Ints:
    """A slice copies nothing."""
    return slice(places[0], places[-1] + 1) if (places[1:] - places[:-1] == 1).all() else places
