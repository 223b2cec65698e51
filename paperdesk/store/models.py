"""The ledger's fits, and how well live accounts' forecasts have ranked returns."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from sqlite3 import Row
from typing import Any

from paperdesk.signals.model import SavedModel
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger


def add_model(ledger: Ledger, model: SavedModel) -> None:
    """Call it inside a transaction."""
    as_json = {"settings": json.dumps(model.settings, default=str), "details": json.dumps(model.details)}
    dates = {name: str(getattr(model, name)) for name in ("cutoff", "train_start", "train_end")}
    insert(ledger, "models", asdict(model) | as_json | dates, "ON CONFLICT DO NOTHING")


class SkillRows:
    """The rows of one model of an account. This is plain SQL, since `status` starts without SQLModel."""

    def __init__(self, ledger: Ledger, account_id: int, sleeve: str = "") -> None:
        self._ledger, self._key = ledger, {"account_id": account_id, "sleeve": sleeve}
        self.sleeve = sleeve

    def forecasts(self, most: int) -> list[dict[str, Any]]:
        """The latest, oldest first."""
        return [dict(row) for row in reversed(self._latest("live_forecasts", most))]

    def skill(self) -> dict[str, Any] | None:
        """As of the last booked day."""
        return next(map(dict, self._latest("model_skill", 1)), None)

    def save_forecast(self, row: Mapping[str, Any]) -> None:
        """Add it, or replace its scores by their rank correlation."""
        update = "SET scores = excluded.scores, rank_correlation = excluded.rank_correlation"
        insert(self._ledger, "live_forecasts", {**row, **self._key}, f"ON CONFLICT DO UPDATE {update}")

    def save_skill(self, day: date, skill: Mapping[str, Any]) -> None:
        insert(self._ledger, "model_skill", {**self._key, "date": str(day), **skill})

    def _latest(self, table: str, most: int) -> list[Row]:
        sql = f"SELECT * FROM {table} WHERE account_id = :account_id AND sleeve = :sleeve ORDER BY date DESC"
        return self._ledger.execute(f"{sql} LIMIT {most}", self._key).fetchall()
