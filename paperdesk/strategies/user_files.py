"""Running a user's strategy file."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from paperdesk.errors import InputError, unknown_name
from paperdesk.source import imported_beside, last_line_in, script_hash

if TYPE_CHECKING:
    from paperdesk.strategies.base import Strategy

_USER_MODULE = "paperdesk_user_"


def strategy_in(file: Path, name: str) -> type[Strategy]:
    """The class of that name; without a name, the only strategy that the file defines."""
    from paperdesk.strategies.base import Strategy

    module = load_user_file(file)
    usable = {
        own: found
        for own, found in vars(module).items()
        if isinstance(found, type) and issubclass(found, Strategy) and not found.__abstractmethods__
    }
    if name in usable:
        return usable[name]
    defined = [
        own for own, found in usable.items() if (found.__module__, found.__name__) == (module.__name__, own)
    ]
    if not defined:
        raise InputError(
            f"{file} defines no strategy. Subclass Strategy and give it `decide`, "
            "or subclass ModelRanking and return your model from its `model` method."
        )
    if name:
        raise unknown_name(f"strategy in {file}", name, defined)
    if len(defined) > 1:
        raise InputError(f"{file} defines {', '.join(defined)}. Name one, as in {file}:{defined[-1]}.")
    return usable[defined[0]]


def forget_user_files() -> None:
    """Make the next use of each run it afresh, without whatever it has cached."""
    for name in [name for name in sys.modules if name.startswith(_USER_MODULE)]:
        del sys.modules[name]


def load_user_file(path: Path) -> ModuleType:
    """Run a user's file as a module, once for each content. `__source_hash__` identifies that content."""
    path = path.expanduser().absolute()
    try:
        source = path.read_bytes()
    except FileNotFoundError:
        raise unknown_name(
            f"file in {path.parent}", path.name, (own.name for own in path.parent.glob("*.py"))
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        digest = script_hash(path)
        return sys.modules.get(_USER_MODULE + digest) or _run(path, source, digest)
    except Exception as error:
        where = f" at line {line}" if (line := last_line_in(str(path), error)) else ""
        raise InputError(f"{path} failed to load{where}: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    import paperdesk

    if getattr(error, "code", None) == "model-field-missing-annotation":
        return f"{str(error).split('`')[1]} has no type. A setting needs one, as in `count: int = 20`."
    if type(error) is ImportError and error.name == "paperdesk":
        return str(unknown_name("class or function of paperdesk", str(error).split("'")[1], dir(paperdesk)))
    return f"{type(error).__name__}: {error}"


def _run(path: Path, source: bytes, digest: str) -> ModuleType:
    # As for a script, the modules beside it can be imported; last, so that they shadow nothing.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    beside = imported_beside(path)
    for name, file in beside.items():  # one of them may be what has changed
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            del sys.modules[name]
    module = sys.modules[_USER_MODULE + digest] = ModuleType(_USER_MODULE + digest)
    files = [str(own) for own in (path, *beside.values())]
    vars(module).update(__file__=str(path), __source_hash__=digest, __source_files__=files)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module
