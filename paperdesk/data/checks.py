"""Data quality checks: the faults in a data set that would mislead a backtest. They change nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Bools, Floats, Ints, stretches
from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.pull.recipe import Recipe
from paperdesk.docstrings import documented
from paperdesk.market.calendar import FIRST_MODERN_YEAR, period_numbers, sessions
from paperdesk.market.corporate_actions import ENDINGS
from paperdesk.market.market import Market
from paperdesk.market.screening import Verdict
from paperdesk.market.symbols import ALWAYS, Tickers, day_numbers
from paperdesk.market.tables import current_rows
from paperdesk.workspace import Home, Workspace

_ORDER = ["survivorship", "no prices", "event", "missing days", "stray rows"]
_ORDER += ["unsettled", "held back", "jump", "gap", "stale", "missing open", "bad price"]
_WELL_COVERED = 0.98
_SOON = 5  # bars
_HALT = {"daily": 15, "monthly": 2}  # the bars after which an account, by default, presumes a delisting
_STALE_BARS = 5
_JUMP = {"daily": 1.45, "monthly": 2.8}  # as a factor, up or down: just short of an unbooked 3-for-2 split
_QUIET_JUMP, _QUIET_DEVIATIONS, _HEAVY_VOLUME, _USUAL_BARS = 1.12, 8, 4, 60
_SPLITS = np.array([1.5, 2, 3, 4, 5, 7, 8, 10, 15, 20])
_STRAY_BARS, _STRAY_DAYS = 3, 90  # at most so many bars, and at least so far from any other


class Finding(NamedTuple):
    check: str
    symbol: str
    start: date
    end: date
    bars: int
    detail: str


@documented
def check_data(name: str, *, version: int | None = None, home: Home = None) -> pd.DataFrame:
    """Look for faults in a data set, such as gaps, doubtful bars and survivorship bias.

    Returns a row for each finding, with the columns `check, symbol, start, end, count, detail`. `count` is
    the number of bars affected. The data set is not changed.

    Parameters
    ----------
    name : str
        The data set.
    version : int, optional
        The version to read. By default, the latest.

    Examples
    --------
    >>> paperdesk.check_data("us")
    """
    source = DataSet(Workspace.at(home), name).version(version)
    market = Market(source, trust_bars=True)
    checks = (check_universe, check_events, check_missing_days, check_closed_days, check_securities)
    with np.errstate(all="ignore"):  # a price of zero is itself a finding
        findings = [finding for check in checks for finding in check(market)]
    findings += [*check_held_back(market.trusting(False), name), *check_doubted_pulls(source)]
    findings.sort(key=_rank)
    table = pd.DataFrame(findings, columns=["check", "symbol", "start", "end", "count", "detail"])
    return table.astype({"start": "M8[s]", "end": "M8[s]", "count": int})


def _rank(finding: Finding) -> tuple[int, int]:
    """By check, then the latest first; but survivorship, which is worst at the start, the earliest."""
    return _ORDER.index(finding.check), 0 if finding.check == "survivorship" else -finding.end.toordinal()


def check_universe(market: Market) -> Iterator[Finding]:
    has_bar = market.has_bar
    for symbol, stays in _member_stays(market).items():
        for start, stop in stays:
            columns = {market.column(symbol, market.days[row]) for row in (start, stop - 1)} - {None}
            if not any(has_bar[start:stop, column].any() for column in columns):
                days = market.date(start), market.date(stop - 1)
                yield Finding("no prices", symbol, *days, stop - start, "a member without a bar")
    yield from (finding for finding, _ in survivorship_gaps(market, slice(None)))


def survivorship_gaps(market: Market, rows: slice) -> Iterator[tuple[Finding, float]]:
    """Each year of those days in which members lack prices, with the share that they lack."""
    if current_rows(market.source, "membership").empty:
        yield from ((finding, 0.0) for finding in _too_few_endings(market))
        return
    members = np.zeros(len(market.days), int)
    for stays in _member_stays(market).values():
        counted_to = 0  # spells may overlap
        for start, stop in stays:
            members[max(start, counted_to) : stop] += 1
            counted_to = max(counted_to, stop)
    priced = (market.members[rows] & market.has_bar[rows]).sum(axis=1)
    years = pd.DataFrame({"day": market.dates[rows], "members": members[rows], "priced": priced})
    for year, daily in years.groupby(years["day"].dt.year):
        wanted, had = daily["members"].sum(), daily["priced"].sum()
        if had < _WELL_COVERED * wanted:
            detail = f"{had / wanted:.0%} of {year}'s members have prices; the rest may be those that failed"
            days = daily["day"].min(), daily["day"].max()
            yield Finding("survivorship", "", *days, wanted - had, detail), float(1 - had / wanted)


def _member_stays(market: Market) -> dict[str, list[tuple[int, int]]]:
    """By symbol, the first row of each spell as a member, and the row after its last."""
    spells = current_rows(market.source, "membership")
    starts = np.searchsorted(market.days, day_numbers(spells["start"], ALWAYS))
    stops = np.searchsorted(market.days, day_numbers(spells["end"]))
    stays = defaultdict(list)
    for symbol, start, stop in sorted(
        zip(spells["symbol"].tolist(), starts.tolist(), stops.tolist(), strict=True)
    ):
        if start < stop:
            stays[symbol].append((start, stop))
    return stays


def _too_few_endings(market: Market) -> Iterator[Finding]:
    """Where under 1% of the symbols end in a year, those that ended were most likely left out."""
    close, last_days = market.close, np.full(len(market.securities), market.dates[-1])
    silent = np.flatnonzero(np.isnan(close[-1]))  # only their history need be searched
    last_days[silent] = market.dates[::-1][np.isnan(close[::-1, silent]).argmin(axis=0)]
    first_days = market.dates[np.searchsorted(market.listed, np.arange(len(last_days)), "right")]
    ended = int(((market.dates[-1] - last_days).astype(int) > 45).sum())
    years = (last_days - first_days).astype(int).sum() / 365.25
    if len(last_days) > 1 and ended < 0.01 * years - 0.1:
        detail = (
            f"there is no membership table, and {ended} of {len(last_days)} symbols stop trading: "
            "symbols chosen with hindsight flatter a backtest"
        )
        yield Finding("survivorship", "", market.date(0), market.date(-1), 0, detail)


def check_events(market: Market) -> Iterator[Finding]:
    """Of the events within the data's days."""
    events = current_rows(market.source, "events")
    for day, event in zip(day_numbers(events["date"]).tolist(), events.itertuples(), strict=True):
        if market.days[0] < day <= market.days[-1]:
            for fault in _faults(market, day, event):
                yield Finding("event", event.symbol, event.date.date(), event.date.date(), 1, fault)


def _long_silent(market: Market, row: int, column: int) -> bool:
    """Whether a presumed delisting is final by that row."""
    year_ago = int(market.dates.searchsorted(market.dates[row] - 365))
    return bool(np.isnan(market.close[max(year_ago - _HALT[market.about.frequency], 0) : row, column]).all())


def _faults(market: Market, day: int, event: Any) -> Iterator[str]:
    row, kind = int(market.dates.searchsorted(np.datetime64(day, "D"))), event.kind

    def priced(ticker: str, on: int, bars: int) -> bool:
        column = market.column(ticker, on)
        return column is not None and not np.isnan(market.close[row : row + bars, column]).all()

    subject = market.column(event.symbol, day - 1 if kind == "rename" else day)
    if subject is None:
        yield f"the {kind} is ignored, as that ticker has no prices"
        return
    if kind == "takeover" and not market.raw:
        if not any(action[:2] == (kind, subject) for action in market.actions.get(row, ())):
            yield (
                "adjusted prices can follow only a takeover for cash, in the units of the last close, "
                "so holdings are closed at the last price"
            )
    elif kind == "takeover" and event.ratio > 0 and not priced(event.other, day, 1):
        yield f"{event.other} has no price that day, so holdings are closed at the last price; import it"
    elif kind == "spinoff" and event.ratio > 0 and not priced(event.other, day, 1) and not event.value > 0:
        yield f"{event.other} has no price that day, so the spin-off's value is lost; import it, or give cash"
    elif kind == "delist" and event.value > 1:
        yield f"the delisting returns {event.value:+.0%}; its value is a return, not a price"
    elif kind == "delist" and abs(event.value) > 0 and _long_silent(market, row, subject):
        yield "the delisting comes over a year after the last bar, so only a higher --delist-after books it"
    elif kind == "rename" and not priced(event.other, day, _SOON):
        yield f"{event.other} has no prices after the rename, so holdings will be closed"
    if kind in (*ENDINGS, "rename") and priced(event.symbol, day + 1, _SOON):
        yield f"the ticker's bars go on after the {kind}, and count as another security's"
    same_day = market.actions.get(row, ()) if kind == "spinoff" else ()
    if any(action.column == subject and action.kind in ("split", "dividend") for action in same_day):
        yield "a split or dividend shares the spin-off's day; cancel it if the vendor means the spin-off"


def check_missing_days(market: Market) -> Iterator[Finding]:
    """Sessions, or months, in which nothing has a bar."""
    first, last = market.dates[[0, -1]]
    if market.about.frequency == "monthly":
        expected = np.arange(first.astype("M8[M]"), last.astype("M8[M]")).astype("M8[D]")
        missing = ~np.isin(period_numbers(expected, "monthly"), period_numbers(market.dates, "monthly"))
    else:
        years = (max(market.date(row).year, FIRST_MODERN_YEAR) for row in (0, -1))
        expected = sessions(market.about.calendar, *years)
        missing = ~np.isin(expected, market.dates) & (expected > first) & (expected < last)
    for start, stop in zip(*stretches(missing), strict=True):
        detail = f"no symbol has a bar, though {market.about.calendar} was open"
        days = expected[start:stop].tolist()
        yield Finding("missing days", "", days[0], days[-1], len(days), detail)


def check_closed_days(market: Market) -> Iterator[Finding]:
    used = pa.array(market.dates)
    batches = market.source.batches("bars", ["date", "symbol"])
    unused = pa.Table.from_batches(bars.filter(pc.invert(pc.is_in(bars["date"], used))) for bars in batches)
    strays = unused.to_pandas().astype({"symbol": str}).drop_duplicates()
    for symbol, days in strays.groupby("symbol")["date"]:
        detail = "on days when the market was shut; they are ignored"
        yield Finding("stray rows", symbol, days.min(), days.max(), len(days), detail)


def check_held_back(market: Market, name: str) -> Iterator[Finding]:
    """What accounts do not see, unless they trust all bars."""
    screening, day = market.screening, market.date
    in_runs = {bar for run in screening.runs for bar in run.bars}
    for run in screening.runs:
        first, last = run.bars[0], run.bars[-1]
        symbol = market.tickers(first.row)[first.column]
        detail = f"{last.why} ({first.change})" if run.recovers else run.remedy(name, symbol, day(first.row))
        check = "held back" if run.recovers else "unsettled"
        yield Finding(check, symbol, day(first.row), day(last.row), len(run.bars), detail)
    for bar in screening.bars:
        if bar.verdict < Verdict.ORDINARY and bar not in in_runs:
            symbol = market.tickers(bar.row)[bar.column]
            yield Finding("held back", symbol, day(bar.row), day(bar.row), 1, f"{bar.why} ({bar.change})")
    for row, column, price in zip(*screening.opens, strict=True):
        detail = f"only its open, {price:.6g}, which does not fit a close of {market.close[row, column]:.6g}"
        yield Finding("held back", market.tickers(row)[column], day(row), day(row), 1, detail)


def check_doubted_pulls(source: Version) -> Iterator[Finding]:
    for symbol, messages in (Recipe.of(source) or Recipe()).doubts.items():
        for day, message in messages.items():
            yield Finding("unsettled", symbol, date.fromisoformat(day), date.fromisoformat(day), 1, message)


def check_securities(market: Market) -> Iterator[Finding]:
    market_move = cache(lambda row: abs(np.nanmedian(market.panel("returns")[row])))
    has_opens = market.has_opens(0)
    if not has_opens:
        detail = "there are no opens, so orders fill at the next close"
        yield Finding("missing open", "", market.date(0), market.date(-1), 0, detail)
    for column in range(len(market.securities)):
        security = _Security(market, column, market_move)
        yield from security.gaps_and_strays()
        yield from security.jumps()
        yield from security.stale_runs()
        yield from security.bad_prices()
        if has_opens:
            yield from security.summary(
                "missing open", np.isnan(security.field("open")), "the open is blank or zero"
            )


class _Security:
    """One security's bars, without the days that have none."""

    def __init__(self, market: Market, column: int, market_move: Callable[[int], float]) -> None:
        self.market, self.column, self.symbol = market, column, market.securities[column]
        self._market_move = market_move
        self.rows = np.flatnonzero(~np.isnan(market.close[:, column]))
        self.close = self.field("close")

    def field(self, name: str) -> Floats:
        return self.market.panel(name)[:, self.column][self.rows]

    def finding(self, check: str, rows: Ints | list[int], count: int, detail: str) -> Finding:
        """Dated from the first of the rows to the last."""
        day = self.market.date
        return Finding(check, self.symbol, day(rows[0]), day(rows[-1]), int(count), detail)

    def summary(self, check: str, flags: Bools, detail: str) -> Iterator[Finding]:
        if len(rows := self.rows[flags]):
            yield self.finding(check, rows, len(rows), detail)

    def gaps_and_strays(self) -> Iterator[Finding]:
        far = np.diff(self.market.dates[self.rows]).astype(int) >= _STRAY_DAYS
        islands = np.split(self.rows, np.flatnonzero(far) + 1)
        several = len(islands) > 1 or Tickers.first_ticker(self.symbol) != self.symbol  # after a delisting
        short = [island for island in islands if several and len(island) <= _STRAY_BARS]
        strays = [island for island in short if island[-1] < len(self.market.dates) - 1]
        for island in strays:
            yield self.finding("stray rows", island, len(island), "apart from the rest of its bars")
        rows = np.setdiff1d(self.rows, np.concatenate(strays)) if strays else self.rows
        missing = np.diff(rows) - 1
        if missing.any():
            longest = int(missing.argmax())
            detail = f"without a bar, in {_runs_of(missing)}"
            yield self.finding("gap", [rows[longest] + 1, rows[longest + 1] - 1], missing.sum(), detail)

    def stale_runs(self) -> Iterator[Finding]:
        starts, stops = stretches(np.diff(self.close) == 0)
        lengths = np.where(stops - starts >= _STALE_BARS - 1, stops - starts + 1, 0)
        if lengths.any():
            longest = int(lengths.argmax())
            detail = f"with an unchanged close, in {_runs_of(lengths)}"
            yield self.finding("stale", self.rows[[starts[longest], stops[longest]]], lengths.sum(), detail)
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
            yield self.finding("jump", [self.rows[bar]], 1, detail)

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
        close = self.close
        yield from self.summary("bad price", ~(close > 0) | np.isinf(close), "the close is not a price")
        outside = (close > self.field("high") * (1 + 1e-6)) | (close < self.field("low") * (1 - 1e-6))
        yield from self.summary("bad price", outside, "the close is outside the high and low")


def _runs_of(lengths: Ints) -> str:
    count, longest = np.count_nonzero(lengths), lengths.max()
    return "one run" if count == 1 else f"{count} runs; the dates are the longest's, of {longest}"
