import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import paperdesk
from tests.reports.books import busy_account


def test_the_views_agree_with_the_commands(workspace):
    account = busy_account(workspace, days=298)
    paperdesk.backtest("equal-weight", "test", "other", fill="same-close")
    with closing(sqlite3.connect(workspace.ledger)) as connection:

        def view(name, order):
            return pd.read_sql(f"SELECT * FROM {name} WHERE account = 'busy' ORDER BY {order}", connection)

        pairs = [
            (view("daily_pnl", "date"), account.pnl("day"), ["equity", "cash", "pnl", "return"]),
            (view("monthly_pnl", "month"), account.pnl("month"), ["pnl", "return", "fees", "fills"]),
            (view("blotter", "order_id"), account.fills.sort_values("order_id"), ["quantity", "value"]),
            (view("latest_positions", "security"), paperdesk.positions("busy"), ["quantity", "weight"]),
            (view("open_orders", "id"), paperdesk.orders("busy", status="open"), ["quantity", "id"]),
            (view("account_totals", "1"), account.summary().to_frame().T, ["final_equity", "total_return"]),
        ]
        tradable = dict(connection.execute("SELECT account, tradable FROM account_totals"))
    for from_sql, from_python, columns in pairs:
        assert len(from_sql)
        assert from_sql[columns].to_numpy(float) == pytest.approx(from_python[columns].to_numpy(float))
    assert tradable == {"busy": 1, "other": 0}
