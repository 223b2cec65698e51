"""A live account against its backtest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from fastapi import APIRouter, Response

from paperdesk.errors import counted
from paperdesk.reports.comparison import flat_settings, setting_name
from paperdesk.reports.dashboard.layout import Asked, Field, account_page, with_tabs
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.settings import setting_text
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import over_time, settings_in_force
from paperdesk.store.accounts import AccountRecord, all_accounts, find_account
from paperdesk.store.queries.account import AccountRows, snapshot

_MOST_HORIZONS = 120
_NO_DIFFERENCE = ("option.start", "option.end", "option.device", "option.copies")
router = APIRouter()


@router.get("/account/backtest")
def backtest(asked: Asked, against: str = "") -> Response:
    with snapshot(asked.home) as ledger:
        backtests = [account for account in all_accounts(ledger) if account.kind == "backtest"]

    choices = ["", *(other.name for other in backtests)]

    def fields(name: str | None) -> list[Field]:
        return [Field("against", name, choices=choices, blank="most alike")] if backtests else []

    def build(rows: AccountRows) -> str:
        page = account_page(rows)
        chosen = find_account(rows.ledger, against) if against else matching_backtest(rows, backtests)
        if chosen:
            add_backtest(page, rows, chosen)
        else:
            remedy = "Run one with `paperdesk backtest`."
            page.note(f"No backtest has this account's strategy and settings. {remedy}")
        return with_tabs(rows, "backtest", page, fields(chosen.name if chosen else None))

    return asked.answer("backtest", build, fields(against))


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
    returns, tested = (Performance.of(rows).returns for rows in (live, AccountRows(live.ledger, backtest)))
    if live.account.frequency != backtest.frequency:
        bars = f"{backtest.name} has {backtest.frequency} bars"
        page.warnings.append(f"{bars}, so the two cannot be drawn together.")
        return
    if differing := _differing(live, backtest):
        table = pd.DataFrame(differing, ["this_account", "backtest"]).T.rename_axis("setting")
        page.table("settings", f"Settings that differ from those of {backtest.name}", table)
    # On its first days a live account is still in cash, where an older backtest is already invested.
    invested = AccountRows(live.ledger, live.account).days()["traded"].cumsum().shift() > 0
    both = pd.DataFrame({"Live": returns[invested], "Backtest": tested}).dropna()
    if len(both):
        paths = (1 + both).cumprod() - 1
        gap = paths["Live"] - paths["Backtest"]
        figure = charts.lines(paths, percent=True).update_traces(line={"dash": "dot"}, selector=1)
        page.figure(f"Return against {backtest.name}", figure, _who_is_ahead(paths))
        figure = charts.lines(gap.rename("Gap"), percent=True).update_layout(height=180)
        page.figure("Live less backtest", figure)
    earlier = tested[tested.index < pd.Timestamp(live.account.start)]
    if len(returns) and len(earlier) >= 4:
        _within_range(page, returns, earlier, backtest.name)
    elif not len(both):
        page.note(f"Since its first fill, the account shares no day with {backtest.name}.")


def _who_is_ahead(paths: pd.DataFrame) -> str:
    live, tested = paths.iloc[-1]
    points = round(100 * (live - tested), 2)
    lead = f"{'ahead of' if points > 0 else 'behind'} the backtest by {abs(points):.2f} percentage points"
    return (
        f"The live account is {lead if points else 'level with the backtest'}: {live:+z.2%} against "
        f"{tested:+z.2%}, over the {counted(len(paths), 'day')} that they share after its first fill."
    )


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


def _differing(live: AccountRows, backtest: AccountRecord) -> dict[str, tuple[str, str]]:
    """The live account's value and the backtest's, of each setting that differs on any day of the range."""
    ours = over_time({day: flat_settings(settings) for day, settings in settings_in_force(live).items()})
    theirs = flat_settings(backtest.settings)
    return {
        setting_name(key): (setting_text(ours.get(key)) or "none", setting_text(theirs.get(key)) or "none")
        for key in ours | theirs
        if key not in _NO_DIFFERENCE and ours.get(key) != theirs.get(key)
    }
