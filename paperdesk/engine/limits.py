"""The limits that a user sets. Each is a fraction of equity."""

from dataclasses import dataclass, replace

import numpy as np

from paperdesk.arrays import NO_COLUMNS, Floats, total
from paperdesk.strategies.base import Targets

_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Limits:
    gross: float | None = None
    net: float | None = None
    position: float | None = None
    order: float | None = None
    daily_loss: float | None = None
    drawdown: float | None = None

    def applied(self, targets: Targets, kept_weights: Floats) -> tuple[Targets, str | None]:
        """Targets within the limits, and which ones bound. A kept name that breaks one gets a weight."""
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
        if self.gross and (gross := total(abs(weights))) > self.gross * _ROUNDING:
            weights = weights * (self.gross / gross)
            bound.append(f"--max-gross {self.gross:g}")
        if not bound:
            return targets, None
        columns = np.append(targets.columns, NO_COLUMNS if targets.keep is None else targets.keep)
        kept = (weights == asked) & (np.arange(len(asked)) >= len(targets.columns))
        limited = replace(targets, columns=columns[~kept], weights=weights[~kept], keep=columns[kept])
        return limited, f"The targets were cut to {' and '.join(bound)}."
