"""An account's forecasts beside the returns that followed them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.significance import rank_correlation
from paperdesk.signals.forecasts import stored_forecasts
from paperdesk.signals.saved import describe
from paperdesk.store.accounts import find_account
from paperdesk.store.ledger import Ledger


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
    workspace = account.workspace
    with Ledger.open(workspace) as ledger:
        record = find_account(ledger, account.name)
        decisions = ledger.frame(
            "SELECT * FROM decisions WHERE account_id = ? AND model_hash NOT NULL",
            [record.id],
        ).astype({"date": "M8[s]"})
    dataset = DataSet(workspace, record.data)
    market = market or Market(dataset.version())
    dates, securities = (
        pd.DatetimeIndex(market.dates, name="date"),
        pd.Index(market.securities, name="security"),
    )
    due = np.flatnonzero(market.decision_days(record.settings["settings"]["schedule"]))
    decisions = decisions[decisions["date"].isin(dates[: due.max(initial=0)])]
    decided = pd.DatetimeIndex(decisions["date"])
    scores = np.full((len(decided), len(securities)), np.nan)
    for (model, version), own in decisions.groupby(["model_hash", "data_version"]):
        fit = model if member is None else describe(workspace, model).members[member]
        stored = stored_forecasts(workspace, fit, dataset.version(version).fingerprint)
        stored = stored[stored["date"].isin(own["date"])]
        columns = securities.get_indexer(stored["security"])
        known = columns >= 0
        scores[decided.get_indexer(stored["date"])[known], columns[known]] = stored["score"].to_numpy()[known]
    rows, growth = dates.get_indexer(decided), market.panel("growth")
    with np.errstate(invalid="ignore"):  # a security that has lost everything
        returns = growth[due[due.searchsorted(rows, "right")]] / growth[rows] - 1
    given = np.isfinite(scores) & np.isfinite(returns) & market.members[rows] & ~np.isnan(market.close[rows])
    return Forecasts(
        *(pd.DataFrame(np.where(given, own, np.nan), decided, securities) for own in (scores, returns))
    )
