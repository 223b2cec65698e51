"""A live account drawn against its backtest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import settings_in_force
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows

_MOST_HORIZONS = 120


def own_backtest(live: AccountRows, backtests: Sequence[AccountRecord]) -> AccountRecord | None:
    """Of those with its strategy and settings, at any time: the most alike otherwise, then the latest."""
    had = [(own["strategy"], own["settings"]) for own in settings_in_force(live).values()]
    return min(
        (own for own in backtests if (own.settings["strategy"], own.settings["settings"]) in had),
        key=lambda own: (own.data != live.account.data, len(_differing(live, own)), -own.id),
        default=None,
    )


def against_backtest(document: Document, live: AccountRows, backtest: AccountRecord) -> None:
    performance = Performance.of(live)
    returns, tested = performance.returns, Performance.of(AccountRows(live.ledger, backtest)).returns
    if live.account.frequency != backtest.frequency:
        document.warnings.append(
            f"{backtest.name} has {backtest.frequency} bars, so the two cannot be drawn together."
        )
        return
    if differing := _differing(live, backtest):
        document.warnings.append(f"{backtest.name} differs in: {', '.join(differing)}.")
    # On its first days a live account is still in cash, where an older backtest is already invested.
    invested = performance.days["traded"].cumsum().shift() > 0
    both = pd.DataFrame({"Live": returns[invested], "Backtest": tested}).dropna()
    if len(both):
        paths = (1 + both).cumprod() - 1
        gap = paths["Live"] - paths["Backtest"]
        figure = charts.lines(paths, percent=True).update_traces(line={"dash": "dot"}, selector=1)
        note = f"Over {len(both):,} days since the first fill, they end {abs(gap.iloc[-1]):.2%} apart."
        document.figure(f"Return against {backtest.name}", figure, note)
        document.figure(
            "Live less backtest", charts.lines(gap.rename("Gap"), percent=True).update_layout(height=180)
        )
    earlier = tested[tested.index < pd.Timestamp(live.account.start)]
    if len(returns) and len(earlier) >= 4:
        _within_range(document, returns, earlier, backtest.name)
    elif not len(both):
        document.note(f"Since its first fill, the account shares no day with {backtest.name}.")


def _within_range(document: Document, returns: pd.Series, earlier: pd.Series, name: str) -> None:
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
    document.figure(f"Return within the range of {name}", figure, note)


def _differing(live: AccountRows, backtest: AccountRecord) -> list[str]:
    """On any of the live account's days."""
    eras = settings_in_force(live).values()
    return [
        key
        for key in live.account.settings
        if key not in ("start", "end", "device")
        and any(own[key] != backtest.settings.get(key) for own in eras)
    ]
