"""Fits on disk: a folder for each, with its weights and a JSON description."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from paperdesk.errors import PaperdeskError
from paperdesk.signals.identity import digest
from paperdesk.signals.model import SKOPS, Fitted, SavedModel
from paperdesk.workspace import Workspace, atomic_path

_DATES = ("cutoff", "train_start", "train_end")


class UnusableModelError(PaperdeskError):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"Model {folder.name} is {reason}. Restore {folder} from a backup.")


def save_fit(workspace: Workspace, saved: SavedModel, fitted: Fitted) -> SavedModel:
    """The description is written last, so a fit exists whole or not at all."""
    if SKOPS in fitted.tensors:
        content, suffix = fitted.tensors[SKOPS].tobytes(), "skops"
    else:
        tensors = {name: np.asarray(values, order="C") for name, values in fitted.tensors.items()}
        content, suffix = safetensors.save(tensors), "safetensors"
    checksum = hashlib.sha256(content).hexdigest()
    # Named by content, so that two processes that fit the same model cannot mix their files.
    with atomic_path(workspace.models / saved.hash / f"{checksum[:16]}.{suffix}") as scratch:
        scratch.write_bytes(content)
    return _save_description(workspace, replace(saved, checksum=checksum))


def save_ensemble(workspace: Workspace, members: Sequence[SavedModel]) -> SavedModel:
    """A description that points to its members, whose weights stay where they are."""
    hashes = [member.hash for member in members]
    ensemble = replace(
        members[0],
        hash=digest(hashes),
        settings={**members[0].settings, "seeds": len(members)},
        details={**members[0].details, "ensemble_of": hashes},
        checksum=joint_checksum(members),
        trained_at=max(member.trained_at for member in members),
        seconds=sum(member.seconds for member in members),
    )
    with suppress(UnusableModelError):
        if describe(workspace, ensemble.hash) == ensemble:
            return ensemble
    return _save_description(workspace, ensemble)


def joint_checksum(members: Sequence[SavedModel]) -> str:
    return members[0].checksum if len(members) == 1 else digest([member.checksum for member in members])


def _save_description(workspace: Workspace, saved: SavedModel) -> SavedModel:
    with atomic_path(workspace.models / saved.hash / "model.json") as scratch:
        scratch.write_text(json.dumps(asdict(saved), indent=1, default=str), encoding="utf-8")
    return describe(workspace, saved.hash)


def describe(workspace: Workspace, model_hash: str) -> SavedModel:
    """The description alone: the weights are not read."""
    folder = workspace.models / model_hash
    try:
        fields = json.loads((folder / "model.json").read_bytes())
        return SavedModel(**fields | {name: date.fromisoformat(fields[name]) for name in _DATES})
    except FileNotFoundError:
        raise UnusableModelError(folder, "missing") from None
    except (ValueError, KeyError, TypeError):
        raise UnusableModelError(folder, "damaged: its description cannot be read") from None


def verified(workspace: Workspace, model_hash: str) -> SavedModel:
    """The description, once the weights of every member have matched their checksums."""
    saved = describe(workspace, model_hash)
    for member in saved.members:
        _weights(workspace, describe(workspace, member))
    return saved


def load_fit(workspace: Workspace, saved: SavedModel) -> Fitted:
    """Of one fit; an ensemble has only its members'."""
    content, suffix = _weights(workspace, saved)
    tensors = {SKOPS: np.frombuffer(content, np.uint8)} if suffix == ".skops" else safetensors.load(content)
    return Fitted(tensors, saved.details)


def _weights(workspace: Workspace, saved: SavedModel) -> tuple[bytes, str]:
    folder = workspace.models / saved.hash
    file = next(folder.glob(f"{saved.checksum[:16]}.*"), None)
    if file is None:
        raise UnusableModelError(folder, "missing its weights")
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != saved.checksum:
        raise UnusableModelError(folder, "damaged: its weights do not match their checksum")
    return content, file.suffix
