"""The leak audit: what was not yet known must not change a forecast or a target."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Texts
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.research.audit.foresight import foresight
from paperdesk.research.audit.hindsight import Alteration, altered
from paperdesk.research.outcomes import check_no_revision_waits, held_up
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.signals.cluster import LostWorkerError
from paperdesk.signals.forecasts import read_forecasts
from paperdesk.signals.saved import describe
from paperdesk.signals.workers import modules_beside
from paperdesk.store.journal import Decided, Journal
from paperdesk.strategies.from_file import FromFile
from paperdesk.strategies.registry import BUILT_IN, absolute_reference, strategy_class
from paperdesk.strategies.user_files import forget_user_files
from paperdesk.workspace import Workspace

BLIND_SPOTS = (
    "files, databases or services that the strategy opens itself",
    "a cache in a class or module that your Python program had loaded before the audit",
    "hindsight already in the data set: survivors only, sectors as of today, revised macro series, and the "
    "level of adjusted prices",
    "settings that were chosen by looking at results, which `paperdesk sweep` accounts for",
)
_DEFAULT_FITS, _FEWEST_DECISIONS = 2, 6
_COLUMNS = ["check", "cut", "result", "date", "symbol", "stage", "detail"]


@dataclass(frozen=True)
class Audit:
    checks: pd.DataFrame  # `result` is same, leak, unseeded, plausible, implausible or suspect
    blind_spots: tuple[str, ...]

    @property
    def faults(self) -> pd.DataFrame:
        return self.checks[self.checks["result"].isin(["leak", "unseeded", "implausible"])]

    @property
    def passed(self) -> bool:
        return not len(self.faults)


class _Step(NamedTuple):
    """A decision, by security, so that it can be compared across markets."""

    fit: str | None
    securities: Texts
    forecast: Floats | None
    targets: dict[str, float | str]


class _Difference(NamedTuple):
    date: date | None
    symbol: str | None
    stage: str
    detail: str


def run_audit(workspace: Workspace, settings: AccountSettings, cut_count: int, jobs: int | None) -> Audit:
    if cut_count < 1:
        raise InputError("An audit needs at least 1 cut.")
    with _leaving_no_cache(settings.strategy):
        plan = Plan.new(settings, workspace)
        check_no_revision_waits(plan)
        market, rows = plan.market, _decision_rows(plan)
    plan = plan.with_settings(start=settings.start or market.date(rows[0]), broker="paper")
    say(f"Auditing from {plan.settings.start}")
    journal, baseline = _steps(plan, market, plan.settings.end, jobs)
    decisions, held = journal.decisions, held_up(journal.incidents)
    if not decisions:
        raise InputError(f"The strategy makes no decision in that time. {held or 'Change --start or --end.'}")
    cuts = [market.date(row) for row in _cut_rows(decisions, min(cut_count, len(decisions)))]

    def compare(check: str, cut: date, other: Market) -> _Difference | None:
        say(f"Cut at {cut}: {check}")
        try:
            _, steps = _steps(plan, other, cut, jobs)
        except (OSError, MemoryError, LostWorkerError):
            raise
        except Exception as error:  # a user's model can raise anything
            cause = describe_error(error).rstrip(".")
            return _Difference(None, None, "run", f"it fails only on this input: {cause}")
        differs = _first_difference({day: step for day, step in baseline.items() if day <= cut}, steps)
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
    if seen := foresight(market, decisions):
        # Only for a file is this the sole evidence. Code that passed the cuts may have found a real signal.
        fault = "implausible" if isinstance(plan.strategy, FromFile) else "suspect"
        detail = f"earns {seen.share:.0%} of perfect foresight of {seen.period} (t = {seen.t:.1f})"
        checks.append(
            ("foresight", None, fault if seen.implausible else "plausible", None, None, None, detail)
        )
    unseen = [f"what a gate kept from running. {held}"] if held else []
    return Audit(pd.DataFrame(checks, columns=_COLUMNS), (*unseen, *BLIND_SPOTS))


def _decision_rows(plan: Plan) -> list[int]:
    """Without a start, a strategy with a model is audited over its last fits: each is made many times."""
    market, rows, model = plan.market, plan.rows(), plan.strategy.model()
    first = DayHandler(plan).first_deciding_row(rows)
    if first is None:
        raise InputError("The strategy makes no decision in that time. It may need more history.")
    due = [row for row in range(first, rows.stop) if market.decision_days(plan.strategy.schedule)[row]]
    if model is None:
        return due
    cutoffs = [model.cutoff(market.date(row)) for row in due]
    earliest = sorted(set(cutoffs))[-_DEFAULT_FITS:][0]
    return due[max(0, min(cutoffs.index(earliest), len(due) - _FEWEST_DECISIONS)) :]


def _cut_rows(decisions: Sequence[Decided], count: int) -> list[int]:
    """Spread evenly, with one on the latest model's first decision, where an overlapping label shows."""
    cuts = {decisions[len(decisions) * number // (count + 1)].row for number in range(1, count + 1)}
    if latest := decisions[-1].model:
        refit = next(decided.row for decided in decisions if decided.model == latest)
        cuts ^= {min(cuts, key=lambda row: abs(row - refit))}
        cuts.add(refit)
    return sorted(cuts)


@contextmanager
def _leaving_no_cache(reference: str) -> Iterator[None]:
    """What a user's code remembered of one input would make a leak look the same on the next."""
    if reference in BUILT_IN:
        yield
        return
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
        for module in modules_beside(absolute_reference(reference).rpartition(":")[0]):
            if module.__name__ not in imported:
                del sys.modules[module.__name__]
        forget_user_files()


def _steps(
    plan: Plan, market: Market, end: date | None, jobs: int | None
) -> tuple[Journal, dict[date, _Step]]:
    """Replay from nothing: no saved model or forecast, and no cache left in the user's code."""
    with _leaving_no_cache(plan.settings.strategy), TemporaryDirectory() as folder:
        scratch = Workspace(Path(folder))
        fresh = Plan.stored(plan.with_settings(end=end).settings, scratch, market)
        with suppress(InputError):  # it may refuse a symbol that only lists later
            fresh.strategy.check(market)
        journal = replay(fresh, jobs)
        decisions = journal.decisions
        members = {member for decided in decisions if decided.model for member in decided.model.members}
        forecasts = {own: read_forecasts(scratch, describe(scratch, own), market) for own in members}
    steps = {}
    for decided in decisions:
        row, model, targets = decided.row, decided.model, decided.targets
        weights: dict[str, float | str] = dict(
            zip(market.securities[targets.columns], targets.weights.tolist(), strict=True)
        )
        weights |= dict.fromkeys([] if targets.keep is None else market.securities[targets.keep], "keep")
        forecast = np.mean([forecasts[own][row] for own in model.members], axis=0) if model else None
        listed = market.securities[: market.listed[row]]
        steps[market.date(row)] = _Step(model.checksum if model else None, listed, forecast, weights)
    return journal, steps


def _first_difference(expected: dict[date, _Step], found: dict[date, _Step]) -> _Difference | None:
    for day in sorted({*expected, *found}):
        if day not in expected or day not in found:
            return _Difference(day, None, "target", "one run decides on this day, and the other does not")
        a, b = expected[day], found[day]
        if a.forecast is not None and b.forecast is not None:
            if a.forecast.shape != b.forecast.shape:
                return _Difference(day, None, "forecast", "the forecasts differ in shape")
            differs = (a.forecast != b.forecast) & ~(np.isnan(a.forecast) & np.isnan(b.forecast))
            if differs.any():
                at = tuple(np.argwhere(differs)[0])
                stage = "forecast" if a.fit == b.fit else "training"
                detail = f"the forecast {a.forecast[at]:.8g} became {b.forecast[at]:.8g}"
                return _Difference(day, a.securities[at[0]], stage, detail)
        if a.targets != b.targets:
            for security in sorted({*a.targets, *b.targets}):
                if (was := a.targets.get(security, 0)) != (now := b.targets.get(security, 0)):
                    return _Difference(day, security, "target", f"the weight {was} became {now}")
    return None
