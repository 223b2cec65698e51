"""Columns into rows and back, in bulk. A backtest writes hundreds of thousands, so this is plain SQL."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.store.ledger import Ledger, Parameters

_ROWS_A_STATEMENT = 250  # one statement for many rows runs about twice as fast as one for each


def insert(ledger: Ledger, table: str, columns: Mapping[str, Any], on_conflict: str = "") -> None:
    """Each value is an array with one entry a row, or one value for all rows. NaN is stored as NULL.

    Call it inside a transaction. Passing values is half the cost, so a statement is given no column twice,
    and just one value of a column that does not vary in its rows.
    """
    same = {name: value for name, value in columns.items() if not isinstance(value, np.ndarray)}
    arrays = {name: value for name, value in columns.items() if name not in same}
    # FAIL spares a copy of each page that a statement changes: the transaction undoes it all anyway.
    head = f"INSERT OR FAIL INTO {table} ({', '.join(same | arrays)})"
    count = len(next(iter(arrays.values()))) if arrays else 1
    for start in range(0, count, _ROWS_A_STATEMENT):
        rows = min(_ROWS_A_STATEMENT, count - start)
        values, places = list(same.values()), [0] * len(same)
        varying: list[list[Any]] = []
        for array in arrays.values():
            part = array[start : start + rows].tolist()
            if part[0] == part[-1] and part.count(part[0]) == rows:
                values.append(part[0])
                places.append(0)
            elif part in varying:
                places.append(varying.index(part) + 1)
            else:
                varying.append(part)
                places.append(len(varying))
        first = len(values)
        values += [None] * (rows * len(varying))
        for offset, part in enumerate(varying, first):
            values[offset :: len(varying)] = part
        ledger.execute(_statement(head, tuple(places), rows, on_conflict), values)


@lru_cache(64)
def _statement(head: str, places: tuple[int, ...], rows: int, on_conflict: str) -> str:
    """Each column's place is among the values of a row, counted from 1, or 0 if it has one value for all."""
    picks = ", ".join(f"column{place}" if place else "?" for place in places)
    row = f"({','.join('?' * max(places)) or 'NULL'})"
    return f"{head} SELECT {picks} FROM (VALUES {','.join([row] * rows)}) WHERE true {on_conflict}"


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
