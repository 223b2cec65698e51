"""Large revisions wait beside a data set until a person has seen them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from paperdesk.data.dataset import DataSet
from paperdesk.data.pull.comparison import compare
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.stored_bars import StoredBars
from paperdesk.errors import InputError
from paperdesk.market.tables import joined, to_arrow
from paperdesk.market.tickers import ALWAYS
from paperdesk.workspace import Home, Workspace, atomic_path


def waiting_bars(dataset: DataSet) -> pd.DataFrame:
    """Those of the symbols whose large revision waits for `data accept`: the revised and the newer."""
    try:
        return pq.read_table(_waiting_file(dataset)).to_pandas(date_as_object=False)
    except FileNotFoundError:
        return joined("bars")


def keep_waiting(dataset: DataSet, bars: pd.DataFrame) -> None:
    if bars.empty:
        _waiting_file(dataset).unlink(missing_ok=True)
        return
    with atomic_path(_waiting_file(dataset)) as scratch:
        pq.write_table(to_arrow("bars", bars), scratch)


def _waiting_file(dataset: DataSet) -> Path:
    return dataset.folder / "waiting.parquet"


def diff_data(name: str, version: int | None = None, *, home: Home = None) -> pd.DataFrame:
    """The values that the waiting revision would change; else those that a version (the latest) changed.

    `change` is relative to the old value or, for a dividend, to the close. New bars are not listed.
    """
    dataset = DataSet(Workspace.at(home), name)
    after = dataset.version(version)
    waiting = waiting_bars(dataset)
    if version is None and len(waiting):
        return compare(StoredBars(after), waiting).changes
    before = dataset.version(max(after.number - 1, 1))
    written = [own for own in after.segments.get("bars", ()) if own not in before.segments.get("bars", ())]
    fresh = StoredBars(replace(after, segments={"bars": written}))
    bars = fresh.since(dict.fromkeys(fresh.spans.index, ALWAYS)).astype({"symbol": "str"})
    return compare(StoredBars(before), bars).changes


def accept_data(name: str, *, keep_stored: bool = False, home: Home = None) -> pd.DataFrame:
    """Publish the waiting revision as a new version; returns the bars added and revised, by symbol.

    With `keep_stored` only the newer bars are taken, and later pulls leave the stored ones alone.
    """
    dataset = DataSet(Workspace.at(home), name)
    dataset.version()
    with dataset.locked():
        version, waiting = dataset.version(), waiting_bars(dataset)
        if waiting.empty:
            raise InputError(f"No revision of {name!r} is waiting. `paperdesk data diff` shows the last one.")
        stored, recipe = StoredBars(version), Recipe.of(version) or Recipe()
        rows = compare(stored, waiting).rows
        if keep_stored:
            last_days = stored.last_days[waiting["symbol"].unique()]
            rows = rows[rows["date"] > last_days[rows["symbol"]].to_numpy()]
            recipe = replace(recipe, kept=recipe.kept | last_days.dt.strftime("%F").to_dict())
        version = dataset.publish(dataset.stage(append={"bars": rows}, notes=recipe.notes))
        keep_waiting(dataset, joined("bars"))
    tally = counts(rows).reindex(sorted(waiting["symbol"].unique()), fill_value=0)
    return tally.reset_index().assign(version=version.number)


def counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Of a comparison's rows, how many are `added` and how many `revised`, by symbol."""
    return rows.assign(added=~rows["revised"]).groupby("symbol")[["added", "revised"]].sum()
