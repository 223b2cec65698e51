"""A vendor's events against its prices. One that would book a return which never happened is left out."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from paperdesk.data.event_checks import contradictions
from paperdesk.data.vendors.prices import Reply

_UNEXPLAINED = np.log(1.4)  # what is left of a split's day, once the split is booked
_FALSE_GAIN = 1.2
_FALSE_TERMS = 3.0  # a takeover pays about the last price
_NEARBY = pd.Timedelta(days=14)


def with_checked_payouts(reply: Reply) -> Reply:
    """A split moves to a day nearby on which the price shows it. Else it goes, as a false dividend does."""
    bars = reply.bars.reset_index(drop=True)
    telling = bars.loc[(bars["split"] != 1) | (bars["dividend"] > bars["close"] / 20), "symbol"].unique()
    notes = defaultdict(list, {symbol: [note] for symbol, note in reply.notes.items()})
    for symbol, series in bars[bars["symbol"].isin(telling)].groupby("symbol"):
        row_of = pd.Series(series.index, series["date"])
        found = contradictions(
            symbol, {name: series[name] for name in ("date", "close", "dividend", "split")}
        )
        jumps = [pd.Timestamp(fault.date) for fault in found if fault.kind == "repeated split"]
        for fault in (fault for fault in found if fault.kind in ("split", "dividend")):
            day = pd.Timestamp(fault.date)
            shown = [jump for jump in jumps if abs(jump - day) <= _NEARBY and fault.kind == "split"]
            if shown:
                bars.loc[row_of[shown[0]], "split"] = bars.loc[row_of[day], "split"]
                notes[symbol].append(f"moved the split of {day:%F} to {shown[0]:%F}, when the price shows it")
            else:
                notes[symbol].append(f"left out the {fault.kind} of {day:%F}: {fault.detail}")
            bars.loc[row_of[day], fault.kind] = float(fault.kind == "split")
        kept = bars.loc[series.index]
        growth = (kept["close"] + kept["dividend"]) * kept["split"] / kept["close"].shift()
        for day in kept.loc[(series["split"] != 1) & (abs(np.log(growth)) > _UNEXPLAINED), "date"]:
            notes[symbol].append(f"the split of {day:%F} does not fit the price: see `paperdesk data check`")
    return replace(reply, bars=bars, notes={symbol: "; ".join(texts) for symbol, texts in notes.items()})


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
