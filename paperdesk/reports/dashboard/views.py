"""The dashboard's pages, as documents."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from paperdesk.reports.caveats import warnings_about
from paperdesk.reports.display import PERCENT, sections
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document, Record, Tile
from paperdesk.reports.pages.tables import label, number
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import settings_in_force
from paperdesk.reports.tear_sheet import NO_DAY, account_description, strategy_name
from paperdesk.reports.why import STEPS
from paperdesk.scheduler.status import account_status
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows, latest_orders, live_accounts
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import latest_pnl, list_accounts

_MOST_ROWS_TODAY = 200
_MOST_HORIZONS = 120
_LINKED = "A symbol links to the trail behind it."
_BALANCES = {"cash": "cash", "long": "long_value", "short": "short_value"}


def address(tab: str, account: str, /, **query: object) -> str:
    """The name goes in the query, where a slash or two dots in it mean nothing."""
    given = {key: value for key, value in query.items() if value}
    return f"/account/{tab}?{urlencode({'name': account, **given})}"


def account_page(rows: AccountRows) -> Document:
    account = rows.account
    return Document(account.name, f"{account_description(account)}.", warnings=warnings_about(rows))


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
        add_linked_table(page, name, shown, shown["account"], more if len(frame) > len(shown) else _LINKED)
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


def add_linked_table(
    page: Document, name: str, frame: pd.DataFrame, accounts: Iterable[str], note: str = _LINKED
) -> None:
    """A table whose symbols link to `why`, on the day of the fill where there was one."""
    days = frame["date"].dt.strftime("%Y-%m-%d")
    days = frame["filled_on"].fillna(days) if "filled_on" in frame else days
    trails = zip(accounts, frame["symbol"], days, strict=False)
    links = {"symbol": [address("why", account, symbol=symbol, date=day) for account, symbol, day in trails]}
    if "account" in frame:
        links["account"] = [address("latest", account) for account in frame["account"]]
    shown = frame.dropna(axis=1, how="all").reset_index(drop=True)
    page.table(name, label(name), shown, PERCENT, note if len(frame) else "", links=links)


def add_trails(page: Document, trails: pd.DataFrame) -> None:
    for count, (_, trail) in enumerate(trails.iterrows(), 1):
        several = f" ({count} of {len(trails)})" if len(trails) > 1 else ""
        page.heading(f"{trail['symbol']} on {trail['date']}{several}")
        page.note(trail["answer"])
        for step, fields in sections(trail, STEPS).items():
            page.parts.append(Record(step, {label(name): text for name, text in fields}))


def matching_backtest(live: AccountRows, backtests: Sequence[AccountRecord]) -> AccountRecord | None:
    """Of those with its strategy and settings, at any time: the most alike otherwise, then the latest."""
    strategies = [
        (settings["strategy"], settings["settings"]) for settings in settings_in_force(live).values()
    ]
    return min(
        (
            other
            for other in backtests
            if (other.settings["strategy"], other.settings["settings"]) in strategies
        ),
        key=lambda other: (other.data != live.account.data, len(_differing(live, other)), -other.id),
        default=None,
    )


def add_backtest(page: Document, live: AccountRows, backtest: AccountRecord) -> None:
    performance = Performance.of(live)
    returns, tested = performance.returns, Performance.of(AccountRows(live.ledger, backtest)).returns
    if live.account.frequency != backtest.frequency:
        bars = f"{backtest.name} has {backtest.frequency} bars"
        page.warnings.append(f"{bars}, so the two cannot be drawn together.")
        return
    if differing := _differing(live, backtest):
        page.warnings.append(f"{backtest.name} differs in: {', '.join(differing)}.")
    # On its first days a live account is still in cash, where an older backtest is already invested.
    invested = performance.days["traded"].cumsum().shift() > 0
    both = pd.DataFrame({"Live": returns[invested], "Backtest": tested}).dropna()
    if len(both):
        paths = (1 + both).cumprod() - 1
        gap = paths["Live"] - paths["Backtest"]
        figure = charts.lines(paths, percent=True).update_traces(line={"dash": "dot"}, selector=1)
        note = f"Over {len(both):,} days since the first fill, they end {abs(gap.iloc[-1]):.2%} apart."
        page.figure(f"Return against {backtest.name}", figure, note)
        figure = charts.lines(gap.rename("Gap"), percent=True).update_layout(height=180)
        page.figure("Live less backtest", figure)
    earlier = tested[tested.index < pd.Timestamp(live.account.start)]
    if len(returns) and len(earlier) >= 4:
        _within_range(page, returns, earlier, backtest.name)
    elif not len(both):
        page.note(f"Since its first fill, the account shares no day with {backtest.name}.")


def _within_range(page: Document, returns: pd.Series, earlier: pd.Series, name: str) -> None:
    growth = np.append(1, (1 + earlier).cumprod())
    longest = min(len(returns), len(earlier) // 2)
    horizons = np.unique(np.linspace(1, longest, _MOST_HORIZONS).astype(int))
    spans = [np.quantile(growth[days:] / growth[:-days] - 1, [0.05, 0.95, 0.5]) for days in horizons]
    curves = pd.DataFrame(spans, returns.index[horizons - 1], ["5%", "95%", "Backtest's median"])
    curves = curves.reindex(returns.index).interpolate(limit_area="inside")
    figure = charts.lines(curves.assign(Live=(1 + returns).cumprod() - 1), percent=True)
    for edge in figure.data[:2]:
        edge.update(mode="lines", line={"width": 0, "color": charts.MUTED}, showlegend=False)
    figure.data[1].update(fill="tonexty", fillcolor="rgba(152, 162, 176, 0.2)")
    figure.data[2].line = {"color": charts.MUTED, "dash": "dot"}
    figure.data[3].line = {"color": charts.GAIN, "width": 2}
    note = "The band holds 90% of the backtest's returns over as many days, before the live account began."
    page.figure(f"Return within the range of {name}", figure, note)


def _differing(live: AccountRows, backtest: AccountRecord) -> list[str]:
    """On any of the live account's days."""
    history = settings_in_force(live).values()
    keys = [key for key in live.account.settings if key not in ("start", "end", "device")]
    return [key for key in keys if any(settings[key] != backtest.settings.get(key) for settings in history)]
