"""Settings and checks that several built-in strategies share."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.signals.labels import Label
from paperdesk.signals.model import Refit

Epochs = Annotated[int, Field(ge=1, description="at most")]
Patience = Annotated[int, Field(ge=1, description="epochs without a better validation loss")]
LearningRate = Annotated[float, Field(gt=0, le=1, description="Adam's")]
Ensemble = Annotated[int, Field(ge=1, le=100, description="seeds to average")]
RefitPace = Annotated[Refit | None, Field(description="yearly, quarterly or monthly, if not the model's own")]
LabelChoice = Annotated[
    Label | None, Field(description="fill learns what the account can earn; close, the return from the close")
]
KeepInLeg = Annotated[bool, Field(description="leave alone a name that stays in its leg")]
Fraction = Annotated[
    float | None, Field(gt=0, le=1, description="share of names in each leg, instead of top")
]


def setting(default: object, description: str, **limits: Any) -> Any:
    """A field whose description `paperdesk strategies` shows. The limits are pydantic's, such as `ge`."""
    return Field(default, description=description, **limits)


def unused(reason: str, *names: str) -> dict[str, str]:
    """For `Strategy.unused_settings`."""
    return dict.fromkeys(names, reason)


def check_several_stocks(market: Market) -> None:
    if len(market.securities) < 2:
        raise InputError("This strategy ranks stocks, and the data set has only one. Import more.")


def check_daily(strategy: str, market: Market) -> None:
    if market.about.frequency != "daily":
        raise InputError(f"{strategy} needs daily bars, and this data set's are monthly. Choose another.")


def name_list(given: Any) -> tuple[str, ...]:
    """From a list, or from text with commas, without blanks and repeats."""
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise ValueError("Give names as text, with commas between them")
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


def _symbol_list(given: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(canonical, name_list(given))))


Symbols = Annotated[tuple[str, ...], BeforeValidator(_symbol_list)]


def check_symbols(symbols: Symbols, market: Market) -> None:
    known = market.known_tickers
    for symbol in symbols:
        if symbol not in known:
            raise unknown_name("symbol in the data set", symbol, known)
