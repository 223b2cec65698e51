"""A trader's morning: does anything need me, what will trade, and what happened on the latest day?

Today answers for every running account, and the Latest tab for one, with the same tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from math import nan
from typing import NamedTuple

import pandas as pd
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from paperdesk.errors import counted, listed
from paperdesk.reports.dashboard.layout import (
    WHY_NOTE,
    Asked,
    Served,
    account_page,
    add_linked_table,
    address,
    html,
    with_tabs,
)
from paperdesk.reports.display import PERCENT
from paperdesk.reports.outlook import ComingOrder, Outlook, RestingStop, outlooks
from paperdesk.reports.pages.document import Document, Tile
from paperdesk.reports.pages.tables import number
from paperdesk.reports.tear_sheet import NO_DAY, strategy_name
from paperdesk.scheduler.status import OVERDUE, Health, Problem, live_health
from paperdesk.store.accounts import RUNNING
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries import day
from paperdesk.store.queries.account import AccountRows, Row, snapshot
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import list_accounts
from paperdesk.store.queries.trail import day_orders
from paperdesk.workspace import Workspace

_ROWS_ON_TODAY = 300  # of a table, shared out so that every account has some
_PERCENT = PERCENT | {"distance", "share", "exposure"}
_BALANCES = {"Cash": "cash", "Long": "long_value", "Short": "short_value"}
_NO_ACCOUNT = "No live account is running. Open one with `paperdesk account create`."
router = APIRouter(default_response_class=HTMLResponse)


class _Running(NamedTuple):
    """A live account that still books days."""

    name: str
    health: Health
    outlook: Outlook
    close: Row  # its latest day; empty before the first


def _running(ledger: Ledger, healths: Sequence[Health], workspace: Workspace) -> list[_Running]:
    healths = [health for health in healths if health.account.status in RUNNING]
    coming = outlooks(ledger, [health.account for health in healths], workspace)
    return [
        _Running(health.account.name, health, outlook, day.totals(outlook.rows))
        for health, outlook in zip(healths, coming, strict=True)
    ]


@router.get("/")
@router.get("/today")
def today(home: Served) -> str:
    with snapshot(home) as ledger:
        healths = live_health(ledger)
        accounts = _running(ledger, healths, home)
        page = Document("Today", "What needs you, what will trade, and what the latest day brought.")
        if accounts:
            page.tiles = _desk_tiles(healths, accounts)
            briefing = _Briefing(page, accounts, whole_desk=True)
            briefing.what_will_trade()
            briefing.what_happened([one.outlook.rows for one in accounts])
            briefing.models_and_sleeves()
        else:
            page.note(f"{_NO_ACCOUNT} Backtests and ended accounts are under Accounts.")
        return html(page, problems=_desk_problems(healths))


@router.get("/accounts")
def accounts_page(home: Served) -> str:
    with snapshot(home) as ledger:
        healths = live_health(ledger)
        running = _running(ledger, healths, home)
        listing = list_accounts(ledger).rename(columns={"name": "account"})
        listing["strategy"] = listing["strategy"].map(strategy_name)
        is_live, runs = listing["kind"] == "live", listing["status"].isin(RUNNING)
        live, ended, backtests = listing[is_live & runs], listing[is_live & ~runs], listing[~is_live][::-1]
        page = Document(
            "Accounts", f"Running: {len(live)}. Ended: {len(ended)}. Backtests: {len(backtests)}."
        )
        if running:
            page.tiles = _desk_tiles(healths, running)
            live = live.assign(
                health=[_badge(one.health) for one in running],
                last_pnl=[one.close.get("pnl", nan) for one in running],
                next_decision=[one.outlook.next_decision() for one in running],
                next_run=[one.health.next_run for one in running],
            )
            columns = [
                "health",
                "equity",
                "last_pnl",
                "total_return",
                "last_day",
                "next_decision",
                "next_run",
            ]
            _add_accounts(page, "live", "Live accounts", live, [*columns, "strategy", "broker"], "latest")
        else:
            page.note(_NO_ACCOUNT)
    figures = ["total_return", "equity", "start", "last_day", "strategy"]
    _add_accounts(page, "ended", "Ended accounts", ended, ["status", *figures], "returns")
    backtests.loc[~backtests["tradable"], "fill"] += " (not tradable)"
    _add_accounts(page, "backtests", "Backtests", backtests, [*figures, "data", "fill", "status"], "returns")
    return html(page, problems=_desk_problems(healths))


@router.get("/account/latest")
def latest(asked: Asked) -> Response:
    """Of the last day in the range. What will trade is shown only after the account's own last day."""

    def build(rows: AccountRows) -> str:
        page, account, last = account_page(rows), rows.account, rows.last_day()
        close = day.totals(rows.on(last)) if last and last >= str(rows.start or "") else {}
        is_current = account.kind == "live" and close.get("date") == (
            account.last_day and str(account.last_day)
        )
        healths = live_health(rows.ledger, only=account.name) if is_current else []
        briefing = _Briefing(page, _running(rows.ledger, healths, asked.home), whole_desk=False)
        if briefing.accounts:
            briefing.what_will_trade()
        elif is_current:
            page.note(f"The account is {account.status}, so nothing will trade.")
        if close:
            briefing.what_happened([rows.on(last)])
            _add_day(page, rows, close)
        else:
            page.note("The account has no trading day in that range." if account.last_day else NO_DAY)
        briefing.models_and_sleeves()
        return with_tabs(rows, "latest", page)

    return asked.answer("latest", build)


def _desk_problems(healths: Sequence[Health]) -> list[Problem]:
    """Each message once, with the accounts that it concerns. An overdue runner comes first."""
    names = defaultdict(list)
    for health in healths:
        for problem in health.problems:
            names[problem].append(health.account.name)
    ranked = sorted(names, key=lambda problem: (problem.word != OVERDUE, not problem.needs_person))
    problems = []
    for problem in ranked:
        text = f"{listed(names[problem])}: {problem.message}"
        if problem.word == OVERDUE:
            due = min(health.next_run or "" for health in healths if problem in health.problems)
            text = (
                f"The runner is overdue since {due}, so these figures are out of date. "
                f"Start `paperdesk run`. Waiting: {listed(names[problem])}."
            )
        problems.append(problem._replace(message=text))
    return problems


def _badge(health: Health) -> str:
    return (
        min(health.problems, key=lambda problem: not problem.needs_person).word if health.problems else "ok"
    )


def _desk_tiles(healths: Sequence[Health], accounts: Sequence[_Running]) -> list[Tile]:
    orders = [order for one in accounts for order in one.outlook.orders]
    bought, sold = (number(_value(orders, side), ",.0f") for side in ("buy", "sell"))
    newest = max(one.close.get("date", "") for one in accounts)
    gains = [one.close["pnl"] for one in accounts if one.close.get("date") == newest]
    running = counted(len(accounts), "running account")
    some = f", {len(gains)} of {len(accounts)} accounts" * (len(gains) < len(accounts))
    return [
        Tile("Need you", str(sum(health.needs_person for health in healths)), f"{running} in all"),
        Tile("Orders to trade", f"{len(orders):,}", f"buy {bought}, sell {sold}"),
        Tile("Latest day's PnL", number(sum(gains), "+,.0f"), newest + some if newest else "no day yet"),
        Tile("Live equity", f"{sum(one.health.equity for one in accounts):,.0f}", running),
    ]


def _value(orders: Sequence[ComingOrder], side: str) -> float:
    return sum((order.value for order in orders if order.side == side), 0.0)


@dataclass(frozen=True)
class _Briefing:
    """Adds the tables to a page. One that is about a single account has every row, and no column of names."""

    page: Document
    accounts: Sequence[_Running]
    whole_desk: bool

    def what_will_trade(self) -> None:
        self.page.heading("What will trade")
        plans = [
            {
                "account": name,
                "health": _badge(health),
                "will_trade": _in_words(outlook),
                "on": outlook.session if outlook.orders or outlook.stops else None,
                "to_buy": _value(outlook.orders, "buy"),
                "to_sell": _value(outlook.orders, "sell"),
                "cash_flow": outlook.cash_flow or None,
                "next_decision": outlook.next_decision(),
                "next_run": health.next_run,
            }
            for name, health, outlook, _ in self.accounts
        ]
        note = "Values are at the last close. A decision is made at its day's close, and trades after it."
        if any(one.outlook.cash_flow for one in self.accounts):
            note += " A cash flow is still to be paid. The next close places any orders that it needs."
        self._table("plans", "Next session", plans, note)
        self._orders()

    def _orders(self) -> None:
        """On Today each account shows its first few rows, however many accounts there are."""
        decided = {  # a closing account's orders come from no decision
            one.name: one.outlook.rows.last_decision_day()
            for one in self.accounts
            if one.health.account.status != "closing"
        }
        tables: list[tuple[str, str, str, Sequence[Sequence[ComingOrder | RestingStop]]]] = [
            ("coming_orders", "Orders", "largest", [one.outlook.orders for one in self.accounts]),
            ("stops", "Resting stops", "nearest", [one.outlook.stops for one in self.accounts]),
        ]
        for name, title, first, by_account in tables:
            each = max(_ROWS_ON_TODAY // max(sum(map(bool, by_account)), 1), 3) if self.whole_desk else None
            records = [
                {"account": one.name, **row._asdict()}
                for one, its in zip(self.accounts, by_account, strict=True)
                for row in its[:each]
            ]
            note = f"The {first} first."
            if len(records) < (count := sum(map(len, by_account))):
                note = f"Each account's {each} {first}, of {count:,} in all. Its name links to the rest."
            trails = [
                address("why", row["account"], symbol=row["symbol"], date=decided[row["account"]])
                if row["account"] in decided
                else address("symbol", row["account"], symbol=row["symbol"])
                for row in records
            ]
            self._table(name, title, records, f"{note} {WHY_NOTE}", symbol=trails)
        shown = ("symbol", "leg", "quantity", "status", "filled", "price", "reason")
        tickets = [
            {"account": one.name} | {key: ticket[key] for key in shown}
            for one in self.accounts
            for ticket in one.outlook.ended_tickets
        ]
        note = "As the runner last saw them. The next close books them. A sale's quantity is negative."
        self._table("tickets", "Already ended at the broker", tickets, note)

    def what_happened(self, days: Sequence[AccountRows]) -> None:
        self.page.heading("What happened")
        closes = [(rows.account.name, close) for rows in days if (close := day.totals(rows))]
        figures = ("pnl", "return", "equity", "long_value", "short_value", "fills", "traded")
        results = [
            {"account": name, "day": close["date"]} | {key: close[key] for key in figures}
            for name, close in closes
        ]
        pages = [address("day", name, date=close["date"]) for name, close in closes]
        note = "A day links to its PnL by holding, its orders and its incidents."
        self._table("results", "Latest day", results, note, day=pages, pnl=pages)
        incidents = [{"account": rows.account.name} | one for rows in days for one in day.incidents(rows)]
        self._table("incidents", "Incidents", incidents)
        if not results:
            self.page.note("No running account has had a trading day yet.")

    def models_and_sleeves(self) -> None:
        models = [
            {
                "account": name,
                "sleeve": sleeve or None,
                "rank_correlation": skill.get("rank_ic"),
                "standard_error": skill.get("rank_ic_error"),
                "on_validation": skill.get("validation_ic"),
                "forecasts": skill.get("forecasts"),
                "verdict": "fallen" if skill.get("fallen") else None,
                "age_in_days": None if sleeve else health.model_age,
                "pinned": pinned,
            }
            for name, health, _, _ in self.accounts
            for sleeve, skill, pinned in health.models
            if skill or pinned or (not sleeve and health.model_age is not None)
        ]
        sleeves = [
            {"account": name, **sleeve, "next_decision": outlook.next_decision(sleeve["sleeve"])}
            for name, _, outlook, _ in self.accounts
            for sleeve in day.sleeves(outlook.rows)
        ]
        if models or sleeves:
            self.page.heading("How the strategies stand")
        note = (
            "How well the live forecasts have ranked the returns that followed, as `paperdesk status` has it."
        )
        self._table("models", "Model health", models, note)
        note = (
            "On the latest day. Exposure is a sleeve's long less its short target weights. "
            "A sleeve's PnL is after the costs that it would have paid alone."
        )
        self._table("sleeves", "Sleeves", sleeves, note)

    def _table(
        self, name: str, title: str, records: Sequence[Row], note: str = "", **links: list[str]
    ) -> None:
        """Nothing, where there are no records."""
        if records:
            frame = pd.DataFrame(records).dropna(axis=1, how="all")
            links["account"] = [address("latest", account) for account in frame["account"]]
            shown = frame if self.whole_desk else frame.drop(columns="account")
            self.page.table(name, title, shown, _PERCENT, note, links=links)


def _in_words(outlook: Outlook) -> str:
    if outlook.stopped:
        return f"nothing: {outlook.stopped}"
    counts = {"order": len(outlook.orders), "stop": len(outlook.stops)}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "nothing"


def _add_day(page: Document, rows: AccountRows, close: Row) -> None:
    last = close["date"]
    page.tiles = [
        Tile("Equity", f"{close['equity']:,.0f}", f"on {last}"),
        Tile("Day's PnL", number(close["pnl"], "+,.0f"), number(close["return"], "+.2%")),
        *(Tile(title, f"{close[key]:z,.0f}") for title, key in _BALANCES.items()),
    ]
    orders = day_orders(rows.on(last), last).drop(columns="security")
    done = orders[(orders["status"] != "open") | orders["value"].notna()]
    add_linked_table(page, rows, "orders_that_filled_or_ended", done, repeat(last))
    held = holdings(rows.on(last)).drop(columns=["date", "security"])
    held = held.sort_values("value", key=abs, ascending=False)
    # A decision records no weight for a holding that it keeps.
    held["target_weight"] = held["target_weight"].astype(object).where(held["target_weight"].notna(), "keep")
    add_linked_table(page, rows, "positions", held, repeat(last))


def _add_accounts(
    page: Document, name: str, title: str, frame: pd.DataFrame, columns: list[str], tab: str
) -> None:
    if len(frame):
        links = {"account": [address(tab, account) for account in frame["account"]]}
        shown = frame[["account", *columns]].dropna(axis=1, how="all")
        page.table(name, title, shown, PERCENT, links=links)
