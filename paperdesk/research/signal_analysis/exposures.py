"""What a signal may be made neutral to, or compared with: sectors, known factors and fields."""

from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import unknown_name
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView

SECTOR = "sector"
FACTORS = ("reversal", "momentum", "volatility", "beta", "size")
_MARKET_CAP = "market_cap"


class Exposures:
    """Each is a panel of those rows and columns, as known at each row's close."""

    def __init__(self, market: Market, rows: Ints, columns: Ints) -> None:
        self._market, self._rows, self._columns = market, rows, columns
        self._month = MarketView(market, 0).bars_a_month
        self._year = 12 * self._month if self._month > 1 else 36  # twelve returns say little about a beta
        self._bars = slice(max(0, rows[0] - self._year), rows[-1] + 1)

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
        return "market cap" if _MARKET_CAP in self._market.fields.first_known else "dollar volume"

    def panel(self, name: str) -> Floats:
        """A field of the data set comes before a known factor of the same name."""
        market, month = self._market, self._month
        if name in market.fields.first_known:
            return market.panel(name)[np.ix_(self._rows, self._columns)]
        match name:
            case "reversal":
                growth = self._history("growth")
                values = -growth / growth.shift(5 if month > 1 else 1)
            case "momentum":
                growth = self._history("growth")
                values = growth.shift(month) / growth.shift(12 * month)
            case "volatility":
                values = self._history("returns").rolling(self._year // 4, self._year // 8).std()
            case "beta":
                values = self._betas()
            case "size" if _MARKET_CAP in market.fields.first_known:
                return self.panel(_MARKET_CAP)
            case "size":
                values = self._history("dollar_volume").rolling(3 * month, month).mean()
            case _:
                raise unknown_name("exposure", name, [SECTOR, *FACTORS, *market.fields.first_known])
        panel: Floats = values.to_numpy()[self._rows - self._bars.start]
        return np.where(np.isfinite(panel), panel, np.nan)

    def _history(self, field: str) -> pd.DataFrame:
        return pd.DataFrame(self._market.panel(field)[self._bars, self._columns], copy=False)

    def _betas(self) -> pd.DataFrame:
        """To the members' mean return, over the days on which each stock has one."""
        returns, market = self._history("returns"), self._market
        members = np.where(market.members[self._bars], market.panel("returns")[self._bars], np.nan)
        index = (returns * 0).add(pd.DataFrame(members, copy=False).mean(axis=1), axis=0)
        returns = returns.where(index.notna())

        def mean(values: pd.DataFrame) -> pd.DataFrame:
            return values.rolling(self._year, self._year // 4).mean()

        centre = mean(index)
        return (mean(returns * index) - mean(returns) * centre) / (mean(index**2) - centre**2)
