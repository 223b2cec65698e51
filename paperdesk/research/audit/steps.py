"""A replay from nothing, and the first decision at which two differ."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, Texts
from paperdesk.engine.records import Journal, SizedTargets
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports.stored import stored_outputs
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.source import modules_beside
from paperdesk.strategies.registry import BUILT_IN, absolute_reference, strategy_class
from paperdesk.strategies.user_files import forget_user_files
from paperdesk.workspace import Workspace


class Step(NamedTuple):
    """A decision, by security, so that it can be compared across markets."""

    fit: str | None
    listed: Texts
    forecast: Floats | None
    weighted: Texts
    weights: Floats
    kept: Texts

    def targets(self) -> dict[str, float | str]:
        return dict(zip(self.weighted, self.weights.tolist(), strict=True)) | dict.fromkeys(self.kept, "keep")


class Difference(NamedTuple):
    date: date | None
    symbol: str | None
    stage: str
    detail: str


@contextmanager
def leaving_no_cache(reference: str) -> Iterator[None]:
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


def replay_afresh(
    plan: Plan, market: Market, end: date | None, jobs: int | None
) -> tuple[Journal, dict[date, Step]]:
    """With no saved model or forecast, and no cache left in the user's code."""
    with leaving_no_cache(plan.settings.strategy), TemporaryDirectory() as folder:
        scratch = Workspace(Path(folder))
        fresh = Plan.stored(plan.with_settings(end=end).settings, scratch, market)
        with suppress(InputError):  # it may refuse a symbol that only lists later
            fresh.strategy.check(market)
        journal = replay(fresh, jobs)
        models = {decided.model.hash: decided.model for decided in journal.decisions if decided.model}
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
        )

    return journal, {market.date(decided.row): step(decided) for decided in journal.decisions}


def first_difference(expected: dict[date, Step], found: dict[date, Step]) -> Difference | None:
    """Its `symbol` is a security's id."""
    for day in sorted({*expected, *found}):
        if day not in expected or day not in found:
            return Difference(day, None, "target", "one run decides on this day, and the other does not")
        a, b = expected[day], found[day]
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
    return None
