"""A ranking's scores on each decision day, as an account that holds nothing would be given them."""

from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.engine.gates import thin_days
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, counted, listed
from paperdesk.market.view import MarketView
from paperdesk.research.replays import check_revisions
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.plan import Plan
from paperdesk.strategies.base import Context, Strategy
from paperdesk.strategies.calls import call_scores
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace


class Scores(NamedTuple):
    rows: Ints
    values: Floats  # those rows by the market's columns; NaN for all but the day's members with a bar
    warnings: list[str]


def ranking_scores(settings: AccountSettings, workspace: Workspace, jobs: int | None) -> tuple[Plan, Scores]:
    if not issubclass(strategy_class(settings.strategy), Ranking):
        raise InputError(
            f"{settings.strategy} gives weights and ranks nothing, so it has no signal to measure. Give a "
            "Ranking, such as reversal, or a file of scores, a field or a feature."
        )
    plan = Plan.new(settings, workspace)
    return plan, _scores_of(plan, plan.strategy, jobs)


def _scores_of(plan: Plan, ranking: Strategy, jobs: int | None) -> Scores:
    market, settings = plan.market, plan.settings
    check_revisions(plan)
    due, thin = market.decision_days(ranking.schedule), thin_days(market)
    rows = [row for row in plan.rows() if due[row]]
    warnings = _portfolio_settings(ranking)
    forecasts = None
    if rows and (model := plan.model()):
        forecasts = Forecasting(model, market, settings, plan.workspace, jobs=jobs)
        first = rows[0] if settings.start else forecasts.first_trainable(rows)
        rows = [row for row in rows if first is not None and row >= first]
    if stopped := [thin[row].message for row in rows if row in thin]:
        warnings.append(f"Left out {counted(len(stopped), 'day')} on which the data is thin. {stopped[0]}")
        rows = [row for row in rows if row not in thin]
    if forecasts:
        forecasts.prepare(rows)

    values, nothing = np.full((len(rows), len(market.securities)), np.nan), np.zeros(len(market.securities))
    failures = []
    for line, row in enumerate(rows):
        view, forecast = MarketView(market, row), None
        if forecasts:
            forecast = forecasts.forecast(row)[1]
            failures.append(forecasts.failure(row))
        shares = nothing[: view.width]
        account = Context(view, settings.cash, settings.cash, shares, shares, forecast, None, settings.seed)
        if (scores := call_scores(ranking, view, account)) is not None:
            values[line, : view.width] = scores
    if forecasts:
        forecasts.flush()
    warnings += [f"{failure} An earlier model stood in." for failure in dict.fromkeys(failures) if failure]
    values[~(np.isfinite(values) & market.members[rows]) | np.isnan(market.close)[rows]] = np.nan
    if np.isnan(values).all():
        raise InputError(
            f"The signal scores no member in the range asked for. Data set {settings.data!r} runs from "
            f"{market.date(0)} to {market.date(-1)}. Change --start or --end: it may need more history, or "
            "have no decision day or dated row in that time."
        )
    return Scores(np.array(rows, np.intp), values, warnings)


def _portfolio_settings(ranking: Strategy) -> list[str]:
    fields = type(ranking).model_fields
    names = [name for name in Ranking.model_fields if getattr(ranking, name) != fields[name].default]
    if names := [name for name in names if name != "schedule"]:
        return [f"No portfolio is built, so these settings play no part in it: {listed(names)}."]
    return []
