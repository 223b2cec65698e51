"""Sweeps, as they were judged when they ran."""

from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from paperdesk.errors import InputError, counted
from paperdesk.reports.dashboard.layout import Served, html, pager
from paperdesk.reports.display import ANNUAL_RETURNS, PERCENT, UNDER_A_YEAR, under_a_year
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document, Tile
from paperdesk.reports.pages.tables import number
from paperdesk.reports.tear_sheet import strategy_name
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import snapshot
from paperdesk.store.sweeps import Findings, list_sweeps, stored_sweep
from paperdesk.store.trials import count_trials, trial_equity

_PAGE_ROWS = 100
_CURVES = 5
_MOST_VALUES = 40  # of a setting, on a chart's axis
router = APIRouter(default_response_class=HTMLResponse)


@router.get("/sweeps")
def sweeps(home: Served) -> str:
    with snapshot(home) as ledger:
        found = list_sweeps(ledger)
    page = Document("Sweeps", "Each search over settings, and whether its winner is more than luck.")
    if found.empty:
        page.note("No sweep has run yet. Start one with `paperdesk sweep`.")
        return html(page)
    table = pd.DataFrame(
        {
            "sweep": [f"Sweep {sweep}" for sweep in found["id"]],
            "strategy": found["strategy"].map(strategy_name),
            "data": found["data"],
            "varied": found["varied"].str.join(", "),
            "trials": found["trials"],
            "best_sharpe": found["sharpe"],
            **found[["sharpe_from_luck", "deflated_sharpe"]],
            "winner": found["significant"].map(_judgement),
            "ran_on": found["ran_at"].str[:10],
        }
    )
    page.table("sweeps", "Newest first", table, links={"sweep": [f"/sweep?id={n}" for n in found["id"]]})
    return html(page)


@router.get("/sweep")
def sweep(
    home: Served, sweep: Annotated[int, Query(alias="id")], page: Annotated[int, Query(ge=1)] = 1
) -> str:
    with snapshot(home) as ledger:
        found = stored_sweep(ledger, sweep)
        document = _verdict(ledger, sweep, found)
        _add_settings_chart(document, found)
        _add_curves(document, ledger, found)
    trials = found.trials.dropna(axis=1, how="all")
    if under_a_year(pd.to_datetime(pd.Series(found.verdict)[["start", "end"]])):
        trials = trials.drop(columns=ANNUAL_RETURNS, errors="ignore")
        document.warnings.append(UNDER_A_YEAR)
    if page > (last := -(-len(trials) // _PAGE_ROWS)):
        raise InputError(f"Sweep {sweep} has only {counted(last, 'page')} of trials.")
    shown = trials[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS]
    note = f"For the winner's full ledger, run `paperdesk expand {found.verdict['winner']} --name ACCOUNT`."
    document.table("trials", "Trials, best first", shown, PERCENT - set(found.varied), note)
    words, count = ("Best", "Better", "Worse", "Worst"), counted(len(trials), "trial")
    return html(document, pager=pager(page, last, count, lambda to: f"/sweep?id={sweep}&page={to}", words))


def _judgement(significant: bool) -> str:
    return "more than luck" if significant else "could be luck"


def _verdict(ledger: Ledger, sweep: int, found: Findings) -> Document:
    verdict = found.verdict
    summary = (
        f"{counted(verdict['trials'], 'trial')} of {strategy_name(found.strategy)} on {found.data}, "
        f"{verdict['start']} to {verdict['end']}. Trial {verdict['winner']} won, and its result "
        f"{'is ' * verdict['significant']}{_judgement(verdict['significant'])}."
    )
    facts = {"Fills": verdict["fill"], "Benchmark": verdict["benchmark"], "Failed": f"{verdict['failed']:,}"}
    page = Document(f"Sweep {sweep}", summary, facts, found.notes)
    if (since := count_trials(ledger, found.strategy, found.data) - verdict["trials_counted"]) > 0:
        page.warnings.append(
            f"This verdict does not count the {counted(since, 'setting')} tried since. "
            "Run the sweep again to count them."
        )
    tried = f"the best of {verdict['trials_counted']:,} tried"
    page.tiles = [
        Tile("Winner's Sharpe ratio", number(verdict["sharpe"], ".2f"), f"trial {verdict['winner']}"),
        Tile("Sharpe ratio from luck", number(verdict["sharpe_from_luck"], ".2f"), tried),
        Tile("Deflated Sharpe", number(verdict["deflated_sharpe"], ".3f"), "passes from 0.95"),
        Tile("Reality check's p", number(verdict["reality_check_p"], ".3f"), "passes up to 0.05"),
        Tile("Overfitting", number(verdict["overfitting_probability"], ".0%"), "its probability"),
    ]
    return page


def _add_settings_chart(page: Document, found: Findings) -> None:
    """A heat map where two settings were varied, and else a chart for each."""
    trials = found.trials.dropna(subset="sharpe")
    trials = trials.assign(
        **{name: trials[name].astype(str) for name in trials[found.varied].select_dtypes(exclude="number")}
    )
    names = [name for name in found.varied if trials[name].nunique(dropna=False) > 1]
    few = [name for name in names if trials[name].nunique() <= _MOST_VALUES]
    if len(names) == len(few) == 2:
        grid = trials.groupby(names, dropna=False)["sharpe"].mean().unstack()
        figure = charts.heat_map(grid.round(2)).update_layout(xaxis_title=names[1], yaxis_title=names[0])
        figure.layout.height += 30
        page.figure(f"Sharpe ratio by {names[0]} and {names[1]}", figure)
        return
    note = "The mean over the other settings." * (len(names) > 1)
    for name in names:
        means = trials.groupby(name, dropna=False)["sharpe"].mean().rename("Sharpe")
        figure = (
            charts.bars(means, x=name)
            if name in few
            else charts.lines(means, x=name).update_traces(mode="markers")
        )
        page.figure(f"Sharpe ratio by {name}", figure, note, half=len(names) > 1)


def _add_curves(page: Document, ledger: Ledger, found: Findings) -> None:
    best = found.trials[found.trials["error"].isna()]["trial"].head(_CURVES)
    equity = pd.DataFrame({f"Trial {trial}": trial_equity(ledger, trial) for trial in best})
    equity = equity[found.verdict["start"] : found.verdict["end"]]
    page.figure("Return of the best trials", charts.lines(equity / equity.iloc[0] - 1, percent=True))
