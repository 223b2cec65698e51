"""The trail from a fill back to its decision, or the reason why there was none."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from paperdesk.errors import unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.reports.display import field_text
from paperdesk.reports.performance import warnings_about
from paperdesk.reports.settings import settings_on
from paperdesk.reports.why.scores import Scores
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.trail import Row, TrailRows, security_on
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
_COLUMNS = [
    "account",
    "symbol",
    "date",
    "answer",
    "warning",
    *(own for step in STEPS.values() for own in step),
]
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
        "warning": " ".join(warnings_about(record)) or None,
        "position": ledger.position(that_day.last_day()),
        "events": "; ".join(map(_booking, ledger.events(str(day)))) or None,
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
    if market and (column := market.column(ticker, int(np.datetime64(day, "D").astype(int)))) is not None:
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
                trails.append(trail | {"answer": f"No order came from the decision of {day}. {_idle(trail)}"})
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
            origin: str | None = f"The decision of {first['date']}: {_wanted(trail)}"
        else:  # a halt or a closing sells without one
            origin = self.ledger.interruption(first["date"]) if order["kind"] == "trade" else None
        return trail | {"answer": f"{_outcome(order, trail, self.day)} {origin or ''}".rstrip()}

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
            "adjustments": " ".join(self.ledger.incidents(day)) or None,
            **{key: decision[key] for key in _FROM_DECISION},
            **(self.scores.about(self.ledger.security, decision) if needs_data else {}),
        }

    def _undecided(self) -> Row:
        schedule = settings_on(self.rows, self.day)["settings"]["schedule"]
        answer = f"No trade: the strategy, whose schedule is {schedule}, made no decision for this day."
        latest = self.ledger.latest_decision_day(self.day)
        if latest is None:
            return {"answer": f"{answer} It had made none yet."}
        trail = self._decision(latest)
        return trail | {"answer": f"{answer} Its last was on {latest}: {_wanted(trail)}"}


def _outcome(order: Row, trail: Row, day: str) -> str:
    reason = f": {order['reason']}" if order["reason"] else ""
    ended = (
        f"was {order['status']} on {order['closed_on']}{reason}" if order["closed_on"] else "is still open"
    )
    if filled := trail["filled"]:
        done = f"{'Bought' if filled > 0 else 'Sold'} {_shares(abs(filled))} at {trail['price']:,.4f}"
        if filled == order["quantity"]:
            return f"{done}{reason}."
        return f"{done}, of an order for {_shares(abs(order['quantity']))} that {ended}."
    what = f"An order to {'buy' if order['quantity'] > 0 else 'sell'} {_shares(abs(order['quantity']))}"
    if order["closed_on"] == day:
        return f"{what} {ended}."
    if order["date"] == day:
        return f"{what} was placed, and {ended}."
    return f"{what} waited without a fill, for want of a price or of volume, and {ended}."


def _wanted(trail: Row) -> str:
    """What the decision asked for, as the end of a sentence."""
    weight, shares = trail["target_weight"], trail["target_shares"]
    if trail["keep"]:
        wish = f"keep the {_shares(shares)} as they are"
    elif not weight:
        wish = "no weight, so a target of no shares"
    elif shares is None:
        wish = f"a weight of {weight:.2%}, but there was no price to size it with"
    elif not shares:
        wish = f"a weight of {weight:.4%}, which rounds to no shares at an equity of {trail['equity']:,.2f}"
    else:
        wish = f"a weight of {weight:.2%}, or {_shares(shares)}"
    return f"{wish}.{_standing(trail)}"


def _idle(trail: Row) -> str:
    met = " The holding already met that target." if trail["target_shares"] and not trail["keep"] else ""
    return f"It chose: {_wanted(trail)}{met}"


def _standing(trail: Row) -> str:
    if "rank" in trail:
        return f" Its score of {trail['score']:.4g} ranked {trail['rank']} of {trail['ranked']}, best first."
    if trail.get("has_bar") is False:
        return " It had no price that day."
    if trail.get("in_universe") is False:
        return " It was not a member of the universe."
    return " The strategy gave it no score." if "ranked" in trail else ""


def _shares(count: float) -> str:
    return field_text("quantity", count) + (" share" if abs(count) == 1 else " shares")


def _booking(event: Row) -> str:
    return f"{event['kind']} ({event['note']}): {_shares(event['quantity'])}, {event['cash']:,.2f} in cash"
