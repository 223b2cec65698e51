"""The parameters that many public functions share, described once, and added to what `help()` shows."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADING = "\n\nParameters\n----------\n"
COMMON = {
    "account": "The account's name, or an `Account`. With an `Account`, the function uses its workspace, and "
    "any results cover only its range of days.",
    "strategy": "A built-in strategy's name, 'file.py', 'file.py:Class', or a `Strategy` class or instance. "
    "You can also pass weights, as fractions of equity, in a DataFrame of dates by symbols, a long DataFrame "
    "or a Series indexed by (date, symbol). A Series named 'score' holds scores instead, which the `scores` "
    "strategy ranks.",
    "data": "A data set's name, or prices as a long or wide DataFrame.",
    "settings": "The strategy's settings, such as {'top': 5}. `list_strategies` shows which settings exist. "
    "For the `weights` and `scores` strategies, `file` can be a DataFrame, or a Series indexed by (date, "
    "symbol).",
    "start": "The first day, as a date, 'YYYY-MM-DD', 'YYYY-MM' or 'YYYY'.",
    "end": "The last day to include. A month or a year is included in full.",
    "symbol": "Return only the rows for this ticker.",
    "last": "Return only this many of the latest rows.",
    "benchmark": "A symbol, 'market' or 'equal-weight'. The default is SPY if the data set has it, and "
    "otherwise Fama and French's market.",
    "all_live": "Combine all live accounts, instead of reading one account.",
    "as_of": "Act as if this day had just closed, and hide all later data.",
    "now": "The time to treat as the present, with a time zone. The default is the machine's clock.",
    "jobs": "The number of processes to use. The default is one for each core. Results do not depend on it.",
    "home": "The workspace's folder. The default is $PAPERDESK_HOME if it is set, and otherwise your user "
    "data folder.",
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
