"""CSV that a spreadsheet opens without running anything."""

from pathlib import Path
from typing import TextIO

import pandas as pd

_FORMULA = r"^([=+\-@\t\r])"


def to_csv(frame: pd.DataFrame, target: Path | TextIO) -> None:
    """Write the columns. Text that would be read as a formula gets a leading apostrophe."""
    safe = frame.copy()
    for name in frame.select_dtypes(["object", "string", "category"]):
        safe[name] = frame[name].astype(object).replace(_FORMULA, r"'\1", regex=True)
    header = pd.Index(map(str, frame.columns)).str.replace(_FORMULA, r"'\1", regex=True)
    safe.to_csv(target, index=False, header=list(header), lineterminator="\n")
