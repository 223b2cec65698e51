"""Commands that run in a worker process, where users' code is under its time limits and may crash."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from importlib import import_module
from typing import Any

from paperdesk.cli.options import Command
from paperdesk.cli.tracebacks import blaming_users_code
from paperdesk.strategies.registry import BUILT_IN

_COMMANDS: dict[tuple[str, str], Command] = {}


def names_users_code(given: Mapping[str, Any]) -> bool:
    """Of a command that takes a strategy and an account's options."""
    classes = given.get("broker", "") + given.get("cost_model", "")
    return given["strategy"] not in BUILT_IN or ":" in classes or ".py" in str(given)


def isolated(when: Callable[[Mapping[str, Any]], bool] | None = None) -> Callable[[Command], Command]:
    """The whole command moves, so that this process need not load what the worker does."""

    def moved(command: Command) -> Command:
        _COMMANDS[key := (command.__module__, command.__name__)] = command

        @wraps(command)
        def wrapped(**given: Any) -> None:
            if when and not when(given):
                return command(**given)
            from paperdesk.isolation import apart

            return apart(partial(_run, key, given))

        return wrapped

    return moved


def _run(key: tuple[str, str], given: dict[str, Any]) -> None:
    import_module(key[0])
    with blaming_users_code():
        _COMMANDS[key](**given)
