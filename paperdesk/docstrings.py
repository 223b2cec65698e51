"""The parameters that many public functions share, described once, and added to what `help()` shows."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADING = "\n\nParameters\n----------\n"
COMMON = {
    "account": "The account's name, or an `Account`, which brings its workspace and, for results, its days.",
    "strategy": "A built-in strategy's name, 'file.py', 'file.py:Class', or a `Strategy` class or instance. "
    "Or weights, as fractions of equity: a DataFrame of dates by symbols, a long one, or a Series by (date, "
    "symbol). A Series named 'score' is ranked instead, by the `scores` strategy.",
    "data": "A data set's name, or prices as a long or wide DataFrame.",
    "settings": "The strategy's settings, as in {'top': 5}, which `list_strategies` lists. The `file` of "
    "`weights` and `scores` may be a DataFrame, or a Series by (date, symbol).",
    "start": "The first day: a date, 'YYYY-MM-DD', 'YYYY-MM' or 'YYYY'.",
    "end": "The last day, month or year, included.",
    "symbol": "Only this ticker.",
    "last": "Only so many rows, the latest.",
    "benchmark": "A symbol, 'market' or 'equal-weight'. By default SPY, else the market.",
    "all_live": "Take all live accounts together, instead of one account.",
    "as_of": "Run on history, hiding everything after this day's close.",
    "now": "The present moment, with a time zone. By default the clock's.",
    "jobs": "Processes to use; by default one a core. Results do not depend on it.",
    "home": "The workspace's folder. By default $PAPERDESK_HOME, else the user's data folder.",
}


def documented(function: Function, more: Mapping[str, str] | None = None) -> Function:
    """Complete a NumPy-style docstring with the common parameters, and `more`, that it does not describe."""
    summary, _, rest = (inspect.getdoc(function) or "").partition(_HEADING)
    written, gap, later_sections = rest.partition("\n\n")
    entries = {
        name: f"{name}\n{textwrap.indent(textwrap.fill(text, 96), '    ')}"
        for name, text in (COMMON | dict(more or {})).items()
    }
    for entry, names in re.findall(r"^((\S[^:\n]*).*(?:\n .*)*)", written, re.M):
        entries |= dict.fromkeys(re.findall(r"\w+", names), entry)
    in_order = dict.fromkeys(
        entries[name] for name in inspect.signature(function).parameters if name in entries
    )
    function.__doc__ = summary + _HEADING + "\n".join(in_order) + gap + later_sections
    return function
