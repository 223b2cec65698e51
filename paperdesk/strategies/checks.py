"""What a strategy must pass before an account exists."""

from datetime import date

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.signals.class_options import check_declared, check_names, check_values
from paperdesk.signals.identity import files_of
from paperdesk.signals.input_files import check_folders
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.construction import Construction
from paperdesk.strategies.learning import check_model_settings


def check_strategy(strategy: Strategy, market: Market, first_day: date) -> None:
    """Its own `check` sees the market up to the first day, and keeps nothing."""
    kind = type(strategy)
    check_names(kind)
    for name, reason in ignored_settings(strategy, market).items():
        default = kind.model_fields[name].default
        raise InputError(
            f"Setting {name!r} is {getattr(strategy, name)}, but has no effect {reason}. Leave it out"
            + (f", or give its default, {default}." if default not in (None, ()) else ".")
        )
    if model := strategy.model():
        check_declared(model)
        check_names(type(model))
        check_values(model)
        check_folders(files_of(model))
        check_model_settings(strategy, model)
    strategy._check_data(market)
    if isinstance(strategy, Construction):
        strategy.check_construction(market)
    if kind.check is not Strategy.check:
        strategy.model_copy(deep=True).check(Market(market.source, first_day, market.trust_bars))


def ignored_settings(strategy: Strategy, market: Market) -> dict[str, str]:
    """Those that differ from their defaults and yet change nothing, each with the reason."""
    fields = type(strategy).model_fields
    return {
        name: reason
        for name, reason in sorted(strategy.unused_settings(market).items())
        if name in fields and getattr(strategy, name) != fields[name].default
    }
