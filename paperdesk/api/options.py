"""From a function's arguments to an account's settings."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.docstrings import Function, documented
from paperdesk.engine.options import OPTIONS, Option
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, unknown_name
from paperdesk.strategies.base import KEEP, Strategy
from paperdesk.strategies.blend import flattened
from paperdesk.strategies.registry import reference_to, strategy_class
from paperdesk.workspace import Home, Workspace, atomic_path

StrategyLike: TypeAlias = str | Path | Strategy | type[Strategy] | pd.DataFrame | pd.Series
DataLike: TypeAlias = str | pd.DataFrame
Settings: TypeAlias = Mapping[str, Any] | None


def with_options(options: Mapping[str, Option]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and docstring. It receives only those given."""

    def spelt_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *written, _ = signature.parameters.values()
        named = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.type
            )
            for name, option in options.items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*written, *named])
        return documented(function, {name: option.description for name, option in options.items()})

    return spelt_out


def check_option_names(options: Mapping[str, Any], strategy: str) -> None:
    for name, value in options.items():
        if name in AccountSettings.model_fields:
            continue
        if name in strategy_class(strategy).model_fields:
            raise InputError(
                f"{name!r} is a setting of the strategy, not an option of the account. "
                f"Pass settings={{{name!r}: {value!r:.40}}}."
            )
        raise unknown_name("option", name, OPTIONS, "A strategy's settings go in settings={...}.")


def account_settings(
    strategy: StrategyLike,
    data: DataLike,
    settings: Settings,
    options: Mapping[str, Any],
    home: Home = None,
    live: bool = False,
) -> AccountSettings:
    """Frames are stored in the workspace, so that the account can be traced and run again."""
    workspace, settings = Workspace.at(home), dict(settings or {})
    reference, settings = _named(strategy, settings)
    check_option_names(options, reference)
    for name, option in OPTIONS.items():
        if option.live_only and not live and options.get(name) not in (None, option.default):
            raise InputError(f"Only a live account has the option {name!r}. Leave it out.")
    # The options are checked before any frame is stored.
    checked = AccountSettings.of({**options, "strategy": reference, "data": ""})
    if reference == "blend":
        settings = flattened(settings, _named)
    elif "sleeve" in settings and "sleeve" not in strategy_class(reference).model_fields:
        raise InputError(f"[[sleeve]] tables describe a blend. Give `blend` in place of {reference}.")
    for key, value in list(settings.items()):
        if key.rpartition(".")[2] == "file" and isinstance(value, pd.DataFrame | pd.Series):
            settings |= {key: _stored_values(value, workspace), f"{key.removesuffix('file')}decimal": "."}
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _stored_prices(pd.DataFrame(data), workspace)
    return AccountSettings.of(checked.model_dump(exclude_unset=True) | {"data": data, "settings": settings})


def _named(strategy: StrategyLike, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The strategy's reference, and its settings with those that an instance or a frame brings."""
    if isinstance(strategy, pd.DataFrame | pd.Series):
        is_score = isinstance(strategy, pd.Series) and str(strategy.name).lower() in ("score", "scores")
        return "scores" if is_score else "weights", settings | {"file": strategy}
    if isinstance(strategy, Strategy):
        return reference_to(type(strategy)), dict(strategy) | settings
    return reference_to(strategy) if isinstance(strategy, type) else str(strategy), settings


def _stored_prices(prices: pd.DataFrame, workspace: Workspace) -> str:
    from paperdesk.data.importer import import_data

    name = f"frame-{_digest(prices)}"
    if not DataSet(workspace, name).latest_number():
        import_data(prices, name=name, home=workspace)
    return name


def _stored_values(values: pd.DataFrame | pd.Series, workspace: Workspace) -> Path:
    values = _long_frame(values) if isinstance(values, pd.Series) else values.rename(columns=str)
    # Parquet holds one type a column, so one that mixes numbers with `keep` is stored as text.
    if mixed := [name for name, kind in values.dtypes.items() if pd.api.types.is_object_dtype(kind)]:
        values[mixed] = values[mixed].replace({KEEP: KEEP.value}).astype("str")
    path = workspace.root / "inputs" / f"{_digest(values)}.parquet"
    if not path.exists():
        with atomic_path(path) as scratch:
            values.to_parquet(scratch)
    return path


def _long_frame(values: pd.Series) -> pd.DataFrame:
    if values.index.nlevels != 2:
        raise InputError(
            "A Series of weights or scores needs an index of two levels, (date, symbol), "
            "as `frame.stack()` gives. For one symbol, pass `series.to_frame(symbol)`."
        )
    second = values.index.levels[1]
    if second.inferred_type.startswith("date") or "date" in str(second.name).lower():
        values = values.swaplevel()
    return values.rename_axis(["date", "symbol"]).reset_index(name="value")


def _digest(frame: pd.DataFrame) -> str:
    labels = repr((list(frame.columns), frame.index.names, list(frame.dtypes))).encode()
    return hashlib.sha256(labels + pd.util.hash_pandas_object(frame).to_numpy().tobytes()).hexdigest()[:12]
