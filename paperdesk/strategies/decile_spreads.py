"""The monthly strategies that buy the best forecasts and sell the worst: `takeuchi` and `deep-pricing`."""

from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import model_validator

from paperdesk.arrays import Floats
from paperdesk.data.files.weights import read_characteristics
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.model import Model
from paperdesk.signals.pricing.characteristics import UserCharacteristics
from paperdesk.signals.pricing.model import TRAINING, WITHOUT_HISTORY, Learner, PricingModel
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.signals.training import Training
from paperdesk.strategies.base import Context
from paperdesk.strategies.file_strategies import (
    READ_OPTIONS,
    DateOrder,
    DecimalMark,
    Encoding,
    File,
    SheetName,
    read_options,
    unused_read_options,
)
from paperdesk.strategies.ranking import ModelRanking
from paperdesk.strategies.settings import (
    Ensemble,
    Epochs,
    Fraction,
    LearningRate,
    Patience,
    check_several_stocks,
    setting,
    unused,
)


class DecileSpread(ModelRanking):
    """Long the tenth of the members with the best forecasts, and short the tenth with the worst."""

    schedule: Schedule = "monthly"
    fraction: Fraction = 0.1
    validation: float = setting(1 / 6, "share of the months that chooses the epoch", gt=0, le=0.5)
    train_until: date | None = setting(None, "after this day, keep one fit that ends on it")
    ensemble: Ensemble = 1
    epochs: Epochs = 100
    patience: Patience = 5
    learning_rate: LearningRate = 1e-3
    batch_size: int = setting(512, "stock-months in a step, at most", ge=8)

    @model_validator(mode="before")
    @classmethod
    def _top_replaces_the_decile(cls, given: Any) -> Any:
        return {"fraction": None} | given if isinstance(given, dict) and "top" in given else given

    def _check_data(self, market: Market) -> None:
        check_several_stocks(market)

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        """Stocks that share a score, as a dead ReLU layer makes them, are left out: no tie is traded."""
        scores = super().scores(view, account)
        return None if scores is None else np.where(pd.Index(scores).duplicated(False), np.nan, scores)

    def _model_settings(self, *names: str) -> dict[str, Any]:
        training = Training(**self.model_dump(include=set(Training.__dataclass_fields__)))
        settings = self.model_dump(include={"validation", "train_until", *names})
        return settings | {"training": training, "seeds": self.ensemble}


class Takeuchi(DecileSpread):
    """Takeuchi and Lee's network on past returns, refitted each January."""

    years: int = setting(TakeuchiModel.years, "that each fit sees, at most", ge=1, le=200)
    days: int = setting(TakeuchiModel.days, "daily returns among the inputs", ge=0, le=250)
    skip_months: int = setting(0, "between the monthly returns and the decision", ge=0, le=12)
    min_price: float = setting(TakeuchiModel.min_price, "applies to raw prices only", ge=0)
    pretrain: bool = setting(False, "start the encoder from stacked Boltzmann machines")

    def model(self) -> Model:
        return TakeuchiModel(**self._model_settings("years", "days", "skip_months", "min_price", "pretrain"))

    def unused_settings(self, market: Market) -> dict[str, str]:
        found = super().unused_settings(market)
        if self.min_price and not market.raw:
            found |= unused("on adjusted prices, whose levels hold later splits", "min_price")
        return found

    def _check_data(self, market: Market) -> None:
        super()._check_data(market)
        if self.days and market.about.frequency != "daily":
            raise InputError(
                f"takeuchi reads {self.days} daily returns, and this data set's bars are monthly. "
                "Run it on the monthly returns alone with --set days=0."
            )


class DeepPricing(DecileSpread):
    """Zhang's comparison of networks on firm characteristics, refitted each January."""

    learner: Learner = setting(PricingModel.learner, "the architecture")
    years: float = setting(PricingModel.years, "that each fit sees, at most", ge=1, le=200)
    history: int = setting(PricingModel.history, "months that a sequence model reads", ge=1, le=60)
    hidden: int = setting(PricingModel.hidden, "units in a layer", ge=2, le=512, multiple_of=2)
    dropout: float = setting(PricingModel.dropout, "before the last layer", ge=0, lt=1)
    macro: bool = setting(True, "also read products with the data set's macro series and factors")
    use_fields: bool = setting(True, "also read the characteristics that the data set's fields allow")
    require: str | None = setting(None, "a field: learn from and trade only the members that have it")
    characteristics: File | None = setting(None, "a file of your own: date, symbol, numbers")
    lag_months: int | None = setting(None, "until a value in that file is public", ge=0, le=120)
    date_order: DateOrder = None
    decimal: DecimalMark = None
    encoding: Encoding = "utf-8"
    sheet: SheetName = None
    epochs: Epochs = TRAINING.epochs
    patience: Patience = TRAINING.patience
    learning_rate: LearningRate = TRAINING.learning_rate
    batch_size: int = setting(TRAINING.batch_size, "stock-months in a step, at most", ge=8)

    def model_post_init(self, context: Any) -> None:
        if self.characteristics and self.lag_months is None:
            raise ValueError(
                "Say how many months after its date each of your characteristics was public, with --set "
                "lag_months=N: 0 for prices, 4 is usual for quarterly accounts and 6 for annual ones"
            )

    def model(self) -> Model:
        settings = self._model_settings("learner", "years", "history", "hidden", "dropout", "macro")
        return PricingModel(
            **settings, use_fields=self.use_fields, require=self.require, from_user=self._from_user
        )

    def unused_settings(self, market: Market) -> dict[str, str]:
        found, reason = super().unused_settings(market), f"with learner={self.learner}"
        if self.learner in WITHOUT_HISTORY:
            found |= unused(reason, "history")
        if self.learner == "ols":
            found |= unused(reason, "hidden", "dropout", "ensemble", *Training.__dataclass_fields__)
        if self.characteristics:
            found |= unused_read_options(self.characteristics)
        else:
            found |= unused("without a file of characteristics", "lag_months", *READ_OPTIONS)
        return found

    def _check_data(self, market: Market) -> None:
        super()._check_data(market)
        if self.require is not None and self.require not in (fields := market.fields.first_known):
            remedy = "Give require a field that `paperdesk data import` has added with --fields or --sec."
            raise unknown_name("field", self.require, fields, remedy)
        if self._from_user and not self._from_user.symbols & market.known_tickers:
            raise InputError(
                f"None of the symbols in {self.characteristics}, such as {min(self._from_user.symbols)}, "
                "is in the data set."
            )

    @cached_property
    def _from_user(self) -> UserCharacteristics | None:
        if self.characteristics is None:
            return None
        with read_options(self) as options:
            table = read_characteristics(self.characteristics, options)
        return UserCharacteristics(table, self.lag_months or 0)
