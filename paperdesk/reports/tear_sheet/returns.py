"""Equity, risk and monthly returns, and the account against the market."""

import calendar
from math import sqrt

import pandas as pd

from paperdesk.data.dataset import Version
from paperdesk.reports import metrics
from paperdesk.reports.benchmark import factor_sample
from paperdesk.reports.display import PERCENT
from paperdesk.reports.loaded import LoadedData
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import factor_loadings

_LOG_SCALE_FROM = 5  # the highest equity over the lowest
_FACTORS = {
    "alpha": "Fama-French alpha",
    "mkt_rf": "Market",
    "smb": "Size",
    "hml": "Value",
    "rmw": "Profitability",
    "cma": "Investment",
    "mom": "Momentum",
}


def add_returns(
    document: Document, performance: Performance, data: LoadedData | None, benchmark_name: str | None
) -> None:
    benchmark = data.benchmark(performance, benchmark_name) if data else None
    _equity(document, performance, benchmark)
    _risk(document, performance)
    _months(document, performance)
    if data and benchmark is not None:
        _measures(document, performance, benchmark)
        _loadings(document, performance, benchmark, data.version)


def _equity(document: Document, performance: Performance, benchmark: pd.Series | None) -> None:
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


def _risk(document: Document, performance: Performance) -> None:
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


def _months(document: Document, performance: Performance) -> None:
    gains, dates = 1 + performance.returns, performance.returns.index
    table = gains.groupby([dates.year, dates.month]).prod().unstack().reindex(columns=range(1, 13))
    table = table.set_axis(calendar.month_abbr[1:], axis=1).assign(Year=gains.groupby(dates.year).prod())
    document.figure("Return by month", charts.heat_map(table - 1, percent=True))


def _measures(document: Document, performance: Performance, benchmark: pd.Series) -> None:
    shared, periods = benchmark.notna(), performance.periods_a_year

    def of(returns: pd.Series) -> dict[str, float]:
        excess = returns - performance.bill_returns[shared]
        return {
            "total_return": metrics.total_return(returns),
            **({"annual_return": metrics.annual_return(returns, periods)} if len(returns) >= periods else {}),
            "volatility": metrics.volatility(returns, periods),
            "sharpe": metrics.sharpe(excess, periods),
            "sortino": metrics.sortino(excess, periods),
            "max_drawdown": metrics.max_drawdown(returns),
            "hit_rate": metrics.hit_rate(returns),
        }

    series = {
        "account": performance.returns,
        "before_costs": performance.gross_returns,
        "benchmark": benchmark,
    }
    table = pd.DataFrame({name: of(own[shared]) for name, own in series.items()}).rename_axis("measure")
    note = (
        "" if shared.all() else f"Over the {shared.sum():,} of {len(shared):,} days that the benchmark has."
    )
    document.table("measures", f"Against {benchmark.name}", table, PERCENT, note, half=True)


def _loadings(document: Document, performance: Performance, benchmark: pd.Series, data: Version) -> None:
    excess = (benchmark - performance.bill_returns).to_frame("beta")
    table = factor_loadings(performance.excess_returns, excess, performance.periods_a_year)
    if sample := factor_sample(data, performance):
        table = pd.concat([table, factor_loadings(*sample).rename(index=_FACTORS)])
    table = table[["estimate", "error", "t"]].dropna().rename_axis("measure")
    note = "Alphas are annual. Errors allow for autocorrelation (Newey-West)." if len(table) else ""
    document.table("loadings", "Alpha and beta", table, ["alpha", _FACTORS["alpha"]], note, half=True)
