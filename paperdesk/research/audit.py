"""The leak audit: what was not yet known must not change a forecast or a target."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.accounting.records import TERMS, Terms
from paperdesk.arrays import Floats, Ints, Texts
from paperdesk.data.dataset import Replaced
from paperdesk.dates import day_number
from paperdesk.engine.incidents import KINDS
from paperdesk.engine.records import Journal, SizedTargets
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, TableName, current_rows
from paperdesk.progress import say
from paperdesk.reports.caveats import replay_caveats
from paperdesk.reports.model_outputs import stored_outputs
from paperdesk.research.replays import check_revisions
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.signals.workers import LostWorkerError
from paperdesk.source import absolute_reference, forget_user_files, modules_beside
from paperdesk.strategies.file_strategies import FromFile
from paperdesk.strategies.registry import BUILT_IN, strategy_class
from paperdesk.workspace import Workspace

Alteration = Literal["removed", "scrambled"]

BLIND_SPOTS = (
    "files, databases or services that the strategy opens itself",
    "a cache in a class or module that your Python program had loaded before the audit",
    "hindsight already in the data set: survivors only, sectors as of today, revised macro series, fields "
    "whose known dates are too early, and the level of adjusted prices",
    "settings that were chosen by looking at results, which `paperdesk sweep` accounts for",
)
_DEFAULT_FITS, _FEWEST_DECISIONS = 2, 6
_COLUMNS = ["check", "cut", "result", "date", "symbol", "stage", "detail"]
# Strong real signals earn up to about 15% of what perfect foresight would.
_PLAUSIBLE_SHARE = 0.3
_NEVER = date(2200, 1, 1)
_SURE_T = 5.0
_FEWEST_OUTCOMES = 8  # decisions whose period has ended


@dataclass(frozen=True)
class Audit:
    checks: pd.DataFrame  # `result` is same, leak, unseeded, plausible, implausible or suspect
    blind_spots: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # what qualifies the audited replay

    @property
    def faults(self) -> pd.DataFrame:
        return self.checks[self.checks["result"].isin(["leak", "unseeded", "implausible"])]

    @property
    def passed(self) -> bool:
        return not len(self.faults)


class Difference(NamedTuple):
    date: date | None
    symbol: str | None
    stage: str
    detail: str


def run_audit(workspace: Workspace, settings: AccountSettings, cut_count: int, jobs: int | None) -> Audit:
    if cut_count < 1:
        raise InputError("An audit needs at least 1 cut.")
    with _isolated_user_code(settings):
        plan = Plan.new(settings, workspace)
        check_revisions(plan)
        market, rows = plan.market, _decision_rows(plan)
    plan = plan.with_settings(start=settings.start or market.date(rows[0]), broker="paper")
    say(f"Auditing from {plan.settings.start}")
    journal, baseline = _fresh_replay(plan, market, plan.settings.end, jobs)
    decisions, caveats = journal.decisions, replay_caveats(journal, settings.cash)
    stopping = {incident.kind for incident in journal.incidents if incident.stopped}
    held = " ".join(caveats.pop(kind) for kind in list(caveats) if kind in stopping or KINDS[kind].spoils)
    by_sleeve = [(part, journal.decisions_of(part.name)) for part in plan.parts]
    del journal  # years of fills
    if not decisions:
        raise InputError(f"The strategy makes no decision in that time. {held or 'Change --start or --end.'}")
    cuts = [market.date(row) for row in _cut_rows(decisions, cut_count, [its for _, its in by_sleeve])]

    def compare(check: str, cut: date, other: Market) -> Difference | None:
        say(f"Cut at {cut}: {check}")
        try:
            steps = _fresh_replay(plan, other, cut, jobs)[1]
        except (OSError, MemoryError, LostWorkerError):
            raise
        except Exception as error:  # a user's model can raise anything
            cause = describe_error(error).rstrip(".")
            return Difference(None, None, "run", f"it fails only on this input: {cause}")
        differs = first_difference({key: step for key, step in baseline.items() if key[0] <= cut}, steps)
        if differs and differs.date and differs.symbol in market.column_of:  # so far, a security's id
            tickers = market.tickers(market.row(differs.date))
            return differs._replace(symbol=tickers[market.column_of[differs.symbol]])
        return differs

    checks: list[tuple[Any, ...]] = []
    repeat = "the same input again"
    if differs := compare(repeat, cuts[-1], market):
        remedy = "Seed its randomness from account.seed, or the seed that `fit` receives, and audit again"
        checks.append((repeat, cuts[-1], "unseeded", *differs[:3], f"{differs.detail}. {remedy}"))
    else:
        checks.append((repeat, cuts[-1], "same", None, None, None, None))
        for cut in cuts:
            for how in get_args(Alteration):
                check = f"later data {how}"
                differs = compare(check, cut, altered(market, cut, how))
                checks.append((check, cut, "leak" if differs else "same", *(differs or [None] * 4)))
    for part, its_decisions in by_sleeve:
        if seen := foresight(market, its_decisions):
            # Only for a file is this the sole evidence. Code that passed the cuts may have a real signal.
            fault = "implausible" if isinstance(part.strategy, FromFile) else "suspect"
            detail = f"earns {seen.share:.0%} of perfect foresight of {seen.period} (t = {seen.t:.1f})"
            result = fault if seen.implausible else "plausible"
            checks.append(("foresight", None, result, None, None, None, _in(part.name, detail)))
    unseen = [f"what a gate kept from running. {held}"] if held else []
    return Audit(pd.DataFrame(checks, columns=_COLUMNS), (*unseen, *BLIND_SPOTS), tuple(caveats.values()))


def _decision_rows(plan: Plan) -> list[int]:
    """Without a start, a strategy with a model is audited over its last fits: each is made many times."""
    market, rows, handler = plan.market, plan.rows(), plan.handler()
    first = handler.first_deciding_row(rows)
    if first is None:
        raise InputError("The strategy makes no decision in that time. It may need more history.")
    models, starts = plan.models(), []
    for sleeve in handler.sleeves:
        if model := models.get(sleeve.name):
            due = [row for row in range(first, rows.stop) if sleeve.is_due[row]] or [first]
            cutoffs = [model.cutoff(market.date(row)) for row in due]
            earliest = sorted(set(cutoffs))[-_DEFAULT_FITS:][0]
            starts.append(due[max(0, min(cutoffs.index(earliest), len(due) - _FEWEST_DECISIONS))])
    return [row for row in range(min(starts, default=first), rows.stop) if handler.is_due[row]]


def _cut_rows(
    decisions: Sequence[SizedTargets], count: int, by_sleeve: Sequence[Sequence[SizedTargets]]
) -> list[int]:
    """Spread evenly, with one on each latest model's first decision, where an overlapping label shows."""
    count = min(count, len(decisions))
    cuts = {decisions[len(decisions) * number // (count + 1)].row for number in range(1, count + 1)}
    refits = {
        next(decided.row for decided in its if decided.model == its[-1].model)
        for its in by_sleeve
        if its and its[-1].model
    }
    for refit in sorted(refits):
        cuts -= set(sorted(cuts, key=lambda row: abs(row - refit))[:1])
    return sorted(cuts | refits)


def _in(sleeve: str, detail: str) -> str:
    return f"in sleeve {sleeve!r}, {detail}" if sleeve else detail


class Step(NamedTuple):
    """A decision, by security, so that it can be compared across markets."""

    fit: str | None
    listed: Texts
    forecast: Floats | None
    weighted: Texts
    weights: Floats
    kept: Texts
    terms: Mapping[tuple[str, str], float]  # by security and name

    def targets(self) -> dict[str, float | str]:
        return dict(zip(self.weighted, self.weights.tolist(), strict=True)) | dict.fromkeys(self.kept, "keep")


Steps = dict[tuple[date, str], Step]  # by day and sleeve; the account's own have no name


@contextmanager
def _isolated_user_code(settings: AccountSettings) -> Iterator[None]:
    """What a user's code remembered of one input would make a leak look the same on the next."""
    with ExitStack() as stack:
        for reference in dict.fromkeys(settings.references):
            if reference not in BUILT_IN:
                stack.enter_context(_isolated(reference))
        yield


@contextmanager
def _isolated(reference: str) -> Iterator[None]:
    forget_user_files()
    imported = set(sys.modules)
    kind = strategy_class(reference)
    attributes = dict(vars(kind))
    try:
        yield
    finally:
        for name, value in list(vars(kind).items()):
            if name.startswith("__"):  # pydantic's own
                continue
            if name not in attributes:
                delattr(kind, name)
            elif value is not attributes[name]:
                setattr(kind, name, attributes[name])
        for module in modules_beside(absolute_reference(reference, kind).rpartition(":")[0]):
            if module.__name__ not in imported:
                del sys.modules[module.__name__]
        forget_user_files()


def _fresh_replay(plan: Plan, market: Market, end: date | None, jobs: int | None) -> tuple[Journal, Steps]:
    """With no saved model or forecast, and no cache left in the user's code."""
    with _isolated_user_code(plan.settings), TemporaryDirectory() as folder:
        scratch = Workspace(Path(folder))
        fresh = Plan.stored(plan.with_settings(end=end).settings, scratch, market)
        journal = replay(fresh, jobs)
        made = [(name, decided) for name in ("", *journal.sleeves) for decided in journal.decisions_of(name)]
        models = {decided.model.hash: decided.model for _, decided in made if decided.model}
        forecasts = {key: stored_outputs(scratch, model, market) for key, model in models.items()}

    def step(decided: SizedTargets) -> Step:
        model, targets, securities = decided.model, decided.targets, market.securities
        return Step(
            model.checksum if model else None,
            securities[: market.listed[decided.row]],
            forecasts[model.hash][decided.row] if model else None,
            securities[targets.columns],
            targets.weights,
            securities[[] if targets.keep is None else targets.keep],
            _named_terms(targets.terms, securities) if targets.terms else {},
        )

    return journal, {(market.date(decided.row), name): step(decided) for name, decided in made}


def _named_terms(terms: Terms, securities: Texts) -> dict[tuple[str, str], float]:
    table = terms.table()
    given = np.argwhere(~np.isnan(table))
    return {(securities[terms.columns[n]], TERMS[term]): float(table[term, n]) for term, n in given}


def first_difference(expected: Steps, found: Steps) -> Difference | None:
    """Its `symbol` is a security's id."""
    for day, sleeve in sorted({*expected, *found}, key=lambda key: (key[0], not key[1], key[1])):
        if differs := _difference(day, expected.get((day, sleeve)), found.get((day, sleeve))):
            return differs._replace(detail=_in(sleeve, differs.detail))
    return None


def _difference(day: date, a: Step | None, b: Step | None) -> Difference | None:
    if a is None or b is None:
        return Difference(day, None, "target", "one run decides on this day, and the other does not")
    if a.forecast is not None and b.forecast is not None:
        if a.forecast.shape != b.forecast.shape:
            return Difference(day, None, "forecast", "the forecasts differ in shape")
        differs = (a.forecast != b.forecast) & ~(np.isnan(a.forecast) & np.isnan(b.forecast))
        if differs.any():
            at = tuple(np.argwhere(differs)[0])
            stage = "forecast" if a.fit == b.fit else "training"
            detail = f"the forecast {a.forecast[at]:.8g} became {b.forecast[at]:.8g}"
            return Difference(day, a.listed[at[0]], stage, detail)
    if not all(map(np.array_equal, (a.weighted, a.weights, a.kept), (b.weighted, b.weights, b.kept))):
        before, after = a.targets(), b.targets()
        for security in sorted({*before, *after}):
            if (was := before.get(security, 0)) != (now := after.get(security, 0)):
                return Difference(day, security, "target", f"the weight {was} became {now}")
    for key in sorted({*a.terms, *b.terms}):
        if a.terms.get(key) != b.terms.get(key):
            return Difference(
                day, key[0], "target", f"the {key[1]} {a.terms.get(key)} became {b.terms.get(key)}"
            )
    return None


class Foresight(NamedTuple):
    """Predicting implausibly well betrays a leak from outside the data."""

    share: float  # of what the same position sizes would earn if each were on the right side
    t: float
    period: str

    @property
    def implausible(self) -> bool:
        return self.share > _PLAUSIBLE_SHARE and self.t > _SURE_T


def foresight(market: Market, decisions: Sequence[SizedTargets]) -> Foresight | None:
    """How well decisions predict, at the most suspicious of several readings; None where they are too few."""
    growth, last = market.panel("growth"), len(market.days) - 1
    rows = np.array([decided.row for decided in decisions], np.intp)
    held = list(_holdings(decisions, len(market.securities)))
    periods = {
        "the next day": (rows, rows + 1),
        "the day after the next": (rows + 1, rows + 2),
        "the time to the next decision": (rows, np.append(rows[1:], last + 1)),
    }
    readings = []
    for period, (first, end) in periods.items():
        count = int((end <= last).sum())
        if count < _FEWEST_OUTCOMES:
            continue
        returns = growth[end[:count]]
        with np.errstate(invalid="ignore"):
            returns /= growth[first[:count]]
        returns -= 1
        for decision, gains in _gains(returns, held[:count]):
            earned = np.bincount(decision, gains, count)
            if earned.std() > 1e-12:
                t = earned.mean() / earned.std(ddof=1) * np.sqrt(count)
                readings.append(Foresight(float(gains.sum() / abs(gains).sum()), float(t), period))
    return max(readings, key=lambda reading: (reading.implausible, reading.t), default=None)


def _holdings(decisions: Sequence[SizedTargets], width: int) -> Iterator[tuple[Ints, Floats]]:
    """Each decision's columns and weights. What it keeps has the weight that it had."""
    weights = np.zeros(width)
    for decided in decisions:
        targets, before, weights = decided.targets, weights, np.zeros(width)
        weights[targets.columns] = targets.weights
        if targets.keep is not None:
            weights[targets.keep] = before[targets.keep]
        columns = np.flatnonzero(weights)
        yield columns, weights[columns]


def _gains(returns: Floats, held: Sequence[tuple[Ints, Floats]]) -> Iterator[tuple[Ints, Floats]]:
    """For each reading: every holding's decision, as a row of `returns`, and what it earned."""
    known = np.isfinite(returns)
    columns, weights = map(np.concatenate, zip(*held, strict=True))
    rows = np.repeat(np.arange(len(held)), [len(positions) for positions, _ in held])
    priced = known[rows, columns]
    rows, columns, weights = rows[priced], columns[priced], weights[priced]
    # Picking stocks against the day's mean, and timing each against its own.
    for axis, group in ((1, rows), (0, columns)):
        surprise = returns[rows, columns] - returns.sum(axis, where=known)[group] / known.sum(axis)[group]
        mean_weight = np.bincount(group, weights)[group] / np.bincount(group)[group]
        yield rows, weights * surprise
        yield rows, (weights - mean_weight).round(12) * surprise  # a long-only book may only lean to winners


def altered(market: Market, cut: date, how: Alteration) -> Market:
    """The market with all that was not yet known at the cut removed, or scrambled."""
    day, next_day = pd.Timestamp(cut), pd.Timestamp(cut) + pd.Timedelta(days=1)
    events, members, sectors, macro = (
        current_rows(market.source, table) for table in ("events", "membership", "sectors", "macro")
    )
    had_members = len(members) > 0
    members = members[~(members["start"] > day)]
    if had_members and members.empty:  # an empty table would make everything a member
        members = pd.DataFrame({"symbol": market.securities[:1], "start": day, "end": day})
    staying = ~(members["end"] <= day)
    tables: dict[TableName, pd.DataFrame] = {
        "events": events[(events["date"] <= day) | (events["kind"] == "jump")],  # which sets earlier levels
        "membership": members.assign(end=members["end"].mask(staying)),
        "sectors": sectors[~(sectors["start"] > day)],
        "macro": macro[macro["known"] <= day],
    }
    if how == "scrambled":
        rng = np.random.default_rng(cut.toordinal())
        tickers = np.array(sorted(market.known_tickers), object)

        def some(share: float) -> Texts:
            return tickers[rng.random(len(tickers)) < share]

        later, next_week = macro[macro["known"] > day], next_day + pd.Timedelta(days=7)
        invented: dict[TableName, dict[str, Any]] = {
            "events": {"date": next_week, "symbol": some(0.2), "kind": "delist"},
            "sectors": {"symbol": tickers, "start": next_day, "sector": rng.choice(["A", "B"], len(tickers))},
            "macro": {**later, "value": later["value"] * rng.normal(0, 2, len(later)) + 0.01},
        }
        if had_members:
            tables["membership"] = members.assign(end=members["end"].mask(staying, next_day))
            invented["membership"] = {"symbol": some(0.5), "start": next_day}
        for name, columns in invented.items():
            tables[name] = pd.concat([tables[name], pd.DataFrame(columns)], ignore_index=True)
    earlier = _tickers_before_renames(market, events[events["date"] > day], cut)
    if earlier:
        tables["splits"] = current_rows(market.source, "splits").replace({"symbol": earlier})
    source = _LaterData(market.source, f"{how}-after-{cut}", tables, cut, how, earlier)
    return Market(source, None, market.trust_bars or cut)


def _tickers_before_renames(market: Market, later_events: pd.DataFrame, cut: date) -> dict[str, str]:
    """Fields may be filed under a ticker that their security takes only after the cut."""
    if not (names := later_events.loc[later_events["kind"] == "rename", "other"].tolist()):
        return {}
    columns = market.fields.columns(pa.chunked_array([names]), np.full(len(names), day_number(cut)))
    then = market.tickers(market.row(cut))
    return {name: then[column] for name, column in zip(names, columns, strict=True) if column >= 0}


@dataclass(frozen=True)
class _LaterData(Replaced):
    cut: date
    how: Alteration
    earlier_tickers: Mapping[str, str]

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        if table == "fields":
            return self._fields(self.source.read(table)).select(columns or SCHEMAS[table].names)
        if table == "bars":
            return pa.Table.from_batches(self.batches(table, columns or SCHEMAS[table].names))
        return super().read(table, columns)

    def read_field(self, name: str) -> pa.Table:
        return self._fields(self.source.read_field(name))

    def _fields(self, rows: pa.Table) -> pa.Table:
        """A removed value stays as a blank that is never known, so that its field can still be asked for."""
        later, values = pc.greater(rows["known"], pa.scalar(self.cut)), rows["value"].to_numpy()
        if self.how == "removed":
            changed = {"value": np.nan, "known": pa.scalar(_NEVER)}
        else:  # by each value's own bits, so that it is the same however the rows are read
            changed = {"value": values * (3 * np.sin(values.view(np.int64) % 1009)) + 0.01}
        columns = {name: rows[name] for name in rows.column_names}
        columns |= {name: pc.if_else(later, new, rows[name]) for name, new in changed.items()}
        for ticker, earlier in self.earlier_tickers.items():
            columns["symbol"] = pc.if_else(pc.equal(rows["symbol"], ticker), earlier, columns["symbol"])
        return pa.table(columns)

    def batches(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if table == "fields":
            for rows in self.source.batches(table, SCHEMAS[table].names):
                yield from self._fields(pa.table(rows)).select(columns).to_batches()
            return
        if table != "bars":
            yield from super().batches(table, columns)
            return
        for number, bars in enumerate(self.source.batches(table, list(dict.fromkeys(["date", *columns])))):
            later = pc.greater(bars["date"], pa.scalar(self.cut))
            if self.how == "removed":
                bars = bars.filter(pc.invert(later))
            else:
                for field in set(columns) & set(BAR_FIELDS) - {"split"}:
                    values = bars[field].filter(later)
                    rng = np.random.default_rng([number, BAR_FIELDS.index(field)])
                    noisy = pc.multiply(values, rng.lognormal(0, 0.3, len(values)))
                    scrambled = pc.replace_with_mask(bars[field], later, noisy)
                    bars = bars.set_column(bars.schema.get_field_index(field), field, scrambled)
            if len(bars):
                yield bars.select(columns)
