"""An account's days: a calendar, the best and the worst, and what happened on any one."""

from bisect import bisect_left
from calendar import Calendar as Weeks
from dataclasses import dataclass
from datetime import date
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
from fastapi import APIRouter, Response

from paperdesk.dates import to_date
from paperdesk.errors import InputError, counted
from paperdesk.reports.breakdowns import group_holdings, holdings_pnl
from paperdesk.reports.caveats import NOT_TRADABLE
from paperdesk.reports.dashboard.layout import (
    Asked,
    Field,
    Links,
    account_page,
    link,
    links_of,
    range_warnings,
    why_links,
    with_tabs,
)
from paperdesk.reports.display import PERCENT
from paperdesk.reports.pages.document import Document, Tile
from paperdesk.reports.pages.tables import number
from paperdesk.reports.performance import COSTS, Performance
from paperdesk.reports.sleeves import strategy_pnl
from paperdesk.reports.tear_sheet import NO_DAY, account_description
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.trail import day_orders, trading_days

_EXTREMES = 10
_PARTS = ["price_pnl", "dividends", *COSTS]
_HOLDINGS = "Worst first. The rows sum to the day's PnL. Weights are those of the close before."
_ORDERS = "Those placed, waiting or ended that day, as they stood at its close, with that day's fills."
router = APIRouter()


class Cell(NamedTuple):
    day: date
    address: str = ""  # empty where the account has no such day
    gain: str = ""
    shade: float = 0.0  # from -1 to 1
    incident: bool = False


@dataclass(frozen=True)
class Calendar:
    year: int
    years: Links
    weekdays: list[str]
    months: dict[str, list[Cell | None]]  # week after week; None for the days of other months
    template = "calendar.html"


@router.get("/account/days")
def days(asked: Asked, year: int | None = None) -> Response:
    def build(rows: AccountRows) -> str:
        page, performance = account_page(rows), Performance.of(rows)
        if performance.days.empty:
            page.note(NO_DAY)
        else:
            _add_extremes(page, rows, performance)
            page.parts.append(_calendar(rows, performance.returns, year))
        return with_tabs(rows, "days", page)

    return asked.answer("days", build)


def _add_extremes(page: Document, rows: AccountRows, performance: Performance) -> None:
    table = performance.days[["pnl", "equity"]].assign(**{"return": performance.returns})
    table = table[["return", "pnl", "equity"]].sort_values("return", kind="stable")
    for name, chosen in {
        "worst": table[table["return"] < 0],
        "best": table[table["return"] > 0][::-1],
    }.items():
        shown = chosen.head(_EXTREMES).reset_index()
        page.table(name, f"{name.capitalize()} days", shown, PERCENT, half=True, links=links_of(rows, shown))


def _calendar(rows: AccountRows, returns: pd.Series, year: int | None) -> Calendar:
    years = returns.index.year.unique().tolist()
    year = years[-1] if year is None else year
    if year not in years:
        raise InputError(f"The range has no day in {year}. Choose a year from {years[0]} to {years[-1]}.")
    strongest = float(returns.abs().quantile(0.97)) or 1.0  # one crash must not bleach the rest
    gains = {day.date(): gain for day, gain in returns[str(year) : str(year)].items()}
    incidents = {day.date() for day in rows.incidents()["date"]}
    width = 7 if (returns.index.day_of_week > 4).any() else 5

    def cell(day: date) -> Cell:
        if (gain := gains.get(day)) is None:
            return Cell(day)
        shade = round(float(np.clip(gain / strongest, -1, 1)), 2)
        return Cell(day, link(rows, "day", date=day), number(gain, "+.2%"), shade, day in incidents)

    months = {
        f"{date(year, month, 1):%B}": [
            cell(day) if day.month == month else None
            for week in Weeks().monthdatescalendar(year, month)
            if any(day.month == month for day in week[:width])
            for day in week[:width]
        ]
        for month in sorted({day.month for day in gains})
    }
    others = {
        str(other): "" if other == year else f"{link(rows, 'days', year=other)}#calendar" for other in years
    }
    return Calendar(year, Links(others), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][:width], months)


@router.get("/account/day")
def day(asked: Asked, date: str = "") -> Response:
    def build(rows: AccountRows) -> str:
        dates = trading_days(rows)
        if not dates:
            return with_tabs(rows, "days", Document(rows.account.name, parts=[NO_DAY]))
        wanted = str(to_date(date)) if date else rows.last_day() or dates[0]
        if not dates[0] <= wanted <= dates[-1]:
            raise InputError(f"The account has no day {wanted}. It has run from {dates[0]} to {dates[-1]}.")
        place = bisect_left(dates, wanted)
        page = _day_page(rows, dates[place], dates[max(place - 1, 0) : place + 2])
        if dates[place] != wanted:
            page.warnings.insert(0, f"{wanted} was not one of its trading days, so this is the next.")
        return with_tabs(rows, "days", page, [Field("date", dates[place], "date")])

    return asked.answer("days", build, [Field("date", date, "date")])


def _day_page(rows: AccountRows, day: str, around: list[str]) -> Document:
    that_day, account = rows.on(day), rows.account
    performance, incidents = Performance.of(that_day), that_day.incidents()
    page = Document(f"{account.name} on {day}", f"{to_date(day):%A}. {account_description(account)}.")
    page.warnings = [*[NOT_TRADABLE] * (account.fill == "same-close"), *range_warnings(rows, day)]
    close, gain = performance.days.iloc[0], performance.returns.iloc[0]
    moved = f"after {close['cash_flow']:+,.0f} in cash flows" if close["cash_flow"] else "at the close"
    page.tiles = [
        Tile("Day's PnL", number(close["pnl"], "+,.2f"), number(gain, "+.2%")),
        Tile("Equity", f"{close['equity']:,.0f}", moved),
        Tile("Traded", f"{close['traded']:,.0f}", counted(int(close["fills"]), "fill")),
        Tile("Costs", f"{close[COSTS].sum():z,.2f}", "fees, slippage, borrow"),
    ]
    page.parts.append(_steps(rows, day, around))
    if len(incidents):
        shown = incidents[["kind", "message"]].assign(stopped_the_decision=incidents["stopped"])
        page.table("incidents", "Incidents", shown)
    amounts = ["pnl", *(name for name in _PARTS if close[name])]
    if account.strategy == "blend":
        sleeves = strategy_pnl([that_day]).rename(columns={"strategy": "sleeve"})
        page.table("sleeves", "PnL by sleeve", sleeves[["sleeve", *amounts, "share"]], ["share"])
    held = _holdings(that_day, close["interest"], amounts)
    _add_table(page, rows, day, "holdings", "PnL by holding", held, _HOLDINGS)
    _add_table(page, rows, day, "orders", "Orders and fills", day_orders(rows, day), _ORDERS)
    if len(events := that_day.events()):
        _add_table(page, rows, day, "events", "Corporate actions", events.drop(columns="date"))
    return page


def _steps(rows: AccountRows, day: str, around: list[str]) -> Links:
    """To the days on either side, within the range."""
    steps = {
        "← Previous day" if other < day else "Next day →": link(rows, "day", date=other)
        for other in around
        if other != day and not range_warnings(rows, other)
    }
    year = None if range_warnings(rows, day) else day[:4]
    return Links(steps | {"Calendar": f"{link(rows, 'days', year=year)}#calendar"})


def _holdings(that_day: AccountRows, interest: float, amounts: list[str]) -> pd.DataFrame:
    """Under the tickers of that day, and with interest in the last row."""
    before, after = (
        that_day.on(day).positions().set_index("security")
        for day in (that_day.day_before(), that_day.last_day())
    )
    table = group_holdings(holdings_pnl([that_day]), "symbol", interest)
    tickers = {**before["symbol"], **after["symbol"]}
    table["symbol"] = list(map(tickers.get, table["security"], table["symbol"]))
    table["weight"] = table["security"].map(before["weight"])
    table["shares_before"], table["shares_after"] = (
        table["security"].map(held["quantity"]) for held in (before, after)
    )
    table = pd.concat([table[:-1][::-1], table[-1:]])
    return table[["symbol", *amounts, "weight", "shares_before", "shares_after", "security"]]


def _add_table(
    page: Document, rows: AccountRows, day: str, name: str, title: str, frame: pd.DataFrame, note: str = ""
) -> None:
    """Each row leads to its symbol's page, and to the trail behind it."""
    held = frame["security"].notna().tolist()
    trails = why_links(rows, frame["symbol"], repeat(day))
    shown = frame.drop(columns="security").dropna(axis=1, how="all").reset_index(drop=True)
    if len(shown):
        shown.insert(2, "trail", ["why" if is_held else "" for is_held in held])
        trails = [trail if is_held else "" for trail, is_held in zip(trails, held, strict=True)]
    page.table(
        name, title, shown, PERCENT, note * bool(len(shown)), links=links_of(rows, frame) | {"trail": trails}
    )
