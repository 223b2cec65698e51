"""A page as a list of tables, figures and notes, which studies, the tear sheet and the dashboard fill."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.workspace import atomic_path


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    frame: pd.DataFrame
    percent: Collection[str] = ()
    note: str = ""
    half: bool = False
    links: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column, an address a row


@dataclass(frozen=True)
class Figure:
    title: str
    figure: Any
    note: str = ""
    half: bool = False


@dataclass(frozen=True)
class Record:
    """Named texts, side by side."""

    title: str
    fields: Mapping[str, str]


@dataclass(frozen=True)
class Heading:
    title: str


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str = ""


@dataclass
class Document:
    """All text is plain, and is escaped when the page is written. Two `half` parts share a row."""

    title: str
    summary: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)
    parts: list[Table | Figure | Record | Heading | str] = field(default_factory=list)
    path: Path | None = None  # once it is written

    def table(
        self,
        name: str,
        title: str,
        frame: pd.DataFrame,
        percent: Collection[str] = (),
        note: str = "",
        *,
        half: bool = False,
        links: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`name` names its CSV file. An index that has a name, or is not a row count, becomes columns.

        `percent` names the columns, or the rows by their first cell, whose fractions show as percentages.
        """
        counted = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
        frame = frame.reset_index(drop=counted).rename(columns=str).rename_axis(columns=None)
        self.parts.append(Table(name, title, frame, percent, note, half, links or {}))

    def figure(self, title: str, figure: Any, note: str = "", *, half: bool = False) -> None:
        """Any Plotly figure, best without a title, size or colours of its own."""
        self.parts.append(Figure(title, figure, note, half))

    def heading(self, title: str) -> None:
        self.parts.append(Heading(title))

    def note(self, text: str) -> None:
        self.parts.append(text)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {part.name: part.frame for part in self.parts if isinstance(part, Table)}

    def write(self, path: Path) -> None:
        """One HTML file that needs no network."""
        from paperdesk.reports.pages.rendering import render

        html = render("file.html", document=self)
        with atomic_path(path) as scratch:
            scratch.write_text(html, "utf-8")
        self.path = path
