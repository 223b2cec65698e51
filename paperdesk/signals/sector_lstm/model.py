"""Döbelt's sector LSTM, its macro covariates, and Fischer and Krauss's forest that it is compared with."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Floats, Ints, Texts
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import EstimatorModel, probability
from paperdesk.signals.inputs import in_order_of_id, scaler_of, window_start, z_scores
from paperdesk.signals.labels import above_median, forward_returns
from paperdesk.signals.model import Fitted, Forecaster, Model, TrainingRows
from paperdesk.signals.training import Training, predictor, train

if TYPE_CHECKING:
    from torch.nn import Module

LAGS = 60
_LEAST_RETURNS = 55  # of a window's 60; a missing one counts as the mean
_VALIDATION_SHARE = 0.2
_LABEL_SMOOTHING = 0.1
_AVERAGE_EPOCHS = 3  # the memory of the weights' moving average
_PATIENCE_LABELS = 400_000
_LEAST_BATCHES = 16  # an epoch, so that a small universe is not left with a handful of steps
_COVARIATE_LIMIT = 5.0  # deviations; levels such as the VIX leave their training range far behind


@dataclass(frozen=True, kw_only=True)
class SectorModel(Model):
    """Scores the probability that tomorrow's return beats the members' median."""

    name = "sector-lstm"
    version = 2
    default_label = "close"

    years: int = 3
    layers: int = 3
    hidden: int = 25
    embedding: int = 2
    covariates: bool = False
    dropout: float = 0.1
    stretch: int = 128  # the most labels for one run of the LSTM; 1 is the paper's one label a window
    batch: int = 16  # stretches
    learning_rate: float = 1e-3
    epochs: int = 60
    patience: int | None = None  # None suits it to the number of labels

    def training_rows(self, view: MarketView) -> TrainingRows:
        """Row d of "labels" belongs to the window of rows d to d + 59 of "returns"."""
        days = view.row + 1 - max(LAGS + 1, window_start(view, self.years))
        returns = view.array("returns", days + LAGS)
        today = slice(LAGS - 1, -1)
        members = view.members(days + LAGS)[today] & ~np.isnan(returns[today])
        forward, rows = returns[LAGS:], np.arange(view.row - days, view.row)
        if self.label_fill != "same-close":
            forward = forward_returns(view, 1, self.label_fill, rows)
        elif (members & np.isnan(forward)).any():  # a delisting may follow some days after the last bar
            forward = np.where(np.isnan(forward), forward_returns(view, 1, "same-close", rows), forward)
        labels = above_median(np.where(members, forward, np.nan))
        present = np.cumsum(~np.isnan(returns[:-1]), axis=0)
        present[LAGS:] -= present[:-LAGS].copy()
        labels[present[LAGS - 1 :] < _LEAST_RETURNS] = np.nan
        labelled = np.flatnonzero(~np.isnan(labels).all(1))
        if 2 * len(labelled) < max(days, 2 * LAGS):
            raise InputError(f"Up to {view.date} too few days have members with {LAGS} days of returns.")
        stocks = in_order_of_id(view, np.isfinite(labels).sum(0) > 0)
        names = covariate_names(view.macro_names) if self.covariates else []
        if self.covariates and not names:
            raise InputError(f"No macro covariate is known by {view.date}.")
        sectors = view.sectors[stocks] if self.embedding else np.full(len(stocks), "")
        if self.embedding and not any(sectors):
            raise InputError(
                f"No member has a sector by {view.date}. Import sectors that start earlier, "
                "or run the variant without the embedding: --set embedding=0."
            )
        first = labelled[0]
        arrays = {
            "returns": returns[first:-1, stocks].astype(np.float32),
            "labels": labels[first:, stocks].astype(np.float32),
            "sectors": np.array(sectors.tolist()),
            "covariates": covariate_values(view, names, len(returns))[first:-1].astype(np.float32),
            "covariate_names": np.array(names, str),
        }
        return TrainingRows(view.dates[first - days].item(), view.date, arrays)

    def validation_rows(self, days: Sized) -> int:
        """How many of the last days only choose the epoch."""
        return len(days) - round(len(days) * (1 - _VALIDATION_SHARE))

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        from paperdesk.signals.sector_lstm.network import stretch_loss

        returns, labels, covariates = (rows.arrays[name] for name in ("returns", "labels", "covariates"))
        split = len(labels) - self.validation_rows(labels)
        sectors = sorted(set(rows.arrays["sectors"].tolist()) - {""})
        trained_on = returns[LAGS - 1 :][:split][~np.isnan(labels[:split])]
        scalers = {
            "return_scaler": scaler_of(trained_on[:, None], ddof=0),
            "covariate_scaler": scaler_of(covariates[: split + LAGS - 1], ddof=0),
        }
        scaled_returns, scaled_covariates = _scaled(scalers, returns, covariates)
        spare = ((0, self.stretch), (0, 0))  # the last stretch may run past the last day
        training = _stretches(labels, 0, split, self.stretch)
        batch = max(1, min(self.batch, len(training["stock"]) // _LEAST_BATCHES))
        details = {"sectors": sectors, "covariates": rows.arrays["covariate_names"].tolist()}
        fitted = train(
            partial(self._network, details),
            partial(stretch_loss, lags=LAGS, smoothing=_LABEL_SMOOTHING),
            training,
            _stretches(labels, split, len(labels), self.stretch),
            Training(
                epochs=self.epochs,
                patience=self.patience or default_patience(len(trained_on)),
                batch_size=batch,
                learning_rate=self.learning_rate,
                weight_decay=1e-4,
                clip=2.0,
                validation_batch_size=max(128, self.batch),
            ),
            seed,
            device,
            shared={
                "returns": np.pad(scaled_returns, spare),
                "covariates": np.pad(scaled_covariates, spare),
                "sectors": _codes(rows.arrays["sectors"], sectors),
            },
            average_epochs=min(_AVERAGE_EPOCHS, self.epochs / 10),  # or it would lag behind a short run
        )
        head = fitted.tensors["head.weight"][:, self.hidden :]
        effects = fitted.tensors["embedding.weight"][1:] @ (head[1] - head[0])
        return Fitted(
            {**fitted.tensors, **scalers},
            {
                **fitted.details,
                **details,
                "sector_log_odds": dict(zip(sectors, effects.tolist(), strict=True)),
                "training_labels": len(trained_on),
            },
        )

    def forecaster(self, fitted: Fitted) -> Forecaster:
        predict = predictor(partial(self._network, fitted.details), fitted.tensors)

        def forecast(view: MarketView) -> Floats:
            scores = np.full(view.width, np.nan)
            returns = view.array("returns", LAGS)
            stocks = np.flatnonzero(view.universe & ((~np.isnan(returns)).sum(0) >= _LEAST_RETURNS))
            if len(stocks):
                macro = covariate_values(view, fitted.details["covariates"], len(returns))
                scaled, shared = _scaled(fitted.tensors, returns[:, stocks], macro)
                inputs = np.empty((*scaled.shape, 1 + shared.shape[1]), np.float32)
                inputs[..., 0], inputs[..., 1:] = scaled, shared[:, None]
                sectors = _codes(view.sectors[stocks], fitted.details["sectors"])
                scores[stocks] = probability(predict(inputs, sectors)[0])
            return scores

        return forecast

    def _network(self, details: Mapping[str, Any]) -> Module:
        from paperdesk.signals.sector_lstm.network import SectorNetwork

        inputs, sectors = 1 + len(details["covariates"]), len(details["sectors"])
        return SectorNetwork(inputs, self.hidden, self.layers, sectors, self.embedding, self.dropout)


def default_patience(labels: int) -> int:
    """In epochs of that many labels. A small universe learns little in one, so it gets the paper's 20."""
    return min(20, max(2, ceil(_PATIENCE_LABELS / labels)))


def _scaled(scalers: Mapping[str, Array], returns: Array, covariates: Array) -> tuple[Array, Array]:
    return (
        z_scores(returns, scalers["return_scaler"]),
        z_scores(covariates, scalers["covariate_scaler"], _COVARIATE_LIMIT),
    )


def _codes(sectors: Texts, known: Sequence[str]) -> Ints:
    """0 for no sector, or for one that training did not see."""
    code = {sector: number for number, sector in enumerate(known, 1)}
    return np.array([code.get(sector, 0) for sector in sectors.tolist()], np.intp)


def _stretches(labels: Array, start: int, stop: int, longest: int) -> dict[str, Array]:
    """Cut each stock's labels for those days into equal runs, so that each label is in exactly one."""
    length = ceil((stop - start) / ceil((stop - start) / longest))
    padded = np.pad(labels[start:stop], ((0, (start - stop) % length), (0, 0)), constant_values=np.nan)
    runs = padded.reshape(-1, length, labels.shape[1]).transpose(0, 2, 1)
    run, stock = np.nonzero(~np.isnan(runs).all(2))
    chosen = runs[run, stock]
    return {
        "stock": stock,
        "first_day": start + run * length,
        "label": np.nan_to_num(chosen),
        "weight": (~np.isnan(chosen)).astype(np.float32),
    }


# The names under which a data set may hold oil, gold, the VIX, the 10-year yield and the term spread.
SERIES = (("oil",), ("gold",), ("vix",), ("dgs10", "gs10"), ("t10y3m", "tms"))
_PRICES = ("oil", "gold")
_DAYS_TO_LAST_PRICE = 10


def covariate_names(available: Collection[str]) -> list[str]:
    found = (next((name for name in names if name in available), None) for names in SERIES)
    return [name for name in found if name]


def covariate_values(view: MarketView, names: Sequence[str], bars: int) -> Floats:
    """Days by series: log returns of prices, and levels of the rest. NaN where there is none."""
    values = np.full((bars, len(names)), np.nan)
    for column, name in enumerate(names):
        known = view.macro_as_known(name, bars + _DAYS_TO_LAST_PRICE)
        if name in _PRICES:
            # A price of zero or less, as oil had on 20 April 2020, has no return: the last good one stands.
            known = np.diff(np.log(pd.Series(np.where(known > 0, known, np.nan)).ffill()), prepend=np.nan)
        values[-len(known) :, column] = known[-bars:]
    return values


_LAGS = np.array([*range(1, 21), *range(40, 241, 20)])


@dataclass(frozen=True, kw_only=True)
class ForestModel(EstimatorModel):
    """On 31 trailing returns. The original's is 1,000 trees, each on all rows, with leaves of one."""

    name = "sector-lstm-forest"
    default_label = "close"
    allow_nan = False

    trees: int = 100
    tree_share: float = 0.05  # of the training rows, drawn for each tree
    leaf: int = 25  # the fewest rows in one

    def features(self, view: MarketView) -> Array:
        if view.row < _LAGS[-1]:
            return np.full((view.width, len(_LAGS)), np.nan)
        growth = view.array("growth", _LAGS[-1] + 1)
        trailing: Floats = (growth[-1] / growth[-1 - _LAGS] - 1).T
        return trailing

    def estimator(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees, max_depth=20, min_samples_leaf=self.leaf, max_samples=self.tree_share
        )
