"""Taking a machine's folders out of what leaves it."""

import json
import os
import re
from collections.abc import Iterable

import pandas as pd

from paperdesk.source import file_of
from paperdesk.store.copies import texts_in

_ANY_FOLDER = r"""(?<![^\s"'(\[=])/(?:[^/\s"']+/)+"""


def without_folders(table: pd.DataFrame, known: Iterable[object]) -> pd.DataFrame:
    """Each full path in the table's text is cut to its file's name."""
    pattern = folders_in(known)
    return table.map(lambda cell: pattern.sub("", cell) if isinstance(cell, str) else cell)


def folders_in(known: Iterable[object]) -> re.Pattern[str]:
    """Matches the folders of any full path.

    `known` are settings that hold paths, since a pattern cannot tell where one with a space ends.
    """
    paths = [file_of(text) or text for text in texts_in(list(known)) if os.path.isabs(text)]
    folders = {os.path.dirname(path) + os.sep for path in paths} - {os.sep * 2}
    spellings = sorted(folders | {json.dumps(folder)[1:-1] for folder in folders}, key=len, reverse=True)
    return re.compile(
        "|".join([*(rf"{re.escape(folder)}(?:[^/\s\"']+/)*" for folder in spellings), _ANY_FOLDER])
    )
