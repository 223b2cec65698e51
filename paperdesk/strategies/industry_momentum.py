"""The two known effects that the sector LSTM is said to rediscover, without a network."""

import numpy as np
import pandas as pd
from pydantic import Field

from paperdesk.arrays import Bools, Floats
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context
from paperdesk.strategies.ranking import Ranking

_DAYS_A_MONTH = 21


class IndustryMomentum(Ranking):
    """Buys the week's losers in the best sectors, and sells its winners in the worst.

    The score adds two ranks: the sector's trailing return, and the stock's own reversal. Momentum crashes
    when a fallen market rebounds (Daniel and Moskowitz), so in a bear market only the reversal counts.
    """

    keep: bool = Field(default=True, description="leave alone a name that stays in its leg")
    months: int = Field(default=6, ge=1, description="months over which sectors' returns are measured")
    reversal_days: int = Field(
        default=5, ge=1, description="days over which a stock's own return is measured"
    )
    bear_months: int = Field(
        default=24, ge=0, description="a fall over so many months is a bear market; 0 for never"
    )

    def check(self, market: Market) -> None:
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
        own = _returns(view, momentum_days, view.universe)
        known = ~np.isnan(own) & (names != "")[codes]
        with np.errstate(invalid="ignore"):
            sums, counts = (np.bincount(codes[known], values, len(names)) for values in (own[known], None))
            momentum: Floats = np.nan_to_num(_centred_ranks(sums / counts))
        result: Floats = reversal + momentum[codes]
        return result


def _returns(view: MarketView, days: int, wanted: Bools) -> Floats:
    growth = view.array("growth", days + 1)
    with np.errstate(invalid="ignore"):  # a total loss leaves 0 / 0
        return np.where(wanted, growth[-1] / growth[0] - 1, np.nan)


def _centred_ranks(values: Floats) -> Floats:
    """Evenly between -0.5 and 0.5; NaN stays NaN."""
    ranks = pd.Series(values).rank().to_numpy()
    centred: Floats = (ranks - 0.5) / max(1, np.count_nonzero(~np.isnan(ranks))) - 0.5
    return centred
