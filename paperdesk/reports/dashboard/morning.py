"""A trader's morning: Today, Accounts and an account's latest day."""

from itertools import repeat

import pandas as pd
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paperdesk.reports.dashboard.layout import (
    LINKED,
    Served,
    account_page,
    add_linked_table,
    address,
    html,
    with_tabs,
)
from paperdesk.reports.display import PERCENT
from paperdesk.reports.pages.document import Document, Tile
from paperdesk.reports.pages.tables import number
from paperdesk.reports.performance import Performance
from paperdesk.reports.tear_sheet import NO_DAY, strategy_name
from paperdesk.scheduler.status import account_status
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows, latest_orders, live_accounts, read_account, snapshot
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import latest_pnl, list_accounts

_MOST_ROWS_TODAY = 200
_BALANCES = {"cash": "cash", "long": "long_value", "short": "short_value"}
router = APIRouter(default_response_class=HTMLResponse)


@router.get("/")
def accounts(home: Served) -> str:
    with snapshot(home) as ledger:
        return html(overview(ledger))


@router.get("/today")
def today_page(home: Served) -> str:
    with snapshot(home) as ledger:
        return html(today(ledger))


@router.get("/account/latest")
def latest_page(home: Served, name: str) -> str:
    with read_account(home, name) as rows:
        return with_tabs(rows, "latest", latest_day(rows))


def overview(ledger: Ledger) -> Document:
    accounts = list_accounts(ledger).rename(columns={"name": "account"})
    accounts["strategy"] = accounts["strategy"].map(strategy_name)
    live, backtests = accounts[accounts["kind"] == "live"], accounts[accounts["kind"] != "live"][::-1]
    page = Document("Accounts", f"Live: {len(live)}. Backtests: {len(backtests)}.")
    if len(live):
        live = live.merge(_health(ledger), on="account")
        live["last_pnl"] = live["account"].map(latest_pnl(ledger))
        latest, unhealthy = live["last_day"].max(), int(live["needs_person"].sum())
        current = live[live["last_day"] == latest]
        day = f"{latest:%Y-%m-%d}" if len(current) else "no day yet"
        page.tiles = [
            Tile("Live equity", f"{live['equity'].sum():,.0f}", "all live accounts"),
            Tile("Latest day's PnL", number(current["last_pnl"].sum(), "+,.0f"), day),
            Tile("Need attention", str(unhealthy), f"of {len(live)}"),
        ]
        columns = ["health", "equity", "last_pnl", "total_return", "last_day", "strategy", "next_run"]
        _accounts_table(page, "live", "Live accounts", live[["account", *columns]])
        for trouble, names in live.groupby("trouble")["account"]:
            page.warnings.append(f"{', '.join(names)}: {trouble}")
    else:
        page.note("There is no live account yet. Open one with `paperdesk account create`.")
    if len(backtests):
        backtests.loc[~backtests["tradable"], "fill"] += " (not tradable)"
        columns = ["total_return", "equity", "start", "last_day", "strategy", "data", "fill", "status"]
        _accounts_table(page, "backtests", "Backtests", backtests[["account", *columns]])
    return page


def _health(ledger: Ledger) -> pd.DataFrame:
    """`ok`, or else the account's status, or `attention` for an active one that needs a person."""
    status = account_status(ledger).set_index("account")
    active = status["needs_person"].map({True: "attention", False: "ok"})
    health = active.where(status["status"] == "active", status["status"])
    return status[["needs_person", "trouble", "next_run"]].assign(health=health).reset_index()


def _accounts_table(page: Document, name: str, title: str, frame: pd.DataFrame) -> None:
    links = {"account": [address("returns", account) for account in frame["account"]]}
    page.table(name, title, frame, PERCENT, links=links)


def today(ledger: Ledger) -> Document:
    page = Document("Today", "Each live account's orders and positions, as of its latest trading day.")
    live = [rows for rows in live_accounts(ledger) if rows.account.last_day]
    if not live:
        page.note("No live account has had a trading day yet.")
        return page
    names = [rows.account.name for rows in live]
    orders = pd.concat(map(latest_orders, live), keys=names, names=["account"])
    held = pd.concat((rows.on(rows.last_day()).positions() for rows in live), keys=names, names=["account"])
    for name, frame in _positions_and_orders(orders, held).items():
        shown = frame.reset_index("account").head(_MOST_ROWS_TODAY)
        more = f"The first {len(shown)} of {len(frame):,}. Each account's own page has all."
        add_linked_table(page, name, shown, shown["account"], more if len(frame) > len(shown) else LINKED)
    return page


def latest_day(rows: AccountRows) -> Document:
    page, day = account_page(rows), rows.account.last_day
    if day is None:
        page.note(NO_DAY)
        return page
    performance = Performance.of(rows.on(str(day)))
    close, gain = performance.days.iloc[0], performance.returns.iloc[0]
    page.tiles = [
        Tile("Equity", f"{close['equity']:,.0f}", f"at the close of {day}"),
        Tile("Day's PnL", number(close["pnl"], "+,.0f"), number(gain, "+.2%")),
        *(Tile(name.capitalize(), f"{close[key]:z,.0f}") for name, key in _BALANCES.items()),
    ]
    for name, frame in _positions_and_orders(latest_orders(rows), holdings(rows)).items():
        add_linked_table(page, name, frame, repeat(rows.account.name))
    return page


def _positions_and_orders(orders: pd.DataFrame, positions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    waiting = orders["status"] == "open"
    positions = positions[[*positions.columns.drop(["date", "security"]), "date"]]
    return {
        "positions": positions.sort_values("value", key=abs, ascending=False),
        "open_orders": orders[waiting],
        "orders_that_ended": orders[~waiting],
    }
