"""Moves that a pull cannot tell from a vendor's fault. Their bars wait until a person has settled them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.pull.events import with_checked_payouts
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.pull.revisions import compare, counts, keep_waiting, waiting_bars
from paperdesk.data.stored_bars import StoredBars
from paperdesk.data.vendors.prices import Doubt, Reply
from paperdesk.market.tables import in_force, joined


def in_doubt(rows: pd.DataFrame, doubts: Sequence[Doubt]) -> pd.Series:
    """Which bars must wait: those from the first that depends on a doubt."""
    waits = pd.Series(False, rows.index)
    for doubt in doubts:
        waits |= (rows["symbol"] == doubt.symbol) & (rows["date"] >= doubt.since)
    return waits


def with_doubts(recipe: Recipe, name: str, answered: Collection[str], doubts: Sequence[Doubt]) -> Recipe:
    """These doubts replace the earlier ones about the `answered` symbols."""
    messages = {symbol: days for symbol, days in recipe.doubts.items() if symbol not in answered}
    for symbol, day, _, evidence in doubts:
        command = f"paperdesk data settle {name} {symbol} {day:%F}"
        messages[symbol] = messages.get(symbol, {}) | {
            f"{day:%F}": f"{symbol} on {day:%F}: {evidence}. Its bars wait. If that move is real, run "
            f"`{command} --real`. If it is the vendor's fault, run `{command} --mend`."
        }
    return replace(recipe, doubts=messages)


def settle_doubt(dataset: DataSet, symbol: str, day: str, real: bool) -> tuple[Version, int, int, list[str]]:
    """Store the waiting bars that the answer frees. Returns how many are new and revised, and notices."""
    with dataset.locked():
        version, waiting = dataset.version(), waiting_bars(dataset)
        stored, recipe = StoredBars(version), Recipe.of(version) or Recipe()
        answers = recipe.settled.get(symbol, {}) | {day: real}
        recipe = replace(recipe, settled=recipe.settled | {symbol: answers})
        its = waiting["symbol"] == symbol
        bars = in_force("bars", [stored.whole([symbol]), waiting[its]]).sort_values("date")
        reply = with_checked_payouts(Reply(bars.fillna({"dividend": 0.0, "split": 1.0})), stored, recipe)
        found = compare(stored, reply.bars)
        waits = in_doubt(found.rows, reply.doubts) | bool(found.large)
        recipe = with_doubts(recipe, dataset.name, [symbol], reply.doubts)
        # The event tells imports, and the rule for doubtful bars, that the move is real.
        jump = pd.DataFrame({"date": [pd.Timestamp(day)], "symbol": symbol, "kind": "jump", "value": 1.0})
        staged = dataset.stage({"bars": found.rows[~waits], "events": jump[: int(real)]}, notes=recipe.notes)
        version = dataset.publish(staged)
        keep_waiting(dataset, joined("bars", [waiting[~its], found.rows[waits]]))
    notices = list(recipe.doubts.get(symbol, {}).values())
    if found.large and not notices:
        notices.append(f"A large revision of {symbol} waits. See `paperdesk data diff {dataset.name}`.")
    added, revised = counts(found.rows[~waits]).sum()
    return version, int(added), int(revised), notices
