"""What a signal may be made neutral to, or compared with: sectors, known factors and fields."""

from functools import cached_property

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import unknown_name
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.features import Feature, FeatureSet, field
from paperdesk.strategies.construction import MARKET_CAP

SECTOR = "sector"


class Exposures:
    """Each is a panel of those rows and columns, as known at each row's close."""

    def __init__(self, market: Market, rows: Ints, columns: Ints) -> None:
        self._market, self._rows, self._columns = market, rows, columns
        self._view = MarketView(market, len(market.days) - 1, trusted=True)

    @cached_property
    def sectors(self) -> tuple[Ints, list[str]]:
        """A number for each cell, and each number's name. Having no sector is the sector ''."""
        numbers: dict[str, int] = {}
        codes, last = np.empty((len(self._rows), len(self._columns)), np.intp), None
        for line, row in enumerate(self._rows.tolist()):
            names = self._market.sectors(row)[self._columns].tolist()
            codes[line] = (
                codes[line - 1] if names == last else [numbers.setdefault(n, len(numbers)) for n in names]
            )
            last = names
        return codes, list(numbers)

    @property
    def size_measure(self) -> str:
        return "market cap" if MARKET_CAP in self._market.fields.first_known else "dollar volume"

    @cached_property
    def factors(self) -> dict[str, Feature]:
        month, growth, returns = self._view.bars_a_month, field("growth"), field("returns")
        year = 12 * month if month > 1 else 36  # twelve returns say little about a beta
        traded = field("dollar_volume").rolling(3 * month, min_periods=month).mean()
        return {
            "reversal": -growth / growth.lag(5 if month > 1 else 1),
            "momentum": growth.lag(month) / growth.lag(12 * month),
            "volatility": returns.rolling(max(3 * month, 12), min_periods=max(month, 6)).std(),
            "beta": returns.rolling(year, min_periods=year // 4).regress(returns.across().mean()).slope(),
            "size": field(MARKET_CAP) if MARKET_CAP in self._market.fields.first_known else traded,
        }

    def panel(self, feature: Feature) -> Floats:
        panel: Floats = FeatureSet(feature).panels(self._view, self._rows)[0].take(self._columns, axis=1)
        return panel

    def named(self, name: str) -> Floats:
        """A field of the data set comes before a known factor of the same name."""
        known = self.factors | {name: field(name) for name in self._market.fields.first_known}
        if name not in known:
            raise unknown_name("exposure", name, [SECTOR, *known])
        return self.panel(known[name])
