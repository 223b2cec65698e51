"""What a data set is pulled from. Each version's notes remember it for the next pull."""

import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Any

from paperdesk.data.dataset import Version
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.symbols import canonical

_SOURCES = ("yahoo", "alpaca")
_YEARS_OF_HISTORY = 20
_MOST_SYMBOLS = 20_000
_SYMBOL = re.compile(r"[A-Z0-9^][A-Z0-9.=&^-]{0,19}")


@dataclass(frozen=True)
class Bundle:
    symbols: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    start: date | None = None


_UNIVERSES = {"sp500": Bundle(("SPY",), ("DTB3",))}
_PRESETS = {"market-timing": Bundle(("SPY",), ("TB3MS", "GS10", "BAA", "AAA", "CPIAUCNS"), date(1993, 1, 1))}


@dataclass(frozen=True)
class Recipe:
    start: str = ""
    source: str = "yahoo"
    profile: str | None = None
    symbols: list[str] = field(default_factory=list)
    series: list[str] = field(default_factory=list)
    universe: str | None = None
    members: bool = False  # whether to price the symbols of the membership table
    fundamentals: str | None = None

    # What earlier pulls found.
    through: str = ""  # the last session for which the member list and every series answered
    filings_through: str = ""  # likewise for filings
    absent: list[str] = field(default_factory=list)  # past members that the vendor lacks
    currency: str = ""  # of the prices
    kept: dict[str, str] = field(default_factory=dict)  # by symbol, the last day whose revisions are declined
    doubts: dict[str, dict[str, str]] = field(default_factory=dict)  # by symbol and day, what must be settled
    settled: dict[str, dict[str, bool]] = field(default_factory=dict)  # likewise, whether the move was real

    @classmethod
    def of(cls, version: Version) -> "Recipe | None":
        return cls(**version.notes["pull"]) if "pull" in version.notes else None

    @property
    def notes(self) -> dict[str, Any]:
        return {"pull": asdict(self)}

    @property
    def has_prices(self) -> bool:
        return bool(self.symbols or self.members)

    def extended(
        self,
        today: date,
        *,
        symbols: Iterable[str],
        series: Iterable[str],
        forget: Iterable[str],
        members: bool,
        universe: str | None,
        preset: str | None,
        source: str | None,
        profile: str | None,
        start: date | None,
        fundamentals: str | None = None,
    ) -> "Recipe":
        """Symbols and series add to those remembered, and history only grows."""
        if source not in (None, *_SOURCES):
            raise unknown_name("source", str(source), _SOURCES)
        if fundamentals not in (None, "sec", "none"):
            raise unknown_name("source of fundamentals", str(fundamentals), ["sec", "none"])
        bundles = [
            Bundle(_words(symbols), _words(series)),
            _bundle("universe", universe, _UNIVERSES),
            _bundle("preset", preset, _PRESETS),
        ]
        all_symbols = {*self.symbols, *(_symbol(text) for bundle in bundles for text in bundle.symbols)}
        new_series = [_series_address(text) for bundle in bundles for text in bundle.series]
        all_series = dict.fromkeys([*self.series, *new_series])
        if len(all_symbols) > _MOST_SYMBOLS:
            raise InputError(f"A pull takes up to {_MOST_SYMBOLS:,} symbols. Use several data sets.")
        dropped = {_remembered(text, {*all_symbols, *all_series}) for text in _words(forget)}
        remembered = date.fromisoformat(self.start) if self.start else None
        starts = [day for day in (start or bundles[-1].start, remembered) if day]
        return replace(
            self,
            start=min(starts, default=date(today.year - _YEARS_OF_HISTORY, 1, 1)).isoformat(),
            source=source or self.source,
            profile=profile or self.profile,
            symbols=sorted(all_symbols - dropped),
            series=[name for name in all_series if name not in dropped],
            universe=universe or self.universe,
            fundamentals=None if fundamentals == "none" else fundamentals or self.fundamentals,
            members=self.members or members or bool(universe),
        )


def _bundle(kind: str, name: str | None, bundles: dict[str, Bundle]) -> Bundle:
    if name and name not in bundles:
        raise unknown_name(kind, name, bundles)
    return bundles[name] if name else Bundle()


def _words(texts: Iterable[str]) -> tuple[str, ...]:
    """`"AAPL,KO"`, `"AAPL KO"` and `["AAPL", "KO"]` are the same."""
    return tuple((texts if isinstance(texts, str) else " ".join(texts)).replace(",", " ").split())


def _symbol(text: str) -> str:
    if not is_symbol(canonical(text)):
        raise InputError(f"{text!r} is not a ticker. Write symbols like AAPL,BRK.B,^VIX.")
    return canonical(text)


def is_symbol(text: str) -> bool:
    """Whether it is safe in a vendor's address."""
    return bool(_SYMBOL.fullmatch(text))


def _series_address(text: str) -> str:
    """One spelling for `DTB3`, `fred:dtb3`, `french:F-F_Momentum_Factor` or `welch-goyal`."""
    if text.lower() == "welch-goyal":
        return "welch-goyal"
    if not (found := re.fullmatch(r"(?:(fred|french):)?([\w-]+)", text, re.ASCII | re.IGNORECASE)):
        raise InputError(
            f"{text!r} names no series. Write fred:DGS10, french:F-F_Momentum_Factor or welch-goyal."
        )
    return f"french:{found[2]}" if (found[1] or "").lower() == "french" else f"fred:{found[2].upper()}"


def _remembered(text: str, names: Collection[str]) -> str:
    for spelling in (canonical, _series_address):
        if spelling(text) in names:
            return spelling(text)
    raise unknown_name("pulled symbol or series", text, names)
