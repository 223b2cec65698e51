"""A search over settings and seeds, and how much of its winner is luck."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.reports import metrics
from paperdesk.research import overfitting
from paperdesk.research.outcomes import Scale, returns_of
from paperdesk.research.search import Grid, check_size, points
from paperdesk.research.trials import run_trials
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import count_trials
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace

_LEVEL = 0.05
_OPTIONS = set(AccountSettings.model_fields) - {"strategy", "settings", "data", "start", "end", "device"}


@dataclass(frozen=True)
class Sweep:
    trials: pd.DataFrame  # best first
    verdict: pd.Series
    returns: pd.DataFrame  # by day and trial, from the day by which all had started


def run_sweep(
    workspace: Workspace,
    base: AccountSettings,
    grid: Grid,
    sample: int | None,
    seeds: int,
    benchmark: str | None,
    jobs: int | None,
) -> Sweep:
    tried = points(grid, sample, base.seed)
    check_size(len(tried) * seeds)
    if seeds > 1:
        tried = [point | {"seed": base.seed + extra} for point in tried for extra in range(seeds)]
    asked = [_varied(base, point) for point in tried]
    market = Market(DataSet(workspace, base.data).version())
    scale = Scale(market)
    benchmark_excess = _benchmark_excess(market, scale, benchmark)
    plans = [Plan.new(settings, workspace, market) for settings in asked]
    with Ledger.open(workspace) as ledger:
        trials = run_trials(ledger, plans, jobs)
        counted = count_trials(ledger, plans[0].settings.strategy, base.data)

    each = {
        t.number: returns_of(t.equity, p.settings.cash)
        for t, p in zip(trials, plans, strict=True)
        if t.equity is not None
    }
    if not each:
        raise PaperdeskError(f"Every trial failed. The first: {trials[0].error}")
    # All are judged on the same days. A liquidated account earns nothing afterwards.
    returns = pd.DataFrame(each)[max(own.index[0] for own in each.values()) :].fillna(0.0)
    returns = returns.rename_axis(index="date", columns="trial")
    rows = [
        {
            "trial": trial.number,
            **point,
            **(scale.measures(returns[trial.number]) if trial.number in each else {}),
        }
        for trial, point in zip(trials, tried, strict=True)
    ]
    table = pd.DataFrame(rows).assign(error=[trial.error for trial in trials]).drop_duplicates("trial")
    table = table.sort_values("sharpe", ascending=False, kind="stable", ignore_index=True)
    excess = returns.sub(scale.bill_returns.reindex(returns.index), axis=0)
    verdict = {
        "winner": int(table["trial"].iloc[0]),
        "start": returns.index[0],
        "end": returns.index[-1],
        "fill": ", ".join(sorted({plan.settings.fill for plan in plans})),
        "trials": len(table),
        "failed": int(table["error"].notna().sum()),
        "benchmark": benchmark or "cash",
    }
    judged = judge(excess, benchmark_excess.reindex(returns.index), counted, scale.periods, base.seed)
    return Sweep(table, pd.Series(verdict | judged, dtype=object), returns)


def judge(
    excess: pd.DataFrame, benchmark: pd.Series, counted: int, periods: float, seed: int
) -> dict[str, Any]:
    """The best column of excess returns, as one of `counted` trials."""
    ratios = excess.apply(metrics.sharpe, periods=1).dropna()
    # Trials that are few or alike understate how far luck can spread a Sharpe ratio, so that is the floor.
    hurdle = overfitting.expected_best_sharpe(counted, np.fmax(ratios.var(), 1 / len(excess)))
    deflated = nan
    if len(ratios):
        best = excess[ratios.idxmax()]
        deflated = overfitting.deflated_sharpe(ratios.max(), hurdle, len(best), best.skew(), best.kurt() + 3)
    priced = benchmark.notna().to_numpy()
    p_value = overfitting.reality_check(excess.to_numpy()[priced], benchmark.to_numpy()[priced], seed)
    return {
        "sharpe": ratios.max() * sqrt(periods),
        "trials_counted": counted,
        "sharpe_from_luck": hurdle * sqrt(periods),
        "deflated_sharpe": deflated,
        "overfitting_probability": overfitting.overfitting_probability(excess.to_numpy()),
        "reality_check_p": p_value,
        "significant": bool(deflated >= 1 - _LEVEL and p_value <= _LEVEL),
    }


def _varied(base: AccountSettings, point: Mapping[str, Any]) -> AccountSettings:
    """A key is the strategy's setting if it has one of that name, else an account's option."""
    own = strategy_class(base.strategy).model_fields
    for key in point:
        if key not in own and key not in _OPTIONS:
            raise unknown_name("setting or option to vary", key, [*own, *_OPTIONS])
    settings = base.settings | {key: value for key, value in point.items() if key in own}
    options = {key: value for key, value in point.items() if key not in own}
    return AccountSettings.of(dict(base) | options | {"settings": settings})


def _benchmark_excess(market: Market, scale: Scale, symbol: str | None) -> pd.Series:
    if symbol is None:
        return scale.bill_returns * 0
    column = market.column(canonical(symbol), market.days[-1])
    if column is None:
        raise InputError(f"The data set has no prices for the benchmark {symbol!r}. Name one of its symbols.")
    return market.panel("returns")[:, column] - scale.bill_returns
