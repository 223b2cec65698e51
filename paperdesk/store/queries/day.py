"""What one day left, given `rows.on(day)`. Plain records, since one page reads every live account's."""

from paperdesk.engine.incidents import YEARLY
from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.store.sleeves import sleeve_names

_THAT_DAY = "account_id = :id AND date = :end"
_OPEN = "stored_orders AS orders INDEXED BY ix_orders_open"


def totals(rows: AccountRows) -> Row:
    """Its row of `days`, with its return. Empty for a day that is not booked."""
    sql = f"SELECT *, pnl / (equity - pnl - cash_flow) AS return FROM days WHERE {_THAT_DAY}"
    return next(iter(rows.records(sql)), {})


def incidents(rows: AccountRows) -> list[Row]:
    sql = f"SELECT date AS day, kind, message FROM incidents WHERE {_THAT_DAY}"
    return [incident for incident in rows.records(sql) if incident["kind"] not in YEARLY]


def sleeves(rows: AccountRows) -> list[Row]:
    """Of a blend. `share` is a sleeve's capital over the account's equity."""
    sql = f"""SELECT sleeve, scale AS share, exposure, pnl, day_return AS return, held AS held_because
              FROM sleeve_days WHERE {_THAT_DAY} AND sleeve = :sleeve"""
    return [row for name in sleeve_names(rows.account) for row in rows.records(sql, sleeve=name)]


def owes_decision(rows: AccountRows, sleeve: str) -> bool:
    sql = f"SELECT owed_since NOT NULL FROM sleeve_days WHERE {_THAT_DAY} AND sleeve = :sleeve"
    return bool(rows.value(sql, sleeve=sleeve))


def positions(rows: AccountRows) -> list[Row]:
    return rows.records(f"SELECT security, symbol, quantity, price FROM positions WHERE {_THAT_DAY}")


def stop_terms(rows: AccountRows, any_holding: bool) -> list[Row]:
    """Of a live account's last day. Without `any_holding`, only where the strategy has set a stop."""
    return rows.records(
        f"""SELECT symbol, positions.quantity, price, average_cost - paid_out AS cost, best_close,
                   stop_loss, take_profit, trailing_stop
            FROM holdings CROSS JOIN positions USING (account_id, security)
            WHERE {_THAT_DAY} AND sleeve = ''
                  AND (:any_holding OR coalesce(stop_loss, take_profit, trailing_stop) NOT NULL)""",
        any_holding=any_holding,
    )


def open_orders(rows: AccountRows) -> list[Row]:
    """After the last day. `quantity` is what is still to fill."""
    return rows.records(
        f"""SELECT security, symbol, unfilled AS quantity, kind, level FROM {_OPEN}
            WHERE account_id = :id AND closed_on IS NULL"""
    )


def open_tickets(rows: AccountRows) -> list[Row]:
    """The legs of those orders at an outside broker, as the runner last saw them."""
    return rows.records(
        f"""SELECT security, tickets.symbol, tickets.quantity, kind, level, leg, tickets.status, filled,
                   price, tickets.reason
            FROM {_OPEN} CROSS JOIN tickets ON tickets.account_id = :id AND order_id = id
            WHERE orders.account_id = :id AND closed_on IS NULL"""
    )
