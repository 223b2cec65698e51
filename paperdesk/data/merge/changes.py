"""What an import would change, and the merging of events, membership, sectors and macro series."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.data.dataset import DataSet, Rows, Segment, Version
from paperdesk.data.files.reference_data import with_lists
from paperdesk.data.files.tidy import bars_of, in_key_order
from paperdesk.data.merge.splice import Run, runs_of
from paperdesk.data.spool import gathered
from paperdesk.data.stored_bars import StoredBars
from paperdesk.market.symbols import days_by_label
from paperdesk.market.tables import KEYS, About, TableName, among, current_rows, in_force, joined

Tables = Sequence[pd.DataFrame]


@dataclass
class Changes:
    """False where there are none. Bars are written as they are merged, and so are held as a segment."""

    dataset: DataSet
    version: Version  # the one that they change
    about: About
    append: dict[TableName, Rows] = field(default_factory=dict)
    overwrite: dict[TableName, Rows] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    new_rows: int = 0
    revised_rows: int = 0
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why symbols were left out

    def __bool__(self) -> bool:
        return bool(self.append or self.overwrite or self.notes)

    def add(self, table: TableName, rows: Rows, revised: int) -> None:
        count = rows.rows if isinstance(rows, Segment) else len(rows)
        self.new_rows += count - revised
        self.revised_rows += revised
        if count:
            self.append[table] = rows

    def bars(self, kept: bool = True, added: bool = True) -> Version:
        """The stored bars that stay, then those that this import adds."""
        stays = self.version.segments.get("bars", ())
        segments = ([self.overwrite["bars"]] if "bars" in self.overwrite else [*stays]) if kept else []
        segments += [self.append["bars"]] if added and "bars" in self.append else []
        return self.version.part("bars", [segment for segment in segments if segment.rows])

    def spans(self) -> pd.DataFrame:
        """Each symbol's `first` and `last` date, as they will be."""
        return StoredBars(self.bars()).spans

    def events(self) -> pd.DataFrame:
        """As they will be."""
        kept = self.overwrite.get("events", current_rows(self.version, "events"))
        return in_force("events", [kept, self.append.get("events", kept[:0])]).sort_values(KEYS["events"])

    def bars_since(self, starts: Mapping[str, int], fields: Sequence[str]) -> Iterator[tuple[str, Run]]:
        """Each of these symbols' bars as they will be, from its own day on, in order of symbol."""
        if not starts:
            return
        bars = StoredBars(self.bars())
        ends = days_by_label(bars.last_days)
        for symbols in gathered(sorted(starts.keys() & ends), lambda s: max(ends[s] - starts[s], 0)):
            rows = bars.since({symbol: starts[symbol] for symbol in symbols}, fields=fields)
            yield from ((symbol, run) for symbol, run, _ in runs_of(bars_of(rows)))

    def publish(self) -> Version:
        return self.dataset.publish(self.dataset.stage(self.append, self.overwrite, self.about, self.notes))


def merge_rows(
    changes: Changes, table: TableName, given: Tables, replacing: bool, implied: Tables = ()
) -> None:
    """`implied` rows came with the prices; `given` ones overrule them."""
    if not implied and not given:
        return
    keys, stored = KEYS[table], current_rows(changes.version, table)
    parts = [in_key_order(joined(table, frames), keys, f"The {table} files") for frames in (implied, given)]
    rows = pd.concat(parts).drop_duplicates(keys, keep="last")
    fresh = rows[~among(rows, stored, list(rows))]
    changes.add(table, fresh, int(among(fresh, stored, keys).sum()))
    if replacing and given and (removed := (~among(stored, rows, keys)).sum()):
        changes.append.pop(table, None)
        changes.overwrite[table] = rows
        changes.notices.append(f"Rows removed from {table}: {removed:,}.")


def merge_membership(changes: Changes, tables: Tables, replacing: bool) -> None:
    spells = [table for table in tables if "date" not in table]
    if lists := [table for table in tables if "date" in table]:
        stored = [] if replacing else [current_rows(changes.version, "membership")]
        known = in_force("membership", stored + spells)
        spells = [with_lists(known, pd.concat(lists))]
    merge_rows(changes, "membership", spells, replacing or bool(lists))


def merge_macro(changes: Changes, editions: Tables, replacing: bool) -> None:
    if not (editions := [edition for edition in editions if len(edition)]):
        return
    stored = current_rows(changes.version, "macro")
    replaced = stored["series"].isin({name for edition in editions for name in edition["series"].unique()})
    if replacing and replaced.any():
        changes.overwrite["macro"] = stored = stored[~replaced]
    # Tomorrow, since today's decision may have been made without it.
    rows, revised = macro_news(stored, editions, pd.Timestamp.today().normalize() + pd.Timedelta(days=1))
    changes.add("macro", rows, revised)
    if revised:
        changes.notices.append(
            f"{revised:,} macro values were revised. Decisions up to today keep the earlier values; "
            "import with --replace to correct history instead."
        )


def macro_news(
    stored: pd.DataFrame, editions: Tables, revision_day: pd.Timestamp
) -> tuple[pd.DataFrame, int]:
    """The new and the revised values, and how many are revised. Those are known from `revision_day`."""
    rows, revised = stored, 0
    for edition in sorted(editions, key=lambda edition: edition["date"].max()):
        edition = joined("macro", [edition])
        latest = rows.drop_duplicates(["series", "date"], keep="last")
        both = edition.merge(latest, how="left", on=["series", "date"], suffixes=("", "_stored"))
        unchanged = np.isclose(both["value"], both["value_stored"], 1e-7, 1e-10)
        seen = among(edition, rows, list(edition)) | unchanged
        backdated = both["known"] <= both["known_stored"]
        both["known"] = both["known"].mask(backdated, both["known_stored"].clip(lower=revision_day))
        revised += int((both["value_stored"].notna() & ~seen).sum())
        rows = pd.concat([rows, both.loc[~seen, list(edition)]], ignore_index=True)
    return rows.iloc[len(stored) :], revised
