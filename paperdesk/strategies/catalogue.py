"""What strategies there are, and their settings."""

import inspect

import pandas as pd

from paperdesk.strategies.registry import BUILT_IN, strategy_class


def list_strategies(strategy: str | None = None) -> pd.DataFrame:
    """The built-in strategies with their defaults; or one strategy's settings, a user's file's included."""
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
