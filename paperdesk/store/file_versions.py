"""Each version of a file that an account was fed, under the hash of its content.

inputs/HASH.csv    a whole file
inputs/HASH.delta  a later version of one: the pieces that are new, and where the rest lie in the earlier
"""

import hashlib
import json
import os
import shutil
import time
import zlib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from paperdesk.errors import PaperdeskError
from paperdesk.workspace import Workspace, atomic_path

_DELTA = ".delta"
_SHORTEST_PIECE, _LONGEST_PIECE, _BLOCK = 256, 8192, 1 << 20


def is_stored_frame(original: str, copy: str) -> bool:
    """It is its own copy, and never changes."""
    return Path(original).parts[-2:] == Path(copy).parts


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
            write_if_changed(
                workspace.root / delta, _delta(content, earlier, _kept_pieces(workspace, earlier))
            )
            return delta
    write_if_changed(workspace.root / whole, content)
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
    write_if_changed(folder / file.name, _kept_content(workspace, copy))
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


def write_if_changed(path: Path, content: bytes) -> None:
    if not (path.exists() and path.read_bytes() == content):
        with atomic_path(path) as scratch:
            scratch.write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _damaged(workspace: Workspace, copy: str) -> PaperdeskError:
    return PaperdeskError(f"The kept file {workspace.root / copy} is missing or damaged. Restore a backup.")
