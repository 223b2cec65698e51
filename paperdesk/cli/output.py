"""Results on standard output, as a table, CSV or JSON."""

import json
import sys
from collections.abc import Collection
from enum import StrEnum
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

    record = isinstance(result, pd.Series)
    frame = pd.DataFrame([result.to_dict()]) if record else result
    if form is Format.csv:
        from paperdesk.spreadsheets import to_csv

        to_csv(frame, sys.stdout)
    elif form is Format.json:
        rows = [{key: _plain(value) for key, value in row.items()} for row in frame.to_dict("records")]
        print(json.dumps(rows[0] if record else rows, indent=1 if record else None))
    elif record:
        _table(None, [[key, _cell(value, key in percent)] for key, value in result.items()], [False, True])
    else:
        shown = frame.tail(_MOST_TABLE_ROWS).to_dict("records")
        cells = [[_cell(value, key in percent) for key, value in row.items()] for row in shown]
        _table(list(frame), cells, [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])
        if len(frame) > len(shown):
            note(f"The last {len(shown)} of {len(frame):,} rows; --format csv prints all.")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _plain(value: Any) -> Any:
    import pandas as pd

    if isinstance(value, list | dict):
        return value
    if pd.isna(value) or value in (float("inf"), float("-inf")):
        return None
    return value.isoformat().removesuffix("T00:00:00") if hasattr(value, "isoformat") else value


def _cell(value: Any, percent: bool) -> str:
    value = _plain(value)
    if value is None or isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if percent:
        return f"{value:.2%}"
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    return f"{value:.4f}" if 0 < abs(value) < 0.1 else f"{value + 0.0:,.2f}"


def _table(header: list[str] | None, rows: list[list[str]], right: list[bool]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(str(header[n]) if header else ""), justify="right" if flush else "left", no_wrap=True)
        for n, flush in enumerate(right)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_header=bool(header), show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=10_000).print(table)  # never cut a figure short to fit the terminal
