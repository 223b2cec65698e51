"""A strategy's model as an account uses it: refitted at the pace, and with the labels, that it asks for."""

from copy import copy

from paperdesk.errors import InputError
from paperdesk.signals.labels import Fill
from paperdesk.signals.model import REFIT_MONTHS, Model
from paperdesk.strategies.base import Strategy
from paperdesk.users_names import is_users, taken_names


def account_model(strategy: Strategy, fill: Fill, label_fill: Fill | None) -> Model | None:
    """An account without a `label_fill` is older than that option, and learns from the close unless told."""
    if (model := strategy.model()) is None:
        return None
    model = copy(model)  # not `replace`, since a user's class may have an `__init__` of its own
    if (refit := _refit(strategy)) and not taken_names(type(model), ("refit",)):
        object.__setattr__(model, "refit", refit)
    label = _label(strategy) or (model.default_label if label_fill else None)
    if label == "fill" and model.default_label:
        object.__setattr__(model, "label_fill", label_fill or fill)
    return model


def check_model_settings(strategy: Strategy, model: Model) -> None:
    """Refuse a `refit` or a `label` that the model would not follow."""
    name, cutoff = type(model).__name__, type(model).cutoff
    if _refit(strategy) and taken_names(type(model), ("refit",)):
        raise InputError(f"Setting 'refit' has no effect, since {name} has a `refit` of its own. Rename it.")
    if _refit(strategy) and is_users(cutoff) and "refit" not in cutoff.__code__.co_names:
        raise InputError(f"Setting 'refit' has no effect, since {name} has its own `cutoff`. Leave it out.")
    if _label(strategy) and not model.default_label:
        raise InputError(f"Setting 'label' has no effect, since {name} builds its own labels. Leave it out.")


def _refit(strategy: Strategy) -> str | None:
    return _choice(strategy, "refit", tuple(REFIT_MONTHS))


def _label(strategy: Strategy) -> str | None:
    return _choice(strategy, "label", ("fill", "close"))


def _choice(strategy: Strategy, name: str, choices: tuple[str, ...]) -> str | None:
    """None where the name belongs to a setting of the user's own."""
    value = str(getattr(strategy, name, None))
    return value if value in choices and not taken_names(type(strategy), (name,)) else None
