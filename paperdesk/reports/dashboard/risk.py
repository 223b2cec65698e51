"""What an account's book risks, as `paperdesk risk` has it."""

from fastapi import APIRouter, Response

from paperdesk.errors import PaperdeskError
from paperdesk.reports.dashboard.layout import Asked, account_page, link, with_tabs
from paperdesk.reports.pages.document import Tile
from paperdesk.reports.pages.tables import number
from paperdesk.reports.risk import account_risk
from paperdesk.store.queries.account import AccountRows

_PERCENT = {"weight", "risk_share", "volatility", "annual_volatility"}
router = APIRouter()


@router.get("/account/risk")
def risk(asked: Asked) -> Response:
    def build(rows: AccountRows) -> str:
        page = account_page(rows)
        try:
            summary, factors, holdings = account_risk(rows, asked.home)
        except PaperdeskError as error:  # as before its first day, or once its data is gone
            page.note(str(error).replace("--date", "end"))
            return with_tabs(rows, "risk", page)
        volatility = {part: f"{summary[f'{part}_volatility']:.1%}" for part in ("factor", "specific")}
        page.tiles = [
            Tile(
                "Predicted volatility",
                f"{summary['predicted_volatility']:.1%}",
                f"a year, as of {summary['date']}",
            ),
            Tile("From factors", volatility["factor"], f"specific {volatility['specific']}"),
            Tile("Beta", number(summary["beta"], ".2f")),
            Tile("Gross exposure", f"{summary['gross_exposure']:.1%}", f"net {summary['net_exposure']:z.1%}"),
            Tile(
                "Days to liquidate",
                number(summary["days_to_liquidate"], ",.1f"),
                f"at {summary['participation']:.0%} of volume",
            ),
        ]
        note = "A risk share is a part of the book's variance. The shares sum to 100%."
        # Renamed, since a table would take the row of the volatility factor for percentages too.
        factors = factors.rename(columns={"volatility": "annual_volatility"})
        page.table("factors", "By factor", factors, _PERCENT - {"volatility"}, note)
        links = {"symbol": [link(rows, "symbol", symbol=symbol) for symbol in holdings["symbol"]]}
        shown = holdings.dropna(axis=1, how="all")
        page.table("holdings", "By holding", shown, _PERCENT, "The largest share first.", links=links)
        return with_tabs(rows, "risk", page)

    return asked.answer("risk", build)
