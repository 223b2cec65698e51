"""Hashes that tell whether code, or a file that it reads, has changed."""

import hashlib
import sys
from functools import cache
from pathlib import Path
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


def user_files() -> list[str]:
    """The strategy files that this process has run, then the modules that they import from their folders."""
    modules = [
        vars(own) for own in list(sys.modules.values()) if "__source_hash__" in getattr(own, "__dict__", ())
    ]
    return [file for module in modules for file in module["__source_files__"]]
