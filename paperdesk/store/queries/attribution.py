"""The rows from which PnL is put down to sleeves and to factors."""

import pandas as pd

from paperdesk.store.queries.account import IN_RANGE, AccountRows
from paperdesk.store.sleeves import SLEEVE_AMOUNTS


def sleeve_days(rows: AccountRows) -> pd.DataFrame:
    """A row for each day and sleeve of a blend."""
    amounts = ", ".join(SLEEVE_AMOUNTS)
    return rows.frame(f"SELECT date, sleeve, {amounts}, day_return, scale FROM sleeve_days WHERE {IN_RANGE}")


def held_values(rows: AccountRows) -> pd.DataFrame:
    """Each holding's date, security and value, from the close before the range."""
    return rows.frame(
        """SELECT date, security, quantity * price AS value FROM positions
           WHERE account_id = :id AND date BETWEEN coalesce(:before, :start) AND :end""",
        before=rows.day_before(),
    )


def traded_values(rows: AccountRows) -> pd.DataFrame:
    """Each fill's date, security and value before slippage."""
    sql = f"SELECT date, security, quantity * price - slippage AS value FROM fills WHERE {IN_RANGE}"
    return rows.frame(sql)
