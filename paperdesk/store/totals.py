"""Keeping an account's running totals, so that a report reads few of its fills.

They repeat what the fills, events and positions say. Where some are missing, a report is only slower.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from paperdesk.accounting.records import Booking, DayResult, Fills, Positions
from paperdesk.accounting.round_trips import NOTHING_HELD, Columns, summarise, sums_by
from paperdesk.arrays import Ints
from paperdesk.engine.records import Journal, SizedTargets
from paperdesk.store.accounts import AccountRecord, all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.totals import held_at, named, summarise_days

# A row of totals is due after so many fills, or so many days, since a short pays borrow without a fill.
_FILLS, _DAYS = 10_000, 250


def write_totals(ledger: Ledger, account: AccountRecord, journal: Journal) -> None:
    """Add the rows that are due once the journal is written. `account` is as it was before it."""
    if account.last_day:
        _from_ledger(ledger, account)
    else:
        _from_journal(ledger, account, journal)


def update_all_totals(ledger: Ledger) -> None:
    """For the accounts of a ledger from before totals were kept. Call it inside a transaction."""
    for account in all_accounts(ledger):
        _from_ledger(ledger, account)


def target_totals(decisions: list[SizedTargets], positions: list[Positions]) -> Columns:
    """For each decision, the sums that its row keeps of its targets. `positions` has each day's."""
    which = np.arange(len(decisions)).repeat([len(d.shares) for d in decisions])
    weights = np.concatenate([d.targets.weights for d in decisions])
    shares = np.concatenate([d.shares for d in decisions])
    gross, net = (sums_by(which, values, len(decisions)) for values in (abs(weights), weights))
    to_zero, unpriced = (
        np.bincount(which[unmet & (weights != 0)], minlength=len(decisions))
        for unmet in (shares == 0, np.isnan(shares))
    )
    for n, d in enumerate(decisions):
        others = list(d.targets.unlisted.values()) if d.targets.unlisted else []
        unpriced[n] += len(others) - others.count(0)
        if d.targets.keep is not None and d.kept_shares is not None:
            held = positions[d.row - positions[0].row]
            _, kept, priced = np.intersect1d(d.targets.keep, held.columns, True, return_indices=True)
            others += (d.kept_shares[kept] / d.equity * held.price[priced]).tolist()
        if others:
            gross[n], net[n] = gross[n] + sum(map(abs, others)), net[n] + sum(others)
    return {"gross_weight": gross, "net_weight": net, "rounded_to_zero": to_zero, "without_price": unpriced}


def _from_ledger(ledger: Ledger, account: AccountRecord) -> None:
    rows = AccountRows(ledger, account)
    since = rows.value("SELECT max(date) FROM totals WHERE account_id = :id") or ""
    days = rows.records("SELECT date, fills FROM days WHERE account_id = :id AND date > :since", since=since)
    for _, stop in _periods([day["fills"] for day in days]):
        until = days[stop - 1]["date"]
        _add(ledger, account, until, *summarise_days(rows, held_at(rows, since), since, until))
        since = until


def _from_journal(ledger: Ledger, account: AccountRecord, journal: Journal) -> None:
    """A journal of all the account's days spares reading them back."""
    market, activity = journal.market, journal.activity
    days, held = np.array(market.days), NOTHING_HELD
    securities = pa.array(market.securities, pa.string())
    fill_rows = np.array([batch.row for batch in activity.fills])
    event_rows = np.array([booking.row for booking in activity.bookings])
    for start, stop in _periods([day.fills for day in activity.days]):
        first, last = activity.days[start].row, activity.days[stop - 1].row
        charged = [n for n in range(start, stop) if activity.days[n].borrow]
        pieces, held = summarise(
            held,
            _fills(activity.fills[slice(*fill_rows.searchsorted([first, last + 1]))], days),
            _events(activity.bookings[slice(*event_rows.searchsorted([first, last + 1]))], days),
            _shorts([activity.positions[n - 1] for n in charged], [activity.days[n] for n in charged], days),
        )
        _add(ledger, account, market.iso_dates[last], named(pieces, securities), named(held, securities))


def _periods(fills: list[int]) -> Iterator[tuple[int, int]]:
    """From each day's count of fills, where each whole period starts and stops."""
    start = count = 0
    for stop, more in enumerate(fills, 1):
        count += more
        if count >= _FILLS or stop - start >= _DAYS:
            yield start, stop
            start, count = stop, 0


def _add(ledger: Ledger, account: AccountRecord, day: str, pieces: pa.Table, held: pa.Table) -> None:
    sql = "INSERT INTO totals (account_id, date, holdings, pieces) VALUES (?, ?, ?, ?)"
    ledger.execute(sql, [account.id, day, _packed(held), _packed(pieces)])


def _packed(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _fills(batches: list[Fills], days: Ints) -> Columns:
    fills = _joined(batches, "quantity", "price", "fee", "quote", "position")
    return fills | {
        "day": days[[batch.row for batch in batches]].repeat([len(batch.columns) for batch in batches]),
        "slippage": fills["quantity"] * (fills["price"] - fills["quote"]),
    }


def _events(bookings: list[Booking], days: Ints) -> Columns:
    fields = {"row": int, "column": int, "kind": object, "quantity": float, "cash": float, "position": float}
    events = np.array([booking[: len(fields)] for booking in bookings], list(fields.items()))
    return {name: events[name] for name in fields} | {
        "day": days[events["row"]],
        "security": events["column"],
    }


def _shorts(eves: list[Positions], charged: list[DayResult], days: Ints) -> Columns:
    rated = [eve._replace(borrow_rate=eve.price * 0) if eve.borrow_rate is None else eve for eve in eves]
    held, sizes = _joined(rated, "quantity", "price", "borrow_rate"), [len(eve.columns) for eve in eves]
    columns = {
        "security": held["security"],
        "day": days[[day.row for day in charged]].repeat(sizes),
        "borrow": np.repeat([day.borrow for day in charged], sizes),
        "value": held["quantity"] * held["price"],
        "rate": held["borrow_rate"],
    }
    return {name: values[held["quantity"] < 0] for name, values in columns.items()}


def _joined(batches: Sequence[Any], *fields: str) -> Columns:
    joined = {
        name: np.concatenate([getattr(batch, name) for batch in batches] or [np.empty(0, int)])
        for name in ("columns", *fields)
    }
    return {"security": joined.pop("columns"), **joined}
