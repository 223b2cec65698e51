"""The nine models of the paper's section 2.4, and the weights that their forecasts imply."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import lru_cache, partial
from typing import ClassVar, Literal, TypeAlias, cast

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.data.macro_series import month_ends
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.model import REFIT_MONTHS, Fitted, Forecaster, Model, Refit, TrainingRows
from paperdesk.signals.timing.predictors import PREDICTORS, Months, available, recipe_for
from paperdesk.signals.timing.utility import BOUNDS, Dynamics, best_weights, expected_utility, sobol_normals

Learner: TypeAlias = Literal["eh", "ols1", "ols2", "ols3", "ols4", "nn1", "nn2", "nn3", "lstm"]
Rebalance: TypeAlias = Refit

EXPANDING = ("eh", "ols1", "ols3")
NETWORKS = ("nn1", "nn2", "nn3", "lstm")
MONTHS_HELD = REFIT_MONTHS  # the horizon is twice this
# A forecast's columns: next month's log excess return, the window's mean and variance, and the weights.
OUTPUTS = ("forecast", "mean", "variance", *BOUNDS)
FEWEST_MONTHS = 60

_SEQUENCE = 12  # months
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class TimingModel(Model):
    name: ClassVar[str] = "market-timing"
    cross_sectional: ClassVar[bool] = False

    learner: Learner = "lstm"
    rebalance: Rebalance = "quarterly"
    month: int = 12  # of the year, at whose end a rebalance falls
    symbol: str = ""
    predictors: str = "all"
    without: tuple[str, ...] = ()
    years: int = 10
    first_year: int = 1945
    risk_aversion: float = 4.0
    candidates: int = 100
    ensemble: int = 5
    epochs: int = 1000
    # By default, at each rebalance.
    refit: Refit = field(default=cast(Refit, None), kw_only=True, metadata={"hashed": "never"})

    def __post_init__(self) -> None:
        object.__setattr__(self, "refit", self.refit or self.rebalance)

    def cutoff(self, decision: date) -> date:
        """The end of the month before the latest refit, so that labels end before the decision."""
        return self._month_end(decision, self.refit, -1)

    def training_rows(self, view: MarketView) -> TrainingRows:
        """Each return follows the row of predictors with the same number; the last row has none yet."""
        months = Months(view, fund_column(view, self.symbol))
        returns = months.excess_returns()
        found = dict(available(months, self.wanted, self.predictors == "live", FEWEST_MONTHS + 1))
        table = np.column_stack([returns, *found.values()])
        usable = ~np.isnan(returns[1:]) & ~np.isnan(table[:-1, 1:]).any(1)
        usable &= months.dates[1:] >= np.datetime64(date(self.first_year, 1, 1))
        count = int(np.logical_and.accumulate(usable[::-1]).sum())
        if count < FEWEST_MONTHS:
            raise InputError(
                f"market-timing learns from at least {FEWEST_MONTHS} months of the fund's returns, "
                f"from {self.first_year} on, and there are {count} by {view.date}."
            )
        if self.wanted and not found:
            raise InputError(f"None of the predictors ({', '.join(self.wanted)}) is current on {view.date}.")
        if self.learner not in EXPANDING:
            count = min(count, 12 * self.years)
        if self.learner in NETWORKS:
            count -= count % _SEQUENCE
        arrays = {
            "returns": returns[-count:],
            "predictors": table[-count - 1 :, 1:],
            "recipes": np.array([[recipe.predictor, recipe.source] for recipe in found], object),
        }
        return TrainingRows(months.dates[-count].item(), months.dates[-1].item(), arrays)

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        returns, recipes = rows.arrays["returns"], dict(rows.arrays["recipes"].tolist())
        training = len(returns)
        if self.learner in NETWORKS:
            training -= _SEQUENCE * round(_VALIDATION_SHARE * len(returns) / _SEQUENCE)
        table = np.column_stack([returns, rows.arrays["predictors"][:-1]])[:training]
        centre, scale = table.mean(0), np.where(np.ptp(table, axis=0) > 0, table.std(0), 1)
        predictors = (rows.arrays["predictors"] - centre[1:]) / scale[1:]
        targets = (returns - centre[0]) / scale[0]
        if self.learner in NETWORKS:
            from paperdesk.signals.timing.networks import Architecture
            from paperdesk.signals.timing.search import Sample, search

            sequences = predictors[:-1].reshape(-1, _SEQUENCE, len(recipes))
            sample = Sample.of(sequences, targets, training, device)
            architecture = Architecture(self.learner, len(recipes))
            learnt = search(architecture, sample, self.candidates, self.ensemble, self.epochs, seed)
        else:
            sequences = predictors[None, :-1]
            learnt = Fitted({"slopes": np.linalg.lstsq(sequences[0], targets)[0]}, {})
        errors = (targets - self._predict(learnt, sequences).ravel()) * scale[0]
        tensors = {
            "centre": centre,
            "scale": scale,
            "moments": np.array([returns.mean(), returns.var(ddof=1)]),
        }
        details = {"predictors": recipes, "left_out": [name for name in self.wanted if name not in recipes]}
        return Fitted(
            {**learnt.tensors, **tensors, **asdict(Dynamics.estimate(predictors, errors))},
            {**details, **learnt.details},
        )

    def forecaster(self, fitted: Fitted) -> Forecaster:
        """Until the next rebalance, every day gets the last rebalance's forecast."""

        @lru_cache(maxsize=1)
        def outputs(recent: bytes) -> list[float]:
            forecast, simulate = self.outlook(fitted, np.frombuffer(recent).reshape(_SEQUENCE, -1))
            normals = sobol_normals(2 * MONTHS_HELD[self.rebalance], len(fitted.tensors["root"]))
            weights = best_weights(expected_utility(simulate(normals), self.risk_aversion))
            return [forecast, *fitted.tensors["moments"], *weights]

        def forecast(view: MarketView) -> Floats:
            rows = np.full((view.width, len(OUTPUTS)), np.nan)
            rows[fund_column(view, self.symbol)] = outputs(self.recent(fitted, view).tobytes())
            return rows

        return forecast

    def recent(self, fitted: Fitted, view: MarketView) -> Floats:
        """The fit's predictors over the twelve months to the latest rebalance; gaps keep the last value."""
        rebalanced = view.until(self._month_end(view.date, self.rebalance))
        months = Months(rebalanced, fund_column(view, self.symbol))
        columns = [recipe_for(*named).values(months) for named in fitted.details["predictors"].items()]
        table = np.reshape(columns, (len(columns), len(months.dates))).T[-2 * _SEQUENCE :]
        recent: Floats = pd.DataFrame(table).ffill().to_numpy()[-_SEQUENCE:]
        if np.isnan(recent).any():
            raise InputError(
                f"The data set has lost predictors that the model for {view.date} needs. Pull again."
            )
        return recent

    def outlook(self, fitted: Fitted, recent: Floats) -> tuple[float, Callable[[Floats], Floats]]:
        """Next month's forecast, and the function from standard normals to simulated returns."""
        centre, scale = fitted.tensors["centre"], fitted.tensors["scale"]
        recent = (recent - centre[1:]) / scale[1:]
        dynamics = Dynamics(*(fitted.tensors[name] for name in Dynamics.__dataclass_fields__))

        def predict(paths: Floats) -> Floats:
            returns: Floats = centre[0] + scale[0] * self._predict(fitted, paths, recent[:-1])
            return returns

        return predict(recent[None, -1:]).item(), partial(dynamics.simulate, recent[-1], predict)

    @property
    def wanted(self) -> list[str]:
        names = {"eh": (), "ols1": ("dy",), "ols2": ("dy",)}.get(self.learner, PREDICTORS[self.predictors])
        return [name for name in names if name not in self.without]

    def _predict(self, fitted: Fitted, sequences: Floats, past: Floats | None = None) -> Floats:
        if self.learner not in NETWORKS:
            return sequences @ fitted.tensors["slopes"]
        from paperdesk.signals.timing.search import ensemble_mean

        return ensemble_mean(self.learner, fitted, sequences, past)

    def _month_end(self, decision: date, pace: Refit, months_later: int = 0) -> date:
        # A decision early in a month is the last month's, made late because its last bar was missing.
        ended = decision.month - (decision.day < 15)
        since = (ended - self.month) % MONTHS_HELD[pace] + decision.month - ended
        end: date = month_ends(np.array([decision], "M8[D]"), months_later - since)[0].item()
        return end


def fund_column(view: MarketView, symbol: str) -> int:
    """Of the named fund; else of the only security, or of SPY."""
    column = int(view.columns([symbol or "SPY"])[0])
    if column < 0 and not symbol and view.width == 1:
        return 0
    if column < 0:
        raise InputError(
            f"The data set has no prices for {symbol or 'SPY'} by {view.date}. "
            "Name the index fund with --set symbol=SYMBOL."
        )
    return column
