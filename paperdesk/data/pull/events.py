"""A vendor's events against its prices. A plain fault is mended, and a possible one is doubted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.data.event_checks import contradictions, is_plain_fault, unapplied_split
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.pull.revisions import compare
from paperdesk.data.stored_bars import StoredBars
from paperdesk.data.vendors.prices import Doubt, Reply
from paperdesk.market.tables import BAR_FIELDS, PER_SHARE

_UNEXPLAINED = np.log(1.4)  # what is left of a split's day, once the split is booked
_FALSE_GAIN = 1.2
_FALSE_TERMS = 3.0  # a takeover pays about the last price
_NEARBY = pd.Timedelta(days=14)


class _Mend(NamedTuple):
    """One symbol's bars as they would be if what the vendor gives for a day were its fault."""

    day: pd.Timestamp
    bars: pd.DataFrame
    note: str
    evidence: str
    is_plain: bool


def with_checked_payouts(reply: Reply, stored: StoredBars, recipe: Recipe) -> Reply:
    """Bars that are doubted stay as the vendor gives them."""
    bars = reply.bars.reset_index(drop=True)
    telling = bars.loc[(bars["split"] != 1) | (bars["dividend"] > bars["close"] / 20), "symbol"].unique()
    notes, doubts = dict(reply.notes), []
    for symbol, series in bars[bars["symbol"].isin(telling)].groupby("symbol"):
        kept, texts, found = _checked(
            series, stored, recipe.settled.get(symbol, {}), recipe.source == "yahoo"
        )
        if kept is not series:
            bars.loc[kept.index, list(BAR_FIELDS)] = kept[list(BAR_FIELDS)]
        if texts:
            notes[symbol] = "; ".join(filter(None, [notes.get(symbol), *texts]))
        doubts += found
    return replace(reply, bars=bars, notes=notes, doubts=doubts)


def _checked(
    bars: pd.DataFrame, stored: StoredBars, settled: Mapping[str, bool], was_adjusted: bool
) -> tuple[pd.DataFrame, list[str], list[Doubt]]:
    """One symbol's bars, notes on what was mended, and the doubts that remain."""
    notes, doubts, judged = [], [], set()
    split_days = bars["split"] != 1
    while mend := next((m for m in _mends(bars, was_adjusted) if m.day not in judged), None):
        judged.add(mend.day)
        differs = (mend.bars != bars)[["close", "dividend", "split"]].any(axis=1)
        is_real = settled.get(f"{mend.day:%F}", False if mend.is_plain else None)
        if is_real is None:  # The stored bars tell, if they fit one reading only.
            given, mended = (_fits(stored, reading[differs]) for reading in (bars, mend.bars))
            is_real = None if given == mended else given
        if is_real is None:
            doubts.append(Doubt(bars["symbol"].iat[0], mend.day, bars["date"][differs].min(), mend.evidence))
        elif not is_real:
            bars = mend.bars
            notes.append(mend.note)
    for day in bars.loc[split_days & (abs(_moves(bars)) > _UNEXPLAINED), "date"]:
        if f"{day:%F}" not in settled:
            notes.append(f"the split of {day:%F} does not fit the price: see `paperdesk data check`")
    return bars, notes, doubts


def _fits(stored: StoredBars, bars: pd.DataFrame) -> bool:
    changes = compare(stored, bars).changes
    return not (changes["large"] & changes["field"].isin(BAR_FIELDS)).any()


def _moves(bars: pd.DataFrame) -> pd.Series:
    """Total returns, as logarithms."""
    return np.log((bars["close"] + bars["dividend"]) * bars["split"] / bars["close"].shift())


def _mends(bars: pd.DataFrame, was_adjusted: bool) -> Iterator[_Mend]:
    """A split moves to a day nearby on which the price shows it. Else it goes, as a false dividend does."""
    dates, row_of = bars["date"], pd.Series(bars.index, bars["date"])
    found = contradictions("", {name: bars[name] for name in ("date", "close", "dividend", "split")})
    jumps = [pd.Timestamp(fault.date) for fault in found if fault.kind == "repeated split"]
    explained = set()
    for fault in (fault for fault in found if fault.kind in ("split", "dividend")):
        day, mended = pd.Timestamp(fault.date), bars.copy()
        size = bars.at[row_of[day], fault.kind]
        mended.at[row_of[day], fault.kind] = float(fault.kind == "split")
        note = f"left out the {fault.kind} of {day:%F}: {fault.detail}"
        if fault.kind == "dividend":  # no company pays out more than it is worth
            worth = bars["close"].shift()[row_of[day]] / bars.at[row_of[day], "split"]
            yield _Mend(day, mended, note, fault.detail, size >= worth)
            continue
        shown = [jump for jump in jumps if abs(jump - day) <= _NEARBY][:1]
        for jump in shown:
            mended.at[row_of[jump], "split"] = size
            note = f"moved the split of {day:%F} to {jump:%F}, when the price shows it"
        explained.add(day)
        is_plain = all(
            is_plain_fault(size, _moves(mended)[row], bars.loc[:row, "volume"].to_numpy())
            for row in row_of[[day, *shown]]
        )
        yield _Mend(day, mended, note, fault.detail, is_plain)
    # The vendor's own client has applied those that were plainly missed.
    moves = np.log(bars["close"] * bars["split"] / bars["close"].shift())
    for split in bars[(bars["split"] != 1) & ~dates.isin(explained)].itertuples() if was_adjusted else ():
        if (jump := unapplied_split(dates, moves, split.date, split.split)) is not None:
            mended, earlier = bars.copy(), dates < dates[jump]
            mended.loc[earlier, list(PER_SHARE)] /= split.split
            mended.loc[earlier, "volume"] *= split.split
            note = f"applied the split of {split.date:%F}, which Yahoo had only listed"
            evidence = (
                f"the price moves {np.expm1(moves[jump]):+,.0%}, as it would if Yahoo had listed the split "
                f"of {split.split:.6g} on {split.date:%F} without applying it"
            )
            yield _Mend(dates[jump], mended, note, evidence, False)


def checked_deals(events: pd.DataFrame, bars: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """The events without false spin-offs or takeover terms, and a note for each symbol that had one."""
    closes = {
        symbol: series.set_index("date")["close"].sort_index() for symbol, series in bars.groupby("symbol")
    }

    def close(symbol: str, day: pd.Timestamp) -> float:
        return float(closes[symbol].asof(day)) if symbol in closes else np.nan

    events, notes = events.copy(), {}
    for deal in events[events["kind"].isin(["spinoff", "takeover"])].itertuples():
        before, after = close(deal.symbol, deal.date - pd.Timedelta(days=1)), close(deal.symbol, deal.date)
        paid = np.nan_to_num(deal.value) + (
            deal.ratio * close(deal.other, deal.date) if deal.ratio > 0 else 0
        )
        if deal.kind == "spinoff" and (after + paid) / before > max(_FALSE_GAIN, (before / after) ** 1.5):
            events = events.drop(deal.Index)
            gain = (after + paid) / before - 1
            notes[deal.symbol] = f"left out the spin-off of {deal.date:%F}, which would return {gain:+.0%}"
        elif deal.kind == "takeover" and paid > 0 and abs(np.log(paid / before)) > np.log(_FALSE_TERMS):
            events.loc[deal.Index, ["value", "other", "ratio"]] = before, None, np.nan
            notes[deal.symbol] = f"the takeover of {deal.date:%F} pays the last close, not {paid:.6g} a share"
    return events, notes
