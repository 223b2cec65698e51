"""The hash by which a fit is found again."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from datetime import date
from functools import cache
from typing import Any
from uuid import uuid4

import numpy as np

from paperdesk.signals.input_files import files_named, read_at_import
from paperdesk.signals.model import Model, SavedModel, TrainingRows
from paperdesk.source import source_hash
from paperdesk.users_names import is_users

CODE = "model_code"  # among a fit's details: `code_of` the model that made it


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def model_name(model: Model) -> str:
    return getattr(model, "name", type(model).__name__)


def settings_of(model: Model) -> dict[str, Any]:
    """As JSON. An ensemble's size is left out, so that its members are the fits of single runs.

    So that earlier fits are still found, a field that was renamed gives its earlier name as "saved_as", and
    one that was added is "hashed" only "if changed".
    """
    settings = {}
    for field in fields(model):
        value, hashed = getattr(model, field.name), field.metadata.get("hashed")
        if hashed is None or (hashed == "if changed" and model._option(field.name) != field.default):
            settings[field.metadata.get("saved_as", field.name)] = value
    del settings["seeds"]
    if features := getattr(model, "_feature_set", None):
        settings["features"] = features.key
    plain: dict[str, Any] = json.loads(json.dumps(settings, default=_described))
    return plain


def fold_key(model: Model, cutoff: date, rows: TrainingRows) -> str:
    """All that decides a fit, but for its seed."""
    content = hashlib.sha256()
    for name, values in sorted(rows.arrays.items()):
        plain = values.astype(str) if values.dtype == object else values
        content.update(repr((name, plain.dtype.str, plain.shape)).encode())
        content.update(np.ravel(plain).view(np.uint8).data)
    definition = model_name(model), model.version, users_code(model), settings_of(model)
    return digest(*definition, cutoff, rows.start, rows.end, content.hexdigest())


def users_code(model: Model) -> list[str]:
    """Each of its classes that is not built in."""
    return list(map(code_identity, _users_models(model)))


def _users_models(model: Model) -> list[type]:
    return [kind for kind in type(model).__mro__ if issubclass(kind, Model) and is_users(kind)]


def files_of(model: Model) -> set[str]:
    """Those that a user's model names in a setting or class attribute, or its file read on loading."""
    kinds = _users_models(model)
    attributes = [value for kind in kinds for name, value in vars(kind).items() if name[:2] != "__"]
    loaded = (read_at_import.get(kind.__module__, ()) for kind in kinds)
    return files_named([model, attributes]).union(*loaded) if kinds else set()


def code_of(model: Model) -> str:
    return digest(model.version, users_code(model))


def edition_of(model: Model, fit: SavedModel) -> str:
    """Empty while the model is as it was when it made that fit.

    A live account keeps its fit through an edit of the model's settings, code or input file. The same weights
    may then give other forecasts, which this name keeps apart.
    """
    settings, code = settings_of(model), code_of(model)
    unchanged = digest(settings) == digest(fit.settings) and fit.details.get(CODE, code) == code
    return "" if unchanged else digest(settings, code)


def _described(value: Any) -> object:
    if isinstance(value, type) or hasattr(value, "__code__"):
        return code_identity(value) if is_users(value) else value.__qualname__
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "get_params"):  # an estimator's repr is abridged
        return [type(value), value.get_params(deep=False)]
    if hasattr(value, "shape"):  # so is a table's or a tensor's
        import joblib

        return joblib.hash(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
    return str(value)


@cache
def code_identity(code: Any) -> str:
    """A class or function, with the content of its file.

    One typed into a notebook, or made inside a function, is always new: no file says all that it does.
    """
    source = None if "<" in code.__qualname__ else source_hash(code)
    return f"{code.__qualname__}@{source or uuid4().hex}"
