"""Given weights, such as 60/40."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.settings import check_symbols, setting

_EXAMPLE = "as in SPY:0.6,AGG:0.4 or SPY:60%,AGG:40%"
_LARGEST_GROSS = 10


def _weights_by_symbol(given: Any) -> dict[str, float]:
    try:
        if isinstance(given, str):
            pairs = [part.replace("=", ":").rsplit(":", 1) for part in given.split(",") if part.strip()]
        else:
            pairs = list(dict(given).items())  # type: ignore[arg-type]
        weights = {canonical(str(symbol)): _fraction(str(weight).strip()) for symbol, weight in pairs}
    except (TypeError, ValueError):
        raise ValueError(f"Give each symbol with its weight, {_EXAMPLE}") from None
    if not weights or len(weights) < len(pairs):
        raise ValueError(f"Name each symbol once, {_EXAMPLE}")
    if sum(map(abs, weights.values())) > _LARGEST_GROSS:
        raise ValueError(f"Weights are fractions of equity, {_EXAMPLE}")
    return weights


def _fraction(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


class Fixed(Strategy):
    """Given weights, restored on a schedule once they have drifted."""

    schedule: Schedule = "monthly"
    weights: Annotated[dict[str, float], BeforeValidator(_weights_by_symbol)] = Field(description=_EXAMPLE)
    band: float = setting(0, "trade only if a weight is this far from its target, as in 0.05", ge=0, lt=1)

    def _only_symbols(self) -> tuple[str, ...]:
        return tuple(self.weights)

    def _check_data(self, market: Market) -> None:
        check_symbols(tuple(self.weights), market)

    def max_gross(self) -> float:
        return max(super().max_gross(), sum(map(abs, self.weights.values())))

    def decide(self, view: MarketView, account: Context) -> Decision:
        targets = Targets.named(view, self._tickers(view), np.array(list(self.weights.values())), None)
        if not len(targets.columns):
            return None
        drift = (account.shares + account.pending) * view.array("close", 1)[0] / account.equity
        unbought = (drift[targets.columns] == 0) & (targets.weights != 0)
        drift[targets.columns] -= targets.weights
        return targets if not self.band or unbought.any() or (abs(drift) > self.band).any() else None

    def _tickers(self, view: MarketView) -> list[str]:
        """Today's, so that a rename does not sell the holding."""
        tickers = list(self.weights)
        for place in np.flatnonzero(view.columns(tickers) < 0):
            renamed = view.symbols[view.securities == tickers[place]]
            if len(renamed) and renamed[0] not in tickers:
                tickers[place] = renamed[0]
        return tickers
