"""A signal's tables as a document, for the terminal and, with charts, as a page."""

import pandas as pd

from paperdesk.errors import counted
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.pages.settings import hide_folders, setting_texts
from paperdesk.reports.pages.tables import label
from paperdesk.research.signal_analysis.analysis import SignalAnalysis
from paperdesk.signals.skill import FEWEST_STOCKS


def signal_document(found: SignalAnalysis, with_charts: bool = False, brief: bool = False) -> Document:
    """`brief` leaves out the tables that take most of the time: decay, sectors and known factors."""
    page = Document(
        f"Signal: {found.title}", "How well the scores rank the returns that follow, before costs."
    )
    page.facts["Decisions"] = f"{len(found.dates):,}, {found.dates[0]:%F} to {found.dates[-1]:%F}"
    page.facts["Fills"] = found.fill
    if found.neutral:
        page.facts["Neutral to"] = ", ".join(found.neutral)
    page.warnings += found.warnings
    hide_folders(page, found.settings)
    headings = {
        f"{name}_{horizon}": f"{label(name)}, {counted(horizon, found.bar.removeprefix('trading '))}"
        for name in ("return", "rank_ic", "t")
        for horizon in found.horizons
    }

    def across(table: pd.DataFrame, index: str, *values: str) -> pd.DataFrame:
        """A row for each of `index`, and the horizons side by side."""
        wide = table.round({"t": 2}).pivot(index=index, columns="horizon", values=list(values))
        wide = wide.reindex(table[index].unique())
        return pd.DataFrame(
            {f"{name}_{h}": wide[name, h] for h in table["horizon"].unique() for name in values}
        )

    page.table(
        "summary",
        "By horizon",
        found.summary.drop(columns="tradable").round({"stocks": 0, "spread_t": 2}),
        ["hit_rate", "spread", "turnover"],
        f"A horizon counts {found.bar}s from a {found.fill} fill. Errors allow for overlapping returns. The "
        "spread is the top quantile's return less the bottom's, and turnover the share of them that is new.",
    )
    if with_charts:
        _add_charts(page, found)
    quantiles = across(found.quantiles, "quantile", "return", "t")
    page.table(
        "quantiles",
        "Quantile returns",
        quantiles,
        [name for name in quantiles if name.startswith("return")],
        "Over each horizon, less the mean of the day's scored members. Quantile 1 has the lowest scores.",
        headings=headings,
    )
    page.table("turnover", "Turnover", found.turnover, ["bottom", "top"], half=True)
    if not brief:
        page.table("decay", "Decay with delay", found.decay.drop(columns=["p_value", "days"]), half=True)
    page.table("by_year", "By year", across(found.by_year, "year", "rank_ic", "t"), headings=headings)
    if brief:
        page.note("For decay, sectors and known factors, add --all, --table NAME or --out FILE.html.")
        return page
    if len(found.by_sector):
        page.table(
            "by_sector",
            "Within each sector",
            across(found.by_sector, "sector", "rank_ic", "t"),
            note=f"A sector counts only on days when {FEWEST_STOCKS} or more of its stocks have a score.",
            headings=headings,
        )
    if len(factors := found.known_factors):
        table = across(factors, "factor", "rank_ic", "t")
        table.insert(0, "correlation", factors.groupby("factor")["correlation"].first())
        table["days"] = factors.groupby("factor")["days"].first()
        page.table(
            "known_factors",
            "What it adds to known factors",
            table,
            note="The signal's rank correlation with each factor, and its rank IC once that factor is taken "
            f"out. A blank means that nothing is left. Size is {found.size_measure}. The last row has a "
            "multiple correlation, which is never negative and is high by chance among few stocks.",
            headings=headings,
        )
    if texts := setting_texts(found.settings):
        page.parts.append(Record("Settings", texts))
    return page


def _add_charts(page: Document, found: SignalAnalysis) -> None:
    from paperdesk.reports.pages import charts  # with Plotly

    def by_horizon(table: pd.DataFrame, index: str, value: str) -> pd.DataFrame:
        wide = table.pivot(index=index, columns="horizon", values=value)
        return wide.rename(columns=lambda horizon: counted(horizon, found.bar))

    sums = by_horizon(found.daily, "date", "rank_ic").cumsum()
    page.figure(
        "Cumulative rank IC", charts.lines(sums), "The sum over decisions. A steady signal draws a line."
    )
    returns = by_horizon(found.quantiles, "quantile", "return")
    page.figure("Return by quantile", charts.bars(returns, percent=True, x="Quantile"), half=True)
    decay = found.decay.set_index("delay")["rank_ic"].rename("Rank IC")
    page.figure("Rank IC by delay", charts.bars(decay, x=f"Delay in {found.bar}s"), half=True)
