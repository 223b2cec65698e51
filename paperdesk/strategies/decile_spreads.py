"""What the monthly stock-picking strategies share."""

from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from paperdesk.arrays import Floats
from paperdesk.data.files.weights import read_characteristics
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.model import Model
from paperdesk.signals.pricing.characteristics import OwnCharacteristics
from paperdesk.signals.pricing.model import TRAINING, Learner, PricingModel
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.signals.training import Training
from paperdesk.strategies.base import Context
from paperdesk.strategies.file_strategies import (
    DateOrder,
    DecimalMark,
    Encoding,
    File,
    SheetName,
    read_options,
)
from paperdesk.strategies.ranking import ModelRanking


class DecileSpread(ModelRanking):
    """Long the tenth of the members with the best forecasts, and short the tenth with the worst."""

    schedule: Schedule = "monthly"
    fraction: float | None = Field(
        default=0.1, gt=0, le=1, description="share of names in each leg, instead of top"
    )
    validation: float = Field(
        default=1 / 6, gt=0, le=0.5, description="share of the months that chooses the epoch"
    )
    train_until: date | None = Field(default=None, description="after this day, keep one fit that ends on it")
    ensemble: int = Field(default=1, ge=1, le=100, description="seeds to average")
    epochs: int = Field(default=100, ge=1, description="at most")
    patience: int = Field(default=5, ge=1, description="epochs without a better validation loss")
    learning_rate: float = Field(default=1e-3, gt=0, le=1, description="Adam's")
    batch_size: int = Field(default=512, ge=8, description="stock-months in a step, at most")

    @model_validator(mode="before")
    @classmethod
    def _top_replaces_the_decile(cls, given: Any) -> Any:
        return {"fraction": None} | given if isinstance(given, dict) and "top" in given else given

    def check(self, market: Market) -> None:
        if len(market.securities) < 2:
            raise InputError("This strategy ranks stocks, and the data set has only one. Import more.")

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        """Stocks that share a score, as a dead ReLU layer makes them, are left out: no tie is traded."""
        scores = super().scores(view, account)
        return None if scores is None else np.where(pd.Index(scores).duplicated(False), np.nan, scores)

    def _model_settings(self, *names: str) -> dict[str, Any]:
        training = Training(**self.model_dump(include=set(Training.__dataclass_fields__)))
        own = self.model_dump(include={"validation", "train_until", *names})
        return own | {"training": training, "seeds": self.ensemble}


class Takeuchi(DecileSpread):
    """Takeuchi and Lee's network on past returns, refitted each January."""

    years: int = Field(default=TakeuchiModel.years, ge=1, le=200, description="that each fit sees, at most")
    days: int = Field(default=TakeuchiModel.days, ge=0, le=250, description="daily returns among the inputs")
    skip_months: int = Field(
        default=0, ge=0, le=12, description="between the monthly returns and the decision"
    )
    min_price: float = Field(default=TakeuchiModel.min_price, ge=0, description="applies to raw prices only")
    pretrain: bool = Field(default=False, description="start the encoder from stacked Boltzmann machines")

    def model(self) -> Model:
        return TakeuchiModel(**self._model_settings("years", "days", "skip_months", "min_price", "pretrain"))

    def check(self, market: Market) -> None:
        super().check(market)
        if self.days and market.about.frequency != "daily":
            raise InputError(
                f"takeuchi reads {self.days} daily returns, and this data set's bars are monthly. "
                "Run it on the monthly returns alone with --set days=0."
            )


class DeepPricing(DecileSpread):
    """Zhang's comparison of networks on firm characteristics, refitted each January."""

    learner: Learner = Field(default=PricingModel.learner, description="the architecture")
    years: float = Field(default=PricingModel.years, ge=1, le=200, description="that each fit sees, at most")
    history: int = Field(
        default=PricingModel.history, ge=1, le=60, description="months that a sequence model reads"
    )
    hidden: int = Field(
        default=PricingModel.hidden, ge=2, le=512, multiple_of=2, description="units in a layer"
    )
    dropout: float = Field(default=PricingModel.dropout, ge=0, lt=1, description="before the last layer")
    macro: bool = Field(
        default=True, description="also read products with the data set's macro series and factors"
    )
    characteristics: File | None = Field(
        default=None, description="a file of your own: date, symbol, numbers"
    )
    lag_months: int | None = Field(
        default=None, ge=0, le=120, description="until a value in that file is public"
    )
    date_order: DateOrder = None
    decimal: DecimalMark = None
    encoding: Encoding = "utf-8"
    sheet: SheetName = None
    epochs: int = Field(default=TRAINING.epochs, ge=1, description="at most")
    patience: int = Field(
        default=TRAINING.patience, ge=1, description="epochs without a better validation loss"
    )
    learning_rate: float = Field(default=TRAINING.learning_rate, gt=0, le=1, description="Adam's")
    batch_size: int = Field(default=TRAINING.batch_size, ge=8, description="stock-months in a step, at most")

    def model_post_init(self, context: Any) -> None:
        if self.characteristics and self.lag_months is None:
            raise ValueError(
                "Say how many months after its date each of your characteristics was public, with --set "
                "lag_months=N: 0 for prices, 4 is usual for quarterly accounts and 6 for annual ones"
            )

    def model(self) -> Model:
        settings = self._model_settings("learner", "years", "history", "hidden", "dropout", "macro")
        return PricingModel(**settings, own=self._own)

    def check(self, market: Market) -> None:
        super().check(market)
        if self._own and not self._own.symbols & market.known_tickers:
            raise InputError(
                f"None of the symbols in {self.characteristics}, such as {min(self._own.symbols)}, "
                "is in the data set."
            )

    @cached_property
    def _own(self) -> OwnCharacteristics | None:
        if self.characteristics is None:
            return None
        with read_options(self) as options:
            table = read_characteristics(self.characteristics, options)
        return OwnCharacteristics(table, self.lag_months or 0)
