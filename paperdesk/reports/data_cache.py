"""A data set in memory. It is the same for every account and page, so the last few are kept."""

from functools import cached_property, lru_cache

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.reports.benchmark import EQUAL_WEIGHT, benchmark_returns, equal_weight_growth, on_dates
from paperdesk.reports.performance import Performance
from paperdesk.store.accounts import AccountRecord
from paperdesk.workspace import Workspace


class CachedData:
    def __init__(self, version: Version, trust_bars: bool) -> None:
        self.version = version
        self.market = Market(version, None, trust_bars)
        _ = self.market.members  # read now, so that a damaged table is found now

    def benchmark(self, performance: Performance, name: str | None) -> pd.Series:
        """Where the data set has no default benchmark for those days, its own universe in equal weights."""
        returns = None if name == EQUAL_WEIGHT else benchmark_returns(self.version, performance, name)
        return on_dates(self._equal_weight, performance, self.version) if returns is None else returns

    @cached_property
    def _equal_weight(self) -> pd.Series:
        return equal_weight_growth(self.market)


def load_data(workspace: Workspace, account: AccountRecord, number: int | None = None) -> CachedData | None:
    """That version of its data, or the latest. None where the data set has been deleted or damaged."""
    try:
        return require_data(workspace, account, number)
    except PaperdeskError:
        return None


def require_data(workspace: Workspace, account: AccountRecord, number: int | None = None) -> CachedData:
    version = DataSet(workspace, account.data).version(number)
    return _load(workspace, account.data, version.number, version.fingerprint, account.trust_bars)


@lru_cache(maxsize=3)  # the latest, and the two days' versions that a live account's trail spans
def _load(workspace: Workspace, name: str, number: int, fingerprint: str, trust_bars: bool) -> CachedData:
    return CachedData(DataSet(workspace, name).version(number), trust_bars)
