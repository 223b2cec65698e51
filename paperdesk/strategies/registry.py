"""Finding a strategy by name or in a user's file, and giving it its settings."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from paperdesk.errors import InputError, unknown_name
from paperdesk.source import imported_beside, script_hash
from paperdesk.strategies.base import Strategy

# Name -> module in this package and class. Each is imported only when it is used.
BUILT_IN = {
    "buy-and-hold": "baselines:BuyAndHold",
    "deep-pricing": "deep_pricing:DeepPricing",
    "equal-weight": "baselines:EqualWeight",
    "market-timing": "market_timing:MarketTiming",
    "industry-momentum": "industry_momentum:IndustryMomentum",
    "momentum": "baselines:Momentum",
    "neural-portfolio": "neural_portfolio:NeuralPortfolio",
    "reversal": "baselines:Reversal",
    "scores": "from_file:Scores",
    "weights": "from_file:Weights",
    "sector-lstm": "sector_lstm:SectorLstm",
    "takeuchi": "takeuchi:Takeuchi",
}


# Classes that a program passed in, by the reference that stands for them in the ledger.
_GIVEN: dict[str, type[Strategy]] = {}
_USER_MODULE = "paperdesk_user_"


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
    """A built-in's name, or `file.py:Class`."""
    if reference in BUILT_IN:
        module, _, name = BUILT_IN[reference].partition(":")
        built_in: type[Strategy] = getattr(importlib.import_module(f"paperdesk.strategies.{module}"), name)
        return built_in
    if reference in _GIVEN:
        return _GIVEN[reference]
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        if reference.endswith(".py"):
            raise InputError(f"Name the class too, as in {reference}:MyStrategy.")
        raise unknown_name("strategy", reference, BUILT_IN)
    defined = {
        own: found
        for own, found in vars(load_user_file(Path(file))).items()
        if isinstance(found, type) and issubclass(found, Strategy) and not found.__abstractmethods__
    }
    if name not in defined:
        raise unknown_name(f"Strategy subclass, with a `decide`, in {file}", name, defined)
    return defined[name]


def absolute_reference(reference: str) -> str:
    """The reference as it must be stored, since a live account is run from any folder."""
    file, _, name = reference.rpartition(":")
    return f"{Path(file).expanduser().absolute()}:{name}" if file.endswith(".py") else reference


def configure(kind: type[Strategy], settings: Mapping[str, Any]) -> Strategy:
    for key in settings:
        if key not in kind.model_fields:
            raise unknown_name(f"setting of {kind.__name__}", key, kind.model_fields)
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise invalid(error, "Setting", "Give it with --set KEY=VALUE.") from None


def invalid(error: ValidationError, kind: str, remedy: str = "") -> InputError:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return InputError(f"{reason}.")
    given = "" if first["type"] == "missing" else f" is {first['input']!r}"
    return InputError(f"{kind} {first['loc'][0]!r}{given}: {reason}. {remedy}".strip())


def forget_user_files() -> None:
    """Make the next use of each run it afresh, without whatever it has cached."""
    for name in [name for name in sys.modules if name.startswith(_USER_MODULE)]:
        del sys.modules[name]


def load_user_file(path: Path) -> ModuleType:
    """Run a user's file as a module, once for each content. `__source_hash__` identifies that content."""
    path = path.expanduser().absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        digest = script_hash(path)
        return sys.modules.get(_USER_MODULE + digest) or _run(path, source, digest)
    except Exception as error:
        raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error


def _run(path: Path, source: bytes, digest: str) -> ModuleType:
    # As for a script, the modules beside it can be imported; last, so that they shadow nothing.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    for name, file in imported_beside(path).items():  # one of them may be what has changed
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            del sys.modules[name]
    module = sys.modules[_USER_MODULE + digest] = ModuleType(_USER_MODULE + digest)
    vars(module).update(__file__=str(path), __source_hash__=digest)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module
