"""Imports users' files and DataFrames into a data set."""

import dataclasses
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from paperdesk.data.checks import check_events
from paperdesk.data.dataset import FEWEST_BARS_CACHED, DataSet, Version
from paperdesk.data.exporter import describe
from paperdesk.data.files.cells import NoRows
from paperdesk.data.files.fields import FieldRows, Span, read_fields, read_splits
from paperdesk.data.files.formats import SUFFIXES, Source
from paperdesk.data.files.macro import read_macro
from paperdesk.data.files.prices import read_prices
from paperdesk.data.files.reference_data import read_events, read_sectors, read_spells_or_lists
from paperdesk.data.files.sheet import ReadOptions
from paperdesk.data.files.tidy import Bars, keep_rows
from paperdesk.data.filings import market_cap_notice, merge_splits, read_filings
from paperdesk.data.merge.bars import merge_bars
from paperdesk.data.merge.changes import Changes, merge_macro, merge_membership, merge_rows
from paperdesk.data.merge.contradictions import across_files, described, within_file
from paperdesk.data.merge.fields import merge_fields, merge_universe
from paperdesk.data.merge.unfinished import SavedPrices, finished_bars, refuse_future
from paperdesk.data.spool import Scratch, release_memory
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import exchange, sessions_after
from paperdesk.market.market import Market, store_panels
from paperdesk.market.tables import current_rows, joined
from paperdesk.progress import track
from paperdesk.workspace import Home, Workspace

Sources: TypeAlias = "Source | Sequence[Source] | None"
_NOT_DATA = (".", "~$", "__macosx", "readme", "license", "licence")


@documented
def import_data(
    *prices: Sources,
    name: str,
    symbol: str | None = None,
    membership: Sources = None,
    sectors: Sources = None,
    macro: Sources = None,
    events: Sources = None,
    fields: Sources = None,
    lag: str | int | None = None,
    expires: str | None = None,
    sec: str | Path | Sequence[str | Path] | None = None,
    sec_tickers: str | Path | None = None,
    splits: Sources = None,
    universe: str | None = None,
    calendar: str | None = None,
    basis: str | None = None,
    replace: bool = False,
    skip_bad: bool = False,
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
    """Add files, folders or DataFrames to a data set. If the import fails, nothing is stored.

    Returns the data set's row of `list_data`, along with `new_rows`, `revised_rows` and `notices`.

    Parameters
    ----------
    *prices : path, DataFrame or a list of them
        Daily or monthly bars, in the long or wide layout. A folder stands for all the files in it. A bar
        whose session has not closed is left out, and a bar dated in the future is refused.
    name : str
        The data set to create or add to.
    symbol : str, optional
        The symbol of a price file that does not name one. If the file has several, only this one is read.
    membership : path, DataFrame or a list of them, optional
        Periods of index membership, with the columns `symbol, start, end`, or dated lists of members.
    sectors : path, DataFrame or a list of them, optional
        Each stock's sector, with the columns `symbol, sector`, and `start` if sectors change.
    macro : path, DataFrame or a list of them, optional
        Macro series, with a date column and a column for each series.
    events : path, DataFrame or a list of them, optional
        Corporate actions, with the columns `date, symbol, kind, value, other, ratio`.
    fields : path, DataFrame or a list of them, optional
        Numbers about each security, with the columns `symbol, date, known` and a column for each field.
    lag : str, optional
        The time from a field's `date` until its value was published, such as "45d", "6m" or 0. It is
        required if the file has no `known` column.
    expires : str, optional
        How long a field's value lasts once known, such as "5d", "2y" or "never". By default, 15 months.
    sec : path or a list of them, optional
        The SEC's company facts, as JSON, gzipped JSON, a folder or a zip. They become standard fields.
    sec_tickers : path, optional
        The SEC's company_tickers.json, or a table of `symbol, cik`.
    splits : path, DataFrame or a list of them, optional
        The splits that adjusted prices hide, with the columns `date, symbol, ratio`. Paperdesk needs them
        to derive `market_cap`.
    universe : str, optional
        A rule that chooses each month's members. "top 500" takes the previous month's most traded stocks,
        "top 500 by market_cap" ranks by a field, and "all" removes the rule.
    calendar : str, optional
        An exchange_calendars market, such as "XLON". By default, the calendar is inferred from the dates.
    basis : {"raw", "split-adjusted", "adjusted"}, optional
        How the prices are adjusted. By default, this is inferred from the file's splits and dividends.
    replace : bool
        First drop the stored symbols, series and tables that this import covers.
    skip_bad : bool
        Leave out the price files and symbols that have a problem, with a notice, and import the rest.
    columns : mapping, optional
        Paperdesk's name for each column that it does not recognise, as in {"Kurs": "close"}. The name
        "skip" leaves a column out.
    header : list of str
        The column names of a file that has no header.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, for a file whose dates are ambiguous.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers are ambiguous.
    encoding : str
        The encoding of text files, such as "cp1252".
    sheet : str, optional
        The sheet to read from a workbook. By default, the first.
    wide : bool
        Read every column except the date as one symbol's closes, even if its name is unlike a ticker.
    to_daily : bool
        Combine intraday bars into one bar a day.

    Examples
    --------
    >>> paperdesk.import_data("prices/", name="us", membership="members.csv")
    """
    dataset = DataSet(Workspace.at(home), name)
    shared = partial(ReadOptions, columns or {}, header, date_order, decimal, encoding, names_met=set())
    for_prices = shared(sheet=sheet, symbol=symbol, basis=basis, wide=wide, to_daily=to_daily)
    for_others = shared(sheet=None if prices else sheet)
    delay, life = Span.parse(lag, "--lag"), Span.parse(expires, "--expires")
    tables = [list(_each(sources)) for sources in (events, membership, sectors, macro, splits, fields)]
    filings = [Path(path).expanduser() for path in ([sec] if isinstance(sec, str | Path) else sec or ())]
    if bool(filings) != bool(sec_tickers):
        raise InputError("--sec and --sec-tickers go together: the company facts, and company_tickers.json.")
    taken = {source.resolve() for sources in tables for source in sources if isinstance(source, Path)}
    price_files = list(_each(prices, taken))
    if not (price_files or any(tables) or filings or ((calendar or universe) and dataset.latest_number())):
        raise InputError(
            "There is nothing to import. Give price files, or --membership, --sectors, --macro, --events, "
            "--fields or --sec."
        )
    readers = read_events, read_spells_or_lists, read_sectors, read_macro, read_splits
    event_rows, members, sector_rows, editions, split_rows = (
        [read(source, for_others) for source in sources]
        for read, sources in zip(readers, tables[:-1], strict=True)
    )
    settled, folder = _settled_days(dataset, event_rows), dataset.workspace.datasets
    files, notices, problems = _read_prices(price_files, for_prices, delay, life, settled, Scratch(folder))
    if problems and not files:
        raise _refusal(problems)
    field_rows = [read_fields(source, for_others, delay, life) for source in tables[-1]]
    field_rows += [file.prices.fields for file in files if file.prices.fields]
    notices += _field_notices(field_rows, lag, expires)
    if unmet := [name for name in columns or () if name.strip().lower() not in for_prices.names_met]:
        notices.append(f"--column changed nothing for {listed(unmet)}, as no file has such a column.")
    field_rows = [file for file in field_rows if len(file.rows)]
    with dataset.drafting():
        version = dataset.latest()
        stored_calendar = version.about.calendar if version.segments.get("bars") else None
        exchange_name = calendar or version.notes.get("calendar") or stored_calendar
        bars = finished_bars(files, exchange_name, datetime.now(UTC), notices)
        changes = Changes(dataset, version, version.about, notices=notices)
        implied_events = merge_bars(changes, bars, replace) if bars else []
        if problems := problems + changes.problems:
            # With --replace, the stored bars of a symbol that the merge has left out would be lost.
            skippable = not (replace and changes.problems)
            skippable &= bool(changes) or not changes.problems or (len(bars) > 1 and version.number > 0)
            if not (skip_bad and skippable):
                raise _refusal(problems, " To import the rest, add --skip-bad." * skippable)
            notices += [f"Left out: {problem}" for problem in problems]
        _keep_calendar(changes, calendar)
        if changes.about.basis == "adjusted":
            _refuse_booked_twice(event_rows)
        elif any(((rows["kind"] == "jump") & (rows["value"] != 1)).any() for rows in event_rows):
            raise InputError("The prices are raw, so a jump's value can only be 1. Enter a split instead.")
        merge_rows(changes, "events", event_rows, replace, implied_events)
        if changes.about.basis == "raw" and changes and (found := list(across_files(changes, bars))):
            raise _refusal([described(faults) for faults in found])
        merge_membership(changes, members, replace)
        merge_rows(changes, "sectors", sector_rows, replace)
        merge_macro(changes, editions + [file.macro for file in bars if file.macro is not None], replace)
        merge_splits(changes, split_rows, replace, bars)
        if sec_tickers:
            field_rows.append(read_filings(filings, Path(sec_tickers).expanduser(), changes))
        merge_fields(changes, field_rows, replace)
        if universe is not None:
            merge_universe(changes, universe)
        if changes:
            earlier, version = version, changes.publish()
            notices += _gap_notice(earlier, version) if bars else []
        elif version.number:
            notices.append("Nothing is new, so no version was written.")
        else:
            raise InputError("The files have no rows to import. Give files with rows below their headers.")
    del files, bars  # and their scratch space, before any panel is built
    release_memory()
    if changes.new_rows + changes.revised_rows >= FEWEST_BARS_CACHED and version.bar_inputs():
        store_panels(version)
    if event_rows and version.segments.get("bars"):
        notices += _event_notices(version)
    if any("shares" in file.rows["field"].cat.categories for file in field_rows):
        notices += market_cap_notice(version)
    elif split_rows and version.segments.get("bars"):
        notices.append(_splits_notice(version))
    counts = {"new_rows": changes.new_rows, "revised_rows": changes.revised_rows}
    return pd.Series({**describe(version), **counts, "notices": notices}, dtype=object)


def _splits_notice(version: Version) -> str:
    """Splits change no count that an import shows, and people import them for `market_cap`."""
    if not len(version.read_field("shares")):
        return "The splits are stored. To derive market_cap, the data set also needs a field named shares."
    if left_out := market_cap_notice(version):
        return left_out[0]
    return f"The field market_cap is now available. `paperdesk data fields {version.name}` lists all fields."


def _refusal(problems: Sequence[str], remedy: str = "") -> InputError:
    if len(problems) == 1:
        return InputError(problems[0] + remedy)
    lines = "".join(f"\n- {problem}" for problem in problems)
    return InputError(f"The prices have {len(problems)} problems, so nothing was imported.{remedy}{lines}")


def _settled_days(dataset: DataSet, given: Sequence[pd.DataFrame]) -> set[tuple[str, date]]:
    events = joined("events", [current_rows(dataset.latest(), "events"), *given])
    return set(zip(events["symbol"], events["date"].dt.date, strict=True))


def _field_notices(files: Sequence[FieldRows], lag: str | int | None, expires: str | None) -> list[str]:
    given = [file for file in files if len(file.rows)]
    if not given and (lag is not None or expires):
        raise InputError(
            f"{'--expires' if lag is None else '--lag'} has nothing to apply to. It is for --fields, and "
            "with --lag for the extra numeric columns of a long price file."
        )
    notices = []
    if lag is not None and not any(file.lagged for file in given):
        notices.append("The fields have a known column, so --lag applies only where that is blank.")
    if skipped := sorted({name for file in files for name in file.skipped}):
        needs_lag = lag is None and any(file.lagged and file.skipped for file in files)
        remedy = (
            " To keep them as fields, say when they were known, such as --lag 0 or --lag 45d." * needs_lag
        )
        notices.append(f"These columns were skipped: {listed(skipped, 20)}.{remedy}")
    return notices


def _keep_calendar(changes: Changes, given: str | None) -> None:
    """One that the user has named, now or before, overrules the one that the dates suggest."""
    noted = changes.version.notes.get("calendar")
    if given and given != noted:
        exchange(given, date.today().year - 1, date.today().year + 1)
        changes.notes["calendar"] = given
    changes.about = dataclasses.replace(changes.about, calendar=given or noted or changes.about.calendar)


def _refuse_booked_twice(given: Sequence[pd.DataFrame]) -> None:
    for events in given:
        for event in events[events["kind"].isin(["split", "dividend", "spinoff"])].head(1).itertuples():
            raise InputError(
                f"The prices are adjusted, so {event.symbol}'s {event.kind} on {event.date:%Y-%m-%d} "
                "is in them already. Leave such events out, or import prices as traded with --basis raw."
            )


def _gap_notice(earlier: Version, version: Version) -> list[str]:
    """The sessions that the new bars have jumped over, as when one day's file was forgotten."""
    had, days = (np.asarray(each.extent.days["day"]).astype("M8[D]") for each in (earlier, version))
    if not len(had) or version.about.frequency != "daily":
        return []
    absent = np.setdiff1d(np.arange(had[-1], days[-1]), days)
    if not np.is_busday(absent).any():  # which spares most imports the loading of a calendar
        return []
    skipped = np.intersect1d(absent, sessions_after(had[-1].item(), version.about)).astype(str).tolist()
    remedy = "Import them if the exchange was open, because a live account waits for a missing day."
    return [f"The data set has no bars for {listed(skipped)}. {remedy}"] if skipped else []


def _event_notices(version: Version) -> list[str]:
    faults = [
        f"{fault.symbol}, {fault.start}: {fault.detail}."
        for fault in check_events(Market(version, trust_bars=True))
    ]
    more = [f"`paperdesk data check {version.name}` lists all {len(faults)}."] if faults[5:] else []
    return faults[:5] + more


def _read_prices(
    sources: Sequence[Source],
    options: ReadOptions,
    lag: Span | None,
    expires: Span | None,
    settled: Collection[tuple[str, date]],
    scratch: Scratch,
) -> tuple[list[SavedPrices], list[str], list[str]]:
    """The sound prices, notices about them, and why any file or symbol is not among them."""
    read, empty, notices, problems = [], [], [], []
    for source in track(sources, "Reading prices", len(sources)) if sources else ():
        origin = f"{source}: " if isinstance(source, Path) else ""
        try:
            prices = read_prices(source, options, lag, expires, scratch)
            refuse_future(prices, datetime.now(UTC))
        except NoRows as error:
            empty.append(error)
            continue
        except InputError as error:
            problems.append(str(error) if origin[:-2] in str(error) else f"{origin}{error}")
            continue
        if found := list(within_file(prices, settled)):
            problems += [origin + described(faults) for faults in found]
            sound = prices.bars.rewritten(partial(_without, [faults[0].symbol for faults in found]))
            prices = dataclasses.replace(prices, bars=sound)
        if len(prices.bars):
            saved_at = (
                datetime.fromtimestamp(source.stat().st_mtime, UTC) if isinstance(source, Path) else None
            )
            read.append(SavedPrices(prices, saved_at))
    if empty and not (read or problems):
        raise empty[0]
    if empty:
        notices.append(f"Files skipped for want of prices: {len(empty)}. The first: {empty[0]}")
    one_unnamed_file = len(sources) == 1 and isinstance(sources[0], Path) and not options.symbol
    if one_unnamed_file and read and len(symbols := read[0].prices.bars.categories) == 1:
        notices.append(f"The prices are filed under the symbol {symbols[0]}; --symbol names another.")
    return read, notices, problems


def _without(symbols: list[str], bars: Bars) -> Bars:
    keep_rows(bars, ~bars["symbol"].isin(symbols))
    return bars


def _each(sources: "Sources | Sequence[Sources]", taken: Collection[Path] = ()) -> Iterator[Source]:
    """A folder stands for its files, less those `taken` as other tables."""
    if isinstance(sources, pd.DataFrame):
        yield sources
    elif isinstance(sources, str | os.PathLike):
        path = Path(sources).expanduser()
        yield from (
            (file for file in _files_in(path) if file.resolve() not in taken) if path.is_dir() else [path]
        )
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
