"""The scores behind an account's decisions: a model's stored forecasts, or a ranking computed again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.data.dataset import DataSet
from paperdesk.engine.records import Change
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports.data_cache import load_data
from paperdesk.reports.model_outputs import stored_outputs
from paperdesk.scheduler.changes import settings_after
from paperdesk.scheduler.deployment import strategy_of
from paperdesk.signals.model import scores_in
from paperdesk.signals.storage import describe
from paperdesk.store.changes import changes_of
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.strategies.base import Context
from paperdesk.strategies.blend import parts_of, settings_of
from paperdesk.strategies.calls import code_version
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace


class _InForce(NamedTuple):
    seed: int
    code_version: str | None = None
    ranking: Ranking | None = None


@dataclass(frozen=True)
class Scores:
    """Whatever has been deleted from the workspace is left unsaid."""

    workspace: Workspace
    rows: AccountRows
    sleeve: str = ""
    _in_force: dict[int, _InForce] = field(default_factory=dict, init=False)  # by the number of changes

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
        facts: Row = {
            "in_universe": bool(market.members[view.row, column]),
            "has_bar": not np.isnan(market.close[view.row, column]),
        }
        try:
            if model := decision["model_hash"]:
                scores = _scores_in(self._stored(market, decision).get(view.row))
            else:
                scores = self._recomputed(view, decision)
        except PaperdeskError:
            return facts
        if scores is None:
            return facts
        ranked = np.isfinite(scores) & view.universe
        facts |= {"ranked": int(ranked.sum()), "score_source": "stored" if model else "recomputed"}
        if np.isfinite(scores[column]):
            facts["score"] = float(scores[column])
        if ranked[column]:
            facts["rank"] = int((scores[ranked] > scores[column]).sum()) + 1
        return facts

    def history(self, security: str, decisions: Sequence[Row]) -> pd.Series:
        """By date. Those that were neither recorded nor stored are computed again, on the latest data."""
        found = {decision["date"]: decision["score"] for decision in decisions}
        market = self.market() if any(map(self.exist_for, decisions)) else None
        if market and (column := market.column_of.get(security)) is not None:
            for _, alike in groupby(decisions, itemgetter("model_hash", "model_checksum", "data_version")):
                with suppress(PaperdeskError):
                    found |= dict(self._of_column(market, column, list(alike)))
        return pd.Series(list(found.values()), pd.to_datetime(list(found)), float).dropna().sort_index()

    def _of_column(self, market: Market, column: int, decisions: list[Row]) -> Iterator[tuple[str, float]]:
        """The decisions share their model and their version of the data."""
        stored, first = None, decisions[0]
        if first["model_hash"]:
            version = DataSet(self.workspace, self.rows.account.data).version(first["data_version"])
            stored = self._stored(market, first, version.fingerprint)
        for decision in decisions:
            view = MarketView(market, market.row(date.fromisoformat(decision["date"])))
            if column < view.width and market.iso_dates[view.row] == decision["date"]:
                scores = (
                    self._recomputed(view, decision) if stored is None else _scores_in(stored.get(view.row))
                )
                if scores is not None and np.isfinite(scores[column]):
                    yield decision["date"], float(scores[column])

    def market(self, version: int | None = None) -> Market | None:
        account = self.rows.account
        data = load_data(self.workspace, account, version)
        # One that was deleted and imported again under its name is not the one that the account saw.
        if data and DataSet(self.workspace, account.data).version(1).created_at <= account.created_at:
            return data.market
        return None

    def _stored(self, market: Market, decision: Row, fingerprint: str | None = None) -> dict[int, Floats]:
        """By row, all the outputs of the decision's model."""
        model = describe(self.workspace, decision["model_hash"])
        if model.checksum != decision["model_checksum"]:
            return {}  # it was lost and fitted again, to other weights
        return stored_outputs(self.workspace, model, market, fingerprint)

    def _recomputed(self, view: MarketView, decision: Row) -> Floats | None:
        """A ranking without a model stores no scores, but unchanged code and inputs give the same again."""
        if (strategy := self._ranking(decision)) is None:
            return None
        none, equity = np.zeros(view.width), decision["equity"]
        seed = self._settings(decision).seed
        return strategy.scores(view, Context(view, equity, equity, none, none, None, None, seed))

    def _ranking(self, decision: Row) -> Ranking | None:
        _, code, ranking = self._settings(decision)
        return ranking if decision["code_version"] == code else None

    def _settings(self, decision: Row) -> _InForce:
        day = date.fromisoformat(decision["date"])
        changes = [change for change in self._changes if change.applied_on and change.applied_on <= day]
        if len(changes) not in self._in_force:
            self._in_force[len(changes)] = self._rebuilt(settings_after(self.rows.account, changes))
        return self._in_force[len(changes)]

    @cached_property
    def _changes(self) -> Sequence[Change]:
        return changes_of(self.rows.ledger, self.rows.account)

    def _rebuilt(self, settings: AccountSettings) -> _InForce:
        if settings.runs_users_strategy:  # reading results never runs a user's code
            return _InForce(settings.seed)
        name = settings_of(self.sleeve, settings.settings)["strategy"] if self.sleeve else settings.strategy
        try:
            if not issubclass(strategy_class(name), Ranking):  # building it would check its files for nothing
                return _InForce(settings.seed)
            whole = strategy_of(settings, self.workspace)
        except (PaperdeskError, OSError):  # a kept file is damaged, or cannot be rebuilt
            return _InForce(settings.seed)
        part = {part.name: part.strategy for part in parts_of(whole)}.get(self.sleeve)
        return _InForce(settings.seed, code_version(whole), part if isinstance(part, Ranking) else None)


def _scores_in(outputs: Floats | None) -> Floats | None:
    return None if outputs is None or np.isnan(outputs).all() else scores_in(outputs)
