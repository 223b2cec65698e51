"""An account's forecasts beside the returns that followed them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.significance import rank_correlation
from paperdesk.signals.forecasts import read_forecasts, stored_forecasts
from paperdesk.signals.saved import describe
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
        return rank_correlation(self.scores, self.returns)

    def by_decile(self, values: pd.DataFrame | None = None, groups: int = 10) -> pd.DataFrame:
        """Dates by deciles, 1 the lowest scores: the mean return, or the mean of `values`."""
        ranks = self.scores.rank(axis=1).to_numpy()
        given = ~np.isnan(ranks)
        decile = (ranks - 0.5) * groups // np.maximum(given.sum(axis=1, keepdims=True), 1)
        cells = (np.arange(len(ranks))[:, None] * groups + decile)[given].astype(int)
        chosen = (self.returns if values is None else values).to_numpy()[given]
        sums, counts = (np.bincount(cells, own, len(ranks) * groups) for own in (chosen, None))
        means = (sums / np.where(counts, counts, np.nan)).reshape(-1, groups)
        return pd.DataFrame(means, self.scores.index, pd.RangeIndex(1, groups + 1, name="decile"))

    def tidy(self) -> pd.DataFrame:
        """Columns date, security, score and return."""
        stacked = pd.DataFrame({"score": self.scores.stack(), "return": self.returns.stack()})
        return stacked.dropna().reset_index()


def forecasts_of(account: Account, market: Market | None = None, member: int | None = None) -> Forecasts:
    """For each day's members of the universe; empty where the strategy has no model.

    `member` picks one seed of an ensemble, counted from 0. `market` spares loading the data set again.
    """
    with account.read() as read:
        record, decisions = read.account, read.decisions().dropna(subset="model_hash")
    dataset = DataSet(account.workspace, record.data)
    market = market or Market(dataset.version())
    dates = pd.DatetimeIndex(market.dates, name="date")
    due = np.flatnonzero(market.decision_days(record.settings["settings"]["schedule"]))
    decisions = decisions[decisions["date"].isin(dates[: due.max(initial=0)])].reset_index(drop=True)
    rows = dates.get_indexer(decisions["date"])
    scores = np.full((len(rows), len(market.securities)), np.nan)
    for (model, version), own in decisions.groupby(["model_hash", "data_version"]):
        members = describe(account.workspace, model).members
        fingerprint = dataset.version(version).fingerprint
        fits = members if member is None else [members[member]]
        each = [_scores(account.workspace, fit, fingerprint, market, rows[own.index]) for fit in fits]
        scores[own.index] = np.mean(each, axis=0)
    growth = market.panel("growth")
    with np.errstate(invalid="ignore"):  # a security that has lost everything
        returns = growth[due[due.searchsorted(rows, "right")]] / growth[rows] - 1
    lacking = ~(np.isfinite(scores) & np.isfinite(returns) & market.members[rows]) | np.isnan(
        market.close[rows]
    )
    scores[lacking] = returns[lacking] = np.nan
    securities = pd.Index(market.securities, name="security")
    return Forecasts(*(pd.DataFrame(own, dates[rows], securities, copy=False) for own in (scores, returns)))


def _scores(workspace: Workspace, fit: str, fingerprint: str, market: Market, rows: Ints) -> Floats:
    if fingerprint != market.source.fingerprint:  # made on an earlier version, whose columns may differ
        stored = stored_forecasts(workspace, fit, fingerprint).pivot(
            index="date", columns="security", values="score"
        )
        labelled: Floats = stored.reindex(index=market.dates[rows], columns=market.securities).to_numpy(float)
        return labelled
    by_row = read_forecasts(workspace, describe(workspace, fit), market)
    scores = np.full((len(rows), len(market.securities)), np.nan)
    for line, row in zip(scores, rows.tolist(), strict=True):
        if (forecast := by_row.get(row)) is not None:
            line[: len(forecast)] = forecast if forecast.ndim == 1 else forecast[:, 0]
    return scores
