"""An index fund against cash, weighted by a forecast of the equity premium."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, field_validator

from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.market.view import MarketView
from paperdesk.signals.timing.model import (
    EXPANDING,
    NETWORKS,
    OUTPUTS,
    Learner,
    Rebalance,
    TimingModel,
    fund_column,
)
from paperdesk.signals.timing.predictors import PREDICTORS, SERIES
from paperdesk.signals.timing.utility import BOUNDS
from paperdesk.strategies.base import Context, Strategy, Targets
from paperdesk.strategies.settings import RefitPace, setting, unused

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given.replace(",", " ").split() if isinstance(given, str) else given),
]


class MarketTiming(Strategy):
    """The power-utility weight, chosen at each rebalance and restored at every month's end."""

    schedule: Literal["monthly"] = setting("monthly", "of restoring the weight; see rebalance")
    learner: Learner = setting(TimingModel.learner, "the paper's nine models")
    rebalance: Rebalance = setting(TimingModel.rebalance, "how often to choose a weight, and refit")
    refit: RefitPace = None
    month: int = setting(TimingModel.month, "one at whose end a rebalance falls", ge=1, le=12)
    bounds: Literal["levered", "no-borrowing", "long-only"] = setting("levered", "[-1, 2], [-1, 1] or [0, 1]")
    rule: Literal["utility", "timing", "raw-timing"] = setting(
        "utility", "timing holds the forecast over risk aversion x variance; raw, the forecast"
    )
    symbol: str = setting("", "the fund; by default SPY, or the only security")
    predictors: Literal["all", "live"] = setting("all", "twelve, or the six that a pull keeps current")
    without: Names = setting((), "predictors to leave out")
    years: int = setting(TimingModel.years, "in a rolling window", ge=5, le=100)
    first_year: int = setting(TimingModel.first_year, "of any window", ge=1800, le=2200)
    risk_aversion: float = setting(TimingModel.risk_aversion, "power utility's gamma", gt=1, le=20)
    candidates: int = setting(TimingModel.candidates, "settings searched at each fit", ge=1, le=2000)
    ensemble: int = setting(TimingModel.ensemble, "networks to average", ge=1, le=100)
    epochs: int = setting(TimingModel.epochs, "at most", ge=1, le=10_000)

    @field_validator("schedule", mode="before")
    @classmethod
    def _restored_monthly(cls, schedule: Any) -> Any:
        if schedule != "monthly":
            raise ValueError("the weight is restored monthly; `rebalance` sets how often it is chosen")
        return schedule

    @field_validator("without")
    @classmethod
    def _are_predictors(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in set(names) - set(PREDICTORS["all"]):
            raise unknown_name("predictor", name, PREDICTORS["all"])
        return tuple(sorted(set(names)))

    def model(self) -> TimingModel:
        # An older account may hold a setting that its learner ignores, which must not make it fit again.
        settings = self.model_dump(include=TimingModel.__dataclass_fields__.keys() - self._not_the_learners())
        settings["symbol"] = canonical(self.symbol)
        return TimingModel(**settings)

    def unused_settings(self, market: Market) -> dict[str, str]:
        reason = f"with learner={self.learner}"
        found = unused(reason, *self._not_the_learners())
        if self.learner == "eh":
            found |= unused(reason, "predictors")
        if self.model().wanted == self.model_copy(update={"without": ()}).model().wanted:
            found |= unused(f"{reason} and predictors={self.predictors}", "without")
        if self.rule == "raw-timing":
            found |= unused("with rule=raw-timing", "risk_aversion")
        if self.rebalance == "monthly" and self.refit in (None, "monthly"):
            found |= unused("with rebalance=monthly", "month")
        return found

    def _not_the_learners(self) -> set[str]:
        names = set() if self.learner in NETWORKS else {"candidates", "ensemble", "epochs"}
        return names | ({"years"} if self.learner in EXPANDING else set())

    def decide(self, view: MarketView, account: Context) -> Targets:
        assert account.forecast is not None
        column = fund_column(view, canonical(self.symbol))
        outputs = dict(zip(OUTPUTS, account.forecast[column], strict=True))
        weight = {
            "utility": outputs[self.bounds],
            "timing": outputs["forecast"] / (self.risk_aversion * outputs["variance"]),
            "raw-timing": outputs["forecast"],
        }[self.rule]
        return Targets(np.array([column]), np.clip([weight], *BOUNDS[self.bounds]))

    def max_gross(self) -> float:
        return float(BOUNDS[self.bounds][1])

    def _only_symbols(self) -> tuple[str, ...]:
        return (canonical(self.symbol) or "SPY",)

    def _check_data(self, market: Market) -> None:
        view, model = MarketView(market, len(market.dates) - 1), self.model()
        fund_column(view, model.symbol)
        if self.learner != "eh" and not model.wanted:
            raise InputError(f"Setting 'without' leaves {self.learner} no predictor. Leave out fewer.")
        if set(model.wanted) - {"dy", "svar"} and SERIES.isdisjoint(view.macro_names):
            raise InputError(
                "The data set has no macro predictors. Add the Welch-Goyal file with `paperdesk data import "
                "--macro FILE`, or make a data set with `paperdesk data pull --preset market-timing`."
            )
