"""Users' code: finding a class in a file or a package, and hashes that tell whether it has changed."""

import hashlib
import sys
from functools import cache
from importlib import import_module
from inspect import isabstract
from modulefinder import ModuleFinder
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

import paperdesk
from paperdesk.errors import InputError, listed, unknown_name

_USER_MODULE = "paperdesk_user_"
_GIVEN: dict[str, type] = {}  # classes that a program passed in, by their references


def class_reference(kind: type) -> str:
    """`file.py:Class`. A class from a notebook has no file, so its reference ends with this process."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    reference = f"{Path(file).absolute() if file else '<memory>'}:{kind.__qualname__}"
    _GIVEN[reference] = kind
    return reference


def can_be_reloaded(reference: str) -> bool:
    return "<memory>" not in reference and "<locals>" not in reference


def names_a_file(reference: str) -> bool:
    return reference in _GIVEN or _split(reference)[0].endswith(".py")


def absolute_reference(reference: str, kind: type) -> str:
    """The reference to that class as it must be stored, since a live account is run from any folder."""
    file, name = _split(reference)
    if not file.endswith(".py"):
        return reference
    return f"{Path(file).expanduser().absolute()}:{name or kind.__name__}"


def _split(reference: str) -> tuple[str, str]:
    place, _, name = reference.rpartition(":")
    return (reference, "") if reference.endswith(".py") else (place, name)


def find_class(reference: str, base: type, noun: str, remedy: str) -> Any:
    """The subclass of `base` at `package.module:Class`, `file.py:Class`, or `file.py` if it has only one."""
    if reference in _GIVEN:
        return _GIVEN[reference]
    place, name = _split(reference)
    module = load_user_file(Path(place)) if place.endswith(".py") else _imported(place)
    kinds = {
        key: kind for key, kind in vars(module).items() if isinstance(kind, type) and base in kind.__mro__
    }
    if name in kinds and not isabstract(kinds[name]):
        return kinds[name]
    local = [key for key, kind in kinds.items() if (kind.__module__, kind.__name__) == (module.__name__, key)]
    defined = [key for key in local if not isabstract(kinds[key])]
    if local and (name in local or not defined):
        unfinished = name if name in local else local[-1]
        missing = listed(sorted(vars(kinds[unfinished])["__abstractmethods__"]))
        raise InputError(f"{place} defines no {noun} {unfinished!r} yet: it lacks {missing}. {remedy}")
    if not defined:
        raise InputError(f"{place} defines no {noun}. {remedy}")
    if name:
        raise unknown_name(f"{noun} in {place}", name, defined)
    if len(defined) > 1:
        raise InputError(f"{place} defines {', '.join(defined)}. Name one, as in {place}:{defined[-1]}.")
    return kinds[defined[0]]


def _imported(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:
        raise InputError(
            f"{name} failed to load: {_explained(error)}. Name an installed module, or FILE.py:Class."
        ) from error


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
            f"file in {path.parent}", path.name, (file.name for file in path.parent.glob("*.py"))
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
    files = [str(file) for file in (path, *beside.values())]
    vars(module).update(__file__=str(path), __source_hash__=digest, __source_files__=files)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module


def file_hash(*files: Path) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:16]


def imported_beside(script: Path) -> dict[str, Path]:
    """The modules that a script imports, directly or not, from its own folder."""
    finder = ModuleFinder([str(script.parent)], excludes=["paperdesk"])
    finder.run_script(str(script))
    files = {name: vars(module)["__file__"] for name, module in sorted(finder.modules.items())}
    return {name: Path(file) for name, file in files.items() if file and name != "__main__"}


def script_hash(script: Path) -> str:
    return file_hash(script, *imported_beside(script).values())


@cache
def source_hash(code: Any) -> str | None:
    """Of the file that defines a class or function, with its neighbours if it is a script."""
    module = vars(sys.modules[code.__module__]) if code.__module__ in sys.modules else {}
    file = Path(module.get("__file__") or "")
    if "__source_hash__" in module:
        return str(module["__source_hash__"])
    if not file.is_file():
        return None
    return file_hash(file) if module.get("__package__") else script_hash(file)


def modules_beside(file: str) -> list[ModuleType]:
    """The modules and packages that have been imported from the folder of a user's file."""
    folder = Path(file).parent
    if folder.name == "site-packages":
        return []
    names = {entry.stem for entry in folder.glob("*")} - {"paperdesk", "__main__"}
    return [
        module
        for name, module in sorted(sys.modules.copy().items())
        if (top := name.partition(".")[0]) in names
        and str(getattr(module, "__file__", None)).startswith(str(folder / top))
    ]


def user_modules() -> list[ModuleType]:
    """Of the users' files that this process has run."""
    modules = list(sys.modules.values())
    return [module for module in modules if "__source_hash__" in getattr(module, "__dict__", ())]


def user_files() -> list[str]:
    """Those files, then the modules that they import from their folders."""
    return [file for module in user_modules() for file in module.__source_files__]


def last_line_in(file: str | None, error: Exception) -> int | None:
    frames = reversed(extract_tb(error.__traceback__))
    return next((frame.lineno for frame in frames if frame.filename == file), None)
