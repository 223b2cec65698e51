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
from paperdesk.strategies.settings import setting

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given.replace(",", " ").split() if isinstance(given, str) else given),
]


class MarketTiming(Strategy):
    """The power-utility weight, chosen at each rebalance and restored at every month's end."""

    schedule: Literal["monthly"] = setting("monthly", "of restoring the weight; see rebalance")
    learner: Learner = setting(TimingModel.learner, "the paper's nine models")
    rebalance: Rebalance = setting(TimingModel.rebalance, "how often to refit and choose a weight")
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
        # A setting that the learner ignores must not make it fit again.
        unused = set() if self.learner in NETWORKS else {"candidates", "ensemble", "epochs"}
        unused |= {"years"} if self.learner in EXPANDING else set()
        settings = self.model_dump(include=set(TimingModel.__dataclass_fields__) - unused)
        settings["symbol"] = canonical(self.symbol)
        return TimingModel(**settings)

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

    def check(self, market: Market) -> None:
        view, model = MarketView(market, len(market.dates) - 1), self.model()
        fund_column(view, model.symbol)
        if self.learner != "eh" and not model.wanted:
            raise InputError(f"Setting 'without' leaves {self.learner} no predictor. Leave out fewer.")
        if set(model.wanted) - {"dy", "svar"} and SERIES.isdisjoint(view.macro_names):
            raise InputError(
                "The data set has no macro predictors. Add the Welch-Goyal file with `paperdesk data import "
                "--macro FILE`, or make a data set with `paperdesk data pull --preset market-timing`."
            )
