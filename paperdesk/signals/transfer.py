"""Fits that travel: Paperdesk's own in a zip archive, and a user's weights in a safetensors file."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open

from paperdesk.arrays import Array
from paperdesk.dates import timestamp
from paperdesk.errors import InputError, listed
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import NetworkModel
from paperdesk.signals.identity import CODE, code_of, digest, model_name, settings_of
from paperdesk.signals.input_files import names_only
from paperdesk.signals.jobs import forecast_rows, score_fault
from paperdesk.signals.model import Fitted, Model, SavedModel, scores_in
from paperdesk.signals.storage import (
    UnusableModelError,
    describe,
    read_weights,
    save_ensemble,
    save_weights,
    unpack,
    verified,
)
from paperdesk.workspace import Workspace, atomic_path

MOST_BYTES = 2_000_000_000  # of a file, and of what an archive unpacks to
_INDEX = "paperdesk-models.json"
_AGAIN = "Copy or export it again."
_NO_PICKLE = (
    "Paperdesk never loads pickle, as in .pt or .pkl files: save the weights with "
    "safetensors.torch.save_file(network.state_dict(), FILE)."
)


class Fit(NamedTuple):
    """One fit in memory. A model is a list of them: one, or an ensemble's members."""

    saved: SavedModel
    content: bytes
    suffix: str

    def fitted(self) -> Fitted:
        return Fitted(unpack(self.content, self.suffix), self.saved.details)


class _Index(BaseModel):
    format: Literal[1]
    models: list[list[SavedModel]] = Field(min_length=1)


def members_of(workspace: Workspace, saved: SavedModel) -> list[Fit]:
    members = [describe(workspace, member) for member in saved.members]
    return [Fit(member, *read_weights(workspace, member)) for member in members]


def write_archive(workspace: Workspace, models: Sequence[SavedModel], path: Path) -> None:
    index = []
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for saved in models:
            members = members_of(workspace, saved)
            index.append([names_only(asdict(fit.saved)) for fit in members])
            for fit in members:
                if (name := fit.saved.checksum + fit.suffix) not in archive.namelist():
                    archive.writestr(name, fit.content)
        archive.writestr(_INDEX, json.dumps({"format": 1, "models": index}, indent=1, default=str))


def is_archive(path: Path) -> bool:
    """By its first bytes, whatever its name. A file that cannot be imported at any size is refused here."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name one from `model export`, or a safetensors file.")
    _check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_archive(path: Path) -> list[list[Fit]]:
    """Its models, each checked against its checksums. Nothing in it is run, and no name in it is a path."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
            if _INDEX not in archive.namelist():
                raise InputError(f"{path} was not written by `paperdesk model export`. {_NO_PICKLE}")
            index = json.loads(archive.read(_INDEX))
            if index["format"] > 1:
                raise InputError(f"{path} comes from a later release of Paperdesk. Upgrade this one.")
            models = _Index.model_validate(index).models
            return [_checked([_member(archive, saved) for saved in members]) for members in models]
    except InputError:
        raise
    except _Damage as error:
        raise InputError(f"{path} is damaged: {error}. {_AGAIN}") from None
    except (zipfile.BadZipFile, zlib.error, SafetensorError, *_UNREADABLE):
        raise InputError(f"{path} is damaged or cut short. {_AGAIN}") from None


# What zipfile, json and pydantic raise for bytes that have changed.
_UNREADABLE = (EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)


class _Damage(Exception):
    """What is wrong inside an archive that could be read."""


def _member(archive: zipfile.ZipFile, saved: SavedModel) -> Fit:
    suffix = ".skops" if f"{saved.checksum}.skops" in archive.namelist() else ".safetensors"
    content = archive.read(saved.checksum + suffix)
    if hashlib.sha256(content).hexdigest() != saved.checksum:
        raise _Damage(f"the weights of {saved.hash} do not match their checksum")
    if not re.fullmatch("[0-9a-f]{20}", saved.hash) or saved.members != [saved.hash]:
        raise _Damage(f"{saved.hash!r} is not the hash of a fit")
    unpack(content, suffix)
    return Fit(saved, content, suffix)


def _checked(members: list[Fit]) -> list[Fit]:
    """An ensemble is described by its first member, so no other may have learnt from later days."""
    if len({(fit.saved.cutoff, fit.saved.train_end) for fit in members}) != 1:
        raise _Damage("an ensemble's members do not share one cutoff")
    return members


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds {size / 1e9:.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB. "
            "Export fewer or smaller models at a time."
        )


def read_users_weights(path: Path, model: Model, cutoff: date, view: MarketView) -> Fit:
    """As a fit of that model. The file's metadata may give the fit's `details`, as JSON."""
    try:
        with safe_open(path, "np") as file:
            details: dict[str, Any] = {**json.loads((file.metadata() or {}).get("details", "{}"))}
        unpack(content := path.read_bytes(), ".safetensors")
    except SafetensorError as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}). {_NO_PICKLE}") from None
    except KeyError as error:
        raise InputError(f"{path} holds {error.args[0]} numbers. Save them as float32.") from None
    except (TypeError, ValueError):
        raise InputError(f'The metadata "details" of {path} must be a JSON object.') from None
    details.pop("ensemble_of", None)
    if isinstance(model, NetworkModel):
        details.setdefault("shape", list(model._features_on(view).shape[1:]))
    checksum, settings = hashlib.sha256(content).hexdigest(), settings_of(model)
    details |= {CODE: code_of(model), "imported_from": path.name}
    name = digest("imported", model_name(model), settings, details[CODE], cutoff, checksum)
    described = model_name(model), cutoff, cutoff, cutoff, 0, settings, details, checksum, timestamp()
    return Fit(SavedModel(name, *described, seconds=0.0, device="imported"), content, ".safetensors")


def check_cutoff_is_new(workspace: Workspace, fit: Fit) -> None:
    """Weights that are known to have learnt from later days cannot come back with an earlier cutoff."""
    for file in workspace.models.glob(f"*/{fit.saved.checksum[:16]}.*"):
        with suppress(UnusableModelError):
            known = describe(workspace, file.parent.name)
            if known.cutoff > fit.saved.cutoff and "imported_from" not in known.details:
                raise InputError(
                    f"These are the weights of model {known.hash}, which learnt from data up to "
                    f"{known.cutoff}, not {fit.saved.cutoff}. Use `paperdesk model use` with that hash."
                )


def store(workspace: Workspace, members: Sequence[Fit]) -> SavedModel:
    """A whole fit that is here already is never replaced, since an account may have decided with it."""
    stored = []
    for saved, content, suffix in members:
        with suppress(UnusableModelError):
            if (here := verified(workspace, saved.hash)).checksum == saved.checksum:
                stored.append(here)
                continue
            saved = replace(saved, hash=digest(saved.hash, saved.checksum))
        stored.append(save_weights(workspace, saved, content, suffix))
    return save_ensemble(workspace, stored) if stored[1:] else stored[0]


def mismatch(model: Model, members: Sequence[Fit], market: Market) -> str | None:
    """Why those fits cannot forecast for that model, if so. Each is tried on the market's last day."""
    settings, row = settings_of(model), len(market.days) - 1
    for fit in members:
        saved = fit.saved
        if saved.name != model_name(model):
            return f"it is a fit of {saved.name}, not of {model_name(model)}"
        if other := [key for key in {**settings, **saved.settings} if _differs(key, saved, settings)]:
            said = [f"{key}={saved.settings.get(key)} rather than {settings.get(key)}" for key in other]
            return f"it was made with {listed(said, 3)}"
        if saved.details.get(CODE, code_of(model)) != code_of(model):
            return "it was made by another version of the model's code, whose inputs may differ"
        tensors = _Watched(fit.fitted().tensors)
        try:
            forecast = forecast_rows(model.forecaster(Fitted(tensors, saved.details)), market, [row])[row]
        except KeyError as error:
            return f"it lacks {error}, which the model needs"
        except Exception as error:  # a user's model can raise anything
            cause = error.__cause__ or error
            reason = f"it lacks {cause}" if isinstance(cause, KeyError) else " ".join(str(cause).split())
            return f"it cannot forecast {market.date(row)}: {reason.rstrip('.')}"
        if "imported_from" in saved.details and tensors.unread:
            return f"the model has no place for {listed(sorted(tensors.unread), 3)}"
        scores = scores_in(forecast)
        if (fault := score_fault(scores, model.ties_allowed)) and (
            model.cross_sectional or not np.isfinite(scores).any()
        ):
            return f"on {market.date(row)} {fault}"
    return None


def _differs(key: str, saved: SavedModel, settings: Mapping[str, Any]) -> bool:
    """A file's folder does not count, since it is another on each machine."""
    return key != "seeds" and bool(names_only(saved.settings.get(key)) != names_only(settings.get(key)))


class _Watched(Mapping[str, Array]):
    """Notes which tensors are never read: a larger network's would otherwise be cut down in silence."""

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self._tensors, self.unread = tensors, set(tensors)

    def __getitem__(self, name: str) -> Array:
        self.unread.discard(name)
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
