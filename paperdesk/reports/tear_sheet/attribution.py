"""PnL by sector, side, symbol and year."""

from paperdesk.reports.breakdowns import NO_SECTOR, by_period, group_holdings, holdings_pnl
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import COSTS, Performance
from paperdesk.store.queries.account import AccountRows

_EXTREMES = 10


def add_attribution(document: Document, rows: AccountRows, performance: Performance) -> None:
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
