"""Models of tomorrow's mean, volatility and correlation for one set of assets."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from paperdesk.arrays import Array, Bools, Floats
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.inputs import in_order_of_id, window_start
from paperdesk.signals.model import Fitted, Forecaster, Model, TrainingRows
from paperdesk.signals.portfolio.moments import Moments, as_forecast, log_returns, mean_and_volatility
from paperdesk.signals.training import Training, predictor, train

MOST_ASSETS = 50
_LEAST_RETURNS = 120  # before an asset joins the model
_LEAST_YEARS = 2
_LEAST_DAYS = 250  # with a label
_VALIDATION_SHARE = 0.2
_INPUT_LIMIT = 10.0  # deviations


def check_width(assets: int) -> None:
    if assets > MOST_ASSETS:
        raise InputError(
            f"neural-portfolio models its assets jointly and takes at most {MOST_ASSETS}, not {assets}. "
            "Name fewer, as in --set symbols=AAPL,MSFT,JPM."
        )


@dataclass(frozen=True, kw_only=True)
class MomentsModel(Model):
    """A fit covers the assets of its cutoff. One that lists later joins at a refit."""

    cross_sectional = False

    symbols: tuple[str, ...] = ()
    years: int = 10
    train_until: date | None = None
    window: int = 30

    @abstractmethod
    def estimator(self, fitted: Fitted) -> Callable[[Floats], Moments]:
        """From the log returns of the last 2 x window - 1 days, by the fit's assets."""

    def cutoff(self, decision: date) -> date:
        return self.train_until or super().cutoff(decision)

    def training_rows(self, view: MarketView) -> TrainingRows:
        returns = view.array("returns", view.row + 1 - window_start(view, self.years, _LEAST_YEARS))
        wanted = _named(view, self.symbols) if self.symbols else view.members(1)[0]
        seasoned = (~np.isnan(returns)).sum(0) >= _LEAST_RETURNS
        # One that is halted on the cutoff itself is kept, since it may well trade again.
        columns = in_order_of_id(
            view, wanted & seasoned & (mean_and_volatility(returns[-self.window :])[1] > 0)
        )
        check_width(len(columns))
        days = np.flatnonzero(~np.isnan(returns[:, columns]).all(1))
        if len(days) < _LEAST_DAYS + self.window:
            raise InputError(
                f"Training needs {_LEAST_DAYS + self.window} days of returns up to {view.date}, "
                f"but the assets that still trade then have {len(days)}."
            )
        arrays = {
            "returns": log_returns(returns[days][:, columns]).astype(np.float32),
            "securities": np.array(view.securities[columns].tolist()),
        }
        first, last = view.dates[days[[0, -1]] - len(returns)].tolist()
        return TrainingRows(first, last, arrays)

    def forecaster(self, fitted: Fitted) -> Forecaster:
        estimate, securities = self.estimator(fitted), fitted.details["securities"]

        def forecast(view: MarketView) -> Floats:
            column_of = {security: column for column, security in enumerate(view.securities.tolist())}
            columns = np.array([column_of.get(security, -1) for security in securities])
            returns = np.full((2 * self.window - 1, len(columns)), np.nan)
            recent = view.array("returns", len(returns))[:, columns]
            returns[-len(recent) :] = np.where(columns >= 0, log_returns(recent), np.nan)
            usable = _trades(returns[-self.window :]) & (bool(self.symbols) | view.universe[columns])
            return as_forecast(view, columns[usable], estimate(returns).take(usable), len(columns))

        return forecast


@dataclass(frozen=True, kw_only=True)
class HistoricalModel(MomentsModel):
    """The training years' sample moments: the mean-variance baseline."""

    name = "historical-moments"

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        moments = Moments.sample(rows.arrays["returns"])
        return Fitted(vars(moments), {"securities": rows.arrays["securities"].tolist()})

    def estimator(self, fitted: Fitted) -> Callable[[Floats], Moments]:
        return lambda returns: Moments(**fitted.tensors)


@dataclass(frozen=True, kw_only=True)
class JointModel(MomentsModel):
    """One LSTM over all the assets. Risk is that of the paper's section 3.3 unless it has `heads`."""

    name = "neural-portfolio"

    heads: bool = False
    hidden: int = 32
    layers: int = 1
    learning_rate: float = 1e-3
    epochs: int = 100
    patience: int = 10

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        """The last fifth only chooses the number of epochs: a young asset may have no earlier days."""
        returns = rows.arrays["returns"]
        split = len(returns) - round(_VALIDATION_SHARE * (len(returns) - self.window))
        trial = self._train(returns, split, self.epochs, seed, device)
        final = self._train(returns, len(returns), trial.details["best_epoch"], seed, device)
        return Fitted(final.tensors, {**trial.details, "securities": rows.arrays["securities"].tolist()})

    def estimator(self, fitted: Fitted) -> Callable[[Floats], Moments]:
        from paperdesk.signals.portfolio.network import JointNetwork

        units = fitted.tensors["units"]
        build = partial(JointNetwork, len(units), self.hidden, self.layers, self.heads)
        predict = predictor(build, fitted.tensors)

        def from_heads(returns: Floats) -> Moments:
            outputs = predict(_inputs(returns[-self.window :], units)[:, None])[0]
            joint = outputs[:, 2:] @ outputs[:, 2:].T + np.eye(len(units))
            spread = np.sqrt(joint.diagonal())
            return Moments(
                outputs[:, 0] * units, np.exp(outputs[:, 1]) * units, joint / np.outer(spread, spread)
            )

        def from_forecasts(returns: Floats) -> Moments:
            # This fit's forecasts for each of the last days are made afresh, so that no state is kept.
            windows = sliding_window_view(_inputs(returns, units), self.window, axis=0)
            means = predict(windows.transpose(2, 0, 1))[..., 0] * units
            volatility = mean_and_volatility(returns[-self.window :])[1]
            return Moments(means[-1], volatility, Moments.sample(means).correlation)

        return from_heads if self.heads else from_forecasts

    def _train(self, returns: Array, split: int, epochs: int, seed: int, device: str) -> Fitted:
        """Learn from the days before `split`, and validate on any after it."""
        from paperdesk.signals.portfolio.network import JointNetwork, gaussian_loss, squared_error

        volatility = mean_and_volatility(returns[:split])[1]
        learnable = volatility > 0
        typical = volatility[learnable].mean() if learnable.any() else 1.0
        units = np.where(learnable, volatility, typical)
        labels = returns / units

        def examples(first: int, stop: int) -> dict[str, Array]:
            span = labels[first:stop]
            return {
                "day": np.arange(first, stop),
                "label": np.nan_to_num(span),
                "weight": 1.0 - np.isnan(span),
            }

        start = Moments.sample(labels[:split])
        fitted = train(
            partial(JointNetwork, len(units), self.hidden, self.layers, self.heads, start),
            partial(gaussian_loss if self.heads else squared_error, window=self.window),
            examples(self.window, split),
            examples(split, len(labels)) if split < len(labels) else None,
            Training(
                epochs=epochs,
                patience=self.patience,
                batch_size=64,
                learning_rate=self.learning_rate,
                clip=1.0,
            ),
            seed,
            device,
            shared={"inputs": _inputs(returns, units), "scale": units / typical},
        )
        return Fitted({**fitted.tensors, "units": units}, fitted.details)


def _named(view: MarketView, symbols: tuple[str, ...]) -> Bools:
    """A ticker that a rename has freed still means the security that listed under it."""
    columns = view.columns(symbols)
    freed = [symbol for symbol, column in zip(symbols, columns, strict=True) if column < 0]
    return np.isin(np.arange(view.width), columns) | np.isin(view.securities, freed)


def _inputs(returns: Array, units: Floats) -> Floats:
    """A day without a bar reads as a day without a move."""
    return np.where(np.isnan(returns), 0, returns / units).clip(-_INPUT_LIMIT, _INPUT_LIMIT)


def _trades(returns: Floats) -> Bools:
    """It has a bar today and on half of the days, and its price moves: a stale one would look riskless."""
    present = ~np.isnan(returns)
    trades: Bools = present[-1] & (present.mean(0) >= 0.5) & (mean_and_volatility(returns)[1] > 0)
    return trades
