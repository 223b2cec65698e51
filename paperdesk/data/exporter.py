"""What data sets hold, for people and other programs."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetWriter

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.files.tidy import as_texts
from paperdesk.data.spool import Columns, Scratch, Spool, gathered
from paperdesk.data.stored_bars import StoredBars
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS, canonical
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, TableName, current_rows, joined
from paperdesk.spreadsheets import to_csv
from paperdesk.workspace import Home, Workspace, atomic_path

_TABLES: dict[str, TableName] = {table: table for table in SCHEMAS}
_DESCRIPTION = ["name", "version", "basis", "frequency", "calendar", "symbols", "start", "end"]
_DESCRIPTION += ["events", "members", "sectors", "macro_series", "fields", "written_at"]


@documented
def export_data(
    name: str,
    table: str = "bars",
    *,
    symbols: list[str] | None = None,
    version: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Return one table of a data set, in the layout that `import_data` reads back.

    Parameters
    ----------
    name : str
        The data set.
    table : {"bars", "events", "membership", "sectors", "macro", "fields", "splits", "universe"}
        The table to return. "fields" includes each day's `market_cap`, where it can be derived.
    symbols : list of str, optional
        Return only these symbols' rows.
    version : int, optional
        The version to read. By default, the latest.

    Examples
    --------
    >>> paperdesk.export_data("us", symbols=["KO", "PEP"])
    """
    source = _version(name, table, version, home)
    if table == "bars":
        stored = StoredBars(source)
        chosen = _chosen(source, table, stored.spans.index, symbols)
        bars = stored.since(dict.fromkeys(chosen, ALWAYS), by_date=True)
        return bars.assign(symbol=as_texts(bars["symbol"]))
    rows = _field_rows(source) if table == "fields" else current_rows(source, _TABLES[table])
    if "symbol" not in rows:
        return rows
    chosen = _chosen(source, table, pd.Index(rows["symbol"].unique()), symbols)
    return rows[rows["symbol"].isin(chosen)].reset_index(drop=True)


def export_parts(
    name: str, table: str, symbols: list[str] | None, version: int | None
) -> Iterator[pd.DataFrame]:
    """The rows of `export_data` in one or more frames, so that the bars need not fit in memory."""
    source = _version(name, table, version, None)
    if table == "bars" and source.segments.get("bars"):
        return _bars_by_date(source, sorted(_chosen(source, table, StoredBars(source).spans.index, symbols)))
    return iter([export_data(name, table, symbols=symbols, version=source.number)])


def _version(name: str, table: str, number: int | None, home: Home) -> Version:
    if table not in _TABLES:
        raise unknown_name("table", table, _TABLES)
    return DataSet(Workspace.at(home), name).version(number)


def _chosen(source: Version, table: str, held: pd.Index, symbols: list[str] | None) -> set[str]:
    wanted = [canonical(symbol) for symbol in symbols or ()]
    for symbol in wanted:
        if symbol not in held:
            raise unknown_name(f"symbol in the {table} of {source.name!r}", symbol, held.tolist())
    return set(wanted or held)


def _bars_by_date(source: Version, symbols: list[str]) -> Iterator[pd.DataFrame]:
    """Segments are mostly in order of symbol, so the bars pass through a spool."""
    names = pd.array(symbols, dtype="str")
    known = pa.array(symbols, pa.string())

    def chosen(batch: pa.RecordBatch) -> pa.RecordBatch:
        coded = batch["symbol"].dictionary_encode()
        numbers = pc.index_in(coded.dictionary, known).take(coded.indices)
        batch = batch.set_column(batch.schema.get_field_index("symbol"), "symbol", numbers)
        return batch.filter(numbers.is_valid()) if numbers.null_count else batch

    def columns(batches: list[pa.RecordBatch]) -> Columns:
        rows = pa.Table.from_batches(batches)
        days = pd.Categorical(rows["date"].cast(pa.int32()).to_numpy())
        return {"date": days} | {name: rows[name].to_numpy() for name in ("symbol", *BAR_FIELDS)}

    batches = filter(len, map(chosen, source.batches("bars", SCHEMAS["bars"].names)))
    for bars in Spool(map(columns, gathered(batches, len)), Scratch(source.folder), key="date").parts():
        bars["date"] = np.asarray(bars["date"], np.int64)
        keys = (bars["date"] << 32) + bars["symbol"]
        if not (keys[1:] > keys[:-1]).all():
            order = np.argsort(keys, kind="stable")
            in_force = order[np.append(np.diff(keys[order]) != 0, True)]
            bars = {name: values[in_force] for name, values in bars.items()}
        dates = (bars["date"] * 86_400_000).view("M8[ms]")
        yield pd.DataFrame(bars | {"date": dates, "symbol": names.take(bars["symbol"])}, copy=False)


def _field_rows(source: Version) -> pd.DataFrame:
    """`expires` is there only if some value has its own."""
    rows = current_rows(source, "fields")
    if source.segments.get("bars") and (rows["field"] == "shares").any():
        market = Market(source)
        if "market_cap" in market.fields.derived:
            values = market.panel("market_cap")
            columns, days = np.nonzero(~np.isnan(values.T))
            caps = {"symbol": market.tickers_at(days, columns), "field": "market_cap"}
            caps |= {"date": market.dates[days], "known": market.dates[days], "value": values[days, columns]}
            rows = joined("fields", [rows, pd.DataFrame(caps)])
    return rows.drop(columns="expires") if rows["expires"].isna().all() else rows


def write_file(parts: Iterable[pd.DataFrame], path: Path) -> int:
    """Write one or more frames as one table. Returns the number of rows."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} is neither a .csv nor a .parquet file. Name one of those.")
    count = 0
    with atomic_path(path) as scratch, ExitStack() as stack:
        for number, rows in enumerate(parts):
            count += len(rows)
            if path.suffix.lower() == ".csv":
                with scratch.open("a", encoding="utf-8", newline="") as file:
                    to_csv(rows, file, header=not number)
                continue
            table = pa.Table.from_pandas(rows, preserve_index=False)
            if not number:
                writer = ParquetWriter(scratch, table.schema, use_dictionary=["date", "symbol"])
                stack.enter_context(writer)
            writer.write_table(table)
    return count


@documented
def list_data(name: str | None = None, *, home: Home = None) -> pd.DataFrame:
    """List the data sets, with each one's price basis, frequency, dates and numbers of symbols and series.

    Parameters
    ----------
    name : str, optional
        List this data set's versions instead.

    Examples
    --------
    >>> paperdesk.list_data("us")
    """
    workspace = Workspace.at(home)
    if name is None:
        versions = [DataSet(workspace, each).version() for each in workspace.dataset_names()]
    else:
        dataset = DataSet(workspace, name)
        versions = [dataset.version(number + 1) for number in range(dataset.version().number)]
    return pd.DataFrame(map(describe, versions), columns=_DESCRIPTION)


@documented
def list_fields(name: str, *, home: Home = None) -> pd.DataFrame:
    """List the fields that strategies can read from a data set, with the first day on which each was known.

    `origin` is "derived" for a field that Paperdesk works out, such as `market_cap`, and otherwise "stored".

    Parameters
    ----------
    name : str
        The data set.

    Examples
    --------
    >>> paperdesk.list_fields("us")
    """
    fields = Market(DataSet(Workspace.at(home), name).version()).fields
    first_known = fields.first_known
    return pd.DataFrame(
        {
            "field": list(first_known),
            "first_known": np.array(list(first_known.values()), "M8[D]"),
            "origin": ["derived" if field in fields.derived else "stored" for field in first_known],
        }
    )


def describe(version: Version) -> dict[str, Any]:
    def distinct(table: TableName, column: str) -> int:
        return len(version.read(table, [column])[column].unique())

    symbols, ends = version.extent.spans, version.extent.days["day"].cast(pa.date32())
    about = version.about
    values = [version.name, version.number, about.basis, about.frequency, about.calendar, len(symbols)]
    values += [*pc.min_max(ends).as_py().values(), len(current_rows(version, "events"))]
    values += [distinct("membership", "symbol"), distinct("sectors", "symbol"), distinct("macro", "series")]
    values.append(len({name for batch in version.batches("fields", ["field"]) for name in batch[0].unique()}))
    return dict(zip(_DESCRIPTION, [*values, version.created_at], strict=True))
