"""What a forecasting model must provide. Folds, caching and storage are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from inspect import get_annotations, getattr_static
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from paperdesk.arrays import Array, Floats
from paperdesk.errors import InputError
from paperdesk.signals.labels import Fill, Label
from paperdesk.users_names import taken_names

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

Refit = Literal["yearly", "quarterly", "monthly"]
REFIT_MONTHS = {"yearly": 12, "quarterly": 3, "monthly": 1}
USERS_MAY_TAKE = ("refit", "horizon")  # for something else: see `users_names`

SKOPS = "skops"  # a fit whose one tensor has this name is the bytes of a skops file


@dataclass(frozen=True)
class TrainingRows:
    """The training data that a `Model` returns from `training_rows` and receives in `fit`.

    Paperdesk finds a saved fit by a hash of these rows, so they should not depend on unrelated securities.

    Attributes
    ----------
    start
        The first day of the training data.
    end
        The day on which the last label ends.
    arrays
        NumPy arrays by name, such as the features and the labels. They are all the data that `fit` sees.
    """

    start: date
    end: date
    arrays: Mapping[str, Array]


@dataclass(frozen=True)
class Fitted:
    """The trained model that a `Model` returns from `fit` and receives in `forecaster`. Paperdesk saves it.

    Attributes
    ----------
    tensors
        The learnt parameters, as NumPy arrays by name.
    details
        Anything else to keep, as values that JSON can hold. If you give "train_loss" or "validation_loss",
        make it a list with one value for each epoch.
    """

    tensors: Mapping[str, Array]
    details: Mapping[str, Any]


# One row a column of the view: a score, or several numbers of which the first is the score. NaN for none.
Forecaster = Callable[["MarketView"], Floats]


def scores_in(forecast: Floats) -> Floats:
    """Of several outputs a security, the first is its score."""
    return forecast if forecast.ndim == 1 else forecast[:, 0]


class _ClassAttribute:
    """A user's constant, method or property, which the inherited field of the same name must not hide."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __get__(self, model: object, kind: type) -> Any:
        return self._value.__get__(model, kind) if hasattr(self._value, "__get__") else self._value

    def __set__(self, model: object, value: object) -> None:
        """The dataclass's `__init__` sets the field's default."""


@dataclass(frozen=True)
class Model(ABC):
    """The base class of every model. Paperdesk trains it walk-forward, and saves and reloads each fit.

    A subclass writes `training_rows`, `fit` and `forecaster`. Its dataclass fields are its settings, and
    changing one trains a new model. If each stock has a row of features, `NetworkModel` or `EstimatorModel`
    is simpler.

    Parameters
    ----------
    seeds : int, default 1
        How many fits to average, with consecutive seeds.
    refit : str, default "yearly"
        The model is retrained at the start of each such period: "yearly", "quarterly" or "monthly".
    label_fill : str, default "same-close"
        The fill at which its labels start and end. The account sets this from the strategy's `label`.

    Examples
    --------
    >>> class Drift(Model):
    ...     def training_rows(self, view):
    ...         returns = view.array("returns", 250)
    ...         return TrainingRows(view.dates[-250].item(), view.date, {"returns": returns})
    ...     def fit(self, rows, seed, device):
    ...         return Fitted({"mean": np.nanmean(rows.arrays["returns"], axis=0)}, {})
    ...     def forecaster(self, fitted):
    ...         mean = fitted.tensors["mean"]
    ...         return lambda view: np.append(mean, [np.nan] * (view.width - len(mean)))
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same settings and rows would fit differently
    cross_sectional: ClassVar[bool] = True  # its scores rank stocks, so a fit that gives ties is refused
    ties_allowed: ClassVar[bool] = False  # unless it is set
    threaded: ClassVar[bool] = False  # a fit uses several cores, so by default its folds take turns
    default_label: ClassVar[Label | None] = None  # None where its labels do not follow `label_fill`

    seeds: int = field(default=1, kw_only=True)
    # A cutoff's fit is the same at any pace of refitting.
    refit: Refit = field(default="yearly", kw_only=True, metadata={"hashed": "never"})
    label_fill: Fill = field(default="same-close", kw_only=True, metadata={"hashed": "if changed"})

    def __new__(cls, *_: Any, **settings: Any) -> Self:
        for name in settings.keys() - cls.__dataclass_fields__.keys():
            if name in get_annotations(cls) and "__init__" not in vars(cls):
                raise InputError(
                    f"{cls.__name__} cannot take {name!r}, which is not a field. "
                    "Put @dataclass(frozen=True, kw_only=True) on the class."
                )
        for name in taken_names(cls, USERS_MAY_TAKE) & cls.__dataclass_fields__.keys():
            value = getattr_static(cls, name, None)
            if "hashed" in cls.__dataclass_fields__[name].metadata and not isinstance(value, _ClassAttribute):
                setattr(cls, name, _ClassAttribute(value))
        return super().__new__(cls)

    def _option(self, name: str) -> Any:
        """A setting as Paperdesk uses it: the default, where the user's code means another thing by it."""
        if name in taken_names(type(self), USERS_MAY_TAKE):
            return {"refit": "yearly", "horizon": 1}[name]
        return getattr(self, name, 1)  # only some models have a horizon

    def cutoff(self, decision: date) -> date:
        """The last day of training data for a decision on that date: the end of the previous period."""
        month = decision.month - (decision.month - 1) % REFIT_MONTHS[self._option("refit")]
        return date(decision.year, month, 1) - timedelta(1)

    @abstractmethod
    def training_rows(self, view: "MarketView") -> TrainingRows:
        """Build the training set from a view that ends at the cutoff. Raise InputError if it is too short."""

    @abstractmethod
    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        """Train on those rows. Return the weights as arrays, with any details that JSON can hold."""

    @abstractmethod
    def forecaster(self, fitted: Fitted) -> Forecaster:
        """Return a function that takes a view and gives one score for each column, with NaN for none."""


@dataclass(frozen=True)
class SavedModel:
    """A fit on disk, as the ledger records it."""

    hash: str
    name: str
    cutoff: date
    train_start: date
    train_end: date
    seed: int
    settings: Mapping[str, Any]
    details: Mapping[str, Any]
    checksum: str  # of the weights file
    trained_at: str
    seconds: float
    device: str

    @property
    def learnt_until(self) -> date:
        return max(self.cutoff, self.train_end)

    @property
    def members(self) -> list[str]:
        """The hashes of the fits whose forecasts are averaged: its own, unless it is an ensemble."""
        return list(self.details.get("ensemble_of", [self.hash]))
