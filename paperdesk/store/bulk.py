"""Columns into rows and back, in bulk. A backtest writes hundreds of thousands, so this is plain SQL."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.store.ledger import Ledger, Parameters

_ROWS_A_STATEMENT = 250  # one statement for many rows runs about twice as fast as one for each


def insert(ledger: Ledger, table: str, columns: Mapping[str, Any], on_conflict: str = "") -> None:
    """Each value is an array with one entry a row, or one value for all rows. NaN is stored as NULL.

    Call it inside a transaction. Passing values is half the cost, so an array that columns share goes once.
    """
    arrays = {id(value): value for value in columns.values() if isinstance(value, np.ndarray)}
    same = [value for value in columns.values() if id(value) not in arrays]
    sources = {key: f"column{number}" for number, key in enumerate(arrays, 1)}
    picks = [sources.get(id(value), "?") for value in columns.values()]
    # FAIL spares a copy of each page that a statement changes: the transaction undoes it all anyway.
    head = f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) SELECT {', '.join(picks)}"
    if not arrays:
        ledger.execute(f"{head} WHERE true {on_conflict}", same)
        return
    count, row = len(next(iter(arrays.values()))), f"({','.join('?' * len(arrays))})"
    for start in range(0, count, _ROWS_A_STATEMENT):
        if (rows := min(_ROWS_A_STATEMENT, count - start)) < _ROWS_A_STATEMENT or not start:
            sql = f"{head} FROM (VALUES {','.join([row] * rows)}) WHERE true {on_conflict}"
            values = same + [None] * (rows * len(arrays))
        for offset, column in enumerate(arrays.values(), len(same)):
            values[offset :: len(arrays)] = column[start : start + rows].tolist()
        ledger.execute(sql, values)


_DATES = {"date", "closed_on", "start", "last_day", "cutoff", "train_start", "train_end"}
_ROWS_AT_ONCE = 1000  # as Python objects, rows take six times the memory


def read_frame(ledger: Ledger, sql: str, parameters: Parameters = ()) -> pd.DataFrame:
    """Columns that the ledger's schema holds as dates become timestamps."""
    cursor = ledger.execute(sql, parameters)
    cursor.row_factory = None
    names = [column[0] for column in cursor.description]
    parts = [
        pa.table(list(map(pa.array, zip(*rows, strict=True))), names)
        for rows in iter(partial(cursor.fetchmany, _ROWS_AT_ONCE), [])
    ]
    empty = pa.table([[] for _ in names], names)
    table = pa.concat_tables([empty, *parts], promote_options="permissive")
    for name in _DATES.intersection(names):
        table = table.set_column(names.index(name), name, table[name].cast(pa.timestamp("us")))
    return table.to_pandas(use_threads=False)
