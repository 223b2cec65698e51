"""An account's settings: everything that decides what it trades and what that costs."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from paperdesk.accounting.costs import Costs, parse_cost
from paperdesk.accounting.records import Rules, Stops
from paperdesk.brokers.registry import broker_reference
from paperdesk.dates import date_range
from paperdesk.engine.cash_flows import parse_contribution
from paperdesk.engine.limits import Limits
from paperdesk.engine.options import OPTIONS, AccountOptions
from paperdesk.market.tables import Frequency
from paperdesk.signals.labels import Fill
from paperdesk.signals.model import Model
from paperdesk.source import class_reference
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.blend import settings_of
from paperdesk.strategies.learning import account_model
from paperdesk.strategies.registry import BUILT_IN, validated

_DAYS_A_MONTH = 21
_OPTIONAL_LIMITS = {name for name, option in OPTIONS.items() if option.type in (float | None, int | None)}


class _Subject(BaseModel):
    strategy: str
    settings: dict[str, Any] = Field(default_factory=dict)  # the strategy's
    data: str
    # Where the workspace keeps the code and the files that these name. It is no option, so no dump has it.
    copies: dict[str, str] = Field(default_factory=dict, exclude=True)
    # The fill that a model's labels assume, kept as the ladder varies `fill`. Old accounts have none.
    label_fill: Fill | None = None


class AccountSettings(AccountOptions, _Subject):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "AccountSettings":
        """None, or "none", lifts an optional limit. Any other option that is None counts as not given."""
        given = {}
        for name, value in options.items():
            if name in _OPTIONAL_LIMITS:
                given[name] = None if str(value).lower() == "none" else value
            elif value is not None or name not in cls.model_fields:
                given[name] = value
        given["start"], given["end"] = date_range(given.get("start"), given.get("end"))
        return validated(cls, given, "option")

    _broker_reference = field_validator("broker", mode="before")(broker_reference)

    @field_validator("cost", "slippage", mode="before")
    @classmethod
    def _has_a_unit(cls, given: Any, about: ValidationInfo) -> str:
        parse_cost(str(given), per_share_allowed=about.field_name == "cost")
        return str(given)

    @field_validator("contribution", mode="before")
    @classmethod
    def _has_a_period(cls, given: Any) -> str | None:
        if str(given).lower() in ("none", "0"):
            return None
        parse_contribution(str(given))
        return str(given)

    @field_validator("spread_field", "borrow_field", "cost_model", mode="before")
    @classmethod
    def _name_or_none(cls, given: Any) -> str | None:
        if isinstance(given, type):
            return class_reference(given)
        return None if str(given).lower() == "none" else str(given)

    @property
    def references(self) -> list[str]:
        """The strategy of each sleeve, as it is named."""
        if self.strategy != "blend":
            return [self.strategy]
        return [
            str(settings_of(name, self.settings).get("strategy")) for name in self.settings.get("sleeves", ())
        ]

    @property
    def class_references(self) -> list[str]:
        """Those of its strategies, its broker and its cost model."""
        return [*self.references, self.broker, self.cost_model or ""]

    @property
    def runs_users_strategy(self) -> bool:
        return not all(reference in BUILT_IN for reference in self.references)

    def adding_copies(self, copies: dict[str, str]) -> "AccountSettings":
        """With those copies of files, in place of any earlier ones of the same files."""
        return self.model_copy(update={"copies": self.copies | copies})

    def model(self, strategy: Strategy) -> Model | None:
        """The strategy's, as this account fits it."""
        return account_model(strategy, self.fill, self.label_fill)

    def costs(self, kind: type[Costs] = Costs) -> Costs:
        rate, per_share = parse_cost(self.cost)
        slippage, _ = parse_cost(self.slippage)
        flat = rate, per_share, self.min_fee, self.max_fee, slippage, self.borrow, self.margin_spread
        return kind(*flat, self.impact, self.spread_field, self.borrow_field)

    def limits(self, max_gross: float) -> Limits:
        losses = (self.max_daily_loss, self.max_drawdown)
        return Limits(max_gross, self.max_net, self.max_position, self.max_order, *losses)

    def stops(self) -> Stops:
        return Stops(self.stop_loss, self.take_profit, self.trailing_stop)

    def stop_options(self) -> list[str]:
        """Those that are set, as a command spells them."""
        return [f"--{name.replace('_', '-')}" for name, given in self.stops()._asdict().items() if given]

    def rules(self, strategy: Strategy, frequency: Frequency) -> Rules:
        max_gross = self.max_gross or strategy.max_gross()
        # A higher cap must not put a fresh book straight into a margin call.
        maintenance = min(0.25, 0.5 / max_gross) if self.maintenance is None else self.maintenance
        bars = self.delist_after if frequency == "daily" else self.delist_after // _DAYS_A_MONTH + 2
        return Rules(max_gross, maintenance, self.max_volume, bool(self.fractional), bars)
