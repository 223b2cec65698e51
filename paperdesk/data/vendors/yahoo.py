"""Daily bars from Yahoo, through yfinance, with its split adjustment undone."""

import os
import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import pandas as pd
import requests
import yfinance
from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

from paperdesk.data.merge.splice import Run
from paperdesk.data.vendors import network
from paperdesk.data.vendors.prices import Reply

_SHARE_CLASS = re.compile(r"^([A-Z]+)\.([^FLTV])$")  # those four letters are Yahoo's suffixes for exchanges
_FIELDS = {name.title(): name for name in ("open", "high", "low", "close", "volume")}
_FIELDS |= {"Dividends": "dividend", "Stock Splits": "split"}


class Yahoo:
    batch_size = 1

    def __init__(self) -> None:
        mirror = os.environ.get("PAPERDESK_YAHOO_URL")
        self._session = _Redirected(mirror) if mirror else None
        self._timeout = network.timeout_seconds()
        self._retried = network.Retrier()

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        [symbol] = symbols
        history = self._retried(partial(self._history, _SHARE_CLASS.sub(r"\1-\2", symbol), start))
        if history.empty:
            return Reply()
        history["Dividends"] += history.get("Capital Gains", 0)
        history["Stock Splits"] = history["Stock Splits"].replace(0, 1)
        days = history.index.tz_localize(None).to_numpy().astype("M8[D]")
        fields = {ours: history[theirs].to_numpy(float) for theirs, ours in _FIELDS.items()}
        traded = Run(days.astype(int), fields).as_traded()
        return Reply(pd.DataFrame({"date": days, "symbol": symbol, **traded.fields}))

    def _history(self, ticker: str, start: date) -> pd.DataFrame:
        """Always up to this minute: a split in today's unfinished bar has already scaled the earlier ones."""
        hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
        try:
            stock = yfinance.Ticker(ticker, session=self._session)
            return stock.history(start=start.isoformat(), auto_adjust=False, timeout=self._timeout)
        except YFTickerMissingError:
            return pd.DataFrame()
        except YFRateLimitError:
            raise network.UnavailableError("Yahoo is limiting the rate of requests") from None
        except Exception as error:  # yfinance lets through whatever its transport and its parser raise
            raise network.connection_error("Yahoo", error) from None
        finally:
            yfinance.config.debug.hide_exceptions = hidden


class _Redirected(requests.Session):
    """yfinance has no setting for Yahoo's several hosts, so this sends every request to one address."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address.rstrip("/")

    def prepare_request(self, request: Any) -> requests.PreparedRequest:
        request.url = self._address + urlsplit(request.url).path
        return super().prepare_request(request)
