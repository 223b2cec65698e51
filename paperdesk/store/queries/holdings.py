"""What an account's holdings cost, and what it meant to hold."""

from collections import defaultdict

import pandas as pd

from paperdesk.store.queries.account import IN_RANGE, AccountRows


def cost_basis(rows: AccountRows, day: str | None) -> pd.Series:
    """What each holding at that close cost, at average prices before costs; negative for a short."""
    cursor = rows.ledger.execute(
        """WITH held AS (SELECT security FROM positions WHERE account_id = :id AND date = :day
                         UNION SELECT security FROM events WHERE account_id = :id AND kind = 'rename')
           SELECT security, quantity, price, kind FROM (
               SELECT security, quantity, price - slippage / quantity AS price, NULL AS kind, date,
                      1 AS turn, id
               FROM fills WHERE account_id = :id AND date <= :day AND security IN held
               UNION ALL
               SELECT security, quantity, -cash / quantity, kind, date,
                      iif(kind IN ('spinoff', 'takeover') AND :fill != 'same-close', 2, 0), id
               FROM events WHERE account_id = :id AND date <= :day AND quantity != 0 AND security IN held)
           ORDER BY date, turn, id""",
        rows.keys(day=day, fill=rows.account.fill),
    )
    cursor.row_factory = None
    shares: dict[str, float] = {}
    cost: dict[str, float] = defaultdict(float)
    carried = None
    for security, quantity, price, kind in cursor:
        before = shares.get(security, 0.0)
        after = shares[security] = before + quantity
        if kind == "split":  # it leaves the cost as it is
            continue
        if kind == "rename":  # two rows: the shares leave one security, and take their cost to the other
            if carried is None:
                carried = cost.pop(security, 0.0)
                continue
            price, carried = carried / quantity, None
        if before * after <= 0:
            cost[security] = after * price
        elif abs(after) > abs(before):
            cost[security] += quantity * price
        else:
            cost[security] *= after / before
    return pd.Series(cost, dtype=float)


def unrealised_gain(rows: AccountRows, day: str | None) -> float:
    sql = "SELECT total(quantity * price) FROM positions WHERE account_id = :id AND date = :day"
    value: float = rows.ledger.value(sql, rows.keys(day=day))
    return value - float(cost_basis(rows, day).sum())


def target_exposure(rows: AccountRows) -> pd.DataFrame:
    """The gross and net weight of each decision up to the range's end, kept shares included."""
    return (
        rows.frame(
            """SELECT date, total(abs(weight)) AS gross, total(weight) AS net FROM (
                   SELECT date, coalesce(weight, shares / equity * (
                       SELECT price FROM positions AS held WHERE held.account_id = :id
                       AND held.date = targets.date AND held.security = targets.security)) AS weight
                   FROM decisions LEFT JOIN targets USING (account_id, date)
                   WHERE account_id = :id AND date <= :end)
               GROUP BY date"""
        )
        .set_index("date")
        .astype(float)
    )


def unmet_targets(rows: AccountRows) -> dict[str, int]:
    """How many weights could not be turned into shares."""
    counts = rows.ledger.execute(
        f"""SELECT count(shares) AS targets_rounded_to_zero, count(*) - count(shares) AS targets_without_price
            FROM targets WHERE {IN_RANGE} AND weight != 0 AND coalesce(shares, 0) = 0""",
        rows.keys(),
    )
    return dict(counts.fetchone())


def holdings(rows: AccountRows, symbol: str | None = None) -> pd.DataFrame:
    """The positions at the range's last close, with their cost, their gain and their latest target."""
    day = rows.last_day()
    held = rows.on(day).positions(symbol)
    targets = rows.frame(
        """SELECT security, weight FROM targets WHERE account_id = :id
           AND date = (SELECT max(date) FROM decisions WHERE account_id = :id AND date <= :end)"""
    ).set_index("security")["weight"]
    cost = cost_basis(rows, day).reindex(held["security"]).to_numpy()
    return held.assign(
        target_weight=targets.reindex(held["security"], fill_value=0.0).to_numpy(float),
        average_cost=cost / held["quantity"],
        unrealised=held["value"] - cost,
        security=held.pop("security"),
    )
