import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import paperdesk
from paperdesk.store import journal
from tests.markets import random_closes, store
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


@pytest.mark.parametrize("fill", ["next-open", "same-close"])
def test_a_fill_that_stands_for_its_order_gives_the_row_that_the_order_would_have(
    workspace, monkeypatch, fill
):
    closes = random_closes(60, 12, seed=1)
    closes.iloc[20:23, 3] = closes.iloc[30:, 5] = None
    store(workspace, closes, fields={"open": closes.shift(), "volume": closes * 0 + 4000})
    options = {"settings": {"top": 3}, "fill": fill, "cash": 300_000, "max_volume": 0.1}
    paperdesk.backtest("reversal", "test", "short", **options)
    monkeypatch.setattr(
        journal, "_without_plain_orders", lambda _, done: (done.outcomes, journal._NONE_PLACED)
    )
    paperdesk.backtest("reversal", "test", "full", **options)
    with closing(sqlite3.connect(workspace.ledger)) as connection:

        def rows(source, whose):
            return [row[1:] for row in connection.execute(f"SELECT * FROM {source} WHERE {whose}")]

        stored, every = rows("stored_orders", "account_id = 1"), rows("stored_orders", "account_id = 2")
        assert rows("orders", "account_id = 1 ORDER BY id") == every
        assert rows("blotter", "account = 'short'") == rows("blotter", "account = 'full'")
        last = "SELECT * FROM orders WHERE account_id = 1 AND id < 99 ORDER BY id DESC LIMIT 1"
        plan = " ".join(step[-1] for step in connection.execute(f"EXPLAIN QUERY PLAN {last}"))
    assert len(stored) < len(every)
    assert {"filled", "replaced"} <= {order[7] for order in stored}  # some filled over several days
    assert plan.count("USING PRIMARY KEY") == 2
    assert "TEMP B-TREE" not in plan
