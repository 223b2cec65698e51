"""The strategy's settings and the account's."""

from pathlib import Path

from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.settings import Settings, over_time, settings_in_force
from paperdesk.store.queries.account import AccountRows


def add_settings(document: Document, rows: AccountRows) -> None:
    eras = settings_in_force(rows)
    own = over_time({day: _shown(settings["settings"]) for day, settings in eras.items()})
    options = over_time({day: _shown(settings | {"settings": None}) for day, settings in eras.items()})
    document.parts += [Record("Strategy", own), Record("Account", options)]


def _shown(settings: Settings) -> dict[str, str]:
    texts = {
        key: f"{value:,.15g}" if isinstance(value, float) else str(value)
        for key, value in settings.items()
        if value is not None
    }
    return {key: Path(text).name if Path(text).is_absolute() else text for key, text in texts.items()}
