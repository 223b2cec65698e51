"""A trail in words."""

from paperdesk.reports.display import field_text
from paperdesk.store.queries.account import Row


def outcome(order: Row, trail: Row, day: str) -> str:
    reason = f": {order['reason']}" if order["reason"] else ""
    ended = (
        f"was {order['status']} on {order['closed_on']}{reason}" if order["closed_on"] else "is still open"
    )
    if filled := trail["filled"]:
        done = f"{'Bought' if filled > 0 else 'Sold'} {_shares(abs(filled))} at {trail['price']:,.4f}"
        if filled == order["quantity"]:
            return f"{done}{reason}."
        return f"{done}, of an order for {_shares(abs(order['quantity']))} that {ended}."
    what = f"An order to {'buy' if order['quantity'] > 0 else 'sell'} {_shares(abs(order['quantity']))}"
    if order["closed_on"] == day:
        return f"{what} {ended}."
    if order["date"] == day:
        return f"{what} was placed, and {ended}."
    return f"{what} waited without a fill, for want of a price or of volume, and {ended}."


def wanted(trail: Row) -> str:
    """What the decision asked for, as the end of a sentence."""
    weight, shares = trail["target_weight"], trail["target_shares"]
    if trail["keep"]:
        wish = f"keep the {_shares(shares)} as they are"
    elif not weight:
        wish = "no weight, so a target of no shares"
    elif shares is None:
        wish = f"a weight of {weight:.2%}, but there was no price to size it with"
    elif not shares:
        wish = f"a weight of {weight:.4%}, which rounds to no shares at an equity of {trail['equity']:,.2f}"
    else:
        wish = f"a weight of {weight:.2%}, or {_shares(shares)}"
    return f"{wish}.{_standing(trail)}"


def idle(trail: Row) -> str:
    met = " The holding already met that target." if trail["target_shares"] and not trail["keep"] else ""
    return f"No order came from the decision of {trail['decision_date']}. It chose: {wanted(trail)}{met}"


def _standing(trail: Row) -> str:
    if "rank" in trail:
        return f" Its score of {trail['score']:.4g} ranked {trail['rank']} of {trail['ranked']}, best first."
    if trail.get("has_bar") is False:
        return " It had no price that day."
    if trail.get("in_universe") is False:
        return " It was not a member of the universe."
    return " The strategy gave it no score." if "ranked" in trail else ""


def _shares(count: float) -> str:
    return field_text("quantity", count) + (" share" if abs(count) == 1 else " shares")


def booking(event: Row) -> str:
    return f"{event['kind']} ({event['note']}): {_shares(event['quantity'])}, {event['cash']:,.2f} in cash"
