"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

import calendar
import json
from collections.abc import Callable, Iterator
from functools import partial
from math import sqrt
from pathlib import Path, PurePath
from urllib.parse import quote

import pandas as pd

from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import Version
from paperdesk.dates import DateLike
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.reports import metrics
from paperdesk.reports.account import Account, AccountLike
from paperdesk.reports.benchmark import factor_sample
from paperdesk.reports.breakdowns import NO_SECTOR, by_period, group_holdings, holdings_pnl
from paperdesk.reports.caveats import unrecorded_survivorship, warnings_about
from paperdesk.reports.data_cache import CachedData, load_data
from paperdesk.reports.display import PERCENT
from paperdesk.reports.forecasts import Forecasts, forecasts_by_fit
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document, Record, Tile
from paperdesk.reports.pages.tables import label, number
from paperdesk.reports.performance import COSTS, Performance
from paperdesk.reports.settings import Settings, over_time, settings_in_force
from paperdesk.reports.significance import factor_loadings, newey_west
from paperdesk.reports.sleeves import strategy_pnl
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows
from paperdesk.workspace import Home, Workspace

SECTIONS = ("returns", "trading", "attribution", "model", "settings")
NO_DAY = "The account has had no trading day yet."
_FILLS = {
    "next-open": "at the open after the decision",
    "next-close": "at the close after the decision",
    "same-close": "at the decision's own close",
}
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
_FEWEST_RANKED = 3
_MANY_DECISIONS = 120


def tear_sheet(
    rows: AccountRows, workspace: Workspace, only: str | None = None, benchmark: str | None = None
) -> Document:
    """The head and every section, or `only` one. Without the data set, it shows what the ledger alone can."""
    performance, data = Performance.of(rows), load_data(workspace, rows.account)
    page = _head(rows, performance, data)
    builders: dict[str, Callable[[Document], None]] = {
        "returns": lambda section: _add_returns(section, performance, data, benchmark),
        "trading": lambda section: _add_trading(section, performance),
        "attribution": lambda section: _add_attribution(section, rows, performance),
        "model": lambda section: _add_model(section, rows, workspace, data),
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

    The result has the file's `path`, and its `tables` as frames.

    >>> paperdesk.report("first", "first.html")

    Parameters
    ----------
    out
        A file name that ends in .html. The default is in the workspace's `reports` folder.
    benchmark
        A symbol, "market" or "equal-weight". The default is the first of SPY and those two that has data.
    """
    chosen = Account.of(account, home, start, end)
    default = chosen.workspace.root / "reports" / f"{quote(chosen.name, safe='')[:200]}.html"
    path = Path(out).expanduser() if out else default
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"A report cannot be written to {path}. Give --out a file name that ends in .html.")
    with chosen.read() as rows:
        page = tear_sheet(rows, chosen.workspace, benchmark=benchmark)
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
    facts = {
        "Fills": f"{account.fill}, {_FILLS[account.fill]}",
        **over_time({day: _costs(settings) for day, settings in settings_in_force(rows).items()}),
        "Broker": account.broker,
    }
    page = Document(account.name, f"{account_description(account)}{span}.", facts, warnings_about(rows))
    if data:
        facts["Prices"] = "raw, with their events" if data.market.raw else "adjusted for dividends"
        page.warnings += unrecorded_survivorship(rows, data.market)
    else:
        page.warnings.append(
            f"Data set {account.data!r} cannot be read: its benchmark and forecasts are left out."
        )
    if len(dates):
        page.tiles = _tiles(performance, "months" if account.frequency == "monthly" else "trading days")
    else:
        page.note(NO_DAY)
    return page


def _tiles(performance: Performance, unit: str) -> list[Tile]:
    figures = performance.figures()
    interval = " to ".join(number(figures[f"sharpe_{end}"], ".2f") for end in ("low", "high"))
    # A few weeks' return, compounded to a year, would only mislead.
    annual = figures["periods"] >= figures["periods_a_year"]
    key = "annual_return" if annual else "total_return"
    gross = figures["gross_annual_return"] if annual else metrics.total_return(performance.gross_returns)
    longest = f"longest: {figures['longest_drawdown']:,} {unit}"
    moved = f", {figures['cash_flow']:+,.0f} in cash flows" if figures["cash_flow"] else ""
    return [
        Tile("Equity", f"{figures['final_equity']:,.0f}", f"from {figures['starting_equity']:,.0f}{moved}"),
        Tile(label(key), number(figures[key], ".2%"), f"{number(gross, '.2%')} before costs"),
        Tile("Volatility", number(figures["volatility"], ".2%"), "a year"),
        Tile("Sharpe ratio", number(figures["sharpe"], ".2f"), f"95%: {interval}"),
        Tile("Max drawdown", number(figures["max_drawdown"], ".2%"), longest),
        Tile("Turnover", number(figures["turnover"], ",.1f"), "times equity a year"),
    ]


def _costs(settings: Settings) -> dict[str, str]:
    outside, slippage = is_outside(settings["broker"]), [settings["slippage"]]
    slippage += [f"half the field {settings['spread_field']}"] if settings.get("spread_field") else []
    slippage += [f"impact of {settings['impact']:g}"] if settings.get("impact") else []
    borrow, lending = f"{settings['borrow']:.2%} a year", settings.get("borrow_field")
    return {
        "Fees": _fees(settings["cost"], settings["min_fee"], settings["max_fee"]),
        "Slippage": "The broker's prices against the day's open" if outside else " + ".join(slippage),
        "Borrow": f"The field {lending}, else {borrow}" if lending else borrow,
    } | ({"Cost model": settings["cost_model"]} if settings.get("cost_model") else {})


def _fees(cost: str, least: float, most: float | None) -> str:
    terms = [cost if cost == "0" or "share" in cost else f"{cost} a half turn"]
    terms += [f"at least {least:,.2f} a fill"] if least else []
    terms += [f"at most {most:.2%} of its value"] if most else []
    return ", ".join(terms)


def _add_returns(page: Document, performance: Performance, data: CachedData | None, name: str | None) -> None:
    """`name` is the benchmark's."""
    benchmark = data.benchmark(performance, name) if data else None
    equity = charts.equity(performance, benchmark)
    title = "Equity without deposits and withdrawals" if performance.days["cash_flow"].any() else "Equity"
    page.figure(f"{title}, on a log scale" if equity.layout.yaxis.type == "log" else title, equity)
    _risk(page, performance)
    _months(page, performance)
    if data and benchmark is not None:
        _measures(page, performance, benchmark)
        _loadings(page, performance, benchmark, data.version)


def _risk(page: Document, performance: Performance) -> None:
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
    page.figure("Drawdown", fall, half=len(sharpe) > 1)
    if len(sharpe) > 1:
        page.figure(f"Sharpe ratio over {span}, rolling", charts.lines(sharpe), half=True)


def _months(page: Document, performance: Performance) -> None:
    gains, dates = 1 + performance.returns, performance.returns.index
    table = gains.groupby([dates.year, dates.month]).prod().unstack().reindex(columns=range(1, 13))
    table = table.set_axis(calendar.month_abbr[1:], axis=1).assign(Year=gains.groupby(dates.year).prod())
    page.figure("Return by month", charts.heat_map(table - 1, percent=True))


def _measures(page: Document, performance: Performance, benchmark: pd.Series) -> None:
    shared, periods = benchmark.notna(), performance.periods_a_year

    def measures(returns: pd.Series) -> dict[str, float]:
        returns, excess = returns[shared], (returns - performance.bill_returns)[shared]
        return {
            "total_return": metrics.total_return(returns),
            **({"annual_return": metrics.annual_return(returns, periods)} if len(returns) >= periods else {}),
            "volatility": metrics.volatility(returns, periods),
            "sharpe": metrics.sharpe(excess, periods),
            "sortino": metrics.sortino(excess, periods),
            "max_drawdown": metrics.max_drawdown(returns),
            "hit_rate": metrics.hit_rate(returns),
        }

    table = {"account": measures(performance.returns), "before_costs": measures(performance.gross_returns)}
    frame = pd.DataFrame(table | {"benchmark": measures(benchmark)}).rename_axis("measure")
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
    page.table("loadings", "Alpha and beta", table, ["alpha", _FACTORS["alpha"]], note, half=True)


def _add_trading(page: Document, performance: Performance) -> None:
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
    gains, paid = days[["price_pnl", "dividends", "interest"]].sum(), -days[COSTS].sum()
    amounts = pd.Series({**gains, "gross_pnl": gains.sum(), **paid, "net_pnl": days["pnl"].sum()})
    table = pd.DataFrame({"line": amounts.index.map(label), "amount": amounts.to_numpy()})
    table["of_starting_equity"] = table["amount"] / performance.starting_equity
    break_even = performance.figures()["break_even_bps"]
    note = f"Trading costs of {break_even:.1f} bps a half turn would leave only the bill rate."
    note = note if break_even > 0 else ""
    page.table("costs", "From gross to net", table, ["of_starting_equity"], note, half=True)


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
        sleeves = strategy_pnl([rows])
        shown = ["strategy", *amounts, *sleeves.loc[:, "share":]]
        page.table("sleeves", "PnL by strategy", sleeves[shown], ["share"])
    page.table("sides", "PnL by side", sides[["side", *amounts]])
    symbols = symbols.iloc[:-1][["symbol", "traded", "pnl"]]  # the last row is interest's
    best, worst = symbols[symbols["pnl"] > 0], symbols[symbols["pnl"] < 0][::-1]
    page.table("best", "Largest gains", best.head(_EXTREMES), half=True)
    page.table("worst", "Largest losses", worst.head(_EXTREMES), half=True)
    moved = ["cash_flow"] if performance.days["cash_flow"].any() else []
    years = by_period(performance, "year")[["year", "return", *amounts, *moved, "equity"]]
    page.table("years", "PnL by year", years, ["return"])


def _add_model(page: Document, rows: AccountRows, workspace: Workspace, data: CachedData | None) -> None:
    if (models := rows.models()).empty:
        return
    if data:
        try:
            _skill(page, partial(forecasts_by_fit, rows, workspace, data.market))
        except PaperdeskError as error:
            page.note(f"The forecasts cannot be shown. {error}")
    _training(page, models)


def _skill(page: Document, forecasts: Callable[[], Iterator[Forecasts]]) -> None:
    measured = [(fit.scores.count(axis=1), fit.by_decile(), fit.rank_correlation()) for fit in forecasts()]
    if not measured:
        return
    counts, groups, correlation = (pd.concat(parts).sort_index() for parts in zip(*measured, strict=True))
    ranked, name = int(counts.median()), "decile"
    if ranked < _FEWEST_RANKED:
        return
    if ranked < 10:
        groups, name = pd.concat(fit.by_decile(groups=ranked) for fit in forecasts()), "rank"
    means = groups.mean().rename("Mean return")
    note = "From each decision's close to the next's, before costs. 1 has the lowest scores."
    page.figure(f"Return by {name} of the forecast", charts.bars(means, percent=True), note, half=True)

    mean = newey_west(correlation)
    note = (
        f"Of forecasts with the returns that followed. Mean {number(mean.estimate, '.4f')}, "
        f"Newey-West t {number(mean.statistic, '.1f')}."
    )
    if len(correlation) > _MANY_DECISIONS:
        monthly = correlation.resample("MS").mean()
        curves = pd.DataFrame({"Month": monthly, "Twelve months": monthly.rolling(12).mean()})
        figure = charts.lines(curves).update_traces(line={"color": "#b7cde8", "width": 1}, selector=0)
        figure.update_traces(line={"color": charts.GAIN, "width": 2}, selector=1)
    else:
        figure = charts.bars(correlation)
    page.figure("Rank correlation", figure, note, half=True)


def _training(page: Document, models: pd.DataFrame) -> None:
    models = models.sort_values("cutoff")
    details = models["details"].map(json.loads).set_axis(models["cutoff"].dt.strftime("%Y-%m-%d"))
    curves = {}
    for key, title in (("train_loss", "Training loss"), ("validation_loss", "Validation loss")):
        if fits := {day: pd.Series(fit[key], dtype=float) for day, fit in details.items() if fit.get(key)}:
            curves[title] = pd.DataFrame(fits)
    for title, losses in curves.items():
        figure = charts.fading_lines(losses.set_axis(losses.index + 1), x="Epoch")
        figure.update_xaxes(dtick=1 if len(losses) < 10 else None)  # no half epochs
        page.figure(title, figure, "A line for each fit; the darker, the later.", half=len(curves) > 1)
    shown = models[["train_start", "train_end", "name", "seed", "device", "seconds", "hash"]]
    page.table("models", "Fits", shown.rename(columns={"name": "model"}))


def _add_settings(page: Document, rows: AccountRows) -> None:
    history = settings_in_force(rows).items()
    strategy = over_time({day: _setting_texts(settings["settings"]) for day, settings in history})
    options = over_time({day: _setting_texts(settings | {"settings": None}) for day, settings in history})
    page.parts += [Record("Strategy", strategy), Record("Account", options)]


def _setting_texts(settings: Settings) -> dict[str, str]:
    texts = {
        key: f"{value:,.15g}" if isinstance(value, float) else str(value)
        for key, value in settings.items()
        if value is not None
    }
    return {key: Path(text).name if Path(text).is_absolute() else text for key, text in texts.items()}
