"""An account's models, and how well they forecast."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.reports.forecasts import Forecasts, forecasts_by_fit
from paperdesk.reports.loaded import LoadedData
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.cells import number
from paperdesk.reports.pages.document import Document
from paperdesk.reports.significance import newey_west
from paperdesk.store.queries.account import AccountRows
from paperdesk.workspace import Workspace

_FEWEST_RANKED = 3
_MANY_DECISIONS = 120


def add_model(document: Document, rows: AccountRows, workspace: Workspace, data: LoadedData | None) -> None:
    if (models := rows.models()).empty:
        return
    if data:
        try:
            _skill(document, partial(forecasts_by_fit, rows, workspace, data.market))
        except PaperdeskError as error:
            document.note(f"The forecasts cannot be shown. {error}")
    _training(document, models)


def _skill(document: Document, forecasts: Callable[[], Iterator[Forecasts]]) -> None:
    measured = [(own.scores.count(axis=1), own.by_decile(), own.rank_correlation()) for own in forecasts()]
    if not measured:
        return
    counts, groups, correlation = (pd.concat(parts).sort_index() for parts in zip(*measured, strict=True))
    ranked, name = int(counts.median()), "decile"
    if ranked < _FEWEST_RANKED:
        return
    if ranked < 10:
        groups, name = pd.concat(own.by_decile(groups=ranked) for own in forecasts()), "rank"
    means = groups.mean().rename("Mean return")
    note = "From each decision's close to the next's, before costs. 1 has the lowest scores."
    document.figure(f"Return by {name} of the forecast", charts.bars(means, percent=True), note, half=True)

    mean = newey_west(correlation)
    note = (
        f"Of forecasts with the returns that followed. Mean {number(mean.estimate, '.4f')}, "
        f"Newey-West t {number(mean.statistic, '.1f')}."
    )
    if len(correlation) > _MANY_DECISIONS:
        monthly = correlation.resample("MS").mean()
        curves = pd.DataFrame({"Month": monthly, "Twelve months": monthly.rolling(12).mean()})
        figure = charts.lines(curves).update_traces(line={"color": "#b7cde8", "width": 1}, selector=0)
        figure.update_traces(line={"color": charts.GAIN, "width": 2}, selector=1)
    else:
        figure = charts.bars(correlation)
    document.figure("Rank correlation", figure, note, half=True)


def _training(document: Document, models: pd.DataFrame) -> None:
    models = models.sort_values("cutoff")
    details = dict(
        zip(models["cutoff"].dt.strftime("%Y-%m-%d"), map(json.loads, models["details"]), strict=True)
    )
    curves = {
        title: pd.DataFrame(
            {cutoff: pd.Series(own[key], dtype=float) for cutoff, own in details.items() if own.get(key)}
        )
        for key, title in (("train_loss", "Training loss"), ("validation_loss", "Validation loss"))
    }
    curves = {title: losses for title, losses in curves.items() if len(losses)}
    for title, losses in curves.items():
        figure = charts.fading_lines(losses.set_axis(losses.index + 1), x="Epoch")
        figure.update_xaxes(dtick=1 if len(losses) < 10 else None)  # no half epochs
        document.figure(title, figure, "A line for each fit; the darker, the later.", half=len(curves) > 1)
    shown = models[["train_start", "train_end", "name", "seed", "device", "seconds", "hash"]]
    document.table("models", "Fits", shown.rename(columns={"name": "model"}))
