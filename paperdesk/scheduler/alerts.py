"""Alerts and the daily summary, through Apprise, and the heartbeat. Their addresses hold secrets."""

import os

from loguru import logger

from paperdesk.errors import InputError
from paperdesk.store.ledger import Ledger
from paperdesk.store.live import mark_sent, unsent_alerts

ALERT_URLS, HEARTBEAT_URL = "PAPERDESK_ALERT_URLS", "PAPERDESK_HEARTBEAT_URL"
_MOST_LINES = 20


class Alerts:
    """Delivers the ledger's alerts to the addresses in the environment."""

    def __init__(self) -> None:
        self._apprise = None
        if urls := os.environ.get(ALERT_URLS, "").split():
            import apprise

            self._apprise = apprise.Apprise()
            for number, url in enumerate(urls, 1):
                if not self._apprise.add(url):
                    raise InputError(
                        f"Address {number} in {ALERT_URLS} is not one that Apprise knows. "
                        "Write addresses like ntfy://topic, with spaces between."
                    )

    def deliver(self, ledger: Ledger) -> None:
        """One message an account. What cannot be delivered waits for the next run."""
        for name, alerts in unsent_alerts(ledger).items():
            worrying = any(alert.kind != "summary" for alert in alerts)
            if self._notify(name, [alert.message for alert in alerts], worrying):
                mark_sent(ledger, alerts)
            else:
                logger.warning("{}: an alert could not be delivered, and will be sent again", name)

    def _notify(self, name: str, lines: list[str], worrying: bool) -> bool:
        if self._apprise is None:
            return True
        from apprise import NotifyFormat, NotifyType

        left_out = [f"{len(lines) - _MOST_LINES} earlier alerts are in the log."] * (len(lines) > _MOST_LINES)
        result = self._apprise.notify(
            "\n".join([*left_out, *lines[-_MOST_LINES:]]),
            f"Paperdesk: {name}",
            NotifyType.WARNING if worrying else NotifyType.INFO,
            NotifyFormat.TEXT,
        )
        return bool(result)


def heartbeat() -> None:
    """Tell the monitor, if there is one, that all is well."""
    if url := os.environ.get(HEARTBEAT_URL):
        import requests

        from paperdesk.data.vendors.network import timeout_seconds

        try:
            requests.get(url, timeout=timeout_seconds()).raise_for_status()
        except Exception as error:  # a malformed address raises errors of several libraries, which quote it
            logger.warning("The heartbeat failed ({}). Check {}.", type(error).__name__, HEARTBEAT_URL)
