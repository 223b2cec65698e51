"""Faults in one security's bars: gaps, stray rows, jumps, stale runs and bad prices."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from paperdesk.arrays import Bools, Floats, Ints, stretches
from paperdesk.data.checks.findings import Finding
from paperdesk.market.market import Market

_STALE_BARS = 5
_JUMP = {"daily": 1.45, "monthly": 2.8}  # as a factor, up or down: just short of an unbooked 3-for-2 split
_QUIET_JUMP, _QUIET_DEVIATIONS, _HEAVY_VOLUME, _USUAL_BARS = 1.12, 8, 4, 60
_SPLITS = np.array([1.5, 2, 3, 4, 5, 7, 8, 10, 15, 20])
_STRAY_BARS, _STRAY_DAYS = 3, 90  # at most so many bars, and at least so far from any other


def check_securities(market: Market) -> Iterator[Finding]:
    market_move = cache(lambda row: abs(np.nanmedian(market.panel("returns")[row])))
    has_opens = market.has_opens(0)
    if not has_opens:
        detail = "there are no opens, so orders fill at the next close"
        yield Finding("missing open", "", market.date(0), market.date(-1), 0, detail)
    for column in range(len(market.securities)):
        own = _Security(market, column, market_move)
        yield from own.gaps_and_strays()
        yield from own.jumps()
        yield from own.stale_runs()
        yield from own.bad_prices()
        if has_opens:
            yield from own.summary("missing open", np.isnan(own.field("open")), "the open is blank or zero")


class _Security:
    """One security's bars, without the days that have none."""

    def __init__(self, market: Market, column: int, market_move: Callable[[int], float]) -> None:
        self.market, self.column, self.symbol = market, column, market.securities[column]
        self._market_move = market_move
        self.rows = np.flatnonzero(~np.isnan(market.close[:, column]))
        self.close = self.field("close")

    def field(self, name: str) -> Floats:
        return self.market.panel(name)[:, self.column][self.rows]

    def finding(self, check: str, first_row: int, last_row: int, count: int, detail: str) -> Finding:
        day = self.market.date
        return Finding(check, self.symbol, day(first_row), day(last_row), int(count), detail)

    def summary(self, check: str, flags: Bools, detail: str) -> Iterator[Finding]:
        if len(rows := self.rows[flags]):
            yield self.finding(check, rows[0], rows[-1], len(rows), detail)

    def gaps_and_strays(self) -> Iterator[Finding]:
        far = np.diff(self.market.dates[self.rows]).astype(int) >= _STRAY_DAYS
        islands = np.split(self.rows, np.flatnonzero(far) + 1)
        several = len(islands) > 1 or "@" in self.symbol  # @ marks bars after a delisting
        strays = [
            own
            for own in islands
            if several and len(own) <= _STRAY_BARS and own[-1] < len(self.market.dates) - 1
        ]
        for own in strays:
            yield self.finding("stray rows", own[0], own[-1], len(own), "apart from the rest of its bars")
        rows = np.setdiff1d(self.rows, np.concatenate(strays)) if strays else self.rows
        missing = np.diff(rows) - 1
        if missing.any():
            longest = int(missing.argmax())
            detail = f"without a bar, in {_runs_of(missing)}"
            yield self.finding("gap", rows[longest] + 1, rows[longest + 1] - 1, missing.sum(), detail)

    def stale_runs(self) -> Iterator[Finding]:
        starts, stops = stretches(np.diff(self.close) == 0)
        lengths = np.where(stops - starts >= _STALE_BARS - 1, stops - starts + 1, 0)
        if lengths.any():
            longest = int(lengths.argmax())
            detail = f"with an unchanged close, in {_runs_of(lengths)}"
            yield self.finding(
                "stale", self.rows[starts[longest]], self.rows[stops[longest]], lengths.sum(), detail
            )
        yield from self.summary("stale", self.field("volume") == 0, "without volume")

    def jumps(self) -> Iterator[Finding]:
        """Total returns, so that a booked split or dividend is no jump."""
        gains = np.append(self.field("returns") + 1, np.nan)
        factors = np.maximum(gains, 1 / gains)
        huge = factors > _JUMP[self.market.about.frequency]
        for bar in np.flatnonzero((factors > _QUIET_JUMP) & np.isfinite(factors)).tolist():
            detail = f"a return of {gains[bar] - 1:+.0%}"
            if not huge[bar]:
                if not self._without_news(bar, gains):
                    continue
                detail += ", far beyond its usual moves, without heavy volume"
            elif (np.abs(gains[bar] * gains[[bar - 1, bar + 1]] - 1) < 0.1).any():
                detail += ", and the reverse beside it: likely a bad price"
            elif (np.abs(factors[bar] / _SPLITS - 1) < 0.03).any():
                detail += ", near a common split ratio"
            yield self.finding("jump", self.rows[bar], self.rows[bar], 1, detail)

    def _without_news(self, bar: int, gains: Floats) -> bool:
        """News moves volume as well as the price, or moves the whole market. A false return does not."""
        if bar <= _USUAL_BARS:
            return False
        before, row = slice(bar - _USUAL_BARS, bar), self.rows[bar]
        volume, move = self.market.panel("volume")[:, self.column], abs(gains[bar] - 1)
        return bool(
            move > _QUIET_DEVIATIONS * gains[before].std()
            and volume[row] < _HEAVY_VOLUME * np.median(volume[self.rows[before]])
            and move > 5 * self._market_move(row)
        )

    def bad_prices(self) -> Iterator[Finding]:
        yield from self.summary(
            "bad price", ~(self.close > 0) | np.isinf(self.close), "the close is not a price"
        )
        outside = (self.close > self.field("high") * (1 + 1e-6)) | (
            self.close < self.field("low") * (1 - 1e-6)
        )
        yield from self.summary("bad price", outside, "the close is outside the high and low")


def _runs_of(lengths: Ints) -> str:
    count, longest = np.count_nonzero(lengths), lengths.max()
    return "one run" if count == 1 else f"{count} runs; the dates are the longest's, of {longest}"
