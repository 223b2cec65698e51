"""Numbers in any ordinary spelling. The decimal mark is proved by the file or asked for."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Floats
from paperdesk.data.files.cells import MISSING, BadCell

_CURRENCY = r"(?:us|[acr]|hk)?\$|[€£¥₹]|usd|eur|gbp|chf|jpy|cad|aud"
_SPACING = r"[\s\x{a0}\x{2009}\x{202f}'\x{2019}]"
# A suffix becomes an exponent, so that 5% is exactly the float that 0.05 is.
_REWRITES = (
    (rf"{_CURRENCY}|{_SPACING}|^=|\"", ""),
    (r"[\x{2212}\x{2013}]([\d.,])", r"-\1"),
    (r"^\((.+)\)$|^([\d.,]+%?)-$", r"-\1\2"),
    (r"(\d)%$", r"\1e-2"),
    (r"(\d)k$", r"\1e3"),
    (r"(\d)m$", r"\1e6"),
    (r"(\d)(?:bn?|md)$", r"\1e9"),
    (r"^\+", ""),
)
_RATIO = r"^(?P<new>\d+(?:\.\d+)?)(?::|/|-?for-?)(?P<old>\d+(?:\.\d+)?)$"
_MISSING = pa.array(sorted(MISSING))
_OTHER_MARK = {".": ",", ",": "."}


def plain_numbers(column: pa.ChunkedArray) -> Floats | None:
    """The column as floats if it is numeric, or spelled as programs spell numbers."""
    try:
        return _floats(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def has_a_number(column: pa.ChunkedArray) -> bool:
    if (plain := plain_numbers(column)) is not None:
        return not np.isnan(plain).all()
    cells = cleaned(column)
    return any(_any(pc.match_substring_regex(cells, _pattern(mark))) for mark in ".,")


def cleaned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without currency, spacing or suffixes; null where they are blank."""
    cells = pc.ascii_lower(column.cast(pa.string()))
    if _any(pc.match_substring_regex(cells, r"[^\d.,-]|.-$")):
        for pattern, replacement in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.if_else(pc.is_in(cells, _MISSING), None, cells)


def proved_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """The decimal mark that most cells can only be read with."""
    proofs = dict.fromkeys(_OTHER_MARK, 0)
    for cells in columns:
        point, comma = (pc.match_substring_regex(cells, _pattern(mark)) for mark in ".,")
        proofs["."] += pc.sum(pc.and_not(point, comma)).as_py() or 0
        proofs[","] += pc.sum(pc.and_not(comma, point)).as_py() or 0
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def parse_numbers(cells: pa.ChunkedArray, mark: str | None, *, ratios: bool = False) -> Floats:
    """Cleaned cells as floats. With `ratios`, 4:1 and 4-for-1 are 4."""
    quotients = None
    if ratios:
        parts = pc.extract_regex(cells, _RATIO)
        with np.errstate(all="ignore"):
            quotients = _floats(pc.struct_field(parts, "new")) / _floats(pc.struct_field(parts, "old"))
        cells = pc.if_else(pc.is_valid(parts), None, cells)
    _refuse(
        pc.invert(pc.match_substring_regex(cells, _pattern(mark or "."))),
        f"is not a number{' with a decimal comma' if mark == ',' else ''}. Correct it, or leave it blank.",
    )
    if mark is None:
        _refuse(
            pc.match_substring_regex(cells, "[.,]"),
            "is ambiguous: its mark could be a decimal mark or part thousands. Name the decimal mark with "
            "--decimal . or --decimal , or write numbers as 1234.5.",
        )
    else:
        cells = pc.replace_substring(pc.replace_substring(cells, _OTHER_MARK[mark], ""), ",", ".")
    numbers = _floats(cells)
    return numbers if quotients is None else np.where(np.isnan(quotients), numbers, quotients)


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"^-?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?$"


def _floats(column: pa.ChunkedArray) -> Floats:
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        column = column.cast(pa.float64())
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    if len(chunks) == 1:
        return np.asarray(chunks[0], np.float64)
    return np.concatenate([np.empty(0), *chunks], dtype=np.float64)


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def _refuse(flags: pa.ChunkedArray, complaint: str) -> None:
    if _any(flags):
        raise BadCell(pc.index(flags, True).as_py(), complaint)
