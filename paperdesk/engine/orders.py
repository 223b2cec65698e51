"""Orders that an account cannot place, and incidents about those that did not fill as they were placed."""

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.records import Kind, Terms
from paperdesk.accounting.resting_orders import check_ranges
from paperdesk.arrays import total
from paperdesk.brokers.port import OutsideBroker
from paperdesk.engine.incidents import Incident
from paperdesk.errors import InputError, listed
from paperdesk.market.market import Market


class UnsupportedOrderError(InputError):
    """The account's broker does not take it."""


def check_terms(terms: Terms, market: Market, row: int, venue: type[OutsideBroker] | None) -> None:
    """Raise InputError where the broker or the data cannot serve a decision's terms."""
    limited, stopped = ~np.isnan(terms.limit_price), np.isfinite(terms.stops).any(axis=0)
    for what, used in (("limit", limited), ("stop", stopped), ("order for the close", terms.at_close)):
        if not used.any():
            continue
        subject = (
            f"The strategy's {what} for {market.tickers(row)[terms.columns[used][0]]} on {market.date(row)}"
        )
        if venue and what not in venue.supports.order_types:
            types = " and ".join(venue.supports.order_types)
            raise UnsupportedOrderError(
                f"{subject} cannot be sent: Paperdesk sends {venue.name} only {types} orders for the day. "
                "Leave it out, or use --broker paper."
            )
        if not venue and used is not terms.at_close:
            check_ranges(market, range(row, -1, -1), subject)


def doubtful_ranges(market: Market, columns: list[int], row: int) -> Incident:
    names = tuple(market.tickers(row)[sorted(set(columns))].tolist())
    message = f"On {market.date(row)} a doubtful high or low of {listed(names)} set off no stop or limit."
    return Incident(row, "held_back", message, symbols=names)


def waiting_orders(market: Market, keeper: BookKeeper, row: int) -> Incident | None:
    """Call it after the day's last auction, so that every order has had its chance."""
    orders = keeper.book.waiting
    if orders and orders.kinds is not None:  # a limit order's session is still to come
        orders = orders.take(~orders.are(Kind.LIMIT))
    if not (orders and len(orders.ids)):
        return None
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
