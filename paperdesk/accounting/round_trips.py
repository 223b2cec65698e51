"""Round trips: a holding on one side, from its first share to its last, with all that it earned and cost.

`summarise` reduces some days' entries to *pieces*, each the sums of one trip over those days. Pieces only
add up, so the ledger can keep them, and `join` makes the trips of any range out of its pieces.

Tables here are dictionaries of columns. A `security` is a number, and a `day` is a day number.
"""

from collections import deque
from math import isclose

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints

Columns = dict[str, Array]

AMOUNTS = ("price_pnl", "dividends", "fees", "slippage", "borrow", "traded")
NOTHING_HELD: Columns = {
    "security": np.empty(0, np.intp),
    "shares": np.empty(0),
    "cost": np.empty(0),  # at average prices before costs; negative for a short
    "entry_day": np.empty(0, np.int32),
}
DUST = 1e-9  # of a share: what rounding leaves of a fractional holding
NO_DAY = np.int32(-(2**30))  # before any day; days before 1970 have negative numbers

_TRADE, _SPLIT, _RENAME, _CARRIED = range(4)


def summarise(held: Columns, fills: Columns, events: Columns, shorts: Columns) -> tuple[Columns, Columns]:
    """The pieces of some days, and what is then held. The entries are in the order of time.

    Fills and events have the ledger's columns. `shorts` has, for each day with a `borrow` fee, the `value`
    and `rate` (or 0) of each short of the night before. A piece's `price_pnl` is only the cash that it moved.
    """
    moves = _by_side(_moves(held, fills, events, shorts))
    before, after, kind, day = abs(moves["before"]), abs(moves["after"]), moves["kind"], moves["day"]
    is_split, is_first = kind == _SPLIT, _changes(moves["key"])
    begins = (before < DUST) & (after >= DUST)
    # Shares that a late split brings after the exit belong to the trip that earned them.
    opens = begins & ~is_split & (kind != _CARRIED)
    bought = (after > before) & (kind == _TRADE)
    starts = np.flatnonzero(is_first | opens | is_split)
    rescales = (is_split & (before >= DUST) & (after >= DUST))[starts]
    sums = {name: moves[name] for name in AMOUNTS}
    sums |= {"quantity": (after - before) * bought, "invested": abs(moves["cost"]) * bought}
    pieces = {
        "security": moves["key"][starts] // 2,
        "long": moves["key"][starts] % 2 == 1,
        "opens": opens[starts],
        "first_day": day[starts],
        "last_day": np.maximum.reduceat(np.where(before != after, day, NO_DAY), starts),  # its shares changed
        "split": np.divide(after[starts], before[starts], out=np.ones(len(starts)), where=rescales),
        **{name: np.add.reduceat(values, starts) for name, values in sums.items()},
    }
    return pieces, _held_after(moves, begins | is_first)


def valued(security: Ints, shares: Floats, price: Floats, day: int, entering: bool) -> Columns:
    """The pieces that bring holdings into a range, or that end it, at a close's prices."""
    count = len(security)
    return {
        "security": security,
        "long": shares > 0,
        "opens": np.zeros(count, bool),
        "first_day": np.full(count, day, np.int32),
        "last_day": np.where(abs(shares) >= DUST, np.int32(day), NO_DAY),
        "split": np.ones(count),
        **dict.fromkeys(AMOUNTS, np.zeros(count)),
        "price_pnl": shares * price * (-1 if entering else 1),
        "quantity": abs(shares) * entering,
        "invested": abs(shares * price) * entering,
    }


def join(pieces: Columns, closing: int, renames: list[tuple[int, int, int, bool]]) -> Columns:
    """The trips, by entry. A piece that opens none adds to the latest in its security on its side.

    The last `closing` pieces value what is still held. `renames` are those learned late, each with its
    day, the former security, the new one and the side.
    """
    key, quantity = pieces["security"] * 2 + pieces["long"], pieces["quantity"].copy()
    order = _stable_order(key)
    starts = _changes(key[order]) | pieces["opens"][order]
    numbers, firsts = starts.cumsum() - 1, np.flatnonzero(starts)
    for place in np.flatnonzero((pieces["split"] != 1)[order]).tolist():
        quantity[order[firsts[numbers[place]] : place]] *= pieces["split"][order[place]]
    trip, key_of = np.empty_like(numbers), key[order[firsts]]
    trip[order] = numbers
    for day, former, security, long in renames:
        known = (pieces["first_day"] <= day) & (pieces["last_day"] >= day)
        left, arrived = (trip[known & (key == one * 2 + long)] for one in (former, security))
        if len(left) and len(arrived):
            trip[trip == left[-1]] = arrived[-1]

    never = np.iinfo(np.int32).max
    entry_day, exit_day = np.full(len(firsts), never, np.int32), np.full(len(firsts), NO_DAY)
    np.minimum.at(entry_day, trip, pieces["first_day"])
    np.maximum.at(exit_day, trip, pieces["last_day"])
    held = np.arange(len(trip) - closing, len(trip))
    is_open = np.zeros(len(firsts), bool)
    is_open[trip[held[pieces["last_day"][held] != NO_DAY]]] = True
    by_entry = np.flatnonzero(entry_day != never)
    by_entry = by_entry[_stable_order(entry_day[by_entry] - entry_day.min(initial=never))]
    places = np.empty_like(firsts)
    places[by_entry] = np.arange(len(by_entry))
    trip = places[trip]
    sums = {name: pieces[name] for name in (*AMOUNTS, "invested") if name != "traded"}
    sums["quantity"] = quantity
    return {
        "security": key_of[by_entry] // 2,
        "long": key_of[by_entry] % 2 == 1,
        "open": is_open[by_entry],
        "entry_day": entry_day[by_entry],
        "exit_day": exit_day[by_entry],
        **{name: sums_by(trip, values, len(by_entry)) for name, values in sums.items()},
    }


def sums_by(groups: Ints, values: Floats, count: int) -> Floats:
    """As `np.bincount`, which would first copy values that are read-only."""
    sums = np.zeros(count)
    np.add.at(sums, groups, values)
    return sums


def _moves(held: Columns, fills: Columns, events: Columns, shorts: Columns) -> Columns:
    """Every entry in one table, with the shares `before` and `after` it, and its `turn` in its day."""
    paid, cash = fills["quantity"] * fills["price"], events["cash"]
    is_dividend, before, turn = events["kind"] == "dividend", *_place(events, fills, held)
    sources = [
        {"security": held["security"], "day": held["entry_day"], "after": held["shares"]}
        | {"kind": np.full(len(held["cost"]), _CARRIED), "cost": held["cost"]},
        {"security": shorts["security"], "day": shorts["day"], "borrow": _borrow_shares(shorts)},
        {name: fills[name] for name in ("security", "day", "slippage")}
        | {"turn": np.arange(len(paid)) + 1, "before": fills["position"] - fills["quantity"]}
        | {"after": fills["position"], "fees": fills["fee"], "traded": abs(paid)}
        | {"cost": paid - fills["slippage"], "price_pnl": fills["slippage"] - paid},
        {"security": events["security"], "day": events["day"], "turn": turn, "long": events["position"] > 0}
        | {"before": before, "after": before + events["quantity"], "cost": -cash}
        | {"kind": (events["kind"] == "split") * _SPLIT + (events["kind"] == "rename") * _RENAME}
        | {"price_pnl": cash * ~is_dividend, "dividends": cash * is_dividend},
    ]
    ends = np.cumsum([len(source["day"]) for source in sources]).tolist()
    moves: Columns = {name: np.zeros(ends[-1]) for name in ("before", "after", "cost", *AMOUNTS)}
    moves |= {name: np.zeros(ends[-1], np.int32) for name in ("security", "day", "turn", "kind", "long")}
    for source, end in zip(sources, ends, strict=True):
        for name, values in source.items():
            moves[name][end - len(values) : end] = values
    return moves


def _place(events: Columns, fills: Columns, held: Columns) -> tuple[Floats, Ints]:
    """For each event that moves shares, how many were held before it, and the last fill that it follows.

    The ledger does not order a day's events among its fills, but a fill's position tells what it came after.
    """
    before, turn = np.zeros(len(events["day"])), np.zeros(len(events["day"]), np.intp)
    moving = np.flatnonzero(events["quantity"])
    for security in np.unique(events["security"][moving]):
        shares = held["shares"][held["security"] == security].sum()
        later, last = deque(np.flatnonzero(fills["security"] == security).tolist()), -1
        for event in moving[events["security"][moving] == security]:
            day = events["day"][event]
            while later and fills["day"][later[0]] <= day:
                held_then = fills["position"][later[0]] - fills["quantity"][later[0]]
                if fills["day"][later[0]] == day and not isclose(held_then, shares, abs_tol=DUST):
                    break
                last = later.popleft()
                shares = fills["position"][last]
            before[event], turn[event] = shares, last + 1 if last >= 0 and fills["day"][last] == day else 0
            shares += events["quantity"][event]
    return before, turn


def _borrow_shares(shorts: Columns) -> Floats:
    """A day's fee is shared by value, times the stock's rate where it has one."""
    night = _changes(shorts["day"]).cumsum() - 1
    at_rates = shorts["value"] * shorts["rate"]
    weight = np.where(np.bincount(night, at_rates)[night] != 0, at_rates, shorts["value"])
    fees: Floats = shorts["borrow"] * weight / np.bincount(night, weight)[night]
    return fees


def _by_side(moves: Columns) -> Columns:
    """Sorted by `key`, which is the security and side, and then by time. A flip is a move on each side."""
    before, after = moves["before"], moves["after"]
    source = np.arange(len(before)).repeat(1 + (before * after < 0))
    second_half = ~_changes(source)
    long = np.where(before != 0, before, np.where(after != 0, after, moves.pop("long"))) > 0
    key = moves.pop("security")[source] * 2 + (long[source] != second_half)
    order = ((moves["day"].astype(np.int64) << 32) + moves.pop("turn"))[source].argsort(kind="stable")
    order = order[_stable_order(key[order])]
    source, key = source[order], key[order]
    sides = {name: values[source] for name, values in moves.items()} | {"key": key, "source": source}
    halves = np.flatnonzero(sides["before"] * sides["after"] < 0)
    is_entry, traded = second_half[order[halves]], sides["after"][halves] - sides["before"][halves]
    sides["before"][halves[is_entry]] = sides["after"][halves[~is_entry]] = 0
    for name in ("cost", *AMOUNTS):
        sides[name][halves] *= (sides["after"][halves] - sides["before"][halves]) / traded
    return sides


def _held_after(moves: Columns, begins: Bools) -> Columns:
    """A purchase adds its cost, a sale takes away its share of it, and a split leaves it as it is."""
    before, after, trades = abs(moves["before"]), abs(moves["after"]), moves["kind"] != _SPLIT
    added = moves["cost"] * (trades & (after > before))
    kept = np.divide(after, before, out=np.ones(len(after)), where=trades & (after < before)) * ~begins
    first, entry_day = np.flatnonzero(begins)[begins.cumsum() - 1], moves["day"].copy()
    # A late rename is two events in a row: the shares leave one security, and take their past to the other.
    renames = np.flatnonzero(moves["kind"] == _RENAME)
    events = np.unique(moves["source"][renames])
    for leaving, arriving in zip(events[::2], events[1::2], strict=True):
        left = renames[moves["source"][renames] == leaving][0]
        for arrived in renames[(moves["source"][renames] == arriving) & (after > before)[renames]]:
            added[arrived] = (
                _running(kept, added)[left - 1] * (after - before)[arrived] / (before - after)[left]
            )
            entry_day[first[arrived]] = min(entry_day[first[arrived]], entry_day[first[left]])
    moved = np.flatnonzero(before != after)
    last = moved[_changes(moves["key"][moved[::-1]])[::-1]]
    last = last[after[last] >= DUST]
    return {
        "security": moves["key"][last] // 2,
        "shares": moves["after"][last],
        "cost": _running(kept, added)[last],
        "entry_day": entry_day[first[last]],
    }


def _running(kept: Floats, added: Floats) -> Floats:
    """total[n] = kept[n] * total[n - 1] + added[n], in steps that double. `kept[0]` must be 0."""
    kept, total, step = kept.copy(), added.copy(), 1
    while kept.any():
        total[step:] += kept[step:] * total[:-step]
        kept[step:] *= kept[:-step]
        step *= 2
    return total


def _changes(values: Array) -> Bools:
    """Where a run of equal values starts."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _stable_order(numbers: Array) -> Ints:
    """NumPy sorts integers of 16 bits in linear time."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0))).argsort(kind="stable")
