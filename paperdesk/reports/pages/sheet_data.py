"""What a tear sheet takes from a data set. It is the same for every account, so the last two are kept."""

from functools import cached_property, lru_cache

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.reports.benchmark import EQUAL_WEIGHT, benchmark_returns
from paperdesk.reports.biases import Biases
from paperdesk.reports.performance import Performance
from paperdesk.workspace import Workspace


class SheetData:
    def __init__(self, version: Version) -> None:
        self.version = version
        self.market = Market(self.version)
        self.biases = Biases(self.market)

    def benchmark(self, performance: Performance, name: str | None) -> pd.Series:
        """Where the data set has no default benchmark for those days, its own universe in equal weights."""
        if (returns := benchmark_returns(self.version, performance, name)) is not None:
            return returns
        returns = self._equal_weight.reindex(performance.days.index)
        if performance.day_before is None:
            returns.iloc[0] = 0  # the account held nothing before its first close
        return returns

    @cached_property
    def _equal_weight(self) -> pd.Series:
        every_day = Performance(pd.DataFrame(index=pd.DatetimeIndex(self.market.dates)), 1, 1)
        return benchmark_returns(self.version, every_day, EQUAL_WEIGHT)


def sheet_data(workspace: Workspace, name: str) -> SheetData | None:
    """None where the data set has been deleted or damaged."""
    try:
        return _loaded(workspace, name, DataSet(workspace, name).version().fingerprint)
    except PaperdeskError:
        return None


@lru_cache(maxsize=2)
def _loaded(workspace: Workspace, name: str, fingerprint: str) -> SheetData:
    return SheetData(DataSet(workspace, name).version())
