"""The limits that a user sets. Each is a fraction of equity."""

from dataclasses import dataclass, replace
from datetime import date
from math import ceil

import numpy as np

from paperdesk.arrays import NO_COLUMNS, Floats, total
from paperdesk.errors import InputError
from paperdesk.strategies.base import Targets

_ROUNDING = 1 + 1e-9
_ABSURD = 10  # times equity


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
        return sum(map(abs, targets.weights.tolist())) + kept_gross > self.gross

    def refuse_absurd(self, targets: Targets, day: date) -> None:
        """Scaling would hide a mistake of units."""
        if (gross := total(abs(targets.weights))) > max(_ABSURD, self.gross) * _ROUNDING:
            raise InputError(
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
