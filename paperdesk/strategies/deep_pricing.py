"""Each month, long the stocks with the highest predicted excess returns and short those with the lowest."""

from functools import cached_property
from typing import Any

from pydantic import Field

from paperdesk.data.files.values import read_characteristics
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.signals.model import Model
from paperdesk.signals.pricing.model import TRAINING, Learner, PricingModel
from paperdesk.signals.pricing.own import OwnCharacteristics
from paperdesk.strategies.decile_spread import DecileSpread
from paperdesk.strategies.from_file import DateOrder, DecimalMark, Encoding, File, SheetName, read_options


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
