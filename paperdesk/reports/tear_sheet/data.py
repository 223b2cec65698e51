"""What a tear sheet takes from a data set. It is the same for every account, so the last two are kept."""

from functools import cached_property, lru_cache

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.reports.benchmark import benchmark_returns, equal_weight_growth, on_dates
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
        return on_dates(self._equal_weight, performance, self.version)

    @cached_property
    def _equal_weight(self) -> pd.Series:
        return equal_weight_growth(self.market)


def sheet_data(workspace: Workspace, name: str) -> SheetData | None:
    """None where the data set has been deleted or damaged."""
    try:
        return _loaded(workspace, name, DataSet(workspace, name).version().fingerprint)
    except PaperdeskError:
        return None


@lru_cache(maxsize=2)
def _loaded(workspace: Workspace, name: str, fingerprint: str) -> SheetData:
    return SheetData(DataSet(workspace, name).version())
