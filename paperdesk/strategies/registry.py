"""Listing strategies, finding one by name or in a user's file, and giving it its settings."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from paperdesk.errors import InputError, unknown_name
from paperdesk.source import class_reference, find_class, forget_user_files, names_a_file

if TYPE_CHECKING:  # shell completion reads the names below, and must not wait for pandas
    import pandas as pd
    from pydantic import BaseModel

    from paperdesk.strategies.base import Strategy

_M = TypeVar("_M", bound="BaseModel")

# Name -> module in this package and class. Each is imported only when it is used.
BUILT_IN = {
    "blend": "blend:Blend",
    "boosted-trees": "boosted_trees:BoostedTrees",
    "buy-and-hold": "baselines:BuyAndHold",
    "deep-pricing": "decile_spreads:DeepPricing",
    "equal-weight": "baselines:EqualWeight",
    "fixed": "fixed:Fixed",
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


def reference_to(kind: type[Strategy]) -> str:
    place = f"{kind.__module__.removeprefix('paperdesk.strategies.')}:{kind.__name__}"
    return next((name for name in BUILT_IN if BUILT_IN[name] == place), None) or class_reference(kind)


def strategy_class(reference: str) -> type[Strategy]:
    """A built-in's name, `file.py:Class`, or `file.py` where that defines one strategy."""
    from paperdesk.signals.input_files import content_hashes, files_opened, read_at_import
    from paperdesk.strategies.base import Strategy

    if reference in BUILT_IN:
        built_in: type[Strategy] = resolve_name(f"paperdesk.strategies.{BUILT_IN[reference]}")
        return built_in
    if not names_a_file(reference):
        raise unknown_name("strategy", reference, BUILT_IN, "For your own, give FILE.py or FILE.py:Class.")
    remedy = (
        "Subclass Strategy and give it `decide`, "
        "or subclass ModelRanking and return your model from its `model` method."
    )
    with files_opened() as opened:
        kind: type[Strategy] = find_class(reference, Strategy, "strategy", remedy)
        if content_hashes(loaded := read_at_import.get(kind.__module__, {})) != loaded:
            forget_user_files()  # the module still holds what it read from them
            kind = find_class(reference, Strategy, "strategy", remedy)
    if opened or loaded:
        read_at_import[kind.__module__] = content_hashes(opened.union(loaded))
    return kind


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
    if first["type"] == "less_than" and first["ctx"]["lt"] == 1:
        reason += ". It is a fraction, so write 20% as 0.2"
    given = "" if first["type"] == "missing" else f" is {first['input']!r}"
    raise InputError(
        f"{noun.capitalize()} {first['loc'][0]!r}{given}: {reason}. {remedy}".replace("?.", "?").strip()
    )


def list_strategies(strategy: str | None = None) -> pd.DataFrame:
    """The built-in strategies with their defaults, or one strategy's settings.

    Parameters
    ----------
    strategy : str, optional
        A built-in's name, "FILE.py" or "FILE.py:Class". The result then has a row a setting.

    Examples
    --------
    >>> paperdesk.list_strategies("momentum")[["setting", "default", "about"]]
    """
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
