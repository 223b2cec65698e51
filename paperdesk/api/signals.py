"""Examining a signal without trading it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

import pandas as pd

from paperdesk.api.options import DataLike, Settings, StrategyLike, account_settings, with_options
from paperdesk.engine.options import SIGNAL_OPTIONS, SignalOptions
from paperdesk.errors import InputError, unknown_name
from paperdesk.reports.pages.document import page_path
from paperdesk.research.signal_analysis.analysis import SignalAnalysis
from paperdesk.research.signal_analysis.scores import signal_scores
from paperdesk.signals.features import Feature
from paperdesk.source import names_a_file
from paperdesk.strategies.registry import BUILT_IN
from paperdesk.workspace import Home, Workspace

_MOST_HORIZONS, _LONGEST_HORIZON, _MOST_QUANTILES = 30, 10_000, 100


@with_options(SIGNAL_OPTIONS)
def signal(
    strategy: StrategyLike | Feature,
    data: DataLike,
    *,
    horizons: int | str | Iterable[int] | None = None,
    quantiles: int = 5,
    neutral: str | Iterable[str] = (),
    settings: Settings = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    home: Home = None,
    **options: Unpack[SignalOptions],
) -> SignalAnalysis:
    """Measure how well scores rank later returns, without an account. The result's tables are DataFrames.

    >>> paperdesk.signal("reversal", "us", horizons=[1, 5]).summary

    Parameters
    ----------
    strategy
        A ranking strategy: a built-in's name, 'file.py:Class', a class or an instance. Or scores: a file, a
        DataFrame, or a Series by (date, symbol). Or a field's name, a `Feature`, 'file.py:feature' or the
        name of one in `alpha158`.
    horizons
        Bars for which a position is held. By default 1, 5 and 21, or on monthly bars 1, 3 and 12.
    quantiles
        How many groups each day's stocks are sorted into.
    neutral
        What to take out of the scores first: 'sector', 'beta', 'size', 'momentum', 'reversal', 'volatility'
        or any field.
    out
        An HTML file to write, with the tables and their charts.
    """
    for name in options.keys() - SIGNAL_OPTIONS.keys():
        raise unknown_name("option", name, SIGNAL_OPTIONS, "A strategy's settings go in settings={...}.")
    lengths = None if horizons is None else _horizons(horizons)
    if not str(quantiles).isdecimal() or not 2 <= int(quantiles) <= _MOST_QUANTILES:
        raise InputError(f"--quantiles is {quantiles}. Give a whole number from 2 to {_MOST_QUANTILES}.")
    path = page_path(out) if out else None
    label = feature = None
    if isinstance(strategy, Feature):
        feature, strategy = strategy, "feature"
    elif isinstance(strategy, pd.DataFrame | pd.Series) or _is_scores_file(strategy):
        if "file" in (settings or {}):
            raise InputError("The scores are given twice. Leave out the setting 'file'.")
        label = Path(strategy).name if isinstance(strategy, str | Path) else "scores"
        strategy, settings = "scores", {**(settings or {}), "file": strategy}
    given = account_settings(strategy, data, settings, options, home)
    scores = signal_scores(given, Workspace.at(home), jobs, feature)
    title = f"{label or Path(given.strategy).name} on {given.data}"
    exposures = list(dict.fromkeys(_items(neutral)))
    found = SignalAnalysis(title, scores, lengths, int(quantiles), exposures)
    scores.market.save_panels()
    if path:
        from paperdesk.research.signal_analysis.page import signal_document

        signal_document(found, with_charts=True).write(path)
    return found


def _is_scores_file(strategy: object) -> bool:
    named = isinstance(strategy, str | Path) and not (
        str(strategy) in BUILT_IN or names_a_file(str(strategy))
    )
    return named and bool(Path(str(strategy)).suffix)


def _items(given: object) -> list[str]:
    """From a list, or from text with commas."""
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [item.strip() for part in parts for item in str(part).split(",") if item.strip()]


def _horizons(given: object) -> list[int]:
    items = _items(given)
    valid = all(item.isdecimal() and 1 <= int(item) <= _LONGEST_HORIZON for item in items)
    if not (valid and 1 <= len(items) <= _MOST_HORIZONS):
        raise InputError(
            f"--horizons is {given!r:.60}. Give up to {_MOST_HORIZONS} numbers of bars from 1 to "
            f"{_LONGEST_HORIZON:,}, as in 1,5,21."
        )
    return sorted(set(map(int, items)))
