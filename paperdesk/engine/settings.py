"""An account's settings: everything that decides what it trades and what that costs."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from paperdesk.accounting.costs import Costs, parse_cost
from paperdesk.accounting.records import Rules
from paperdesk.brokers.registry import broker_reference
from paperdesk.dates import date_range, to_date
from paperdesk.engine.limits import Limits
from paperdesk.market.tables import Frequency
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.registry import validated

FillTiming = Literal["next-open", "next-close", "same-close"]
_DAYS_A_MONTH = 21


class AccountSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    strategy: str
    settings: dict[str, Any] = Field(default_factory=dict)  # the strategy's own
    data: str
    start: date | None = None
    end: date | None = None
    cash: float = Field(1_000_000, gt=0, le=1e13)
    broker: Annotated[str, BeforeValidator(broker_reference)] = "paper"
    fill: FillTiming = "next-open"
    cost: str = "2bps"
    min_fee: float = Field(0, ge=0)
    max_fee: float | None = Field(None, gt=0, le=1)
    slippage: str = "0"
    borrow: float = Field(0.003, ge=0)
    margin_spread: float = Field(0, ge=0)
    max_gross: float | None = Field(None, gt=0)
    maintenance: float | None = Field(None, ge=0, lt=1)
    max_volume: float | None = Field(None, gt=0, le=1)
    fractional: bool = False
    delist_after: int = Field(15, ge=1)
    max_net: float | None = Field(None, ge=0, le=100)
    max_position: float | None = Field(None, gt=0, le=10)
    max_order: float | None = Field(None, gt=0, le=10)
    max_daily_loss: float | None = Field(None, gt=0, lt=1)
    max_drawdown: float | None = Field(None, gt=0, lt=1)
    model_grace: int = Field(90, ge=0)  # days
    decide_now: bool = False
    profile: str | None = None  # chooses among an outside broker's logins
    seed: int = Field(0, ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "AccountSettings":
        """An option that is None takes its default."""
        given = {key: own for key, own in options.items() if own is not None or key not in cls.model_fields}
        made = validated(cls, given, "option")
        date_range(made.start, made.end)
        return made

    @field_validator("start", "end", mode="before")
    @classmethod
    def _iso_date(cls, given: Any) -> Any:
        return given if given is None else to_date(given)

    @field_validator("cost", "slippage", mode="before")
    @classmethod
    def _has_a_unit(cls, given: Any, about: ValidationInfo) -> str:
        parse_cost(str(given), per_share_allowed=about.field_name == "cost")
        return str(given)

    def costs(self) -> Costs:
        rate, per_share = parse_cost(self.cost)
        slippage, _ = parse_cost(self.slippage)
        return Costs(rate, per_share, self.min_fee, self.max_fee, slippage, self.borrow, self.margin_spread)

    def limits(self) -> Limits:
        # The book-keeper holds a margin account to its cap at each fill, but a cash account only to its cash.
        gross = self.max_gross if self.max_gross and self.max_gross < 1 else None
        losses = (self.max_daily_loss, self.max_drawdown)
        return Limits(gross, self.max_net, self.max_position, self.max_order, *losses)

    def rules(self, strategy: Strategy, frequency: Frequency) -> Rules:
        max_gross = self.max_gross or strategy.max_gross()
        # A higher cap must not put a fresh book straight into a margin call.
        maintenance = min(0.25, 0.5 / max_gross) if self.maintenance is None else self.maintenance
        bars = self.delist_after if frequency == "daily" else self.delist_after // _DAYS_A_MONTH + 2
        return Rules(max_gross, maintenance, self.max_volume, self.fractional, bars)
