"""A search over settings and seeds, and how much of its winner is luck."""

import random
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from math import exp, log, nan, prod, sqrt
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.reports import metrics
from paperdesk.reports.caveats import survivorship_caveats
from paperdesk.research import overfitting
from paperdesk.research.replays import ReturnBasis, check_revisions, returns_of
from paperdesk.research.trials import run_trials
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.identity import digest
from paperdesk.store.ledger import Ledger
from paperdesk.store.sweeps import Findings, save_sweep
from paperdesk.store.trials import count_trials
from paperdesk.strategies.blend import spelt
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace

_LEVEL = 0.05
_COLUMNS = ("trial", "annual_return", "volatility", "sharpe", "max_drawdown", "error")
_OPTIONS = set(AccountSettings.model_fields) - {"strategy", "settings", "data", "start", "end", "device"}
_MOST_TRIALS = 20_000
_NUMBER = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}(?::(?:{_NUMBER}|(log)))?")

Grid = Mapping[str, str | float | Iterable[Any]]


@dataclass(frozen=True)
class Sweep:
    """What `sweep` found. A trial is a backtest of one combination of settings.

    Attributes
    ----------
    trials
        A DataFrame of each trial's number, settings and results, with the highest Sharpe ratio first.
    verdict
        A Series that names the `winner` and gives the tests of whether it is better than luck.
    returns
        A DataFrame of returns by date and trial, from the first day on which every trial had started.
    notes
        The warnings to read before you trust the verdict.
    """

    trials: pd.DataFrame
    verdict: pd.Series
    returns: pd.DataFrame
    notes: Sequence[str]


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
    _check_size(len(tried) * seeds)
    if seeds > 1:
        if "seed" in grid:
            raise InputError("Both --grid and --seeds vary the seed. Use one of them.")
        tried = [point | {"seed": base.seed + extra} for point in tried for extra in range(seeds)]
    market = Market(DataSet(workspace, base.data).version(), None, base.trust_bars)
    basis = ReturnBasis(market)
    benchmark_excess = _benchmark_excess(market, basis, benchmark)
    plans, left_out = _plans(base, tried, workspace, market)
    check_revisions(plans[0])
    with Ledger.open(workspace) as ledger:
        trials = run_trials(ledger, plans, jobs)
        counted = count_trials(ledger, plans[0].settings.strategy, base.data)

    runs = list(zip(trials, plans, strict=True))
    curves = {t.number: returns_of(t.equity, plan.settings.cash) for t, plan in runs if t.equity is not None}
    if not curves:
        raise PaperdeskError(f"Every trial failed. The first: {trials[0].error}")
    # All are judged on the same days. A liquidated account earns nothing afterwards.
    returns = pd.DataFrame(curves)[max(curve.index[0] for curve in curves.values()) :].fillna(0.0)
    returns = returns.rename_axis(index="date", columns="trial")
    measures = {number: basis.measures(returns[number]) for number in curves}
    rows = [{"trial": t.number, **_values(plan, tried[0]), **measures.get(t.number, {})} for t, plan in runs]
    table = pd.DataFrame(rows).assign(error=[trial.error for trial in trials]).drop_duplicates("trial")
    table = table.sort_values(["sharpe", "annual_return"], ascending=False, kind="stable", ignore_index=True)
    excess = basis.excess(returns)
    verdict = {
        "winner": int(table["trial"].iloc[0]),
        "start": returns.index[0],
        "end": returns.index[-1],
        "fill": ", ".join(sorted({plan.settings.fill for plan in plans})),
        "trials": len(table),
        "failed": int(table["error"].notna().sum()),
        "benchmark": benchmark or "cash",
    }
    judged = judge(excess, benchmark_excess.reindex(returns.index), counted, basis.periods, base.seed)
    notes = [left_out] if left_out else []
    if (last := curves[verdict["winner"]].index[-1].date()) < market.date(plans[0].rows()[-1]):
        notes.append(f"The winner was liquidated on {last}.")
    notes += [trial.warning for trial in trials if trial.number == verdict["winner"] and trial.warning][:1]
    notes += [text for text in survivorship_caveats(market, plans[0].rows()) if text not in " ".join(notes)]
    if "same-close" in verdict["fill"]:
        notes.append("Fills at the same close cannot be traded.")
    verdict |= judged
    varied = list(_values(plans[0], tried[0]))
    found = Findings(plans[0].settings.strategy, base.data, varied, verdict, notes, table)
    with Ledger.open(workspace) as ledger, ledger.transaction():
        save_sweep(ledger, digest(sorted(table["trial"]), benchmark), found)
    return Sweep(table, pd.Series(verdict, dtype=object), returns, notes)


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


def _values(plan: Plan, keys: Iterable[str]) -> dict[str, Any]:
    """As they were read, so that numbers are numbers."""
    values = dict(plan.settings) | plan.settings.settings
    return {f"set_{key}" if key in _COLUMNS else key: values[key] for key in keys}


def _varied(base: AccountSettings, point: Mapping[str, Any]) -> AccountSettings:
    """A key is the strategy's setting if it has one of that name, else an account's option."""
    fields = [*strategy_class(base.strategy).model_fields]
    if base.strategy == "blend":  # which checks the settings of its sleeves itself
        point = spelt(point)
        fields += [key for key in point if "." in key]
    for key in point:
        if key not in fields and key not in _OPTIONS:
            raise unknown_name("setting or option to vary", key, [*fields, *_OPTIONS])
    settings = base.settings | {key: value for key, value in point.items() if key in fields}
    options = {key: value for key, value in point.items() if key not in fields}
    return AccountSettings.of(dict(base) | options | {"settings": settings})


def _benchmark_excess(market: Market, basis: ReturnBasis, symbol: str | None) -> pd.Series:
    if symbol is None:
        return basis.bill_returns * 0
    column = market.column(canonical(symbol), market.days[-1])
    if column is None:
        raise InputError(f"The data set has no prices for the benchmark {symbol!r}. Name one of its symbols.")
    return market.panel("returns")[:, column] - basis.bill_returns


@dataclass(frozen=True)
class _Interval:
    low: float
    high: float
    logarithmic: bool

    def draw(self, rng: random.Random) -> float:
        if self.logarithmic:
            return float(f"{exp(rng.uniform(log(self.low), log(self.high))):.4g}")
        return float(f"{rng.uniform(self.low, self.high):.4g}")


def points(grid: Grid, sample: int | None, seed: int) -> list[dict[str, Any]]:
    """Every combination, or so many drawn at random. A larger sample starts with the smaller one."""
    axes = {key.replace("-", "_"): _axis(key, values) for key, values in grid.items()}
    lists = [axis for axis in axes.values() if not isinstance(axis, _Interval)]
    if sample is None and len(lists) < len(axes):
        raise InputError(
            "A range of fractions needs a step, as in 0.1:0.5:0.1, or --random N to draw from it."
        )
    size = prod(map(len, lists)) if len(lists) == len(axes) else _MOST_TRIALS + 1
    _check_size(min(size, sample or size))
    if sample is None or sample >= size:
        return [dict(zip(axes, values, strict=True)) for values in product(*lists)]
    rng, drawn = random.Random(seed), {}
    for _ in range(100 * sample):
        point = {
            key: axis.draw(rng) if isinstance(axis, _Interval) else rng.choice(axis)
            for key, axis in axes.items()
        }
        drawn[repr(point)] = point
        if len(drawn) == sample:
            break
    return list(drawn.values())


def _check_size(trials: int) -> None:
    if not 0 < trials <= _MOST_TRIALS:
        raise InputError(
            f"A sweep runs 1 to {_MOST_TRIALS:,} trials, not {trials:,}. Narrow --grid, or use --random N."
        )


def _axis(key: str, values: str | float | Iterable[Any]) -> Sequence[Any] | _Interval:
    if not isinstance(values, Iterable):
        return [values]
    if not isinstance(values, str):
        return values if isinstance(values, range) else list(values)
    if not (match := _RANGE.fullmatch(values.strip())):
        return [value.strip() or None for value in values.split(",")]
    low, high, step = (Decimal(part or 1) for part in match.groups()[:3])
    if high < low or step <= 0 or (match[4] and low <= 0):
        raise InputError(
            f"In {key}={values}, write LOW:HIGH or LOW:HIGH:STEP, rising; LOW:HIGH:log must be above 0."
        )
    if high - low >= sys.maxsize:
        raise InputError(f"The range {key}={values} is too wide. Narrow it.")
    if not match[4] and not re.search("[.e]", match[0]):
        return range(int(low), int(high) + 1, int(step))
    if not match[3]:
        return _Interval(float(low), float(high), bool(match[4]))
    count = int((high - low) / step) + 1
    _check_size(count)
    return [float(low + step * number) for number in range(count)]
