"""One visit to Alpaca on an account's behalf."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime
from math import isnan

import numpy as np
import pandas as pd

from paperdesk.brokers.alpaca import Alpaca
from paperdesk.brokers.outside import OutsideKeeper
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from paperdesk.scheduler.gates import listed
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.live.alpaca.reconciling import compare, first_link
from paperdesk.scheduler.live.alpaca.sending import LAST_CALL, Tickets, client_prefix
from paperdesk.scheduler.live.stepping import settings_after
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.ledger import Ledger
from paperdesk.store.standing import Incident, add_change, changes_of, refresh_status
from paperdesk.store.tickets import Link, check_login, load_link, save_link

_REMEDY = "Look at it in Alpaca's app, then run `paperdesk account settle`."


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
    link = first_link(alpaca)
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


def alpaca_of(ledger: Ledger, account: AccountRecord) -> Alpaca:
    return Alpaca(settings_after(account, changes_of(ledger, account)).profile)


class Desk:
    """With `dry`, it only reads from Alpaca."""

    def __init__(self, ledger: Ledger, account: AccountRecord, dry: bool = False) -> None:
        self._ledger, self._account, self._dry = ledger, account, dry
        self._alpaca = alpaca_of(ledger, account)
        self._link = load_link(ledger, account)
        self._agreed: Link | None = None
        self.tickets = Tickets(ledger, account, self._alpaca)

    def collect(self) -> None:
        """Under another login nothing is booked: the keys may be the wrong ones, and the fills real."""
        if self._alpaca.account()["id"] == self._link.login:
            self.tickets.collect(self._link.agreed_at)
            return
        reason = "The keys now open another Alpaca account, as after a reset"
        if self._account.status != "halted":
            with self._ledger.transaction():
                add_change(self._ledger, self._account, "halt", {"reason": reason})
                refresh_status(self._ledger, self._account)
        raise PaperdeskError(f"{reason}. Set the right keys and `resume`, or run `paperdesk account settle`.")

    def process(self, handler: DayHandler, row: int) -> None:
        """Book what Alpaca filled. Only a day whose orders can still reach the next session decides."""
        keeper, guard, tickets = handler.keeper, handler.guard, self.tickets
        assert isinstance(keeper, OutsideKeeper)
        if not self._dry:
            tickets.end(self._link.agreed_at, "its session had passed before it could be sent")
        if any(ticket.status in ("unsent", "canceled", "lost") for ticket in tickets.all):
            guard.standing.owe_target()
        keeper.reports = tickets.reports()
        symbols = {ticket.order_id: ticket.symbol for ticket in tickets.all}
        short = [
            f"{symbols[n]} ({own.reason})"
            for n, own in keeper.reports.items()
            if own.status not in ("filled", "shrunk")
        ]
        if short:
            guard.note(Incident(row, "unfilled", f"Not filled in full: {listed(short)}."))
        market = handler.plan.market
        day = market.date(row)
        if (
            row == len(market.days) - 1
            and self._alpaca.now() < self._alpaca.session_after(day).close - LAST_CALL
        ):
            handler.process(row, self._reconcile)
        else:
            missed = Incident(row, "missed", f"{day} was booked too late for its orders to be sent.")
            guard.note(missed)
            guard.stop_on([missed])
            handler.process(row)

    def record(self, handler: DayHandler, row: int) -> None:
        """Call it in the transaction that books the day."""
        market, book = handler.plan.market, handler.keeper.book
        link = load_link(self._ledger, self._account)  # a settlement may have replaced it meanwhile
        self._link = self._agreed or replace(link, cash=link.cash - self.tickets.spent)
        save_link(self._ledger, self._account, self._link)
        self.tickets.plan(market.date(row), book.waiting, book, market.tickers(row).tolist())

    def send(self, account: AccountRecord, plan: Callable[[date], Plan]) -> datetime | None:
        return self.tickets.send(account, plan, self._link.agreed_at)

    def settle(self, market: Market) -> pd.DataFrame:
        """Have the next day take on Alpaca's holdings, and lift the halt."""
        ledger, account, alpaca, tickets = self._ledger, self._account, self._alpaca, self.tickets
        if alpaca.account()["id"] != self._link.login:
            unfinished = [ticket for ticket in tickets.all if ticket.status != "filled"]
            tickets.give_up(unfinished, "lost", "the Alpaca account was replaced")
        tickets.collect(self._link.agreed_at)
        tickets.end(self._link.agreed_at, "the account was being settled")
        found = compare(alpaca, self._link, tickets, self._expected_shares(market), client_prefix(account))
        if found.open_orders:
            raise InputError(f"Cancel these in Alpaca's app first: {listed(found.open_orders)}.")
        adopted, ignored, rows = {}, dict(found.theirs.ignored), []
        for symbol, (ours, theirs) in found.shares.items():
            column = market.column(symbol, market.days[-1])
            bars = np.zeros(0) if column is None else market.close[:, column]
            priced = column is not None and (ours or not isnan(bars[-1]))
            if column is not None and priced and column not in market.end_rows:
                adopted[market.securities[column]] = (theirs - ours, float(bars[~np.isnan(bars)][-1]))
            else:
                ignored[symbol] = theirs
            rows.append((symbol, ours, theirs, "left out: no price" if symbol in ignored else "taken on"))
        with ledger.transaction():
            if account_by_id(ledger, account.id).last_day != account.last_day:
                raise PaperdeskError("A day was booked in the meantime. Run the command again.")
            save_link(
                ledger,
                account,
                replace(found.theirs, cash=found.theirs.cash + tickets.spent, ignored=ignored),
            )
            add_change(ledger, account, "settle", {"positions": adopted})
            refresh_status(ledger, account)
        return pd.DataFrame(rows, columns=["symbol", "ledger", "alpaca", "result"])

    def _expected_shares(self, market: Market) -> dict[str, float]:
        """The last day's positions, with the fills and settlements that are not booked yet."""
        shares: dict[str, float] = defaultdict(float)
        for symbol, quantity in self._ledger.execute(
            "SELECT symbol, quantity FROM positions WHERE account_id = ? AND date = ?",
            [self._account.id, str(self._account.last_day)],
        ):
            shares[symbol] += quantity
        for ticket in self.tickets.all:
            shares[ticket.symbol] += ticket.filled
        for change in changes_of(self._ledger, self._account):
            if change.kind == "settle" and not change.applied_on:
                for security, (quantity, _) in change.details["positions"].items():
                    shares[market.tickers(-1)[market.column_of[security]]] += quantity
        return dict(shares)

    def _reconcile(self, handler: DayHandler, row: int) -> None:
        keeper, guard = handler.keeper, handler.guard
        assert isinstance(keeper, OutsideKeeper)
        if guard.standing.halted and not guard.standing.flattening:
            return
        book, symbols = keeper.book, handler.plan.market.tickers(row)
        ours = dict(zip(symbols[book.held].tolist(), book.shares[book.held].tolist(), strict=True))
        found = compare(self._alpaca, self._link, self.tickets, ours, client_prefix(self._account))
        if found.differences:
            message = f"Alpaca differs from the ledger: {'; '.join(found.differences)}. {_REMEDY}"
            guard.halt(Incident(row, "reconcile", message))
            return
        self._agreed = found.theirs
        if keeper.margin_call and not guard.standing.halted:
            guard.halt(Incident(row, "margin", keeper.margin_call), flatten=True)
