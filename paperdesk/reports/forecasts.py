"""An account's forecasts beside the returns that followed them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Ints
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.model_outputs import stored_outputs
from paperdesk.reports.settings import settings_in_force
from paperdesk.reports.significance import centred_ranks, row_correlation
from paperdesk.signals.model import scores_in
from paperdesk.signals.storage import describe
from paperdesk.store.queries.account import AccountRows
from paperdesk.strategies.blend import key_of
from paperdesk.workspace import Workspace


@dataclass(frozen=True)
class Forecasts:
    """Two frames of decision dates by securities, empty in the same places.

    A return is the total return from the decision's close to the close of the next scheduled decision. A
    security that stops trading in between counts at its last price.
    """

    scores: pd.DataFrame
    returns: pd.DataFrame

    def rank_correlation(self) -> pd.Series:
        return row_correlation(self._ranks, centred_ranks(self.returns))

    def by_decile(self, values: pd.DataFrame | None = None, groups: int = 10) -> pd.DataFrame:
        """Dates by deciles, 1 the lowest scores: the mean return, or the mean of `values`."""
        given = np.isfinite(self.scores.to_numpy(float))
        count, days = given.sum(axis=1, keepdims=True), np.arange(len(given))[:, None]
        decile = ((self._ranks.to_numpy() + count / 2) * groups / np.maximum(count, 1)).astype(int)
        cells = (days * groups + decile)[given]
        chosen = (self.returns if values is None else values).to_numpy(float)[given]
        sums, counts = (np.bincount(cells, weights, len(given) * groups) for weights in (chosen, None))
        means = (sums / np.where(counts, counts, np.nan)).reshape(-1, groups)
        return pd.DataFrame(means, self.scores.index, pd.RangeIndex(1, groups + 1, name="decile"))

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        return centred_ranks(self.scores)


def forecasts_of(account: Account, market: Market | None = None) -> Forecasts:
    """For each day's members of the universe; empty where the strategy has no model.

    `market` spares loading the data set again.
    """
    with account.read() as rows:
        market = market or Market(DataSet(account.workspace, rows.account.data).version())
        market = market.trusting(rows.account.trust_bars)
        fits = list(forecasts_by_fit(rows, account.workspace, market))
    if not fits:
        return Forecasts(*(pd.DataFrame(index=pd.DatetimeIndex([], name="date")) for _ in range(2)))
    scores, returns = pd.concat(fit.scores for fit in fits), pd.concat(fit.returns for fit in fits)
    return Forecasts(scores.sort_index(), returns.sort_index())


def forecasts_by_fit(
    account: AccountRows, workspace: Workspace, market: Market, sleeve: str = ""
) -> Iterator[Forecasts]:
    """`forecasts_of` in parts, so that years of daily forecasts need not be in memory together."""
    dataset, due = DataSet(workspace, account.account.data), _scheduled_rows(account, market, sleeve)
    dates = pd.DatetimeIndex(market.dates, name="date")
    securities = pd.Index(market.securities, name="security")
    decisions = account.decisions(sleeve)
    decisions = decisions[decisions["date"].isin(dates[: due.max(initial=0)])]  # the next one is known
    for model, served in decisions.groupby("model_hash"):
        fit = describe(workspace, model)
        rows = dates.get_indexer(served["date"])
        scores = np.full((len(rows), len(securities)), np.nan)
        for version, lines in served.groupby("data_version").indices.items():
            stored = stored_outputs(workspace, fit, market, dataset.version(version).fingerprint)
            for line in lines:
                if (forecast := stored.get(rows[line])) is not None:
                    scores[line, : len(forecast)] = scores_in(forecast)
        growth = market.panel("growth")
        with np.errstate(invalid="ignore"):  # a security that has lost everything
            returns = growth[due[due.searchsorted(rows, "right")]] / growth[rows] - 1
        missing = ~(np.isfinite(scores + returns + market.close[rows]) & market.members[rows])
        scores[missing] = returns[missing] = np.nan
        frames = (pd.DataFrame(values, dates[rows], securities, copy=False) for values in (scores, returns))
        yield Forecasts(*frames)


def _scheduled_rows(account: AccountRows, market: Market, sleeve: str) -> Ints:
    scheduled = np.zeros(len(market.dates), bool)
    key = f"{key_of(sleeve)}.schedule" if sleeve else "schedule"
    for day, settings in settings_in_force(account).items():
        first = market.dates.searchsorted(np.datetime64(day))
        if schedule := settings["settings"].get(key):  # a sleeve may have been added later
            scheduled[first:] = market.decision_days(schedule)[first:]
    return np.flatnonzero(scheduled)
