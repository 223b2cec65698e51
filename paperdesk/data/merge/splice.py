"""Splices one symbol's new bars onto its stored ones, so that the seam is never a false return."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Floats, Ints
from paperdesk.data.files.tidy import Bars
from paperdesk.data.spool import blank
from paperdesk.errors import InputError
from paperdesk.market.tables import BAR_FIELDS, PER_SHARE, Basis

_NOISE = 1e-6  # float32 storage, and a vendor's own jitter between downloads
_CORRECTION = 0.01  # a smaller change may leave a price that is rounded to cents as it was
_ANCHOR_BARS = 5
_ADJOINING_DAYS = 35
_TELLING_JUMP = np.log(1.2)
_SUSPECT_JUMP = np.log(1.45)
_PLAIN_SPLIT = np.log(1.9)


@dataclass(frozen=True)
class Run:
    """One symbol's bars from one source, in order of date."""

    days: Ints
    fields: dict[str, Floats]
    split_adjusted: bool = False
    first_return: float | None = None
    """Set where `adj_close` has no level of its own; NaN if the first bar's return is not known."""

    def __getitem__(self, name: str) -> Floats:
        return self.fields[name]

    @property
    def closes_only(self) -> bool:
        """Whether `adj_close` merely copies `close`, so that either may be what the file meant."""
        return self.first_return is not None and np.array_equal(self["close"], self["adj_close"])

    def take(self, rows: Ints | Bools) -> "Run":
        return replace(
            self, days=self.days[rows], fields={n: values[rows] for n, values in self.fields.items()}
        )

    def times(
        self, price: float | Floats, adj_close: float | Floats = 1.0, volume: float | Floats = 1.0
    ) -> "Run":
        factors = {**dict.fromkeys(PER_SHARE, price), "adj_close": adj_close, "volume": volume, "split": 1.0}
        return replace(self, fields={name: values * factors[name] for name, values in self.fields.items()})

    def split_products(self, after: int) -> Floats:
        """What an earlier price has been divided by, for each day on which it may have been downloaded."""
        splits = self["split"][self.days > after]
        return np.append(1.0, np.cumprod(splits[(splits > 0) & (splits != 1)]))

    def as_traded(self) -> "Run":
        later = np.append(np.cumprod(np.nan_to_num(self["split"], nan=1.0)[:0:-1])[::-1], 1.0)
        return self.times(later, volume=1 / later)


def runs_of(bars: Bars) -> Iterator[tuple[str, Run, slice]]:
    """Each symbol, its run and its rows, from bars in order of symbol and date."""
    days, symbols = bars["date"].view(np.intp), bars["symbol"]
    fields = [name for name in BAR_FIELDS if name in bars]
    starts = np.flatnonzero(np.diff(symbols.codes, prepend=np.int8(-1))).tolist()
    for rows in map(slice, starts, [*starts[1:], len(days)]):
        yield symbols[rows.start], Run(days[rows], {name: bars[name][rows] for name in fields}), rows


def runs_on_basis(bars: Bars, given: str, basis: Basis) -> Iterator[tuple[str, Run]]:
    """From the basis of a file to that of the data set."""
    returns = bars.get("total_return")
    for symbol, run, rows in runs_of(bars):
        if basis == "raw":
            run = replace(run, split_adjusted=given == "split-adjusted")
        else:
            first_return = None if returns is None else float(returns[rows.start])
            run = _adjusted(replace(run, first_return=first_return), given)
        if len(run.days):
            yield symbol, run


def _adjusted(run: Run, basis: str) -> Run:
    """The run with an `adj_close` on every bar."""
    if basis != "raw":  # the events are in these prices already
        held = ["split", "dividend"] if basis == "adjusted" else ["split"]
        run = replace(run, fields=run.fields | dict.fromkeys(held, blank(len(run.days))))
    close, adj_close = run["close"], run["adj_close"]
    if np.isnan(adj_close).all():
        shares = np.nan_to_num(run["split"], nan=1.0) * (1 + np.nan_to_num(run["dividend"] / _filled(close)))
        adj_close = close * np.cumprod(shares) / shares[0]
        run = replace(run, first_return=np.nan)
    elif np.isnan(adj_close).any():
        adj_close = np.where(np.isnan(adj_close), close * _filled(adj_close / close), adj_close)
    run = replace(run, fields=run.fields | {"adj_close": adj_close})
    return run.take(~np.isnan(close)) if np.isnan(close).any() else run


def _filled(values: Floats) -> Floats:
    filled: Floats = pd.Series(values).ffill().bfill().to_numpy() if np.isnan(values).any() else values
    return filled


@dataclass(frozen=True)
class Scale:
    price: float = 1.0
    adj_close: float = 1.0
    volume: float = 1.0


@dataclass
class History:
    """One symbol's stored bars, as runs are added to them."""

    symbol: str
    raw: bool
    stored: Run | None
    scale: Scale
    """What turned the newest file's prices into the stored level. It carries over to the next file."""
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.bars = self.stored
        self._imported: Ints = np.empty(0, np.intp)

    def add(self, run: Run) -> None:
        run = run.as_traded() if run.split_adjusted else run
        if self.bars is None:
            self.bars, self._imported = run, run.days
            return
        if self.raw and run.split_adjusted:
            self.bars, run = self._on_one_share_count(self.bars, run)
        held = self.bars
        ours, theirs = _overlap(held, run)
        if len(ours) and run.closes_only:
            run = _adjusted_like(held.take(ours), run, theirs)
        mends = len(ours) > 0 and not self.raw and _mends_a_jump(held, run, ours, theirs)
        if len(ours):
            scale = Scale() if mends else self._overlap_scale(held, run, ours, theirs)
        else:
            scale = self._seam_scale(held, run)
        if run.days[-1] >= held.days[-1]:
            self.scale = scale if run.first_return is None else replace(scale, adj_close=1.0)
        rounding = _rounding(run["close"][theirs]) * 2 if len(ours) else np.empty(0)
        run = run.times(scale.price, scale.adj_close, scale.volume)
        if len(ours) > _ANCHOR_BARS and not (self.raw or mends):
            held = self._led_up_to(held, run, ours, theirs, rounding[0])
        slack = np.zeros(len(ours)) if scale == Scale() else rounding
        self.bars = self._merged(held, run, ours, theirs, slack)
        self._imported = np.concatenate([self._imported, run.days])

    def changes(self) -> tuple[Run, int]:
        """The bars that are new or revised, and how many of them are revised."""
        assert self.bars is not None
        if self.stored is None:
            return self.bars, 0
        rows = self.bars.days.searchsorted(self.stored.days)
        changed = np.ones(len(self.bars.days), bool)
        changed[rows] = False
        for _, _, _, differs in _differences(self.stored, self.bars.take(rows), 0.0):
            changed[rows[differs]] = True
        return self.bars.take(changed), int(changed[rows].sum())

    def _on_one_share_count(self, held: Run, run: Run) -> tuple[Run, Run]:
        """A split-adjusted file may be adjusted for splits after its last day, which only the other lists."""
        ours, theirs = _overlap(held, run)
        backfill = run.days[-1] < held.days[-1]
        earlier, later = (run, held) if backfill else (held, run)
        products = later.split_products(after=earlier.days[-1])
        following = later.days.searchsorted(earlier.days[-1])
        if len(ours):
            jump = _steady_ratio(held["close"][ours], run["close"][theirs]) ** (1 if backfill else -1)
        elif later.days[following] - earlier.days[-1] <= _ADJOINING_DAYS:
            split = np.nan_to_num(later["split"][following], nan=1.0)
            jump = later["close"][following] * split / earlier["close"][-1]
            products = products[(products == 1) | (np.abs(np.log(products)) > _TELLING_JUMP)]
        else:
            return held, run
        product = float(products[np.abs(np.log(products / np.nan_to_num(jump, nan=1.0))).argmin()])
        if len(ours) and abs(jump / product - 1) > 0.01:
            if abs(np.log(jump)) > _TELLING_JUMP and len(ours) < len(held.days):
                raise InputError(
                    f"{self.symbol}'s new prices differ from the stored ones by a factor of {jump:.4g}, "
                    "but no split explains that. Download it up to today, so that the split is listed."
                )
            return held, run
        if product == 1:
            return held, run
        if backfill:
            return held, run.times(product, volume=1 / product)
        # Without an overlap, only a large split that matches the jump is told from a day's move.
        if not len(ours) and not (abs(np.log(product)) > _PLAIN_SPLIT and abs(jump / product - 1) < 0.1):
            raise InputError(
                f"{self.symbol}'s stored prices may be adjusted for a split that only the new file lists. "
                "Give a file that overlaps them by a day, which will show it."
            )
        self.notices.append("earlier prices were adjusted for a split, and are now as traded")
        return held.times(product, volume=1 / product), run

    def _overlap_scale(self, held: Run, run: Run, ours: Ints, theirs: Ints) -> Scale:
        """Vendors re-base adjusted prices after each dividend and split. The stored level stays."""

        def ratio(name: str) -> float:
            return _steady_ratio(held[name][ours], run[name][theirs])

        price = 1.0 if self.raw else ratio("close")
        if not self.raw and not _proves(held.take(ours), run.take(theirs), price):
            return self._unproved_scale(held, run, ours, theirs)
        volume = 1.0 if price == 1 else ratio("volume")
        scale = Scale(price, ratio("adj_close"), volume)
        # A new base moves the oldest bars too. If only the latest have moved, they were wrong.
        first = {name: held[name][ours[0]] / run[name][theirs[0]] for name in ("close", "adj_close")}
        same = {name: abs(value - 1) <= _NOISE for name, value in first.items()}
        late = scale.adj_close if price == 1 and same["adj_close"] and run.first_return is None else price
        if same["close"] and abs(late - 1) > _CORRECTION:
            return Scale(adj_close=1.0 if same["adj_close"] else float(first["adj_close"]))
        if not self.raw and (price != 1 or (run.first_return is None and scale != Scale())):
            self.notices.append(
                "the vendor has rescaled its adjusted prices, as it does after a split or dividend, so the "
                "new bars were scaled to match the stored ones, which keeps every return right"
            )
        return scale

    def _unproved_scale(self, held: Run, run: Run, ours: Ints, theirs: Ints) -> Scale:
        """The file's bars correct the stored ones, such as a close that was saved at midday."""
        old, new = held["close"][ours[0]], run["close"][theirs[0]]
        scale = min(Scale(), self.scale, key=lambda scale: abs(np.log(new * scale.price / old)))
        if len(ours) < len(run.days) and abs(np.log(new * scale.price / old)) > _TELLING_JUMP:
            raise InputError(
                f"{self.symbol}'s close on {held.days[ours[0]].astype('M8[D]')} was {old:.6g} and is "
                f"now {new:.6g}. That may be a correction or a split. Give a file that starts a week earlier."
            )
        adjustment = held["adj_close"][ours[0]] / old / (run["adj_close"][theirs[0]] / new)
        rebased = len(ours) < len(run.days) or run.first_return is not None
        if len(ours) < len(run.days):
            self.notices.append(
                "the last stored close was corrected; if the vendor has instead rescaled its prices for a "
                "split or dividend, import a file that starts a week earlier"
            )
        return replace(scale, adj_close=_unless_one(scale.price * adjustment)) if rebased else scale

    def _led_up_to(self, held: Run, run: Run, ours: Ints, theirs: Ints, rounding: float) -> Run:
        """Where the run mends an old seam, the bars before it follow, or the false return would only move."""

        def factor(name: str) -> Floats:
            ratio = _steady_ratio(run[name][theirs[::-1]], held[name][ours[::-1]])
            return np.where((held.days < run.days[0]) & (abs(ratio - 1) > 1e-3 + rounding), ratio, 1.0)

        price, adj_close = factor("close"), factor("adj_close")
        if adj_close[0] == 1 or abs(run["adj_close"][theirs[0]] / held["adj_close"][ours[0]] - 1) <= _NOISE:
            return held
        self.notices.append("the stored prices had a false return, so the bars before it were rescaled")
        return held.times(price, adj_close, 1 / price)

    def _seam_scale(self, held: Run, run: Run) -> Scale:
        before = int(held.days.searchsorted(run.days[0])) - 1
        if before < 0:
            return self._backfill_scale(held, run)
        scale = self.scale if before == len(held.days) - 1 else Scale()
        close, adj_close = held["close"][before], held["adj_close"][before]
        first_close, first_adj_close = run["close"][0] * scale.price, run["adj_close"][0] * scale.adj_close
        first_split, first_dividend = np.nan_to_num(run["split"][0], nan=1), np.nan_to_num(run["dividend"][0])
        growth = (first_close + first_dividend) * first_split / close
        if run.first_return is not None:
            growth = growth if np.isnan(run.first_return) else 1 + run.first_return
            self._suspect(growth if run.closes_only else 1.0)
            return replace(scale, adj_close=_unless_one(adj_close * growth / run["adj_close"][0]))
        self._suspect(first_adj_close / adj_close)
        # A download ends with adj_close equal to close. Only a later download can fall below that.
        ended_a_download = abs(adj_close / close * scale.price / scale.adj_close - 1) < _NOISE
        if ended_a_download and 0.8 < first_adj_close / adj_close / growth < 0.9995:
            return replace(scale, adj_close=float(adj_close * growth / run["adj_close"][0]))
        return scale

    def _suspect(self, growth: float) -> None:
        if not self.raw and abs(np.log(growth)) > _SUSPECT_JUMP:
            self.notices.append(
                "the price jumps where two files meet. If the new price is wrong, correct it and import the "
                "file again. If the stock has split, import a file that overlaps both"
            )

    def _backfill_scale(self, held: Run, run: Run) -> Scale:
        if run.first_return is None:
            return Scale()
        if not run.closes_only:
            self.notices.append(
                "where the earlier file meets the stored bars, the return is the price change"
            )
        last = run["adj_close"][-1] / run["close"][-1]
        return Scale(adj_close=_unless_one(held["adj_close"][0] / held["close"][0] / last))

    def _merged(self, held: Run, run: Run, ours: Ints, theirs: Ints, slack: Floats) -> Run:
        days = np.sort(np.concatenate([held.days, np.delete(run.days, theirs)]), kind="stable")
        held_rows, run_rows = days.searchsorted(held.days), days.searchsorted(run.days)
        fields = {name: np.full(len(days), np.nan) for name in BAR_FIELDS}
        for name, values in fields.items():
            values[run_rows] = run[name]
            values[held_rows] = held[name]
        if not len(ours):
            return Run(days, fields)
        imported = np.isin(held.days[ours], self._imported)
        for name, old, new, differs in _differences(held.take(ours), run.take(theirs), _NOISE + slack):
            if self.raw and name == "adj_close":  # raw data does not trade on it
                continue
            if (conflicts := differs & imported & ~np.isnan(old)).any():
                at = int(conflicts.argmax())
                raise InputError(
                    f"Two files price {self.symbol} on {held.days[ours[at]].astype('M8[D]')}, with {name} "
                    f"{old[at]:.10g} and {new[at]:.10g}. Import one, or the right one afterwards."
                )
            fields[name][held_rows[ours[differs]]] = new[differs]
        return Run(days, fields)


def _overlap(held: Run, run: Run) -> tuple[Ints, Ints]:
    """Where the days that both have are in each."""
    return np.intersect1d(held.days, run.days, assume_unique=True, return_indices=True)[1:]


def _proves(old: Run, new: Run, factor: float) -> bool:
    """Whether one factor joins two different prices, or the closes of three days, or a close is as it was."""
    before, after = (
        np.array([run[name][-_ANCHOR_BARS:] for name in ("close", "open")]) for run in (old, new)
    )
    tolerance = 2 * _NOISE + _rounding(before[0]) + _rounding(after[0])
    agree = np.abs(before / after / factor - 1) <= tolerance
    closes = agree[0].sum()
    return bool(
        len(old.days) > _ANCHOR_BARS
        or closes >= (1 if factor == 1 else 3)
        or (closes and len(set(before[agree])) > 1)
    )


def _mends_a_jump(held: Run, run: Run, ours: Ints, theirs: Ints) -> bool:
    """Whether the run, as it is, removes a jump at an end of the overlap: a correction, not a new base."""
    for end, step in ((0, -1), (-1, 1)):
        if 0 <= (beside := ours[end] + step) < len(held.days):
            prices = np.array([held["adj_close"][ours[end]], run["adj_close"][theirs[end]]])
            stored_jump, new_jump = np.abs(np.log(prices / held["adj_close"][beside]))
            if stored_jump > max(_SUSPECT_JUMP, 4 * new_jump):
                return True
    return False


def _adjusted_like(overlap: Run, run: Run, theirs: Ints) -> Run:
    """A run with one price, given the second that the stored bars have, so that their dividends stay."""
    adjustment = overlap["adj_close"] / overlap["close"]
    if np.ptp(np.log(adjustment)) < 10 * _NOISE:
        return run
    adjustment = np.interp(run.days, overlap.days, adjustment / adjustment[-1])
    spread = {name: np.log(run["close"][theirs] / overlap[name]).std() for name in ("close", "adj_close")}
    if spread["adj_close"] < spread["close"]:
        return run.times(1 / adjustment)
    return replace(run, fields=run.fields | {"adj_close": run["close"] * adjustment})


def _differences(
    old: Run, new: Run, tolerance: float | Floats
) -> Iterator[tuple[str, Floats, Floats, Bools]]:
    """Each field that differs between runs of the same days. A blank changes nothing."""
    for name in BAR_FIELDS:
        allowed = tolerance * np.abs(old[name]) + (0.5 if name == "volume" and np.any(tolerance) else 0)
        differs = ~np.isnan(new[name]) & ~(np.abs(new[name] - old[name]) <= allowed)
        if differs.any():
            yield name, old[name], new[name], differs


def _steady_ratio(held: Floats, new: Floats) -> float:
    """The one factor between most of the latest values that both have; 1 where there is none."""
    both = (held > 0) & (new > 0)
    held, new = held[both][-_ANCHOR_BARS:], new[both][-_ANCHOR_BARS:]
    if not len(held):
        return 1.0
    ratios, tolerance = held / new, 2 * _NOISE + _rounding(held) + _rounding(new)
    middle = float(np.median(ratios))
    steady = np.abs(ratios / middle - 1) <= tolerance
    if 2 * steady.sum() <= len(ratios) or (np.abs(ratios[steady] - 1) <= _NOISE).any():
        return 1.0
    return float(ratios[steady][-1])


def _rounding(values: Floats) -> Floats:
    """How far each value may be from the truth, as a share of it, given the decimals that all show."""
    decimals = next((n for n in (2, 3, 4) if np.allclose(values, values.round(n), rtol=1e-12, atol=0)), 6)
    return 0.5 * 10.0**-decimals / values


def _unless_one(factor: float) -> float:
    return float(factor) if abs(factor - 1) > 1e-12 else 1.0
