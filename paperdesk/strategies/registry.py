"""Finding a strategy by name or in a user's file, and giving it its settings."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from paperdesk.errors import InputError, unknown_name
from paperdesk.strategies.user_files import strategy_in

if TYPE_CHECKING:  # shell completion reads the names below, and must not wait for pandas
    import pandas as pd
    from pydantic import BaseModel

    from paperdesk.strategies.base import Strategy

_M = TypeVar("_M", bound="BaseModel")

# Name -> module in this package and class. Each is imported only when it is used.
BUILT_IN = {
    "buy-and-hold": "baselines:BuyAndHold",
    "deep-pricing": "decile_spreads:DeepPricing",
    "equal-weight": "baselines:EqualWeight",
    "market-timing": "market_timing:MarketTiming",
    "industry-momentum": "baselines:IndustryMomentum",
    "momentum": "baselines:Momentum",
    "neural-portfolio": "neural_portfolio:NeuralPortfolio",
    "reversal": "baselines:Reversal",
    "scores": "file_strategies:Scores",
    "weights": "file_strategies:Weights",
    "sector-lstm": "sector_lstm:SectorLstm",
    "takeuchi": "decile_spreads:Takeuchi",
}


# Classes that a program passed in, by the reference that stands for them in the ledger.
_GIVEN: dict[str, type[Strategy]] = {}


def reference_to(kind: type[Strategy]) -> str:
    """A class from a notebook has no file, so its reference lasts only as long as this process."""
    place = f"{kind.__module__.removeprefix('paperdesk.strategies.')}:{kind.__name__}"
    if built_in := next((name for name, own in BUILT_IN.items() if own == place), None):
        return built_in
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    reference = f"{Path(file).absolute() if file else '<memory>'}:{kind.__qualname__}"
    _GIVEN[reference] = kind
    return reference


def can_be_reloaded(reference: str) -> bool:
    return "<memory>" not in reference and "<locals>" not in reference


def strategy_class(reference: str) -> type[Strategy]:
    """A built-in's name, `file.py:Class`, or `file.py` where that defines one strategy."""
    if reference in BUILT_IN:
        module, _, name = BUILT_IN[reference].partition(":")
        built_in: type[Strategy] = getattr(importlib.import_module(f"paperdesk.strategies.{module}"), name)
        return built_in
    if reference in _GIVEN:
        return _GIVEN[reference]
    file, name = _file_and_class(reference)
    if not file.endswith(".py"):
        raise unknown_name("strategy", reference, BUILT_IN, "For your own, give FILE.py or FILE.py:Class.")
    return strategy_in(Path(file), name)


def absolute_reference(reference: str) -> str:
    """The reference as it must be stored, since a live account is run from any folder."""
    file, name = _file_and_class(reference)
    if not file.endswith(".py"):
        return reference
    return f"{Path(file).expanduser().absolute()}:{name or strategy_class(reference).__name__}"


def _file_and_class(reference: str) -> tuple[str, str]:
    file, _, name = reference.rpartition(":")
    return (reference, "") if reference.endswith(".py") else (file, name)


def configure(kind: type[Strategy], settings: Mapping[str, Any]) -> Strategy:
    return validated(kind, settings, "setting", f" of {kind.__name__}", "Give it with --set KEY=VALUE.")


def validated(kind: type[_M], values: Mapping[str, Any], noun: str, whose: str = "", remedy: str = "") -> _M:
    from pydantic import ValidationError

    for key in values:
        if key not in kind.model_fields:
            raise unknown_name(noun + whose, key, kind.model_fields)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        raise InputError(f"{reason}.")
    given = "" if first["type"] == "missing" else f" is {first['input']!r}"
    raise InputError(f"{noun.capitalize()} {first['loc'][0]!r}{given}: {reason}. {remedy}".strip())


def list_strategies(strategy: str | None = None) -> pd.DataFrame:
    """The built-in strategies with their defaults; or one strategy's settings, a user's file's included."""
    import pandas as pd

    if strategy is not None:
        return pd.DataFrame(_settings(strategy), columns=["setting", "default", "about"])
    rows = [
        (
            name,
            strategy_class(name).model_fields["schedule"].default,
            (inspect.getdoc(strategy_class(name)) or "").partition("\n")[0],
            " ".join(f"{setting}={default}" for setting, default, _ in _settings(name)),
        )
        for name in sorted(BUILT_IN)
    ]
    return pd.DataFrame(rows, columns=["strategy", "schedule", "about", "settings"])


def _settings(strategy: str) -> list[tuple[str, str, str | None]]:
    return [
        (name, "required" if field.is_required() else _typed(field.get_default()), field.description)
        for name, field in strategy_class(strategy).model_fields.items()
    ]


def _typed(value: object) -> str:
    """As it would follow `--set KEY=`."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
