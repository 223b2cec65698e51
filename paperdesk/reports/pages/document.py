"""A page as a list of tables, figures and notes, which studies and the tear sheet fill."""

from collections.abc import Collection
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.workspace import atomic_path


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    frame: pd.DataFrame
    percent: Collection[str]
    note: str


@dataclass(frozen=True)
class Figure:
    title: str
    figure: Any
    note: str


@dataclass
class Document:
    """All text is plain, and is escaped when the page is written."""

    title: str
    summary: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    parts: list[Table | Figure | str] = field(default_factory=list)

    def table(
        self, name: str, title: str, frame: pd.DataFrame, percent: Collection[str] = (), note: str = ""
    ) -> None:
        """`name` names its CSV file. An index that has a name, or is not a row count, becomes columns.

        `percent` names the columns, or the rows by their first cell, whose fractions show as percentages.
        """
        counted = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
        frame = frame.reset_index(drop=counted).rename(columns=str).rename_axis(columns=None)
        self.parts.append(Table(name, title, frame, percent, note))

    def figure(self, title: str, figure: Any, note: str = "") -> None:
        """Any Plotly figure, best without a title, size or colours of its own."""
        self.parts.append(Figure(title, figure, note))

    def note(self, text: str) -> None:
        self.parts.append(text)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {part.name: part.frame for part in self.parts if isinstance(part, Table)}

    def write(self, path: Path) -> None:
        """One HTML file that needs no network."""
        from plotly.offline import get_plotlyjs

        html = [f"<meta charset=utf-8><script>{get_plotlyjs()}</script><h1>{escape(self.title)}</h1>"]
        for part in [*self.warnings, *self.parts]:
            if isinstance(part, str):
                html.append(f"<p>{escape(part)}</p>")
            else:
                body = (
                    part.frame.to_html()
                    if isinstance(part, Table)
                    else part.figure.to_html(include_plotlyjs=False, full_html=False)
                )
                html.append(f"<h2>{escape(part.title)}</h2>{body}<p>{escape(part.note)}</p>")
        with atomic_path(path) as scratch:
            scratch.write_text("".join(html), "utf-8")
