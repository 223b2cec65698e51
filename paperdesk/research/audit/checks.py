"""The leak audit: what was not yet known must not change a forecast or a target."""

import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from paperdesk.accounting.records import TERMS, Terms
from paperdesk.arrays import Floats, Texts
from paperdesk.engine.incidents import KINDS
from paperdesk.engine.records import Journal, SizedTargets
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.reports.caveats import replay_caveats
from paperdesk.reports.model_outputs import stored_outputs
from paperdesk.research.audit.altered_data import Alteration, altered
from paperdesk.research.audit.foresight import foresight
from paperdesk.research.replays import check_revisions
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.signals.workers import LostWorkerError
from paperdesk.source import absolute_reference, forget_user_files, modules_beside
from paperdesk.strategies.file_strategies import FromFile
from paperdesk.strategies.registry import BUILT_IN, strategy_class
from paperdesk.workspace import Workspace

BLIND_SPOTS = (
    "files, databases or services that the strategy opens itself",
    "a cache in a class or module that your Python program had loaded before the audit",
    "hindsight already in the data set: survivors only, sectors as of today, revised macro series, fields "
    "whose known dates are too early, and the level of adjusted prices",
    "settings that were chosen by looking at results, which `paperdesk sweep` accounts for",
)
_DEFAULT_FITS, _FEWEST_DECISIONS = 2, 6
_COLUMNS = ["check", "cut", "result", "date", "symbol", "stage", "detail"]


@dataclass(frozen=True)
class Audit:
    """What `audit` found.

    Attributes
    ----------
    checks
        A DataFrame with one row for each check. Its `result` is "same", "leak", "unseeded", "plausible",
        "implausible" or "suspect". Where a rerun differed, `date`, `symbol`, `stage` and `detail` say how.
    blind_spots
        The kinds of look-ahead that the audit cannot detect.
    warnings
        The warnings that qualify the audited backtest.
    """

    checks: pd.DataFrame
    blind_spots: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    @property
    def faults(self) -> pd.DataFrame:
        """The rows of `checks` whose result is "leak", "unseeded" or "implausible"."""
        return self.checks[self.checks["result"].isin(["leak", "unseeded", "implausible"])]

    @property
    def passed(self) -> bool:
        """Whether there are no `faults`."""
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
    start = settings.start or market.date(rows[0])
    plan = plan.with_settings(start=start, broker="paper")
    say(f"Auditing from {start}")
    journal, baseline = _fresh_replay(plan, market, plan.settings.end, jobs)
    decisions, caveats = journal.decisions, replay_caveats(journal, settings.cash)
    stopping = {incident.kind for incident in journal.incidents if incident.stopped}
    held = " ".join(caveats.pop(kind) for kind in list(caveats) if kind in stopping or KINDS[kind].spoils)
    by_sleeve = [(part, journal.decisions_of(part.name)) for part in plan.parts]
    del journal  # years of fills
    if not decisions:
        raise InputError(f"The strategy makes no decision in that time. {held or 'Change --start or --end.'}")
    market.save_panels()  # from which the altered markets take their earlier days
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
            # Once, the audited days' panels are built again too, so that a leak in their building shows.
            rebuilt_from = start if cut == cuts[-1] else cut + timedelta(1)
            for how in get_args(Alteration):
                check = f"later data {how}"
                differs = compare(check, cut, altered(market, cut, how, rebuilt_from))
                checks.append((check, cut, "leak" if differs else "same", *(differs or [None] * 4)))
                gc.collect(1)  # a replay's cycles hold its market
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
