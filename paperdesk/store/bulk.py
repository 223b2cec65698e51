"""Writing columns of values as rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paperdesk.store.ledger import Ledger

_ROWS_A_STATEMENT = 200  # one statement for many rows runs about twice as fast as one for each


def insert(ledger: Ledger, table: str, columns: Mapping[str, Any], on_conflict: str = "") -> None:
    """Each value is an array with one entry a row, or one value for all rows. NaN is stored as NULL."""
    same = {name: value for name, value in columns.items() if not isinstance(value, np.ndarray)}
    varying = {name: value for name, value in columns.items() if name not in same}
    count = len(next(iter(varying.values()))) if varying else 1
    row = f"({','.join([*(f'?{n + 1}' for n in range(len(same))), *'?' * len(varying)])})"
    head = f"INSERT INTO {table} ({', '.join([*same, *varying])}) VALUES "
    for start in range(0, count, _ROWS_A_STATEMENT):
        rows = min(_ROWS_A_STATEMENT, count - start)
        values = [*same.values(), *[None] * (rows * len(varying))]
        for offset, column in enumerate(varying.values(), len(same)):
            values[offset :: len(varying)] = column[start : start + rows].tolist()
        ledger.execute(f"{head}{','.join([row] * rows)} {on_conflict}", values)
