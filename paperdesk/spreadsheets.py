"""CSV and workbooks that a spreadsheet opens without running anything."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from paperdesk.errors import InputError

_FORMULA_STARTS = tuple("=+-@\t\r")
_MOST_SHEET_ROWS = 1_048_575


def to_csv(frame: pd.DataFrame, target: Path | TextIO) -> None:
    """Write the columns. Text that would be read as a formula gets a leading apostrophe."""
    safe = frame.copy()
    for name in frame.select_dtypes(["object", "string", "category"]):
        safe[name] = pd.Series(list(map(_guarded, frame[name].tolist())), frame.index, object)
    safe.to_csv(target, index=False, header=[_guarded(str(name)) for name in frame], lineterminator="\n")


def to_workbook(sheets: Mapping[str, pd.DataFrame], target: Path) -> None:
    """One sheet a frame. Text is stored as text, whatever it starts with."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    for title, frame in sheets.items():
        if len(frame) > _MOST_SHEET_ROWS:
            raise InputError(f"The {len(frame):,} {title} do not fit on a sheet. Export to a folder instead.")

    def stored(sheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return value.date() if isinstance(value, pd.Timestamp) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    workbook = Workbook(write_only=True)
    for title, frame in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "A2"
        for row in [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]:
            sheet.append([stored(sheet, value) for value in row])
    workbook.save(target)


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
