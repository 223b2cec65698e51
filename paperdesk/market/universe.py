"""Universes by rule: each month's members are those that led the month before."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Bools, Days, Floats
from paperdesk.errors import InputError
from paperdesk.market.calendar import period_numbers

TRADED = "dollar_volume"


class Rule(NamedTuple):
    top: int
    by: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        if not (found := re.fullmatch(r"top[ :-]*([1-9]\d{0,5})(?: +by +(\w+))?", text.strip().lower())):
            raise InputError(
                f"--universe cannot be {text!r}. Write 'top 500' for last month's most traded, "
                "'top 500 by market_cap' to rank by a field, or 'all'."
            )
        return cls(int(found[1]), found[2] or TRADED)

    def narrow(self, members: Bools, dates: Days, read: Callable[[int, int], Floats]) -> None:
        """In place. `read` gives a range of rows of the field. Ties go to the earlier listing."""
        starts = [0, *(np.flatnonzero(np.diff(period_numbers(dates, "monthly"))) + 1).tolist(), len(dates)]
        chosen = np.zeros(members.shape[1], bool)  # the first month has none before it
        for first, stop in pairwise(starts):
            if self.by == TRADED:
                sizes = np.nansum(read(first, stop), axis=0)
                sizes[sizes <= 0] = np.nan
            else:
                sizes = read(stop - 1, stop)[0]
            ranked = np.flatnonzero(members[stop - 1] & ~np.isnan(sizes))
            members[first:stop] &= chosen
            chosen = np.zeros_like(chosen)
            chosen[ranked[np.argsort(-sizes[ranked], kind="stable")[: self.top]]] = True
