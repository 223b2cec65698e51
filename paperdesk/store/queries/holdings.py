"""What an account's holdings cost, and what it meant to hold."""

import pandas as pd

from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.totals import held_at


def cost_basis(rows: AccountRows, day: str | None) -> pd.Series:
    """What each holding at that close cost, at average prices before costs; negative for a short."""
    held = held_at(rows, day or "")
    return pd.Series(held["cost"].to_numpy(), held["security"].to_pylist())


def unrealised_gain(rows: AccountRows, day: str | None) -> float:
    """The value of the holdings at that close, less their cost."""
    sql = "SELECT total(quantity * price) FROM positions WHERE account_id = :id AND date = :day"
    return float(rows.value(sql, day=day) - cost_basis(rows, day).sum())


def target_totals(rows: AccountRows) -> pd.DataFrame:
    """By each decision in force in the range: gross and net weight, kept shares included, and the counts of
    weights that were rounded_to_zero or without_price."""
    totals = rows.frame(
        """SELECT date, gross_weight AS gross, net_weight AS net, rounded_to_zero, without_price
           FROM decisions WHERE account_id = :id AND date BETWEEN :first AND :end ORDER BY date""",
        first=rows.decision_day_before() or "",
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
