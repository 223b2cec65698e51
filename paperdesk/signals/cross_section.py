"""Models that score each stock from its features: a torch network or a scikit-learn estimator."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.errors import InputError, PaperdeskError, listed
from paperdesk.market.view import MarketView
from paperdesk.signals.features import FeatureSet
from paperdesk.signals.inputs import window_start
from paperdesk.signals.labels import Label, above_median, fill_delay, returns_between, rows_before_overlap
from paperdesk.signals.model import SKOPS, Fitted, Forecaster, Model, TrainingRows
from paperdesk.signals.training import Batch, DivergedError, Training, predictor, train

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


_SAMPLE = 1000  # rows
KEEPS_NAN = "keeps_nan"  # among a fit's details: it learnt from rows with a NaN, and so scores them


def probability(logits: Floats) -> Floats:
    """Of class 1, from one logit a row or two."""
    odds = logits[:, 1] - logits[:, 0] if logits.shape[1:] == (2,) else logits.reshape(-1)
    return 0.5 + 0.5 * np.tanh(odds / 2)


@dataclass(frozen=True, kw_only=True)
class CrossSectionalModel(Model):
    """Learns the return of the next `horizon` periods from the features known before them.

    Its training rows are "inputs", "labels" and "periods" (each row's date, as a day number), oldest first.
    """

    period: ClassVar[Literal["daily", "monthly"]] = "daily"
    task: ClassVar[Literal["classify", "regress"]] = "classify"
    least_years: ClassVar[int | None] = None  # train on less than `years`, down to this
    default_label: ClassVar[Label | None] = "fill"

    years: int = 3
    horizon: int = field(default=1, metadata={"hashed": "if changed"})

    @abstractmethod
    def features(self, view: MarketView) -> Array:
        """One row, of any shape, for each column of the view. See `keeps_nan` for rows with a NaN.

        In place of this method, a subclass may give a list or dict of `paperdesk.features` expressions.
        """

    @property
    def _feature_set(self) -> FeatureSet | None:
        given: Any = self.features
        return given if isinstance(given, FeatureSet) else None if callable(given) else FeatureSet(given)

    @abstractmethod
    def scorer(self, fitted: Fitted) -> Callable[[Array], Floats]:
        """From rows of features to their scores."""

    def labels(self, returns: Floats) -> Floats:
        """From one period's returns of the members. NaN leaves a row out."""
        return above_median(returns) if self.task == "classify" else returns

    def keeps_nan(self) -> bool:
        """Whether it learns from rows that lack some of their features."""
        return False

    def _stride(self, view: MarketView, starts: Ints) -> int:
        """It learns from one in so many of those decisions."""
        return 1

    def training_rows(self, view: MarketView) -> TrainingRows:
        if not isinstance(horizon := self._option("horizon"), int | np.integer) or horizon < 1:
            raise InputError(f"The horizon is {horizon!r}. Give a whole number of periods, 1 or more.")
        first, keeps_nan = window_start(view, self.years, self.least_years), self.keeps_nan()
        decisions = view.month_ends() if self.period == "monthly" else np.arange(view.row + 1)
        decisions = decisions[max(0, decisions.searchsorted(first) - 1) :]
        starts, ends = decisions[:-horizon], decisions[horizon:]
        stride = self._stride(view, starts)
        starts, ends = starts[::-stride][::-1], ends[::-stride][::-1]
        forward = returns_between(view, starts, ends, self.label_fill)
        inputs, count, labels, periods = np.empty(0, np.float32), 0, [], []
        for row, end, returns in zip(starts, ends, forward, strict=True):
            then = view.until(view.dates[row].item())
            traded = then.universe & ~np.isnan(returns[: then.width])
            if not traded.any():
                continue
            label = np.full(then.width, np.nan)
            label[traded] = self.labels(returns[: then.width][traded])
            features, usable = self._usable_features(then, keeps_nan)
            usable &= np.isfinite(label)
            if usable.any():
                if not count:  # filled in place, since joining the days would need twice the memory
                    inputs = np.empty((np.count_nonzero(~np.isnan(forward)), *features.shape[1:]), np.float32)
                if features.shape[1:] != inputs.shape[1:]:
                    raise InputError(
                        f"{type(self).__name__}.features gave rows of shape {features.shape[1:]} on "
                        f"{then.date}, and {inputs.shape[1:]} before. Give the same shape every day."
                    )
                inputs[count : (count := count + usable.sum())] = features[usable]
                labels.append(label[usable].astype(np.float32))
                periods.append(np.full(usable.sum(), view.dates[row].astype(np.int32)))
                last = end + fill_delay(self.label_fill)
        if len(periods) < 2:
            raise InputError(
                f"Up to {view.date} too few members have features and a return to learn from."
                + self._why_no_rows(view, len(starts))
            )
        arrays = {
            "inputs": inputs[:count],
            "labels": np.concatenate(labels),
            "periods": np.concatenate(periods),
        }
        return TrainingRows(periods[0][0].astype("M8[D]").item(), view.dates[last].item(), arrays)

    def _why_no_rows(self, view: MarketView, decisions: int) -> str:
        if decisions < 2 and self.horizon > 1:
            return f" The horizon, {self.horizon}, is as long as the training window."
        if declared := self._feature_set:
            blank = np.asarray(np.isnan(declared(view)).all(axis=0))
            if names := [name for name, is_blank in zip(declared.names, blank, strict=True) if is_blank]:
                return f" No member has a value of {listed(names)} on that day."
        return ""

    def forecaster(self, fitted: Fitted) -> Forecaster:
        score, keeps_nan = self.scorer(fitted), fitted.details.get(KEEPS_NAN, False)

        def forecast(view: MarketView) -> Floats:
            features, usable = self._usable_features(view, keeps_nan)
            scores = np.full(view.width, np.nan)
            if usable.any():
                scores[usable] = score(features[usable])
            return scores

        return forecast

    def _features_on(self, view: MarketView) -> Array:
        return np.asarray((self._feature_set or self.features)(view), np.float32)

    def _usable_features(self, view: MarketView, keeps_nan: bool) -> tuple[Array, Bools]:
        features = self._features_on(view)
        if features.ndim < 2 or len(features) != view.width:
            raise InputError(
                f"{type(self).__name__}.features gave shape {features.shape} on {view.date}. "
                f"Give one row for each of the view's {view.width} symbols."
            )
        finite, axes = np.isfinite(features), tuple(range(1, features.ndim))
        usable = finite.any(axes) & ~np.isinf(features).any(axes) if keeps_nan else finite.all(axes)
        return features, view.universe & usable


@dataclass(frozen=True, kw_only=True)
class NetworkModel(CrossSectionalModel):
    """A torch network that scores each stock. Subclass it and write `features` and `network`.

    `features(view)` returns one row of inputs for each column of the view, and a row with a NaN is left out.
    `features` may instead be a list or dict of `paperdesk.features` expressions.

    The network learns whether a stock's next one-day return, from fill to fill, beats the members' median.
    Set the class attribute `period = "monthly"` for monthly returns, or `task = "regress"` to predict the
    return itself.

    Parameters
    ----------
    years : int, default 3
        The length of the training window. Its last fifth is held out to choose the best epoch.
    horizon : int, default 1
        The days or months that a label spans. Rows whose labels overlap the held-out dates are dropped.
    training : Training
        The optimiser's settings.
    seeds : int, default 1
        How many fits to average.
    refit, label_fill : str
        As for `Model`. The strategy's settings `refit` and `label` choose them.

    Examples
    --------
    >>> class LastMonth(NetworkModel):
    ...     def features(self, view):
    ...         return view.array("returns", 20).T if view.row >= 20 else np.full((view.width, 20), np.nan)
    ...     def network(self, shape):
    ...         return torch.nn.Linear(shape[0], 1)
    """

    standardise: ClassVar[bool] = True  # each last-axis feature, by the rows that are trained on

    training: Training = field(default_factory=Training)

    @abstractmethod
    def network(self, shape: tuple[int, ...]) -> Module:
        """Build the network. `shape` is that of one stock's features. Output one number or two logits."""

    def validation_rows(self, periods: Ints) -> int:
        """How many of the last rows are held out: those of the last fifth of the dates."""
        dates = np.unique(periods)
        return int((periods >= dates[-max(1, len(dates) // 5)]).sum())

    def training_for(self, rows: int) -> Training:
        """The optimiser's settings for so many training rows."""
        return self.training

    def starting_network(self, inputs: Array, seed: int, device: str) -> Callable[[], Module]:
        """Builds the network that training on those rows starts from."""
        return partial(self.network, inputs.shape[1:])

    def loss(self, network: Module, batch: Batch) -> Tensor:
        from torch.nn import functional

        outputs, labels = network(batch["inputs"]), batch["labels"]
        if outputs.numel() != labels.numel() and (self.task, outputs.shape[1:]) != ("classify", (2,)):
            raise InputError(
                f"{type(self).__name__}'s network gave shape {tuple(outputs.shape)} for {len(labels)} rows. "
                "It must give one number a row or, to classify, two logits."
            )
        if self.task == "regress":
            return functional.mse_loss(outputs.reshape(labels.shape), labels)
        if outputs.shape[1:] == (2,):
            return functional.cross_entropy(outputs, labels.long())
        return functional.binary_cross_entropy_with_logits(outputs.reshape(labels.shape), labels)

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        inputs, labels = rows.arrays["inputs"], rows.arrays["labels"]
        held_out = len(labels) - self.validation_rows(rows.arrays["periods"])
        split = held_out
        if (horizon := self._option("horizon")) > 1:
            split = rows_before_overlap(rows.arrays["periods"], held_out, horizon)
        scaler = {}
        if self.standardise:
            axes = tuple(range(inputs.ndim - 1))
            mean, deviation = inputs[:split].mean(axes, float), inputs[:split].std(axes, float)
            scaler["scaler"] = np.array([mean, np.where(deviation > 0, deviation, 1)], np.float32)
            inputs = (inputs - scaler["scaler"][0]) / scaler["scaler"][1]
        fitted = train(
            self.starting_network(inputs[:split], seed, device),
            self.loss,
            {"inputs": inputs[:split], "labels": labels[:split]},
            {"inputs": inputs[held_out:], "labels": labels[held_out:]},
            self.training_for(split),
            seed,
            device,
        )
        return Fitted({**fitted.tensors, **scaler}, {**fitted.details, "shape": list(inputs.shape[1:])})

    def scorer(self, fitted: Fitted) -> Callable[[Array], Floats]:
        predict = predictor(partial(self.network, tuple(fitted.details["shape"])), fitted.tensors)
        mean, deviation = fitted.tensors.get("scaler", (0, 1))

        def score(inputs: Array) -> Floats:
            outputs = predict((inputs - mean) / deviation)
            return probability(outputs) if self.task == "classify" else outputs.reshape(-1)

        return score


@dataclass(frozen=True, kw_only=True)
class EstimatorModel(CrossSectionalModel):
    """A scikit-learn estimator that scores each stock. Subclass it and write `features` and `estimator`.

    `features`, `period` and `task` work as in `NetworkModel`. If the estimator accepts NaN, it is also given
    the rows that lack some features. Set the class attribute `allow_nan` to True or False to overrule that.

    Parameters
    ----------
    years : int, default 3
        The training window.
    horizon : int, default 1
        The days or months that a label spans.
    seeds : int, default 1
        How many fits to average.
    refit, label_fill : str
        As for `Model`. The strategy's settings `refit` and `label` choose them.

    Examples
    --------
    >>> class Logit(EstimatorModel):
    ...     def features(self, view):
    ...         return view.array("returns", 1).T
    ...     def estimator(self):
    ...         return make_pipeline(StandardScaler(), LogisticRegression())
    """

    allow_nan: ClassVar[Literal[True, False, "auto"]] = "auto"
    ties_allowed = True  # a small tree has only a few leaves

    @abstractmethod
    def estimator(self) -> Any:
        """Return an unfitted classifier, or a regressor if `task` is "regress". Paperdesk seeds it."""

    def keeps_nan(self) -> bool:
        return _accepts_nan(self.estimator()) if self.allow_nan == "auto" else self.allow_nan

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        from zipfile import ZIP_DEFLATED

        import skops.io
        from threadpoolctl import threadpool_limits

        estimator = self.estimator()
        fixed = {"random_state": seed, "n_jobs": None}
        names = {name: name.rpartition("__")[2] for name in estimator.get_params()}
        estimator.set_params(**{name: fixed[leaf] for name, leaf in names.items() if leaf in fixed})
        with threadpool_limits(1):
            estimator.fit(rows.arrays["inputs"], rows.arrays["labels"])
            score, inputs = self._scoring(estimator), rows.arrays["inputs"]
            if not (np.ptp(score(inputs[-_SAMPLE:])) or np.ptp(score(inputs))):
                raise DivergedError("it gives every training row the same score")
        packed = skops.io.dumps(estimator, compression=ZIP_DEFLATED, compresslevel=1)
        return Fitted(
            {SKOPS: np.frombuffer(packed, np.uint8)}, {"device": "cpu", KEEPS_NAN: self.keeps_nan()}
        )

    def scorer(self, fitted: Fitted) -> Callable[[Array], Floats]:
        import skops.io

        packed = fitted.tensors[SKOPS].tobytes()
        fresh = self.estimator()
        packages = {type(part).__module__.partition(".")[0] for part in (fresh, *fresh.get_params().values())}
        trusted = (packages - {"builtins"}) | {"sklearn", "scipy", "numpy"}
        kinds = skops.io.get_untrusted_types(data=packed)
        if foreign := [kind for kind in kinds if kind.partition(".")[0] not in trusted]:
            raise PaperdeskError(f"The saved estimator holds {foreign[0]}, which is not safe to load.")
        return self._scoring(skops.io.loads(packed, trusted=kinds))

    def _scoring(self, estimator: Any) -> Callable[[Array], Floats]:
        if self.task == "regress":
            return lambda inputs: np.asarray(estimator.predict(inputs), float).reshape(-1)
        if hasattr(estimator, "predict_proba"):
            return lambda inputs: np.asarray(estimator.predict_proba(inputs)[:, -1], float)
        return lambda inputs: np.asarray(estimator.decision_function(inputs), float)


def _accepts_nan(estimator: Any) -> bool:
    """A pipeline does where each step does, up to an imputer."""
    from sklearn.utils import get_tags

    for _, step in getattr(estimator, "steps", [("", estimator)]):
        if step in (None, "passthrough"):
            continue
        if not (hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan):
            return False
        if "Imputer" in type(step).__name__:
            break
    return True


@dataclass(frozen=True, kw_only=True)
class ValidatedModel(Model):
    """Holds out its latest dates. It is refitted as `refit` says, and for the last time on `train_until`."""

    validation: float = 1 / 6  # the share of the dates that only decides when training stops
    train_until: date | None = None

    def cutoff(self, decision: date) -> date:
        if self.train_until and decision > self.train_until:
            return self.train_until
        return super().cutoff(decision)

    def validation_rows(self, periods: Ints) -> int:
        dates = np.unique(periods)
        held_out = min(max(1, round(len(dates) * self.validation)), len(dates) - 1)
        return int((periods >= dates[-held_out]).sum())


_FEWEST_STEPS, _SMALLEST_BATCH = 32, 32


@dataclass(frozen=True, kw_only=True)
class MonthlyModel(ValidatedModel):
    """A network that learns from one row a stock and month."""

    default_label: ClassVar[Label | None] = "close"

    training: Training = field(default_factory=partial(Training, patience=5))

    def training_for(self, rows: int) -> Training:
        """A small market gets smaller batches, or its epochs would have too few steps to learn anything."""
        size = min(self.training.batch_size, max(_SMALLEST_BATCH, rows // _FEWEST_STEPS))
        # Larger validation batches are slower: their inputs are allocated afresh, page by page.
        return replace(self.training, batch_size=size, validation_batch_size=self.training.batch_size)


def check_months(view: MarketView, periods: Ints, years: float) -> None:
    """Membership may start long after the prices do, so it is the labelled months that count."""
    found, needed = len(np.unique(periods)), round(12 * years) - 2  # the first two give inputs, but no label
    if found < needed:
        raise InputError(
            f"Training needs {needed} months in which members have inputs and a return, "
            f"but up to {view.date} there are {found}."
        )
