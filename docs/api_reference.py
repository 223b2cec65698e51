"""Writes docs/api.md from the docstrings of everything public. Run it as `make docs`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

import paperdesk
from paperdesk.docstrings import COMMON
from paperdesk.engine.options import OPTIONS

PAGE = Path(__file__).with_name("api.md")
# A name goes into the first section that lists the start of its full name, as in `api.live.run`.
SECTIONS = {
    "Data": ("data", "demo", "api.housekeeping.delete_data"),
    "Backtests and results": ("api.backtests", "api.results", "reports"),
    "Research": ("api.research", "api.risk", "api.signals", "research", "signals.workers"),
    "Paper trading": ("api",),
    "Strategies": ("strategies", "market", "accounting"),
    "Features": ("signals.features",),
    "Models": ("signals",),
    "Brokers": ("brokers",),
    "Errors": ("errors",),
}
INTRODUCTION = """# Python API reference

This page is made from the docstrings by `make docs`, and `help()` shows the same text with the types.
Everything is imported from `paperdesk`, except the names under [Features](#features), which come from
`paperdesk.features`. The parameters that many functions share are described once, under
[Common parameters](#common-parameters) and [Account options](#account-options).
"""
_FEWEST_OPTIONS = 10  # a function with fewer account options lists them itself


def page() -> str:
    public = [(name, getattr(paperdesk, name)) for name in paperdesk.__all__]
    public += [(name, getattr(paperdesk.features, name)) for name in paperdesk.features.__all__]
    sections = {title: [] for title in SECTIONS}
    for name, member in sorted(public, key=lambda item: (inspect.isclass(item[1]), item[0])):
        if inspect.isclass(member) or inspect.isfunction(member):
            full_name = f"{member.__module__.removeprefix('paperdesk.')}.{name}"
            title = next(title for title, starts in SECTIONS.items() if full_name.startswith(starts))
            sections[title].append((name, member))
    parts = [INTRODUCTION, _table(["Subject", "Names"], map(_contents, sections.items()))]
    for title, members in sections.items():
        parts += [f"## {title}", *(part for name, member in members for part in _entry(name, member))]
    parts += ["## Common parameters", _parameter_table(COMMON.items())]
    parts += ["## Account options", "On the command line, `max_order` is `--max-order`, and so on."]
    parts.append(_parameter_table((name, option.description) for name, option in OPTIONS.items()))
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def _contents(section: tuple[str, list]) -> list[str]:
    title, members = section
    return [title, ", ".join(_link(name) for name, _ in members)]


def _heading(name: str) -> str:
    """`Account` and `account` must not share an anchor."""
    return f"class {name}" if name[0].isupper() else name


def _link(name: str) -> str:
    return f"[`{name}`](#{_heading(name).lower().replace(' ', '-')})"


def _entry(name: str, member: object) -> Iterator[str]:
    yield f"### {_heading(name)}"
    shared = set(COMMON.values())
    if inspect.isfunction(member):
        options = OPTIONS.keys() & inspect.signature(member).parameters.keys()
        folded = options if len(options) >= _FEWEST_OPTIONS else set()
        yield f"`{name}{_signature(member, folded)}`"
        shared |= {OPTIONS[option].description for option in folded}
        shared |= {OPTIONS[option].description.partition(" Default: ")[0] for option in folded}
    elif bases := [base.__name__ for base in member.__bases__ if base.__name__ in paperdesk.__all__]:
        yield f"A subclass of {' and '.join(map(_link, bases))}."
    yield from _docstring(inspect.getdoc(member) or "", shared)
    if inspect.isclass(member):
        yield _table(["Member", "Meaning"], _members(member))


def _signature(function: object, folded: set[str] = frozenset()) -> str:
    signature = inspect.signature(function)
    kept = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in {"self", "cls", *folded}
    ]
    text = str(inspect.Signature(kept))
    return f"{text[:-1]}, account options...)" if folded else text


def _docstring(text: str, shared: set[str]) -> Iterator[str]:
    """A NumPy-style docstring, a paragraph at a time."""
    for paragraph in text.split("\n\n"):
        heading, body = re.fullmatch(r"(?:(\w+)\n-+\n)?(.*)", paragraph, re.S).groups()
        if body.startswith((">>>", "...")):
            yield f"```pycon\n{body}\n```"
        elif heading in ("Parameters", "Attributes"):
            entries = re.findall(r"^(\S.*)((?:\n .*)*)", body, re.M)
            described = [(names, " ".join(words.split())) for names, words in entries]
            yield _parameter_table([entry for entry in described if entry[1] not in shared], heading[:-1])
        else:
            yield body


def _members(kind: type) -> Iterator[list[str]]:
    """Those that have a docstring. The rest are not for users."""
    for name, member in list(vars(kind).items()):
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        called = isinstance(member, FunctionType | classmethod | staticmethod)
        if not name.startswith("_") and (function or called) and (text := (function or member).__doc__):
            prose = [
                part for part in inspect.cleandoc(text).split("\n\n") if not re.match(r">>>|\w+\n--", part)
            ]
            signature = _signature(getattr(kind, name)) if called else ""
            yield [f"`{name}{signature}`", " ".join(" ".join(prose).split())]


def _parameter_table(entries: Iterator[tuple[str, str]], heading: str = "Parameter") -> str:
    return _table([heading, "Meaning"], ([f"`{names}`", words] for names, words in entries))


def _table(header: list[str], rows: Iterator[list[str]]) -> str:
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
