"""Which model is in force for an account on each day, and its forecast."""

from collections.abc import Mapping, Sequence
from datetime import date

from paperdesk.arrays import Floats
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.model import Model, SavedModel


class Forecasting:
    """An account keeps a model until the next cutoff, whatever revisions or upgrades come between."""

    def __init__(self, plan: Plan, model: Model, recorded: Mapping[date, str], jobs: int | None) -> None:
        from paperdesk.signals.walk_forward import WalkForward

        settings = plan.settings
        self._market = plan.market
        self._model = model
        self._recorded = recorded
        self._in_force: dict[date, SavedModel] = {}
        self._walk = WalkForward(
            model, plan.market, plan.workspace, seed=settings.seed, device=settings.device, jobs=jobs
        )

    @classmethod
    def of(cls, plan: Plan, recorded: Mapping[date, str], jobs: int | None) -> "Forecasting | None":
        model = plan.strategy.model()
        return None if model is None else cls(plan, model, recorded, jobs)

    def prepare(self, rows: Sequence[int]) -> None:
        self._walk.prepare([row for row in rows if self._cutoff(row) not in self._recorded])

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        cutoff = self._cutoff(row)
        if cutoff not in self._in_force:
            recorded = self._recorded.get(cutoff)
            self._in_force = {cutoff: self._walk.adopt(recorded) if recorded else self._walk.model_for(row)}
        saved = self._in_force[cutoff]
        return saved, self._walk.forecast(saved, row)

    def first_trainable(self, rows: Sequence[int]) -> int | None:
        first_of_fold = {self._cutoff(row): row for row in reversed(rows)}
        failure = None
        for cutoff, row in sorted(first_of_fold.items()):
            try:
                self._model.training_rows(MarketView(self._market, row).until(cutoff))
                return row
            except InputError as error:
                failure = error
        if failure:
            raise failure
        return None

    def flush(self) -> None:
        self._walk.flush()

    def _cutoff(self, row: int) -> date:
        return self._model.cutoff(self._market.date(row))
