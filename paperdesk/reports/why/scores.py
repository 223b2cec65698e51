"""What an account's data and model said about a security when it decided."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from paperdesk.arrays import Floats
from paperdesk.data.dataset import DataSet
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports.loaded import load_data
from paperdesk.reports.settings import settings_on
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.strategies.base import Context
from paperdesk.strategies.calling import code_version
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.registry import BUILT_IN, configure, strategy_class
from paperdesk.workspace import Workspace


@dataclass(frozen=True)
class Scores:
    """Whatever has been deleted from the workspace is left unsaid."""

    workspace: Workspace
    rows: AccountRows

    def exist_for(self, decision: Row) -> bool:
        return bool(decision["model_hash"] or self._ranking(decision))

    def about(self, security: str, decision: Row) -> Row:
        """Those known of in_universe, has_bar, score, score_source, rank (1 is best) and ranked."""
        day = date.fromisoformat(decision["date"])
        market = self.market(decision["data_version"])
        if market is None or market.date(market.row(day)) != day:
            return {}
        view = MarketView(market, market.row(day))
        column = market.column_of.get(security, view.width)
        if column >= view.width:
            return {"in_universe": False, "has_bar": False}
        found: Row = {
            "in_universe": bool(market.members[view.row, column]),
            "has_bar": not np.isnan(market.close[view.row, column]),
        }
        try:
            model = decision["model_hash"]
            scores = self._stored(market, view.row, decision) if model else self._recomputed(view, decision)
        except PaperdeskError:
            return found
        if scores is None:
            return found
        ranked = np.isfinite(scores) & view.universe
        found |= {"ranked": int(ranked.sum()), "score_source": "stored" if model else "recomputed"}
        if np.isfinite(scores[column]):
            found["score"] = float(scores[column])
        if ranked[column]:
            found["rank"] = int((scores[ranked] > scores[column]).sum()) + 1
        return found

    def market(self, version: int | None = None) -> Market | None:
        account = self.rows.account
        data = load_data(self.workspace, account.data, version)
        # One that was deleted and imported again under its name is not the one that the account saw.
        if data and DataSet(self.workspace, account.data).version(1).created_at <= account.created_at:
            return data.market
        return None

    def _stored(self, market: Market, row: int, decision: Row) -> Floats | None:
        from paperdesk.reports.stored import scores_in, stored_outputs
        from paperdesk.signals.saved import describe

        model = describe(self.workspace, decision["model_hash"])
        if model.checksum != decision["model_checksum"]:
            return None  # it was lost and fitted again, to other weights
        outputs = stored_outputs(self.workspace, model, market).get(row)
        return None if outputs is None or np.isnan(outputs).all() else scores_in(outputs)

    def _recomputed(self, view: MarketView, decision: Row) -> Floats | None:
        """A ranking without a model stores no scores, but unchanged code and inputs give the same again."""
        strategy = self._ranking(decision)
        if strategy is None or decision["code_version"] != code_version(strategy):
            return None
        none, equity = np.zeros(view.width), decision["equity"]
        seed = settings_on(self.rows, decision["date"])["seed"]
        return strategy.scores(view, Context(view, equity, equity, none, none, None, None, seed))

    def _ranking(self, decision: Row) -> Ranking | None:
        name = self.rows.account.strategy
        if name not in BUILT_IN:  # reading results never runs a user's code
            return None
        strategy = configure(strategy_class(name), settings_on(self.rows, decision["date"])["settings"])
        return strategy if isinstance(strategy, Ranking) else None
