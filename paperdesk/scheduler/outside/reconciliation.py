"""Whether an outside broker holds what the ledger says, and settling for what it holds where it does not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import isnan

import numpy as np
import pandas as pd

from paperdesk.accounting.records import SHARE_TOLERANCE
from paperdesk.brokers.port import BrokerOrder, OutsideBroker
from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError, PaperdeskError, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.outside.order_manager import OrderManager, paper_account
from paperdesk.scheduler.plan import Plan
from paperdesk.store.accounts import RUNNING, AccountRecord, account_by_id, find_live
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.tables import Link
from paperdesk.store.tickets import check_login, last_positions, save_link
from paperdesk.workspace import Workspace

_LATE_POSTING = timedelta(days=10)  # a fee can appear days after its date
_CASH_TOLERANCE = 0.5
_A_FILL, _A_SHARE = 0.01, 1e-4  # what the rounding of amounts and average prices can add to that


@dataclass(frozen=True)
class Comparison:
    theirs: Link  # as it would be stored if the broker is right
    shares: dict[str, tuple[float, float]]  # ours and theirs, where they differ
    cash: float  # that the broker has and nothing explains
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


def _current_link(broker: OutsideBroker) -> Link:
    account, now = paper_account(broker), broker.now()
    paid = broker.cash_postings((now - _LATE_POSTING).date())
    return Link(login=account.id, cash=account.cash, agreed_at=now, activities=sorted(paid), ignored={})


def first_link(ledger: Ledger, plan: Plan, cash_given: bool) -> tuple[Link, float]:
    """A new account's link, and its starting cash: all of the broker's, unless the user asks for less."""
    settings, about = plan.settings, plan.market.about
    broker = outside_class(settings.broker)(settings.profile)
    if (about.basis, about.frequency, about.calendar) != ("raw", "daily", broker.supports.calendar):
        raise InputError(
            f"Orders at {broker.name} are in real shares, so data set {settings.data!r} must hold raw "
            f"daily prices on the {broker.supports.calendar} calendar. Make one with `paperdesk data pull`."
        )
    link = _current_link(broker)
    check_login(ledger, link.login)
    held = [symbol for symbol, shares in broker.positions().items() if shares]
    if busy := sorted({*held, *(order.symbol for order in broker.open_orders())}):
        raise InputError(
            f"The account at {broker.name} has positions or open orders in {listed(busy)}. Close them there."
        )
    if cash_given and settings.cash > link.cash:
        raise InputError(
            f"The account at {broker.name} has {link.cash:,.2f} in cash. Leave out --cash, or ask for less."
        )
    return link, settings.cash if cash_given else link.cash


def compare(manager: OrderManager, ours: Mapping[str, float]) -> Comparison:
    """`ours` includes the tickets' fills, and the link's cash does not."""
    broker, link = manager.broker, manager.link
    positions, current = broker.positions(), _current_link(broker)
    ignored = {symbol: shares for symbol, shares in link.ignored.items() if positions.get(symbol) == shares}
    both = {
        s: (ours.get(s, 0.0), positions.get(s, 0.0) - ignored.get(s, 0.0))
        for s in sorted({*ours, *positions})
    }
    current.ignored = ignored
    gap = current.cash - (link.cash - manager.spent)
    tolerance = _CASH_TOLERANCE + sum(_A_FILL + _A_SHARE * abs(ticket.filled) for ticket in manager.tickets)
    if abs(gap) > tolerance:
        paid = broker.cash_postings((link.agreed_at - _LATE_POSTING).date())
        posted = [amount for activity, amount in paid.items() if activity not in link.activities]
        # A fee can leave the cash a day before it is posted. So a pending one may be in this gap, and a
        # posted one may have been in the last.
        least, most = sum(posted) - broker.account().pending_fees, sum(max(amount, 0) for amount in posted)
        if least - tolerance <= gap <= most + tolerance:
            gap = 0.0
        else:
            gap -= sum(posted)

    def foreign(orders: Sequence[BrokerOrder]) -> list[BrokerOrder]:
        return [order for order in orders if not order.client_id.startswith(manager.prefix)]

    traded = [order for order in foreign(broker.orders_since(link.agreed_at)) if order.filled]
    return Comparison(
        current,
        {symbol: pair for symbol, pair in both.items() if abs(pair[0] - pair[1]) > SHARE_TOLERANCE},
        gap if abs(gap) > tolerance else 0.0,
        [_describe(order.quantity, order.symbol) for order in foreign(broker.open_orders())],
        [_describe(order.filled, order.symbol) for order in traded],
    )


def _describe(shares: float, symbol: str) -> str:
    return f"{'buy' if shares > 0 else 'sell'} {abs(shares):g} {symbol}" if shares else symbol


def settle(ledger: Ledger, workspace: Workspace, name: str) -> pd.DataFrame:
    """Have the next day take on the broker's holdings, and lift the halt."""
    account = find_live(ledger, name, RUNNING)
    if not is_outside(account.broker) or account.status != "halted":
        raise InputError(f"{name!r} has not halted at an outside broker, so there is nothing to settle.")
    market = Market(DataSet(workspace, account.data).version(), account.last_day, account.trust_bars)
    manager = OrderManager(ledger, workspace, account)
    if not manager.has_same_login():
        unfinished = [ticket for ticket in manager.tickets if ticket.status != "filled"]
        manager.give_up(unfinished, "lost", f"the account at {manager.broker.name} was replaced")
    manager.collect()
    manager.end("the account was being settled")
    found = compare(manager, _expected_shares(ledger, account, manager, market))
    if found.open_orders:
        raise InputError(f"Cancel these at {manager.broker.name} first: {listed(found.open_orders)}.")
    adopted, ignored, rows = {}, found.theirs.ignored, []
    for symbol, (ours, theirs) in found.shares.items():
        column = market.column(symbol, market.days[-1])
        if column is None or column in market.end_rows or (not ours and isnan(market.close[-1, column])):
            ignored[symbol] = theirs
        else:
            closes = market.close[:, column]
            adopted[market.securities[column]] = (theirs - ours, float(closes[~np.isnan(closes)][-1]))
        rows.append((symbol, ours, theirs, "left out: no price" if symbol in ignored else "taken on"))
    with ledger.transaction():
        if account_by_id(ledger, account.id).last_day != account.last_day:
            raise PaperdeskError("A day was booked in the meantime. Run the command again.")
        found.theirs.cash += manager.spent
        save_link(ledger, account, found.theirs)
        add_change(ledger, account, "settle", {"positions": adopted})
    broker = manager.broker.name.lower().removeprefix("the ")
    return pd.DataFrame(rows, columns=["symbol", "ledger", broker, "result"])


def _expected_shares(
    ledger: Ledger, account: AccountRecord, manager: OrderManager, market: Market
) -> dict[str, float]:
    """The last day's positions, with the fills and settlements that are not booked yet."""
    shares = defaultdict(float, last_positions(ledger, account))
    for ticket in manager.tickets:
        shares[ticket.symbol] += ticket.filled
    for change in changes_of(ledger, account):
        if change.kind == "settle" and not change.applied_on:
            for security, (quantity, _) in change.details["positions"].items():
                shares[market.tickers(-1)[market.column_of[security]]] += quantity
    return shares
