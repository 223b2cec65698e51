"""Errors that reach users as one message, without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class PaperdeskError(Exception):
    """Something failed for a reason that the message explains. Commands exit 1."""


class InputError(PaperdeskError, ValueError):
    """The input is wrong. The message names the cause and the remedy. Commands exit 2."""


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def unknown_name(kind: str, name: str, known: Iterable[str], remedy: str = "", most: int = 20) -> InputError:
    """The error for a mistyped name, with the likeliest right one. `remedy` is for where none is close."""
    names = sorted(known)
    folded = {choice.casefold(): choice for choice in names}
    typed = str(name).casefold()
    close = get_close_matches(typed, folded, n=1)
    if not close and len(typed) > 2 and len(holding := [key for key in folded if typed in key]) == 1:
        close = holding  # as "lstm" for "sector-lstm"
    if close:
        hint = f"Did you mean {folded[close[0]]!r}?"
    elif names:
        hint = f"Choose from: {listed(names, most)}. {remedy}"
    else:
        hint = f"None exists yet. {remedy}"
    return InputError(f"There is no {kind} named {name!r}. {hint}".strip())
