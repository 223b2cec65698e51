"""Why a symbol was or was not traded on a day: the trail from a fill back to its decision and its score."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

import numpy as np
import pandas as pd

from paperdesk.accounting.records import DECIDED_KINDS, TERMS, Stops
from paperdesk.dates import day_number
from paperdesk.errors import unknown_name
from paperdesk.market.calendar import Schedule
from paperdesk.market.symbols import canonical
from paperdesk.reports.caveats import caveat_fields
from paperdesk.reports.display import field_text
from paperdesk.reports.scores import Scores
from paperdesk.reports.settings import settings_on
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.store.queries.trail import TrailRows, security_on
from paperdesk.store.sleeves import sleeve_names
from paperdesk.strategies.blend import settings_of
from paperdesk.workspace import Workspace

_WEIGHT_STEPS = {"leg_weight": "in its leg", "neutral_weight": "once neutral", "scaled_weight": "once scaled"}
# The columns of a trail, by step, from the fill back to the code.
STEPS = {
    "Fill": ["filled", "price", "fee"],
    "Holding": ["position", "events"],
    "Order": [
        "order_id",
        "order_date",
        "order_quantity",
        "order_kind",
        "order_level",
        "order_status",
        "order_reason",
    ],
    "Target": ["decision_date", "equity", "target_weight", "target_shares", "keep", "adjustments"],
    "Terms": [*TERMS],
    "Construction": ["rule", *_WEIGHT_STEPS, "expected_return", "held_weight"],
    "Score": ["score", "rank", "ranked", "score_source", "in_universe", "has_bar"],
    "Model": ["model", "model_hash", "train_start", "train_end"],
    "Versions": ["data", "data_version", "code_version", "security"],
}
_COLUMNS = ["account", "symbol", "date", "answer", "warning", *chain(*STEPS.values()), "construction"]
_FROM_DECISION = ("equity", "construction", *STEPS["Model"], "data_version", "code_version")
_STOPS = {"stop_loss": "stop-loss", "take_profit": "take-profit", "trailing_stop": "trailing stop"}
_FROM_TARGET = (*TERMS, "score", "rule", *_WEIGHT_STEPS, "expected_return", "held_weight")


def explain(rows: AccountRows, workspace: Workspace, symbol: str, day: date) -> pd.DataFrame:
    """One row for each order that was placed, waiting or ended that day, and each decision that made none."""
    record, scores, that_day = rows.account, Scores(workspace, rows), rows.on(str(day))
    ledger = TrailRows(rows, security_named(rows, scores, symbol, day))
    question = {
        "account": record.name,
        "symbol": canonical(symbol),
        "security": ledger.security,
        "date": str(day),
        "warning": caveat_fields(rows.on(str(day)))["warning"],
        "position": ledger.position(that_day.last_day()),
        "events": "; ".join(map(_event_text, ledger.events(str(day)))) or None,
        "data": record.data,
    }
    trails = _Day(that_day, ledger, scores, str(day)).trails()
    return pd.DataFrame([dict.fromkeys(_COLUMNS) | question | trail for trail in trails], dtype=object)


def security_named(rows: AccountRows, scores: Scores, symbol: str, day: date) -> str:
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
            answer = f"No trade: this is not one of the account's trading days. It has run {span}."
            return [{"answer": answer}]
        trails = [self._of_order(order) for order in self.ledger.orders(self.day)]
        # Unless orders fill at once, a trade on this day would have come from the day before.
        eve = None if account.fill == "same-close" else self.rows.day_before()
        ordered = {trail.get("decision_date") for trail in trails}
        for day in (eve, self.day):
            if day and day not in ordered and (trail := self._decision(day)):
                trails.append(trail | {"answer": _no_order_text(trail)})
        trails.sort(key=lambda trail: (not trail.get("filled"), trail.get("decision_date") or ""))
        stopped = self.ledger.interruption(self.day)
        if stopped and not any(trail.get("order_date") == self.day for trail in trails):
            trails.append({"answer": f"No decision was made on {self.day}. {stopped}"})
        return trails or [self._undecided()]

    def _of_order(self, order: Row) -> Row:
        first = order
        while earlier := self.ledger.replaced_by_split(first):
            first = earlier
        trail = self._decision(first["date"]) if order["kind"] in DECIDED_KINDS else {}
        trail |= {column: order[column.removeprefix("order_")] for column in STEPS["Order"]}
        trail |= self.ledger.filled(order["id"], self.day)
        adjustments = [trail.get("adjustments"), None if first is order else first["reason"]]
        if order["status"] in ("shrunk", "rejected"):
            adjustments.append(order["reason"])
        trail["adjustments"] = "; ".join(filter(None, adjustments)) or None
        if "decision_date" in trail:
            origin: str | None = f"The decision of {first['date']}: {_target_text(trail)}"
        elif order["kind"] in _STOPS:
            name, level = _STOPS[order["kind"]], order["level"]
            origin = f"The price reached the holding's {name} level, {level:,.4f}, by {first['date']}."
        elif order["kind"] == "trade":  # a cash flow, a halt or a closing trades without one
            moved = self.rows.on(first["date"]).incidents().query("kind == 'cash_flow'")["message"]
            origin = " ".join(filter(None, [self.ledger.interruption(first["date"]), *moved]))
        else:
            origin = None
        text = _order_text(order, trail, self.day, self.ledger.waiting_interruption())
        return trail | {"answer": f"{text} {origin or ''}".rstrip()}

    def _decision(self, day: str) -> Row:
        if (decision := self.ledger.decision(day)) is None:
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
            **{key: target[key] for key in _FROM_TARGET if target.get(key) is not None},
            **({"sleeves": text} if not self.ledger.sleeve and (text := self._of_sleeves(day)) else {}),
        }

    def _of_sleeves(self, day: str) -> str:
        """What each sleeve of a blend added to that day's netted target."""
        return " ".join(
            filter(None, (self._of_sleeve(name, day) for name in sleeve_names(self.rows.account) if name))
        )

    def _of_sleeve(self, name: str, day: str) -> str | None:
        ledger, scores = replace(self.ledger, sleeve=name), replace(self.scores, sleeve=name)
        if (state := ledger.sleeve_day(day)) is None:
            return None
        held = f"Sleeve {name!r} could not decide. {state['held']} " if state["held"] else ""
        if scaled := settings_of(name, settings_on(self.rows, day)["settings"])["scales"]:
            factor = 1 if state["exposure"] is None else max(state["exposure"], 0)
            return f"{held}Overlay {name!r} scaled {' and '.join(scaled)} by {factor:.4g}."
        if state["decided_on"] == day:
            trail = replace(self, ledger=ledger, scores=scores)._decision(day)
            model = f" and model {trail['model_hash']}" if trail["model_hash"] else ""
            return (
                f"Sleeve {name!r}, with {state['scale']:.2%} of equity{model}, chose: {_target_text(trail)}"
            )
        if state["shares"]:
            stood = f"stood at {_shares(state['shares'])}, and last decided on {state['decided_on']}"
            hold = self._hold(name, state["decided_on"]) if day == self.day else None
            return f"{held}Sleeve {name!r} {stood}." + (f" Since then, {hold}." if hold else "")
        return held.strip()

    def _undecided(self) -> Row:
        account, latest = self.rows.account, self.rows.last_decision_day()
        if holds := "; ".join(filter(None, (self._hold(name, latest) for name in sleeve_names(account)))):
            answer = f"No trade: {holds}."
        elif account.strategy == "blend":
            answer = "No trade: no sleeve made a decision for this day."
        else:
            schedule = settings_on(self.rows, self.day)["settings"]["schedule"]
            answer = f"No trade: the strategy, whose schedule is {schedule}, was not due to decide that day."
        if latest is None:
            return {"answer": f"{answer} It had set no targets yet, as when it has too little history."}
        trail = self._decision(latest)
        return trail | {"answer": f"{answer} It last set targets on {latest}: {_target_text(trail)}"}

    def _hold(self, sleeve: str, decided: str | None) -> str | None:
        """Where it has been asked since its last decision, and so gave no targets."""
        options = settings_on(self.rows, self.day)
        strategy, settings, who = options["strategy"], options["settings"], "the strategy"
        if sleeve:
            settings, who = settings_of(sleeve, settings), f"sleeve {sleeve!r}"
            strategy, state = settings["strategy"], replace(self.ledger, sleeve=sleeve).sleeve_day(self.day)
            if state is None or state["held"] or settings.get("share") == 0:
                return None
        if (due := self._last_due(settings["schedule"])) is None:
            return f"{who}, whose schedule is {settings['schedule']}, set no targets that day"
        if due <= (decided or "") or due < str(self.rows.account.start):
            return None
        if due == self.day:
            when = f"on {due}"
        elif self.ledger.interruption(due):
            when = f"once its decision of {due}, which was put off, could be made"
        else:
            when = f"on {due}, when it was last due to decide"
        band = settings["band"] if strategy == "fixed" and decided else 0
        return (
            f"{who} chose to hold {when}"
            + f", since every weight was within its band of {band:.2%}" * bool(band)
        )

    def _last_due(self, schedule: Schedule) -> str | None:
        """The schedule's last day so far; empty before its first, and None if the data set is gone."""
        if schedule == "daily":
            return self.day
        if (market := self.scores.market()) is None:
            return None
        due = market.iso_dates[market.decision_days(schedule)]
        return str(max(due[due <= self.day], default=""))


def _order_text(order: Row, trail: Row, day: str, interruption: str | None) -> str:
    reason = f": {order['reason']}" if order["reason"] else ""
    closed = order["closed_on"]
    if closed:
        ended = f"was {order['status']} on {closed}{reason}"
    elif interruption:
        ended = f"is due to be cancelled, because you asked to {interruption} the account"
    else:
        ended = "is still open"
    if filled := trail["filled"]:
        done = f"{'Bought' if filled > 0 else 'Sold'} {_shares(abs(filled))} at {trail['price']:,.4f}"
        if filled == order["quantity"]:
            return f"{done}{reason}."
        return f"{done}, of an order for {_shares(abs(order['quantity']))} that {ended}."
    what = f"An order to {'buy' if order['quantity'] > 0 else 'sell'} {_shares(abs(order['quantity']))}"
    if order["kind"] == "limit":
        what += f" at a limit of {order['level']:,.4f}"
    if closed == day:
        return f"{what} {ended}."
    if order["date"] == day:
        return f"{what} was placed, and {ended}."
    return f"{what} waited without a fill, for want of a price or of volume, and {ended}."


def _target_text(trail: Row) -> str:
    """What the decision asked for, as the end of a sentence."""
    weight, shares = trail["target_weight"], trail["target_shares"]
    if trail["keep"]:
        target = f"keep the {_shares(shares)} as they are"
    elif not weight:
        target = "a weight of 0%, or no position"
    elif shares is None:
        target = f"a weight of {weight:.2%}, but there was no price to size it with"
    elif not shares:
        target = f"a weight of {weight:.4%}, which rounds to no shares at an equity of {trail['equity']:,.2f}"
    else:
        target = f"a weight of {weight:.2%}, or {_shares(shares)}"
    sleeves = f" {trail['sleeves']}" if "sleeves" in trail else ""
    if "limit_price" in trail:
        target += f", at a limit of {trail['limit_price']:,.4f}"
    if "at_close" in trail:
        target += ", for the close"
    for stop in filter(trail.__contains__, Stops._fields):
        size = f"a {_STOPS[stop]} of {trail[stop]:.2%}" if np.isfinite(trail[stop]) else f"no {_STOPS[stop]}"
        target += f", with {size}"
    return f"{target}.{_score_text(trail)}{_construction_text(trail)}{sleeves}"


def _no_order_text(trail: Row) -> str:
    met = " The holding already met that target." if trail["target_shares"] and not trail["keep"] else ""
    return (
        f"No order came from the decision of {trail['decision_date']}. It chose: {_target_text(trail)}{met}"
    )


def _score_text(trail: Row) -> str:
    if "rank" in trail:
        return f" Its score of {trail['score']:.4g} ranked {trail['rank']} of {trail['ranked']}, best first."
    if "score" in trail and "ranked" not in trail:
        return f" Its score was {trail['score']:.4g}."
    if trail.get("has_bar") is False:
        return " It had no price that day."
    if trail.get("in_universe") is False:
        return " It was not a member of the universe."
    return " The strategy gave it no score." if "ranked" in trail else ""


def _construction_text(trail: Row) -> str:
    """What was done to the whole book, and then to this stock."""
    if not trail["construction"]:
        return ""
    steps = [f"{trail[key]:z.2%} {when}" for key, when in _WEIGHT_STEPS.items() if key in trail]
    sentences = [trail["construction"]]
    if steps:
        sentences.append(f"Its weight was {', then '.join(steps)}.")
    if "expected_return" in trail:
        sentences.append(f"Its expected return was {trail['expected_return'] * 1e4:z.1f} bps.")
    if trail.get("held_weight"):
        sentences.append(f"The account held {trail['held_weight']:z.2%}.")
    if "rule" in trail:
        sentences.append(f"{trail['rule']}.")
    return " " + " ".join(sentences)


def _shares(count: float) -> str:
    return field_text("quantity", count) + (" share" if abs(count) == 1 else " shares")


def _event_text(event: Row) -> str:
    return f"{event['kind']} ({event['note']}): {_shares(event['quantity'])}, {event['cash']:,.2f} in cash"
