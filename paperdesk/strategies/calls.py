"""Calling a strategy so that it can neither keep state nor fail obscurely."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from paperdesk import __version__
from paperdesk.arrays import Floats, read_only
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.view import MarketView
from paperdesk.source import enter_code_of, file_hash, last_line_in, source_hash
from paperdesk.strategies.base import Context, Strategy, Targets
from paperdesk.strategies.blend import parts_of
from paperdesk.users_names import is_users

_Answer = TypeVar("_Answer")


def call_strategy(strategy: Strategy, view: MarketView, account: Context) -> Targets | None:
    targets = _ask_strategy(_as_targets, strategy, view, account)
    return _checked(targets, view) if targets and is_users(type(strategy)) else targets


def call_scores(ranking: Strategy, view: MarketView, account: Context) -> Floats | None:
    """What a `Ranking` would decide on."""
    scores = _ask_strategy(_as_scores, ranking, view, account)
    if scores is not None and scores.shape != (view.width,):
        raise InputError(
            f"On {view.date} the scores have the shape {scores.shape}. "
            f"Return one for each of the view's {view.width} columns."
        )
    return scores


def _ask_strategy(
    ask: Callable[[Strategy, MarketView, Context], _Answer],
    strategy: Strategy,
    view: MarketView,
    account: Context,
) -> _Answer:
    if not is_users(type(strategy)):
        view.trusted = True
        return ask(strategy, view, account)
    enter_code_of(type(strategy))
    # Torch would write to the book's own arrays, read-only though they are.
    forecast = None if account.forecast is None else read_only(account.forecast.copy())
    shares, pending = read_only(account.shares.copy()), account.pending.copy()
    account = replace(account, shares=shares, pending=pending, forecast=forecast)
    try:
        # A live account restarts every day, so a replay must not let a list or a cache carry over either.
        return ask(strategy.model_copy(deep=True), view, account)
    except PaperdeskError:
        raise
    except Exception as error:
        file = getattr(sys.modules.get(type(strategy).__module__), "__file__", None)
        where = f" at {file}:{line}" if (line := last_line_in(file, error)) else ""
        name, cause = type(strategy).__name__, f"{type(error).__name__}: {error}"
        raise InputError(f"{name} failed on {view.date}{where}: {cause}") from error


def _as_scores(ranking: Any, view: MarketView, account: Context) -> Floats | None:
    scores = ranking.scores(view, account)
    return None if scores is None else np.asarray(scores, float)


def _as_targets(strategy: Strategy, view: MarketView, account: Context) -> Targets | None:
    decision = strategy.decide(view, account)
    return decision if decision is None or isinstance(decision, Targets) else Targets.of(decision, view)


def _checked(targets: Targets, view: MarketView) -> Targets:
    columns, weights = np.array(targets.columns, np.intp), np.array(targets.weights, float)
    keep = None if targets.keep is None else np.array(targets.keep, np.intp)
    named = columns if keep is None else np.append(columns, keep)
    if columns.shape != weights.shape or len(np.intersect1d(named, np.arange(view.width))) != len(named):
        raise InputError(
            f"On {view.date} the targets do not give one weight each to distinct columns of the view."
        )
    return replace(targets, columns=columns, weights=weights, keep=keep)


def named_files(strategy: Strategy) -> list[Path]:
    values = (value for part in parts_of(strategy) for _, value in part.strategy)
    return [value for value in values if isinstance(value, Path) and value.is_file()]


def code_version(strategy: Strategy) -> str:
    """Paperdesk's version, a hash of the strategy's source, and one of each file that its settings name."""
    source, *more = (source_hash(type(part.strategy)) or "unsaved" for part in parts_of(strategy))
    if more:
        source = hashlib.sha256("".join([source, *more]).encode()).hexdigest()[:16]
    return "+".join([__version__, source, *map(file_hash, named_files(strategy))])
