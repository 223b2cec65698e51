"""The files that users' code reads: those that its settings name, and those that Python sees it open."""

import hashlib
import os
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import cache, lru_cache
from inspect import currentframe
from pathlib import Path
from traceback import walk_stack
from typing import Any

from paperdesk.errors import InputError

INPUT_FILES = "input_files"  # among a fit's details: the hash of each file that its model had read
MOST_ENTRIES, MOST_BYTES = 10_000, 2_000_000_000  # of a folder, all of which is hashed

_CODE = (".py", ".pyc")  # hashed as code
_LIBRARIES = (os.path.dirname(os.__file__), *site.getsitepackages(), "/proc/", "/sys/", "/dev/")
_opened: ContextVar[set[str] | None] = ContextVar("opened", default=None)

read_at_import: dict[str, dict[str, str]] = {}  # by module: the hashes of the files that its top level read


def files_named(value: Any) -> set[str]:
    """The files and folders in a setting, as paths or text, however deep in lists, dicts and dataclasses."""
    if isinstance(value, str | os.PathLike):
        path = os.path.expanduser(value)
        # Text such as "." or "/" is a separator.
        is_path = not isinstance(value, str) or any(map(str.isalnum, value))
        return {path} if is_path and os.path.exists(path) else set()
    if is_dataclass(value) and not isinstance(value, type):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        value = list(value.values())
    return (
        set().union(*map(files_named, value)) if isinstance(value, list | tuple | set | frozenset) else set()
    )


@contextmanager
def files_opened(watch: bool = True) -> Iterator[set[str]]:
    """Collects the files read inside the block. One that compiled code opens for itself is not seen."""
    if watch:
        _listen()
    opened: set[str] = set()
    token = _opened.set(opened if watch else None)
    try:
        yield opened
    finally:
        _opened.reset(token)


@cache
def _listen() -> None:
    """Only once users' code runs, since a hook cannot be removed."""

    def note(event: str, details: tuple[Any, ...]) -> None:
        if event not in ("open", "sqlite3.connect") or (opened := _opened.get()) is None:
            return
        if isinstance(details[0], int) or (event == "open" and details[2] & (os.O_WRONLY | os.O_CREAT)):
            return
        path = os.fsdecode(details[0])
        is_python = path.startswith(_LIBRARIES) or path.endswith(_CODE) or path in sys.path
        if not (is_python or os.path.isdir(path) or _loading_library()):
            opened.add(path)

    sys.addaudithook(note)


def _loading_library() -> bool:
    """Whether the caller is an installed package's start-up, which reads its own configuration."""
    codes = (frame.f_code for frame, _ in walk_stack(currentframe()))
    loading = next((code.co_filename for code in codes if code.co_name == "<module>"), "")
    importing = any(code.co_name == "_find_and_load" for code in codes)
    return importing and loading.startswith(_LIBRARIES)


def content_hashes(paths: Iterable[str]) -> dict[str, str]:
    """Of each file or folder; empty for one that cannot be read."""
    check_folders(paths := sorted(paths))
    with files_opened(watch=False):
        return {path: _content_hash(Path(path)) for path in paths}


def check_folders(paths: Iterable[str]) -> None:
    """Refuse one that is too large to hash. No file is read, and counting stops at the limit."""
    for folder in filter(os.path.isdir, paths):
        size = 0
        for count, entry_size in enumerate(_sizes(Path(folder)), 1):
            if count > MOST_ENTRIES or (size := size + entry_size) > MOST_BYTES:
                raise InputError(
                    f"A setting names the folder {os.path.abspath(folder)}, which is read whole to tell "
                    f"whether it has changed. It is over the limit of {MOST_ENTRIES:,} files or "
                    f"{MOST_BYTES / 1e9:g} GB. Name a smaller folder, or only the files that are needed."
                )


def _sizes(folder: Path) -> Iterator[int]:
    for entry in _inside(folder):
        with suppress(OSError):
            yield entry.stat().st_size
            yield from _sizes(entry) if entry.is_dir() else ()


def _inside(folder: Path) -> Iterator[Path]:
    """Nothing of a workspace, which every run changes."""
    with suppress(OSError), os.scandir(folder) as entries:
        if not _is_workspace(folder):
            yield from (Path(entry) for entry in entries if not entry.name.startswith((".", "__pycache__")))


def _is_workspace(folder: Path) -> bool:
    return (folder / "ledger.sqlite").exists()


def _content_hash(path: Path) -> str:
    try:
        if path.is_file():
            about = path.stat()
            return _file_hash(path.absolute(), about.st_size, about.st_mtime_ns, about.st_ctime_ns)
        if not path.is_dir() or _is_workspace(path):
            return ""
        listing = [(entry.name, _content_hash(entry)) for entry in sorted(_inside(path))]
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
    except OSError:
        return ""


@lru_cache(maxsize=65_536)
def _file_hash(path: Path, *_unchanged_while: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def names_only(value: Any) -> Any:
    """JSON with each full path, as a key or a value, cut to its last name. That is how a fit travels."""
    if isinstance(value, Mapping):
        return {names_only(key): names_only(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(names_only, value))
    return Path(value).name or value if isinstance(value, str) and os.path.isabs(value) else value


def changed_files(then: Mapping[str, str], named: set[str]) -> dict[str, str] | None:
    """The hashes of a fit's files and of those `named`, unless they are as they were `then`."""
    # An imported fit knows its files by name alone.
    places = {names_only(path): path for path in sorted(named - then.keys())}
    then = {places.get(path, path): content for path, content in then.items()}
    return None if (now := content_hashes(named.union(then))) == then else now
