"""Alerts and the daily summary, through Apprise, and the heartbeat. Their addresses hold secrets."""

import os
from itertools import groupby

from loguru import logger

from paperdesk.errors import InputError
from paperdesk.store.ledger import Ledger

ALERT_URLS, HEARTBEAT_URL = "PAPERDESK_ALERT_URLS", "PAPERDESK_HEARTBEAT_URL"
_MOST_LINES = 20


class Alerts:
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
        waiting = ledger.execute(
            """SELECT account_id, name, date, alerts.kind, message FROM alerts
               JOIN accounts ON id = account_id WHERE NOT sent
               ORDER BY account_id, date, alerts.kind = 'summary'"""
        ).fetchall()
        for name, own in groupby(waiting, lambda alert: alert["name"]):
            alerts = list(own)
            worrying = any(alert["kind"] != "summary" for alert in alerts)
            if self._notify(name, [alert["message"] for alert in alerts], worrying):
                with ledger.transaction():
                    ledger.connection.executemany(
                        "UPDATE alerts SET sent = TRUE WHERE account_id = ? AND date = ? AND kind = ?",
                        [(alert["account_id"], alert["date"], alert["kind"]) for alert in alerts],
                    )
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
    if url := os.environ.get(HEARTBEAT_URL):
        import requests

        from paperdesk.data.vendors.network import timeout_seconds

        try:
            requests.get(url, timeout=timeout_seconds()).raise_for_status()
        except requests.RequestException as error:
            logger.warning("The heartbeat failed ({})", type(error).__name__)  # its text quotes the address
