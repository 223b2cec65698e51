from datetime import date

import numpy as np
import pytest

from paperdesk.errors import InputError
from paperdesk.strategies.baselines import IndustryMomentum
from tests.markets import market_of, wide
from tests.signals.planted import sector_market, view_on


def order(market_drift, **settings):
    """Worst first, of a falling, a flat and a rising sector's two stocks each."""
    returns = np.tile(market_drift + 0.002 * (np.arange(6) % 3 - 1), (50, 1))
    returns[-5:] = market_drift + np.array([-2, -1, 0, 1, 2, 3]) / 1000
    view = view_on(sector_market(wide(np.cumprod(1 + returns, axis=0))), date.max)
    scores = IndustryMomentum(**{"months": 1, "bear_months": 2} | settings).scores(view, None)
    return None if scores is None else scores.round(9).argsort(kind="stable").tolist()


def test_it_prefers_recent_losers_in_rising_sectors():
    ranked = order(0.001)
    assert (ranked[0], ranked[-1]) == (3, 2)


def test_in_a_bear_market_only_the_reversal_counts():
    assert order(-0.001) == order(-0.001, bear_months=24) == [5, 4, 3, 2, 1, 0]
    assert order(-0.001, bear_months=0) == order(0.001)


def test_it_waits_for_history_and_needs_sectors():
    assert order(0.001, months=3) is None
    with pytest.raises(InputError, match="sectors"):
        IndustryMomentum()._check_data(market_of(wide(np.ones((5, 2)))))
