"""Errors that reach users as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PaperdeskError(Exception):
    """Something failed for a reason that the message explains. Commands exit 1."""


class InputError(PaperdeskError, ValueError):
    """The input is wrong. The message names the cause and the remedy. Commands exit 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the likeliest right one."""
    names = sorted(known)
    if close := get_close_matches(name, names, n=1):
        hint = f"Did you mean {close[0]!r}?"
    elif names:
        hint = f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
    else:
        hint = "There is none yet."
    return InputError(f"There is no {kind} named {name!r}. {hint}")
