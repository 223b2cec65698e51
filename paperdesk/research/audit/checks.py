"""The audit's checks: the same input again, then later data removed and scrambled, then foresight."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

import pandas as pd

from paperdesk.engine.records import SizedTargets
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.research.audit.foresight import foresight
from paperdesk.research.audit.hindsight import Alteration, altered
from paperdesk.research.audit.steps import Difference, first_difference, leaving_no_cache, replay_afresh
from paperdesk.research.outcomes import check_no_revision_waits, held_up
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.cluster import LostWorkerError
from paperdesk.strategies.from_file import FromFile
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


def run_audit(workspace: Workspace, settings: AccountSettings, cut_count: int, jobs: int | None) -> Audit:
    if cut_count < 1:
        raise InputError("An audit needs at least 1 cut.")
    with leaving_no_cache(settings.strategy):
        plan = Plan.new(settings, workspace)
        check_no_revision_waits(plan)
        market, rows = plan.market, _decision_rows(plan)
    plan = plan.with_settings(start=settings.start or market.date(rows[0]), broker="paper")
    say(f"Auditing from {plan.settings.start}")
    journal, baseline = replay_afresh(plan, market, plan.settings.end, jobs)
    decisions, held = journal.decisions, held_up(journal.incidents)
    del journal  # years of fills
    if not decisions:
        raise InputError(f"The strategy makes no decision in that time. {held or 'Change --start or --end.'}")
    cuts = [market.date(row) for row in _cut_rows(decisions, min(cut_count, len(decisions)))]

    def compare(check: str, cut: date, other: Market) -> Difference | None:
        say(f"Cut at {cut}: {check}")
        try:
            steps = replay_afresh(plan, other, cut, jobs)[1]
        except (OSError, MemoryError, LostWorkerError):
            raise
        except Exception as error:  # a user's model can raise anything
            cause = describe_error(error).rstrip(".")
            return Difference(None, None, "run", f"it fails only on this input: {cause}")
        differs = first_difference({day: step for day, step in baseline.items() if day <= cut}, steps)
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
        result = fault if seen.implausible else "plausible"
        checks.append(("foresight", None, result, None, None, None, detail))
    unseen = [f"what a gate kept from running. {held}"] if held else []
    return Audit(pd.DataFrame(checks, columns=_COLUMNS), (*unseen, *BLIND_SPOTS))


def _decision_rows(plan: Plan) -> list[int]:
    """Without a start, a strategy with a model is audited over its last fits: each is made many times."""
    market, rows, model = plan.market, plan.rows(), plan.strategy.model()
    first = plan.handler().first_deciding_row(rows)
    if first is None:
        raise InputError("The strategy makes no decision in that time. It may need more history.")
    due = [row for row in range(first, rows.stop) if market.decision_days(plan.strategy.schedule)[row]]
    if model is None:
        return due
    cutoffs = [model.cutoff(market.date(row)) for row in due]
    earliest = sorted(set(cutoffs))[-_DEFAULT_FITS:][0]
    return due[max(0, min(cutoffs.index(earliest), len(due) - _FEWEST_DECISIONS)) :]


def _cut_rows(decisions: Sequence[SizedTargets], count: int) -> list[int]:
    """Spread evenly, with one on the latest model's first decision, where an overlapping label shows."""
    cuts = {decisions[len(decisions) * number // (count + 1)].row for number in range(1, count + 1)}
    if latest := decisions[-1].model:
        refit = next(decided.row for decided in decisions if decided.model == latest)
        cuts.remove(min(cuts, key=lambda row: abs(row - refit)))
        cuts.add(refit)
    return sorted(cuts)
