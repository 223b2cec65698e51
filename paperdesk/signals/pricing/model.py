"""Next month's excess return, from ranked characteristics and their products with macro factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import MonthlyModel, check_months
from paperdesk.signals.inputs import days_months_ago, rows_by, scaler_of, z_scores
from paperdesk.signals.labels import fill_delay, returns_between
from paperdesk.signals.model import Fitted, Forecaster, TrainingRows
from paperdesk.signals.pricing.characteristics import (
    CHARACTERISTICS,
    UserCharacteristics,
    current_factors,
    factor_values,
    ranked_characteristics,
    ranked_fundamentals,
    supplied_fundamentals,
)
from paperdesk.signals.training import Training, predictor, train

if TYPE_CHECKING:
    from torch.nn import Module

Learner = Literal[
    "ols", "mlp", "residual-mlp", "cnn", "residual-cnn", "rnn", "rnn-attention", "gru", "lstm", "transformer"
]
LEARNERS: tuple[Learner, ...] = get_args(Learner)
WITHOUT_HISTORY = ("ols", "mlp", "residual-mlp")
LEAST_YEARS = 3
# At the usual rate of 1e-3, one epoch is enough to memorise each month's market return from its macro inputs.
TRAINING = Training(epochs=50, patience=3, batch_size=1024, learning_rate=1e-4)
_MOST_DEVIATIONS = 3  # of a factor: the stock variance of a crash is twenty


@dataclass(frozen=True, kw_only=True)
class PricingModel(MonthlyModel):
    """The model of `deep-pricing`, which forecasts each stock's excess return for the next month.

    To try another architecture on the same inputs, subclass it and override `network`.

    Parameters
    ----------
    learner : str, default "lstm"
        One of the ten architectures in `LEARNERS`.
    history : int, default 12
        Months that a sequence model reads. "ols" and the MLPs read one.
    years, validation : float, default 12 and 1/6
        The longest training window, and the share at its end that is held out to choose the best epoch.
    hidden, dropout : int and float, default 16 and 0.1
        Units in a layer, and the dropout before the last layer.
    macro : bool, default True
        Also read each characteristic's product with each macro factor of the data set.
    use_fields : bool, default True
        Also read the characteristics that the data set's fields allow, such as size and value.
    require : str, optional
        A field. Only members that have a value of it on the day are learnt from and scored.
    from_user : UserCharacteristics, optional
        More characteristics, from a table.
    train_until : date, optional
        Retraining stops on this day. Later decisions use one fit, trained on the data up to it.
    refit, label_fill : str
        As for `Model`. The strategy's settings `refit` and `label` choose them.
    training, seeds : Training and int
        The optimiser's settings, and how many fits to average (by default 1).

    Examples
    --------
    >>> PricingModel(learner="gru", history=6, seeds=5)
    """

    name = "deep-pricing"

    learner: Learner = "lstm"
    history: int = 12  # months
    years: float = 12.0
    hidden: int = 16
    dropout: float = 0.1
    macro: bool = True
    use_fields: bool = field(default=True, metadata={"hashed": "if changed"})
    require: str | None = field(default=None, metadata={"hashed": "if changed"})
    from_user: UserCharacteristics | None = field(default=None, metadata={"saved_as": "own"})
    training: Training = TRAINING

    def __post_init__(self) -> None:
        if self.learner in WITHOUT_HISTORY:
            object.__setattr__(self, "history", 1)

    def network(self, shape: tuple[int, ...]) -> Module:
        """Build the network. `shape` is (months, inputs), oldest month first. Output one number a stock."""
        from paperdesk.signals.pricing.networks import build_network

        return build_network(self.learner, shape[0], shape[1], self.hidden, self.dropout)

    def training_rows(self, view: MarketView) -> TrainingRows:
        """Each stock-month is stored once. An example is a `stock` and the first `month` of its window."""
        labelled = round(12 * self.years)
        ends = np.append(np.full(self.history, -1), view.month_ends())[-labelled - self.history :]
        names = self._names(view)
        panel, scored = self._panel(view, ends[:-1], names)
        decisions = ends[self.history - 1 :]
        returns = returns_between(view, decisions[:-1], decisions[1:], self.label_fill)
        returns -= view.risk_free()[decisions[:-1], None] / 12
        excess = np.where(scored[:, self.history - 1 :], returns.T, np.nan)
        stocks = np.flatnonzero(np.isfinite(excess).any(1))
        month, stock = np.nonzero(np.isfinite(excess[stocks].T))
        check_months(view, month, min(self.years, LEAST_YEARS))

        # An input that is always 0 in training would keep its random weights, and add noise once it appeared.
        last_trained = month[-self.validation_rows(month) - 1] + self.history
        used = panel[stocks, month[0] : last_trained].any((0, 1))
        if not used.any():
            raise InputError(f"Up to {view.date} no characteristic differs between the members.")
        factors = current_factors(view) if self.macro else []
        arrays = {
            "panel": panel[stocks, month[0] :][..., used],
            "factors": factor_values(view, factors, ends[month[0] : -1]),
            "stock": stock,
            "month": month - month[0],
            "labels": excess[stocks[stock], month].astype(np.float32),
            "characteristic_names": np.array(names)[used].astype(object),
            "factor_names": np.array(factors, object),
        }
        last = decisions[month[-1] + 1] + fill_delay(self.label_fill)
        start, end = view.dates[[decisions[month[0]], last]].tolist()
        return TrainingRows(start, end, arrays)

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        from paperdesk.signals.pricing.networks import least_squares, window_loss

        panel, month, labels = (rows.arrays[name] for name in ("panel", "month", "labels"))
        split = len(labels) - self.validation_rows(month)
        scalers = {
            "factor_scaler": scaler_of(rows.arrays["factors"][: month[split - 1] + self.history], ddof=1),
            "label_scaler": scaler_of(labels[:split, None], ddof=1),
        }
        factors = _scaled_factors(rows.arrays["factors"], scalers["factor_scaler"])
        mean, deviation = scalers["label_scaler"]
        examples = {"stock": rows.arrays["stock"], "month": month, "label": (labels - mean) / deviation}
        training = {name: values[:split] for name, values in examples.items()}
        shape = (self.history, panel.shape[2] * factors.shape[1])
        if self.learner == "ols":
            fitted = least_squares(panel, factors, training)
        else:
            validation = {name: values[split:] for name, values in examples.items()}
            build, loss = partial(self.network, shape), partial(window_loss, history=self.history)
            whole = {"panel": panel, "factors": factors}
            fitted = train(build, loss, training, validation, self.training_for(split), seed, device, whole)
        inputs = {
            "characteristics": rows.arrays["characteristic_names"].tolist(),
            "factors": rows.arrays["factor_names"].tolist(),
            "shape": list(shape),
        }
        return Fitted({**fitted.tensors, **scalers}, {**fitted.details, **inputs})

    def forecaster(self, fitted: Fitted) -> Forecaster:
        from paperdesk.signals.pricing.networks import products

        details = fitted.details
        names = details["characteristics"]
        predict = predictor(partial(self.network, tuple(details["shape"])), fitted.tensors)
        mean, deviation = fitted.tensors["label_scaler"]

        def forecast(view: MarketView) -> Floats:
            if lost := set(names) - set(self._names(view)):
                remedy = "Put that column back" if ":" in min(lost) else "Import the fields that it needs"
                raise InputError(f"The model in force was trained on {min(lost)}. {remedy}.")
            rows = rows_by(view, days_months_ago(view, np.arange(self.history)[::-1]))
            panel, scored = self._panel(view, rows, names)
            stocks = np.flatnonzero(scored[:, -1])
            known = factor_values(view, details["factors"], rows)
            factors = _scaled_factors(known, fitted.tensors["factor_scaler"])
            scores = np.full(view.width, np.nan)
            if len(stocks):
                outputs = predict(products(panel[stocks], factors))
                scores[stocks] = outputs.reshape(-1) * deviation + mean
            return scores

        return forecast

    def _names(self, view: MarketView) -> list[str]:
        """The characteristics that can be had on that day."""
        sources = (self.from_user, supplied_fundamentals(view) if self.use_fields else None)
        return [*CHARACTERISTICS, *(name for source in sources if source for name in source.names)]

    def _panel(self, view: MarketView, rows: Ints, names: Sequence[str]) -> tuple[Array, Bools]:
        """Symbols by rows by those names, as ranked on each row or else 0; and where they were ranked."""
        panel = np.zeros((view.width, len(rows), len(names)), np.float32)
        scored, place_of = np.zeros(panel.shape[:2], bool), {name: place for place, name in enumerate(names)}
        for month in np.flatnonzero(rows >= 0):
            then = view.until(view.dates[rows[month]].item())
            if self.require and self.require not in then.field_names:
                continue
            ranks = ranked_characteristics(then)
            stocks = np.flatnonzero(~np.isnan(ranks[:, 0]))
            if self.require:
                stocks = stocks[~np.isnan(then.array(self.require, 1)[0, stocks])]
            scored[stocks, month] = True
            parts: list[tuple[Sequence[str], Array]] = [(CHARACTERISTICS, ranks[stocks])]
            if self.from_user and len(stocks):
                parts.append((self.from_user.names, self.from_user.ranked(then, stocks)))
            if (supplied := supplied_fundamentals(then)) and place_of.keys() & supplied.names:
                among_members = np.flatnonzero(then.universe).searchsorted(stocks)
                parts.append((supplied.names, then.remembered(ranked_fundamentals)[among_members]))
            for given, values in parts:
                wanted = [column for column, name in enumerate(given) if name in place_of]
                places = np.array([place_of[given[column]] for column in wanted], np.intp)
                panel[stocks[:, None], month, places] = values[:, wanted]
        return panel, scored


def _scaled_factors(values: Floats, scaler: Floats) -> Array:
    """A constant, whose products are the characteristics themselves, then z-scores; 0 if unknown."""
    scaled = z_scores(values, scaler, _MOST_DEVIATIONS)
    return np.column_stack([np.ones(len(values)), scaled]).astype(np.float32)
