"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

import calendar
from collections.abc import Callable
from math import sqrt
from pathlib import Path, PurePath
from urllib.parse import quote

import pandas as pd

from paperdesk.data.dataset import Version
from paperdesk.dates import DateLike
from paperdesk.docstrings import documented
from paperdesk.errors import PaperdeskError, counted
from paperdesk.reports import metrics
from paperdesk.reports.account import Account, AccountLike
from paperdesk.reports.benchmark import factor_sample, shares_days
from paperdesk.reports.breakdowns import NO_SECTOR, by_period, group_holdings, holdings_pnl
from paperdesk.reports.caveats import unrecorded_survivorship, warnings_about
from paperdesk.reports.data_cache import CachedData, load_data
from paperdesk.reports.display import PERCENT, spans_a_year
from paperdesk.reports.model_section import add_models
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document, Tile, page_path
from paperdesk.reports.pages.settings import hide_folders, settings_records, trading_terms
from paperdesk.reports.pages.tables import label, number
from paperdesk.reports.performance import COSTS, Performance
from paperdesk.reports.risk import account_risk
from paperdesk.reports.settings import over_time, settings_in_force
from paperdesk.reports.significance import factor_loadings
from paperdesk.reports.sleeves import cumulative_pnl, strategy_pnl
from paperdesk.reports.trades import extremes, round_trips, trade_statistics
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows
from paperdesk.strategies.risk import SECTOR
from paperdesk.workspace import Home, Workspace

SECTIONS = ("returns", "trading", "trades", "attribution", "risk", "model", "settings")
NO_DAY = "The account has had no trading day yet."
_FACTORS = {
    "alpha": "Fama-French alpha",
    "mkt_rf": "Market",
    "smb": "Size",
    "hml": "Value",
    "rmw": "Profitability",
    "cma": "Investment",
    "mom": "Momentum",
}
_EXTREMES = 10


def tear_sheet(
    rows: AccountRows, workspace: Workspace, only: str | None = None, benchmark: str | None = None
) -> Document:
    """The head and every section, or `only` one. Without the data set, it shows what the ledger alone can."""
    performance, data = Performance.of(rows), load_data(workspace, rows.account)
    page = _head(rows, performance, data)
    builders: dict[str, Callable[[Document], None]] = {
        "returns": lambda section: _add_returns(section, performance, data, benchmark),
        "trading": lambda section: _add_trading(section, rows, performance),
        "trades": lambda section: _add_trades(section, round_trips(rows), performance),
        "attribution": lambda section: _add_attribution(section, rows, performance),
        "risk": lambda section: _add_risk(section, rows, workspace),
        "model": lambda section: add_models(section, rows, workspace, data.market if data else None),
        "settings": lambda section: _add_settings(section, rows),
    }
    for name in [only] if only else SECTIONS:
        section = Document(name)
        if len(performance.days) or name == "settings":
            builders[name](section)
        if section.parts and not only:
            page.heading(name.capitalize())
        page.parts += section.parts
    return page


@documented
def report(
    account: AccountLike,
    out: str | Path | None = None,
    *,
    start: DateLike = None,
    end: DateLike = None,
    benchmark: str | None = None,
    home: Home = None,
) -> Document:
    """Write an account's tear sheet as one HTML file that needs no network.

    The returned object has the file's `path`, and the page's `tables` as DataFrames.

    >>> paperdesk.report("first", "first.html")

    Parameters
    ----------
    out
        A file name that ends in .html. The default is in the workspace's `reports` folder.
    benchmark
        A symbol, "market" or "equal-weight". The default is SPY if the data set has it, then the market,
        and then equal weights.
    """
    chosen = Account.of(account, home, start, end)
    path = page_path(out or chosen.workspace.root / "reports" / f"{quote(chosen.name, safe='')[:200]}.html")
    with chosen.read() as rows:
        page = tear_sheet(rows, chosen.workspace, benchmark=benchmark)
        hide_folders(page, *settings_in_force(rows).values())
        if data := load_data(chosen.workspace, rows.account):
            data.market.save_panels()  # those of the risk model take longer to build than all the rest
    page.write(path)
    return page


def strategy_name(reference: str) -> str:
    """Without the folder of a user's file, which a page that is passed on should not give away."""
    return PurePath(reference).name


def account_description(account: AccountRecord) -> str:
    kind = "Live paper account" if account.kind == "live" else "Backtest"
    return f"{kind} of {strategy_name(account.strategy)} on {account.data}"


def _head(rows: AccountRows, performance: Performance, data: CachedData | None) -> Document:
    account, dates = rows.account, performance.days.index
    span = f", {dates[0].date()} to {dates[-1].date()}" if len(dates) else f", from {account.start}"
    facts = over_time({day: trading_terms(settings) for day, settings in settings_in_force(rows).items()})
    facts["Broker"] = PurePath(account.broker).name
    page = Document(account.name, f"{account_description(account)}{span}.", facts, warnings_about(rows))
    if data:
        facts["Prices"] = "raw, with their events" if data.market.raw else "adjusted for dividends"
        page.warnings += unrecorded_survivorship(rows, data.market)
    else:
        page.warnings.append(
            f"Data set {account.data!r} cannot be read: its benchmark and forecasts are left out."
        )
    if len(dates):
        page.tiles = _tiles(performance, "month" if account.frequency == "monthly" else "trading day")
    else:
        page.note(NO_DAY)
    return page


def _tiles(performance: Performance, unit: str) -> list[Tile]:
    figures = performance.figures()
    interval = " to ".join(number(figures[f"sharpe_{end}"], ".2f") for end in ("low", "high"))
    # A few weeks' return, compounded to a year, would only mislead.
    annual = spans_a_year(performance.days.index)
    key = "annual_return" if annual else "total_return"
    gross = figures["gross_annual_return"] if annual else metrics.total_return(performance.gross_returns)
    longest = f"longest: {counted(int(figures['longest_drawdown']), unit)}"
    moved = f", {figures['cash_flow']:+,.0f} in cash flows" if figures["cash_flow"] else ""
    return [
        Tile("Equity", f"{figures['final_equity']:,.0f}", f"from {figures['starting_equity']:,.0f}{moved}"),
        Tile(label(key), number(figures[key], ".2%"), f"{number(gross, '.2%')} before costs"),
        Tile("Volatility", number(figures["volatility"], ".2%"), "a year"),
        Tile(
            "Sharpe ratio", number(figures["sharpe"], ".2f"), "" if "n/a" in interval else f"95%: {interval}"
        ),
        Tile("Max drawdown", number(figures["max_drawdown"], ".2%"), longest),
        Tile("Turnover", number(figures["turnover"], ",.1f"), "times equity a year"),
    ]


def _add_returns(page: Document, performance: Performance, data: CachedData | None, name: str | None) -> None:
    """`name` is the benchmark's."""
    benchmark = data.benchmark(performance, name) if data else None
    if benchmark is not None and not shares_days(benchmark):
        benchmark = None
    equity = charts.equity(performance, benchmark)
    title = "Equity without deposits and withdrawals" if performance.days["cash_flow"].any() else "Equity"
    page.figure(f"{title}, on a log scale" if equity.layout.yaxis.type == "log" else title, equity)
    _drawdown_and_sharpe(page, performance)
    _months(page, performance)
    if data and benchmark is not None:
        _measures(page, performance, benchmark)
        _loadings(page, performance, benchmark, data.version)


def _drawdown_and_sharpe(page: Document, performance: Performance) -> None:
    fall = charts.lines(metrics.drawdown(performance.returns), percent=True)
    line = {"color": charts.LOSS, "width": 1}
    fall.update_traces(fill="tozeroy", fillcolor="rgba(200, 85, 61, 0.18)", line=line)
    periods = performance.periods_a_year
    window, span = (3 * periods, "three years") if periods == 12 else (periods, "a year")
    if len(performance.days) < 1.5 * window:
        window, span = window // 4, "nine months" if periods == 12 else "three months"
    excess = performance.excess_returns.rolling(window)
    spread = excess.std().where(lambda deviation: deviation > 1e-9)
    sharpe = (excess.mean() / spread * sqrt(periods)).dropna().rename("Sharpe")
    has_moved = len(sharpe) > window / 3  # a few windows that nearly coincide show no trend
    page.figure("Drawdown", fall, half=has_moved)
    if has_moved:
        page.figure(f"Sharpe ratio over {span}, rolling", charts.lines(sharpe), half=True)


def _months(page: Document, performance: Performance) -> None:
    gains, dates = 1 + performance.returns, performance.returns.index
    table = gains.groupby([dates.year, dates.month]).prod().unstack().reindex(columns=range(1, 13))
    table = table.set_axis(calendar.month_abbr[1:], axis=1).assign(Year=gains.groupby(dates.year).prod())
    page.figure("Return by month", charts.heat_map(table - 1, percent=True))


def _measures(page: Document, performance: Performance, benchmark: pd.Series) -> None:
    shared, periods = benchmark.notna(), performance.periods_a_year
    annual = spans_a_year(benchmark.index[shared])

    def measures(returns: pd.Series, gains: pd.Series) -> dict[str, float]:
        returns, excess = returns[shared], (returns - performance.bill_returns)[shared]
        return {
            "total_return": metrics.total_return(returns),
            **({"annual_return": metrics.annual_return(returns, periods)} if annual else {}),
            "volatility": metrics.volatility(returns, periods),
            "sharpe": metrics.sharpe(excess, periods),
            "sortino": metrics.sortino(excess, periods),
            "max_drawdown": metrics.max_drawdown(returns),
            "hit_rate": metrics.hit_rate(gains[shared]),
        }

    table = {
        "account": measures(performance.returns, performance.holdings_pnl["net"]),
        "before_costs": measures(performance.gross_returns, performance.holdings_pnl["gross"]),
    }
    frame = pd.DataFrame(table | {"benchmark": measures(benchmark, benchmark)}).rename_axis("measure")
    days = f"{shared.sum():,} of {len(shared):,} days"
    note = "" if shared.all() else f"Over the {days} that the benchmark has."
    page.table("measures", f"Against {benchmark.name}", frame, PERCENT, note, half=True)


def _loadings(page: Document, performance: Performance, benchmark: pd.Series, data: Version) -> None:
    excess = (benchmark - performance.bill_returns).to_frame("beta")
    table = factor_loadings(performance.excess_returns, excess, performance.periods_a_year)
    if sample := factor_sample(data, performance):
        table = pd.concat([table, factor_loadings(*sample).rename(index=_FACTORS)])
    table = table[["estimate", "error", "t"]].dropna().rename_axis("measure")
    note = "Alphas are annual. Errors allow for autocorrelation (Newey-West)." if len(table) else ""
    if len(table) and not spans_a_year(performance.days.index):
        note += " Under a year of results, an annual alpha says little."
    page.table("loadings", "Alpha and beta", table, ["alpha", _FACTORS["alpha"]], note, half=True)


def _add_trading(page: Document, rows: AccountRows, performance: Performance) -> None:
    days = performance.days
    held = performance.exposure.rename(columns=str.capitalize)
    exposure = charts.lines(held.assign(Net=held["Long"] + held["Short"]), percent=True)
    for trace, colour in zip(exposure.data, (charts.GAIN, charts.LOSS, charts.MUTED), strict=True):
        trace.line = {"color": colour, "width": 1.2}
    page.figure("Exposure", exposure, "As a share of equity, at each close.", half=True)

    turnover = performance.turnover.rename("Turnover")
    period = "year" if len(days) > 12 * performance.periods_a_year else "month" if len(days) > 60 else "day"
    if period != "day":
        turnover = turnover.resample("YS" if period == "year" else "MS").sum()
    note = "Purchases and sales together, as a multiple of equity."
    page.figure(f"Turnover by {period}", charts.bars(turnover), note, half=True)

    costs = charts.lines(days[COSTS].cumsum().rename(columns=str.capitalize))
    page.figure("Costs, cumulative", costs.update_yaxes(hoverformat=",.2f"), half=True)
    _gross_to_net(page, performance)
    if len(resting := rows.resting_orders()):
        note = "A stop counts once it is set off, and a limit order whether or not it filled."
        page.table(
            "stops", "Stops and limit orders", resting.assign(kind=resting["kind"].map(label)), note=note
        )


def _gross_to_net(page: Document, performance: Performance) -> None:
    """Costs are positive, as in `pnl` and in every other table."""
    days = performance.days
    gains, paid = days[["price_pnl", "dividends", "interest"]].sum(), days[COSTS].sum().add_prefix("less_")
    amounts = pd.Series({**gains, "gross_pnl": gains.sum(), **paid, "net_pnl": days["pnl"].sum()})
    table = pd.DataFrame({"line": amounts.index.map(label), "amount": amounts.to_numpy()})
    table["of_starting_equity"] = table["amount"] / performance.starting_equity
    notes = []
    compounded = number(metrics.total_return(performance.gross_returns), ".2%")
    if compounded != number(gains.sum() / performance.starting_equity, ".2%"):
        notes.append(
            f"Gross PnL is the money made on the equity that the account had. The total return before costs, "
            f"{compounded}, compounds each day as if no money had left or entered the account, so the two "
            "differ, and can differ in sign."
        )
    if (break_even := performance.figures()["break_even_bps"]) > 0:
        notes.append(f"Trading costs of {break_even:.1f} bps a half turn would leave only the bill rate.")
    elif break_even <= 0:
        notes.append(
            f"The break-even cost is {break_even:.1f} bps a half turn: it trails bills even at no cost."
        )
    page.table(
        "costs",
        "From gross to net",
        table,
        ["of_starting_equity"],
        " ".join(notes),
        half=True,
        marked="Net PnL",
    )


def _add_trades(page: Document, trips: pd.DataFrame, performance: Performance) -> None:
    if trips.empty:
        page.note("The account held nothing on these days.")
        return
    statistics, percent = trade_statistics(trips), ["return", "win_rate", "average_return"]
    if not statistics[["long", "short"]].any().all():
        statistics = statistics[["all"]]
    interest, pnl = (number(performance.days[name].sum(), ",.2f") for name in ("interest", "pnl"))
    still_open = number(trips["pnl"][trips["status"] == "open"].sum(), ",.2f")
    note = (
        "A round trip runs from a holding's first share to its last. The ratios and averages are of closed "
        "trips, after costs, and days are calendar days. "
        f"The PnL includes {still_open} from open trips. With {interest} of interest, it makes the "
        f"account's {pnl}."
    )
    page.table("trades", "Round trips", statistics, percent, note)
    for name, sign in (("best", 1), ("worst", -1)):
        shown = extremes(trips, _EXTREMES, sign)[
            ["symbol", "side", "pnl", "return", "entry_date", "exit_date"]
        ]
        note = "One without an exit is still open." if shown["exit_date"].isna().any() else ""
        page.table(f"{name}_trades", f"{name.capitalize()} trades", shown, percent, note, half=True)


def _add_attribution(page: Document, rows: AccountRows, performance: Performance) -> None:
    held, interest = holdings_pnl([rows]), float(performance.days["interest"].sum())
    sectors, sides, symbols = (group_holdings(held, by, interest) for by in ("sector", "side", "symbol"))
    parts = [name for name in ("price_pnl", "dividends", "interest", *COSTS) if performance.days[name].any()]
    amounts = ["pnl", *parts]
    if not interest:
        sectors, sides = sectors.iloc[:-1], sides.iloc[:-1]
    by_sector = sectors.set_index("sector")["pnl"].rename("PnL")
    if (held["sector"] != NO_SECTOR).any():
        page.figure("PnL by sector", charts.ranked_bars(by_sector))
    if rows.account.strategy == "blend":
        _sleeves(page, rows, amounts)
    page.table("sides", "PnL by side", sides[["side", *amounts]])
    symbols = symbols.iloc[:-1][["symbol", "traded", "pnl"]]  # the last row is interest's
    best, worst = symbols[symbols["pnl"] > 0], symbols[symbols["pnl"] < 0][::-1]
    page.table("best", "Largest gains", best.head(_EXTREMES), half=True)
    page.table("worst", "Largest losses", worst.head(_EXTREMES), half=True)
    moved = ["cash_flow"] if performance.days["cash_flow"].any() else []
    years = by_period(performance, "year")[["year", "return", *amounts, *moved, "equity"]]
    page.table("years", "PnL by year", years, ["return"])


def _sleeves(page: Document, rows: AccountRows, amounts: list[str]) -> None:
    sleeves = strategy_pnl([rows])
    note = (
        "A sleeve bears the costs that it would have paid alone. What netting their orders and holdings "
        "saved is a negative cost. Share is the sleeve's mean share of equity."
    )
    page.table(
        "sleeves",
        "PnL by sleeve",
        sleeves[["strategy", "share", *amounts]],
        ["share"],
        note,
        headings={"strategy": "Sleeve"},
    )
    correlations = sleeves.set_index("strategy").filter(regex="^corr_").dropna(how="all")
    several = len(correlations) > 1
    earned = charts.lines(cumulative_pnl(rows)).update_yaxes(hoverformat=",.0f")
    page.figure("PnL by sleeve, cumulative", earned, half=several)
    if several:
        chart = charts.heat_map(correlations.rename(columns=lambda name: name.removeprefix("corr_")).round(2))
        page.figure("Correlation of the sleeves' returns", chart, half=True)


def _add_risk(page: Document, rows: AccountRows, workspace: Workspace) -> None:
    try:
        summary, factors, holdings = account_risk(rows, workspace)
    except PaperdeskError:  # too little history for a risk model, or no equity left
        return
    if holdings.empty:
        return
    shown = summary.drop(["account", "date", "equity", "participation"]).dropna()
    percent = [name for name in shown.index if name.endswith(("exposure", "volatility"))]
    note = (
        "Volatilities are annual, and predicted by the risk model. Days to liquidate are for the slowest "
        f"holding, at {summary['participation']:.0%} of its daily volume."
    )
    title = f"The book at the close of {summary['date']}"
    page.table("risk", title, shown.rename_axis("measure").to_frame("value"), percent, note, half=True)
    largest = holdings.head(_EXTREMES)[["symbol", "weight", "volatility", "risk_share"]]
    page.table("risk_holdings", "Largest contributors to risk", largest, list(largest), half=True)
    shares = (
        factors.set_index("factor")["risk_share"]
        .dropna()
        .rename(lambda name: label(name.removeprefix(SECTOR)))
    )
    chart = charts.ranked_bars(shares[shares != 0].sort_values(ascending=False), percent=True)
    page.figure("Risk by factor", chart, "Shares of the book's predicted variance, which sum to 100%.")


def _add_settings(page: Document, rows: AccountRows) -> None:
    page.parts += settings_records(settings_in_force(rows))
