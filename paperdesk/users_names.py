"""What a user's code reads, and so whether a name that it shares with a built-in setting is the user's.

A subclass may declare an inherited setting just to change its default. If the user's code also reads it,
that code gives it its meaning, and Paperdesk must not act on it as well. The name is then "taken".

What code reads is found in its bytecode, since a class from a notebook has no source. A "part" is anything
that can hold code: a class, a function, or a dict, list or tuple of them.
"""

import sys
from collections.abc import Iterator
from dis import get_instructions
from functools import cache
from inspect import CO_NEWLOCALS, get_annotations, getattr_static, ismodule
from itertools import pairwise
from pathlib import Path
from types import CodeType
from typing import Any

# Code that uses one of these may read any attribute that it spells as a string.
_READS_BY_NAME = {"getattr", "attrgetter", "model_dump", "asdict", "vars", "__dict__"}


def is_users(code: Any) -> bool:
    return bool(code.__module__.partition(".")[0] != "paperdesk")


@cache
def taken_names(kind: type, names: tuple[str, ...]) -> frozenset[str]:
    """Those of the names that a user's class both declares and reads, or gives to a method."""
    users = users_classes(kind)
    declared = {name for name in names for user in users if name in (*vars(user), *get_annotations(user))}
    if not declared:
        return frozenset()
    read = {name for name in declared if hasattr(getattr_static(kind, name, None), "__get__")}
    for part, code in _code_used(users):
        read.update(_attributes_read(code, on_self=part in users or not isinstance(part, type)))
        if part in users and _READS_BY_NAME.intersection(code.co_names):
            read.update(_strings(code.co_consts))
    return frozenset(declared & read)


def names_read(kind: type) -> set[str]:
    """Every name and string in the code of a user's class, and of the user's code beside it."""
    users = users_classes(kind)
    codes = (
        code for part in (*users, *(part for _, part in _parts_beside(users))) for code in _code_of(part)
    )
    return {name for code in codes for name in _strings((code.co_names, code.co_consts))}


def users_classes(kind: type) -> list[type]:
    """The class and those of its bases that no class of Paperdesk's inherits from."""
    built_in = [base for base in kind.__mro__ if not is_users(base)]
    return [base for base in kind.__mro__ if not any(issubclass(other, base) for other in built_in)]


def _code_used(users: list[type]) -> Iterator[tuple[object, CodeType]]:
    """The classes' code, and that of each part that it names. A script that only runs them is left out."""
    parts: list[object] = list(users)
    unvisited = _parts_beside(users)
    for part in parts:  # which grows as names are found
        for code in _code_of(part):
            yield part, code
            parts += [other for name, other in unvisited if name in code.co_names]
            unvisited = [(name, other) for name, other in unvisited if name not in code.co_names]


def _parts_beside(users: list[type]) -> list[tuple[str, object]]:
    """The user's functions and classes, and the tables that may hold more, by name."""
    modules = _users_modules({user.__module__ for user in users})
    named = (item for module in modules for item in list(vars(sys.modules[module]).items()))
    return [
        (n, part) for n, part in named if type(part) in (dict, list, tuple) or _module_of(part) in modules
    ]


def _code_of(part: Any) -> Iterator[CodeType]:
    """Of a function, or of the functions, methods and properties that a class or a table holds."""
    members = dict(vars(part)) if isinstance(part, type) else part
    if not isinstance(members, dict):
        members = dict(enumerate(members if isinstance(members, list | tuple) else [members]))
    for name, member in members.items():
        if name != "__repr__" and (callable(member) or hasattr(type(member), "__get__")):
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
            # A dataclass's generated methods read every field.
            if isinstance(code, CodeType) and not (str(name)[:2] == "__" and code.co_filename == "<string>"):
                yield from _nested(code)


def _users_modules(names: set[str]) -> list[str]:
    """Those modules, and the ones that they import from their own folders."""
    found = sorted(names & sys.modules.keys())
    folders = [Path(file).parent for name in found if (file := _file_of(name))]
    for name in found:
        for other in map(_module_of, list(vars(sys.modules[name]).values())):
            file = None if other in found or other.partition(".")[0] == "paperdesk" else _file_of(other)
            if file and "site-packages" not in file and any(map(Path(file).is_relative_to, folders)):
                found.append(other)
    return found


def _module_of(part: object) -> str:
    return str(part.__name__ if ismodule(part) else getattr(part, "__module__", "") if callable(part) else "")


def _file_of(module: str) -> str | None:
    return getattr(sys.modules.get(module), "__file__", None)


def _nested(code: CodeType) -> Iterator[CodeType]:
    if code.co_flags & CO_NEWLOCALS:  # a class's body defines its names, and does not read them
        yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _attributes_read(code: CodeType, on_self: bool) -> Iterator[str]:
    """Without `on_self`, it skips `self.name`, which in a helper class is not the strategy's attribute."""
    for before, step in pairwise(get_instructions(code)):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and (on_self or before.argval != "self"):
            yield step.argval


def _strings(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for part in constant:
            yield from _strings(part)
