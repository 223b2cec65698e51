"""Results on standard output, as a table, CSV or JSON."""

import json
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

from paperdesk.progress import say

if TYPE_CHECKING:
    import pandas as pd

    from paperdesk.reports.pages.document import Document

_MOST_TABLE_ROWS = 200


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"

    @property
    def most_rows(self) -> int | None:
        return _MOST_TABLE_ROWS if self is Format.table else None


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]


def show(
    result: "pd.DataFrame | pd.Series",
    form: Format,
    percent: Collection[str] = (),
    empty: str = "There is nothing to show.",
) -> None:
    """Print a frame's columns, or a series as one record.

    A table shows the `percent` fields as such, leaves out blank columns, and says `empty` for no rows.
    """
    import pandas as pd

    from paperdesk.reports.display import cell, field_text, plain

    record = isinstance(result, pd.Series)
    if form is Format.csv:
        show_parts([pd.DataFrame([result.to_dict()]) if record else result], form)
    elif form is Format.json and record:
        print(json.dumps({key: plain(value) for key, value in result.items()}, indent=1))
    elif form is Format.json:
        show_parts([result], form)
    elif record:
        rows = [[cell(key), field_text(str(key), value, percent)] for key, value in result.items()]
        print_lines(aligned(rows, [False, True]))
    elif result.empty:
        say(empty)
    else:
        result = result.dropna(axis=1, how="all")
        shown = result.tail(form.most_rows).to_dict("records")
        rows = [[field_text(str(key), value, percent) for key, value in row.items()] for row in shown]
        right = [pd.api.types.is_numeric_dtype(kind) for kind in result.dtypes]
        print_lines(aligned([list(map(cell, result.columns)), *rows], right, header=True))
        if (count := result.attrs.get("rows", len(result))) > len(shown):
            say(f"The last {len(shown)} of {count:,} rows; --format csv prints all.")


def show_parts(parts: "Iterable[pd.DataFrame]", form: Format) -> None:
    """Print one or more frames as one, without holding them all."""
    import pandas as pd

    if form is Format.csv:
        from paperdesk.spreadsheets import to_csv

        for number, part in enumerate(parts):
            to_csv(part, sys.stdout, header=not number)
    elif form is Format.json:
        pieces = (part.iloc[first : first + 5000] for part in parts for first in range(0, len(part), 5000))
        print("[", end="")
        for number, piece in enumerate(pieces):
            print(", " * bool(number) + json.dumps(records(piece))[1:-1], end="")
        print("]")
    else:
        kept, count = None, 0
        for part in parts:
            count += len(part)
            kept = pd.concat([kept, part], ignore_index=True)
            # An early value is kept too, since only a column that is blank throughout is left out.
            firsts = [column.first_valid_index() for _, column in kept.items()]
            kept = kept[kept.index.isin(firsts) | (kept.index >= len(kept) - _MOST_TABLE_ROWS)]
        assert kept is not None
        kept.attrs["rows"] = count
        show(kept, form)


def show_summary(summary: "pd.Series", form: Format, chart: Sequence[str] = ()) -> None:
    from paperdesk.reports.display import heading, summary_sections

    if form is not Format.table:
        show(summary, form)
        return
    columns: list[list[str]] = [[], []]
    for side in (0, 1):
        sections = list(summary_sections(summary).items())[side::2]
        lines = iter(aligned([row for _, rows in sections for row in rows], [False, True]))
        for title, rows in sections:
            columns[side] += ["", title, *(f"  {next(lines)}" for _ in rows)]
    print_lines([*heading(summary), *(["", *chart] if chart else []), *side_by_side(*columns)])


def show_document(found: "Document", form: Format, page_headings: bool = False) -> None:
    """JSON is one object of tables by name. CSV is the first table, since the others are files already.

    A table's columns are headed by their names, or with `page_headings` as they are on the page.
    """
    import pandas as pd

    from paperdesk.reports.pages.tables import Table, cells, is_numeric

    for warning in found.warnings:
        say(warning)
    if form is Format.json:
        as_json = {"orient": "records", "date_format": "iso", "double_precision": 15, "default_handler": str}
        print(
            json.dumps({name: json.loads(table.to_json(**as_json)) for name, table in found.tables.items()})
        )
    elif form is Format.csv:
        show(next(iter(found.tables.values())), form)
    else:
        for part in found.parts:
            if isinstance(part, Table):
                print(f"\n{part.title}")
                headings = {name: part.heading(name) if page_headings else name for name in part.frame}
                texts = pd.DataFrame(cells(part), columns=part.frame.columns, dtype=str)
                for name in (name for name, column in part.frame.items() if is_numeric(column)):
                    texts[name] = texts[name].str.rjust(max([len(headings[name]), *texts[name].str.len()]))
                show(texts.rename(columns=headings), form)
                if part.note:
                    print(textwrap.fill(part.note, 100))
            elif isinstance(part, str):
                print(f"\n{textwrap.fill(part, 100)}")
        if found.conclusion:
            print(f"\n{textwrap.fill(found.conclusion, 100)}")


def records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    """The rows, ready for JSON."""
    columns = [_json_values(column) for _, column in frame.items()]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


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
    if header:
        most = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        lines.insert(1, ("─" * len(lines[0]))[:most])
    return lines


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
