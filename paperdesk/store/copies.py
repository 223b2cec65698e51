"""The workspace's copies of users' code, and of the files that their settings name.

An account's `copies` maps each original's full path to its copy's path within the workspace.

    code/HASH/       a user's file, with what it imports or names from its folder
    inputs/          the versions of other files: see `store.file_versions`
"""

import ast
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from paperdesk.errors import InputError
from paperdesk.source import file_hash, file_of, imported_beside, script_hash
from paperdesk.store.file_versions import keep_file, write_if_changed
from paperdesk.workspace import Workspace

if TYPE_CHECKING:
    from paperdesk.store.ledger import Ledger

Copies: TypeAlias = dict[str, str]

_LARGEST_BESIDE = 100_000_000  # bytes, of a file that code names


def strategy_references(settings: Mapping[str, Any]) -> dict[str, str]:
    """The strategy that an account runs; for a blend, each sleeve's, by the setting that names it."""
    if settings["strategy"] != "blend":
        return {"": settings["strategy"]}
    return {key: str(value) for key, value in settings["settings"].items() if key.endswith(".strategy")}


def code_files(settings: Mapping[str, Any]) -> list[str]:
    """The users' files whose classes an account with those settings runs."""
    references = [
        *strategy_references(settings).values(),
        settings["broker"],
        settings.get("cost_model") or "",
    ]
    return list(dict.fromkeys(file for reference in references if (file := file_of(reference))))


def fed_files(settings: Mapping[str, Any], copies: Copies) -> list[str]:
    """The files that the strategy's settings name, be they there or only kept."""
    named = dict.fromkeys(texts_in(settings["settings"]))
    return [text for text in named if text in copies or (os.path.isabs(text) and os.path.isfile(text))]


def texts_in(value: Any) -> Iterator[str]:
    """Those of a setting, however it nests them."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def replaced(value: Any, texts: Mapping[str, str]) -> Any:
    """A setting with other texts in place of those."""
    if isinstance(value, dict):
        return {key: replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value


def missing_copies(workspace: Workspace, settings: Mapping[str, Any], copies: Copies) -> Copies:
    """Store what an account needs and has no copy of, as far as the originals can be read."""
    made: Copies = {}
    for file in code_files(settings):
        with suppress(FileNotFoundError, SyntaxError):
            made |= {} if file in copies else {file: store_code(workspace, Path(file))}
    for text in texts_in(settings["settings"]):
        # A stored DataFrame, perhaps of a workspace that has moved since.
        if Path(text).parent.name == "inputs" and os.path.isfile(workspace.root / "inputs" / Path(text).name):
            made[text] = f"inputs/{Path(text).name}"
    for file in fed_files(settings, copies):
        made |= {} if file in copies or file in made else {file: keep_file(workspace, Path(file))}
    return made


def adopt_files(ledger: "Ledger", workspace: Workspace, account_id: int | None = None) -> None:
    """Give live accounts that predate copies those of their files, for all their days."""
    accounts = "SELECT id, settings FROM accounts WHERE kind = 'live' AND id = coalesce(?, id)"
    changes = "SELECT json_extract(details, '$.settings') FROM changes WHERE account_id = ? AND kind = 'set'"
    for number, text in ledger.execute(accounts, [account_id]).fetchall():
        settings = json.loads(text)
        later = [json.loads(row[0] or "{}") for row in ledger.execute(changes, [number])]
        ever = settings | {"settings": settings["settings"] | {"(later)": later}}
        with suppress(Exception):  # a file that cannot be read must not keep the ledger shut
            copies = missing_copies(workspace, ever, settings.get("copies", {}))
            add_first_copies(ledger, number, copies)


def add_first_copies(ledger: "Ledger", account_id: int, copies: Copies) -> None:
    """Record copies as those that the account started with."""
    sql = """UPDATE accounts SET settings = json_set(settings, '$.copies',
             json_patch(coalesce(json_extract(settings, '$.copies'), '{}'), ?)) WHERE id = ?"""
    ledger.execute(sql, [json.dumps(copies), account_id])


def code_copy(script: Path) -> tuple[str, dict[Path, Path]]:
    """Where the script is stored as it now stands, and the files that go there, by their relative paths."""
    modules = [script, *imported_beside(script).values()]
    files = sorted({*modules, *(file for module in modules for file in _named_beside(module))})
    relative = {file.relative_to(script.parent): file for file in files}
    names = "\0".join(name.as_posix() for name in relative)
    whole = hashlib.sha256(f"{names}{file_hash(*files)}".encode()).hexdigest()[:8]
    return f"code/{script_hash(script)}-{whole}/{script.name}", relative


def store_code(workspace: Workspace, script: Path) -> str:
    """Returns the copy's path within the workspace."""
    copy, files = code_copy(script)
    folder = (workspace.root / copy).parent
    for name, file in files.items():
        write_if_changed(folder / name, file.read_bytes())
    if code_copy(script)[0] != copy:
        raise InputError(f"{script} changed while it was being stored. Try again.")
    return copy


def _named_beside(module: Path) -> Iterator[Path]:
    """Files that it may open by way of `__file__`, as in `Path(__file__).parent / "sectors.json"`."""
    source = module.read_bytes()
    if module.suffix != ".py" or b"__file__" not in source:
        return
    nodes = ast.walk(ast.parse(source))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    inside = [text for text in texts if text and not os.path.isabs(text) and ".." not in Path(text).parts]
    folders = [module.parent, *filter(os.path.isdir, (module.parent / text for text in inside))]
    for file in filter(os.path.isfile, (folder / text for folder in folders for text in inside)):
        if file.name.startswith("."):  # such as .env, whose keys must stay out of backups
            continue
        if file.stat().st_size > _LARGEST_BESIDE:
            raise InputError(f"{module} names {file}, which is over 100 MB. Name that file in a setting.")
        yield file
