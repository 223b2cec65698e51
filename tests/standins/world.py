"""What really happened in a made-up market. The stand-ins show only what has happened by `now`."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from math import inf

import numpy as np
import pandas as pd

from paperdesk.market.calendar import exchange

NEW_YORK = "America/New_York"
PRICES = ["open", "high", "low", "close"]
SECTORS = ("Energy", "Financials", "Health Care", "Industrials")


@dataclass
class Fault:
    source: str
    name: str | None
    answer: int | str
    times: float


class World:
    """`bars[symbol]` holds prices as traded, to the cent; `members` maps today's members to sectors.

    `history` holds the published spells; `fred[id]` a series' values, in FRED's units and dates; `files`
    the bytes of any other path; `actions[group]` more of Alpaca's corporate actions. `requests` lists the
    (source, name, query) of every request. Change any of them as time passes.

    `added` is the list's "Date added". For Yahoo, `meta[symbol]` overrides what a chart says of itself,
    `gains[symbol][day]` is a capital gain, and `unapplied` holds the symbols whose splits are only listed.
    """

    def __init__(self, members, start="2021-01-04", end="2021-12-31", now=None, seed=0):
        self.filings, self.sec_calls = {}, []
        start, end = pd.Timestamp(start), pd.Timestamp(end)
        self.calendar = exchange("XNYS", start.year - 1, end.year + 1)
        self.days = self.calendar.sessions_in_range(start, end).rename("date")
        self._random = np.random.default_rng(seed)
        self.bars = {}
        for symbol in [*members, "SPY"]:
            self.list(symbol)
        self.members = dict(zip(members, cycle(SECTORS)))
        self.history = [(symbol, f"{start:%F}", "") for symbol in members]
        self.added = dict.fromkeys(members, f"{start:%F}")
        self.meta, self.gains, self.unapplied = defaultdict(dict), defaultdict(dict), set()
        self.budget, self.refusals = inf, 0
        self._spent = self._refused = 0
        months = pd.date_range(start - pd.DateOffset(years=2), end, freq="MS")
        self.fred = {"DTB3": pd.Series(self._random.uniform(1.9, 2.1, len(self.days)).round(2), self.days)}
        for name, level in {"TB3MS": 2, "GS10": 3, "AAA": 4, "BAA": 5, "CPIAUCNS": 250}.items():
            self.fred[name] = pd.Series(
                level * np.cumprod(self._random.normal(1.002, 0.003, len(months))), months
            ).round(2)
        self.files, self.actions = {}, defaultdict(list)
        self.requests, self.faults = [], []
        self.page_size = 10_000
        self.go_to(now or f"{self.days[-1]:%F} 17:00")

    def go_to(self, moment):
        """Set the clock, in New York's time unless the moment has a zone. Returns it in UTC."""
        moment = pd.Timestamp(moment)
        self.now = (moment if moment.tz else moment.tz_localize(NEW_YORK)).tz_convert("UTC").to_pydatetime()
        return self.now

    @property
    def today(self):
        return pd.Timestamp(self.now).tz_convert(NEW_YORK).tz_localize(None).normalize()

    def list(self, symbol, first_day=None):
        """Give a symbol prices. That does not make it a member."""
        count = len(self.days)
        close = 100 * np.cumprod(self._random.normal(1.0003, 0.012, count))
        opens = close * self._random.normal(1, 0.004, count)
        prices = [opens, np.maximum(opens, close) * 1.004, np.minimum(opens, close) * 0.996, close]
        bars = pd.DataFrame(dict(zip(PRICES, prices, strict=True)), self.days).round(2)
        volume = self._random.integers(1000, 9000, count) * 1000.0
        self.bars[symbol] = bars.assign(volume=volume, dividend=0.0, split=1.0).loc[first_day:]

    def split(self, symbol, day, ratio):
        bars = self.bars[symbol]
        bars.loc[day:, PRICES] = (bars.loc[day:, PRICES] / ratio).round(2)
        bars.loc[day, "split"] = ratio

    def dividend(self, symbol, day, cash):
        self.bars[symbol].loc[day, "dividend"] = cash

    def rescale(self, symbol, factor, first=None, last=None):
        """Move prices: a jump if that is in the future, and a revision if it is in the past."""
        bars = self.bars[symbol]
        bars.loc[first:last, PRICES] = (bars.loc[first:last, PRICES] * factor).round(2)

    def halt(self, symbol, first, last=None):
        """No bars on those days; without `last`, ever again."""
        self.bars[symbol] = self.bars[symbol].drop(self.bars[symbol].loc[first:last].index)

    def take_over(self, symbol, day, cash):
        """The first day without a bar. Only Alpaca reports the terms."""
        self.halt(symbol, day)
        merger = {"acquiree_symbol": symbol, "rate": cash, "effective_date": day, "process_date": day}
        self.actions["cash_mergers"].append(merger)

    def rename(self, old, new):
        """From now on, vendors know the whole history under the new ticker only."""
        self.bars[new] = self.bars.pop(old)
        if old in self.members:
            self.members[new], self.added[new] = self.members.pop(old), self.added.pop(old, "")

    def limit_yahoo(self, budget, refusals):
        """After each `budget` of requests, so many are refused."""
        self.budget, self.refusals, self._spent, self._refused = budget, refusals, 0, 0

    def is_limited(self):
        if self._spent >= self.budget and self._refused >= self.refusals:
            self._spent = self._refused = 0
        limited = self._spent >= self.budget
        self._spent, self._refused = self._spent + (not limited), self._refused + limited
        return limited

    def close_market(self, day):
        """A closure that no calendar knows."""
        for symbol in self.bars:
            self.halt(symbol, day, day)

    def fail(self, source, name=None, answer=500, times=inf):
        """Spoil requests to yahoo, alpaca, fred, members, history or files: all, or those for one name.

        The answer is an HTTP status, "empty", "garbage" or "hang". `faults.clear()` mends everything.
        """
        self.faults.append(Fault(source, name, answer, times))

    def fault(self, source, names, only_empty=False):
        for fault in self.faults:
            matches = fault.source == source and (fault.name is None or fault.name in names)
            if matches and fault.times > 0 and (fault.answer == "empty") == only_empty:
                fault.times -= 1
                return fault.answer
        return None

    def shown(self, source, symbol):
        """The bars that have begun. Today's is off the mark until the close."""
        if symbol not in self.bars or self.fault(source, [symbol], only_empty=True):
            return self.bars["SPY"][:0]
        bars = self.bars[symbol].loc[: self.today].copy()
        if self.today in bars.index:
            if self.now < self.calendar.session_open(self.today):
                return bars[:-1]
            if self.now < self.calendar.session_close(self.today):
                bars.loc[self.today, ["close", "volume"]] = bars.loc[self.today, "open"], 1000.0
        return bars

    def asked(self, source):
        return [(name, query) for vendor, name, query in self.requests if vendor == source]
