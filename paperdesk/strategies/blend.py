"""Several strategies in one account: what a blend is made of, and how its settings are written.

A blend's settings are flat, as in `{"sleeves": ["lstm"], "lstm.strategy": ..., "lstm.share": 0.5,
"lstm.top": 5}`, so that `--set`, `account set` and sweeps reach a sleeve as they do any setting.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, field_validator

from paperdesk.errors import InputError, unknown_name
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Strategy
from paperdesk.strategies.registry import validated
from paperdesk.strategies.settings import setting, unused

LONGEST_WINDOW = 756
_MOST_SLEEVES = 50
_NAME = re.compile(r"\w[\w &+-]{0,39}")
_HOW = "Give each a [[sleeve]] table, with name, strategy and share, in the file of --config."


def _names(given: Any) -> Any:
    return [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else given


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class _Terms(BaseModel):
    """What a sleeve has besides its strategy's settings."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    strategy: str
    share: float | None = Field(None, ge=0, le=10)
    scales: Names = ()

    @field_validator("share", mode="before")
    @classmethod
    def _is_no_flag(cls, share: Any) -> Any:
        if isinstance(share, bool):  # which would pass as 1 or 0
            raise ValueError("Give a fraction of equity, such as 0.5")
        return share


TERMS = set(_Terms.model_fields)


class Part(NamedTuple):
    """A sleeve as it is defined. An ordinary account has one, without a name."""

    name: str
    strategy: Strategy
    reference: str = ""
    share: float = 1.0
    scales: tuple[str, ...] = ()  # the sleeves that it is an overlay on


class Blend(Strategy):
    """Several strategies in one account, from the [[sleeve]] tables of --config."""

    schedule: Schedule = setting("monthly", "of estimating the sleeves' volatilities")
    sleeves: Names = setting((), "their names, from the [[sleeve]] tables")
    shares: Literal["fixed", "inverse-volatility"] = setting("fixed", "or each share over its volatility")
    window: int = setting(63, "bars over which volatility is measured", ge=5, le=LONGEST_WINDOW)
    _parts: tuple[Part, ...] = PrivateAttr(())

    @classmethod
    def of(cls, settings: Mapping[str, Any], build: Callable[[str, dict[str, Any]], Strategy]) -> "Blend":
        """`build` makes a strategy from its reference and its settings."""
        for key in {key for key in settings if "." not in key} - cls.model_fields.keys():
            raise unknown_name(
                "setting of a blend", key, cls.model_fields, f"For a sleeve's, give NAME.{key}."
            )
        blend = validated(cls, {k: v for k, v in settings.items() if "." not in k}, "setting", " of a blend")
        if not 0 < len(blend.sleeves) <= _MOST_SLEEVES:
            raise InputError(f"A blend needs from 1 to {_MOST_SLEEVES} sleeves. {_HOW}")
        keys = [key_of(name) for name in blend.sleeves]
        if unknown := {key.partition(".")[0] for key in settings if "." in key}.difference(keys):
            raise unknown_name("sleeve", min(unknown), blend.sleeves)
        parts, unshared = [], []
        for name in blend.sleeves:
            with about_sleeve(name):
                given = settings_of(name, settings)
                terms = validated(_Terms, {k: given.pop(k) for k in TERMS if k in given}, "key")
                strategy = build(terms.strategy, given)
                _check_terms(name, terms, strategy, blend.sleeves)
            parts.append(Part(name, strategy, terms.strategy, terms.share or 0.0, terms.scales))
            unshared += [name] if terms.share is None and not terms.scales else []
        blend._parts = _with_shares(parts, unshared)
        return blend

    def decide(self, view: MarketView, account: Context) -> None:
        raise InputError("A blend's sleeves decide for it. Give `blend` as the account's strategy.")

    def max_gross(self) -> float:
        return max(part.strategy.max_gross() for part in self._parts if not part.scales)

    def unused_settings(self, market: Market) -> dict[str, str]:
        return unused("with shares=fixed", "schedule", "window") if self.shares == "fixed" else {}


def _check_terms(name: str, terms: _Terms, strategy: Strategy, sleeves: tuple[str, ...]) -> None:
    if isinstance(strategy, Blend):
        raise InputError("A blend cannot hold a blend. List its sleeves in this one.")
    if clash := TERMS.intersection(type(strategy).model_fields):
        raise InputError(f"Its strategy has a setting {min(clash)!r}, as every sleeve does. Rename it.")
    if terms.scales and terms.share:
        raise InputError("An overlay holds nothing, so it has no share. Leave out `share` or `scales`.")
    for scaled in set(terms.scales) - (others := set(sleeves) - {name}):
        raise unknown_name("sleeve to scale", scaled, others)


def _with_shares(parts: list[Part], unshared: list[str]) -> tuple[Part, ...]:
    """Equal ones, where none is given."""
    holders = [part.name for part in parts if not part.scales]
    for part in parts:
        for overlay in set(part.scales) - set(holders):
            raise InputError(
                f"Sleeve {part.name!r} scales {overlay!r}, which is an overlay too. Leave it out."
            )
    if unshared and unshared != holders:
        raise InputError(
            f"Sleeve {unshared[0]!r} has no share. Give every sleeve one, or none for equal shares."
        )
    return tuple(part._replace(share=1 / len(holders)) if part.name in unshared else part for part in parts)


def parts_of(strategy: Strategy) -> tuple[Part, ...]:
    return strategy._parts if isinstance(strategy, Blend) else (Part("", strategy),)


def key_of(name: str) -> str:
    """What a sleeve's settings start with. `--set` reads a hyphen in a key as an underscore."""
    return name.replace("-", "_")


def settings_of(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    prefix = f"{key_of(name)}."
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def spelt(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the keys that name a sleeve as they are stored."""
    return {key_of(key) if "." in key else key: value for key, value in settings.items()}


def flattened(
    settings: Mapping[str, Any], resolve: Callable[[Any, dict[str, Any]], tuple[str, dict[str, Any]]]
) -> dict[str, Any]:
    """From the tables under "sleeve". `resolve` turns a strategy and its settings into what can be stored."""
    others = spelt(settings)
    if (tables := others.pop("sleeve", None)) is None:
        return others
    if not (isinstance(tables, list | tuple) and all(isinstance(table, Mapping) for table in tables)):
        raise InputError(f"'sleeve' must be a list of tables, so write it in double brackets. {_HOW}")
    flat: dict[str, Any] = {"sleeves": []}
    for number, table in enumerate(tables, 1):
        for key in set(table) - (known := {"name", "set", *TERMS}):
            raise unknown_name(f"key of sleeve {number}", key, known, "A strategy's settings go in `set`.")
        if "strategy" not in table or not isinstance(name := table.get("name"), str):
            raise InputError(f"Sleeve {number} needs a name and a strategy. {_HOW}")
        if not _NAME.fullmatch(name) or name != name.strip():
            raise InputError(f"{name!r} cannot name a sleeve. Use up to 40 letters, digits and hyphens.")
        if f"{key_of(name)}.strategy" in flat:
            raise InputError(f"Two sleeves are named {name!r}. Give each its own name.")
        with about_sleeve(name):
            if not isinstance(given := table.get("set", {}), Mapping):
                raise InputError("Write its settings as a table, as in `set = { top = 5 }`.")
            for key in TERMS.intersection(given):
                raise InputError(f"{key!r} belongs beside `name`, not in `set`.")
            if "scales" in table and not _names(table["scales"]):
                raise InputError("Its `scales` is empty. Name the sleeves that it scales, or leave that out.")
            reference, given = resolve(table["strategy"], dict(given))
        terms = {key: table[key] for key in ("share", "scales") if key in table} | {"strategy": reference}
        flat["sleeves"].append(name)
        flat |= {key_of(f"{name}.{key}"): value for key, value in (terms | given).items()}
    return flat | others


@contextmanager
def about_sleeve(name: str) -> Iterator[None]:
    """Say which sleeve an InputError concerns."""
    try:
        yield
    except InputError as error:
        if name:
            error.args = (f"Sleeve {name!r}: {str(error).replace('--set KEY', f'--set {name}.KEY')}",)
        raise
