import sqlite3
from contextlib import closing

import numpy as np

from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger


def test_rows_arrive_whole_however_their_columns_repeat():
    rng, count = np.random.default_rng(0), 1001
    ids, amounts = np.arange(count), rng.normal(size=count)
    rarely = rng.random(count) < 0.003
    texts = np.sort(rng.choice(np.array(["a", "b", "c"], object), count))
    columns = {
        "id": ids,
        "mostly_id": ids + rarely,
        "text": texts,
        "mostly_text": np.where(rarely, np.nan, texts),
        "amount": amounts,
        "mostly_zero": amounts * rarely,
        "mostly_empty": np.where(rarely, amounts, np.nan),
    }
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(columns)}, account)")
        insert(Ledger(connection), "t", columns | {"account": 7})
        insert(Ledger(connection), "t", {"id": np.full(3, count)})
        *rows, first, second, third = map(tuple, connection.execute("SELECT * FROM t ORDER BY id"))
    given = zip(*(column.tolist() for column in columns.values()), strict=True)
    assert rarely.any()
    assert rows == [(*(value if value == value else None for value in row), 7) for row in given]
    assert first == second == third == (count, *[None] * 7)
