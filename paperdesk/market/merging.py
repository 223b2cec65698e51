"""Merges tidy tables into a data set: what is new, what is revised, and nothing where nothing changed.

`merge` does it all. To look before publishing, hold `DataSet.locked()` and call `plan`, then `Changes.stage`.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.errors import InputError
from paperdesk.market.bar_merging import REVISION_COLUMNS, merge_bars
from paperdesk.market.calendar import exchange
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.files import Prices
from paperdesk.market.files.tidy import in_key_order
from paperdesk.market.joining import Scale
from paperdesk.market.member_lists import with_lists
from paperdesk.market.monthly import with_months_finished
from paperdesk.market.permnos import linked
from paperdesk.market.tables import KEYS, SCHEMAS, About, Frames, Source, TableName, current_rows, to_arrow

_IN_ADJUSTED_PRICES = ["split", "dividend", "spinoff"]


@dataclass(frozen=True)
class Incoming:
    """Tables as the readers give them, one for each file or download."""

    prices: Sequence[Prices] = ()
    events: Sequence[pd.DataFrame] = ()
    membership: Sequence[pd.DataFrame] = ()
    sectors: Sequence[pd.DataFrame] = ()
    macro: Sequence[pd.DataFrame] = ()
    calendar: str | None = None
    replace: bool = False
    """Drop what is stored for these symbols' bars, these series and these other tables first."""


@dataclass
class Changes:
    """What merging would do. False where it would change nothing."""

    about: About
    append: dict[TableName, pa.Table] = field(default_factory=dict)
    overwrite: dict[TableName, pa.Table] = field(default_factory=dict)
    new: dict[TableName, int] = field(default_factory=dict)
    revised: dict[TableName, int] = field(default_factory=dict)
    revisions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=REVISION_COLUMNS))
    """`date, symbol, field, old, new` for each revised value of a bar."""
    notices: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """Why a symbol's revised bars would make a false return, by symbol. `merge` refuses these."""
    notes: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.append or self.overwrite or self.notes)

    def stage(self, dataset: DataSet, notes: dict[str, Any] | None = None) -> Version:
        all_notes = self.notes | (notes or {})
        return dataset.stage(append=self.append, overwrite=self.overwrite, about=self.about, notes=all_notes)


def merge(dataset: DataSet, incoming: Incoming) -> tuple[Version, Changes]:
    """Publish the next version, if anything changed. Returns the latest version either way."""
    with dataset.locked():
        stored = dataset.version() if dataset.latest_number() else None
        changes = plan(stored, incoming)
        if changes.broken:
            raise InputError(next(iter(changes.broken.values())))
        if changes:
            return dataset.publish(changes.stage(dataset)), changes
        if stored is None:
            raise InputError("The files have no rows to import. Give files with rows below their headers.")
        return stored, changes


def plan(stored: Version | None, incoming: Incoming, today: date | None = None) -> Changes:
    """Compare the tables with a version. Nothing is written. Macro revisions are known after `today`."""
    source: Source = stored or Frames({})
    notes = dict(stored.notes) if stored else {}
    changes = Changes(source.about)
    events = _plan_bars(source, notes, incoming, changes) if incoming.prices else []
    if incoming.calendar and incoming.calendar != notes.get("calendar"):
        exchange(incoming.calendar, date.today().year - 1, date.today().year + 1)
        changes.notes["calendar"] = incoming.calendar
    changes.about = replace(
        changes.about, calendar=incoming.calendar or notes.get("calendar", changes.about.calendar)
    )

    if changes.about.basis == "adjusted":
        _refuse_booked_twice(incoming.events)
    _plan_rows(source, "events", events, incoming.events, incoming.replace, changes)
    _plan_membership(source, incoming, changes)
    _plan_rows(source, "sectors", [], incoming.sectors, incoming.replace, changes)
    macro = [*incoming.macro, *(prices.macro for prices in incoming.prices if prices.macro is not None)]
    if macro := [edition for edition in macro if len(edition)]:
        _plan_macro(source, macro, incoming.replace, today or date.today(), changes)
    return changes


def _plan_bars(
    source: Source, notes: dict[str, Any], incoming: Incoming, changes: Changes
) -> list[pd.DataFrame]:
    """Returns the events that came with the prices."""
    stored = source.read("bars")
    last_bars = notes.get("permnos", {})
    scales = {symbol: Scale(*factors) for symbol, factors in notes.get("chained", {}).items()}
    if incoming.replace and len(stored):
        symbols = {symbol for prices in incoming.prices for symbol in prices.bars["symbol"].unique()}
        kept = stored.filter(pc.invert(pc.is_in(stored["symbol"], pa.array(sorted(symbols)))))
        scales = {symbol: scale for symbol, scale in scales.items() if symbol not in symbols}
        last_bars = {permno: bar for permno, bar in last_bars.items() if bar[1] not in symbols}
        if len(kept) < len(stored):
            changes.overwrite["bars"] = stored = kept
    redated = with_months_finished(stored, incoming.prices) if source.about.frequency == "monthly" else None
    if redated is not None:
        changes.overwrite["bars"] = stored = redated
    files, last_bars = linked(incoming.prices, last_bars)
    bars = merge_bars(stored, source.about, scales, files)
    changes.about, changes.revisions = bars.about, bars.revisions
    changes.notices, changes.broken = bars.notices, bars.broken
    _record(changes, "bars", bars.rows, len(bars.revisions.drop_duplicates(["date", "symbol"])))
    chained = {symbol: list(astuple(scale)) for symbol, scale in bars.scales.items() if scale != Scale()}
    if changes:
        latest = {"chained": chained, "permnos": last_bars}
        changes.notes |= {key: value for key, value in latest.items() if value != notes.get(key, {})}
    return [*bars.events, *(prices.events for prices in files if prices.events is not None)]


def _refuse_booked_twice(given: Sequence[pd.DataFrame]) -> None:
    for events in given:
        for event in events[events["kind"].isin(_IN_ADJUSTED_PRICES)].head(1).itertuples():
            raise InputError(
                f"The prices are adjusted, so {event.symbol}'s {event.kind} on {event.date:%Y-%m-%d} "
                "is in them already. Leave such events out, or import prices as traded with --basis raw."
            )


def _record(changes: Changes, table: TableName, rows: pa.Table, revised: int) -> None:
    changes.new[table], changes.revised[table] = len(rows) - revised, revised
    if len(rows):
        changes.append[table] = rows


def _in_schema(table: TableName, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    tables = [SCHEMAS[table].empty_table(), *(to_arrow(table, frame) for frame in frames)]
    return pa.concat_tables(tables).to_pandas(date_as_object=False)


def _plan_rows(
    source: Source,
    table: TableName,
    implied: Sequence[pd.DataFrame],
    given: Sequence[pd.DataFrame],
    replacing: bool,
    changes: Changes,
) -> None:
    """`implied` rows came with the prices; `given` ones overrule them."""
    if not implied and not given:
        return
    keys, stored = KEYS[table], current_rows(source, table)
    parts = [
        in_key_order(_in_schema(table, frames), keys, f"The {table} files") for frames in (implied, given)
    ]
    rows = pd.concat(parts).drop_duplicates(keys, keep="last")
    fresh = rows[~_among(rows, stored, list(rows))]
    _record(changes, table, to_arrow(table, fresh), int(_among(fresh, stored, keys).sum()))
    if replacing and given and not _among(stored, rows, keys).all():
        changes.append.pop(table, None)
        changes.overwrite[table] = to_arrow(table, rows)
        changes.notices.append(f"Rows removed from {table}: {(~_among(stored, rows, keys)).sum():,}.")


def _plan_membership(source: Source, incoming: Incoming, changes: Changes) -> None:
    spells = [table for table in incoming.membership if "date" not in table]
    if lists := [table for table in incoming.membership if "date" in table]:
        stored = [] if incoming.replace else [current_rows(source, "membership")]
        known = _in_schema("membership", stored + spells).drop_duplicates(KEYS["membership"], keep="last")
        spells = [with_lists(known, pd.concat(lists))]
    _plan_rows(source, "membership", [], spells, incoming.replace or bool(lists), changes)


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.typing.NDArray[np.bool_]:
    both = pd.concat([others[columns].drop_duplicates(), rows[columns]])
    return np.asarray(both.duplicated())[len(both) - len(rows) :]


def _plan_macro(
    source: Source, editions: Sequence[pd.DataFrame], replacing: bool, today: date, changes: Changes
) -> None:
    rows = current_rows(source, "macro")
    if replacing:
        replaced = rows["series"].isin({name for edition in editions for name in edition["series"].unique()})
        if replaced.any():
            rows = rows[~replaced]
            changes.overwrite["macro"] = to_arrow("macro", rows)
    stored_count, revised = len(rows), 0
    # Tomorrow, since today's decision may have been made without it.
    revision_day = pd.Timestamp(today) + pd.Timedelta(days=1)
    for edition in sorted(editions, key=lambda own: own["date"].max()):
        edition = _in_schema("macro", [edition])
        latest = rows.drop_duplicates(["series", "date"], keep="last")
        both = edition.merge(latest, how="left", on=["series", "date"], suffixes=("", "_stored"))
        seen = _among(edition, rows, list(edition)) | np.isclose(
            both["value"], both["value_stored"], 1e-7, 1e-10
        )
        backdated = both["known"] <= both["known_stored"]
        both["known"] = both["known"].mask(backdated, both["known_stored"].clip(lower=revision_day))
        revised += int((both["value_stored"].notna() & ~seen).sum())
        rows = pd.concat([rows, both.loc[~seen, list(edition)]], ignore_index=True)
    _record(changes, "macro", to_arrow("macro", rows.iloc[stored_count:]), revised)
    if revised:
        changes.notices.append(
            f"{revised:,} macro values were revised. Decisions up to today keep the earlier values; "
            "import with --replace to correct history instead."
        )
