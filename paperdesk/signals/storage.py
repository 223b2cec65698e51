"""Models on disk: each fit's weights and JSON description, and its forecasts in Parquet by data version."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from os.path import getmtime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import numpy as safetensors

from paperdesk.arrays import Array, Floats, read_only
from paperdesk.errors import InputError, PaperdeskError, listed
from paperdesk.market.market import SCREENED, Market
from paperdesk.signals.identity import digest
from paperdesk.signals.model import SKOPS, Fitted, SavedModel
from paperdesk.workspace import Workspace, atomic_path

_DATES = ("cutoff", "train_start", "train_end")


class UnusableModelError(PaperdeskError):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"Model {folder.name} is {reason}. Restore {folder} from a backup.")


def save_fit(workspace: Workspace, saved: SavedModel, fitted: Fitted) -> SavedModel:
    if SKOPS in fitted.tensors:
        content, suffix = fitted.tensors[SKOPS].tobytes(), ".skops"
    else:
        tensors = {name: np.asarray(values, order="C") for name, values in fitted.tensors.items()}
        content, suffix = safetensors.save(tensors), ".safetensors"
    return save_weights(workspace, saved, content, suffix)


def save_weights(workspace: Workspace, saved: SavedModel, content: bytes, suffix: str) -> SavedModel:
    """The description is written last, so a fit exists whole or not at all."""
    checksum = hashlib.sha256(content).hexdigest()
    # Named by content, so that two processes that fit the same model cannot mix their files.
    with atomic_path(workspace.models / saved.hash / f"{checksum[:16]}{suffix}") as scratch:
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


def find_fit(workspace: Workspace, prefix: str, kind: str = "model") -> SavedModel:
    """The one whose hash starts so."""
    typed = prefix.strip().lower()
    hashes = (file.parent.name for file in workspace.models.glob("*/model.json"))
    found = sorted(name for name in hashes if typed and name.startswith(typed))
    if not found:
        raise InputError(f"There is no {kind} {prefix!r}. `paperdesk models` lists the hashes.")
    if found[1:]:
        raise InputError(f"{prefix!r} starts several models' hashes: {listed(found)}. Give more of it.")
    return describe(workspace, found[0])


def verified(workspace: Workspace, model_hash: str) -> SavedModel:
    """The description, once the weights of every member have matched their checksums."""
    saved = describe(workspace, model_hash)
    for member in saved.members:
        read_weights(workspace, describe(workspace, member))
    return saved


def load_fit(workspace: Workspace, saved: SavedModel) -> Fitted:
    """Of one fit; an ensemble has only its members'."""
    return Fitted(unpack(*read_weights(workspace, saved)), saved.details)


def unpack(content: bytes, suffix: str) -> Mapping[str, Array]:
    return {SKOPS: np.frombuffer(content, np.uint8)} if suffix == ".skops" else safetensors.load(content)


def read_weights(workspace: Workspace, saved: SavedModel) -> tuple[bytes, str]:
    """The file's content and suffix."""
    folder = workspace.models / saved.hash
    file = next(folder.glob(f"{saved.checksum[:16]}.*"), None)
    if file is None:
        raise UnusableModelError(folder, "missing its weights")
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != saved.checksum:
        raise UnusableModelError(folder, "damaged: its weights do not match their checksum")
    return content, file.suffix


def read_forecasts(
    workspace: Workspace,
    saved: SavedModel,
    market: Market,
    fingerprint: str | None = None,
    edition: str | None = None,
) -> dict[int, Floats]:
    """By row of the market. `fingerprint` names another version of its data, on which they were made.

    Without an `edition`, a day has the unedited model's forecast, else the latest edition's.
    """
    found = {}
    data = fingerprint or market.source.fingerprint
    if edition is not None:
        names = [data + market.fingerprint.removeprefix(market.source.fingerprint)]
    else:  # an account may have begun before its data had a doubtful bar
        names = [data] if market.trust_bars else [data, data + SCREENED]
    for table in (table for name in names for table in _tables(_folder(workspace, saved, name), edition)):
        days = table["date"].cast(pa.int32()).to_numpy()
        securities = table["security"].combine_chunks()
        # Under `until`, a security that lists later has no column, and its days have no row.
        known = np.array(
            [market.column_of.get(security, -1) for security in securities.dictionary.to_pylist()]
        )
        columns = known[securities.indices.to_numpy()]
        values = np.column_stack([output.to_numpy() for output in table.columns[2:]])
        starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        for start, stop in zip(starts, [*starts[1:], len(days)], strict=True):
            row = int(market.dates.searchsorted(np.datetime64(int(days[start]), "D")))
            if row < len(market.days) and market.days[row] == days[start]:
                forecast = np.full((market.listed[row] + 1, values.shape[1]), np.nan)
                # The spare last entry takes what this market lacks, or lists later.
                forecast[np.minimum(columns[start:stop], market.listed[row])] = values[start:stop]
                found[row] = read_only(forecast[:-1, 0] if values.shape[1] == 1 else forecast[:-1])
    return found


def stored_days(workspace: Workspace, saved: SavedModel, market: Market, edition: str) -> set[int]:
    """As days since 1970. Only the dates are read."""
    tables = _tables(_folder(workspace, saved, market.fingerprint), edition, ["date"])
    return {day for table in tables for day in table["date"].cast(pa.int32()).unique().to_pylist()}


def write_forecasts(
    workspace: Workspace, saved: SavedModel, market: Market, forecasts: Mapping[int, Floats], edition: str
) -> None:
    rows = sorted(forecasts)
    days = [forecasts[row].reshape(len(forecasts[row]), -1) for row in rows]
    given = [np.flatnonzero(~np.isnan(day).all(1)) for day in days]
    # A day without a score keeps one empty row, to show that it is done.
    columns = [scored if len(scored) else np.zeros(1, np.intp) for scored in given]
    values = np.concatenate([day[scored] for day, scored in zip(days, columns, strict=True)])
    table = pa.table(
        {
            "date": np.repeat(market.dates[rows], [len(scored) for scored in columns]),
            "security": pa.array(market.securities, pa.string()).take(np.concatenate(columns)),
            "score": values[:, 0],
        }
        | {f"output_{n}": values[:, n] for n in range(1, values.shape[1])}
    )
    name = f"{digest([market.days[row] for row in rows])}.parquet"
    with atomic_path(_folder(workspace, saved, market.fingerprint) / edition / name) as scratch:
        pq.write_table(table, scratch, use_dictionary=["date", "security"], write_page_checksum=True)


def _tables(folder: Path, edition: str | None, columns: list[str] | None = None) -> Iterator[pa.Table]:
    edited = sorted(folder.glob("*/*.parquet"), key=getmtime) if edition is None else []
    wanted = sorted((folder / (edition or "")).glob("*.parquet"), key=getmtime)
    for file in edited + wanted:  # the latest counts
        try:
            with pq.ParquetFile(
                file, read_dictionary=["security"], page_checksum_verification=True
            ) as parquet:
                yield parquet.read(columns)
        except (OSError, pa.ArrowInvalid):
            continue  # a damaged file's days are forecast again


def _folder(workspace: Workspace, saved: SavedModel, fingerprint: str) -> Path:
    # With the checksum, since a fit that was lost and made again on another device has other weights.
    return workspace.forecasts / saved.hash / f"{fingerprint}-{saved.checksum[:8]}"
