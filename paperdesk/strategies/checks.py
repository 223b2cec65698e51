"""What a strategy must pass before an account exists."""

from datetime import date
from functools import cache
from typing import Literal, get_args, get_origin

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.signals.class_options import check_declared, check_names, check_values
from paperdesk.signals.identity import files_of
from paperdesk.signals.input_files import check_folders
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.construction import (
    USERS_MAY_TAKE,
    ConstructionSettings,
    construction_of,
    unfit_defaults,
)
from paperdesk.strategies.learning import check_model_settings
from paperdesk.users_names import is_users, taken_names


def check_strategy(strategy: Strategy, market: Market, first_day: date) -> None:
    """Its own `check` sees the market up to the first day, and keeps nothing."""
    kind = type(strategy)
    check_names(kind)
    _check_choices(strategy)
    for name, reason in ignored_settings(strategy, market).items():
        default = kind.model_fields[name].default
        raise InputError(
            f"Setting {name!r} is {getattr(strategy, name)}, but has no effect {reason}. Leave it out"
            + (f", or give its default, {default}." if default not in (None, ()) else ".")
        )
    if isinstance(strategy, ConstructionSettings):
        _say_taken(kind, (*USERS_MAY_TAKE, "refit", "label"))
    if model := strategy.model():
        from paperdesk.signals.cross_section import CrossSectionalModel

        _say_taken(
            type(model), ("refit", "horizon") if isinstance(model, CrossSectionalModel) else ("refit",)
        )
        check_declared(model)
        check_names(type(model))
        check_values(model)
        check_folders(files_of(model))
        check_model_settings(strategy, model)
    strategy._check_data(market)
    if isinstance(strategy, ConstructionSettings):
        for fault in unfit_defaults(type(strategy)).values():
            raise InputError(f"{fault}. Correct its default in {kind.__name__}.")
        construction_of(strategy).check_construction(market)
    if kind.check is not Strategy.check:
        strategy.model_copy(deep=True).check(Market(market.source, first_day, market.trust_bars))


@cache
def _say_taken(kind: type, names: tuple[str, ...]) -> None:
    for name in sorted(taken_names(kind, names)):
        say(f"{kind.__name__} declares and reads its own `{name}`, so the built-in setting is off.")


def _check_choices(strategy: Strategy) -> None:
    """Pydantic validates no default, and a subclass may declare an inherited choice again as any text."""
    for kind in type(strategy).__mro__:
        if not issubclass(kind, Strategy) or (is_users(kind) and kind is not type(strategy)):
            continue
        for name, field in kind.model_fields.items():
            if name in USERS_MAY_TAKE and issubclass(kind, ConstructionSettings):
                continue  # `unfit_defaults` has these
            value, choices = getattr(strategy, name), get_args(field.annotation)
            if get_origin(field.annotation) is Literal and value not in choices:
                raise InputError(
                    f"{type(strategy).__name__} has {name} = {value!r}. "
                    f"Choose from: {', '.join(map(repr, choices))}."
                )


def ignored_settings(strategy: Strategy, market: Market) -> dict[str, str]:
    """Those that differ from their defaults and yet change nothing, each with the reason."""
    fields = type(strategy).model_fields
    return {
        name: reason
        for name, reason in sorted(strategy.unused_settings(market).items())
        if name in fields and getattr(strategy, name) != fields[name].default
    }
