"""Which values of some fields are new to a data set. It works a field at a time, to spare memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.data.dataset import Segment
from paperdesk.data.files.fields import FieldRows
from paperdesk.data.merge.changes import Changes
from paperdesk.errors import InputError, counted, listed, unknown_name
from paperdesk.market.market_cap import DIVIDENDS_IN_CLOSES
from paperdesk.market.tables import SCHEMAS, TableName, to_arrow
from paperdesk.market.universe import TRADED, Rule

_PERIOD = ["symbol", "date"]
_STATEMENT = [*_PERIOD, "known"]


def merge_fields(changes: Changes, files: Sequence[FieldRows], replacing: bool) -> None:
    """With `replacing`, what is stored of the files' fields is dropped for the symbols that they cover."""
    added, counts = [], Counter[str]()
    stored_table = changes.version.read("fields") if replacing and files else None
    last_bar = pc.max(changes.version.extent.days["day"].cast(pa.date32())).as_py() if files else None
    for name in sorted({name for file in files for name in file.rows["field"].unique()}):
        given = [(file.rows[file.rows["field"] == name], file.lagged) for file in files]
        stored = _frame(changes.version.read_field(name))
        earlier = len(stored)
        if stored_table is not None:
            symbols = sorted({symbol for rows, _ in given for symbol in rows["symbol"].unique()})
            dropped = pc.field("symbol").isin(symbols) & (pc.field("field") == name)
            stored_table, stored = stored_table.filter(~dropped), stored[~stored["symbol"].isin(symbols)]
        fresh = []
        for rows, lagged in given:
            if len(rows):
                news = to_arrow("fields", rows)
                if len(stored):
                    news = to_arrow("fields", _news(name, _frame(news), stored, lagged, counts))
                fresh.append(news)
                if len(given) > 1:
                    stored = pd.concat([stored, _frame(news)], ignore_index=True)
        if earlier and last_bar:
            counts["late"] += sum(
                pc.sum(pc.less_equal(rows["known"], last_bar)).as_py() or 0 for rows in fresh
            )
        added += fresh
    if stored_table is not None and len(stored_table) < len(changes.version.read("fields", ["known"])):
        changes.overwrite["fields"] = stored_table
    if added:
        changes.add("fields", pa.concat_tables(added), counts["corrected"] + counts["restated"])
    priced = set(changes.spans().index) if files else set()
    if priced and (
        unpriced := sorted({name for file in files for name in file.rows["symbol"].unique()} - priced)
    ):
        changes.notices.append(
            f"The data set has no prices for {listed(unpriced)}, whose fields are kept for later."
        )
    if counts["restated"]:
        changes.notices.append(
            f"{counted(counts['restated'], 'field value')} changed, and the file does not say when. The new "
            "ones count from tomorrow; import with --replace to correct history instead."
        )
    if late := counts["late"]:
        changes.notices.append(
            f"{counted(late, 'field value')} changed what was known on earlier days. New backtests use them. "
            "A live account keeps what it knew, and `paperdesk verify` shows the difference."
        )


def _frame(rows: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = rows.cast(SCHEMAS["fields"]).to_pandas(date_as_object=False)
    return frame


def _news(
    name: str, rows: pd.DataFrame, stored: pd.DataFrame, lagged: bool, counts: Counter[str]
) -> pd.DataFrame:
    stored = stored.drop_duplicates(_STATEMENT, keep="last")
    both = rows.merge(stored, "left", _STATEMENT, suffixes=("", "_stored"))
    is_stored = both["value_stored"].notna()
    both["expires"] = both["expires"].fillna(both["expires_stored"])
    same_life = (both["expires"] == both["expires_stored"]) | both["expires"].isna()
    if not lagged:
        fresh = ~(_same(both["value"], both["value_stored"]) & same_life)
        counts["corrected"] += int((fresh & is_stored).sum())
        return both[fresh]
    latest = stored.sort_values("known").drop_duplicates(_PERIOD, keep="last")
    latest = rows[_PERIOD].merge(latest, "left", _PERIOD)
    if (moved := latest["value"].notna() & ~is_stored).any():
        row = both[moved].iloc[0]
        raise InputError(
            f"{row['symbol']}'s {name} for {row['date']:%Y-%m-%d} is stored with another day on which it "
            "became known. Give the same --lag as before, or add --replace to use the new one throughout."
        )
    # A vendor's restated figure was not known at the usual lag, and today's decision may have been made.
    restated = (
        is_stored & ~_same(both["value"], both["value_stored"]) & ~_same(both["value"], latest["value"])
    )
    delay = (pd.Timestamp.today().normalize() + pd.Timedelta(days=1) - both["known"]).clip(pd.Timedelta(0))
    relived = both.assign(value=both["value_stored"])[is_stored & ~same_life]
    counts["restated"] += int(restated.sum())
    counts["corrected"] += len(relived)
    later = both.assign(known=both["known"] + delay, expires=both["expires"] + delay)
    return pd.concat([both[~is_stored], relived, later[restated]])


def _same(values: pd.Series, others: pd.Series) -> pd.Series:
    """Within what saving a number as text can lose."""
    return pd.Series(np.isclose(values, others, 1e-12, 0), values.index)


def merge_universe(changes: Changes, text: str) -> None:
    """After the bars and fields, since the rule must have something to rank by."""
    rules = [] if text.strip().lower() == "all" else [Rule.parse(text)._asdict()]
    if rules != changes.version.read("universe").to_pylist():
        changes.overwrite["universe"] = pa.Table.from_pylist(rules, SCHEMAS["universe"])
    for by in (rule["by"] for rule in rules):
        if by == TRADED:
            if not any(part.null_count < len(part) for part in _column(changes, "bars", "volume")):
                raise InputError("The prices have no volume, so none is the most traded. Rank by a field.")
            continue
        names = {name for part in _column(changes, "fields", "field") for name in part.unique().to_pylist()}
        has_splits = changes.about.basis == "raw" or any(map(len, _column(changes, "splits", "ratio")))
        if by == "market_cap" and by not in names and changes.about.dividends_in_closes:
            raise InputError(f"market_cap cannot rank every stock: {DIVIDENDS_IN_CLOSES}")
        if by not in (names := names | ({"market_cap"} if "shares" in names and has_splits else set())):
            raise unknown_name("field to rank by", by, [TRADED, *names])


def _column(changes: Changes, table: TableName, name: str) -> Iterator[pa.Array]:
    """As it will be, in parts."""
    if table not in changes.overwrite:
        yield from (batch[0] for batch in changes.version.batches(table, [name]))
    for rows in (changes.overwrite.get(table), changes.append.get(table)):
        if isinstance(rows, Segment):
            yield from (batch[0] for batch in changes.version.part(table, [rows]).batches(table, [name]))
        elif rows is not None:
            yield (rows if isinstance(rows, pa.Table) else to_arrow(table, rows))[name]
