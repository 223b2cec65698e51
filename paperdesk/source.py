"""Users' code: finding a class in a file or a package, and hashes that tell whether it has changed."""

import hashlib
import re
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from inspect import isabstract
from modulefinder import Module, ModuleFinder
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

import paperdesk
from paperdesk.errors import InputError, listed, unknown_name
from paperdesk.watchdog import ExitError, limited

_USER_MODULE = "paperdesk_user_"
_GIVEN: dict[str, type] = {}  # classes that a program passed in, by their references
_ADDED_FOLDERS: list[str] = []  # to `sys.path`, the latest first
_IMPORTED_BESIDE: set[str] = set()  # the files of modules that users' files import from their folders
_IN_PLACE: list[ModuleType] = []  # the user's file whose such modules were imported last
_PACKAGE_FOLDER = 5  # modulefinder's code for one
_DEPLOYED = re.compile(r"[0-9a-f]{16}-[0-9a-f]{8}")  # a stored copy's folder: `script_hash`, then all files'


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


def file_of(reference: str) -> str | None:
    """None for a built-in's name, and for a class in an installed package."""
    place = _split(reference)[0]
    return place if place.endswith(".py") else None


def given_class(reference: str) -> type | None:
    """The class itself, where this program passed one in."""
    return _GIVEN.get(reference)


def forget_given_classes(*references: str) -> None:
    for reference in references:
        _GIVEN.pop(reference, None)


def _split(reference: str) -> tuple[str, str]:
    place, _, name = reference.rpartition(":")
    return (reference, "") if reference.endswith(".py") else (place, name)


def find_class(reference: str, base: type, noun: str, remedy: str) -> Any:
    """The subclass of `base` at `package.module:Class`, `file.py:Class`, or `file.py` if it has only one."""
    if reference in _GIVEN:
        leave_deployed_code()
        return _GIVEN[reference]
    place, name = _split(reference)
    module = load_user_file(Path(place)) if place.endswith(".py") else _imported(place)
    kinds = {
        key: kind for key, kind in vars(module).items() if isinstance(kind, type) and base in kind.__mro__
    }
    if code := _DEPLOYED_CODE.get(Path(place)):
        _CODE_OF.update(dict.fromkeys(kinds.values(), code))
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
        with limited(f"Importing {name}", "loading"):
            return import_module(name)
    except ExitError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} failed to load: {_explained(error)}. Name an installed module, or FILE.py:Class."
        ) from error


def forget_user_files() -> None:
    """Make the next use of each run it afresh, without whatever it has cached."""
    leave_deployed_code()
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
        if path.parent.parent.name == "code" and _DEPLOYED.fullmatch(path.parent.name):
            return _load_deployed(path)
        leave_deployed_code()
        digest = script_hash(path)
        return _still_loaded(path, digest) or _run_in_place(path, source, digest)
    except ExitError:
        raise
    except Exception as error:
        where = f" at line {line}" if (line := last_line_in(str(path), error)) else ""
        raise InputError(f"{path} failed to load{where}: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    if getattr(error, "code", None) == "model-field-missing-annotation":
        return f"{str(error).split('`')[1]} has no type. A setting needs one, as in `count: int = 20`."
    if type(error) is ImportError and error.name == "paperdesk":
        return str(unknown_name("class or function of paperdesk", str(error).split("'")[1], dir(paperdesk)))
    return f"{type(error).__name__}: {error}"


def _still_loaded(path: Path, digest: str) -> ModuleType | None:
    """Unless it came from another folder, or a file of another folder has since taken its modules' names."""
    module = sys.modules.get(_USER_MODULE + digest)
    if module is None or module.__file__ != str(path):
        return None
    return module if len(module.__source_files__) == 1 or module in _IN_PLACE else None


def _run_in_place(path: Path, source: bytes, digest: str) -> ModuleType:
    # As for a script, the modules beside it can be imported. They shadow nothing but other users' files.
    folder = str(path.parent)
    if folder in _ADDED_FOLDERS or folder not in sys.path:
        _ADDED_FOLDERS[:] = dict.fromkeys([folder, *_ADDED_FOLDERS])
    sys.path[:] = [entry for entry in sys.path if entry not in _ADDED_FOLDERS] + _ADDED_FOLDERS
    beside = imported_beside(path)
    for name, file in beside.items():  # one of them may be what has changed
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded == str(file) or loaded in _IMPORTED_BESIDE:
            del sys.modules[name]
            package, _, child = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(child, None)
    _IMPORTED_BESIDE.update(map(str, beside.values()))
    module = _run(path, source, digest, beside)
    if beside:
        _IN_PLACE[:] = [module]
    return module


def _run(path: Path, source: bytes, digest: str, beside: dict[str, Path]) -> ModuleType:
    module = sys.modules[_USER_MODULE + digest] = ModuleType(_USER_MODULE + digest)
    files = [str(file) for file in (path, *beside.values())]
    vars(module).update(__file__=str(path), __source_hash__=digest, __source_files__=files)
    try:
        with limited(f"Loading {path.name}", "loading"):
            exec(compile(source, str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module


class DeployedCode:
    """A stored copy of a user's file, and the modules that it has imported from its folder.

    They keep their names, on which hashes and saved estimators depend. So that two versions of one never
    mix, a copy's modules are in `sys.modules` only from `enter` until another needs those names.
    """

    def __init__(self, script: Path) -> None:
        self.script, self.digest, self.beside = script, script_hash(script), imported_beside(script)
        if not script.parent.name.startswith(self.digest):
            raise InputError("it is not as it was stored. Restore it, or run `paperdesk account update`.")
        tops = {name.partition(".")[0] for name in self.beside} - sys.stdlib_module_names
        installed = [*site.getsitepackages(), site.getusersitepackages()]
        self._names = {name for name in tops if not PathFinder.find_spec(name, installed)}
        self._names.add(_USER_MODULE + self.digest)
        self._set_aside: dict[str, ModuleType] = {}  # its modules, or while it is entered the program's

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that receives it can import the same modules."""
        return load_user_file, (self.script,)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [str(self.script.parent)]) if name in self._names else None
        if spec and spec.loader is None:  # a namespace package would look for its folder on `sys.path` again
            spec.submodule_search_locations = [str(self.script.parent / name)]
        return spec

    def enter(self) -> None:
        if self not in sys.meta_path:
            for other in entered_code():
                if other._names & self._names:
                    other.leave()
            self._swap_modules()
            sys.meta_path.insert(0, self)

    def leave(self) -> None:
        sys.meta_path.remove(self)
        self._swap_modules()

    def _swap_modules(self) -> None:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(self._set_aside)
        self._set_aside = taken


_DEPLOYED_CODE: dict[Path, DeployedCode] = {}  # by script
_CODE_OF: dict[type, DeployedCode] = {}


def _load_deployed(script: Path) -> ModuleType:
    code = _DEPLOYED_CODE[script] = _DEPLOYED_CODE.get(script) or DeployedCode(script)
    code.enter()
    loaded = sys.modules.get(_USER_MODULE + code.digest)
    return loaded or _run(script, script.read_bytes(), code.digest, code.beside)


def entered_code() -> list[DeployedCode]:
    return [finder for finder in sys.meta_path if isinstance(finder, DeployedCode)]


def leave_deployed_code() -> None:
    """Give the program its own modules back."""
    for code in entered_code():
        code.leave()


def enter_code_of(kind: type) -> None:
    """Make an `import` inside that class's methods find the modules that belong with it."""
    if code := _CODE_OF.get(kind):
        code.enter()
    elif _DEPLOYED_CODE and not kind.__module__.startswith("paperdesk."):
        leave_deployed_code()


@contextmanager
def inside_code_of(kind: type | None) -> Iterator[None]:
    """`enter_code_of` for a while, if there is a class."""
    entered = entered_code() if kind else []
    if kind:
        enter_code_of(kind)
    try:
        yield
    finally:
        for code in entered:
            code.enter()


def file_hash(*files: Path) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:16]


class _Finder(ModuleFinder):
    """The standard one fails on a package without an `__init__.py`."""

    def find_module(self, name: str, path: str | None, parent: Module | None = None) -> Any:
        try:
            return super().find_module(name, path, parent)
        except AttributeError:
            return None, str(Path((path or self.path)[0], name)), ("", "", _PACKAGE_FOLDER)

    def load_package(self, fqname: str, pathname: str) -> Module:
        if Path(pathname, "__init__.py").exists():
            return super().load_package(fqname, pathname)
        vars(package := self.add_module(fqname))["__path__"] = [pathname]
        return package


def imported_beside(script: Path) -> dict[str, Path]:
    """The modules that a script imports, directly or not, from its own folder."""
    finder = _Finder([str(script.parent)], excludes=["paperdesk"])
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
