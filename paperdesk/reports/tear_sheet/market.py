"""The parts of a tear sheet that set an account against the market."""

import pandas as pd

from paperdesk.market.dataset import Version
from paperdesk.reports import metrics
from paperdesk.reports.benchmark import factor_sample
from paperdesk.reports.display import PERCENT
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import factor_loadings

_FACTORS = {
    "alpha": "Fama-French alpha",
    "mkt_rf": "Market",
    "smb": "Size",
    "hml": "Value",
    "rmw": "Profitability",
    "cma": "Investment",
    "mom": "Momentum",
}


def measures(document: Document, performance: Performance, benchmark: pd.Series) -> None:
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


def loadings(document: Document, performance: Performance, benchmark: pd.Series, data: Version) -> None:
    excess = (benchmark - performance.bill_returns).to_frame("beta")
    table = factor_loadings(performance.excess_returns, excess, performance.periods_a_year)
    if sample := factor_sample(data, performance):
        table = pd.concat([table, factor_loadings(*sample).rename(index=_FACTORS)])
    table = table[["estimate", "error", "t"]].dropna().rename_axis("measure")
    note = "Alphas are annual. Errors allow for autocorrelation (Newey-West)." if len(table) else ""
    document.table("loadings", "Alpha and beta", table, ["alpha", _FACTORS["alpha"]], note, half=True)
