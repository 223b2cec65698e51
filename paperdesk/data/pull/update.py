"""The two ways to start a pull: on request, and by the scheduler."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.files.formats import Source
from paperdesk.data.files.reference_data import read_membership
from paperdesk.data.pull.job import Pull, Pulled
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.pull.renames import under_newest_tickers
from paperdesk.data.vendors.sec import Edgar
from paperdesk.dates import to_date, utc_time
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, listed
from paperdesk.market.symbols import Tickers, canonical
from paperdesk.market.tables import About, among, current_rows
from paperdesk.progress import say
from paperdesk.workspace import Home, Workspace


@documented
def pull_data(
    name: str,
    *,
    symbols: Iterable[str] = (),
    membership: "Source | None" = None,
    universe: str | None = None,
    preset: str | None = None,
    series: Iterable[str] = (),
    fundamentals: str | None = None,
    source: str | None = None,
    profile: str | None = None,
    start: date | str | None = None,
    calendar: str | None = None,
    forget: Iterable[str] = (),
    full: bool = False,
    now: datetime | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Download a data set from outside sources, or bring it up to date.

    The data set remembers what earlier pulls asked for, and the options add to that. A pull waits for a rate
    limit to lift, and an interrupted pull continues where it stopped when you repeat it.

    Returns a row with a `status` for each symbol, series and member list. A download that fails raises no
    error: its status is "failed", and the pull says that it is incomplete.

    Parameters
    ----------
    name : str
        The data set.
    symbols : list of str
        The tickers to download prices for.
    membership : path or DataFrame, optional
        Periods of index membership, with the columns `symbol, start, end`. Their prices are downloaded too.
    universe : {"sp500"}, optional
        Download an index's past and present members with their sectors and prices, as well as SPY and the
        Treasury bill rate.
    preset : {"market-timing"}, optional
        Download the symbols and series that the strategy of this name needs.
    series : list of str
        Macro series, such as "fred:DGS10", "french:F-F_Momentum_Factor" or "welch-goyal".
    fundamentals : {"sec", "none"}, optional
        "sec" also downloads the symbols' SEC filings as fields, and needs PAPERDESK_SEC_CONTACT to be set.
        "none" stops downloading them.
    source : {"yahoo", "alpaca"}, optional
        The vendor of prices. A new data set uses Yahoo by default.
    profile : str, optional
        Which Alpaca keys to use: "second" reads APCA_API_KEY_ID_SECOND and APCA_API_SECRET_KEY_SECOND.
    start : date or str, optional
        The first day of prices. By default, a new data set starts on 1 January 20 years ago. Giving an
        earlier day to an existing data set backfills its history.
    calendar : str, optional
        The exchange_calendars name of a market outside the US, such as "XLON".
    forget : list of str
        Symbols and series to stop pulling.
    full : bool
        Compare all of history with the vendor's, not only the last 30 days.
    now : datetime, optional
        The moment to treat as the present, with a time zone. By default, the clock's time.

    Examples
    --------
    >>> paperdesk.pull_data("us", universe="sp500")
    """
    dataset, now = DataSet(Workspace.at(home), name), utc_time(now)
    spells = None if membership is None else read_membership(membership)
    with dataset.locked():
        version = dataset.latest()
        before = Recipe.of(version) or Recipe()
        recipe = before.extended(
            now.date(),
            symbols=symbols,
            series=series,
            forget=forget,
            members=spells is not None,
            universe=universe,
            preset=preset,
            source=source,
            profile=profile,
            start=_start(start, now.date()),
            fundamentals=fundamentals,
        )
        if recipe.fundamentals:
            Edgar()  # refuses to start without a contact address
            if not (recipe.has_prices or version.segments.get("bars")):
                raise InputError(f"{name!r} has no symbols to pull filings for. Add --symbols or --universe.")
        if not (recipe.has_prices or recipe.series or recipe.fundamentals or before.start):
            raise InputError(
                f"{name!r} has not been pulled before. Say what to pull, with --universe sp500, --symbols, "
                "--membership, --preset or --series."
            )
        new_source = before.has_prices and before.source != recipe.source
        if whole := full or new_source or before.start > recipe.start:
            recipe = replace(recipe, absent=[])
        pull = Pull(dataset, recipe, _about(version, recipe, calendar), now)
        if spells is not None:
            if pull.about.calendar == "XNYS":
                spells = under_newest_tickers(spells, pull.seen)
            pull.add("membership", spells[~among(spells, current_rows(version, "membership"), list(spells))])
        pulled = pull.everything(whole)
    if failed := list(pulled.failed):
        say(
            f"The pull is incomplete: {listed(failed)} failed ({pulled.failed[failed[0]]}). "
            f"The rest is stored. Run `paperdesk data pull --name {name}` to ask again; "
            "--forget drops a symbol or a series."
        )
    return pulled.table()


def refresh(dataset: DataSet, now: datetime, held: Collection[str] = ()) -> Pulled:
    """Ask for whatever the last finished session still lacks. `held` are tickers that must stay priced.

    A data set that is current, or was only imported, costs no request and gets no version. What a source
    fails to give is in the result's `failed`, and is asked for again by the next call.
    """
    with dataset.locked():
        version = dataset.version()
        if (recipe := Recipe.of(version)) is None:
            return Pulled(version, {})
        tickers = {canonical(Tickers.first_ticker(symbol)) for symbol in held}
        return Pull(dataset, recipe, version.about, utc_time(now), tickers).what_is_missing()


def _start(start: date | str | None, today: date) -> date | None:
    if start is None:
        return None
    day = to_date(str(start)[:10])
    if not date(1900, 1, 1) <= day < today:
        raise InputError(f"The start {day} is out of range. Give a day between 1900 and yesterday.")
    return day


def _about(version: Version, recipe: Recipe, calendar: str | None) -> About:
    about = version.about
    if recipe.has_prices and (about.basis, about.frequency) != ("raw", "daily"):
        if version.segments.get("bars"):
            raise InputError(
                f"{version.name!r} holds {about.basis} {about.frequency} prices, which raw daily ones "
                "cannot continue. Pull prices into a new data set; --series works on any."
            )
        about = replace(about, basis="raw", frequency="daily")
    return replace(about, calendar=calendar or about.calendar)
