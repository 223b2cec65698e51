"""Whether Alpaca holds what the ledger says."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from paperdesk.brokers.alpaca import Alpaca, Json
from paperdesk.errors import InputError, listed
from paperdesk.scheduler.outside.desk import Desk
from paperdesk.scheduler.plan import Plan
from paperdesk.store.ledger import Ledger
from paperdesk.store.tickets import Link, check_login

_LATE_POSTING = timedelta(days=10)  # a fee can appear days after its date
_CASH_TOLERANCE = 0.5
_A_FILL, _A_SHARE = 0.01, 1e-4  # what the rounding of amounts and average prices can add to that


@dataclass(frozen=True)
class Comparison:
    theirs: Link  # as it would be stored if Alpaca is right
    shares: dict[str, tuple[float, float]]  # ours and theirs, where they differ
    cash: float  # that Alpaca has and nothing explains
    open_orders: list[str]  # that Paperdesk did not place
    trades: list[str]  # likewise

    @property
    def differences(self) -> list[str]:
        shares = [f"{s} {theirs:g} there and {ours:g} here" for s, (ours, theirs) in self.shares.items()]
        found = [f"shares of {listed(shares)}"] if shares else []
        if self.cash:
            found.append(f"{abs(self.cash):,.2f} {'more' if self.cash > 0 else 'less'} cash than expected")
        if self.open_orders:
            found.append(f"open orders placed elsewhere ({listed(self.open_orders)})")
        if found and self.trades:
            found.append(f"trades made elsewhere ({listed(self.trades)})")
        return found


def _current_link(alpaca: Alpaca) -> Link:
    account, now = alpaca.account(), alpaca.now()
    paid = alpaca.routine_cash((now - _LATE_POSTING).date())
    return Link(account["id"], float(account["cash"]), now, sorted(paid), {})


def first_link(ledger: Ledger, plan: Plan, cash_given: bool) -> tuple[Link, float]:
    """A new account's link, and its starting cash: all of Alpaca's, unless the user asks for less."""
    settings, market = plan.settings, plan.market
    if (market.about.basis, market.about.frequency, market.about.calendar) != ("raw", "daily", "XNYS"):
        raise InputError(
            f"Alpaca trades real share counts on New York's days, so data set {settings.data!r} must hold "
            "raw daily American prices. Make one with `paperdesk data pull`."
        )
    alpaca = Alpaca(settings.profile)
    link = _current_link(alpaca)
    check_login(ledger, link.login)
    if busy := sorted({*alpaca.positions(), *(order["symbol"] for order in alpaca.orders())}):
        raise InputError(
            f"The Alpaca account has positions or open orders in {listed(busy)}. Close them in Alpaca's app."
        )
    if cash_given and settings.cash > link.cash:
        raise InputError(
            f"The Alpaca account has {link.cash:,.2f} in cash. Leave out --cash, or ask for less."
        )
    return link, settings.cash if cash_given else link.cash


def compare(desk: Desk, ours: Mapping[str, float]) -> Comparison:
    """`ours` includes the tickets' fills, and the link's cash does not."""
    alpaca, link = desk.alpaca, desk.link
    positions, current = alpaca.positions(), _current_link(alpaca)
    ignored = {symbol: shares for symbol, shares in link.ignored.items() if positions.get(symbol) == shares}
    both = {
        s: (ours.get(s, 0.0), positions.get(s, 0.0) - ignored.get(s, 0.0))
        for s in sorted({*ours, *positions})
    }
    gap = current.cash - (link.cash - desk.spent)
    tolerance = _CASH_TOLERANCE + sum(_A_FILL + _A_SHARE * abs(ticket.filled) for ticket in desk.tickets)
    if abs(gap) > tolerance:
        paid = alpaca.routine_cash((link.agreed_at - _LATE_POSTING).date())
        gap -= sum(amount for activity, amount in paid.items() if activity not in link.activities)

    def foreign(orders: list[Json], size: str) -> list[str]:
        others = [own for own in orders if not own["client_order_id"].startswith(desk.prefix)]
        return [f"{own['side']} {own[size] or ''} {own['symbol']}" for own in others if own[size] != "0"]

    return Comparison(
        replace(current, ignored=ignored),
        {symbol: own for symbol, own in both.items() if own[0] != own[1]},
        gap if abs(gap) > tolerance else 0.0,
        foreign(alpaca.orders(), "qty"),
        foreign(alpaca.orders(link.agreed_at), "filled_qty"),
    )
