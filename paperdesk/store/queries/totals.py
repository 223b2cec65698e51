"""Round trips over any range: from the stored totals, and from the entries of the days at its two ends."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.accounting.round_trips import AMOUNTS, NOTHING_HELD, Columns, join, summarise, sums_by, valued
from paperdesk.arrays import Ints
from paperdesk.store.queries.account import IN_RANGE, AccountRows

_DAYS = "account_id = :id AND date > :since AND date <= :day"
_DAY = "CAST(julianday(date) - julianday('1970-01-01') AS INTEGER) AS day"
_TYPES = {"security": object, "kind": object, "day": np.int32}


def trips(rows: AccountRows, only: Collection[str] | None = None) -> tuple[Columns, pd.Index]:
    """Those of the range, cut to it, and the securities that their numbers stand for."""
    sql = f"SELECT {_DAY}, security, position FROM events WHERE {IN_RANGE} AND kind = 'rename' ORDER BY id"
    events = rows.records(sql)
    renames = list(zip(events[::2], events[1::2], strict=True))
    for left, new in reversed(renames):
        if only is not None and new["security"] in only:
            only = [*only, left["security"]]
    pieces, securities, closing = _pieces(rows, only)
    numbered = [
        (left["day"], *securities.get_indexer([left["security"], new["security"]]), new["position"] > 0)
        for left, new in renames
    ]
    return join(_columns(pieces), closing, numbered), securities


def security_pnl(rows: AccountRows) -> pd.DataFrame:
    """One row a security and side: price_pnl, dividends, fees, slippage, borrow and the value traded."""
    table, securities, _ = _pieces(rows)
    pieces = _columns(table.select(["security", "long", *AMOUNTS]))
    key = pieces["security"] * 2 + ~pieces["long"]
    keys = np.flatnonzero(np.bincount(key))
    names = {"security": securities[keys // 2], "side": np.array(["long", "short"])[keys % 2]}
    return pd.DataFrame(
        names | {name: sums_by(key, pieces[name], 2 * len(securities))[keys] for name in AMOUNTS}
    )


def held_at(rows: AccountRows, day: str) -> pa.Table:
    """The holdings at that close, each with its cost and its entry day."""
    sql = "SELECT date, holdings FROM totals WHERE account_id = :id AND date <= :day ORDER BY date DESC"
    since, stored = rows.ledger.execute(sql, rows.parameters(day=day)).fetchone() or ("", None)
    held = _unpacked(stored) if stored else named(NOTHING_HELD, pa.array([], pa.string()))
    return held if since == day else summarise_days(rows, held, since, day)[1]


def summarise_days(rows: AccountRows, held: pa.Table, since: str, day: str) -> tuple[pa.Table, pa.Table]:
    """The pieces of the days after `since` and up to `day`, and what is then held."""
    queries = [
        # Fills have no index by date, but the days say how many to look for, from the newest back.
        f"""SELECT * FROM (
                SELECT id, {_DAY}, security, quantity, price, fee, slippage, position FROM fills
                WHERE {_DAYS} AND order_id < :order
                ORDER BY order_id DESC LIMIT (SELECT total(fills) FROM days WHERE {_DAYS})) ORDER BY id""",
        f"SELECT {_DAY}, security, kind, quantity, cash, position FROM events WHERE {_DAYS} ORDER BY id",
        f"""WITH charged AS MATERIALIZED (
                SELECT {_DAY}, borrow, (SELECT max(date) FROM days AS earlier
                                        WHERE account_id = :id AND earlier.date < days.date) AS eve
                FROM days WHERE {_DAYS} AND borrow != 0 ORDER BY date)
            SELECT day, borrow, security, quantity * price AS value, coalesce(borrow_rate, 0.0) AS rate
            FROM charged CROSS JOIN positions ON account_id = :id AND date = eve WHERE quantity < 0""",
    ]
    order = rows.first_order(day, after=True)
    tables = [_columns(held), *(_read(rows, sql, since=since, day=day, order=order) for sql in queries)]
    numbers, securities = pd.factorize(np.concatenate([table["security"] for table in tables]), sort=True)
    ends = np.cumsum([len(table["security"]) for table in tables])
    for table, part in zip(tables, np.split(numbers, ends), strict=False):
        table["security"] = part
    pieces, after = summarise(*tables)
    names = pa.array(securities, pa.string())
    return named(pieces, names), named(after, names)


def named(columns: Columns, securities: pa.Array) -> pa.Table:
    """With each security's id in place of its number."""
    return pa.table(columns | {"security": securities.take(columns["security"])})


def _pieces(rows: AccountRows, only: Collection[str] | None = None) -> tuple[pa.Table, pd.Index, int]:
    """In the order of time, with their securities. The last so many value what the range ends with."""
    before, last = rows.day_before() or "", rows.last_day() or ""
    if before == last:  # the range has no day
        before = last = ""
    opening, closing = _valued(rows, before, True), _valued(rows, last, False)
    tables = [
        part if only is None else part.filter(pc.is_in(part["security"], pa.array(only, pa.string())))
        for part in chain([opening], _pieces_between(rows, before, last), [closing])
    ]
    table = pa.concat_tables(tables)
    encoded = table["security"].dictionary_encode().combine_chunks()
    ranks, securities = pd.Index(encoded.dictionary, dtype=str).factorize(sort=True)
    numbers: Ints = ranks[encoded.indices.to_numpy()]
    return table.drop_columns("security").append_column("security", [numbers]), securities, len(tables[-1])


def _pieces_between(rows: AccountRows, since: str, day: str) -> Iterator[pa.Table]:
    """A row of totals covers the days after the row before it."""
    sql = "SELECT max(date) FROM totals WHERE account_id = :id AND date <= :since"
    covered = rows.value(sql, since=since) or ""
    stored = f"SELECT date, pieces FROM totals WHERE {_DAYS} ORDER BY date"
    for until, pieces in rows.ledger.execute(stored, rows.parameters(since=since, day=day)):
        if covered == since:
            yield _unpacked(pieces)
        else:
            yield summarise_days(rows, held_at(rows, since), since, until)[0]
        covered = since = until
    if since < day:
        yield summarise_days(rows, held_at(rows, since), since, day)[0]


def _valued(rows: AccountRows, day: str, entering: bool) -> pa.Table:
    sql = "SELECT security, quantity, price FROM positions WHERE account_id = :id AND date = :day"
    held, number = _read(rows, sql, day=day), int(np.datetime64(day or "1970-01-01", "D").astype(int))
    pieces = valued(np.arange(len(held["price"])), held["quantity"], held["price"], number, entering)
    return named(pieces, pa.array(held["security"], pa.string()))


def _read(rows: AccountRows, sql: str, **parameters: object) -> Columns:
    cursor = rows.ledger.execute(sql, rows.parameters(None, **parameters))
    cursor.row_factory = None
    table = np.fromiter(cursor, [(name, _TYPES.get(name, float)) for name, *_ in cursor.description])
    return {name: table[name] for name in table.dtype.names or ()}


def _columns(table: pa.Table) -> Columns:
    return {name: table[name].to_numpy() for name in table.column_names}


def _unpacked(stored: bytes) -> pa.Table:
    return pa.ipc.open_stream(stored).read_all()
