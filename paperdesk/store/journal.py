"""Writing processed days to the ledger."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from paperdesk.accounting.records import TERMS, Activity, Booking, DayResult, Fills, Kind, Outcome, Positions
from paperdesk.arrays import Array, Ints, Texts
from paperdesk.engine.incidents import Incident
from paperdesk.engine.records import Journal, SizedTargets, SleeveDay
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord, set_status
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger
from paperdesk.store.models import add_model
from paperdesk.store.sleeves import SLEEVE_AMOUNTS
from paperdesk.store.totals import target_totals, write_totals
from paperdesk.strategies.base import Trail

_BATCHES_AT_ONCE = 1000  # so that writing a long replay needs little more memory than the replay
_NONE_PLACED = np.array([-1])


def write_journal(ledger: Ledger, account: AccountRecord, journal: Journal) -> None:
    """Append the journal's days. Call it inside a transaction, with the account as it was before them."""
    market, activity = journal.market, journal.activity
    last_day, state = str(market.date(activity.days[-1].row)), json.dumps(asdict(journal.state))
    moved = ledger.execute(
        "UPDATE accounts SET last_day = ?, standing = ? WHERE id = ? AND last_day IS ?",
        [last_day, state, account.id, account.last_day and str(account.last_day)],
    )
    if not moved.rowcount:
        raise PaperdeskError(f"Another process changed account {account.name!r}, so nothing was written.")
    if journal.liquidated:
        set_status(ledger, account, "liquidated", journal.liquidated)
    writer = _Writer(ledger, account.id, journal)
    writer.decisions(journal.decisions)
    outcomes, placed = activity.outcomes, _NONE_PLACED
    if account.kind == "backtest" and not account.last_day:  # a live account's orders are referred to later
        outcomes, placed = _without_plain_orders(market, activity)
    for write, batches in (
        (writer.targets, journal.decisions),
        (writer.orders, outcomes),
        (partial(writer.fills, placed=placed), activity.fills),
        (writer.positions, activity.positions),
    ):
        for start in range(0, len(batches), _BATCHES_AT_ONCE):
            write(batches[start : start + _BATCHES_AT_ONCE])  # type: ignore[arg-type]
    writer.events(activity.bookings)
    writer.days(activity.days)
    for name, sleeve in journal.sleeves.items():
        of_sleeve = _Writer(ledger, account.id, journal, name)
        for start in range(0, len(sleeve.days), _BATCHES_AT_ONCE):
            of_sleeve.sleeve_days(sleeve.days[start : start + _BATCHES_AT_ONCE])
            if decisions := sleeve.decisions[start : start + _BATCHES_AT_ONCE]:
                of_sleeve.decisions(decisions)
                of_sleeve.targets(decisions)
    writer.securities(activity)
    write_incidents(ledger, account, market, journal.incidents)
    write_totals(ledger, account, journal)


def write_incidents(
    ledger: Ledger, account: AccountRecord, market: Market, incidents: list[Incident]
) -> None:
    if incidents:
        rows, kinds, messages, stopped, symbols, amounts = zip(*incidents, strict=True)
        lists = [json.dumps(names) if names else None for names in symbols]
        columns = {
            "kind": kinds,
            "message": messages,
            "stopped": stopped,
            "symbols": lists,
            "amount": amounts,
        }
        keys = {"account_id": account.id, "date": market.iso_dates[list(rows)]}
        insert(ledger, "incidents", keys | {name: np.array(row, object) for name, row in columns.items()})


def _without_plain_orders(market: Market, activity: Activity) -> tuple[list[Outcome], Ints]:
    """Leave out the plain trades that filled at one go, since their fills describe them in full.

    Also returns, by order id, the row on which each of those was placed, and -1 for any other order.
    """
    plain: list[Outcome] = []
    others: list[Outcome] = []
    for outcome in activity.outcomes:
        _, orders, status, reason = outcome
        is_plain = status == "filled" and not reason and orders.kind == "trade" and orders.kinds is None
        (plain if is_plain else others).append(outcome)
    if not plain:
        return others, _NONE_PLACED
    batches = [outcome.orders for outcome in plain]
    ids, rows, sizes = _joined(batches, "ids"), _joined(batches, "rows"), _sizes(batches)
    fill_counts = np.bincount(_joined(activity.fills, "order_ids"))
    whole = fill_counts[ids] == 1
    if not market.tickers_are_ids:  # an order keeps the ticker that it was placed under
        columns, filled_on = _joined(batches, "columns"), np.repeat([outcome.row for outcome in plain], sizes)
        whole &= market.tickers_at(rows, columns) == market.tickers_at(filled_on, columns)
    placed = np.full(len(fill_counts), -1)
    placed[ids] = np.where(whole, rows, -1)
    for number in np.unique(np.cumsum(sizes).searchsorted(np.flatnonzero(~whole), "right")):
        orders = batches[number]
        others.append(plain[number]._replace(orders=orders.take(placed[orders.ids] < 0)))
    return sorted(others, key=attrgetter("row")), placed


def _joined(batches: Sequence[Any], field: str) -> Array:
    return np.concatenate(list(map(attrgetter(field), batches)))


def _by_field(records: Sequence[NamedTuple]) -> dict[str, Array]:
    return dict(zip(records[0]._fields, map(np.array, zip(*records, strict=True)), strict=True))


def _sizes(batches: Sequence[Any]) -> list[int]:
    return [len(batch.columns) for batch in batches]


def _rows(batches: Sequence[Any]) -> Ints:
    return np.repeat([batch.row for batch in batches], _sizes(batches))


def _each(values: list[Any], sizes: list[int]) -> Array:
    """One value a batch, repeated for each of its entries."""
    return np.repeat(np.array(values, object), sizes)


class _Writer:
    """With a sleeve's name, it writes to the sleeves' tables."""

    def __init__(self, ledger: Ledger, account_id: int, journal: Journal, sleeve: str = "") -> None:
        self._ledger = ledger
        self._account_id = account_id
        self._prefix, self._sleeve = ("sleeve_", {"sleeve": sleeve}) if sleeve else ("", {})
        self._journal = journal
        self._market = journal.market
        self._dates: Texts = self._market.iso_dates
        self._fills = int(ledger.value("SELECT total(fills) FROM days WHERE account_id = ?", [account_id]))
        self._ranks = self._market.securities.argsort().argsort()

    def decisions(self, decisions: list[SizedTargets]) -> None:
        if not decisions:
            return
        for model in {d.model.hash: d.model for d in decisions if d.model}.values():
            add_model(self._ledger, model)
        self._insert(
            "decisions",
            date=self._dates[[d.row for d in decisions]],
            model_hash=np.array([d.model and d.model.hash for d in decisions], object),
            model_checksum=np.array([d.model and d.model.checksum for d in decisions], object),
            data_version=self._journal.versions.data,
            code_version=self._journal.versions.code,
            equity=np.array([d.equity for d in decisions]),
            on_margin=np.array([d.on_margin for d in decisions]),
            construction=np.array([d.targets.trail and d.targets.trail.summary for d in decisions], object),
            **({} if self._sleeve else target_totals(decisions, self._journal.activity.positions)),
        )

    def targets(self, decisions: list[SizedTargets]) -> None:
        parts = [(d.row, d.targets.columns, d.targets.weights, d.shares) for d in decisions]
        parts += [
            (d.row, d.targets.keep, d.kept_shares * np.nan, d.kept_shares)
            for d in decisions
            if d.targets.keep is not None and d.kept_shares is not None
        ]
        days, *fields = zip(*parts, strict=True)
        rows = np.repeat(days, list(map(len, fields[0])))
        columns, weights, shares = map(np.concatenate, fields)
        order = self._key_order(rows, columns)
        self._insert(
            "targets",
            date=self._dates[rows[order]],
            security=self._market.securities[columns[order]],
            weight=weights[order],
            shares=shares[order],
            **self._construction_steps(decisions, rows[order], columns[order]),
        )
        for d in decisions:
            if unlisted := d.targets.unlisted:
                self._insert(
                    "targets",
                    "ON CONFLICT DO NOTHING",  # a freed ticker can equal its old security's id
                    date=self._dates[d.row],
                    security=np.array(list(unlisted), object),
                    weight=np.array(list(unlisted.values())),
                )

    def _construction_steps(
        self, decisions: list[SizedTargets], rows: Ints, columns: Ints
    ) -> dict[str, Array]:
        """What construction noted of each target, and its terms. `rows` must rise."""
        steps: dict[str, Array] = {}
        trails = [(d.row, d.targets.trail) for d in decisions]
        for d in decisions:
            if (terms := d.targets.terms) and not self._sleeve:
                rising = terms.columns.argsort()
                table = dict(zip(TERMS, terms.table()[:, rising], strict=True))
                trails.append((d.row, Trail("", terms.columns[rising], table)))
        for row, trail in trails:
            if trail and len(trail.columns):
                day = np.arange(*rows.searchsorted([row, row + 1]))
                places = trail.columns.searchsorted(columns[day]) % len(trail.columns)
                noted = trail.columns[places] == columns[day]
                for name, values in trail.steps.items():
                    if name not in steps:
                        steps[name] = np.full(len(rows), np.nan, values.dtype)
                    steps[name][day[noted]] = values[places[noted]]
        return steps

    def orders(self, outcomes: list[Outcome]) -> None:
        batches = [outcome.orders for outcome in outcomes]
        sizes = _sizes(batches)
        unfilled = _joined(batches, "unfilled")
        unfilled[np.repeat([outcome.status == "filled" for outcome in outcomes], sizes)] = 0
        terms = {"kind": _each([batch.kind for batch in batches], sizes)}
        if any(batch.kinds is not None for batch in batches):
            kinds, levels = map(np.concatenate, zip(*(batch.terms() for batch in batches), strict=True))
            names = np.array([kind.name.lower() for kind in Kind], object)
            terms = {"kind": np.where(kinds > 0, names[kinds], terms["kind"]), "level": levels}
        self._insert(
            "stored_orders",
            """ON CONFLICT DO UPDATE SET (unfilled, status, reason, closed_on, level) =
               (excluded.unfilled, excluded.status, excluded.reason, excluded.closed_on, excluded.level)""",
            id=_joined(batches, "ids"),
            **self._identities(_joined(batches, "rows"), _joined(batches, "columns")),
            quantity=_joined(batches, "quantity"),
            unfilled=unfilled,
            **terms,
            status=_each([outcome.status for outcome in outcomes], sizes),
            # NaN is stored as NULL, and is several times quicker to pass than None.
            reason=_each([outcome.reason or np.nan for outcome in outcomes], sizes),
            closed_on=_each([np.nan if o.status == "open" else self._dates[o.row] for o in outcomes], sizes),
        )

    def fills(self, fills: list[Fills], placed: Ints) -> None:
        """`placed` is from `_without_plain_orders`."""
        order_ids, quantity, price = (_joined(fills, name) for name in ("order_ids", "quantity", "price"))
        earlier, self._fills = self._fills, self._fills + len(price)
        self._insert(
            "fills",
            order_id=order_ids,
            id=np.arange(len(price)) + earlier + 1,
            **self._identities(_rows(fills), _joined(fills, "columns")),
            quantity=quantity,
            price=price,
            fee=_joined(fills, "fee"),
            slippage=quantity * (price - _joined(fills, "quote")),
            position=_joined(fills, "position"),
            ordered_on=np.append(self._dates, np.nan)[placed.take(order_ids, mode="clip")],
        )

    def events(self, bookings: list[Booking]) -> None:
        if not bookings:
            return
        fields = _by_field(bookings)
        earlier = self._ledger.value("SELECT max(id) FROM events WHERE account_id = ?", [self._account_id])
        identities = self._identities(fields.pop("row"), fields.pop("column"))
        former = fields.pop("former")
        for name in ("security", "symbol"):
            identities[name] = np.where(former == "", identities[name], former)
        self._insert("events", id=np.arange(len(bookings)) + (earlier or 0) + 1, **identities, **fields)

    def positions(self, positions: list[Positions]) -> None:
        rates = {}
        if any(day.borrow_rate is not None for day in positions):
            known = [day.price * np.nan if day.borrow_rate is None else day.borrow_rate for day in positions]
            rates["borrow_rate"] = np.concatenate(known)
        self._positions(positions, **rates)

    def days(self, days: list[DayResult]) -> None:
        fields = _by_field(days)
        rows = fields.pop("row")
        self._insert(
            "days",
            date=self._dates[rows],
            bill_rate=self._market.macro.risk_free(self._market.dates[rows]),
            data_version=self._journal.versions.data,
            **fields,
        )

    def sleeve_days(self, days: list[SleeveDay]) -> None:
        results, states = _by_field([day.result for day in days]), [asdict(day.state) for day in days]
        presumed = [
            [(self._market.securities[one.column], one.day, one.shares, one.value) for one in day.presumed]
            for day in days
        ]
        self._insert(
            "days",
            date=self._dates[results["row"]],
            **{name: results[name] for name in SLEEVE_AMOUNTS},
            **{name: np.array([state[name] for state in states], object) for name in states[0]},
            day_return=np.array([day.day_return for day in days], float),
            held=np.array([day.held for day in days], object),
            presumed=np.array([json.dumps(some) if some else None for some in presumed], object),
        )
        self._positions([day.positions for day in days], pending=_joined(days, "pending"))

    def _positions(self, positions: list[Positions], **more: Array) -> None:
        rows, columns = _rows(positions), _joined(positions, "columns")
        order = self._key_order(rows, columns)
        self._insert(
            "positions",
            **self._identities(rows[order], columns[order]),
            quantity=_joined(positions, "quantity")[order],
            price=_joined(positions, "price")[order],
            **{name: values[order] for name, values in more.items()},
        )

    def securities(self, activity: Activity) -> None:
        touched: tuple[Sequence[Any], ...] = (
            [o.orders for o in activity.outcomes],
            activity.positions,
            [d.targets for d in self._journal.decisions],
        )
        seen = np.zeros(len(self._ranks), bool)
        for batch in chain(*touched):
            seen[batch.columns] = True
        columns = np.flatnonzero(seen)
        row = activity.days[-1].row
        self._insert(
            "securities",
            "ON CONFLICT DO UPDATE SET symbol = excluded.symbol, sector = excluded.sector",
            security=self._market.securities[columns],
            symbol=self._market.tickers(row)[columns],
            sector=np.array([sector or None for sector in self._market.sectors(row)[columns]], object),
        )

    def _identities(self, rows: Ints, columns: Ints) -> dict[str, Any]:
        market = self._market
        securities = market.securities[columns]
        symbols = securities if market.tickers_are_ids else market.tickers_at(rows, columns)
        return {"date": self._dates[rows], "security": securities, "symbol": symbols}

    def _key_order(self, rows: Ints, columns: Ints) -> Ints:
        """By date and security, since SQLite appends faster than it inserts."""
        return (rows * len(self._ranks) + self._ranks[columns]).argsort()

    def _insert(self, table: str, on_conflict: str = "", /, **columns: Any) -> None:
        keys = {"account_id": self._account_id, **self._sleeve}
        insert(self._ledger, self._prefix + table, keys | columns, on_conflict)
