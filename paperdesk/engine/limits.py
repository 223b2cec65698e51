"""The limits that a user sets. Each is a fraction of equity."""

from dataclasses import dataclass, replace
from datetime import date
from math import ceil

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.buying_power import reducing_part
from paperdesk.accounting.records import Rules
from paperdesk.arrays import NO_COLUMNS, Bools, Floats, Ints, total
from paperdesk.errors import InputError
from paperdesk.strategies.base import Targets

FILL_LIMITS = {"max_position", "max_order", "max_net", "max_gross"}  # the options that `at_fill` checks
_ROUNDING = 1 + 1e-9
_ABSURD = 10  # times equity
# An ordinary night's move may take a fill so far past a limit. One that goes further is cut to the limit.
_DRIFT, _NET_DRIFT = 1.05, 0.02  # times the limit; of equity


class LeverageError(InputError):
    """A target that is too large to be meant."""


@dataclass(frozen=True)
class Limits:
    gross: float
    net: float | None = None
    position: float | None = None
    order: float | None = None
    daily_loss: float | None = None
    drawdown: float | None = None

    def may_bind(self, targets: Targets, kept_gross: float) -> bool:
        """A quick test, for the many days on which none does."""
        if self.position or self.net is not None:
            return True
        return bool(targets.weights.dot(np.sign(targets.weights)) + kept_gross > self.gross)

    def refuse_absurd(self, targets: Targets, day: date) -> None:
        """Scaling would hide a mistake of units."""
        if (gross := total(abs(targets.weights))) > max(_ABSURD, self.gross) * _ROUNDING:
            raise LeverageError(
                f"On {day} the weights add up to {gross:,.4g} times equity. A weight is a fraction, so write "
                f"0.1 for 10%. If you mean that leverage, allow it with --max-gross {ceil(gross)}."
            )

    def applied(self, targets: Targets, kept_weights: Floats) -> tuple[Targets, dict[str, str]]:
        """Targets within the limits, and what to say by kind. A kept name that is cut gets a weight."""
        asked = np.append(targets.weights, kept_weights)
        weights, bound = asked, []
        if self.position and abs(weights).max(initial=0) > self.position * _ROUNDING:
            weights = weights.clip(-self.position, self.position)
            bound.append(f"--max-position {self.position:g}")
        if self.net is not None and abs(net := total(weights)) > self.net * _ROUNDING + 1e-12:
            heavier = weights * net > 0
            factor = 1 - (abs(net) - self.net) / abs(total(weights[heavier]))
            weights = np.where(heavier, weights * factor, weights)
            bound.append(f"--max-net {self.net:g}")
        said = {"limit": f"The targets were cut to {' and '.join(bound)}."} if bound else {}
        if (gross := total(abs(weights))) > self.gross * _ROUNDING:
            weights = weights * (self.gross / gross)
            said["scaled"] = (
                f"Targets of {gross:.1%} gross were scaled as a whole to the cap, --max-gross {self.gross:g}."
            )
        if not said:
            return targets, said
        columns = np.append(targets.columns, NO_COLUMNS if targets.keep is None else targets.keep)
        kept = (weights == asked) & (np.arange(len(asked)) >= len(targets.columns))
        limited = replace(targets, columns=columns[~kept], weights=weights[~kept], keep=columns[kept])
        return limited, said

    @property
    def binds_fills(self) -> bool:
        return bool(self.position or self.order or self.net is not None or self.gross < 1)

    def at_fill(
        self, book: Book, rules: Rules, columns: Ints, quantity: Floats, quote: Floats
    ) -> tuple[Floats, str | None]:
        """The quantities that keep within the limits at these prices, and why they differ if they do.

        The book is valued at the same prices. Only entries are cut: a reduction always goes through.
        """
        held, side = book.shares[columns], np.sign(quantity)
        reductions = reducing_part(quantity, held)
        worth = quote / book.equity  # of a share
        asked = entries = abs(quantity - reductions) * worth
        bound = []

        def cut_to(most: Floats, broken: Bools | bool, limit: str) -> Floats:
            if not (over := broken & (entries > np.maximum(most, 0))).any():
                return entries
            bound.append(limit)
            return np.where(over, np.maximum(most, 0), entries)

        if book.equity <= 0 or not entries.any():
            return quantity, None
        for name, limit, before in (
            ("position", self.position, held + reductions),
            ("order", self.order, reductions),
        ):
            if limit:
                used = abs(before) * worth
                entries = cut_to(limit - used, used + entries > limit * _DRIFT, f"--max-{name} {limit:g}")
        if self.net is not None:
            net = (book.long_value + book.short_value) / book.equity
            net += total(reductions * worth + side * entries)
            if heavier := total(entries[side * net > 0]):
                shrunk = entries * (1 - (abs(net) - self.net) / heavier)
                broken = (side * net > 0) & (abs(net) > self.net + _NET_DRIFT)
                entries = cut_to(shrunk, broken, f"--max-net {self.net:g}")
        # The book-keeper holds a margin account to its cap, but a cash account only to its cash.
        if self.gross < 1 and not book.on_margin and (added := total(entries)):
            kept = book.gross / book.equity - total(abs(reductions) * worth)
            shrunk = entries * (self.gross - kept) / added
            entries = cut_to(shrunk, kept + added > self.gross * _DRIFT, f"--max-gross {self.gross:g}")
        if not bound:
            return quantity, None
        limited = np.where(entries == asked, quantity, reductions + side * rules.round_down(entries / worth))
        return limited, f"{' and '.join(bound)} allowed no more at the fill price"
