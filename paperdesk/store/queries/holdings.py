"""What an account's holdings cost, and what it meant to hold."""

import json
from collections import defaultdict
from math import nan

import pandas as pd

from paperdesk.store.queries.account import AccountRows

_DAYS_BACK = (32, 512)  # most holdings were opened lately, and then older fills need not be read
_SINCE = "account_id = :id AND date > :since AND date <= :day"
# Fills have no index by date, but the days say how many to look for, from the newest back.
_RECENT_FILLS = f"""(SELECT * FROM fills WHERE {_SINCE}
                     ORDER BY order_id DESC LIMIT (SELECT total(fills) FROM days WHERE {_SINCE}))"""


def cost_basis(rows: AccountRows, day: str | None) -> pd.Series:
    """What each holding at that close cost, at average prices before costs; negative for a short."""
    cost = pd.Series(nan, list(_shares(rows, day)))
    earlier = """SELECT date FROM days WHERE account_id = :id AND date <= :day
                 ORDER BY date DESC LIMIT 1 OFFSET :back"""
    for since in [*(rows.value(earlier, day=day, back=back) for back in _DAYS_BACK), None]:
        if unknown := cost.index[cost.isna()].tolist():
            found = _cost_since(rows, unknown, since, day)
            cost[unknown] = [found[security] for security in unknown]
    return cost


def _cost_since(rows: AccountRows, wanted: list[str], since: str | None, day: str | None) -> dict[str, float]:
    """NaN for a holding whose cost depends on what happened up to the close of `since`."""
    moves = rows.ledger.execute(
        f"""WITH wanted AS (SELECT value FROM json_each(:wanted)
                            UNION SELECT security FROM events WHERE account_id = :id AND kind = 'rename')
            SELECT security, quantity, price, kind FROM (
                SELECT security, quantity, price - slippage / quantity AS price, NULL AS kind, date,
                       1 AS turn, id
                FROM {_RECENT_FILLS if since else "fills"} WHERE security IN wanted AND {_SINCE}
                UNION ALL
                SELECT security, quantity, -cash / quantity, kind, date,
                       iif(kind IN ('spinoff', 'takeover') AND :fill != 'same-close', 2, 0), id
                FROM events WHERE security IN wanted AND {_SINCE} AND quantity != 0)
            ORDER BY date, turn, id""",
        rows.parameters(wanted=json.dumps(wanted), since=since or "", day=day, fill=rows.account.fill),
    )
    moves.row_factory = None
    shares = _shares(rows, since)
    cost, carried = defaultdict(float, dict.fromkeys(shares, nan)), None
    for security, quantity, price, kind in moves:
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
    return cost


def _shares(rows: AccountRows, day: str | None) -> dict[str, float]:
    sql = "SELECT security, quantity FROM positions WHERE account_id = :id AND date = :day"
    return dict(rows.ledger.execute(sql, rows.parameters(day=day)).fetchall())


def unrealised_gain(rows: AccountRows, day: str | None) -> float:
    """The value of the holdings at that close, less their cost."""
    sql = "SELECT total(quantity * price) FROM positions WHERE account_id = :id AND date = :day"
    return float(rows.value(sql, day=day) - cost_basis(rows, day).sum())


def target_totals(rows: AccountRows) -> pd.DataFrame:
    """By each decision in force in the range: gross and net weight, kept shares included, and the counts of
    weights that were rounded_to_zero or without_price."""
    weight = """coalesce(weight, shares / equity * (
        SELECT price FROM positions AS held
        WHERE held.account_id = :id AND held.date = targets.date AND held.security = targets.security))"""
    totals = rows.frame(
        f"""SELECT date, total(abs({weight})) AS gross, total({weight}) AS net,
                   count(*) FILTER (WHERE shares = 0 AND weight != 0) AS rounded_to_zero,
                   count(*) FILTER (WHERE shares IS NULL AND weight != 0) AS without_price
            FROM decisions LEFT JOIN targets USING (account_id, date)
            WHERE account_id = :id AND date BETWEEN :first AND :end GROUP BY date""",
        first=rows.on(rows.day_before()).last_decision_day() or "",
    )
    return totals.set_index("date").astype(float)


def holdings(rows: AccountRows, symbol: str | None = None) -> pd.DataFrame:
    """The positions at the range's last close, with their cost, their gain and their latest target."""
    day = rows.last_day()
    held = rows.on(day).positions(symbol)
    targets = rows.frame(
        "SELECT security, weight FROM targets WHERE account_id = :id AND date = :day",
        day=rows.last_decision_day(),
    ).set_index("security")["weight"]
    cost = cost_basis(rows, day).reindex(held["security"]).to_numpy()
    return held.assign(
        target_weight=targets.reindex(held["security"], fill_value=0.0).to_numpy(float),
        average_cost=cost / held["quantity"],
        unrealised=held["value"] - cost,
        security=held.pop("security"),
    )
