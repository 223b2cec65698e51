"""From the ledger to a backtest on today's data, changing one thing at a time.

Each step's first difference, and the PnL that it moves, belong to that one cause, so the parts add up.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import product
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.market.market import Market
from paperdesk.scheduler.data_feed import price_fields
from paperdesk.scheduler.verify.replays import History, Span, Variant, replay
from paperdesk.source import leave_deployed_code
from paperdesk.store.accounts import find_account
from paperdesk.store.backups import scratch_ledger
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.comparison import Books
from paperdesk.watchdog import limited
from paperdesk.workspace import Workspace

_MISSED = ("missed", "reconcile")


class Cause(NamedTuple):
    """One reason why an account differs from its replay."""

    cause: str
    date: date
    pnl_gap: float  # the account's PnL less the replay's
    detail: str
    as_known: bool = True  # False for data that was revised only afterwards


def verify_account(workspace: Workspace, name: str) -> pd.DataFrame:
    """One row for each cause of a difference from a replay; empty if the two are identical."""
    causes: list[Cause] = []
    note = None
    with Ledger.open(workspace) as ledger, ledger.transaction(write=False):
        if (account := find_account(ledger, name)).last_day:
            with scratch_ledger(workspace) as scratch:
                history = History(workspace, ledger, account)
                with history.files, limited("The account's code", "unlimited"):  # or its exit would pass
                    causes += _causes(history, partial(replay, history, scratch))
                leave_deployed_code()
                note = history.findings.as_booked
    causes.sort(key=lambda cause: (not cause.as_known, cause.date))
    table = pd.DataFrame(causes, columns=Cause._fields)
    table.attrs["as_booked"] = note
    return table.astype({"date": "M8[us]", "pnl_gap": float, "as_known": bool})


def _causes(history: History, replay_as: Callable[[Variant], Books]) -> Iterator[Cause]:
    found, booked, replayed = history.findings, history.books, replay_as(Variant())
    differs = booked.first_difference(replayed) is not None
    same_models = replay_as(Variant(set(found.models))) if differs and found.models else replayed
    rewritten = differs and (found.code or found.forecasts)
    same_targets = replay_as(Variant(history.versions)) if rewritten else same_models

    first = booked.first_difference(same_targets)
    if found.prices and (not first or min(found.prices) <= first.day):
        yield from _step("revised data", booked, same_targets, found.prices)
    else:
        if first and first.of_weights:
            hint = "something that the strategy imports has changed, or the ledger was edited"
            yield from _step("changed code", booked, same_targets, {first.day: hint})
        else:
            yield from _step("execution", booked, same_targets, {})
        yield from _step("revised data", booked, booked, found.prices)
    yield from _step("changed code", same_targets, same_models, found.forecasts, found.code)
    yield from _step("another model", same_models, replayed, found.models)

    missed = {day: stops[kind] for day, stops in history.stops.items() for kind in _MISSED if kind in stops}
    punctual = replay_as(Variant(misses_days=False)) if missed else replayed
    yield from _step("a missed day", replayed, punctual, missed)

    if history.spans != [history.on_todays_data]:
        today = replay_as(Variant(misses_days=False, todays_data=True))
        if punctual.first_difference(today):
            price = _revised_price(history) or _revised_field(history)
            for cause in _step("revised data", punctual, today, price, name="a replay on today's data"):
                yield cause._replace(as_known=False)


def _step(
    cause: str,
    nearer: Books,
    further: Books,
    evidence: Mapping[date, str],
    reasons: Mapping[date, str] | None = None,
    name: str = "the replay",
) -> Iterator[Cause]:
    """`evidence` is a difference in itself. `reasons` only explain one in the books."""
    first = nearer.first_difference(further)
    day = min([*evidence, *([first.day] if first else [])], default=None)
    if day is not None:
        # A day that made no decision recorded no code, so the nearest one that did speaks for it.
        reason = reasons[min(reasons, key=lambda other: abs(other - day))] if reasons else None
        books = first and (
            f"on {first.day}, {first.subject}: the account has {first.ours}, and {name} has {first.theirs}"
        )
        detail = "; ".join(part.rstrip(".") for part in (evidence.get(day), reason, books) if part)
        gap = round(nearer.pnl() - further.pnl(), 2) + 0.0
        yield Cause(cause, day, gap, f"{detail[0].upper()}{detail[1:]}.")


def _revised_price(history: History) -> dict[date, str]:
    """The first price of the account's days that has changed since, else the last close before them."""

    def reported(span: Span) -> Market:
        return history.market(span).trusting(True)  # or a doubtful bar's prices would all seem missing

    now, fields = reported(history.on_todays_data), price_fields(history.account.fill)[::-1]
    for span in history.spans:
        then = reported(span)
        if change := _first_change(then, now, range(then.row(span.first), len(then.days)), fields):
            return change
    then, start = reported(history.spans[0]), history.spans[0].first
    earlier = _first_change(then, now, reversed(range(then.row(start))), ["close"])
    return {start: earlier.popitem()[1]} if earlier else {}


def _revised_field(history: History) -> dict[date, str]:
    """A field that a later import has changed on one of the account's days, at its first such day."""
    now = history.market(history.on_todays_data)
    for span in history.spans:
        then = history.market(span)
        for name in (name for name in then.fields.first_known if name in now.fields.first_known):
            if change := _first_change(then, now, range(then.row(span.first), len(then.days)), [name]):
                return change
    return {}


def _first_change(then: Market, now: Market, rows: Iterable[int], fields: Iterable[str]) -> dict[date, str]:
    columns = np.array([now.column_of.get(security, -1) for security in then.securities])
    for row, name in product(rows, fields):
        day = then.date(row)
        known, latest = then.panel(name)[row], now.panel(name)[now.row(day), columns]
        for column in np.flatnonzero((np.nan_to_num(known) != np.nan_to_num(latest)) & (columns >= 0)):
            was, is_now = ("missing" if isnan(p) else f"{p:.10g}" for p in (known[column], latest[column]))
            return {day: f"the {name} of {then.securities[column]} on {day} was {was}, and is now {is_now}"}
    return {}
