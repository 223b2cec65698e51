"""What an account's data and model said about a security when it decided."""

from collections.abc import Mapping
from datetime import date, datetime
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.errors import PaperdeskError
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.store.accounts import AccountRecord
from paperdesk.workspace import Workspace


class Scores:
    """Whatever has been deleted from the workspace is left unsaid."""

    def __init__(self, workspace: Workspace, account: AccountRecord) -> None:
        self._workspace = workspace
        self._account = account
        self.market = cache(self._load_market)

    def about(self, security: str, decision: Mapping[str, Any]) -> dict[str, Any]:
        """Those known of in_universe, has_bar, score, score_source, rank (1 is best) and ranked."""
        day = date.fromisoformat(decision["date"])
        market = self.market(decision["data_version"])
        if market is None or market.date(market.row(day)) != day:
            return {}
        view = MarketView(market, market.row(day))
        column = market.column_of.get(security, view.width)
        if column >= view.width:
            return {"in_universe": False, "has_bar": False}
        found: dict[str, Any] = {
            "in_universe": bool(market.members[view.row, column]),
            "has_bar": not np.isnan(market.close[view.row, column]),
        }
        try:
            model = decision["model_hash"]
            scores = self._stored(market, view, model) if model else self._recomputed(view, decision)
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

    def _load_market(self, version: int | None) -> Market | None:
        try:
            found = DataSet(self._workspace, self._account.data).version(version)
            # One that was deleted and imported again under its name is not the one that the account saw.
            first = DataSet(self._workspace, self._account.data).version(1)
            return Market(found) if first.created_at <= self._account.created_at else None
        except PaperdeskError:
            return None

    def _stored(self, market: Market, view: MarketView, model: str) -> Floats | None:
        from paperdesk.signals.forecasts import stored_forecasts

        stored = stored_forecasts(self._workspace, model, market.source.fingerprint)
        own = stored[stored["date"] == pd.Timestamp(view.date)].set_index("security")["score"]
        return own.reindex(view.securities).to_numpy(float) if len(own) else None

    def _recomputed(self, view: MarketView, decision: Mapping[str, Any]) -> Floats | None:
        """A built-in ranking without a model stores no scores, but unchanged code gives the same again."""
        from paperdesk.strategies.base import Context
        from paperdesk.strategies.calling import code_version
        from paperdesk.strategies.ranking import Ranking
        from paperdesk.strategies.registry import BUILT_IN, configure, strategy_class

        account = self._account
        if account.strategy not in BUILT_IN:  # reading results never runs a user's code
            return None
        strategy = configure(strategy_class(account.strategy), account.settings["settings"])
        if not isinstance(strategy, Ranking) or code_version(strategy) != decision["code_version"]:
            return None
        if file := getattr(strategy, "file", None):
            opened = datetime.fromisoformat(account.created_at).timestamp()
            if not file.is_file() or int(file.stat().st_mtime) > opened:
                return None
        none, equity = np.zeros(view.width), decision["equity"]
        context = Context(view, equity, equity, none, none, None, None, account.settings["seed"])
        return strategy.scores(view, context)
