"""The tear sheet's section on an account's models: their skill, their health and their training."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.reports.forecasts import Forecasts, forecasts_by_fit
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.tables import number
from paperdesk.reports.significance import newey_west
from paperdesk.scheduler.model_status import fallen_notice, in_words, whose
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.sleeves import sleeve_names
from paperdesk.workspace import Workspace

_FEWEST_RANKED = 3
_MANY_DECISIONS = 120
_MANY_MONTHS = 24


def add_models(page: Document, rows: AccountRows, workspace: Workspace, market: Market | None) -> None:
    """A blend has these parts for each sleeve with a model."""
    if (models := rows.models()).empty:
        return
    in_range: set[str] = set()
    for sleeve in sleeve_names(rows.account):
        if (fits := models[models["hash"].isin(_fits_in_force(rows, sleeve))]).empty:
            continue
        in_range.update(fits["hash"])
        of = f", sleeve {sleeve}" if sleeve else ""
        _health(page, rows.model_skill(sleeve), sleeve, of)
        if market:
            try:
                _skill(page, partial(forecasts_by_fit, rows, workspace, market, sleeve), of)
            except PaperdeskError as error:
                page.note(f"The forecasts cannot be shown. {error}")
        _training(page, fits, of)
    if in_range:
        shown = models[models["hash"].isin(in_range)].sort_values("cutoff")
        columns = ["train_start", "train_end", "name", "seed", "device", "seconds", "hash"]
        page.table("models", "Fits", shown[columns].rename(columns={"name": "model"}))


def _fits_in_force(rows: AccountRows, sleeve: str) -> pd.Series:
    """The hashes of the range's decisions, and of the decision whose holdings the range begins with."""
    decisions = replace(rows, start=None).decisions(sleeve)
    earlier = int((decisions["date"] < pd.Timestamp(rows.start or rows.account.start)).sum())
    return decisions["model_hash"][max(earlier - 1, 0) :]


def _health(page: Document, skill: pd.DataFrame, sleeve: str, of: str) -> None:
    """What a live account measured at each close, which is what its alert rests on."""
    skill = skill.set_index("date").astype(float).dropna(subset="rank_ic")
    if skill.empty:
        return
    last = skill.iloc[-1].to_dict() | {"forecasts": int(skill["forecasts"].iloc[-1])}
    curves = {"Live": skill["rank_ic"], "On validation": skill["validation_ic"]}
    figure = charts.lines(pd.DataFrame(curves).dropna(axis=1, how="all"))
    figure.update_traces(line={"color": charts.MUTED, "dash": "dash"}, selector={"name": "On validation"})
    said = f"{whose(sleeve)} rank correlation is {in_words(last)}."
    note = f"As of {skill.index[-1]:%F}. {fallen_notice(last, sleeve) if last['fallen'] else said}"
    page.figure(f"Model health{of}: the mean rank correlation of recent forecasts", figure, note)


def _skill(page: Document, forecasts: Callable[[], Iterator[Forecasts]], of: str) -> None:
    measured = [(fit.scores.count(axis=1), fit.by_decile(), fit.rank_correlation()) for fit in forecasts()]
    if not measured:
        return
    counts, groups, correlation = (pd.concat(parts).sort_index() for parts in zip(*measured, strict=True))
    ranked, name = int(counts.median()), "decile"
    if ranked < _FEWEST_RANKED:
        return
    if ranked < 10:
        groups, name = pd.concat(fit.by_decile(groups=ranked) for fit in forecasts()), "rank"
    means = groups.mean().rename("Mean return")
    note = "From each decision's close to the next's, before costs. 1 has the lowest scores."
    page.figure(f"Return by {name} of the forecast{of}", charts.bars(means, percent=True), note, half=True)

    mean = newey_west(correlation)
    note = (
        "Of forecasts with the returns from each decision's close to the next's. "
        f"Mean {number(mean.estimate, '.4f')}, "
        f"Newey-West t {number(mean.statistic, '.1f')}."
    )
    monthly = correlation.resample("MS").mean()
    if len(correlation) <= _MANY_DECISIONS:
        figure = charts.bars(correlation)
    elif len(monthly) < _MANY_MONTHS:
        figure, note = charts.bars(monthly), f"By month. {note}"
    else:
        curves = pd.DataFrame({"Month": monthly, "Twelve months": monthly.rolling(12).mean()})
        figure = charts.lines(curves).update_traces(line={"color": "#b7cde8", "width": 1}, selector=0)
        figure.update_traces(line={"color": charts.GAIN, "width": 2}, selector=1)
    page.figure(f"Rank correlation{of}", figure, note, half=True)


def _training(page: Document, models: pd.DataFrame, of: str) -> None:
    models = models.sort_values("cutoff")
    details = models["details"].map(json.loads).set_axis(models["cutoff"].dt.strftime("%Y-%m-%d"))
    curves = {}
    for key, title in (("train_loss", "Training loss"), ("validation_loss", "Validation loss")):
        if fits := {day: pd.Series(fit[key], dtype=float) for day, fit in details.items() if fit.get(key)}:
            curves[title] = pd.DataFrame(fits)
    for title, losses in curves.items():
        figure = charts.fading_lines(losses.set_axis(losses.index + 1), x="Epoch")
        figure.update_xaxes(dtick=1 if len(losses) < 10 else None)  # no half epochs
        page.figure(title + of, figure, "A line for each fit; the darker, the later.", half=len(curves) > 1)
