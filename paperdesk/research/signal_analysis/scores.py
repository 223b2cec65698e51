"""A signal's scores on each decision day, from a ranking strategy, a field or a feature."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.data.dataset import DataSet
from paperdesk.engine.gates import thin_days
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, counted, listed, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.research.replays import check_revisions
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.features import Feature, FeatureSet, alpha158, field
from paperdesk.signals.labels import Fill
from paperdesk.source import file_of, load_user_file, names_a_file
from paperdesk.strategies.base import Context, Strategy
from paperdesk.strategies.calls import call_scores
from paperdesk.strategies.construction import USERS_MAY_TAKE
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.registry import BUILT_IN, strategy_class, validated
from paperdesk.users_names import taken_names
from paperdesk.workspace import Workspace

FIELD = "field:"  # before a field's name, where a built-in strategy has it too


class Scores(NamedTuple):
    market: Market
    fill: Fill
    rows: Ints
    values: Floats  # those rows by the market's columns; NaN for all but the day's members with a bar
    warnings: list[str]
    settings: dict[str, Any]  # those of the strategy that play a part in its scores


class _Schedule(Strategy):
    """The one setting of a field or a feature."""

    def decide(self, view: MarketView, account: Context) -> None:
        return None


def signal_scores(
    settings: AccountSettings, workspace: Workspace, jobs: int | None, feature: Feature | None = None
) -> Scores:
    """Of `feature`, if given, or else of what `settings.strategy` names."""
    name = settings.strategy
    if feature is None:
        feature = _users_feature(name)
    if feature is None and (name in BUILT_IN or names_a_file(name)):
        return _ranking_scores(settings, workspace, jobs)
    schedule = validated(_Schedule, settings.settings, "setting", " of a field or feature")
    version = DataSet(workspace, settings.data).version()
    market = Market(version, None, settings.trust_bars)
    plan = Plan(settings, schedule, market, version.number, workspace)
    features = FeatureSet(_named_feature(name, market) if feature is None else feature)
    rows, warnings = _decision_rows(plan)
    values = features.panels(MarketView(market, len(market.days) - 1, trusted=True), rows)[0]
    return _of_members(plan, rows, values, warnings)


def _users_feature(reference: str) -> Feature | None:
    if not (file := file_of(reference)):
        return None
    defined, name = vars(load_user_file(Path(file))), reference.removeprefix(file).removeprefix(":")
    features = {key: value for key, value in defined.items() if isinstance(value, Feature)}
    has_strategy = any(isinstance(value, type) and issubclass(value, Strategy) for value in defined.values())
    if name in features or has_strategy or not features:
        return features.get(name)
    if name:
        raise unknown_name(f"feature in {file}", name, features)
    raise InputError(f"Name the feature to measure, as in {file}:{list(features)[-1]}.")


def _named_feature(name: str, market: Market) -> Feature:
    fields = market.fields.first_known
    if name in fields or name.startswith(FIELD):
        return field(name.removeprefix(FIELD))
    if name in (features := alpha158()):
        return features[name]
    known = [*fields, *BUILT_IN]
    known += get_close_matches(name.upper(), features, n=1, cutoff=0.7)  # all 158 would bury the fields
    remedy = "For your own, give FILE.py:Name or a file of scores."
    raise unknown_name("strategy, field or feature", name, known, remedy, most=60)


def _ranking_scores(settings: AccountSettings, workspace: Workspace, jobs: int | None) -> Scores:
    """As an account that holds nothing would be given them."""
    if not issubclass(strategy_class(settings.strategy), Ranking):
        raise InputError(
            f"{settings.strategy} gives weights and ranks nothing, so it has no signal to measure. Give a "
            "Ranking, such as reversal, or a file of scores, a field or a feature."
        )
    plan = Plan.new(settings, workspace)
    market, (rows, warnings), forecasts = plan.market, _decision_rows(plan), None
    warnings += _unused_warning(plan.strategy)
    if settings.strategy in market.fields.first_known:
        warnings.append(f"This is the built-in strategy. For the field, give {FIELD}{settings.strategy}.")
    if rows and (model := plan.model()):
        forecasts = Forecasting(model, market, plan.settings, workspace, jobs=jobs)
        first = rows[0] if settings.start else forecasts.first_trainable(rows)
        rows = [row for row in rows if first is not None and row >= first]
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
        if (scores := call_scores(plan.strategy, view, account)) is not None:
            values[line, : view.width] = scores
    if forecasts:
        forecasts.flush()
    warnings += [f"{failure} An earlier model stood in." for failure in dict.fromkeys(failures) if failure]
    return _of_members(plan, rows, values, warnings)


def _decision_rows(plan: Plan) -> tuple[list[int], list[str]]:
    """Without the days on which thin data would stop an account, and with a warning about them."""
    check_revisions(plan)
    due, thin = plan.market.decision_days(plan.strategy.schedule), thin_days(plan.market)
    rows = [row for row in plan.rows() if due[row]]
    warnings = [end.message.replace("The backtest", "The analysis")] if (end := plan.early_end()) else []
    if stopped := [thin[row].message for row in rows if row in thin]:
        warnings.append(f"Left out {counted(len(stopped), 'day')} on which the data is thin. {stopped[0]}")
    return [row for row in rows if row not in thin], warnings


def _of_members(plan: Plan, rows: list[int], values: Floats, warnings: list[str]) -> Scores:
    market, settings = plan.market, plan.settings
    values[~(np.isfinite(values) & market.members[rows]) | np.isnan(market.close[rows])] = np.nan
    if np.isnan(values).all():
        raise InputError(
            f"The signal scores no member in the range asked for. Data set {settings.data!r} runs from "
            f"{market.date(0)} to {market.date(-1)}. Change --start or --end: it may need more history, or "
            "have no decision day or dated row in that time."
        )
    unused = _portfolio_settings(plan.strategy)
    used = {key: value for key, value in settings.settings.items() if key not in unused}
    return Scores(market, plan.possible_fill(), np.array(rows, np.intp), values, warnings, used)


def _portfolio_settings(strategy: Strategy) -> list[str]:
    """The names of those that turn scores into a book."""
    others = taken_names(type(strategy), USERS_MAY_TAKE) | {"schedule"}
    return [name for name in Ranking.model_fields if name not in others]


def _unused_warning(ranking: Strategy) -> list[str]:
    fields = type(ranking).model_fields
    names = [name for name in _portfolio_settings(ranking) if name in fields]
    if names := [name for name in names if getattr(ranking, name) != fields[name].default]:
        return [f"No portfolio is built, so these settings play no part in it: {listed(names)}."]
    return []
