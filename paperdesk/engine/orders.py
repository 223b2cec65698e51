"""Incidents about orders that did not fill as they were placed."""

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.arrays import total
from paperdesk.engine.incidents import Incident
from paperdesk.errors import listed
from paperdesk.market.market import Market


def waiting_orders(market: Market, keeper: BookKeeper, row: int) -> Incident:
    """Call it after the day's last auction, so that every order has had its chance."""
    orders = keeper.book.waiting
    assert orders
    values = np.nan_to_num(abs(orders.unfilled) * keeper.prices(row, orders.columns))
    names = market.tickers(row)[orders.columns[np.argsort(-values, kind="stable")]].tolist()
    unpriced = np.isnan(market.close[row][orders.columns])
    causes = {"a bar": unpriced.any(), "volume (--max-volume)": keeper.lacked_volume}
    cause = " and ".join(name for name, applies in causes.items() if applies) or "other orders to fill"
    message = f"On {market.date(row)}, orders worth {total(values):,.0f} waited for {cause}: {listed(names)}."
    return Incident(row, "waiting", message, symbols=tuple(names), amount=total(values))


def scaled_at_fill(market: Market, keeper: BookKeeper, row: int) -> Incident:
    message = (
        f"On {market.date(row)} the fill prices put the target beyond the gross cap, so it was scaled as a "
        f"whole to {keeper.scaled_by:.1%} of its size."
    )
    return Incident(row, "scaled_at_fill", message)
