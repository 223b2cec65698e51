"""A live account against its backtest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paperdesk.reports.dashboard.layout import Field, Served, account_page, with_tabs
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import settings_in_force
from paperdesk.store.accounts import AccountRecord, all_accounts, find_account
from paperdesk.store.queries.account import AccountRows, read_account

_MOST_HORIZONS = 120
router = APIRouter(default_response_class=HTMLResponse)


@router.get("/account/backtest")
def backtest(home: Served, name: str, against: str = "") -> str:
    with read_account(home, name) as rows:
        document = account_page(rows)
        backtests = [account for account in all_accounts(rows.ledger) if account.kind == "backtest"]
        chosen = find_account(rows.ledger, against) if against else matching_backtest(rows, backtests)
        if chosen:
            add_backtest(document, rows, chosen)
        else:
            remedy = "Run one with `paperdesk backtest`."
            document.note(f"No backtest has this account's strategy and settings. {remedy}")
        choices = ["", *(account.name for account in backtests)]
        fields = [Field("against", chosen and chosen.name, choices=choices)] if backtests else []
        return with_tabs(rows, "backtest", document, fields)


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
