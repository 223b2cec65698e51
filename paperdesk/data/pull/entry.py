"""A pull on request, and the scheduler's."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.files.listings import read_membership
from paperdesk.data.files.opening import Source
from paperdesk.data.pull.outcome import Pulled
from paperdesk.data.pull.pull import Pull
from paperdesk.data.pull.recipe import Recipe
from paperdesk.dates import to_date, utc_time
from paperdesk.errors import InputError
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import About, among, current_rows
from paperdesk.market.tickers import Tickers
from paperdesk.workspace import Home, Workspace


def pull_data(
    name: str,
    *,
    symbols: Iterable[str] = (),
    membership: "Source | None" = None,
    universe: str | None = None,
    preset: str | None = None,
    series: Iterable[str] = (),
    source: str | None = None,
    profile: str | None = None,
    start: date | str | None = None,
    calendar: str | None = None,
    forget: Iterable[str] = (),
    full: bool = False,
    now: datetime | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Create a data set or bring it up to date; returns a row for each symbol, series and member list.

    What is asked for adds to what the data set was pulled from before, less the names in `forget`. `full`
    compares all of history with the vendor's. One symbol's or series' failure is a row, not an error.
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
        )
        if not (recipe.has_prices or recipe.series or before.start):
            raise InputError(
                f"{name!r} has not been pulled before. Say what to pull, with --universe sp500, --symbols, "
                "--membership, --preset or --series."
            )
        whole = (
            full or (before.start > recipe.start) or (before.has_prices and before.source != recipe.source)
        )
        pull = Pull(
            dataset, replace(recipe, absent=[]) if whole else recipe, _about(version, recipe, calendar), now
        )
        if spells is not None:
            pull.add("membership", spells[~among(spells, current_rows(version, "membership"), list(spells))])
        return pull.everything(whole).table()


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
