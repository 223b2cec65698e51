"""An account's options, defined once for commands, TOML files and Python.

To add one, give it a line in `AccountOptions`. Static checkers cannot read that, so repeat its name in one of
the typed dictionaries below, as a test demands. `paperdesk --help` loads this module, so it stays light.
"""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

from paperdesk.dates import DateLike

FillTiming = Literal["next-open", "next-close", "same-close"]
Device = Literal["auto", "cpu", "cuda", "mps"]
_EXECUTION, _COSTS, _LIMITS = "Execution", "Costs", "Limits"
_STOPS = "Stops"


@dataclass(frozen=True)
class Option:
    help: str
    panel: str | None = None  # of a command's --help
    fixed: bool = False  # `account set` cannot change it
    live_only: bool = False
    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None
    type: Any = None  # what Python may pass; give it only where that is wider than what is stored
    default: Any = None  # copied from the option's line

    @property
    def description(self) -> str:
        choices = f" One of {', '.join(get_args(self.type))}." if get_origin(self.type) is Literal else ""
        untold = self.default is None or self.default is ... or self.type is bool
        return self.help + choices + ("" if untold else f" Default: {self.default}.")

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Field

        bounds = Field(gt=self.gt, ge=self.ge, lt=self.lt, le=self.le)
        return handler.generate_schema(Annotated[source, bounds])


class AccountOptions:
    start: Annotated[
        date | None, Option("The first day: YYYY-MM-DD, YYYY-MM or YYYY.", fixed=True, type=DateLike)
    ] = None
    end: Annotated[date | None, Option("The last day, month or year.", fixed=True, type=DateLike)] = None
    cash: Annotated[float, Option("Starting cash.", fixed=True, gt=0, le=1e13)] = 1_000_000
    contribution: Annotated[
        str | None, Option("A regular deposit, as in 500/month, or a withdrawal, as in -2000/quarter.")
    ] = None
    broker: Annotated[
        str,
        Option(
            "paper, backtrader or, live, alpaca or FILE.py:Class.", _EXECUTION, fixed=True, type=str | type
        ),
    ] = "paper"
    fill: Annotated[FillTiming, Option("When an order fills.", _EXECUTION, fixed=True)] = "next-open"
    cost: Annotated[str, Option("The fee a half turn, as in 5bps or 0.004/share.", _COSTS)] = "2bps"
    min_fee: Annotated[float, Option("The least fee for a fill, in cash.", _COSTS, ge=0)] = 0
    max_fee: Annotated[
        float | None, Option("The largest fee, as a fraction of the fill's value.", _COSTS, gt=0, le=1)
    ] = None
    slippage: Annotated[str, Option("How far the price moves against a fill, as in 1bps.", _COSTS)] = "0"
    impact: Annotated[
        float,
        Option("Prices move by this x volatility x sqrt(fill / daily volume); 1 is usual.", _COSTS, ge=0),
    ] = 0
    spread_field: Annotated[
        str | None, Option("The field with each stock's spread over its price; a fill pays half.", _COSTS)
    ] = None
    borrow: Annotated[float, Option("A year's fee on shorts, as a fraction.", _COSTS, ge=0)] = 0.003
    borrow_field: Annotated[
        str | None, Option("The field with each stock's borrow rate, in place of --borrow.", _COSTS)
    ] = None
    cost_model: Annotated[
        str | None, Option("Your subclass of Costs, as FILE.py:Class.", _COSTS, type=str | type | None)
    ] = None
    margin_spread: Annotated[float, Option("What debt costs a year over the bill rate.", _COSTS, ge=0)] = 0
    max_gross: Annotated[
        float | None,
        Option("Cap on gross exposure over equity (default 2, or the strategy's).", _LIMITS, gt=0),
    ] = None
    maintenance: Annotated[
        float | None,
        Option("Liquidate below this equity over gross exposure (default 0.25).", _EXECUTION, ge=0, lt=1),
    ] = None
    max_volume: Annotated[
        float | None,
        Option("Fill at most this fraction of a day's volume; none lifts the cap.", _EXECUTION, gt=0, le=1),
    ] = 0.1
    fractional: Annotated[
        bool | None,
        Option("Trade fractions of shares (default: on adjusted prices only).", _EXECUTION, fixed=True),
    ] = None
    trust_bars: Annotated[
        bool, Option("Take every bar as it is, however doubtful its price.", _EXECUTION, fixed=True)
    ] = False
    delist_after: Annotated[
        int, Option("Close a holding after so many days without a bar.", _EXECUTION, ge=1)
    ] = 15
    max_net: Annotated[
        float | None, Option("Cap on longs less shorts over equity, either way.", _LIMITS, ge=0, le=100)
    ] = None
    max_position: Annotated[
        float | None, Option("The largest target, as a fraction of equity.", _LIMITS, gt=0, le=10)
    ] = None
    max_order: Annotated[
        float | None, Option("The largest order, as a fraction of equity.", _LIMITS, gt=0, le=10)
    ] = None
    max_daily_loss: Annotated[
        float | None,
        Option("Place no orders on a day that loses more than this fraction.", _LIMITS, gt=0, lt=1),
    ] = None
    max_drawdown: Annotated[
        float | None,
        Option("Close out and halt after falling this fraction from the peak.", _LIMITS, gt=0, lt=1),
    ] = None
    stop_loss: Annotated[
        float | None,
        Option("Close a holding that loses this fraction of its average price.", _STOPS, gt=0, lt=1),
    ] = None
    take_profit: Annotated[
        float | None,
        Option("Close a holding that gains this fraction of its average price.", _STOPS, gt=0, lt=5),
    ] = None
    trailing_stop: Annotated[
        float | None,
        Option("Close a holding that gives back this fraction of its best close.", _STOPS, gt=0, lt=1),
    ] = None
    model_grace: Annotated[int, Option("Days that a model serves on after a failed retrain.", ge=0)] = 90
    decide_now: Annotated[bool, Option("Decide on the first day, whatever the schedule.", fixed=True)] = False
    profile: Annotated[
        str | None,
        Option("An outside broker's login. At Alpaca: APCA_API_KEY_ID_PROFILE.", live_only=True),
    ] = None
    time_limit: Annotated[
        float, Option("Seconds that a day's decision may take.", live_only=True, ge=0.001, le=1e6)
    ] = 600
    training_limit: Annotated[
        float, Option("Seconds that fitting one model may take.", live_only=True, ge=0.001, le=1e6)
    ] = 21_600
    seed: Annotated[int, Option("Seeds training and decisions.", ge=0, lt=2**32)] = 0
    device: Annotated[Device, Option("Where networks train.")] = "auto"


def _defined(name: str) -> Option:
    kind, option = get_args(AccountOptions.__annotations__[name])
    return Option(**vars(option) | {"type": option.type or kind, "default": vars(AccountOptions)[name]})


OPTIONS = {name: _defined(name) for name in AccountOptions.__annotations__}
BACKTEST_OPTIONS = {name: option for name, option in OPTIONS.items() if not option.live_only}
# Besides live accounts, a single backtest takes these, since it too can run in a worker.
TIME_LIMITS = {name: OPTIONS[name] for name in ("time_limit", "training_limit")}
_USUAL_IMPACT = {"impact": replace(OPTIONS["impact"], default=1)}
LADDER_OPTIONS = BACKTEST_OPTIONS | {"slippage": replace(OPTIONS["slippage"], default="1bps")} | _USUAL_IMPACT
CAPACITY_OPTIONS = {
    name: option for name, option in BACKTEST_OPTIONS.items() if name != "cash"
} | _USUAL_IMPACT
SIGNAL_OPTIONS = {name: OPTIONS[name] for name in ("start", "end", "fill", "trust_bars", "seed", "device")}
# What is not given stays as it is, so these have no default.
SET_OPTIONS = {name: replace(option, default=...) for name, option in OPTIONS.items() if not option.fixed}


class _Changeable(TypedDict, total=False):
    contribution: str | None
    cost: str | None
    min_fee: float | None
    max_fee: float | None
    slippage: str | None
    impact: float | None
    spread_field: str | None
    borrow: float | None
    borrow_field: str | None
    cost_model: str | type | None
    margin_spread: float | None
    max_gross: float | None
    maintenance: float | None
    max_volume: float | None
    delist_after: int | None
    max_net: float | None
    max_position: float | None
    max_order: float | None
    max_daily_loss: float | None
    max_drawdown: float | None
    stop_loss: float | None
    take_profit: float | None
    trailing_stop: float | None
    model_grace: int | None
    seed: int | None
    device: Device | None


class BacktestOptions(_Changeable, total=False):
    start: DateLike
    end: DateLike
    cash: float | None
    broker: str | type | None
    fill: FillTiming | None
    fractional: bool | None
    trust_bars: bool | None
    decide_now: bool | None


class SignalOptions(TypedDict, total=False):
    start: DateLike
    end: DateLike
    fill: FillTiming | None
    trust_bars: bool | None
    seed: int | None
    device: Device | None


class _TimeLimits(TypedDict, total=False):
    time_limit: float | None
    training_limit: float | None


class TimedBacktestOptions(BacktestOptions, _TimeLimits):
    pass


class SetOptions(_Changeable, _TimeLimits, total=False):
    profile: str | None


class LiveOptions(BacktestOptions, SetOptions):
    pass
