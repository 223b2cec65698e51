"""One pull under way: members, bars, macro series and filings, published as one version."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import date, datetime, timedelta
from functools import partial
from textwrap import shorten

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.merge.changes import macro_news
from paperdesk.data.pull.doubts import in_doubt, with_doubts
from paperdesk.data.pull.events import checked_deals
from paperdesk.data.pull.fundamentals import new_filings
from paperdesk.data.pull.members import (
    THINNEST_MEMBER,
    first_spells,
    members_from,
    membership_changes,
    other_companies,
    sector_changes,
)
from paperdesk.data.pull.prices import OVERLAP, PriceRequest, Wanted, vendor_of
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.pull.renames import proven_renames
from paperdesk.data.pull.revisions import counts, keep_waiting, waiting_bars
from paperdesk.data.stored_bars import StoredBars
from paperdesk.data.vendors import published
from paperdesk.data.vendors.network import Retrier, SourceError
from paperdesk.data.vendors.prices import NO_BARS, Reply, Resumable
from paperdesk.errors import PaperdeskError, counted
from paperdesk.market.calendar import exchange, last_closed_session
from paperdesk.market.tables import KEYS, About, TableName, among, current_rows, in_force, joined
from paperdesk.progress import say

_SETTLING = timedelta(minutes=20)  # after the close, until vendors' bars are final and free to ask for
_MACRO_OVERLAP = pd.Timedelta(days=800)
_DAY = pd.Timedelta(days=1)
_REUSED = "the ticker now names another security"
_NOTES_SHOWN = 10
_LATE_RENAME = pd.Timedelta(days=120)  # how long a list may go on showing the old ticker


@dataclass(frozen=True)
class Outcome:
    kind: str  # symbol, series, members or filings
    # Or failed; waiting, for `data accept`; unsettled, for `data settle`; absent: the vendor lacks it
    status: str = "ok"
    added: int = 0
    revised: int = 0
    last: pd.Timestamp = None
    detail: str = ""


@dataclass(frozen=True)
class Pulled:
    version: Version
    outcomes: Mapping[str, Outcome]  # by the name of everything asked for

    @property
    def failed(self) -> dict[str, str]:
        """The reason, by symbol, series or universe."""
        return {name: result.detail for name, result in self.outcomes.items() if result.status == "failed"}

    def table(self) -> pd.DataFrame:
        rows = [{"name": name, **asdict(outcome)} for name, outcome in self.outcomes.items()]
        table = pd.DataFrame(rows, columns=["name", *(field.name for field in fields(Outcome))])
        return table.assign(last=pd.to_datetime(table["last"]), version=self.version.number)


def finished_session(calendar: str, now: datetime) -> date:
    """The last session whose bars a pull at that moment stores."""
    return last_closed_session(calendar, now - _SETTLING)


class Pull:
    """One pull under way. Use it while holding the data set's lock.

    What it learns is dated so that no decision already made could have known it.
    """

    def __init__(
        self, dataset: DataSet, recipe: Recipe, about: About, now: datetime, held: Collection[str] = ()
    ) -> None:
        self.dataset, self.recipe, self.about, self.held = dataset, recipe, about, held
        self.version = dataset.latest()
        self.stored = StoredBars(self.version)
        self.through = pd.Timestamp(finished_session(about.calendar, now))
        # A stored day may have had its decision, which nothing learned now can have informed.
        self.undecided = self.stored.last_days.max() + _DAY if len(self.stored.last_days) else None
        self.time_zone = exchange(about.calendar, now.year - 1, now.year + 1).tz
        today = pd.Timestamp(now.astimezone(self.time_zone).date())
        self.seen = max(today, self.undecided or today)
        self.new: dict[TableName, pd.DataFrame] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.waiting = waiting_bars(dataset)
        self.unfinished: set[str] = set()
        self.answers = dataset.folder.with_name(f".{dataset.name}.pull")

    def add(self, table: TableName, rows: pd.DataFrame) -> None:
        self.new[table] = in_force(table, [self.new.get(table, rows[:0]), rows])

    def everything(self, whole: bool) -> Pulled:
        self._listings()
        if self.recipe.has_prices:
            wanted = self._wanted()
            self._prices(wanted, wanted.needed | wanted.optional, whole, on_request=True)
        self._filings()
        pulled = self._publish()
        Resumable.forget(self.answers)
        return pulled

    def what_is_missing(self) -> Pulled:
        first_try = self.recipe.through < f"{self.through:%F}"
        if first_try:
            self._listings()
        if self.recipe.has_prices:
            wanted, last_days = self._wanted(), self.stored.last_days
            behind = (wanted.needed | wanted.optional) - set(last_days.index[last_days >= self.through])
            if behind and (first_try or behind & wanted.needed):
                self._prices(wanted, behind, whole=False, on_request=False)
        if self.recipe.filings_through < f"{self.through:%F}":
            self._filings()
        return self._publish()

    def _filings(self) -> None:
        if not self.recipe.fundamentals:
            return
        days = self.new.get("bars", joined("bars")).groupby("symbol")["date"].agg(first="min", last="max")
        spans = pd.concat([self.stored.spans, days]).groupby(level=0).agg({"first": "min", "last": "max"})
        if spans.empty:
            return
        found = new_filings(self.version, self.about.calendar, spans, self._rows("events"), self.undecided)
        self.add("fields", found.rows)
        if not found.failures:
            self.recipe = replace(self.recipe, filings_through=f"{self.through:%F}")
        status = "failed" if found.failures else "ok"
        detail = "; ".join(found.failures[:3]) or f"filings of {counted(found.companies, 'filer')}"
        self.outcomes["sec"] = Outcome(
            "filings", status, len(found.rows), 0, found.rows["known"].max(), detail
        )

    def _rows(self, table: TableName) -> pd.DataFrame:
        """The table as it will be."""
        return in_force(table, [current_rows(self.version, table), self.new.get(table, pd.DataFrame())])

    def _listings(self) -> None:
        if self.recipe.universe:
            self._members(self.recipe.universe)
        if self.recipe.series:
            self._series()
        if not any(outcome.status == "failed" for outcome in self.outcomes.values()):
            self.recipe = replace(self.recipe, through=max(self.recipe.through, f"{self.through:%F}"))

    def _members(self, universe: str) -> None:
        spells, sectors = self._rows("membership"), self._rows("sectors")
        try:
            members = published.sp500_members()
            history = (
                first_spells(published.sp500_history(), members, self.seen) if spells.empty else spells[:0]
            )
            undecided = None if spells.empty else self.undecided or self.seen
            changes = membership_changes(
                joined("membership", [spells, history]), members, self.seen, undecided
            )
        except SourceError as error:
            if spells.empty:
                raise PaperdeskError(f"{error}. Nothing was stored; try again later.") from None
            self.outcomes[universe] = Outcome("members", "failed", detail=str(error))
            return
        self.add("membership", joined("membership", [history, changes]))
        self.add("sectors", sector_changes(sectors, members, None if sectors.empty else self.seen))
        moves = changes.groupby(changes["end"].isna().map({True: "joined", False: "left"}))["symbol"]
        detail = "; ".join(f"{verb}: {shorten(', '.join(symbols), 50)}" for verb, symbols in moves)
        self.outcomes[universe] = Outcome("members", added=len(history) + len(changes), detail=detail)

    def _series(self) -> None:
        stored = current_rows(self.version, "macro")
        for name in self.recipe.series:
            last = stored.loc[stored["series"] == published.stored_name(name), "date"].max()
            since = None if pd.isna(last) else (last - _MACRO_OVERLAP).date()
            try:
                fresh = published.macro_series(name, since)
            except SourceError as error:
                self.outcomes[name] = Outcome("series", "failed", detail=str(error))
                continue
            # Welch and Goyal's AAA and FRED's would otherwise revise each other for ever.
            others = {published.stored_name(other) for other in self.recipe.series if other != name}
            fresh = joined("macro", [fresh[~fresh["series"].isin(others)]])
            fresh = not_before(self.undecided, fresh, stored)
            rows, revised = macro_news(stored, [fresh], self.seen)
            self.add("macro", rows)
            added = len(rows) - revised
            self.outcomes[name] = Outcome("series", added=added, revised=revised, last=fresh["date"].max())

    def _wanted(self) -> Wanted:
        spells, events = self._rows("membership"), self._rows("events")
        return Wanted.of(self.recipe, spells, events, self.stored.last_days, self.held, self.through)

    def _prices(self, wanted: Wanted, symbols: set[str], whole: bool, on_request: bool) -> None:
        """The scheduler does not wait out a rate limit: other accounts are due, and it soon tries again."""
        vendor = vendor_of(self.recipe, str(self.time_zone), Retrier(patient=on_request))
        request = PriceRequest(
            Resumable(vendor, self.answers) if on_request else vendor,
            self.recipe,
            self.stored,
            wanted.starts,
            self.through.date(),
            partial(self._screened, wanted.needed),
        )
        waiting = set(self.waiting["symbol"].unique())
        symbols |= waiting
        # What is needed goes first, and what is furthest behind, in case the vendor stops answering.
        last_days = self.stored.last_days.to_dict()
        ordered = sorted(
            symbols, key=lambda s: (s not in wanted.needed, last_days.get(s, pd.Timestamp.min), s)
        )
        self._ask(request, ordered, symbols if whole else waiting)
        now_wanted = self._wanted()  # events just learned can end a symbol, or name another
        if named := (now_wanted.needed | now_wanted.optional) - wanted.optional - wanted.needed:
            self._ask(replace(request, starts=now_wanted.starts), sorted(named), ())
        self._check_deals()
        self._mark_missing_bars(now_wanted)
        stored = {
            s: found for s, found in self.outcomes.items() if (found.kind, found.status) == ("symbol", "ok")
        }
        notes = [f"{symbol}: {outcome.detail}." for symbol, outcome in stored.items() if outcome.detail]
        for note in notes[:_NOTES_SHOWN]:
            say(note)
        if notes[_NOTES_SHOWN:]:
            say(f"The result's `detail` has {len(notes) - _NOTES_SHOWN} more such notes.")

    def _screened(self, needed: Collection[str], reply: Reply, whole: Collection[str]) -> Reply:
        """Without the series of other companies that took a member's ticker, or in another currency."""
        bars, spells = reply.bars, self._rows("membership")
        failed, notes = dict(reply.failed), dict(reply.notes)
        first_day = pd.concat([self.stored.spans["first"], bars["date"].nsmallest(1)]).min()
        thinnest = THINNEST_MEMBER if self.recipe.universe else None
        past = spells[spells["symbol"].isin(whole) & (spells["end"] <= self.through)]
        others = other_companies(bars, past, reply.listings, first_day, thinnest)
        ends = {}
        for symbol, (end, why) in others.items():
            if symbol in needed or (spells.loc[spells["symbol"] == symbol, "start"] >= end).any():
                ends[symbol] = end
                if (bars.loc[bars["symbol"] == symbol, "date"] < end).any():
                    notes[symbol] = f"left out the bars before {end:%F}: {why}"
            else:
                failed[symbol] = f"{_REUSED}: {why}"
        priced = {s: listing.currency for s, listing in reply.listings.items() if listing.is_money}
        if priced and not self.recipe.currency:
            tally = Counter(priced.values())
            currency = (
                "USD" if "USD" in tally and self.about.calendar == "XNYS" else tally.most_common()[0][0]
            )
            self.recipe = replace(self.recipe, currency=currency)
        for symbol, currency in priced.items():
            if currency != self.recipe.currency:
                why = f"it is quoted in {currency}, and the data set in {self.recipe.currency}"
                failed[symbol] = why if symbol in needed else f"{_REUSED}: {why}"
        if not (ends or failed.keys() - reply.failed.keys()):
            return reply

        def kept(rows: pd.DataFrame) -> pd.DataFrame:
            too_early = rows["date"] < pd.to_datetime(rows["symbol"].map(ends))
            return rows[~(too_early | rows["symbol"].isin(failed))]

        return replace(reply, bars=kept(bars), events=kept(reply.events), failed=failed, notes=notes)

    def _renames(self, reply: Reply) -> pd.DataFrame:
        """Those after a stored symbol's last bar that the vendor reports, or that prices prove."""
        last_days, events = self.stored.last_days, self._rows("events")
        told = reply.events[reply.events["kind"] == "rename"]
        told = told[told["date"] > last_days.reindex(told["symbol"]).to_numpy()]
        spells = self._rows("membership")
        left = set(spells["symbol"]) - set(members_from(spells, self.seen)["symbol"])
        newest = reply.bars.groupby("symbol")["date"].max().reindex(last_days.index)
        recent = last_days[last_days > self.through - _LATE_RENAME].index
        ended = events[events["kind"].isin(["rename", "delist", "takeover"])]
        ended = ended[ended["date"] >= last_days.reindex(ended["symbol"]).to_numpy()]
        stopped = {s for s in recent if s in left or not newest[s] > last_days[s]}
        stopped -= {*ended["symbol"], *told["symbol"]}
        known = {*last_days.index[last_days >= last_days.max() - OVERLAP], *stopped}
        newcomers = reply.bars[~reply.bars["symbol"].isin(known)] if stopped else reply.bars[:0]
        return joined("events", [told, proven_renames(self.stored, stopped, newcomers)])

    def _ask(self, request: PriceRequest, symbols: list[str], whole: Collection[str]) -> None:
        reply, found = request.ask(symbols, whole)
        large, rows, notes = found.large, found.rows, dict(reply.notes)
        renames = self._renames(reply)
        for day, old, new in renames[["date", "symbol", "other"]].itertuples(index=False):
            # One company's days must not be stored under both tickers.
            is_early = rows["date"] < day
            rows = rows[~((rows["symbol"] == old) & ~is_early) & ~((rows["symbol"] == new) & is_early)]
            large -= {old}
            notes |= dict.fromkeys([old, new], f"{old} is {new} from {day:%F}")
        doubted, answered = in_doubt(rows, reply.doubts), set(symbols) - reply.failed.keys()
        self.add("bars", rows[~(rows["symbol"].isin(found.large) | doubted)])
        unanswered = ~self.waiting["symbol"].isin(answered)
        self.waiting = joined("bars", [self.waiting[unanswered], rows[rows["symbol"].isin(large) | doubted]])
        self.recipe = with_doubts(self.recipe, self.dataset.name, answered, reply.doubts)
        events = joined("events", [reply.events[reply.events["kind"] != "rename"], renames])
        # A stored event may be the user's correction.
        self.add("events", events[~among(events, self._rows("events"), KEYS["events"])])
        self.unfinished.update(reply.unfinished)

        tally = counts(rows).to_dict("index")
        last_days = self.stored.last_days.to_dict() | reply.bars.groupby("symbol")["date"].max().to_dict()
        for symbol in symbols:
            failure = None if symbol in set(renames["symbol"]) else reply.failed.get(symbol)
            status = "failed" if failure else "waiting" if symbol in large else "ok"
            last, detail = last_days.get(symbol), failure or notes.get(symbol, "")
            if not failure and symbol in self.recipe.doubts:
                status, detail = "unsettled", " ".join(self.recipe.doubts[symbol].values())
                say(detail)
            tallied = tally.get(symbol, {})
            self.outcomes[symbol] = Outcome("symbol", status, last=last, detail=detail, **tallied)

    def _check_deals(self) -> None:
        """Last, since a spin-off's worth is known only once the new company is priced."""
        if (events := self.new["events"]).empty:
            return
        symbols, new = {*events["symbol"], *events["other"].dropna()}, self.new["bars"]
        stored = self.stored.whole(symbols & set(self.stored.last_days.index))
        bars = in_force("bars", [stored, new[new["symbol"].isin(symbols)]])
        self.new["events"], notes = checked_deals(events, bars)
        for symbol, note in notes.items():
            self.outcomes[symbol] = replace(self.outcomes[symbol], detail=note)

    def _mark_missing_bars(self, wanted: Wanted) -> None:
        """A missing bar is a failure only for a symbol that should have one."""
        absent = set(self.recipe.absent)
        for symbol, outcome in self.outcomes.items():
            if outcome.kind != "symbol":
                continue
            if outcome.status == "ok":
                absent.discard(symbol)
            if symbol in wanted.needed:
                if outcome.status == "ok" and outcome.last < self.through:
                    detail = f"the vendor has no bar for {self.through:%F}"
                    self.outcomes[symbol] = replace(outcome, status="failed", detail=detail)
                    if symbol in self.unfinished:
                        detail = f"its bar for {self.through:%F} is still empty, and comes with the next pull"
                        self.outcomes[symbol] = replace(outcome, detail=detail)
            elif outcome.detail.startswith((NO_BARS, _REUSED)):
                self.outcomes[symbol] = replace(outcome, status="absent")
                if symbol not in self.stored.last_days:
                    absent.add(symbol)
        self.recipe = replace(self.recipe, absent=sorted(absent))

    def _publish(self) -> Pulled:
        new = {table: rows for table, rows in self.new.items() if len(rows)}
        has_rows = ("bars" if self.recipe.has_prices else "macro") in new or self.recipe.doubts
        if not (self.version.number or has_rows):
            failed = Pulled(self.version, self.outcomes).failed
            reasons = [f"{name}: {reason}" for name, reason in failed.items()]
            Resumable.forget(self.answers)
            raise PaperdeskError(f"Nothing could be pulled, so nothing was stored. {'; '.join(reasons[:3])}.")
        # Before publishing, so that a crash cannot show a day without the revision that came with it.
        if "bars" in self.new:
            keep_waiting(self.dataset, self.waiting)
        version = self.version
        if new or self.recipe != Recipe.of(version) or self.about != version.about:
            # Noted, so that a later import does not infer another calendar.
            notes = self.recipe.notes | ({"calendar": self.about.calendar} if self.recipe.has_prices else {})
            version = self.dataset.publish(self.dataset.stage(append=new, about=self.about, notes=notes))
        return Pulled(version, self.outcomes)


def not_before(undecided: pd.Timestamp | None, fresh: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Macro rows, with a stored series' new values known no sooner than the first day without a decision."""
    late = ~among(fresh, stored, ["series", "date"]) & fresh["series"].isin(stored["series"].unique())
    return fresh.assign(known=fresh["known"].mask(late, fresh["known"].clip(lower=undecided)))
