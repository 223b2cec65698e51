"""Refusing what a subclass of a model or strategy sets in vain: an unknown value, or a misspelt name."""

from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from inspect import get_annotations, isfunction
from typing import ClassVar, Literal, get_args, get_origin

from paperdesk.errors import InputError
from paperdesk.signals.model import USERS_MAY_TAKE, Model
from paperdesk.users_names import is_users, names_read, taken_names, users_classes

# Where each belongs. On another class they would do nothing.
_PLACES = dict.fromkeys(("period", "task", "horizon", "least_years"), "a NetworkModel or an EstimatorModel")
_PLACES |= {"schedule": "the strategy", "standardise": "a NetworkModel", "allow_nan": "an EstimatorModel"}


def check_values(model: Model) -> None:
    """Each option that is declared as a choice, or as a built-in switch, must be one of its values."""
    for kind in type(model).__mro__:
        for name, choices in _choices(kind).items():
            if name in taken_names(type(model), USERS_MAY_TAKE) and not is_users(kind):
                continue
            if (value := getattr(model, name, choices[0])) not in choices:
                raise InputError(
                    f"{type(model).__name__} has {name} = {value!r}. "
                    f"Choose from: {', '.join(map(repr, choices))}."
                    + " For another length of time, give the model a `horizon`."
                    * (name == "period")
                )


@cache
def _choices(kind: type) -> dict[str, tuple[object, ...]]:
    found: dict[str, tuple[object, ...]] = {}
    # A user's postponed annotations may name what was never imported.
    for name, annotation in get_annotations(kind, eval_str=not is_users(kind)).items():
        origin: object = get_origin(annotation)
        declared = get_args(annotation)[0] if origin is ClassVar else annotation
        if get_origin(declared) is Literal:
            found[name] = get_args(declared)
        elif declared is bool and not is_users(kind):
            found[name] = (True, False)
    return found


def check_declared(model: Model) -> None:
    """Without the decorator, a subclass's default for an inherited setting would be silently ignored."""
    for kind in type(model).__mro__:
        declared = get_annotations(kind) if "__dataclass_fields__" in vars(kind) else {}
        for field in fields(model):
            if field.name in vars(kind).keys() - declared.keys() - taken_names(type(model), USERS_MAY_TAKE):
                raise InputError(
                    f"{kind.__name__} sets {field.name!r} in its class body, where it has no effect. "
                    f"Pass it when you create the model, as in {type(model).__name__}({field.name}=...), or "
                    "annotate its type and put @dataclass(frozen=True, kw_only=True) on the class."
                )


@cache
def check_names(kind: type) -> None:
    """A name that no code of the user's reads, and that resembles one which Paperdesk does, is a slip."""
    bases = [base for base in kind.__mro__ if not is_users(base)]
    users, read = users_classes(kind), names_read(kind)
    known, given = set().union(*map(_public_names, bases)), set().union(*map(_public_names, users))
    for name in sorted(given & known - {"features"}):  # which may be a list of expressions
        if any(isfunction(vars(base).get(name)) for base in bases) and not _is_method(users, name):
            raise InputError(
                f"{kind.__name__} gives {name!r} a value, but it is a method. Write `def {name}`."
            )
    if decorated := getattr(kind, "__pydantic_decorators__", None):  # validators, which pydantic calls
        read = read.union(*(getattr(decorated, group.name) for group in fields(decorated)))
    passed_on = read & {"model_dump", "asdict", "vars"}
    for name in sorted(given - known - read):
        if passed_on and any(name in get_annotations(user) for user in users):
            continue
        if name in _PLACES:
            remedy = f"It belongs on {_PLACES[name]}."
        elif close := get_close_matches(name.lower(), known - given, n=1, cutoff=0.8):
            remedy = f"Did you mean {close[0]!r}?"
        else:
            continue
        raise InputError(
            f"{kind.__name__} defines {name!r}, which nothing reads. {remedy} "
            "To keep it as it is, start its name with an underscore."
        )


def _public_names(kind: type) -> set[str]:
    return {name for name in (*vars(kind), *get_annotations(kind)) if name[0] != "_"} - {"model_config"}


def _is_method(kinds: list[type], name: str) -> bool:
    found = next((getattr(kind, name) for kind in kinds if name in vars(kind)), False)
    return found is None or callable(found)
