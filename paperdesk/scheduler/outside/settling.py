"""Accepting what Alpaca holds, after a difference has halted an account."""

from collections import defaultdict
from dataclasses import replace
from math import isnan

import numpy as np
import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError, PaperdeskError, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.control import find_live
from paperdesk.scheduler.outside.desk import Desk
from paperdesk.scheduler.outside.reconciling import compare
from paperdesk.store.accounts import RUNNING, AccountRecord, account_by_id
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.tickets import save_link
from paperdesk.workspace import Workspace


def settle(ledger: Ledger, workspace: Workspace, name: str) -> pd.DataFrame:
    """Have the next day take on Alpaca's holdings, and lift the halt."""
    account = find_live(ledger, name, RUNNING)
    if account.broker != "alpaca" or account.status != "halted":
        raise InputError(f"{name!r} is not an Alpaca account that has halted, so there is nothing to settle.")
    market, desk = Market(DataSet(workspace, account.data).version(), account.last_day), Desk(ledger, account)
    if not desk.has_same_login():
        unfinished = [ticket for ticket in desk.tickets if ticket.status != "filled"]
        desk.give_up(unfinished, "lost", "the Alpaca account was replaced")
    desk.collect()
    desk.end("the account was being settled")
    found = compare(desk, _expected_shares(ledger, account, desk, market))
    if found.open_orders:
        raise InputError(f"Cancel these in Alpaca's app first: {listed(found.open_orders)}.")
    adopted, ignored, rows = {}, dict(found.theirs.ignored), []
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
        link = replace(found.theirs, cash=found.theirs.cash + desk.spent, ignored=ignored)
        save_link(ledger, account, link)
        add_change(ledger, account, "settle", {"positions": adopted})
    return pd.DataFrame(rows, columns=["symbol", "ledger", "alpaca", "result"])


def _expected_shares(ledger: Ledger, account: AccountRecord, desk: Desk, market: Market) -> dict[str, float]:
    """The last day's positions, with the fills and settlements that are not booked yet."""
    shares: dict[str, float] = defaultdict(float)
    for symbol, quantity in ledger.execute(
        "SELECT symbol, quantity FROM positions WHERE account_id = ? AND date = ?",
        [account.id, str(account.last_day)],
    ):
        shares[symbol] += quantity
    for ticket in desk.tickets:
        shares[ticket.symbol] += ticket.filled
    for change in changes_of(ledger, account):
        if change.kind == "settle" and not change.applied_on:
            for security, (quantity, _) in change.details["positions"].items():
                shares[market.tickers(-1)[market.column_of[security]]] += quantity
    return shares
