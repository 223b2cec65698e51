"""Bars whose session was not over: a price that is still moving must never be booked as a close."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from paperdesk.data.files.prices import Prices
from paperdesk.data.files.tidy import Bars, keep_rows
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import calendar_of, exchange, last_closed_session
from paperdesk.market.tables import PER_SHARE

_DAY = timedelta(days=1)
_DATE_LINE = timedelta(hours=14)  # how far any exchange's clock is ahead of UTC
_A_MONTH = np.timedelta64(25, "D")


class SavedPrices(NamedTuple):
    prices: Prices
    saved_at: datetime | None  # None for a DataFrame


def finished_bars(
    files: Sequence[SavedPrices], calendar: str | None, now: datetime, notices: list[str]
) -> list[Prices]:
    """The files' prices, less their unfinished bars. Without a calendar, the dates decide."""
    finished, symbols, first_days = [], set(), []
    for prices, saved_at in files:
        through = last = prices.extent[1]
        if last >= now.date() - 2 * _DAY:
            calendar = calendar or _calendar(files)
            through = _last_finished(calendar, now)[0]
        # A copy or an archive may have any time, so only the session on that very day is in doubt.
        if saved_at and abs(saved_at.date() - last) <= _DAY:
            calendar = calendar or _calendar(files)
            finished_then, saved_on = _last_finished(calendar, saved_at)
            if finished_then < saved_on == last:
                through = min(through, last - _DAY)
        if through < last:
            for bars in prices.bars.parts(["date"]):
                if (unfinished := bars["date"] > np.datetime64(through)).any():
                    symbols |= set(bars["symbol"][unfinished])
                    first_days.append(bars["date"][unfinished].min())
            prices = replace(prices, bars=prices.bars.rewritten(partial(_until, through, prices.basis)))
        if len(prices.bars):
            finished.append(prices)
    if symbols:
        notice = (
            f"The bars of {min(first_days)} were saved before that day's close, so they are left out for "
            f"{listed(sorted(symbols))}. Download them again after the close of {calendar} "
            "(--calendar names another exchange)."
        )
        if not finished:
            raise InputError(notice)
        notices.append(notice)
    return finished


def _calendar(files: Sequence[SavedPrices]) -> str:
    counts: Counter[int] = Counter()
    for bars in (bars for prices, _ in files for bars in prices.bars.parts(["date"])):
        days, rows = np.unique(bars["date"].view(np.intp), return_counts=True)
        counts.update(dict(zip(days.tolist(), rows.tolist(), strict=True)))
    return calendar_of(np.array(list(counts)), np.array(list(counts.values())))


def _last_finished(calendar: str, moment: datetime) -> tuple[date, date]:
    """The last day that is over at the exchange, and the date there."""
    today = moment.astimezone(exchange(calendar, moment.year - 1, moment.year + 1).tz).date()
    return max(last_closed_session(calendar, moment), today - _DAY), today


def refuse_future(prices: Prices, now: datetime) -> None:
    today = (now.astimezone(UTC) + _DATE_LINE).date()
    if (last := np.datetime64(prices.extent[1])) <= np.datetime64(today):
        return
    bars = next(bars for bars in prices.bars.parts(["date"]) if bars["date"].max() == last)
    symbol = bars["symbol"][bars["date"].argmax()]
    gaps = np.diff(bars["date"][bars["symbol"] == symbol][-3:])
    # Monthly files date the month under way by its end.
    if not (len(gaps) and gaps.min() > _A_MONTH and last.astype("M8[M]") == np.datetime64(today, "M")):
        raise InputError(
            f"{symbol} has a bar dated {last}, which is in the future. Correct or remove that row, or give "
            "--date-order if the dates were misread."
        )


def _until(last: date, basis: str, bars: Bars) -> Bars:
    unfinished = bars["date"] > np.datetime64(last)
    if basis == "split-adjusted":  # a split in the unfinished bar has already scaled the earlier ones
        codes, factors = bars["symbol"].codes, np.ones(len(bars["symbol"].categories))
        splits = unfinished & (bars["split"] > 0)
        np.multiply.at(factors, codes[splits], bars["split"][splits])
        for name in PER_SHARE:
            bars[name] = bars[name] * factors[codes]
        bars["volume"] = bars["volume"] / factors[codes]
    keep_rows(bars, ~unfinished)
    return bars
