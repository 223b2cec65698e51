"""From a paper's conventions to a tradable account, one change at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from paperdesk.data.dataset import Replaced
from paperdesk.engine.options import LADDER_OPTIONS
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.tables import current_rows
from paperdesk.progress import say
from paperdesk.reports.caveats import RunIncidents, across_runs
from paperdesk.reports.display import ANNUAL_RETURNS, UNDER_A_YEAR, spans_a_year
from paperdesk.reports.metrics import total_return
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.settings import add_settings
from paperdesk.reports.pages.tables import number
from paperdesk.research.replays import ReturnBasis, check_revisions, equity_of, returns_of
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.workspace import Workspace

_PERCENT = ["total_return", "annual_return", "volatility", "max_drawdown", "return_change"]


def run_ladder(
    workspace: Workspace, settings: AccountSettings, recent_years: int, jobs: int | None
) -> Document:
    if settings.fill == "same-close":
        raise InputError("The ladder starts at the same close, and --fill is where it ends. Choose another.")
    if recent_years < 1:
        raise InputError("--recent must be at least 1 year.")
    plan = Plan.new(settings, workspace)
    check_revisions(plan)
    market = plan.market
    if settings.start is None and (first := plan.handler().first_deciding_row(plan.rows())) is not None:
        plan = plan.with_settings(start=market.date(first))
    if "impact" not in settings.model_fields_set and (market.panel("volume")[: plan.first_row + 1] > 0).any():
        plan = plan.with_settings(impact=LADDER_OPTIONS["impact"].default)

    returns = {}
    incidents = {}
    for step, varied in _steps(plan):
        say(f"Ladder: {step}")
        journal = replay(varied, jobs)
        returns[step] = returns_of(equity_of(journal), settings.cash)
        incidents[step] = RunIncidents.of_replay(journal, settings.cash)
    page = _page(plan, returns, recent_years)
    page.warnings[:0] = across_runs(incidents)
    add_settings(page, plan.settings.model_dump(mode="json"))
    return page


def _page(plan: Plan, steps: dict[str, pd.Series], recent_years: int) -> Document:
    """`steps` are returns, and the last is the tradable account's."""
    settings, growth = plan.settings, (1 + pd.DataFrame(steps)).cumprod()
    last, tradable = list(steps.items())[-1]
    recent = tradable[tradable.index > tradable.index[-1] - pd.DateOffset(years=recent_years)]
    returns = dict(steps)
    if len(recent) < len(tradable):
        returns[f"the last {recent_years} years alone".replace(" 1 years", " year")] = recent

    table = pd.DataFrame(
        map(ReturnBasis(plan.market).measures, returns.values()), pd.Index(returns, name="step")
    )
    if short := not spans_a_year(growth.index):
        table.insert(0, "total_return", list(map(total_return, returns.values())))
    earned = table["total_return" if short else "annual_return"]
    table = table.assign(return_change=earned.diff(), sharpe_change=table["sharpe"].diff())
    table["tradable"] = np.arange(len(table)) >= len(steps) - 1

    page = Document(
        f"From paper to tradable: {PurePath(settings.strategy).name}",
        "Each step keeps the changes of those above it. The fills and costs below are the tradable step's.",
        {"Data": f"{settings.data}, {growth.index[0]:%F} to {growth.index[-1]:%F}"},
    )
    on_paper, traded = (
        f"{earned[step]:z.2%} {'in all' if short else 'a year'}, with a Sharpe ratio of "
        f"{number(table.at[step, 'sharpe'], '.2f')}"
        for step in (table.index[0], last)
    )
    page.conclusion = f"On paper it returns {on_paper}. As tradable it returns {traded}."
    note = f"The step {last!r} is the tradable account. Those above it leave out a cost or a delay."
    page.table("ladder", "The ladder", table, _PERCENT, note, marked=last)
    if short:
        page.hide("ladder", ANNUAL_RETURNS)
        page.warnings.append(UNDER_A_YEAR)
    chart = charts.lines(growth.rename(columns={last: f"{last} (tradable)"}), log=True)
    chart.data[-1].line = {"color": charts.INK, "width": 2.6}
    page.figure("Growth of 1", chart.update_layout(height=460))  # with room for the legend
    return page


def _steps(tradable: Plan) -> Iterator[tuple[str, Plan]]:
    """Only the first two differ in what a model learns from."""
    wanted = tradable.settings
    plan = tradable.with_settings(
        fill="same-close", cost="0", min_fee=0, slippage="0", borrow=0, margin_spread=0, max_volume=None
    ).with_settings(impact=0, spread_field=None, borrow_field=None, cost_model=None)
    if survivors := _with_last_members(tradable):
        yield "today's members, same close, no costs", replace(plan, market=survivors)
        yield "dated membership", plan
    else:
        yield "same close, no costs", plan
    spreads = " and half the spread" if wanted.spread_field else ""
    borrow = "each stock's rate" if wanted.borrow_field else f"{wanted.borrow:.2%}"
    for step, changed in (
        (wanted.fill.replace("-", " "), ["fill", "max_volume"]),
        (f"commissions of {wanted.cost}", ["cost", "min_fee"]),
        (f"slippage of {wanted.slippage}{spreads}", ["slippage", "spread_field"]),
        (f"borrow at {borrow}", ["borrow", "borrow_field", "margin_spread"]),
        (wanted.impact and f"impact of {wanted.impact:g} on {wanted.cash:,.0f}", ["impact"]),
        (wanted.cost_model and f"the costs of {tradable.cost_class.__name__}", ["cost_model"]),
    ):
        if step:
            plan = plan.with_settings(**{name: getattr(wanted, name) for name in changed})
            yield step, plan


def _with_last_members(plan: Plan) -> Market | None:
    """The market as if its latest members had always been the members."""
    market = plan.market
    if current_rows(market.source, "membership").empty:
        return None
    latest = market.members[-1 - market.members[::-1].any(axis=1).argmax()]  # the list may end early
    # By first ticker, since membership follows a security through its renames.
    members = pd.DataFrame({"symbol": market.tickers(0)[latest]})
    source = market.source
    source = Replaced(source, "last-members", {"membership": members}, cache_folder=source.cache_folder)
    return Market(source, None, market.trust_bars)
