"""The files that a live account is fed: each version that it reads, and the rows that came late."""

import os
from bisect import bisect_left
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.scheduler.deployment import strategy_of
from paperdesk.store.copies import Copies, fed_files
from paperdesk.store.file_versions import is_stored_frame, keep_file
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.blend import parts_of
from paperdesk.strategies.file_strategies import FromFile
from paperdesk.workspace import Workspace


def with_files_of(settings: AccountSettings, later: AccountSettings) -> AccountSettings:
    """Earlier settings on the later contents of their files, since new rows do not make another model."""
    fed = {
        file: later.copies[file] for file in fed_files(dict(settings), later.copies) if file in later.copies
    }
    return settings.adding_copies(fed)


def read_fed_files(settings: AccountSettings, workspace: Workspace) -> Copies:
    """Keep what they now hold. Returns the copies that are new; a file that is gone leaves its last one."""
    found = {}
    for file in fed_files(dict(settings), settings.copies):
        earlier = settings.copies.get(file)
        if os.path.isfile(file) and not (earlier and is_stored_frame(file, earlier)):
            found[file] = keep_file(workspace, Path(file), earlier)
    return dict(found.items() - settings.copies.items())


def check_read_as_kept(strategy: Strategy, settings: AccountSettings, workspace: Workspace) -> None:
    """Read the rows now, lest the user's program save the file again between its copy and its use."""
    fed = [part.strategy for part in parts_of(strategy) if isinstance(part.strategy, FromFile)]
    for its in fed:
        its.latest_day(0)
    if fed and (changed := read_fed_files(settings, workspace)):
        raise PaperdeskError(f"{min(changed)} changed while it was being read. The next run tries again.")


class LateRow(NamedTuple):
    due: int  # the number of the day on which it should have been traded
    message: str


def late_row(
    strategy: Strategy, before: AccountSettings, workspace: Workspace, market: Market, booked: range
) -> LateRow | None:
    """A file's latest row for the booked days, if it was not there, or not like this, when it was due."""
    found = [
        late
        for place, part in enumerate(parts_of(strategy))
        if (late := _late_row(part.strategy, place, before, workspace, market, booked))
    ]
    return LateRow(min(found).due, " ".join(late.message for late in found)) if found else None


def _late_row(
    strategy: Strategy,
    place: int,
    before: AccountSettings,
    workspace: Workspace,
    market: Market,
    booked: range,
) -> LateRow | None:
    if not (isinstance(strategy, FromFile) and booked):
        return None
    last = market.days[booked[-1]]
    if (day := strategy.latest_day(last)) is None:
        return None
    is_due = market.decision_days(strategy.schedule)
    due = next((row for row in range(bisect_left(market.days, day), booked.stop) if is_due[row]), None)
    if due is None or due not in booked:
        return None
    with TemporaryDirectory() as folder:
        try:
            earlier = parts_of(strategy_of(before, workspace, Path(folder)))[place].strategy
            assert isinstance(earlier, FromFile)
            seen = (earlier.latest_day(last) or day) > day or strategy.same_rows(earlier, day)
        except PaperdeskError:  # what the earlier version held is not known, so nothing is traded on a guess
            return None
    if seen:
        return None
    today = market.date(booked.stop)
    replaced_by_now = strategy.latest_day(market.days[booked.stop]) != day
    outcome = "A later row replaces it" if replaced_by_now else "It is traded late"
    message = (
        f"The row dated {np.datetime64(day, 'D')} in {strategy.file.name} was saved after the run of "
        f"{market.date(due)}. {outcome}, at the close of {today}."
    )
    return LateRow(market.days[due], message)
