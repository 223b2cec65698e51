"""What a new account needs in order to trade at Alpaca."""

from paperdesk.brokers.alpaca import Alpaca
from paperdesk.errors import InputError
from paperdesk.scheduler.gates import listed
from paperdesk.scheduler.live.alpaca.reconciling import current_link
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.ledger import Ledger
from paperdesk.store.tickets import Link, check_login


def link_for(ledger: Ledger, plan: Plan, cash_given: bool) -> tuple[Link, float]:
    """A new account's link, and its starting cash: all of Alpaca's, unless the user asks for less."""
    settings, market = plan.settings, plan.market
    check_settings(settings)
    if (market.about.basis, market.about.frequency, market.about.calendar) != ("raw", "daily", "XNYS"):
        raise InputError(
            f"Alpaca trades real share counts on New York's days, so data set {settings.data!r} must hold "
            "raw daily American prices. Make one with `paperdesk data pull`."
        )
    alpaca = Alpaca(settings.profile)
    link = current_link(alpaca)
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


def check_settings(settings: AccountSettings) -> None:
    unsupported = {
        "--fill": settings.fill != "next-open",
        "--fractional": settings.fractional,
        "--max-volume": settings.max_volume,
        "--slippage": settings.costs().slippage,
        "--end": settings.end,
    }
    if given := [option for option, used in unsupported.items() if used]:
        raise InputError(
            "At Alpaca, whole shares fill at the next open, at Alpaca's prices, until `account close`. "
            f"That needs data with opening prices, and no {' or '.join(given)}."
        )
