"""Settings as a page states them: in words in its head, and in full at its end. No folder is named."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path, PurePath
from typing import Any

from paperdesk.brokers.registry import is_outside
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.paths import folders_in
from paperdesk.reports.settings import Settings, over_time

_FILLS = {
    "next-open": "at the open after the decision",
    "next-close": "at the close after the decision",
    "same-close": "at the decision's own close",
}
_STOPS = {"stop_loss": "stop loss", "take_profit": "take profit", "trailing_stop": "trailing stop"}


def trading_terms(settings: Settings) -> dict[str, str]:
    """Fills, costs and stops, by heading."""
    outside, slippage = is_outside(settings["broker"]), [settings["slippage"]] * (settings["slippage"] != "0")
    slippage += [f"half the field {settings['spread_field']}"] if settings.get("spread_field") else []
    slippage += [f"impact of {settings['impact']:g}"] if settings.get("impact") else []
    borrow, lending = f"{settings['borrow']:.2%} a year", settings.get("borrow_field")
    stops = [f"{words} {100 * settings[name]:g}%" for name, words in _STOPS.items() if settings.get(name)]
    terms = {
        "Fills": f"{settings['fill']}, {_FILLS[settings['fill']]}",
        "Fees": _fees(settings["cost"], settings["min_fee"], settings["max_fee"]),
        "Slippage": "The broker's prices against the day's open" if outside else " + ".join(slippage) or "0",
        "Borrow": f"The field {lending}, else {borrow}" if lending else borrow,
        "Cost model": PurePath(settings.get("cost_model") or "").name,
        "Stops": ", ".join(stops),
    }
    return {heading: text for heading, text in terms.items() if text}


def _fees(cost: str, least: float, most: float | None) -> str:
    terms = [cost if cost == "0" or "share" in cost else f"{cost} a half turn"]
    terms += [f"at least {least:,.2f} a fill"] if least else []
    terms += [f"at most {most:.2%} of its value"] if most else []
    return ", ".join(terms)


def settings_records(history: Mapping[date, Settings]) -> list[Record]:
    """The strategy's, each sleeve's, and the account's. `history` is by the day from which each held."""
    strategy = over_time({day: setting_texts(settings["settings"]) for day, settings in history.items()})
    options = over_time({day: setting_texts(each | {"settings": None}) for day, each in history.items()})
    groups: dict[str, dict[str, str]] = {}
    for key, text in strategy.items():
        sleeve, _, name = key.rpartition(".")
        groups.setdefault(f"Sleeve {sleeve}" if sleeve else "Strategy", {})[name] = text
    return [Record(title, fields) for title, fields in (groups | {"Account": options}).items()]


def setting_texts(settings: Settings) -> dict[str, str]:
    """Without those that are empty."""
    return {key: text for key, value in settings.items() if (text := setting_text(value))}


def setting_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(setting_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, ",.15g" if abs(value) >= 1 else ".6g")
    text = "" if value is None else str(value)
    return Path(text).name if Path(text).is_absolute() else text


def hide_folders(page: Document, *settings: object) -> None:
    """From its facts and warnings, which may quote a path in those settings or an error in a user's file."""
    folders = folders_in(settings)
    page.facts = {name: folders.sub("", text) for name, text in page.facts.items()}
    page.warnings = [folders.sub("", text) for text in page.warnings]


def add_settings(page: Document, settings: Settings, varied: tuple[str, ...] = ()) -> None:
    """To a page of replays that are not in the ledger. `varied` names the options that differ among them."""
    page.facts |= trading_terms(settings)
    page.heading("Settings")
    page.parts += settings_records({date.min: settings | dict.fromkeys(varied)})
    hide_folders(page, settings)
