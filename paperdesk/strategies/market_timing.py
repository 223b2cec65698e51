"""An index fund against cash, weighted by a forecast of the equity premium."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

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

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda own: own.replace(",", " ").split() if isinstance(own, str) else own),
]


class MarketTiming(Strategy):
    """The power-utility weight, chosen at each rebalance and restored at every month's end."""

    schedule: Literal["monthly"] = Field(
        default="monthly", description="of restoring the weight; see rebalance"
    )
    learner: Learner = Field(default=TimingModel.learner, description="the paper's nine models")
    rebalance: Rebalance = Field(
        default=TimingModel.rebalance, description="how often to refit and choose a weight"
    )
    month: int = Field(
        default=TimingModel.month, ge=1, le=12, description="one at whose end a rebalance falls"
    )
    bounds: Literal["levered", "no-borrowing", "long-only"] = Field(
        default="levered", description="[-1, 2], [-1, 1] or [0, 1]"
    )
    rule: Literal["utility", "timing", "raw-timing"] = Field(
        default="utility",
        description="timing holds the forecast over risk aversion x variance; raw, the forecast",
    )
    symbol: str = Field(default="", description="the fund; by default SPY, or the only security")
    predictors: Literal["all", "live"] = Field(
        default="all", description="twelve, or the six that a pull keeps current"
    )
    without: Names = Field(default=(), description="predictors to leave out")
    years: int = Field(default=TimingModel.years, ge=5, le=100, description="in a rolling window")
    first_year: int = Field(default=TimingModel.first_year, ge=1800, le=2200, description="of any window")
    risk_aversion: float = Field(
        default=TimingModel.risk_aversion, gt=1, le=20, description="power utility's gamma"
    )
    candidates: int = Field(
        default=TimingModel.candidates, ge=1, le=2000, description="settings searched at each fit"
    )
    ensemble: int = Field(default=TimingModel.ensemble, ge=1, le=100, description="networks to average")
    epochs: int = Field(default=TimingModel.epochs, ge=1, le=10_000, description="at most")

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
