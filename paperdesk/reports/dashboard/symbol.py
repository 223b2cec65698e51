"""One symbol in one account: its price, the account's fills, its score and its position."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
from fastapi import APIRouter, Response

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.symbols import Tickers, canonical
from paperdesk.reports.dashboard.layout import (
    Asked,
    Field,
    Links,
    account_page,
    link,
    links_of,
    why_links,
    with_tabs,
)
from paperdesk.reports.dashboard.trades import PAGE_ROWS, add_trips
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.scores import Scores
from paperdesk.reports.tear_sheet import NO_DAY
from paperdesk.reports.trades import round_trips
from paperdesk.reports.why import security_named
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.trail import TrailRows
from paperdesk.store.sleeves import sleeve_names
from paperdesk.workspace import Workspace

_MOST_FILLS = 300
_MOST_SCORES = 250
_FEW_DAYS = 15
_MOST_EVENTS = 100
_EARLIER = "Choose an earlier end to see earlier ones."
router = APIRouter()


@router.get("/account/symbol")
def symbol_page(asked: Asked, symbol: str = "") -> Response:
    fields = [Field("symbol", symbol)]

    def build(rows: AccountRows) -> str:
        page = account_page(rows)
        if not rows.account.last_day:
            page.note(NO_DAY)
        elif symbol.strip():
            _add_symbol(page, rows, asked.home, symbol)
        else:
            _add_choices(page, rows)
        return with_tabs(rows, "symbol", page, fields)

    return asked.answer("symbol", build, fields)


def _add_choices(page: Document, rows: AccountRows) -> None:
    day = rows.last_day()
    held = rows.on(day).positions().sort_values("symbol")
    page.note("Name a symbol to see its price, fills, score and position.")
    if len(held):
        page.note(f"These were held on {day}:")
        pairs = zip(held["symbol"], held["security"], strict=True)
        page.parts.append(
            Links({symbol: link(rows, "symbol", symbol=security) for symbol, security in pairs})
        )


def _add_symbol(page: Document, rows: AccountRows, home: Workspace, symbol: str) -> None:
    scores, traded, ticker = Scores(home, rows), rows.securities()["symbol"], canonical(symbol)
    # A ticker can have been reused. As an id, it means the first security that had it.
    meant = [*traded.index[traded.index == ticker], *traded.index[traded == ticker]]
    last_day = rows.last_day() or str(rows.account.start)
    security = meant[0] if meant else security_named(rows, scores, symbol, date.fromisoformat(last_day))
    ledger, market = TrailRows(rows, security), scores.market()
    history, fills = ledger.history(), ledger.last_fills(_MOST_FILLS)
    if history.empty:
        raise InputError(f"No trading day lies in that range. The last is {rows.account.last_day}.")
    first, latest = Tickers.first_ticker(security), traded.get(security, ticker)
    page.title = f"{latest} in {page.title}"
    page.summary += f" It was first listed as {first}." * (first != latest)
    alike = (
        (traded == latest)
        | traded.index.isin([first, latest])
        | traded.index.astype(str).str.startswith(f"{first}@")
    )
    if others := [other for other in traded.index[alike] if other != security]:
        page.warnings.append("This ticker has named more than one security. The others are linked below.")
        page.parts.append(Links({other: link(rows, "symbol", symbol=other) for other in others}))

    _add_price(page, market, security, history, fills)
    if history["weight"].notna().any():
        weight = charts.lines(history["weight"].fillna(0.0).rename("Weight"), percent=True)
        weight.update_traces(fill="tozeroy", line={"shape": "hv", "width": 1}).update_layout(height=200)
        page.figure("Position", weight, "As a share of equity, at each close.")
    else:
        page.note("The account did not hold it at any close of the range.")
    _add_scores(page, ledger, scores)
    if security in traded:
        trips = round_trips(rows, security, PAGE_ROWS)
        add_trips(page, rows, trips[trips["security"] == security] if others else trips)
        if (count := trips.attrs["rows"]) > len(trips):
            page.parts.append(Links({f"All {count:,} round trips": link(rows, "trips", symbol=security)}))
    _add_fills(page, rows, fills)
    if len(events := ledger.all_events()):
        shown = events.head(_MOST_EVENTS)
        note = f"The latest {len(shown)} of {len(events)}. {_EARLIER}" * (len(shown) < len(events))
        page.table("events", "Corporate actions", shown, note=note, links=links_of(rows, shown))


def _add_price(
    page: Document, market: Market | None, security: str, history: pd.DataFrame, fills: pd.DataFrame
) -> None:
    if market and security in market.column_of:
        price, note = _closes(market, market.column_of[security], history.index)
    else:
        price = history["price"].combine_first(fills.groupby("date")["price"].first())
        note = "Only the prices that the ledger recorded, which are not adjusted for splits."
        page.warnings.append(
            "Its data set has been deleted or replaced, so other prices and scores are left out."
        )
    if price.isna().all():
        page.note("It has no price in the range.")
        return
    price = price[price.first_valid_index() : price.last_valid_index()]
    figure = charts.lines(price.rename("Close")).update_traces(line={"color": "#667085", "width": 1.2})
    sides = [("Bought", "triangle-up", charts.GAIN, 1), ("Sold", "triangle-down", charts.LOSS, -1)]
    for name, shape, colour, sign in sides:
        if (side := fills[fills["quantity"] * sign > 0]).empty:
            continue
        figure.add_scatter(
            name=name,
            x=side["date"].to_numpy("M8[ms]").astype(float),
            y=price.reindex(side["date"], method="ffill").fillna(price.iloc[-1]).to_numpy(),
            text=[f"{abs(fill.quantity):,.10g} at {fill.price:,.4f}" for fill in side.itertuples()],
            hovertemplate=f"{name} %{{text}}<extra></extra>",
            mode="markers",
            marker={"symbol": shape, "color": colour, "size": 9},
        )
    latest = f"The latest {len(fills)} fills are" if len(fills) == _MOST_FILLS else "Fills are"
    if len(history) > _FEW_DAYS:  # markers would widen the axis, out of line with the position's
        figure.update_xaxes(range=history.index[[0, -1]].astype(str))
    page.figure("Price and fills", figure, f"{note} {latest} drawn at their day's close.")


def _closes(market: Market, column: int, days: pd.DatetimeIndex) -> tuple[pd.Series, str]:
    """With what to know of them. Raw prices are put into the shares of the last day."""
    closes = pd.Series(market.close[:, column], pd.DatetimeIndex(market.dates)).reindex(days)
    if not market.raw:
        return closes, "Adjusted for splits and dividends."
    splits, numbers = market.traded_splits(), days.to_numpy("M8[D]").astype(int)
    within = (splits[:, 0] == column) & (splits[:, 1] > numbers[0]) & (splits[:, 1] <= numbers[-1])
    for _, day, ratio in splits[within]:
        closes /= np.where(numbers < day, ratio, 1)
    return closes, "Adjusted for the splits in the range." if within.any() else "As traded."


def _add_scores(page: Document, ledger: TrailRows, scores: Scores) -> None:
    for sleeve in sleeve_names(ledger.rows.account):
        decisions = replace(ledger, sleeve=sleeve).last_decisions(_MOST_SCORES)
        if len(found := replace(scores, sleeve=sleeve).history(ledger.security, decisions)):
            figure = charts.lines(found.rename("Score")).update_layout(height=200)
            latest = f"At the latest {_MOST_SCORES} decisions. {_EARLIER}"
            note = latest if len(decisions) == _MOST_SCORES else "At each decision."
            page.figure(f"Score in sleeve {sleeve}" if sleeve else "Score", figure, note)


def _add_fills(page: Document, rows: AccountRows, fills: pd.DataFrame) -> None:
    trails = why_links(rows, fills["symbol"], (day.date() for day in fills["date"]))
    shown = fills.assign(trail="why").dropna(axis=1, how="all")
    note = f"The latest {len(fills)}. {_EARLIER}" * (len(fills) == _MOST_FILLS)
    links = links_of(rows, fills[["date"]]) | {"trail": trails}
    page.table("fills", "Fills, in the shares and prices of their day", shown, note=note, links=links)
