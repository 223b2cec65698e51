"""A query's rows as a frame."""

from functools import partial

import pandas as pd
import pyarrow as pa

from paperdesk.store.ledger import Ledger, Parameters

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
