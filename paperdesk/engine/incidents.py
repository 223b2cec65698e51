"""Whatever qualifies a result, and the one table of its kinds.

To add a kind, give it a row in `KINDS` and pass an `Incident` to `Gates.note`. It then reaches the ledger,
a live account's alerts, and through `reports.caveats` every result and page.
"""

from typing import NamedTuple


class Incident(NamedTuple):
    """A gate or a limit that acted, or something else about a day that its owner should know."""

    row: int
    kind: str
    message: str
    stopped: bool = False  # whether it stopped a decision
    symbols: tuple[str, ...] = ()
    amount: float = 0.0  # the money that it concerns

    def joined(self, other: "Incident") -> "Incident":
        """A day has one of each kind. News of other symbols is added to it; any other replaces it."""
        if not self.symbols or set(self.symbols) <= set(other.symbols):
            return other
        first, second = sorted((self, other), key=lambda incident: -abs(incident.amount))
        return first._replace(
            message=f"{first.message} {second.message}",
            stopped=self.stopped or other.stopped,
            symbols=tuple(dict.fromkeys(first.symbols + second.symbols)),
            amount=self.amount + other.amount,
        )


class Kind(NamedTuple):
    """`summary` is what a result says of all such incidents in its range; None says nothing. Its fields:

    - {message}: that of the incident with the largest amount, or of the first.
    - {more}, {worst_of}: a sentence that counts the others, or that ranks this one among them.
    - {days}: as in "3 days"; {first}: the first of them.
    - {symbols}: the first few, by amount; {amount}: the sum.
    """

    summary: str | None = "{message}{more}"
    alerts: bool = True  # a live account sends it
    waits: bool = False  # if it stops the newest day's decision, a live account tries that day again
    spoils: bool = False  # the run is not the strategy as it was stated, so a sweep's trial fails
    least: float = 0.0  # quiet while the amounts' sizes sum to less than this share of the starting cash
    yearly: bool = False  # it holds for its whole year, so it is not listed among a day's incidents


_SKIPPED = "{message} No decision was made.{more}"

KINDS = {
    # Decisions that were skipped
    "coverage": Kind(_SKIPPED, waits=True),
    "forecast": Kind(_SKIPPED, waits=True, spoils=True),
    "model": Kind(waits=True, spoils=True),
    "sleeve": Kind(spoils=True),
    "revision": Kind(_SKIPPED),
    "daily_loss": Kind(),
    "missed": Kind(),
    "construction": Kind(),
    # Halts
    "drawdown": Kind(),
    "margin": Kind(),
    "reconcile": Kind(),
    # Targets and orders that were cut
    "limit": Kind(alerts=False),
    "off_target": Kind(alerts=False),
    "scaled": Kind(alerts=False),
    "scaled_at_fill": Kind(alerts=False),
    "waiting": Kind("{message}{worst_of}", alerts=False, least=0.02),
    "order_size": Kind(alerts=False),
    "terms": Kind(alerts=False),
    "unfilled": Kind("On {days} the broker did not fill every order in full, first on {first}."),
    "unpinned": Kind(None),
    # Deposits and withdrawals
    "cash_flow": Kind(None),
    "unpaid": Kind(),
    # The files that an account is fed
    "late_row": Kind(),
    "file_gone": Kind(None),
    # The data
    "unsettled": Kind(),
    "held_back": Kind("Doubtful prices were held back on {days}, of {symbols}. The first: {message}"),
    "jump": Kind(
        "{amount} of the PnL rests on large jumps in price, on {days}. The largest: {message}", least=1e-3
    ),
    "presumed": Kind(
        "Holdings whose bars stopped were closed at their last prices, {amount} in all: {symbols}.",
        least=1e-3,
    ),
    "difference": Kind(
        "Holdings that were presumed delisted later changed the PnL by {amount}: {symbols}.", least=1e-4
    ),
    "early_end": Kind(),
    "no_session": Kind(),
    "bill_rate": Kind("{message}", yearly=True),
    "set_aside": Kind(None),
    "late": Kind(None),
    "survivorship": Kind("Survivorship bias: {message}{worst_of}", alerts=False, yearly=True),
}
YEARLY = [name for name, kind in KINDS.items() if kind.yearly]
