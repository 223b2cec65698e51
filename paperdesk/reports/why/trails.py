"""The trail from a fill back to its decision, or the reason why there was none."""

from dataclasses import dataclass
from datetime import date
from itertools import chain

import pandas as pd

from paperdesk.dates import day_number
from paperdesk.errors import unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.reports.caveats import caveat_fields
from paperdesk.reports.settings import settings_on
from paperdesk.reports.why import wording
from paperdesk.reports.why.scores import Scores
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.store.queries.trail import TrailRows, security_on
from paperdesk.workspace import Workspace

# The columns of a trail, by step, from the fill back to the code.
STEPS = {
    "Fill": ["filled", "price", "fee", "position", "events"],
    "Order": ["order_id", "order_date", "order_quantity", "order_kind", "order_status", "order_reason"],
    "Target": ["decision_date", "equity", "target_weight", "target_shares", "keep", "adjustments"],
    "Score": ["score", "rank", "ranked", "score_source", "in_universe", "has_bar"],
    "Model": ["model", "model_hash", "train_start", "train_end"],
    "Versions": ["data", "data_version", "code_version", "security"],
}
_COLUMNS = ["account", "symbol", "date", "answer", "warning", *chain(*STEPS.values())]
_FROM_DECISION = ("equity", "model", "model_hash", "train_start", "train_end", "data_version", "code_version")


def explain(rows: AccountRows, workspace: Workspace, symbol: str, day: date) -> pd.DataFrame:
    """One row for each order that was placed, waiting or ended that day, and each decision that made none."""
    record, scores, that_day = rows.account, Scores(workspace, rows), rows.on(str(day))
    ledger = TrailRows(rows, _security(rows, scores, symbol, day))
    question = {
        "account": record.name,
        "symbol": canonical(symbol),
        "security": ledger.security,
        "date": str(day),
        "warning": caveat_fields(record)["warning"],
        "position": ledger.position(that_day.last_day()),
        "events": "; ".join(map(wording.booking, ledger.events(str(day)))) or None,
        "data": record.data,
    }
    trails = _Day(that_day, ledger, scores, str(day)).trails()
    return pd.DataFrame([dict.fromkeys(_COLUMNS) | question | trail for trail in trails], dtype=object)


def _security(rows: AccountRows, scores: Scores, symbol: str, day: date) -> str:
    """What the ticker meant on that day; failing that, what it has ever meant."""
    ticker, securities = canonical(symbol), rows.securities()
    if active := security_on(rows, ticker, str(day)):
        return active
    market = scores.market()
    if market and (column := market.column(ticker, day_number(day))) is not None:
        return str(market.securities[column])
    known = dict(zip(securities["symbol"], securities.index, strict=True)) | {s: s for s in securities.index}
    if market:
        known = dict(zip(market.tickers(-1), market.securities, strict=True)) | known
    for spelling in (ticker, symbol):
        if spelling in known:
            return str(known[spelling])
    raise unknown_name(f"symbol, in {rows.account.name!r} or its data,", symbol, known)


@dataclass(frozen=True)
class _Day:
    rows: AccountRows
    ledger: TrailRows
    scores: Scores
    day: str

    def trails(self) -> list[Row]:
        account = self.rows.account
        if self.rows.last_day() != self.day:
            span = f"from {account.start} to {account.last_day}" if account.last_day else "no day yet"
            return [
                {"answer": f"No trade: this is not one of the account's trading days. It has run {span}."}
            ]
        trails = [self._of_order(order) for order in self.ledger.orders(self.day)]
        # Unless orders fill at once, a trade on this day would have come from the day before.
        eve = None if account.fill == "same-close" else self.rows.day_before()
        ordered = {trail.get("decision_date") for trail in trails}
        for day in (eve, self.day):
            if day and day not in ordered and (trail := self._decision(day)):
                trails.append(trail | {"answer": wording.idle(trail)})
        trails.sort(key=lambda trail: (not trail.get("filled"), trail.get("decision_date") or ""))
        stopped = self.ledger.interruption(self.day)
        if stopped and not any(trail.get("order_date") == self.day for trail in trails):
            trails.append({"answer": f"No decision was made on {self.day}. {stopped}"})
        return trails or [self._undecided()]

    def _of_order(self, order: Row) -> Row:
        first = order
        while earlier := self.ledger.replaced_by_split(first):
            first = earlier
        trail = self._decision(first["date"]) if order["kind"] == "trade" else {}
        trail |= {
            f"order_{key}": order[key] for key in ("id", "date", "quantity", "kind", "status", "reason")
        }
        trail |= self.ledger.filled(order["id"], self.day)
        adjustments = [trail.get("adjustments"), None if first is order else first["reason"]]
        if order["status"] in ("shrunk", "rejected"):
            adjustments.append(order["reason"])
        trail["adjustments"] = "; ".join(filter(None, adjustments)) or None
        if "decision_date" in trail:
            origin: str | None = f"The decision of {first['date']}: {wording.wanted(trail)}"
        else:  # a halt or a closing sells without one
            origin = self.ledger.interruption(first["date"]) if order["kind"] == "trade" else None
        return trail | {"answer": f"{wording.outcome(order, trail, self.day)} {origin or ''}".rstrip()}

    def _decision(self, day: str) -> Row:
        decision = self.ledger.decision(day)
        if decision is None:
            return {}
        target = self.ledger.target(day) or {"weight": 0.0, "shares": 0.0}
        # Loading the data set takes longer than all the rest, so only where it has something to add.
        needs_data = self.scores.exist_for(decision) or not target["shares"]
        return {
            "decision_date": day,
            "target_weight": target["weight"],
            "target_shares": target["shares"],
            "keep": target["weight"] is None,
            "adjustments": " ".join(self.rows.on(day).incidents()["message"]) or None,
            **{key: decision[key] for key in _FROM_DECISION},
            **(self.scores.about(self.ledger.security, decision) if needs_data else {}),
        }

    def _undecided(self) -> Row:
        schedule = settings_on(self.rows, self.day)["settings"]["schedule"]
        answer = f"No trade: the strategy, whose schedule is {schedule}, made no decision for this day."
        latest = self.rows.last_decision_day()
        if latest is None:
            return {"answer": f"{answer} It had made none yet."}
        trail = self._decision(latest)
        return trail | {"answer": f"{answer} Its last was on {latest}: {wording.wanted(trail)}"}
