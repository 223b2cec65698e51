"""How a vendor's bars differ from the stored ones. Large revisions wait until a person has seen them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from paperdesk.data.dataset import DataSet
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.stored_bars import StoredBars
from paperdesk.docstrings import documented
from paperdesk.errors import InputError
from paperdesk.market.symbols import days_by_label
from paperdesk.market.tables import BAR_FIELDS, KEYS, joined, to_arrow
from paperdesk.workspace import Home, Workspace, atomic_path

LARGE = 0.02  # of the price
_LARGE_STEP = 0.25  # from the stored history to a reply that shares no day with it
# Undoing a split leaves noise of about this relative size.
_ROUNDING = dict.fromkeys(BAR_FIELDS, 1e-4) | {"volume": 1e-3, "dividend": 1e-3}
_NOTHING = {"dividend": 0.0, "split": 1.0}
_WAITING = "waiting.parquet"
_COLUMNS = ["date", "symbol", "field", "old", "new", "change", "large"]


@dataclass(frozen=True)
class Comparison:
    rows: pd.DataFrame  # the new and the revised bars; `revised` tells them apart
    changes: pd.DataFrame  # a row for each revised value

    @property
    def large(self) -> set[str]:
        return set(self.changes.loc[self.changes["large"], "symbol"])


def compare(held: StoredBars, fresh: pd.DataFrame) -> Comparison:
    """A bar or a value that the vendor no longer gives is kept, and is no revision."""
    starts = fresh.groupby("symbol")["date"].min()
    firsts = pd.concat([starts, held.last_days], axis=1, join="inner").min(axis=1)
    stored = held.since(days_by_label(firsts)).astype({"symbol": "str"})
    stored, fresh, known = stored.fillna(_NOTHING), fresh.fillna(_NOTHING), fresh["symbol"].isin(firsts.index)
    newcomers, fresh = fresh[~known].assign(revised=False), fresh[known].reset_index(drop=True)
    keys = KEYS["bars"]
    before = fresh[keys].merge(stored, "left", on=keys)
    shared = before["close"].notna() | before["adj_close"].notna()
    old, new = before[shared], fresh[shared]
    changes = [_steps(stored, fresh[~fresh["symbol"].isin(new["symbol"].unique())])]
    revised = pd.Series(False, fresh.index)
    for name in BAR_FIELDS:
        differs = new[name].notna() & ~np.isclose(new[name], old[name], rtol=_ROUNDING[name], atol=0)
        if differs.any():
            was, now = old[differs], new[differs]
            change = (now[name] - was[name]) / was["close" if name == "dividend" else name]
            large = (change.abs() > LARGE) & (name not in ("high", "low", "volume"))
            values = now[keys].assign(field=name, old=was[name], new=now[name])
            changes.append(values.assign(change=change, large=large))
            revised[now.index] = True
    rows = fresh.fillna(before[list(BAR_FIELDS)]).assign(revised=revised)[revised | ~shared]
    rows = pd.concat([rows, newcomers], ignore_index=True) if len(rows) else newcomers
    return Comparison(rows, pd.concat(changes).sort_values(["symbol", "date"], ignore_index=True)[_COLUMNS])


def _steps(stored: pd.DataFrame, disjoint: pd.DataFrame) -> pd.DataFrame:
    """A reply that starts far from where the stored bars end may be another company under the same ticker."""
    last = stored[stored["symbol"].isin(disjoint["symbol"].unique())].sort_values("date")
    last = last.drop_duplicates("symbol", keep="last")[["symbol", "date", "close"]]
    first = disjoint.sort_values("date").drop_duplicates("symbol")
    first = first.merge(last, on="symbol", suffixes=("", "_last"))
    change = first["close"] * first["split"] / first["close_last"] - 1
    steps = first.assign(old=first["close_last"], new=first["close"])
    steps = steps.assign(field="first close", change=change, large=True)
    return steps.loc[(change.abs() > _LARGE_STEP) & (first["date"] > first["date_last"]), _COLUMNS]


def waiting_bars(dataset: DataSet) -> pd.DataFrame:
    """Those of the symbols that wait for `data accept` or `data settle`: the revised and the newer."""
    try:
        return pq.read_table(dataset.folder / _WAITING).to_pandas(date_as_object=False)
    except FileNotFoundError:
        return joined("bars")


def keep_waiting(dataset: DataSet, bars: pd.DataFrame) -> None:
    if bars.empty:
        (dataset.folder / _WAITING).unlink(missing_ok=True)
        return
    with atomic_path(dataset.folder / _WAITING) as scratch:
        pq.write_table(to_arrow("bars", bars), scratch)


@documented
def diff_data(name: str, version: int | None = None, *, home: Home = None) -> pd.DataFrame:
    """List the stored values that a vendor's revision changes.

    The columns are `date, symbol, field, old, new, change, large`. `change` is a fraction of the old value,
    or of the close if the field is a dividend. New bars are not listed.

    Parameters
    ----------
    name : str
        The data set.
    version : int, optional
        Show what this version changed. By default, show the revision that is waiting to be accepted or, if
        there is none, what the latest version changed.

    Examples
    --------
    >>> paperdesk.diff_data("us")
    """
    dataset = DataSet(Workspace.at(home), name)
    after = dataset.version(version)
    waiting = waiting_bars(dataset)
    if version is None and len(waiting):
        return compare(StoredBars(after), waiting).changes
    before = dataset.version(max(after.number - 1, 1))
    written = [part for part in after.segments.get("bars", ()) if part not in before.segments.get("bars", ())]
    fresh = StoredBars(after.part("bars", written))
    return compare(StoredBars(before), fresh.whole(fresh.spans.index)).changes


@documented
def accept_data(name: str, *, keep_stored: bool = False, home: Home = None) -> pd.DataFrame:
    """Accept the large revision that a pull has left waiting, and write it as a new version.

    Returns a row for each symbol, with the numbers of bars that were `added` and `revised`.

    Parameters
    ----------
    name : str
        The data set.
    keep_stored : bool
        Decline the revision for good, and take only the newer bars.

    Examples
    --------
    >>> paperdesk.accept_data("us", keep_stored=True)
    """
    dataset = DataSet(Workspace.at(home), name)
    dataset.version()
    with dataset.locked():
        version, waiting = dataset.version(), waiting_bars(dataset)
        if waiting.empty:
            raise InputError(f"No revision of {name!r} is waiting. `paperdesk data diff` shows the last one.")
        stored, recipe = StoredBars(version), Recipe.of(version) or Recipe()
        is_doubted = waiting["symbol"].isin(recipe.doubts)
        doubted, waiting = waiting[is_doubted], waiting[~is_doubted]
        if waiting.empty:
            raise InputError(" ".join(text for days in recipe.doubts.values() for text in days.values()))
        rows = compare(stored, waiting).rows
        if keep_stored:
            last_days = stored.last_days[waiting["symbol"].unique()]
            rows = rows[rows["date"] > last_days[rows["symbol"]].to_numpy()]
            recipe = replace(recipe, kept=recipe.kept | last_days.dt.strftime("%F").to_dict())
        version = dataset.publish(dataset.stage(append={"bars": rows}, notes=recipe.notes))
        keep_waiting(dataset, doubted)
    tally = counts(rows).reindex(sorted(waiting["symbol"].unique()), fill_value=0)
    return tally.reset_index().assign(version=version.number)


def counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Of a comparison's rows, how many are `added` and how many `revised`, by symbol."""
    return rows.assign(added=~rows["revised"]).groupby("symbol")[["added", "revised"]].sum()
