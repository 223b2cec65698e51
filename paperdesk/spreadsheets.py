"""CSV and workbooks that a spreadsheet opens without running anything."""

import csv
import io
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from paperdesk.errors import InputError

_FORMULA_STARTS = tuple("=+-@\t\r")
_UNQUOTED = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
_ROWS_AT_ONCE = 1 << 16
_MOST_SHEET_ROWS = 1_048_575


def to_csv(frame: pd.DataFrame, target: Path | TextIO, header: bool = True) -> None:
    """Write the columns. Text that would be read as a formula gets a leading apostrophe."""
    opened = (
        target.open("w", encoding="utf-8", newline="") if isinstance(target, Path) else nullcontext(target)
    )
    with opened as file:
        quoting = csv.writer(file, lineterminator="\n")
        if header:
            quoting.writerow(_guarded(str(name)) for name in frame)
        for first in range(0, len(frame), _ROWS_AT_ONCE):
            columns = [_cells(column) for _, column in frame.iloc[first : first + _ROWS_AT_ONCE].items()]
            try:
                pyarrow.csv.write_csv(
                    pa.table(columns, list(map(str, frame))), text := io.BytesIO(), _UNQUOTED
                )
            except pa.ArrowInvalid:  # pyarrow is five times as fast, but quotes every text or none
                quoting.writerows(
                    zip(*(cells.cast(pa.string()).to_pylist() for cells in columns), strict=True)
                )
            else:
                file.write(text.getvalue().decode())


def _cells(column: pd.Series) -> pa.Array:
    """Numbers as they are, and anything else as pandas spells it."""
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)
    if column.dtype == object:  # where 1 and True differ
        codes, distinct = np.where(column.isna(), -1, range(len(column))), column
    else:
        codes, distinct = column.factorize()
    spelt = distinct.astype(str) if column.dtype.kind in "mM" else list(map(_guarded, distinct))
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(spelt, pa.string()))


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


def _guarded(value: object) -> str:
    formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    # The csv module leaves a carriage return unquoted, and what follows would start a row.
    return ("'" * formula + str(value)).replace("\r\n", "\n").replace("\r", "\n")
