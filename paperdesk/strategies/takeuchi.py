"""Each month, long the stocks likeliest to beat the median and short those least likely."""

from pydantic import Field

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.signals.model import Model
from paperdesk.signals.takeuchi.model import TakeuchiModel
from paperdesk.strategies.decile_spread import DecileSpread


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
