"""A search over settings and seeds, and how much of its winner is luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.engine.gates import thin_days
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.reports import metrics
from paperdesk.research import overfitting
from paperdesk.research.grid import Grid, check_size, points
from paperdesk.research.replays import Scale, check_no_revision_waits, returns_of
from paperdesk.research.trials import run_trials
from paperdesk.scheduler.plan import Plan
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import count_trials
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace

_LEVEL = 0.05
_COLUMNS = ("trial", "annual_return", "volatility", "sharpe", "max_drawdown", "error")
_OPTIONS = set(AccountSettings.model_fields) - {"strategy", "settings", "data", "start", "end", "device"}


@dataclass(frozen=True)
class Sweep:
    trials: pd.DataFrame  # best first
    verdict: pd.Series
    returns: pd.DataFrame  # by day and trial, from the day by which all had started
    notes: Sequence[str]  # what to know before trusting the verdict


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
        if "seed" in grid:
            raise InputError("Both --grid and --seeds vary the seed. Use one of them.")
        tried = [point | {"seed": base.seed + extra} for point in tried for extra in range(seeds)]
    market = Market(DataSet(workspace, base.data).version())
    scale = Scale(market)
    benchmark_excess = _benchmark_excess(market, scale, benchmark)
    plans, left_out = _plans(base, tried, workspace, market)
    check_no_revision_waits(plans[0])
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
            **_values(plan, list(tried[0])),
            **(scale.measures(returns[trial.number]) if trial.number in each else {}),
        }
        for trial, plan in zip(trials, plans, strict=True)
    ]
    table = pd.DataFrame(rows).assign(error=[trial.error for trial in trials]).drop_duplicates("trial")
    table = table.sort_values(["sharpe", "annual_return"], ascending=False, kind="stable", ignore_index=True)
    excess = scale.excess(returns)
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
    notes = [left_out] if left_out else []
    if thin := [day for row, day in thin_days(market).items() if market.dates[row] in returns.index]:
        notes.append(
            f"Bars are missing on {len(thin)} of the days, so no trial decided then. {thin[0].message}"
        )
    if (last := each[verdict["winner"]].index[-1].date()) < market.date(plans[0].rows()[-1]):
        notes.append(f"The winner was liquidated on {last}.")
    if "same-close" in verdict["fill"]:
        notes.append("Fills at the same close cannot be traded.")
    return Sweep(table, pd.Series(verdict | judged, dtype=object), returns, notes)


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


def _plans(
    base: AccountSettings, tried: Sequence[Mapping[str, Any]], workspace: Workspace, market: Market
) -> tuple[list[Plan], str | None]:
    """Values that only clash with each other are left out, and said so. One that never works is refused."""
    plans, refused, working = [], [], set[str]()
    for point in tried:
        values = set(map(repr, point.items()))
        try:
            plans.append(Plan.new(_varied(base, point), workspace, market))
            working |= values
        except InputError as error:
            refused.append((values, error))
    for values, refusal in refused:
        if not (plans and values <= working):
            raise refusal
    note = f"Left out {len(refused)} of the combinations: {refused[0][1]}" if refused else None
    return plans, note


def _values(plan: Plan, keys: Sequence[str]) -> dict[str, Any]:
    """As they were read, so that numbers are numbers."""
    values = dict(plan.settings) | plan.settings.settings
    return {f"set_{key}" if key in _COLUMNS else key: values[key] for key in keys}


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
