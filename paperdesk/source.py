"""The files and modules of a user's code, and hashes that tell whether they have changed."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any


def file_hash(*files: Path) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:16]


def imported_beside(script: Path) -> dict[str, Path]:
    """The modules that a script imports, directly or not, from its own folder."""
    from modulefinder import ModuleFinder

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
    """Of the strategy files that this process has run."""
    return [own for own in list(sys.modules.values()) if "__source_hash__" in getattr(own, "__dict__", ())]


def user_files() -> list[str]:
    """Those files, then the modules that they import from their folders."""
    return [file for module in user_modules() for file in module.__source_files__]


def last_line_in(file: str | None, error: Exception) -> int | None:
    return next((own.lineno for own in extract_tb(error.__traceback__)[::-1] if own.filename == file), None)
