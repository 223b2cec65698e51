"""A blend's sleeves: the capital of each, and the netting of their targets into the account's one."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import fsum, prod
from statistics import stdev
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper, needs_margin
from paperdesk.accounting.records import Opening, Positions, Rules, Terms
from paperdesk.accounting.sleeve_books import SleeveBooks, SleeveKeeper, apportioned
from paperdesk.arrays import NO_COLUMNS, Bools, Floats, total
from paperdesk.engine.records import (
    AccountState,
    SizedTargets,
    SleeveCheckpoint,
    SleeveDay,
    SleeveJournal,
    SleeveState,
)
from paperdesk.engine.sleeves import Allocation, Sleeve
from paperdesk.errors import InputError, listed
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS
from paperdesk.signals.model import SavedModel
from paperdesk.strategies.base import Caps, Targets
from paperdesk.strategies.blend import Blend, Part, parts_of

_FEWEST_RETURNS = 20  # for a volatility, unless the window is shorter


Ask = Callable[[Sleeve, int, Allocation], tuple[Targets | None, SavedModel | None]]


@dataclass(slots=True)
class _Member:
    """A sleeve of a blend."""

    sleeve: Sleeve
    part: Part
    keeper: SleeveKeeper
    state: SleeveState
    returns: deque[float | None]  # a day each, the latest last
    held: str | None = None  # why it cannot decide today
    journal: SleeveJournal = field(default_factory=SleeveJournal)


class Netted(NamedTuple):
    """The sleeves' targets as the account's one."""

    targets: Targets
    shares: Floats  # wanted, of sleeves by securities
    undecided: bool  # whether some sleeve's holdings stand from an earlier decision


class Netting:
    """A blend's part of each day. The handler calls it after the account's own book-keeper."""

    def __init__(
        self,
        market: Market,
        blend: Blend,
        sleeves: Sequence[Sleeve],
        account: BookKeeper,
        rules: Rules,
        caps: Caps,
        state: AccountState,
        checkpoints: Mapping[str, SleeveCheckpoint],
    ) -> None:
        self._market, self._account, self._rules, self._caps = market, account, rules, caps
        self._state, self._members = state, []
        for sleeve, part in zip(sleeves, parts_of(blend), strict=True):
            saved = checkpoints.get(sleeve.name) or SleeveCheckpoint(Opening(0.0))
            sleeve.first_decision = saved.first_decision
            keeper = SleeveKeeper(market, account.stock_costs.costs, rules, saved.opening)
            keeper.stock_costs = account.stock_costs
            self._members.append(
                _Member(sleeve, part, keeper, saved.state, deque(saved.returns, blend.window))
            )
        self.keepers = {member.sleeve.name: member.keeper for member in self._members}
        self.books = SleeveBooks(market, account, list(self.keepers.values()), rules)
        self._follows_volatility = blend.shares == "inverse-volatility"
        self._estimates = market.decision_days(blend.schedule) if self._follows_volatility else None
        schedules = [sleeve.is_due for sleeve in sleeves] + ([self._estimates] if self._estimates else [])
        self.is_due: list[bool] = np.any(schedules, axis=0).tolist()
        for member, scale in zip(self._members, self._scales(), strict=True):
            if member.sleeve.name not in checkpoints:
                member.state.scale = scale
        self._wanted = np.zeros((0, 0))  # the sleeves' targets as last sized
        self._limited = NO_COLUMNS  # the columns to which a sleeve gave a limit today
        self._is_resized = [member.state.scale for member in self._members] != self._scales()
        self._capital = [member.state.scale * account.book.overnight[0] for member in self._members]

    def open(self, row: int, fill_orders: bool) -> None:
        state = self._state
        for keeper in self.keepers.values():
            if state.halted and not state.flattening:
                keeper.book.waiting = None
            elif state.closing:  # the account places those orders before the open
                keeper.flatten(row)
        self.books.open(row, fill_orders)

    @property
    def is_owed(self) -> bool:
        """Whether a sleeve's decision was put off, or its share has been changed."""
        return self._is_resized or any(member.state.owed_since is not None for member in self._members)

    def is_idle(self, sleeve: Sleeve) -> bool:
        """Whether it has no share, and so is never asked."""
        part = self._member(sleeve).part
        return not (part.share or part.scales)

    def hold(self, sleeve: Sleeve, row: int, why: str) -> None:
        """It keeps what it has, and decides on the first day that it can."""
        member = self._member(sleeve)
        member.held = why
        if member.state.owed_since is None:
            member.state.owed_since = self._market.days[row]

    def allocation(self, sleeve: Sleeve) -> Allocation:
        """It sees the account's limits as shares of its own capital."""
        member = self._member(sleeve)
        book, caps, scale = member.keeper.book, self._caps, member.state.scale or 1.0
        capital = scale * self._account.book.equity
        cash = capital - book.long_value - book.short_value
        net, position, order = (cap and cap / scale for cap in (caps.net, caps.position, caps.order))
        caps = caps._replace(net=net, position=position, order=order)
        return Allocation(book, capital, cash, caps, member.state.owed_since)

    def decide(self, row: int, ask: Ask, is_usable: Callable[[Sleeve, int], bool]) -> Netted | None:
        """Overlays first, since they set the others' capital. None where no sleeve wants anything new."""
        members, account = self._members, self._account
        for member in members:
            self._inherit_postponed(member, row)
            if member.part.scales:
                self._ask(member, row, ask, is_usable)
        if self._estimates and (self._estimates[row] or self._first_missed(self._estimates, row) is not None):
            for member in members:
                member.state.volatility = _volatility(member.returns)
        wanted = self.books.held() + self.books.pending()
        weights, weighted = np.zeros(wanted.shape), np.zeros(wanted.shape, bool)
        touched, kept = np.zeros((2, wanted.shape[1]), bool)
        unlisted, notes = dict[str, float](), dict[str, str]()
        decided, with_terms, before = 0, dict[int, Terms](), wanted.copy()
        for n, (member, scale) in enumerate(zip(members, self._scales(), strict=True)):
            if member.part.scales:
                continue
            touched |= self._resize(member, scale, wanted[n])
            before[n] = wanted[n]
            if (targets := self._ask(member, row, ask, is_usable)) is None:
                continue
            decided += 1
            if targets.terms:
                with_terms[n] = targets.terms
            changes = (wanted[n] != 0) | (member.keeper.book.shares != 0)
            if targets.keep is not None:
                changes[targets.keep], kept[targets.keep] = False, True
            changes[targets.columns] = weighted[n, targets.columns] = True
            wanted[n, changes] = 0.0
            wanted[n, targets.columns] = np.nan_to_num(member.journal.decisions[-1].shares)
            weights[n, targets.columns] = scale * targets.weights
            touched |= changes
            for symbol, weight in (targets.unlisted or {}).items():
                unlisted[symbol] = unlisted.get(symbol, 0.0) + scale * weight
            for kind, note in (targets.notes or {}).items():
                notes[kind] = f"{notes.get(kind, '')} Sleeve {member.sleeve.name!r}: {note}".lstrip()
        self._is_resized = False
        if not (decided or touched.any()):
            return None
        terms, lapsed = self._netted_terms(row, with_terms, wanted, before, notes)
        wanted[lapsed], weights[lapsed], weighted[lapsed] = before[lapsed], 0.0, False
        carried = np.where(weighted, 0.0, wanted)
        columns = np.flatnonzero(touched & (weighted.any(axis=0) | carried.any(axis=0)))
        values = np.nan_to_num(carried.sum(axis=0)[columns] * account.prices(row, columns))
        net = weights.sum(axis=0)[columns] + values / account.book.equity
        keep = np.flatnonzero(~touched & (kept | wanted.any(axis=0) | (account.book.shares != 0)))
        targets = Targets(columns, net, keep if len(keep) else None, unlisted or None, notes or None)
        targets.terms = terms
        if terms:
            self._limited = terms.columns[~np.isnan(terms.limit_price)]
        return Netted(targets, wanted, decided < sum(not member.part.scales for member in members))

    def size(self, row: int, netted: Netted, limited: Targets, kept: Floats | None) -> tuple[Floats, bool]:
        """The account's target shares, and whether they need margin. A cut falls on the sleeves too."""
        columns, wanted = limited.columns, netted.shares
        asked = np.full(wanted.shape[1], np.nan)
        asked[netted.targets.columns] = netted.targets.weights
        shares = self._account.size(row, columns, limited.weights)
        # The sum of the sleeves' shares, since sizing their summed weights would round otherwise.
        whole = (asked[columns] == limited.weights) & ~np.isnan(shares)
        shares[whole] = wanted.sum(axis=0)[columns[whole]]
        wanted[:, columns] = apportioned(wanted[:, columns], np.nan_to_num(shares), self._rules)
        # Holdings that have drifted past their share since their decision are no reason to borrow.
        invested = np.array([fsum(m.state.scale * (m.state.exposure or 0.0) for m in self._members)])
        borrows = needs_margin(invested, None) and (netted.undecided or needs_margin(limited.weights, None))
        self._wanted = wanted
        return shares, borrows or needs_margin(np.minimum(limited.weights, 0.0), kept)

    def order(self, row: int) -> None:
        """Once the account has placed its orders for the targets last sized."""
        self.books.order(row, self._wanted - self.books.held(), self._limited)

    def scale(self, row: int, factor: float) -> None:
        """Once the account has ordered all its holdings resized by that factor, for a cash flow."""
        if factor != 1:
            pending = self.books.pending()
            more = self._rules.round_down((self.books.held() + pending) * (factor - 1))
            self.books.order(row, pending + more, self._limited)

    def flatten(self, row: int) -> None:
        self.books.order(row, -self.books.held())

    def end_day(self, row: int, fills_at_once: bool) -> None:
        was_held = [keeper.book.overnight[0] != 0 for keeper in self.keepers.values()]
        results, self._limited = self.books.end_day(row, fills_at_once), NO_COLUMNS
        for member, result, capital, held in zip(
            self._members, results, self._capital, was_held, strict=True
        ):
            book, pending = member.keeper.book, member.keeper.book.pending()
            invested = capital > 0 and (held or result.long_value or result.short_value)
            member.returns.append(day_return := result.pnl / capital if invested else None)
            columns = np.flatnonzero((book.shares != 0) | (pending != 0))
            positions = Positions(
                row, columns, book.shares[columns], book.marks[columns] * (book.shares[columns] != 0)
            )
            presumed = tuple(map(replace, member.keeper.corporate.presumed))
            member.journal.days.append(
                SleeveDay(
                    result,
                    day_return,
                    replace(member.state),
                    member.held,
                    positions,
                    pending[columns],
                    presumed,
                )
            )
            member.held = None
        self._capital = [member.state.scale * self._account.book.equity for member in self._members]

    def take_journals(self) -> dict[str, SleeveJournal]:
        journals = {member.sleeve.name: member.journal for member in self._members}
        for member in self._members:
            member.journal = SleeveJournal()
        self.books.forget_activity()
        return journals

    def _netted_terms(
        self, row: int, with_terms: Mapping[int, Terms], wanted: Floats, before: Floats, notes: dict[str, str]
    ) -> tuple[Terms | None, Bools]:
        """The account has one order a security, so terms hold only where the sleeves that act agree on them.

        They give way to an order that no sleeve decided today, as for a deposit. Also returns the limit
        orders that lapse for that reason, of sleeves by securities.
        """
        lapsed = np.zeros(wanted.shape, bool)
        if not with_terms:
            return None, lapsed
        sides, chosen = np.sign(wanted - self.books.held()), wanted != before
        limits, at_close = np.zeros(wanted.shape), np.zeros(wanted.shape, bool)
        for n, terms in with_terms.items():
            limits[n, terms.columns] = np.nan_to_num(terms.limit_price)
            at_close[n, terms.columns] = terms.at_close
        columns, tables, tickers = [], [], self._market.tickers(row)
        for n, terms in with_terms.items():
            its, name = terms.columns, self._members[n].sleeve.name
            acts = sides[n, its] != 0
            differs = np.any([table[:, its] != table[n, its] for table in (sides, limits, at_close)], axis=0)
            clashes = differs & acts & (sides[:, its] != 0)
            stopped = ~np.isnan(terms.stops).all(axis=0)
            if (refused := stopped if stopped.any() else (clashes & chosen[:, its]).any(axis=0)).any():
                what = (
                    "a stop, but a blend's stops apply to its net holdings. Set them on the account."
                    if stopped.any()
                    else "a limit or an order for the close, which cannot be netted with another sleeve's "
                    "order in it. Give a plain weight, or run the strategy in an account of its own."
                )
                symbol = tickers[its[refused][0]]
                raise InputError(f"On {self._market.date(row)} sleeve {name!r} gave {symbol} {what}")
            if (yields := clashes.any(axis=0)).any():
                lapsed[n, its] = yields & (limits[n, its] != 0)
                notes["terms"] = (
                    f"{notes.get('terms', '')} Sleeve {name!r}: another sleeve was being resized, or had an "
                    f"order waiting, in {listed(tickers[its[yields]].tolist())}. There, a limit order lapsed "
                    "and an order for the close became an ordinary one."
                ).lstrip()
            columns.append(its[acts & ~yields])
            tables.append(terms.table()[:, acts & ~yields])
        distinct, first = np.unique(np.concatenate(columns), return_index=True)
        return Terms.of_table(distinct, np.hstack(tables)[:, first]), lapsed

    def _member(self, sleeve: Sleeve) -> _Member:
        return next(member for member in self._members if member.sleeve is sleeve)

    def _scales(self) -> list[float]:
        """Each sleeve's capital over the account's equity."""
        members = self._members
        shares = [member.part.share for member in members]
        if self._follows_volatility:  # those whose volatility is known divide their shares among them
            tilts = {n: shares[n] / m.state.volatility for n, m in enumerate(members) if m.state.volatility}
            together, tilted = fsum(shares[n] for n in tilts), fsum(tilts.values())
            shares = [
                together * (tilts[n] / tilted) if tilts.get(n) else share for n, share in enumerate(shares)
            ]
        overlays = [(m.part.scales, m.state.exposure) for m in members if m.state.exposure is not None]
        return [
            share * prod(max(exposure, 0.0) for scaled, exposure in overlays if member.sleeve.name in scaled)
            for member, share in zip(members, shares, strict=True)
        ]

    def _resize(self, member: _Member, scale: float, wanted: Floats) -> Bools:
        """Bring what it holds to its new capital at once, whatever its schedule. Returns what changed."""
        state, before = member.state, wanted.copy()
        if scale != state.scale:
            if state.scale:
                wanted[:] = self._rules.round_down(wanted * (scale / state.scale))
            else:
                state.owed_since = ALWAYS
            state.scale = scale
        changed: Bools = wanted != before
        return changed

    def _ask(
        self, member: _Member, row: int, ask: Ask, is_usable: Callable[[Sleeve, int], bool]
    ) -> Targets | None:
        sleeve, state = member.sleeve, member.state
        if not (state.scale or member.part.scales):
            state.owed_since = None
            return None
        if not (sleeve.is_due[row] or state.owed_since is not None) or not is_usable(sleeve, row):
            return None
        allocation = self.allocation(sleeve)
        targets, model = ask(sleeve, row, allocation)
        state.owed_since = None
        if targets is None:
            return None
        keep, book = targets.keep, allocation.book
        if member.part.scales and keep is not None and len(keep):
            raise InputError(
                f"On {self._market.date(row)} overlay {sleeve.name!r} returned KEEP, but an overlay holds "
                "nothing. Return weights, whose sum scales the others, or None to change nothing."
            )
        if member.part.scales and targets.terms:
            raise InputError(
                f"Overlay {sleeve.name!r} holds nothing, so it takes no `Target`. Return weights."
            )
        state.exposure = total(targets.weights)
        sleeve.first_decision = sleeve.first_decision or self._market.date(row)
        shares = self._rules.round_down(
            targets.weights * allocation.equity / self._account.prices(row, targets.columns)
        )
        kept = None if keep is None else book.after_orders()[keep]
        on_margin = needs_margin(targets.weights, kept)
        member.journal.decisions.append(
            SizedTargets(row, targets, shares, kept, allocation.equity, on_margin, model)
        )
        return targets

    def _inherit_postponed(self, member: _Member, row: int) -> None:
        """What the account put off is owed by the sleeves that were due meanwhile."""
        if (missed := self._first_missed(member.sleeve.is_due, row)) is not None:
            owed = member.state.owed_since
            member.state.owed_since = missed if owed is None else min(owed, missed)

    def _first_missed(self, is_due: Sequence[bool], row: int) -> int | None:
        since, days = self._state.owed_since, self._market.days
        if since is None or since == ALWAYS:
            return since
        return next((days[n] for n in range(bisect_left(days, since), row) if is_due[n]), None)


def _volatility(returns: deque[float | None]) -> float | None:
    known = [day_return for day_return in returns if day_return is not None]
    return stdev(known) or None if len(known) >= min(_FEWEST_RETURNS, returns.maxlen or 0) else None
