"""Deep market timing: the paper's tables under its conventions, and its main result as tradable."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from paperdesk.arrays import stretches
from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.macro_series import WELCH_GOYAL
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.tables import About, current_rows
from paperdesk.market.view import MarketView
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.tables import label
from paperdesk.research.studies import timing_measures as measures
from paperdesk.research.studies.framework import AS_PAPER, Findings, Run, by_row
from paperdesk.research.studies.timing_measures import Case
from paperdesk.signals.timing.model import MONTHS_HELD, NETWORKS, Learner, fund_column
from paperdesk.strategies.market_timing import MarketTiming
from paperdesk.strategies.registry import configure
from paperdesk.workspace import Workspace

_START, _LONG_WINDOW_START, _END = date(1955, 1, 1), date(1969, 1, 1), date(2018, 12, 31)
_QUICK_SEARCH = {"candidates": 4, "ensemble": 2, "epochs": 20}
_VARIED = ("learner", "rebalance", "bounds", "rule", "years", "without")
# A full weight of 2 must not shrink for its own costs.
_FRICTIONLESS = AS_PAPER | {"max_gross": 3}
_ORIGIN = "looks_ahead_derived_from"
# Printed as percentages, and held here as fractions.
_PERCENT = ("r2", "cer", "mean", "deviation", "drawdown", "worst_month", "turnover")
# Slope, p-value and R². The first five need the user's own series, by these names.
_DRIVERS = {
    "dib_g": (0.198, 0.002, 0.03907),
    "dib_pi": (0.188, 0.019, 0.03523),
    "unbex": (0.115, 0.127, 0.01318),
    "minus_surplus": (0.037, 0.561, 0.00141),
    "rabex": (0.098, 0.144, 0.00962),
    "vix": (0.104, 0.177, 0.01084),
    "volatility": (0.004, 0.908, 0.00002),
}
_CER_NOTE = (
    "CER is the annual certainty-equivalent return over the horizon, and CER p is the one-sided p-value of "
    "its lead over the historical mean, EH. The Sharpe ratio is monthly."
)

Periods = dict[str, pd.PeriodIndex]  # months, by name


def study(run: Run) -> Findings:
    source = DataSet(run.workspace, run.data).version()
    macro = macro_table(source).resample("ME").last().to_period("M") if source.segments.get("macro") else None
    if macro is None or not {"crsp_spvw", "crsp_spvwx"} <= set(macro):
        raise InputError(
            f"Data set {run.data!r} lacks the Welch-Goyal series. Import that file (PredictorData, monthly) "
            "as the prices, or beside a fund's with --macro."
        )
    examined = _learners(run.take("importance", "nn3,lstm"))
    importance_candidates = run.take("importance_candidates", 2 if run.quick else 10)
    quarterly, tradable = _base_cases(run, source, macro["crsp_spvw"].last_valid_index().end_time.date())
    configure(MarketTiming, {"candidates": importance_candidates})
    both = [quarterly, quarterly.variant("yearly", {"rebalance": "yearly"})]
    total_returns = paper_data(run.workspace, source, dividends=True)
    dividends = quarterly.variant("quarterly with dividends", data=total_returns)

    page = Findings(
        "Deep learning and market timing",
        "Nine models forecast the equity premium from Welch and Goyal's predictors, and an investor with "
        "power utility divides wealth between the index and bills.",
    )
    page.facts["Paper"] = "Deep Learning, Predictability, and Optimal Portfolio Returns"
    page.warnings.append(
        "All but the rows marked tradable follow the paper's conventions, which cannot be traded: fills at "
        "the decision's own close, and predictors used before they were published. Unless marked, they also "
        "omit dividends, as the paper appears to."
    )
    if (quarterly.options["start"], quarterly.options["end"]) != (_START, _END):
        page.warnings.append("The paper's figures are for 1955 to 2018, and ours here are not.")
    _headline(page, quarterly, dividends, tradable)
    regimes = _regimes(macro)
    _main_tables(page, both, regimes)
    _robustness(page, both, regimes, tradable)
    _drivers(page, quarterly, macro)
    _importance(page, quarterly, examined, importance_candidates)
    _dependence(page, quarterly)
    return page


def paper_figures() -> pd.DataFrame:
    """By case and measure, with a column for each model. The MSPE is in units of 0.0001."""
    figures = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col=["case", "measure"])
    figures.loc[figures.index.isin(_PERCENT, level="measure")] /= 100
    return figures


def macro_table(source: Version) -> pd.DataFrame:
    """Every series by the end of its period, whenever it was published."""
    rows = current_rows(source, "macro").drop_duplicates(["series", "date"], keep="last")
    return rows.pivot(index="date", columns="series", values="value")


def paper_data(workspace: Workspace, source: Version, dividends: bool) -> str:
    """Write the paper's monthly index, with each predictor known at once, and return the data set's name."""
    # It looks ahead, and is named so.
    returns = "crsp_spvw" if dividends else "crsp_spvwx"
    dataset = DataSet(workspace, f"{source.name[:36]}.lookahead-{'total' if dividends else 'price'}")
    with dataset.locked():
        if dataset.latest_number():
            origin = dataset.version().notes.get(_ORIGIN)
            if origin == source.fingerprint:
                return dataset.name
            if origin is None:
                raise InputError(
                    f"The study needs the name {dataset.name!r}, which one of your data sets has."
                )
        series = macro_table(source).filter(WELCH_GOYAL).rename_axis(columns="series")
        index = 100 * (1 + series[returns].dropna()).cumprod()
        bars = pd.DataFrame({"symbol": "SP500", "close": index, "adj_close": index}).reset_index()
        macro = series.stack().dropna().rename("value").reset_index()
        staged = dataset.stage(
            overwrite={"bars": bars, "macro": macro.assign(known=macro["date"])},
            about=About(frequency="monthly"),
            notes={_ORIGIN: source.fingerprint},
        )
        return dataset.publish(staged).name


def _learners(names: str) -> list[str]:
    """In the paper's order."""
    named = names.replace(",", " ").split()
    for name in set(named) - set(get_args(Learner)):
        raise unknown_name("model", name, get_args(Learner))
    return [name for name in get_args(Learner) if name in named]


def _base_cases(run: Run, source: Version, last_return: date) -> tuple[Case, Case]:
    """Quarterly, as in the paper and as tradable."""
    named = run.take("learners", "ols4,nn3" if run.quick else ",".join(get_args(Learner)))
    learners = _learners(f"eh,{named}")
    symbol = run.take("symbol", "")
    run.refuse(*_VARIED, remedy="pick the models with --set learners=A,B")
    # The paper's first forecast is for February, so it rebalances in January, April, July and October.
    settings = {"month": 1, **(_QUICK_SEARCH if run.quick else {}), **run.settings}
    configure(MarketTiming, {**settings, "symbol": symbol})._check_data(run.market)

    end = min(run.end or _END, last_return)
    start = run.start or (date(end.year - 2, 1, 1) if run.quick else _START)
    column = fund_column(MarketView(run.market, len(run.market.dates) - 1), symbol)
    listed = run.market.date(int(np.isfinite(run.market.close[:, column]).argmax()))
    tradable_start = max(start, date(listed.year + 11, 1, 1))
    if min(end, run.market.date(-1)).year <= tradable_start.year:
        raise InputError(
            f"The study needs ten years of prices to learn from and two to trade, but would trade "
            f"{run.data!r} from {tradable_start} to {end}. Change --start or --end, or import more history."
        )
    shared = {"start": start, "end": end, "maintenance": 0}
    as_paper = {**shared, **_FRICTIONLESS, "data": paper_data(run.workspace, source, dividends=False)}
    as_traded = {**shared, "start": tradable_start, "data": run.data}
    quarterly = Case(run, "quarterly", learners, settings, as_paper)
    return quarterly, Case(run, "tradable", learners, {**settings, "symbol": symbol}, as_traded)


def _regimes(macro: pd.DataFrame) -> Periods:
    if "usrec" not in macro:
        return {}
    return {"expansions": macro.index[macro["usrec"] == 0], "recessions": macro.index[macro["usrec"] == 1]}


def _decades(case: Case) -> Periods:
    months = case.months["eh"].index
    return {f"{span[0].year}-{span[-1].year}": span for span in months.groupby(months.year // 10).values()}


def _table(page: Findings, name: str, title: str, ours: Mapping[str, pd.DataFrame], note: str = "") -> None:
    """Each of our rows under the paper's, where it printed one."""
    paper, rows = paper_figures(), {}
    for case, table in ours.items():
        for measure, row in table.iterrows():
            if (case, measure) in paper.index:
                rows[measure, case, "paper"] = paper.loc[(case, measure), table.columns]
            rows[measure, case, "ours"] = row
    page.table(name, title, by_row(rows, "measure", "case", "source"), _PERCENT, note)


def _headline(page: Findings, quarterly: Case, dividends: Case, tradable: Case) -> None:
    cases = {"ours_as_paper": quarterly, "ours_with_dividends": dividends, "ours_tradable": tradable}
    ours = {name: pd.concat([case.accuracy, case.performance()]) for name, case in cases.items()}
    sources = {"paper": paper_figures().xs("quarterly")[list(quarterly.learners)], **ours}
    rows = {(row, name): table.loc[row] for row in ("r2", "cer", "sharpe") for name, table in sources.items()}
    table = by_row(rows, "measure", "source")
    note = (
        "R² is out of sample, CER is the annual certainty-equivalent return, and the Sharpe ratio is "
        "monthly. Tradable is "
        f"{tradable.options['data']} from {tradable.options['start']}, with dividends, publication lags, "
        "default costs and default fills, which on monthly bars come a whole month late."
    )
    page.table("headline", "The paper and ours, rebalanced quarterly", table, _PERCENT, note)
    page.conclusion = conclusion(
        ours["ours_as_paper"].filter(NETWORKS), ours["ours_tradable"].filter(NETWORKS)
    )


def conclusion(as_paper: pd.DataFrame, tradable: pd.DataFrame) -> str:
    """From measures by network."""
    if not (count := as_paper.shape[1]):
        return "No network was run, so the paper's result is not tested."
    positive, better = as_paper.loc["r2"] > 0, as_paper.loc["cer_p"] < 0.1
    both = (positive & better).sum()
    found = "reproduces" if both >= 0.75 * count else "partly reproduces" if both else "does not reproduce"
    return (
        f"The paper's result {found} here. In it all four networks have a positive R², and three beat the "
        f"historical mean's CER at the 10% level. Of our {count}, under its conventions, {positive.sum()} "
        f"have a positive R² and {better.sum()} beat that CER. As tradable, "
        f"{(tradable.loc['cer_p'] < 0.1).sum()} beat it."
    )


def _main_tables(page: Findings, both: list[Case], regimes: Periods) -> None:
    accuracy = {case.name: case.accuracy for case in both}
    _table(page, "accuracy", "Forecasts at rebalances (table 1)", accuracy, "MSPE is in units of 0.0001.")
    _table(page, "performance", "CER and Sharpe ratio (table 2)", _performance(both, regimes), _CER_NOTE)
    if not regimes:
        page.note("Import FRED's USREC with --macro to split results by recession.")
    for case in both:
        growth = {name: np.log1p(months["return"]).cumsum() for name, months in case.months.items()}
        figure = _shaded_lines(pd.DataFrame(growth), regimes.get("recessions", ()))
        title = f"Cumulative log return, rebalanced {case.name} (figure 2)"
        page.figure(title, figure, "Recessions are shaded.")
    moments = {case.name: case.table(measures.moments) for case in both}
    _table(page, "moments", "Excess returns (table 3)", moments, "The mean and deviation are annual.")
    _table(page, "decades", "By decade (table 4)", both[0].by_period(_decades(both[0])))
    risks = {case.name: case.table(measures.risks) for case in both}
    _table(page, "risks", "Losses and turnover (table 6)", risks, "Losses are in logs; turnover is monthly.")


def _performance(cases: list[Case], periods: Periods) -> dict[str, pd.DataFrame]:
    tables = [{case.name: case.performance(), **case.by_period(periods)} for case in cases]
    return {name: table for case in tables for name, table in case.items()}


def _shaded_lines(monthly: pd.DataFrame, shaded: Collection[pd.Period]) -> Any:
    figure, months = charts.lines(monthly.to_timestamp(how="end")), monthly.index
    edges = zip(*stretches(months.isin(shaded)), strict=True)
    style = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": "grey", "opacity": 0.2}
    spans = [{"x0": months[first].start_time, "x1": months[stop - 1].end_time} for first, stop in edges]
    return figure.update_layout(shapes=[style | span | {"line_width": 0} for span in spans])


def _robustness(page: Findings, both: list[Case], regimes: Periods, tradable: Case) -> None:
    quarterly = both[0]
    costs = [case.variant(f"{case.name} {cost}", cost=cost) for case in both for cost in ("10bps", "50bps")]
    _table(page, "costs", "With trading costs (table 7)", _performance(costs, {}))
    limits = ("no-borrowing", "long-only")
    bounds = [case.variant(f"{case.name} {limit}", {"bounds": limit}) for case in both for limit in limits]
    bounds.append(tradable.variant("tradable long-only", {"bounds": "long-only"}))
    _table(page, "bounds", "Weights within [-1, 1] and [0, 1] (table 8)", _performance(bounds, {}))
    start = max(quarterly.options["start"], _LONG_WINDOW_START)
    if start.year < quarterly.options["end"].year:
        longer = [case.variant(f"{case.name} 20 years", {"years": 20}, start=start) for case in both]
        title = f"Twenty-year windows, from {start.year} (table 9)"
        _table(page, "windows", title, _performance(longer, regimes))

    raw = quarterly.variant("timing", {"rule": "raw-timing"})
    timing = _performance([raw], regimes | _decades(quarterly))
    timing["tradable timing"] = tradable.variant("tradable timing", {"rule": "timing"}).performance()
    sharpes = {name: table.loc[["sharpe"]] for name, table in timing.items()}
    note = "The weight is the forecast; when traded, it is divided by risk aversion x variance, and bounded."
    _table(page, "timing", "The timing rule (table 10)", sharpes, note)


def _drivers(page: Findings, case: Case, macro: pd.DataFrame) -> None:
    learner, horizon = case.learners[-1], 2 * MONTHS_HELD[case.model.rebalance]
    gains = measures.utilities(case.months[learner]["return"], horizon, case.model.risk_aversion)
    drivers = macro.assign(volatility=np.sqrt(macro.get("svar", np.nan))).shift(1)
    present = [name for name in _DRIVERS if name in drivers]
    ours = {name: measures.driver_regression(gains, drivers[name], horizon) for name in present}
    paper = pd.DataFrame(_DRIVERS, ["paper_slope", "paper_p_value", "paper_r2"]).T
    table = paper.join(pd.DataFrame(ours).T).rename_axis("driver")
    title = f"The next six months' utility from {learner}, on each driver (table 5)"
    note = "The paper's are for its LSTM. Ours are empty where the data set has no macro series of that name."
    page.table("drivers", title, table, ["paper_r2", "r2"], note)


def _importance(page: Findings, quarterly: Case, examined: list[str], candidates: int) -> None:
    learners = [
        name for name in examined if name in quarterly.learners and name not in ("eh", "ols1", "ols2")
    ]
    if not learners:
        return
    whole = replace(quarterly, learners=learners).variant("importance", {"candidates": candidates})
    reseeded = whole.variant("importance reseeded", seed=whole.run.seed + 1)
    cases = {"nothing": whole, "nothing, another seed": reseeded}
    cases |= {name: whole.variant(f"without {name}", {"without": name}) for name in whole.model.wanted}
    sharpes = by_row({name: case.sharpes() for name, case in cases.items()}, "left_out")
    lost = (sharpes.loc["nothing"] - sharpes) / sharpes.loc["nothing"].abs()  # a gain is never a loss
    table = sharpes.add_suffix("_sharpe").join(lost.add_suffix("_lost"))
    note = (
        f"The share of the Sharpe ratio lost, searching {candidates} settings a fit. Another seed shows how "
        "much is chance. In the paper nn3 loses about 25% without dy, and lstm 40%, 35% and 30% without csp, "
        "tbl and dy."
    )
    page.table("importance", "Leaving one predictor out", table, list(lost.add_suffix("_lost")), note)
    page.figure("Share of the Sharpe ratio lost (figure 3)", charts.bars(lost[1:], percent=True))


def _dependence(page: Findings, case: Case) -> None:
    market, model, rows = case.market, replace(case.model, learner="ols4"), []
    for row in range(market.row(case.options["end"]), market.row(case.options["start"]), -60):
        window = model.training_rows(MarketView(market, row)).arrays
        for (name, _), values in zip(window["recipes"], window["predictors"].T, strict=True):
            rows.append({"predictor": name, **measures.serial_dependence(values)})
    means = pd.DataFrame(rows).groupby("predictor").mean()
    means = means.sort_values("distance_correlation", ascending=False)
    ranks = means.rank(ascending=False)
    table = means.join(ranks.add_suffix("_rank"))
    note = (
        "Means over 24 lags, and over ten-year windows that end five years apart. The paper ranks "
        "csp, tbl, dy and bm first, and infl and svar last."
    )
    page.table("dependence", "Serial dependence of the predictors", table, note=note)
    chart = charts.bars(ranks.rename(columns=label))
    page.figure("Ranks of serial dependence (figure 4)", chart, "1 is the most dependent.")
