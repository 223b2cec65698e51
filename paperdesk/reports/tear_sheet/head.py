"""What stands above an account's results: how it traded, what is doubtful, and the main figures."""

from pathlib import PurePath

from paperdesk.reports.caveats import warnings_about
from paperdesk.reports.loaded import LoadedData
from paperdesk.reports.metrics import total_return
from paperdesk.reports.pages.cells import label, number
from paperdesk.reports.pages.document import Document, Tile
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import Settings, over_time, settings_in_force
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows

NO_DAY = "The account has had no trading day yet."
_FILLS = {
    "next-open": "at the open after the decision",
    "next-close": "at the close after the decision",
    "same-close": "at the decision's own close",
}


def strategy_name(reference: str) -> str:
    """Without the folder of a user's file, which a page that is passed on should not give away."""
    return PurePath(reference).name


def described(account: AccountRecord) -> str:
    kind = "Live paper account" if account.kind == "live" else "Backtest"
    return f"{kind} of {strategy_name(account.strategy)} on {account.data}"


def head(rows: AccountRows, performance: Performance, data: LoadedData | None) -> Document:
    account, dates = rows.account, performance.days.index
    span = f", {dates[0].date()} to {dates[-1].date()}" if len(dates) else f", from {account.start}"
    facts = {
        "Fills": f"{account.fill}, {_FILLS[account.fill]}",
        **over_time({day: _costs(settings) for day, settings in settings_in_force(rows).items()}),
        "Broker": account.broker,
    }
    document = Document(account.name, f"{described(account)}{span}.", facts, warnings_about(account))
    if data:
        facts["Prices"] = "raw, with their events" if data.market.raw else "adjusted for dividends"
        start = max(rows.start or account.start, account.start)
        document.warnings += data.biases.between(start, rows.end or account.last_day)
    else:
        document.warnings.append(
            f"Data set {account.data!r} cannot be read: its biases, benchmark and forecasts are left out."
        )
    if len(dates):
        document.tiles = _tiles(performance, "months" if account.frequency == "monthly" else "trading days")
    else:
        document.note(NO_DAY)
    return document


def _tiles(performance: Performance, unit: str) -> list[Tile]:
    figures = performance.figures()
    interval = " to ".join(number(figures[f"sharpe_{end}"], ".2f") for end in ("low", "high"))
    # A few weeks' return, compounded to a year, would only mislead.
    annual = figures["periods"] >= figures["periods_a_year"]
    key = "annual_return" if annual else "total_return"
    gross = figures["gross_annual_return"] if annual else total_return(performance.gross_returns)
    longest = f"longest: {figures['longest_drawdown']:,} {unit}"
    return [
        Tile("Equity", f"{figures['final_equity']:,.0f}", f"from {figures['starting_equity']:,.0f}"),
        Tile(label(key), number(figures[key], ".2%"), f"{number(gross, '.2%')} before costs"),
        Tile("Volatility", number(figures["volatility"], ".2%"), "a year"),
        Tile("Sharpe ratio", number(figures["sharpe"], ".2f"), f"95%: {interval}"),
        Tile("Max drawdown", number(figures["max_drawdown"], ".2%"), longest),
        Tile("Turnover", number(figures["turnover"], ",.1f"), "times equity a year"),
    ]


def _costs(settings: Settings) -> dict[str, str]:
    at_alpaca = settings["broker"] == "alpaca"
    return {
        "Fees": _fees(settings["cost"], settings["min_fee"], settings["max_fee"]),
        "Slippage": "Alpaca's prices against the day's open" if at_alpaca else settings["slippage"],
        "Borrow": f"{settings['borrow']:.2%} a year",
    }


def _fees(cost: str, least: float, most: float | None) -> str:
    terms = [cost if cost == "0" or "share" in cost else f"{cost} a half turn"]
    terms += [f"at least {least:,.2f} a fill"] if least else []
    terms += [f"at most {most:.2%} of its value"] if most else []
    return ", ".join(terms)
