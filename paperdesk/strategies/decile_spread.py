"""What the monthly stock-picking strategies share."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from paperdesk.arrays import Floats
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.training import Training
from paperdesk.strategies.base import Context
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
