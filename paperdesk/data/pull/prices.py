"""Which symbols a pull asks for and from when, and what becomes of the answers."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from paperdesk.data.pull.events import with_checked_payouts
from paperdesk.data.pull.members import members_from
from paperdesk.data.pull.recipe import Recipe, is_symbol
from paperdesk.data.pull.revisions import Comparison, compare
from paperdesk.data.stored_bars import StoredBars
from paperdesk.data.vendors.network import Retrier
from paperdesk.data.vendors.prices import NO_BARS, Reply, Vendor, fetch

OVERLAP = pd.Timedelta(days=30)  # asked for again each time, to see whether the vendor has rewritten it
_PATIENCE = pd.Timedelta(days=30)  # with a leaver whose bars have stopped


@dataclass(frozen=True)
class Wanted:
    needed: set[str]  # should have a bar for the last session
    optional: set[str]  # leavers, and past members not yet asked for
    starts: Mapping[str, date]  # where history does not begin at the recipe's start

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        spells: pd.DataFrame,
        events: pd.DataFrame,
        last_days: pd.Series,
        held: Collection[str],
        through: pd.Timestamp,
    ) -> "Wanted":
        """A leaver is priced for as long as it trades: any account, or a later backtest, may hold it."""
        spells = members_from(spells, pd.Timestamp(recipe.start)) if recipe.members else spells[:0]
        events = events[events["date"] <= through]
        endings = events[events["kind"].isin(["delist", "takeover", "rename"])]
        renames = events[events["kind"] == "rename"].sort_values("date")
        joins = pd.concat([spells.set_index("symbol")["start"], renames.set_index("other")["date"]])
        last_joined = joins.groupby(level=0).max()
        rejoined = endings["date"] < last_joined.reindex(endings["symbol"]).to_numpy()
        traded_on = endings["date"] < last_days.reindex(endings["symbol"]).to_numpy()
        ended = set(endings.loc[~rejoined & ~traded_on, "symbol"])
        needed = {*recipe.symbols, *members_from(spells, through)["symbol"], *held}
        for old, new in renames[["symbol", "other"]].itertuples(index=False):
            if old in needed:
                needed.add(new)
        needed -= ended
        stopped = set(last_days.index[last_days < last_days.max() - _PATIENCE])
        optional = (
            {*spells["symbol"], *events["other"].dropna()} - needed - ended - stopped - {*recipe.absent}
        )
        # Without a membership table, a buyer's earlier bars would put it into earlier decisions.
        outsiders = events["other"].notna() & ~events["other"].isin(recipe.symbols) & (not recipe.members)
        renamed = (events["kind"] == "rename") & events["symbol"].isin(last_days.index)
        starts = events[outsiders | renamed].groupby("other")["date"].min().dt.date.to_dict()
        return cls(set(filter(is_symbol, needed)), set(filter(is_symbol, optional)), starts)


def vendor_of(recipe: Recipe, time_zone: str, retrier: Retrier) -> Vendor:
    if recipe.source == "alpaca":
        from paperdesk.data.vendors.alpaca import Alpaca

        return Alpaca(recipe.profile, retrier)
    from paperdesk.data.vendors.yahoo import Yahoo

    return Yahoo(time_zone, retrier)


@dataclass(frozen=True)
class PriceRequest:
    vendor: Vendor
    recipe: Recipe
    stored: StoredBars
    starts: Mapping[str, date]
    through: date
    screened: Callable[[Reply, Collection[str]], Reply]  # given the symbols that are asked for from the start

    def ask(self, symbols: Collection[str], whole: Collection[str]) -> tuple[Reply, Comparison]:
        """Recent bars; all of them for the symbols in `whole`, and where a rewrite may reach further back."""
        last_days = self.stored.last_days
        recent = {s: (last_days[s] - OVERLAP).date() for s in symbols if s in last_days and s not in whole}
        reply = self._fetch(symbols, recent)
        found = self._compare(reply.bars)
        first_days = reply.bars.groupby("symbol")["date"].min()
        closes = found.changes[found.changes["field"] == "close"]
        at_the_edge = closes.loc[closes["date"] == first_days[closes["symbol"]].to_numpy(), "symbol"]
        if not (deeper := {*at_the_edge, *found.large} & recent.keys()):
            return reply, found
        # Where this second request fails, the first answer is dropped too: half a rewrite is a false return.
        again = self._fetch(sorted(deeper), {})
        doubts = [doubt for doubt in reply.doubts if doubt.symbol not in deeper]
        others = replace(reply, bars=reply.bars[~reply.bars["symbol"].isin(deeper)], doubts=doubts)
        reply = Reply.of([others, again])
        return replace(reply, events=reply.events.drop_duplicates()), self._compare(reply.bars)

    def _fetch(self, symbols: Collection[str], recent: Mapping[str, date]) -> Reply:
        start = date.fromisoformat(self.recipe.start)
        starts = {s: max(self.starts.get(s, start), recent.get(s, start)) for s in symbols}
        reply = fetch(self.vendor, starts, self.through)
        # A fault that outlasted one symbol's retries may have passed while the others were asked for.
        errors = {symbol: starts[symbol] for symbol, why in reply.failed.items() if why != NO_BARS}
        if errors and len(errors) < len(starts):
            again = fetch(self.vendor, errors, self.through)
            failed = {
                s: NO_BARS if again.failed.get(s) == NO_BARS else why for s, why in reply.failed.items()
            }
            failed = {s: why for s, why in failed.items() if s in again.failed or s not in errors}
            reply = replace(Reply.of([reply, again]), failed=failed)
        whole = {symbol for symbol in starts if starts[symbol] == start and symbol not in recent}
        return with_checked_payouts(self.screened(reply, whole), self.stored, self.recipe)

    def _compare(self, bars: pd.DataFrame) -> Comparison:
        if self.recipe.kept:
            bars = bars[~(bars["date"] <= pd.to_datetime(bars["symbol"].map(self.recipe.kept)))]
        return compare(self.stored, bars)
