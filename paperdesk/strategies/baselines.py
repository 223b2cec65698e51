"""Simple strategies to measure the others against."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import unknown_name
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.ranking import Ranking


def _symbol_list(given: Any) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(canonical(name) for name in names if name.strip()))


Symbols = Annotated[tuple[str, ...], BeforeValidator(_symbol_list)]


def check_symbols(symbols: Symbols, market: Market) -> None:
    known = market.known_tickers
    for symbol in symbols:
        if symbol not in known:
            raise unknown_name("symbol in the data set", symbol, known)


class EqualWeight(Strategy):
    """The same weight in every member, restored at each decision."""

    symbols: Symbols = Field(
        default=(), description="hold these, separated by commas, instead of the members"
    )

    def check(self, market: Market) -> None:
        check_symbols(self.symbols, market)

    def decide(self, view: MarketView, account: Context) -> Decision:
        columns = self._candidates(view, account)
        return Targets(columns, np.full(len(columns), 1 / len(columns))) if len(columns) else None

    def _candidates(self, view: MarketView, account: Context) -> Ints:
        if self.symbols:
            named = view.columns(self.symbols)
            wanted = np.isin(np.arange(view.width), named)
        else:
            wanted = view.members(1)[0]
        # A holding that is halted today stays in the portfolio.
        return np.flatnonzero(wanted & (~np.isnan(view.array("close", 1)[0]) | (account.shares != 0)))


class BuyAndHold(EqualWeight):
    """Buys equal weights once and never trades again."""

    def decide(self, view: MarketView, account: Context) -> Decision:
        return None if account.first_decision else super().decide(view, account)


def _past_return(view: MarketView, bars: int, skip: int = 0) -> Floats | None:
    growth = view.array("growth", bars + 1)
    if len(growth) <= bars:
        return None
    with np.errstate(invalid="ignore"):  # a total loss leaves 0 / 0
        past: Floats = growth[-1 - skip] / growth[0] - 1
    return past


class Reversal(Ranking):
    """Buys the last few days' losers and sells their winners."""

    lookback: int = Field(default=5, ge=1, description="bars over which returns are measured")

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        past = _past_return(view, self.lookback)
        return None if past is None else -past


class Momentum(Ranking):
    """Buys the last year's winners and sells its losers, leaving out the latest month."""

    schedule: Schedule = "monthly"
    months: int = Field(default=12, ge=1, description="months over which returns are measured")
    skip_months: int = Field(default=1, ge=0, description="latest months left out of that")

    def model_post_init(self, context: Any) -> None:
        if self.skip_months >= self.months:
            raise ValueError("skip_months must be less than months")

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        return _past_return(view, self.months * view.bars_a_month, self.skip_months * view.bars_a_month)
