"""Imports users' files and DataFrames into a data set."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from paperdesk.errors import InputError
from paperdesk.market import files
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.event_checks import event_faults
from paperdesk.market.exporting import describe
from paperdesk.market.files.cells import NoRows
from paperdesk.market.files.opening import SUFFIXES
from paperdesk.market.market import Market
from paperdesk.market.merging import Incoming, merge
from paperdesk.progress import track
from paperdesk.workspace import Home, Workspace

Sources: TypeAlias = "files.Source | Sequence[files.Source] | None"
_NOT_DATA = (".", "~$", "__macosx", "readme", "license", "licence")


def import_data(
    *prices: Sources,
    name: str,
    symbol: str | None = None,
    membership: Sources = None,
    sectors: Sources = None,
    macro: Sources = None,
    events: Sources = None,
    calendar: str | None = None,
    basis: str | None = None,
    replace: bool = False,
    columns: Mapping[str, str] | None = None,
    header: Sequence[str] = (),
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    wide: bool = False,
    to_daily: bool = False,
    home: Home = None,
) -> pd.Series:
    """Add files, folders or DataFrames to the data set `name`: all of them, or on any error none.

    Returns the data set's description, how many rows were new and revised, and any `notices`.
    """
    dataset = DataSet(Workspace.at(home), name)
    shared = partial(files.ReadOptions, columns or {}, header, date_order, decimal, encoding)
    for_prices = shared(sheet=sheet, symbol=symbol, basis=basis, wide=wide, to_daily=to_daily)
    for_others = shared(sheet=None if prices else sheet)
    listed = [list(_each(sources)) for sources in (events, membership, sectors, macro)]
    tables = {source.resolve() for own in listed for source in own if isinstance(source, Path)}
    listed.insert(0, list(_each(prices, tables)))
    if not any(listed) and not (calendar and dataset.latest_number()):
        raise InputError(
            "There is nothing to import. Give price files, or --membership, --sectors, --macro or --events."
        )
    notices: list[str] = []
    incoming = Incoming(
        _read_prices(listed[0], for_prices, notices),
        [files.read_events(source, for_others) for source in listed[1]],
        [files.read_spells_or_lists(source, for_others) for source in listed[2]],
        [files.read_sectors(source, for_others) for source in listed[3]],
        [files.read_macro(source, for_others) for source in listed[4]],
        calendar,
        replace,
    )
    version, changes = merge(dataset, incoming)
    counts = {"new_rows": sum(changes.new.values()), "revised_rows": sum(changes.revised.values())}
    notices += (
        changes.notices if changes else [*changes.notices, "Nothing is new, so no version was written."]
    )
    if incoming.events and version.segments.get("bars"):
        notices += _event_notices(version)
    return pd.Series({**describe(version), **counts, "notices": notices}, dtype=object)


def _event_notices(version: Version) -> list[str]:
    faults = [f"{symbol}, {day}: {fault}." for symbol, day, fault in event_faults(Market(version))]
    more = [f"`paperdesk data check {version.name}` lists all {len(faults)}."] if faults[5:] else []
    return faults[:5] + more


def _read_prices(
    sources: Sequence[files.Source], options: files.ReadOptions, notices: list[str]
) -> list[files.Prices]:
    read, empty = [], []
    for source in track(sources, "Reading prices", len(sources)) if sources else ():
        try:
            read.append(files.read_prices(source, options))
        except NoRows as error:
            empty.append(error)
    if empty and not read:
        raise empty[0]
    if empty:
        notices.append(f"Files skipped for want of prices: {len(empty)}. The first: {empty[0]}")
    one_unnamed_file = len(sources) == 1 and isinstance(sources[0], Path) and not options.symbol
    if one_unnamed_file and len(symbols := read[0].bars["symbol"].cat.categories) == 1:
        notices.append(f"The prices are filed under the symbol {symbols[0]}; --symbol names another.")
    return read


def _each(sources: "Sources | Sequence[Sources]", taken: Collection[Path] = ()) -> Iterator[files.Source]:
    """A folder stands for its files, less those `taken` as other tables."""
    if isinstance(sources, pd.DataFrame):
        yield sources
    elif isinstance(sources, str | os.PathLike):
        path = Path(sources).expanduser()
        yield from (own for own in _files_in(path) if own.resolve() not in taken) if path.is_dir() else [path]
    elif sources is not None:
        if not isinstance(sources, Sequence):
            raise InputError(f"A {type(sources).__name__} cannot be imported. Give paths or DataFrames.")
        for source in sources:
            yield from _each(source, taken)


def _files_in(folder: Path) -> list[Path]:
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.lower().startswith(_NOT_DATA) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{folder} holds no data files. Paperdesk reads {', '.join(SUFFIXES)}.")
    return found
