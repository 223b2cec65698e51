"""What an import would change in a data set. Nothing is written until all of it is known."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from paperdesk.data.dataset import Version
from paperdesk.market.tables import About, TableName


@dataclass
class Changes:
    """False where there are none."""

    version: Version  # the one that they change
    about: About
    append: dict[TableName, pd.DataFrame | pa.Table] = field(default_factory=dict)
    overwrite: dict[TableName, pd.DataFrame | pa.Table] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    new_rows: int = 0
    revised_rows: int = 0
    notices: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.append or self.overwrite or self.notes)

    def add(self, table: TableName, rows: pd.DataFrame | pa.Table, revised: int) -> None:
        self.new_rows += len(rows) - revised
        self.revised_rows += revised
        if len(rows):
            self.append[table] = rows
