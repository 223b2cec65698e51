"""Results on standard output, as a table, CSV or JSON."""

import json
import sys
from collections.abc import Collection, Iterable
from enum import StrEnum
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

_MOST_TABLE_ROWS = 200


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]


def show(result: "pd.DataFrame | pd.Series", form: Format, percent: Collection[str] = ()) -> None:
    """Print a frame's columns, or a series as one record. A table shows the `percent` fields as such."""
    import pandas as pd

    from paperdesk.reports.display import cell, field_text, plain

    record = isinstance(result, pd.Series)
    if form is Format.csv:
        from paperdesk.spreadsheets import to_csv

        to_csv(pd.DataFrame([result.to_dict()]) if record else result, sys.stdout)
    elif form is Format.json and record:
        print(json.dumps({key: plain(value) for key, value in result.items()}, indent=1))
    elif form is Format.json:
        print(json.dumps(records(result)))
    elif record:
        rows = [[cell(key), field_text(str(key), value, percent)] for key, value in result.items()]
        print_lines(aligned(rows, [False, True]))
    else:
        shown = result.tail(_MOST_TABLE_ROWS).to_dict("records")
        rows = [[field_text(str(key), value, percent) for key, value in row.items()] for row in shown]
        right = [pd.api.types.is_numeric_dtype(kind) for kind in result.dtypes]
        print_lines(aligned([list(map(cell, result.columns)), *rows], right, header=True))
        if len(result) > len(shown):
            note(f"The last {len(shown)} of {len(result):,} rows; --format csv prints all.")


def records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    """The rows, ready for JSON."""
    columns = [_json_values(column) for _, column in frame.items()]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    text, encoding = "\n".join(line.rstrip() for line in lines), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def aligned(rows: list[list[str]], right: list[bool], header: bool = False) -> list[str]:
    """Lines of one length. A figure is never cut short to fit the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "   ".join(
            text.rjust(width) if flush else text.ljust(width)
            for text, width, flush in zip(row, widths, right, strict=True)
        )
        for row in rows
    ]
    return [lines[0], "─" * len(lines[0]), *lines[1:]] if header else lines


def side_by_side(left: list[str], right: list[str]) -> list[str]:
    width = max(map(len, left))
    return [f"{one:{width}}     {other}" for one, other in zip_longest(left, right, fillvalue="")]


def _json_values(column: "pd.Series") -> list[Any]:
    import numpy as np

    from paperdesk.reports.display import plain

    if column.dtype == object:
        return list(map(plain, column))
    if column.dtype == float:
        return list(np.where(np.isfinite(column), column.to_numpy(object), None))
    codes, distinct = column.factorize(use_na_sentinel=False)  # a million fills have a few thousand dates
    values = list(map(plain, distinct))
    return [values[code] for code in codes.tolist()]
