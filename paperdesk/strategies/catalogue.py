"""What strategies there are, and their settings."""

import inspect

import pandas as pd

from paperdesk.strategies.registry import BUILT_IN, strategy_class


def list_strategies(strategy: str | None = None) -> pd.DataFrame:
    """The built-in strategies; or one strategy's settings, a user's `file.py:Class` included."""
    if strategy is None:
        kinds = {name: strategy_class(name) for name in sorted(BUILT_IN)}
        rows = [
            (name, kind.model_fields["schedule"].default, (inspect.getdoc(kind) or "").partition("\n")[0])
            for name, kind in kinds.items()
        ]
        return pd.DataFrame(rows, columns=["strategy", "schedule", "about"])
    settings = [
        (name, "required" if field.is_required() else _typed(field.get_default()), field.description)
        for name, field in strategy_class(strategy).model_fields.items()
    ]
    return pd.DataFrame(settings, columns=["setting", "default", "about"])


def _typed(value: object) -> str:
    """As it would follow `--set KEY=`."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
