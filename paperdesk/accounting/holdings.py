"""What each holding cost and when it was opened. It is worked out only when something asks."""

import numpy as np

from paperdesk.accounting.records import Booking, Fills, Holdings, Move, Opening, Rescaling
from paperdesk.arrays import Floats, Ints


class HoldingLog:
    """Append each change of a holding to `moves`. An account that never asks pays for nothing else."""

    def __init__(self, width: int, opening: Opening) -> None:
        self.moves: list[Move] = list(opening.moves)
        self._known = opening.holdings or Holdings.blank(width)

    def current(self) -> Holdings:
        """The log's own arrays. Their entries mean something only for what is held."""
        for move in self.moves:
            if isinstance(move, Fills):
                self._trade(move.row, move.columns, move.quantity, move.quote, move.position)
            elif isinstance(move, Rescaling):
                self._rescale(move)
            else:
                self._book(move)
        self.moves.clear()
        return self._known

    def _trade(self, row: int, columns: Ints, quantity: Floats, price: Floats, position: Floats) -> None:
        known, before = self._known, position - quantity
        goes_on = before * position > 0
        # The part of the position that was there before. A sale leaves the average as it is.
        old = np.minimum(np.divide(before, position, out=np.zeros(len(before)), where=goes_on), 1.0)
        known.average_cost[columns] = old * known.average_cost[columns] + (1 - old) * price
        known.paid_out[columns] *= old
        opened = columns[~goes_on]
        known.entry_rows[opened], known.best_close[opened] = row, np.nan

    def _rescale(self, move: Rescaling) -> None:
        known = self._known
        for prices in (known.average_cost, known.paid_out, known.best_close):
            prices[move.column] /= move.ratio

    def _book(self, entry: Booking) -> None:
        """Of a dividend or a spin-off's value. Shares that are received come as fills."""
        per_share = entry.cash / entry.position
        self._known.paid_out[entry.column] += per_share
        self._known.best_close[entry.column] -= per_share


def move_of(entry: Booking, position: float) -> Move | None:
    """What a booking that leaves so many shares means for their cost. A split is its `Rescaling`."""
    if entry.quantity and entry.kind != "split":
        quantity, price = np.array([entry.quantity]), np.array([-entry.cash / entry.quantity])
        columns = np.array([entry.column])
        return Fills(entry.row, columns, columns, quantity, price, price * 0, price, np.array([position]))
    return entry if entry.kind in ("dividend", "spinoff") and entry.position * position > 0 else None
