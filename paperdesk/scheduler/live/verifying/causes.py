"""From the ledger to a backtest on today's data, changing one thing at a time.

Each step's first difference, and the PnL that it moves, belong to that one cause, so the parts add up.
"""

from collections.abc import Iterator, Mapping
from datetime import date
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.scheduler.live.verifying.record import Difference, Record
from paperdesk.scheduler.live.verifying.replaying import MISSED, History, Variant
from paperdesk.store.accounts import account_by_id, find_account
from paperdesk.store.copying import scratch_ledger
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


class Cause(NamedTuple):
    cause: str
    date: date
    pnl_gap: float  # the account's PnL less the replay's
    detail: str
    as_known: bool = True  # False for data that was revised only afterwards


def verify_account(workspace: Workspace, name: str) -> pd.DataFrame:
    with Ledger.open(workspace) as ledger:
        account = find_account(ledger, name)
    with scratch_ledger(workspace, account) as snapshot:
        history = History(workspace, snapshot, account_by_id(snapshot, account.id))
        causes = (
            sorted(_causes(history), key=lambda own: (not own.as_known, own.date)) if history.versions else []
        )
    table = pd.DataFrame(causes, columns=Cause._fields).astype(
        {"date": "M8[us]", "pnl_gap": float, "as_known": bool}
    )
    return table.assign(pnl_gap=table["pnl_gap"].round(2) + 0.0)


def _causes(history: History) -> Iterator[Cause]:
    found, booked = history.findings, Record.read(history.ledger, history.account.fill)
    replayed = history.replay(Variant())
    differs = booked.first_difference(replayed, "", "") is not None
    own_models = history.replay(Variant(set(found.models))) if differs and found.models else replayed
    rewritten = differs and (found.code or found.forecasts)
    own_targets = history.replay(Variant(history.versions)) if rewritten else own_models

    first = booked.first_difference(own_targets, "the ledger", "the replay")
    if found.prices and (not first or min(found.prices) <= first.day):
        yield from _step("revised data", booked, own_targets, found.prices)
    else:
        if first and first.of_weights:
            hint = "something that the strategy imports has changed, or the ledger was edited"
            yield from _step("changed code", booked, own_targets, {first.day: hint})
        else:
            yield from _step("execution", booked, own_targets, {})
        yield from _step("revised data", booked, booked, found.prices)
    yield from _step("changed code", own_targets, own_models, found.forecasts, found.code)
    yield from _step("another model", own_models, replayed, found.models)

    missed = {day: own[kind] for day, own in history.stops.items() for kind in MISSED if kind in own}
    punctual = history.replay(Variant(misses_days=False)) if missed else replayed
    yield from _step("a missed day", replayed, punctual, missed)

    if set(history.versions.values()) != {history.latest}:
        latest = history.replay(Variant(misses_days=False, latest_data=True))
        if latest.rows != punctual.rows:
            price = _revised_price(history)
            for cause in _step("revised data", punctual, latest, price, name="a replay on today's data"):
                yield cause._replace(as_known=False)


def _step(
    cause: str,
    nearer: Record,
    further: Record,
    evidence: Mapping[date, str],
    reasons: Mapping[date, str] | None = None,
    name: str = "the replay",
) -> Iterator[Cause]:
    """`evidence` is a difference in itself. `reasons` only explain one in the books."""
    first: Difference | None = nearer.first_difference(further, "the account", name)
    day = min([*evidence, *([first.day] if first else [])], default=None)
    if day is not None:
        # A day that made no decision recorded no code, so the nearest one that did speaks for it.
        reason = reasons and reasons[min(reasons, key=lambda own: abs(own - day))]
        parts = [evidence.get(day), reason or None, first and f"on {first.day}, {first.text}"]
        detail = "; ".join(part.rstrip(".") for part in parts if part)
        yield Cause(cause, day, nearer.pnl - further.pnl, f"{detail[0].upper()}{detail[1:]}.")


def _revised_price(history: History) -> dict[date, str]:
    """The first price of the account's days that has changed since, else the last close before them."""
    data, start = history.account.data, min(history.versions)
    first = history.markets(data, history.versions[start], start)
    market = history.markets(data, history.latest, max(history.versions))
    earlier = {
        (first.date(row), "close"): (first.securities, first.close[row])
        for row in reversed(range(len(first.days) - 1))
    }
    for (day, name), (securities, known) in (history.prices | earlier).items():
        columns = np.array([market.column_of.get(security, -1) for security in securities])
        now = market.panel(name)[market.row(day), columns]
        if len(changed := np.flatnonzero((np.nan_to_num(now) != np.nan_to_num(known)) & (columns >= 0))):
            was, is_now = (
                "missing" if isnan(p) else f"{p:.10g}" for p in (known[changed[0]], now[changed[0]])
            )
            change = f"the {name} of {securities[changed[0]]} on {day} was {was}, and is now {is_now}"
            return {max(day, start): change}
    return {}
