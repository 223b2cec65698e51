"""A page as a list of tables, figures and notes, and how it becomes HTML with all its text escaped."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from paperdesk import __version__
from paperdesk.errors import InputError
from paperdesk.reports.pages.tables import Table, cells, is_numeric, label
from paperdesk.workspace import atomic_path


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


class Included(Protocol):
    """A part that brings its own template, which knows it as `part`."""

    @property
    def template(self) -> str: ...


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
    parts: list[Table | Figure | Record | Heading | Included | str] = field(default_factory=list)
    conclusion: str = ""
    path: Path | None = None  # once it is written
    _whole: dict[str, pd.DataFrame] = field(default_factory=dict)  # the tables as they were before `hide`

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
        headings: Mapping[str, str] | None = None,
        marked: str | None = None,
    ) -> None:
        """`name` names its CSV file. An index that has a name, or is not a row count, becomes columns.

        `percent` names the columns, or the rows by their first cell, whose fractions show as percentages.
        """
        counted = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
        frame = frame.reset_index(drop=counted).rename(columns=str).rename_axis(columns=None)
        self.parts.append(Table(name, title, frame, percent, note, half, links or {}, headings or {}, marked))

    def hide(self, name: str, fields: Collection[str] | None = None) -> None:
        """Keep a table, or those of its columns and measures, from people. `tables` still has it whole."""
        self._whole = self.tables
        at, table = next(
            (at, p) for at, p in enumerate(self.parts) if isinstance(p, Table) and p.name == name
        )
        if fields is None:
            del self.parts[at]
            return
        frame = table.frame.drop(columns=list(fields), errors="ignore")
        self.parts[at] = replace(
            table, frame=frame[~frame["measure"].isin(fields)] if "measure" in frame else frame
        )

    def restate_tables(self, restate: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        """Change what people see of every table. `tables` still has each as it was."""
        self._whole = self.tables
        self.parts = [
            replace(part, frame=restate(part.frame)) if isinstance(part, Table) else part
            for part in self.parts
        ]

    def figure(self, title: str, figure: Any, note: str = "", *, half: bool = False) -> None:
        """Any Plotly figure, best without a title, size or colours of its own."""
        self.parts.append(Figure(title, figure, note, half))

    def heading(self, title: str) -> None:
        self.parts.append(Heading(title))

    def note(self, text: str) -> None:
        self.parts.append(text)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        shown = {part.name: part.frame for part in self.parts if isinstance(part, Table)}
        return self._whole | {name: frame for name, frame in shown.items() if name not in self._whole}

    def write(self, path: Path) -> None:
        """One HTML file that needs no network."""
        path = page_path(path)
        html = render("file.html", document=self)
        with atomic_path(path) as scratch:
            scratch.write_text(html, "utf-8")
        self.path = path


def page_path(out: str | Path) -> Path:
    """Where a page may go. Call it before the work, so that a slip costs neither time nor a file."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"A page cannot be written to {path}. Give --out a file name that ends in .html.")
    return path


ASSETS = {
    "page.css": (__package__, "static/page.css"),
    "page.js": (__package__, "static/page.js"),
    "days.js": (__package__, "static/days.js"),
    "refresh.js": (__package__, "static/refresh.js"),
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
}


@cache
def asset(name: str) -> Markup:
    package, path = ASSETS[name]
    return Markup(files(package).joinpath(path).read_text("utf-8"))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": asset, "version": __version__}
    environment.filters |= {"cells": cells, "label": label, "chart": _chart}
    environment.filters["digest"] = lambda text: sha256(text.encode()).hexdigest()
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.tests |= {"numeric": is_numeric}
    return environment


def _chart(figure: Any) -> Markup:
    """JSON that is safe inside a script element, since Plotly writes `<` as an escape."""
    from plotly.io.json import to_json_plotly

    chart = figure.to_dict()
    chart["layout"].pop("template", None)  # page.js has the theme, once
    for trace in chart["data"]:
        # Plotly draws some HTML tags in labels, links among them.
        trace |= {key: _as_text(trace[key]) for key in ("name", "x", "y", "text") if key in trace}
    return Markup(to_json_plotly(chart))


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == "O":
        return list(map(_as_text, value))
    return escape(value, quote=False) if isinstance(value, str) else value
