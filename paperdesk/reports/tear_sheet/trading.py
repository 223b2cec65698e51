"""Exposure, turnover and costs."""

import pandas as pd

from paperdesk.reports.pages import charts
from paperdesk.reports.pages.cells import label
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import COSTS, Performance


def add_trading(document: Document, performance: Performance) -> None:
    days = performance.days
    held = performance.exposure.rename(columns=str.capitalize)
    exposure = charts.lines(held.assign(Net=held["Long"] + held["Short"]), percent=True)
    for trace, colour in zip(exposure.data, (charts.GAIN, charts.LOSS, charts.MUTED), strict=True):
        trace.line = {"color": colour, "width": 1.2}
    document.figure("Exposure", exposure, "As a share of equity, at each close.", half=True)

    turnover = performance.turnover.rename("Turnover")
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
    break_even = performance.figures()["break_even_bps"]
    note = f"Trading costs of {break_even:.1f} bps a half turn would leave only the bill rate."
    note = note if break_even > 0 else ""
    document.table("costs", "From gross to net", table, ["of_starting_equity"], note, half=True)
