"""Simple strategies to measure the others against."""

from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.settings import KeepInLeg, Symbols, check_symbols, setting


class EqualWeight(Strategy):
    """The same weight in every member, restored at each decision."""

    symbols: Symbols = setting((), "hold these, separated by commas, instead of the members")

    def _only_symbols(self) -> tuple[str, ...]:
        return self.symbols

    def _check_data(self, market: Market) -> None:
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

    lookback: int = setting(5, "bars over which returns are measured", ge=1)

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        past = _past_return(view, self.lookback)
        return None if past is None else -past


class Momentum(Ranking):
    """Buys the last year's winners and sells its losers, leaving out the latest month."""

    schedule: Schedule = "monthly"
    months: int = setting(12, "months over which returns are measured", ge=1)
    skip_months: int = setting(1, "latest months left out of that", ge=0)

    def model_post_init(self, context: Any) -> None:
        if self.skip_months >= self.months:
            raise ValueError("skip_months must be less than months")

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        return _past_return(view, self.months * view.bars_a_month, self.skip_months * view.bars_a_month)


_DAYS_A_MONTH = 21


class IndustryMomentum(Ranking):
    """Buys the week's losers in the best sectors, and sells its winners in the worst.

    The score adds two ranks: the sector's trailing return, and the stock's own reversal. Momentum crashes
    when a fallen market rebounds (Daniel and Moskowitz), so in a bear market only the reversal counts.
    """

    keep: KeepInLeg = True
    months: int = setting(6, "months over which sectors' returns are measured", ge=1)
    reversal_days: int = setting(5, "days over which a stock's own return is measured", ge=1)
    bear_months: int = setting(24, "a fall over so many months is a bear market; 0 for never", ge=0)

    def _check_data(self, market: Market) -> None:
        if market.about.frequency != "daily" or not any(market.sectors(len(market.dates) - 1)):
            raise InputError(
                "industry-momentum needs daily bars and sectors. Add them with `paperdesk data import`."
            )

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        momentum_days = self.months * _DAYS_A_MONTH
        bear_days = min(self.bear_months * _DAYS_A_MONTH, view.row)
        if view.row < max(momentum_days, self.reversal_days):
            return None
        reversal = _centred_ranks(-_returns(view, self.reversal_days, view.universe))
        # The market is those who were members then, held since.
        market = _returns(view, bear_days, view.members(bear_days + 1)[0])
        if np.nansum(market) < 0:
            return reversal
        codes, names = pd.factorize(view.sectors)
        trailing = _returns(view, momentum_days, view.universe)
        known = ~np.isnan(trailing) & (names != "")[codes]
        with np.errstate(invalid="ignore"):
            sums, counts = (
                np.bincount(codes[known], values, len(names)) for values in (trailing[known], None)
            )
            momentum: Floats = np.nan_to_num(_centred_ranks(sums / counts))
        result: Floats = reversal + momentum[codes]
        return result


def _returns(view: MarketView, days: int, wanted: Bools) -> Floats:
    past = _past_return(view, days)
    return np.where(wanted, np.nan if past is None else past, np.nan)


def _centred_ranks(values: Floats) -> Floats:
    """Evenly between -0.5 and 0.5; NaN stays NaN."""
    ranks = pd.Series(values).rank().to_numpy()
    centred: Floats = (ranks - 0.5) / max(1, np.count_nonzero(~np.isnan(ranks))) - 0.5
    return centred
