"""The settings that turn scores into a book, and what the rules and the optimiser share."""

from functools import cache, lru_cache
from operator import attrgetter
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError, model_validator

from paperdesk.arrays import NO_COLUMNS, Bools, Floats
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Targets, Trail
from paperdesk.strategies.risk import RiskModel, risk_model
from paperdesk.strategies.settings import Fraction, KeepInLeg, name_list, setting, unused
from paperdesk.users_names import taken_names

MARKET_CAP = "market_cap"
_OF_EVERY_RANKING = ("top", "fraction", "long", "short", "keep")
_LEVELS = ("open", "high", "low", "close", "volume")
_OF_RULES = ("top", "fraction", "exit_rank", "exit_fraction", "no_trade_band")
_OF_OPTIMISER = (
    *("ic", "holding_bars", "risk_aversion", "benchmark", "tracking_error"),
    *("max_turnover", "max_participation", "max_exposure"),
)


class ConstructionSettings(BaseModel):
    """The fields of `Construction`, for a strategy to inherit. It has no other name that could clash."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    top: int = setting(10, "names in each leg", ge=1)
    fraction: Fraction = None
    long: float = setting(0.5, "the long leg's share of equity", ge=0)
    short: float = setting(0.5, "the short leg's share of equity", ge=0)
    keep: KeepInLeg = False
    weighting: Literal["equal", "score", "inverse-vol", "value", "optimal"] = setting(
        "equal", "equal, score, inverse-vol, value or optimal"
    )
    exit_rank: int | None = setting(None, "a holding stays until it ranks below this", ge=1)
    exit_fraction: float | None = setting(None, "the same, with fraction", gt=0, le=1)
    no_trade_band: float = setting(0.0, "leave a holding that is so near its target weight", ge=0, lt=1)
    neutral: Annotated[tuple[str, ...], BeforeValidator(name_list)] = setting(
        (), "beta, sector or fields, separated by commas"
    )
    target_vol: float | None = setting(None, "annual volatility, in place of long and short", gt=0, lt=1)
    ic: float = setting(0.02, "optimal: the scores' assumed correlation with returns", gt=0, le=1)
    holding_bars: int | None = setting(None, "optimal: bars in which a trade must earn its cost", ge=1)
    risk_aversion: float = setting(10.0, "optimal: without a target for risk", ge=0.1, le=1e6)
    benchmark: str | None = setting(None, "optimal: the members weighted equal, by value or by a field")
    tracking_error: float | None = setting(None, "optimal: annual, against the benchmark", gt=0, lt=1)
    max_turnover: float | None = setting(None, "optimal: buys plus sells a decision, over equity", gt=0)
    max_participation: float | None = setting(None, "optimal: a trade over a bar's volume", gt=0, le=1)
    max_exposure: float | None = setting(None, "optimal: to beta, each sector and each style", ge=0)

    @model_validator(mode="before")
    @classmethod
    def _a_benchmark_means_long_only(cls, given: Any) -> Any:
        if isinstance(given, dict):
            values = {name: field.default for name, field in cls.model_fields.items()} | given
            values = {name: values.get(name) for name in _used_names(cls)}
            against_benchmark = values.get("benchmark") or values.get("tracking_error")
            if values.get("weighting") == "optimal" and against_benchmark:
                plain = {name: size for name, size in (("long", 1.0), ("short", 0.0)) if values[name] == 0.5}
                return plain | given
        return given

    @model_validator(mode="after")
    def _settings_agree(self) -> "ConstructionSettings":
        construction_of(self)._check_agreement()
        return self


class Construction(ConstructionSettings):
    """How scores become target weights. Every `Ranking` has these settings, and `construct` takes them.

    Weights and limits are fractions of equity, and volatilities are annual.

    Parameters
    ----------
    top : int, default 10
        The number of stocks in each leg.
    fraction : float, optional
        The share of the scored members in each leg, instead of `top`.
    long, short : float, default 0.5
        Each leg's share of equity. 0 leaves that leg out. Against a benchmark the defaults are 1 and 0.
    keep : bool, default False
        Do not resize a stock that stays in its leg. `neutral`, `target_vol`, `no_trade_band` and the
        optimiser switch this off.
    weighting : str, default "equal"
        The weights within each leg: "equal", "score", "inverse-vol" or "value". "optimal" uses the optimiser.
    exit_rank, exit_fraction : optional
        A holding stays in its leg until it ranks below this. Use `exit_fraction` with `fraction`.
    no_trade_band : float, default 0
        A holding that is within this of its target is not resized.
    neutral : str or list of str, optional
        Any of "beta", "sector" and the data set's fields, to which the portfolio has no exposure.
    target_vol : float, optional
        The portfolio is sized to this predicted volatility, in place of `long` and `short`.
    ic : float, default 0.02
        The correlation that the optimiser assumes between scores and returns over `holding_bars`.
    holding_bars : int, optional
        The bars over which a trade must earn its cost. By default, those between two decisions.
    risk_aversion : float, default 10
        The optimiser's penalty on variance, if neither `target_vol` nor `tracking_error` is given.
    benchmark : str, optional
        The optimiser measures risk against the members, weighted "equal", by "value" or by a field.
    tracking_error : float, optional
        The optimiser's target for volatility against the benchmark, which is then "equal" by default.
    max_turnover : float, optional
        The optimiser's limit on the purchases plus sales of one decision.
    max_participation : float, optional
        The largest trade, as a share of a bar's mean dollar volume. By default the account's `max_volume`.
    max_exposure : float, optional
        The largest exposure to beta, to each sector and to each style of the risk model.

    Examples
    --------
    >>> Construction(top=25, neutral="beta,sector", target_vol=0.1)
    """

    @model_validator(mode="after")
    def _none_is_unused(self) -> "Construction":
        """A strategy's are checked with the rest of its settings."""
        for name, reason in self.unused_construction().items():
            if getattr(self, name) != Construction.model_fields[name].default:
                raise ValueError(f"{name} has no effect {reason}. Leave it out")
        return self

    def _check_agreement(self) -> None:
        if self.exit_rank and self.fraction is None and self.exit_rank <= self.top:
            raise ValueError(f"exit_rank must be more than top, which is {self.top}")
        if self.exit_fraction and self.fraction and self.exit_fraction <= self.fraction:
            raise ValueError(f"exit_fraction must be more than fraction, which is {self.fraction}")
        if self.benchmark_name:
            if self.long <= self.short:
                raise ValueError("Against a benchmark, long must be more than short, as with long=1 short=0")
        elif self.neutral and not (self.long and self.short):
            raise ValueError(
                "neutral needs a long and a short leg. For a long-only book with its benchmark's exposures, "
                "add weighting=optimal and tracking_error or benchmark"
            )
        elif "sector" in self.neutral and self.long != self.short and not self.target_vol:
            raise ValueError(
                "neutral=sector offsets each sector's longs and shorts, so long must equal short"
            )

    @property
    def benchmark_name(self) -> str | None:
        """How the optimiser's benchmark weights the members, if it has one."""
        if self.weighting != "optimal":
            return None
        return self.benchmark or ("equal" if self.tracking_error else None)

    @property
    def resizes(self) -> str | None:
        """The setting, if any, under which a name that stays in its leg must be resized."""
        if self.weighting == "optimal":
            return "weighting=optimal"
        if self.neutral or self.target_vol:
            return "neutral" if self.neutral else "target_vol"
        return "no_trade_band" if self.no_trade_band else None

    @property
    def legs(self) -> tuple[float, float]:
        """The long and the short leg's sizes, before any scaling to `target_vol`."""
        if self.target_vol and not self.benchmark_name:
            return 0.5 * bool(self.long), 0.5 * bool(self.short)
        return self.long, self.short

    def unused_construction(self) -> dict[str, str]:
        """The settings that would change nothing, each with the reason."""
        if self.weighting == "optimal":
            found = unused("with weighting=optimal, where costs and risk decide what is held", *_OF_RULES)
            if self.benchmark_name:
                found |= unused("against a benchmark, where tracking_error sets the risk", "target_vol")
            if self.target_vol or self.tracking_error:
                found |= unused("with a target for risk", "risk_aversion")
        else:
            found = unused("without weighting=optimal", *_OF_OPTIMISER)
            if self.fraction is None:
                found |= unused("without fraction (with top, give exit_rank)", "exit_fraction")
            else:
                found |= unused(f"with fraction={self.fraction}", "top")
                found |= unused(f"with fraction={self.fraction} (give exit_fraction)", "exit_rank")
        if self.target_vol and not self.benchmark_name:
            sized = [leg for leg in ("long", "short") if getattr(self, leg)]
            found |= unused("with target_vol, which sizes the legs (0 still leaves one out)", *sized)
        if self.keep and self.resizes:
            found |= unused(f"with {self.resizes}, which resizes the names that stay", "keep")
        return found

    def check_construction(self, market: Market) -> None:
        """Raise InputError where the data set lacks what these settings need."""
        last = len(market.days) - 1
        if "sector" in self.neutral and not any(market.sectors(last)):
            raise InputError(
                "neutral=sector needs sectors, and the data set has none. "
                "Add them with `paperdesk data import --sectors FILE`."
            )
        if self.max_participation and not (market.panel("volume") > 0).any():
            raise InputError("max_participation needs volume, and the data set has none. Leave it out.")
        fields = {name: f"neutral={name}" for name in self.neutral if name not in ("beta", "sector")}
        if self.weighting == "value":
            fields[MARKET_CAP] = "weighting=value"
        if (name := self.benchmark_name) and name != "equal":
            fields[MARKET_CAP if name == "value" else name] = f"benchmark={name}"
        for field, asked in fields.items():
            if field in _LEVELS and not market.raw:
                raise InputError(
                    f"{asked} would look ahead, since on adjusted prices its level holds later splits. "
                    "Use dollar_volume, an imported field, or raw prices."
                )
            try:
                market.block(field, last, last + 1)
            except InputError as error:
                if not asked.endswith(f"={field}") or field == MARKET_CAP:
                    raise InputError(f"{asked} needs the field {field}. {error}") from error
                words = ("beta", "sector") if asked.startswith("neutral") else ("equal", "value")
                mistyped = unknown_name("choice", field, [*words, *market.fields.first_known])
                raise InputError(f"{asked}: It takes {', '.join(words)} or a field. {mistyped}") from error


# A user's class may have these names for something else: see `users_names`.
USERS_MAY_TAKE = tuple(name for name in Construction.model_fields if name not in _OF_EVERY_RANKING)


def construction_of(settings: ConstructionSettings) -> Construction:
    """A strategy's settings of construction, without those whose names its own code has taken."""
    if isinstance(settings, Construction):
        return settings
    names = _used_names(type(settings))
    values = attrgetter(*names)(settings)
    try:
        return _construction(names, values)
    except TypeError:  # a list, which cannot be a key
        return _construction.__wrapped__(names, values)


@lru_cache(64)
def _construction(names: tuple[str, ...], values: tuple[Any, ...]) -> Construction:
    """A field that a subclass declares again has lost its limits and its parser, so they are applied here."""
    given = dict(zip(names, values, strict=True))
    return Construction.model_construct(
        **given | {n: _parsed(n, given[n]) for n in names if n in USERS_MAY_TAKE}
    )


def _parsed(name: str, value: object) -> Any:
    field = Construction.model_fields[name]
    if value is None or value is field.default:
        return field.default
    try:
        return TypeAdapter(field.rebuild_annotation()).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"Setting {name!r} is {value!r}: {reason}") from None


@cache
def _used_names(kind: type[ConstructionSettings]) -> tuple[str, ...]:
    left_out = taken_names(kind, USERS_MAY_TAKE) | unfit_defaults(kind).keys()
    return tuple(name for name in Construction.model_fields if name not in left_out)


def unfit_defaults(kind: type[ConstructionSettings]) -> dict[str, str]:
    """What is wrong with each default that a user's class gives to a setting of construction."""
    faults = {}
    for name in sorted(set(USERS_MAY_TAKE) - taken_names(kind, USERS_MAY_TAKE)):
        try:
            if (field := kind.model_fields.get(name)) is None:  # a class variable
                _parsed(name, getattr(kind, name))
            elif not field.is_required():
                _parsed(name, field.get_default(call_default_factory=True))
        except ValueError as error:
            faults[name] = str(error)
    return faults


class NoBookError(Exception):
    """Why no book can be built today."""


class NotYetKnownError(NoBookError):
    """The data has nothing to build on, which before an account's first decision only delays it."""


def unchanged(account: Context, why: str) -> Targets:
    """Keep every holding and open order, and say why."""
    held = ((account.shares != 0) | (account.pending != 0)).nonzero()[0]
    note = f"On {account.view.date} {why} The holdings were left as they were."
    trail = Trail(note, NO_COLUMNS, {})
    return Targets(NO_COLUMNS, np.empty(0), held, notes={"construction": note}, trail=trail)


def known_risk(view: MarketView) -> RiskModel:
    if (model := risk_model(view)) is None:
        raise NotYetKnownError("there were too few returns to estimate risk.")
    return model


def field_today(view: MarketView, field: str, among: Bools, positive: bool = False) -> Floats:
    values: Floats = view.array(field, 1)[0]
    if positive:
        values = np.where(values > 0, values, np.nan)
    if not np.isfinite(values[among]).any():
        raise NotYetKnownError(f"no stock to choose from had a value of {field}. Import newer values.")
    return values


def neutral_rows(names: tuple[str, ...], view: MarketView) -> Floats:
    """Each stock's exposure to what `neutral` names, with a row for each sector. Shape (rows, width)."""
    rows: list[Any] = [np.empty((0, view.width))]
    for name in names:
        if name == "beta":
            rows.append(known_risk(view).betas)
        elif name == "sector":
            sectors = pd.factorize(view.sectors)[0]
            rows.append(sectors == np.arange(sectors.max() + 1)[:, None])
        else:  # in standard deviations from the members' mean, where a stock without a value stands
            values = field_today(view, name, members := view.universe)
            known = values[members & np.isfinite(values)]
            rows.append(np.where(np.isfinite(values), values - known.mean(), 0) / (known.std() or 1))
    return np.vstack(rows)


def held_weights(view: MarketView, account: Context) -> Floats:
    """At today's close or, without one, at the last. Open orders do not count: a decision replaces them."""
    prices = np.where(account.shares != 0, view.array("close", 1)[0], 0.0)
    for column in np.isnan(prices).nonzero()[0]:
        closes = view.array("close")[:, column]
        prices[column] = next(iter(closes[closes == closes][::-1]), 0.0)
    weights: Floats = account.shares * prices / account.equity
    return weights
