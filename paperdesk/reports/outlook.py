"""What a live account will do next: its orders, its stops and its next decision.

The ledger's open orders are not the answer by themselves. A halt or a close takes effect on the next day
booked, and an account that has ended never books another.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np

from paperdesk.accounting.records import Stops
from paperdesk.accounting.resting_orders import stop_levels
from paperdesk.arrays import Bools, Days
from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.engine.records import Change
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import PaperdeskError
from paperdesk.market.calendar import closes_period, sessions_after
from paperdesk.market.tables import About
from paperdesk.reports.data_cache import require_data
from paperdesk.scheduler.changes import changes_by, settings_after
from paperdesk.store.accounts import RUNNING, AccountRecord
from paperdesk.store.changes import changes_of
from paperdesk.store.copies import texts_in
from paperdesk.store.file_versions import is_edited
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries import day
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.store.sleeves import sleeve_names
from paperdesk.strategies.blend import settings_of
from paperdesk.workspace import Workspace

# A ticket in any other status has ended at the broker.
_AT_BROKER = {"planned": "not sent yet", "sending": "being sent", "open": "sent"}


class ComingOrder(NamedTuple):
    """`value` is at the last close, and NaN where the data set cannot give one."""

    symbol: str
    side: str
    quantity: float
    value: float
    type: str
    limit: float = nan
    at_broker: str | None = None


class RestingStop(NamedTuple):
    """`distance` is from the last close to the level, as a fraction of that close."""

    symbol: str
    side: str
    quantity: float
    value: float
    type: str
    level: float
    close: float
    distance: float


@dataclass(frozen=True)
class Outlook:
    rows: AccountRows  # of its last day
    workspace: Workspace
    about: About | None  # of its data set, unless that cannot be read

    @cached_property
    def session(self) -> date | None:
        """The day on which its orders trade."""
        return self._coming[int(self._closes_late)].item() if len(self._coming) else None

    @cached_property
    def stopped(self) -> str | None:
        """Why nothing will trade, if so."""
        account = self.rows.account
        if account.status not in RUNNING:
            return account.status
        # A loss limit halts an account that still sells what it holds, until a person halts it too.
        sells = account.state.flattening and not self._is_interrupted
        return "halted" if account.status == "halted" and not sells else None

    @cached_property
    def orders(self) -> list[ComingOrder]:
        """The largest first."""
        if self.stopped:
            return []
        account, held = self.rows.account, day.positions(self.rows)
        if not self._is_interrupted:
            waiting = self._working_tickets() if is_outside(account.broker) else day.open_orders(self.rows)
        elif account.status == "closing":
            waiting = self._closing_orders(held)
        else:
            return []
        prices = {one["security"]: one["price"] for one in held}
        prices |= self._closes([one["security"] for one in waiting if one["security"] not in prices])
        types = {
            "trade": "market, at the open" if account.fill == "next-open" else "market, at the close",
            "close": "market, at the close",
            "later": "market, sent after the next close",
            "limit": "limit",
        }
        orders = [
            ComingOrder(
                one["symbol"],
                "buy" if one["quantity"] > 0 else "sell",
                abs(one["quantity"]),
                abs(one["quantity"]) * prices.get(one["security"], nan),
                types.get(one["kind"], "market, the rest of a stop"),
                one["level"] if one["kind"] == "limit" else nan,
                _AT_BROKER.get(one.get("status", "")),
            )
            for one in waiting
        ]
        return sorted(orders, key=lambda order: -order.value if order.value > 0 else 0)

    @cached_property
    def ended_tickets(self) -> list[Row]:
        """What an outside broker has filled or refused since the last close. The next close books it."""
        return [ticket for ticket in self._tickets if ticket["status"] not in _AT_BROKER]

    @cached_property
    def stops(self) -> list[RestingStop]:
        """Of the holdings at the last close, the nearest first. A halted account sets none off."""
        if self.stopped or self.rows.account.status == "halted":
            return []
        defaults = self._settings.stops()
        if not (held := day.stop_terms(self.rows, any(defaults))):
            return []
        shares, closes, cost, best, *given = np.array(
            [
                [one[key] for key in ("quantity", "price", "cost", "best_close", *Stops._fields)]
                for one in held
            ],
            float,
        ).T
        fractions = np.where(np.isnan(given), np.array(defaults, float)[:, None], given)
        fractions[np.isinf(fractions)] = nan
        side = np.sign(shares)
        stop, trails, profit = stop_levels(side, cost, side * np.fmax(side * best, side * closes), fractions)
        stops = [
            RestingStop(
                one["symbol"],
                "sell" if one["quantity"] > 0 else "buy",
                abs(one["quantity"]),
                abs(one["quantity"]) * one["price"],
                kind,
                level,
                one["price"],
                abs(level / one["price"] - 1),
            )
            for one, lower, trailing, upper in zip(held, stop.tolist(), trails, profit.tolist(), strict=True)
            for kind, level in (("trailing stop" if trailing else "stop loss", lower), ("take profit", upper))
            if level > 0 and one["price"]
        ]
        return sorted(stops, key=lambda stop: stop.distance)

    @cached_property
    def cash_flow(self) -> float:
        """What has been asked for and not yet paid in, or out if it is negative."""
        state = self.rows.account.state  # a new object each time
        for change in self._changes:
            if not change.applied_on:
                state.take(change)
        return state.asked - state.withdrawing

    def next_decision(self, sleeve: str = "") -> str:
        """The close at which the account, or that sleeve, next decides; or why none will."""
        account, settings = self.rows.account, self._settings
        if account.status != "active":
            return f"none: {account.status}"
        if self.about is None:
            return "unknown: no data"
        is_due = self._is_due(sleeve, self.about)
        is_due[0] |= self._owes_decision(sleeve)
        if not is_due.any() or (settings.end and self._coming[is_due][0].item() > settings.end):
            return f"none: ends on {settings.end}"
        if not is_due[0] and self._has_edited_file(sleeve):  # only the run reads the file's rows
            return f"{self._coming[is_due][0]}, or {self._coming[0]} if its edited file has a late row"
        return str(self._coming[is_due][0])

    def _is_due(self, sleeve: str, about: About) -> Bools:
        """For each coming day, under the settings that will hold on it. A changed share acts at once."""
        account, coming = self.rows.account, self._coming
        names = [sleeve] if sleeve else sleeve_names(account)

        def on_schedule(settings: dict[str, Any]) -> Bools:
            schedules = [_of_sleeve(name, settings)["schedule"] for name in names]
            if not sleeve and account.strategy == "blend" and settings["shares"] != "fixed":
                schedules.append(settings["schedule"])  # on which it divides its capital anew
            return np.asarray(np.any([closes_period(coming, one, about) for one in schedules], axis=0))

        def shares(settings: dict[str, Any]) -> list[float | None]:
            return [settings_of(name, settings).get("share") for name in names if name]

        changes = changes_of(self.rows.ledger, account)
        settings = settings_after(account, [change for change in changes if change.applied_on]).settings
        is_due, first = on_schedule(settings), coming[0].item()
        for start in sorted({max(one.start or first, first) for one in changes if not one.applied_on}):
            changed = settings_after(account, changes_by(self.rows.ledger, account, start)).settings
            row = int(coming.searchsorted(np.datetime64(start)))
            is_due[row:] = on_schedule(changed)[row:]
            is_due[row : row + 1] |= shares(changed) != shares(settings)
            settings = changed
        return is_due

    def _owes_decision(self, sleeve: str) -> bool:
        account = self.rows.account
        names = [sleeve] if sleeve else sleeve_names(account)
        return (
            account.state.owed_since is not None
            or (self._settings.decide_now and not account.last_day)
            or (self._is_interrupted and bool(day.open_orders(self.rows)))
            or any(day.owes_decision(self.rows, name) for name in names if name)
        )

    def _has_edited_file(self, sleeve: str) -> bool:
        """Of those that it is fed. An edit to its code counts only after `account update`."""
        copies = self._settings.copies
        for text in texts_in(_of_sleeve(sleeve, self._settings.settings)):
            with suppress(OSError):  # the account goes on with its copy
                if text in copies and not text.endswith(".py") and is_edited(text, copies[text]):
                    return True
        return False

    @cached_property
    def _coming(self) -> Days:
        account = self.rows.account
        booked = account.last_day or account.start - timedelta(1)
        return sessions_after(booked, self.about) if self.about else np.array([], "M8[D]")

    @cached_property
    def _changes(self) -> list[Change]:
        next_day = self._coming[0].item() if len(self._coming) else date.min
        return changes_by(self.rows.ledger, self.rows.account, next_day)

    @cached_property
    def _settings(self) -> AccountSettings:
        return settings_after(self.rows.account, self._changes)

    @cached_property
    def _is_interrupted(self) -> bool:
        """Whether a halt or a close will cancel the open orders. `resume` does not bring them back."""
        return any(change.kind in ("halt", "close") and not change.applied_on for change in self._changes)

    @property
    def _closes_late(self) -> bool:
        """An outside broker gets the closing orders only once the next close is booked."""
        account = self.rows.account
        return account.status == "closing" and is_outside(account.broker) and self._is_interrupted

    @cached_property
    def _tickets(self) -> list[Row]:
        account = self.rows.account
        return day.open_tickets(self.rows) if is_outside(account.broker) else []

    def _working_tickets(self) -> list[Row]:
        working = [ticket for ticket in self._tickets if ticket["status"] in _AT_BROKER]
        return [ticket | {"quantity": ticket["quantity"] - ticket["filled"]} for ticket in working]

    def _closing_orders(self, held: list[Row]) -> list[Row]:
        """At an outside broker they also undo what has filled since the last close."""
        kind = "later" if self._closes_late else "trade"
        orders: dict[str, Row] = {}
        for one in [*held, *(ticket | {"quantity": ticket["filled"]} for ticket in self._tickets)]:
            blank = {"security": one["security"], "symbol": one["symbol"], "quantity": 0.0, "kind": kind}
            orders.setdefault(one["security"], blank)["quantity"] -= one["quantity"]
        return [order for order in orders.values() if order["quantity"]]

    def _closes(self, securities: list[str]) -> dict[str, float]:
        """Of what is not held, for which the ledger has no price."""
        account = self.rows.account
        if securities and account.last_day:
            with suppress(PaperdeskError):  # damaged data must not hide the page that reports it
                market = require_data(self.workspace, account).market
                closes, columns = market.close[market.row(account.last_day)], market.column_of
                return {one: float(closes[columns[one]]) for one in securities if one in columns}
        return {}


def _of_sleeve(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """An ordinary account's sleeve has the empty name, and all the strategy's settings."""
    return settings_of(name, settings) if name else settings


def outlooks(ledger: Ledger, accounts: Iterable[AccountRecord], workspace: Workspace) -> Iterator[Outlook]:
    """Each data set's manifest is read once."""
    known: dict[str, About | None] = {}
    for account in accounts:
        if (data := account.data) not in known:
            try:
                known[data] = DataSet(workspace, data).version().about
            except PaperdeskError:
                known[data] = None
        last = account.last_day or date.min
        yield Outlook(AccountRows(ledger, account, last, last), workspace, known[data])
