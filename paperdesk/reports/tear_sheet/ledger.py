"""The parts of a tear sheet that need only the ledger."""

import calendar
from math import sqrt

import pandas as pd

from paperdesk.reports import metrics
from paperdesk.reports.breakdowns import NO_SECTOR, by_period, group_holdings, holdings_pnl
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.cells import label
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import COSTS, Performance
from paperdesk.store.queries.account import AccountRows

_EXTREMES = 10
_LOG_SCALE_FROM = 5  # the highest equity over the lowest


def equity(document: Document, performance: Performance, benchmark: pd.Series | None) -> None:
    returns = {"Account": performance.returns, "Before costs": performance.gross_returns}
    if benchmark is not None:
        returns[str(benchmark.name)] = benchmark
    curves = performance.starting_equity * (1 + pd.DataFrame(returns)).cumprod()
    log = bool(0 < curves.min(axis=None) < curves.max(axis=None) / _LOG_SCALE_FROM)
    figure = charts.lines(curves, log=log).update_yaxes(hoverformat=",.0f")
    figure.data[0].update(line={"width": 2}, zorder=1)
    figure.data[1].line = {"color": "#9dbde0", "width": 1.2}
    if benchmark is not None:
        figure.data[2].line = {"color": charts.MUTED, "width": 1.2}
    document.figure("Equity, on a log scale" if log else "Equity", figure)


def risk(document: Document, performance: Performance) -> None:
    fall = charts.lines(metrics.drawdown(performance.returns), percent=True)
    fall.update_traces(
        fill="tozeroy", fillcolor="rgba(200, 85, 61, 0.18)", line={"color": charts.LOSS, "width": 1}
    )
    periods = performance.periods_a_year
    window, span = (3 * periods, "three years") if periods == 12 else (periods, "a year")
    if len(performance.days) < 1.5 * window:
        window, span = window // 4, "nine months" if periods == 12 else "three months"
    excess = performance.excess_returns.rolling(window)
    sharpe = (excess.mean() / excess.std().where(lambda spread: spread > 1e-9) * sqrt(periods)).dropna()
    document.figure("Drawdown", fall, half=len(sharpe) > 1)
    if len(sharpe) > 1:
        document.figure(
            f"Sharpe ratio over {span}, rolling", charts.lines(sharpe.rename("Sharpe")), half=True
        )


def months(document: Document, performance: Performance) -> None:
    gains, dates = 1 + performance.returns, performance.returns.index
    table = gains.groupby([dates.year, dates.month]).prod().unstack().reindex(columns=range(1, 13))
    table = table.set_axis(calendar.month_abbr[1:], axis=1).assign(Year=gains.groupby(dates.year).prod())
    document.figure("Return by month", charts.heat_map(table - 1, percent=True))


def trading(document: Document, performance: Performance) -> None:
    days = performance.days
    held = days[["long_value", "short_value"]].set_axis(["Long", "Short"], axis=1)
    held = held.assign(Net=held.sum(axis=1)).div(days["equity"].where(days["equity"] > 0), axis=0)
    exposure = charts.lines(held, percent=True)
    for trace, colour in zip(exposure.data, (charts.GAIN, charts.LOSS, charts.MUTED), strict=True):
        trace.line = {"color": colour, "width": 1.2}
    document.figure("Exposure", exposure, "As a share of equity, at each close.", half=True)

    turnover = (days["traded"] / performance.opening_equity).rename("Turnover")
    period = "year" if len(days) > 12 * performance.periods_a_year else "month" if len(days) > 60 else "day"
    if period != "day":
        turnover = turnover.resample("YS" if period == "year" else "MS").sum()
    note = "Purchases and sales together, as a multiple of equity."
    document.figure(f"Turnover by {period}", charts.bars(turnover), note, half=True)

    costs = charts.lines(days[COSTS].cumsum().rename(columns=str.capitalize))
    document.figure("Costs, cumulative", costs.update_yaxes(hoverformat=",.2f"), half=True)
    gains, paid = days[["price_pnl", "dividends", "interest"]].sum(), -days[COSTS].sum()
    amounts = pd.Series({**gains, "gross_pnl": gains.sum(), **paid, "net_pnl": days["pnl"].sum()})
    table = pd.DataFrame({"line": amounts.index.map(label), "amount": amounts.to_numpy()})
    table["of_starting_equity"] = table["amount"] / performance.starting_equity
    break_even = performance.details()["break_even_bps"]
    note = (
        f"Trading costs of {break_even:.1f} bps a half turn would leave only the bill rate."
        if break_even > 0
        else ""
    )
    document.table("costs", "From gross to net", table, ["of_starting_equity"], note, half=True)


def attribution(document: Document, rows: AccountRows, performance: Performance) -> None:
    held, interest = holdings_pnl([rows]), float(performance.days["interest"].sum())
    sectors, sides, symbols = (group_holdings(held, by, interest) for by in ("sector", "side", "symbol"))
    parts = [name for name in ("price_pnl", "dividends", "interest", *COSTS) if performance.days[name].any()]
    amounts = ["pnl", *parts]
    if not interest:
        sectors, sides = sectors.iloc[:-1], sides.iloc[:-1]
    by_sector = sectors.set_index("sector")["pnl"].rename("PnL")
    if (held["sector"] != NO_SECTOR).any():
        document.figure("PnL by sector", charts.ranked_bars(by_sector))
    document.table("sides", "PnL by side", sides[["side", *amounts]])
    symbols = symbols.iloc[:-1][["symbol", "traded", "pnl"]]  # the last row is interest's
    best, worst = symbols[symbols["pnl"] > 0], symbols[symbols["pnl"] < 0][::-1]
    document.table("best", "Largest gains", best.head(_EXTREMES), half=True)
    document.table("worst", "Largest losses", worst.head(_EXTREMES), half=True)
    years = by_period(performance, "year")[["year", "return", *amounts, "equity"]]
    document.table("years", "PnL by year", years, ["return"])
