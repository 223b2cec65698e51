"""Templates, with everything escaped unless it is the package's own script or style."""

from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from paperdesk import __version__
from paperdesk.reports.pages.cells import cells, is_numeric, label

ASSETS = {
    "page.css": (__package__, "static/page.css"),
    "page.js": (__package__, "static/page.js"),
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
    environment.filters |= {
        "cells": cells,
        "label": label,
        "chart": _chart,
        "digest": lambda text: sha256(text.encode()).hexdigest(),
        "kind": lambda part: type(part).__name__,
    }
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
