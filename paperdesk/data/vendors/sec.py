"""The SEC's company facts, asked for as its rules demand: slowly, and with the user's contact address."""

import os
import re
import time

from paperdesk.data.vendors.network import Retrier, address, download
from paperdesk.errors import InputError

_CONTACT = "PAPERDESK_SEC_CONTACT"  # a setting of the environment, so that no data set or ledger stores it
_SECONDS_BETWEEN = 0.125  # the SEC allows ten requests a second


class Edgar:
    def __init__(self) -> None:
        contact = os.environ.get(_CONTACT, "").strip()
        if not re.fullmatch(r"[ -~]*\w@[\w-]+\.\w[ -~]*", contact, re.ASCII):
            raise InputError(
                f"The SEC asks who is downloading. Set {_CONTACT} to your name and email address, in plain "
                "ASCII letters. It is sent only to the SEC."
            )
        self._headers = {"User-Agent": f"Paperdesk {contact}"}
        self._retrier, self._next_request = Retrier(), 0.0

    def tickers(self) -> bytes:
        return self._get(address("SEC_TICKERS"))

    def company_facts(self, cik: int) -> bytes:
        return self._get(f"{address('SEC_FACTS')}/CIK{cik:010}.json")

    def _get(self, url: str) -> bytes:
        time.sleep(max(self._next_request - time.monotonic(), 0))
        self._next_request = time.monotonic() + _SECONDS_BETWEEN
        return download("The SEC", url, headers=self._headers, retrier=self._retrier)
