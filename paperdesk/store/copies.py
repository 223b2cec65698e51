"""The workspace's copies of users' code, and of the files that their settings name.

An account's `copies` maps each original's full path to its copy's path within the workspace.

    code/HASH/       a user's file, with what it imports or names from its folder
    inputs/HASH.csv  a whole file
    inputs/HASH.delta  a later version of one: the pieces that are new, and where the rest lie in the earlier
"""

import ast
import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.source import file_hash, file_of, imported_beside, script_hash
from paperdesk.workspace import Workspace, atomic_path

if TYPE_CHECKING:
    from paperdesk.store.ledger import Ledger

Copies: TypeAlias = dict[str, str]

_DELTA = ".delta"
_LARGEST_BESIDE = 100_000_000  # bytes, of a file that code names
_SHORTEST_PIECE, _LONGEST_PIECE, _BLOCK = 256, 8192, 1 << 20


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


def is_stored_frame(original: str, copy: str) -> bool:
    """It is its own copy, and never changes."""
    return Path(original).parts[-2:] == Path(copy).parts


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
        _write(folder / name, file.read_bytes())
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


def keep_file(workspace: Workspace, file: Path, earlier: str | None = None) -> str:
    """Returns the copy's path. Of a file that has an `earlier` copy, only the news is written."""
    content = file.read_bytes()
    name = _digest(content)
    if earlier and Path(earlier).stem == name:
        return earlier
    whole, delta = f"inputs/{name}{file.suffix}", f"inputs/{name}{_DELTA}"
    if (workspace.root / delta).exists():
        return delta
    if earlier and len(content) > _LONGEST_PIECE and not (workspace.root / whole).exists():
        with suppress(PaperdeskError):  # the earlier copy is damaged
            _write(workspace.root / delta, _delta(content, earlier, _kept_pieces(workspace, earlier)))
            return delta
    _write(workspace.root / whole, content)
    return whole


def is_edited(original: str, copy: str) -> bool:
    """Whether a file now differs from its copy. OSError if it cannot be read."""
    return not is_stored_frame(original, copy) and _digest(Path(original).read_bytes()) != Path(copy).stem


def kept_file(workspace: Workspace, original: str, copy: str, folder: Path | None = None) -> Path:
    """A file with the copy's content: the original while that is the same, since a model's hash may hold
    its path. Else one of the same name, in `folder` or in the workspace's cache.
    """
    if is_stored_frame(original, copy):
        return workspace.root / copy
    file = Path(original)
    with suppress(OSError):
        if not is_edited(original, copy):
            return file
    folder = folder / _digest(original.encode()) if folder else _cache_folder(workspace, Path(copy).stem)
    _write(folder / file.name, _kept_content(workspace, copy))
    return folder / file.name


def _cache_folder(workspace: Workspace, name: str) -> Path:
    """Those that have gone unused for two days are removed, or every version would pile up whole."""
    (folder := workspace.root / "inputs" / ".cache" / name).mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    for other in folder.parent.iterdir():
        with suppress(OSError):  # another process came first
            if time.time() - other.stat().st_mtime > 2 * 86_400:
                shutil.rmtree(other)
    return folder


def _kept_content(workspace: Workspace, copy: str) -> bytes:
    if copy.endswith(_DELTA):
        return b"".join(_kept_pieces(workspace, copy))
    try:
        content = (workspace.root / copy).read_bytes()
    except FileNotFoundError:
        raise _damaged(workspace, copy) from None
    if _digest(content) != Path(copy).stem:
        raise _damaged(workspace, copy)
    return content


def _kept_pieces(workspace: Workspace, copy: str) -> list[bytes]:
    deltas, first = [], copy
    try:
        while first.endswith(_DELTA):
            header, _, news = zlib.decompress((workspace.root / first).read_bytes()).partition(b"\n")
            first, steps = json.loads(header)
            deltas.append((steps, news))
    except (FileNotFoundError, zlib.error):
        raise _damaged(workspace, first) from None
    pieces = _pieces(_kept_content(workspace, first))
    for steps, news in reversed(deltas):
        earlier, pieces = pieces, []
        for is_new, start, stop in steps:
            pieces += [news[start:stop]] if is_new else earlier[start:stop]
    if _digest(b"".join(pieces)) != Path(copy).stem:
        raise _damaged(workspace, copy)
    return pieces


def _delta(content: bytes, earlier: str, known: list[bytes]) -> bytes:
    """A step is (1, start, stop) in the new bytes, or (0, start, stop) in the earlier version's pieces."""
    place = {piece: index for index, piece in enumerate(known)}
    steps: list[list[int]] = []
    news = bytearray()
    for piece in _pieces(content):
        if steps and not steps[-1][0] and known[steps[-1][2] : steps[-1][2] + 1] == [piece]:
            steps[-1][2] += 1
        elif piece in place:
            steps.append([0, place[piece], place[piece] + 1])
        else:
            steps.append([1, len(news), len(news) + len(piece)])
            news += piece
    return zlib.compress(json.dumps([earlier, steps]).encode() + b"\n" + news)


def _pieces(content: bytes) -> list[bytes]:
    """Cut where the content says, so that rows added or removed anywhere leave the other pieces alone.

    Stored deltas count these pieces, so the rule must never change.
    """
    windows = np.ndarray(max(len(content) - 7, 0), "<u8", content, strides=(1,))
    cuts = [0]
    for block in range(0, len(windows), _BLOCK):
        mixed = windows[block : block + _BLOCK] * np.uint64(0x9E3779B97F4A7C15)
        for cut in (np.flatnonzero(mixed < 1 << 55) + block).tolist():
            if cut - cuts[-1] >= _SHORTEST_PIECE:
                cuts.append(cut)
    return [
        content[at : min(at + _LONGEST_PIECE, stop)]
        for start, stop in pairwise([*cuts, len(content)])
        for at in range(start, stop, _LONGEST_PIECE)
    ]


def _write(path: Path, content: bytes) -> None:
    if not (path.exists() and path.read_bytes() == content):
        with atomic_path(path) as scratch:
            scratch.write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _damaged(workspace: Workspace, copy: str) -> PaperdeskError:
    return PaperdeskError(f"The kept file {workspace.root / copy} is missing or damaged. Restore a backup.")
