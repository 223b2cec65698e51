"""An account's forecasts beside the returns that followed them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.ranks import centred_ranks, row_correlation
from paperdesk.reports.settings import settings_in_force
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
        correlation = row_correlation(self._ranks, centred_ranks(self.returns.to_numpy(float)))
        return pd.Series(correlation, self.scores.index, name="rank_correlation")

    def by_decile(self, values: pd.DataFrame | None = None, groups: int = 10) -> pd.DataFrame:
        """Dates by deciles, 1 the lowest scores: the mean return, or the mean of `values`."""
        given = np.isfinite(self.scores.to_numpy(float))
        count, days = given.sum(axis=1, keepdims=True), np.arange(len(given))[:, None]
        decile = ((self._ranks + count / 2) * groups / np.maximum(count, 1)).astype(int)
        cells = (days * groups + decile)[given]
        chosen = (self.returns if values is None else values).to_numpy(float)[given]
        sums, counts = (np.bincount(cells, own, len(given) * groups) for own in (chosen, None))
        means = (sums / np.where(counts, counts, np.nan)).reshape(-1, groups)
        return pd.DataFrame(means, self.scores.index, pd.RangeIndex(1, groups + 1, name="decile"))

    @cached_property
    def _ranks(self) -> Floats:
        return centred_ranks(self.scores.to_numpy(float))


def forecasts_of(account: Account, market: Market | None = None, member: int | None = None) -> Forecasts:
    """For each day's members of the universe; empty where the strategy has no model.

    `member` picks one seed of an ensemble, counted from 0. `market` spares loading the data set again.
    """
    parts = list(forecasts_by_fit(account, market, member))
    if not parts:
        return Forecasts(*(pd.DataFrame(index=pd.DatetimeIndex([], name="date")) for _ in range(2)))
    return Forecasts(
        pd.concat(own.scores for own in parts).sort_index(),
        pd.concat(own.returns for own in parts).sort_index(),
    )


def forecasts_by_fit(
    account: Account, market: Market | None = None, member: int | None = None
) -> Iterator[Forecasts]:
    """`forecasts_of` in parts, so that years of daily forecasts need not be in memory together."""
    with account.read() as read:
        record, decisions = read.account, read.decisions().dropna(subset="model_hash")
        eras = settings_in_force(read)
    dataset = DataSet(account.workspace, record.data)
    market = market or Market(dataset.version())
    dates = pd.DatetimeIndex(market.dates, name="date")
    scheduled = np.zeros(len(dates), bool)
    for day, settings in eras.items():
        first = dates.searchsorted(pd.Timestamp(day))
        scheduled[first:] = market.decision_days(settings["settings"]["schedule"])[first:]
    due = np.flatnonzero(scheduled)
    decisions = decisions[decisions["date"].isin(dates[: due.max(initial=0)])].reset_index(drop=True)
    rows = dates.get_indexer(decisions["date"])
    following, growth = due[due.searchsorted(rows, "right")], market.panel("growth")
    securities = pd.Index(market.securities, name="security")
    for (model, version), own in decisions.groupby(["model_hash", "data_version"]).indices.items():
        members = describe(account.workspace, model).members
        fingerprint, days = dataset.version(version).fingerprint, rows[own]
        fits = members if member is None else [members[member]]
        score = np.mean([_scores(account.workspace, fit, fingerprint, market, days) for fit in fits], axis=0)
        with np.errstate(invalid="ignore"):  # a security that has lost everything
            gain = growth[following[own]] / growth[days] - 1
        lacking = ~(np.isfinite(score + gain + market.close[days]) & market.members[days])
        score[lacking] = gain[lacking] = np.nan
        yield Forecasts(
            *(pd.DataFrame(values, dates[days], securities, copy=False) for values in (score, gain))
        )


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
