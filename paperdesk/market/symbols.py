"""Symbols: one spelling for each ticker, and which security a ticker meant on each day."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from paperdesk.arrays import Ints

_SHARE_CLASS = re.compile(r"([A-Z]+)[-/ ]([A-Z])")
_FREED_ON = re.compile(r"@\d{4}-\d\d-\d\d$")
ALWAYS, NEVER = -(10**9), 10**9  # as day numbers


@lru_cache(maxsize=65_536)
def canonical(symbol: str) -> str:
    """Upper case, with a dot before a share class (BRK-B is BRK.B) and without Stooq's `.US`."""
    spelled = unicodedata.normalize("NFKC", symbol).strip().upper().removesuffix(".").removesuffix(".US")
    share_class = _SHARE_CLASS.fullmatch(spelled)
    return ".".join(share_class.groups()) if share_class else spelled


def day_numbers(dates: pd.Series, missing: int = NEVER) -> Ints:
    days = dates.to_numpy().astype("M8[D]")
    return np.where(np.isnat(days), missing, days.astype(np.intp))


def days_by_label(dates: pd.Series) -> dict[str, int]:
    return dict(zip(dates.index, day_numbers(dates).tolist(), strict=True))


@dataclass(frozen=True)
class Spell:
    start: int
    security: str


class Tickers:
    """A security's id is its first ticker. One that takes over a freed ticker is TICKER@DATE."""

    def __init__(self, events: pd.DataFrame, priced: Iterable[str]) -> None:
        self.changed: dict[str, list[Spell]] = {}
        self.renames: list[tuple[int, str, str]] = []  # day, security, new ticker
        known = set(priced)
        moves = events[events["kind"].isin(["rename", "delist", "takeover"])]
        for day, symbol, kind, other in zip(
            day_numbers(moves["date"]).tolist(), moves["symbol"], moves["kind"], moves["other"], strict=True
        ):
            if kind != "rename":
                self._free(symbol, day + 1)
            # Without bars under the old ticker, the vendor has filed the whole history under the new.
            elif symbol in known or symbol in self.changed:
                security = self.security(symbol, day - 1)
                self._free(symbol, day)
                self._assign(other, Spell(day, security))
                self.renames.append((day, security, other))

    def security(self, ticker: str, day: int) -> str:
        spells = self.changed.get(ticker)
        return ticker if spells is None else next(s.security for s in reversed(spells) if s.start <= day)

    def spells(self, ticker: str) -> Iterator[tuple[int, int, str]]:
        """First day, end (exclusive) and security, for everything that the ticker has meant."""
        spells = self.changed.get(ticker, [Spell(ALWAYS, ticker)])
        for spell, end in zip(spells, [*(later.start for later in spells[1:]), NEVER], strict=True):
            yield spell.start, end, spell.security

    @staticmethod
    def first_ticker(security: str) -> str:
        return _FREED_ON.sub("", security)

    def _free(self, ticker: str, day: int) -> None:
        if not any(spell.start == day for spell in self.changed.get(ticker, ())):
            self._assign(ticker, Spell(day, f"{ticker}@{np.datetime64(day, 'D')}"))

    def _assign(self, ticker: str, spell: Spell) -> None:
        spells = self.changed.setdefault(ticker, [Spell(ALWAYS, ticker)])
        spells.append(spell)
        spells.sort(key=lambda spell: spell.start)
