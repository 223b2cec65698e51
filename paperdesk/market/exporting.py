"""What data sets hold, for people and other programs."""

import io
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from paperdesk.errors import InputError, unknown_name
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import SCHEMAS, TableName, current_rows
from paperdesk.spreadsheets import to_csv
from paperdesk.workspace import Home, Workspace, atomic_path

_TABLES: dict[str, TableName] = {table: table for table in SCHEMAS}
_DESCRIPTION = ["name", "version", "basis", "frequency", "calendar", "symbols", "start", "end"]
_DESCRIPTION += ["events", "members", "sectors", "macro_series", "written_at"]


def export_data(
    name: str,
    table: str = "bars",
    *,
    symbols: list[str] | None = None,
    version: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """One table of a data set, in the layout that `import_data` reads back."""
    if table not in _TABLES:
        raise unknown_name("table", table, _TABLES)
    rows = current_rows(DataSet(Workspace.at(home), name).version(version), _TABLES[table])
    if symbols and "symbol" in rows:
        wanted, held = [canonical(symbol) for symbol in symbols], set(rows["symbol"].unique())
        for symbol in wanted:
            if symbol not in held:
                raise unknown_name(f"symbol in the {table} of {name!r}", symbol, held)
        rows = rows[rows["symbol"].isin(wanted)].reset_index(drop=True)
    return rows


def write_file(rows: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} is neither a .csv nor a .parquet file. Name one of those.")
    with atomic_path(path) as scratch:
        if path.suffix.lower() == ".parquet":
            rows.to_parquet(scratch, index=False)
        else:
            with scratch.open("w", encoding="utf-8", newline="") as file:
                write_csv(rows, file)


def write_csv(rows: pd.DataFrame, file: TextIO) -> None:
    """Millions of bars go through pyarrow, which is far faster, if no ticker needs quoting or guarding."""
    if "close" not in rows or not pd.Series(rows["symbol"].unique()).str.fullmatch(r"[\w^][\w.=&-]*").all():
        to_csv(rows, file)
        return
    to_csv(rows.head(0), file)
    table = pa.Table.from_pandas(rows, preserve_index=False).cast(SCHEMAS["bars"])
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for batch in table.to_batches(100_000):
        chunk = io.BytesIO()
        pyarrow.csv.write_csv(batch, chunk, options)
        file.write(chunk.getvalue().decode())


def list_data(name: str | None = None, *, home: Home = None) -> pd.DataFrame:
    """A row for each data set or, given a name, for each of its versions."""
    workspace = Workspace.at(home)
    if name is None:
        versions = [DataSet(workspace, each).version() for each in DataSet.names(workspace)]
    else:
        dataset = DataSet(workspace, name)
        versions = [dataset.version(number + 1) for number in range(dataset.version().number)]
    return pd.DataFrame([describe(version) for version in versions], columns=_DESCRIPTION)


def describe(version: Version) -> dict[str, Any]:
    def distinct(table: TableName, column: str) -> int:
        return len(version.read(table, [column])[column].unique())

    span = pc.min_max(version.read("bars", ["date"])["date"]).as_py()
    about = version.about
    values = [version.name, version.number, about.basis, about.frequency, about.calendar]
    values += [distinct("bars", "symbol"), span["min"], span["max"], len(current_rows(version, "events"))]
    values += [distinct("membership", "symbol"), distinct("sectors", "symbol"), distinct("macro", "series")]
    return dict(zip(_DESCRIPTION, [*values, version.created_at], strict=True))
