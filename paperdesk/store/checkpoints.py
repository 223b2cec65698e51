"""Reading back the state that an account carries from one day to the next."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from datetime import date
from math import isnan
from sqlite3 import Row

import numpy as np

from paperdesk.accounting.records import PRESUMED, Kind, Opening, Orders, Positions, Presumed
from paperdesk.dates import day_number
from paperdesk.engine.records import (
    Checkpoint,
    ModelState,
    RecordedModel,
    Renamed,
    SleeveCheckpoint,
    SleeveState,
)
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.holdings import with_holdings
from paperdesk.store.ledger import Ledger
from paperdesk.store.sleeves import rows_of, sleeve_names
from paperdesk.strategies.blend import LONGEST_WINDOW

_LAST_ORDER = "SELECT id FROM orders WHERE account_id = :id ORDER BY id DESC LIMIT 1"


def load_checkpoint(ledger: Ledger, account: AccountRecord, market: Market) -> Checkpoint | None:
    """The books and the last decision as the last booked day left them; None before the first day."""
    if account.last_day is None:
        return None
    key, last_row = {"id": account.id, "day": account.last_day.isoformat()}, market.row(account.last_day)
    closes = market.close[last_row].tolist()

    def column_of(entry: Row) -> int:
        column = market.column_of.get(entry["security"])
        if column is None or isnan(closes[column]):
            by_ticker = market.column(entry["symbol"], market.days[last_row])
            column = column if by_ticker is None else by_ticker
        if column is None:
            raise PaperdeskError(
                f"Data set {account.data!r} has no prices for {entry['symbol']}, which is held or on order. "
                "Import them."
            )
        return column

    shares: dict[int, float] = defaultdict(float)
    prices, renamed = {}, []
    for held in ledger.execute("SELECT * FROM positions WHERE account_id = :id AND date = :day", key):
        column = column_of(held)
        moved = market.securities[column] != held["security"]
        if moved:
            renamed.append(Renamed(held["security"], column, held["quantity"], held["price"]))
        if moved or column not in prices:  # the new name has the later price
            prices[column] = held["price"]
        shares[column] += held["quantity"]

    waiting = ledger.execute(
        "SELECT * FROM stored_orders INDEXED BY ix_orders_open WHERE account_id = :id AND closed_on IS NULL",
        key,
    ).fetchall()
    orders = Orders(
        np.array([order["id"] for order in waiting], np.intp),
        np.array([market.row(date.fromisoformat(order["date"])) for order in waiting], np.intp),
        np.array(list(map(column_of, waiting)), np.intp),
        np.array([order["quantity"] for order in waiting]),
        np.array([order["unfilled"] for order in waiting]),
        kinds=np.array([Kind[order["kind"].upper()] for order in waiting], np.intp),
        levels=np.array([order["level"] for order in waiting], float),
    )
    day = ledger.execute("SELECT * FROM days WHERE account_id = :id AND date = :day", key).fetchone()
    last_decision = "SELECT on_margin FROM decisions WHERE account_id = :id ORDER BY date DESC LIMIT 1"
    opening = Opening(
        cash=day["cash"],
        units=day["units"],
        day=day_number(account.last_day),
        overnight=(day["equity"], day["long_value"] + day["short_value"]),
        positions=Positions(
            last_row,
            np.array(list(shares), np.intp),
            np.array(list(shares.values()), float),
            np.array([prices[column] for column in shares], float),
        ),
        waiting=orders.take(orders.columns.argsort()) if waiting else None,
        on_margin=bool(ledger.value(last_decision, key)),
        next_order_id=(ledger.value(_LAST_ORDER, key) or 0) + 1,
        presumed=_presumed(ledger, key, market),
    )
    opening = with_holdings(opening, ledger, account, market, column_of)
    names = sleeve_names(account)
    models = {name: ModelState(_last_fit(ledger, account, name)) for name in names}
    sleeves = {name: _sleeve(ledger, account, name, market, column_of) for name in names if name}
    return Checkpoint(opening, account.state, _first_decision(ledger, account, ""), models, renamed, sleeves)


def _first_decision(ledger: Ledger, account: AccountRecord, sleeve: str) -> date | None:
    sql = f"SELECT min(date) FROM {rows_of('decisions', sleeve)} WHERE account_id = :id"
    first = ledger.value(sql, {"id": account.id, "sleeve": sleeve})
    return date.fromisoformat(first) if first else None


def _last_fit(ledger: Ledger, account: AccountRecord, sleeve: str) -> RecordedModel | None:
    latest = ledger.execute(
        f"""SELECT cutoff, hash, model_checksum FROM {rows_of("decisions", sleeve)}
            LEFT JOIN models ON hash = model_hash WHERE account_id = :id ORDER BY date DESC LIMIT 1""",
        {"id": account.id, "sleeve": sleeve},
    ).fetchone()
    return RecordedModel(date.fromisoformat(latest[0]), *latest[1:]) if latest and latest["hash"] else None


def _sleeve(
    ledger: Ledger, account: AccountRecord, name: str, market: Market, column_of: Callable[[Row], int]
) -> SleeveCheckpoint:
    assert account.last_day
    key, row = {"id": account.id, "sleeve": name, "day": str(account.last_day)}, market.row(account.last_day)
    its = "WHERE account_id = :id AND sleeve = :sleeve"
    shares, prices, pending = np.zeros((3, len(market.securities)))
    for held in ledger.execute(f"SELECT * FROM sleeve_positions {its} AND date = :day", key):
        column = column_of(held)
        if held["quantity"] and (market.securities[column] != held["security"] or not prices[column]):
            prices[column] = held["price"]  # after a rename, the new name has the later price
        shares[column] += held["quantity"]
        pending[column] += held["pending"]
    day = ledger.execute(f"SELECT * FROM sleeve_days {its} AND date = :day", key).fetchone()
    columns, ordered = np.flatnonzero(shares), np.flatnonzero(pending)
    waiting = Orders(ordered, np.full(len(ordered), row), ordered, pending[ordered], pending[ordered])
    opening = Opening(
        cash=0.0,
        day=day_number(account.last_day),
        positions=Positions(row, columns, shares[columns], prices[columns]),
        waiting=waiting if len(ordered) else None,
        presumed=tuple(
            Presumed(market.column_of[security], *rest)
            for security, *rest in json.loads(day["presumed"] or "[]")
            if security in market.column_of
        ),
    )
    opening = with_holdings(opening, ledger, account, market, column_of, name)
    sql = f"SELECT day_return FROM sleeve_days {its} ORDER BY date DESC LIMIT {LONGEST_WINDOW}"
    returns = [value for (value,) in ledger.execute(sql, key)][::-1]
    state = SleeveState(*(day[field.name] for field in fields(SleeveState)))
    return SleeveCheckpoint(opening, state, _first_decision(ledger, account, name), returns)


def fit_before(
    ledger: Ledger, account: AccountRecord, day: date, sleeve: str = ""
) -> tuple[date, str | None] | None:
    """The date of the last decision before that day, and the hash of its model."""
    found = ledger.execute(
        f"""SELECT date, model_hash FROM {rows_of("decisions", sleeve)}
            WHERE account_id = :id AND date < :day ORDER BY date DESC LIMIT 1""",
        {"id": account.id, "day": str(day), "sleeve": sleeve},
    ).fetchone()
    return (date.fromisoformat(found[0]), found[1]) if found else None


def _presumed(ledger: Ledger, key: dict[str, object], market: Market) -> tuple[Presumed, ...]:
    """The holdings that were presumed delisted in the last year, and whose difference is still to take."""
    entries = ledger.execute(
        """SELECT orders.date, 1 AS turn, orders.security, 'closed' AS kind, -fills.quantity AS shares, price
           FROM stored_orders AS orders JOIN fills ON fills.account_id = :id AND order_id = orders.id
           WHERE orders.account_id = :id AND orders.kind = 'delisting' AND reason LIKE :reason
               AND orders.date >= date(:day, '-1 year')
           UNION ALL
           SELECT date, 0, security, kind, position, id FROM events WHERE account_id = :id
               AND kind IN ('difference', 'restatement') AND date >= date(:day, '-1 year')
           ORDER BY 1, 2, 6""",
        key | {"reason": f"%{PRESUMED}"},
    )
    found: dict[int, list[Presumed]] = defaultdict(list)
    for day, _, security, kind, shares, price in entries:
        if (column := market.column_of.get(security)) is None:
            continue
        if kind == "closed":
            found[column].append(
                Presumed(column, day_number(date.fromisoformat(day)), shares, shares * price)
            )
        elif kind == "difference":
            found[column].clear()
        elif before := sum(holding.shares for holding in found[column]):
            for holding in found[column]:
                holding.shares = shares * (holding.shares / before)
    return tuple(holding for holdings in found.values() for holding in holdings)


def events_on(ledger: Ledger, account: AccountRecord, day: date) -> set[tuple[str, str]]:
    """The security and the kind of each event booked on that day."""
    sql = "SELECT security, kind FROM events WHERE account_id = ? AND date = ?"
    return set(map(tuple, ledger.execute(sql, [account.id, str(day)])))


def held_before(ledger: Ledger, account: AccountRecord, day: date, sleeve: str = "") -> dict[str, float]:
    """Shares by security at the last close booked before that day."""
    return dict(
        ledger.execute(
            f"""SELECT security, quantity FROM {rows_of("positions", sleeve)} WHERE account_id = :id
               AND date = (SELECT max(date) FROM days WHERE account_id = :id AND date < :day)""",
            {"id": account.id, "day": str(day), "sleeve": sleeve},
        ).fetchall()
    )


def last_data_version(ledger: Ledger, account: AccountRecord) -> int:
    """The version of the data that the account's last day was booked on."""
    sql = "SELECT data_version FROM days WHERE account_id = ? AND date = ?"
    return int(ledger.value(sql, [account.id, str(account.last_day)]))
