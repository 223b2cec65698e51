"""A strategy that says what a script tells it, with any terms."""

import json

from paperdesk import KEEP, Strategy, Target


class Scripted(Strategy):
    script: str  # JSON: {row: {symbol: weight, "keep", or the fields of a Target}}

    def decide(self, view, account):
        said = json.loads(self.script).get(str(view.row))
        return said if said is None else {symbol: target(terms) for symbol, terms in said.items()}


class Limiting(Strategy):
    """Swaps sides each day. Its first limit is generous, and its second out of reach."""

    def decide(self, view, account):
        sign, close = (-1) ** view.row, view.array("close", 1)[0]
        return {
            symbol: Target(0.2 * sign, limit=round(close[n] * (1 + sign * away), 2))
            for n, (symbol, away) in enumerate(zip(view.symbols, (0.1, -0.1), strict=False))
        }


def target(terms):
    if not isinstance(terms, dict):
        return KEEP if terms == "keep" else terms
    return Target(**terms | {"weight": target(terms["weight"])})
