"""Daily bars from Yahoo, through yfinance, with its split adjustment undone and its known faults mended."""

import os
import re
import time
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import requests
import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError, YFTickerMissingError
from yfinance.scrapers.history import PriceHistory

from paperdesk.data.event_checks import is_plain_fault, unapplied_split
from paperdesk.data.vendors import network
from paperdesk.data.vendors.prices import Listing, Reply
from paperdesk.market.tables import PER_SHARE

_SHARE_CLASS = re.compile(r"^([A-Z]+)\.([^FLTV])$")  # those four letters are Yahoo's suffixes for exchanges
_FIELDS = {name.title(): name for name in ("open", "high", "low", "close", "volume")}
_FIELDS |= {"Dividends": "dividend", "Stock Splits": "split", "Capital Gains": "gains"}
_HUNDREDTHS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ILA": "ILS"}
_PACE, _SLOWEST_PACE = 1 / 8, 1.0  # between requests, as shares of the first wait before a retry
_TELLING_GAIN = 0.05  # of the price; a smaller one is lost in a day's move


class Yahoo:
    batch_size = 1

    def __init__(self, time_zone: str, retrier: network.Retrier) -> None:
        self._charts, self._time_zone, self._retried = _Charts(), time_zone, retrier

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        [symbol] = symbols
        history = self._retried(partial(self._history, _SHARE_CLASS.sub(r"\1-\2", symbol), start))
        if history.empty:
            return Reply()
        bars = history.reindex(columns=list(_FIELDS)).rename(columns=_FIELDS).astype(float)
        bars = bars.fillna({"dividend": 0.0, "gains": 0.0, "split": 1.0}).replace({"split": {0: 1.0}})
        bars = bars.assign(date=history.index.tz_localize(None), symbol=symbol).reset_index(drop=True)
        notes = _apply_missed_splits(bars)
        bars["dividend"] = _distributions(bars)
        currency = self._charts.meta.get("currency") or ""
        later = bars["split"].prod() / bars["split"].cumprod()
        _rescale(bars, later / 100 if currency in _HUNDREDTHS else later, later)
        listing = Listing(_HUNDREDTHS.get(currency, currency), self._charts.meta.get("instrumentType") or "")
        is_empty = bars.loc[bars["date"] == pd.Timestamp(through), "close"].isna().any()
        return Reply(
            bars.drop(columns="gains"),
            listings={symbol: listing},
            notes={symbol: "; ".join(notes)} if notes else {},
            unfinished=[symbol] if is_empty else [],
        )

    def _history(self, ticker: str, start: date) -> pd.DataFrame:
        """Always up to this minute: a split in today's unfinished bar has already scaled the earlier ones."""
        hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
        try:
            # `Ticker` would first spend a request on the time zone, and remember it if that one failed.
            prices = PriceHistory(self._charts, ticker, self._time_zone, session=self._charts)
            return prices.history(start=start.isoformat(), auto_adjust=False, keepna=True)
        except (YFTickerMissingError, network.RejectedError):
            return pd.DataFrame()
        except network.SourceError:
            raise
        except Exception as error:  # yfinance lets through whatever its transport and its parser raise
            raise network.connection_error("Yahoo", error) from None
        finally:
            yfinance.config.debug.hide_exceptions = hidden


class _Charts:
    """yfinance's requests, paced and with their status read: it takes any error for a missing symbol."""

    def __init__(self) -> None:
        mirror = os.environ.get("PAPERDESK_YAHOO_URL")
        self._data = YfData(session=_Redirected(mirror) if mirror else None)
        self._timeout, self._unit = network.timeout_seconds(), network.first_wait_seconds()
        self._pace, self._next_request, self._limited = _PACE, 0.0, False
        self.meta: dict[str, Any] = {}  # of the last chart

    def get(self, url: str, params: dict[str, Any], timeout: float) -> Any:
        if (early := self._next_request - time.monotonic()) > 0:
            time.sleep(early)
        self._next_request = time.monotonic() + self._pace * self._unit
        try:
            response = self._data.get(url, params=params, timeout=self._timeout)
        except YFRateLimitError:
            if not self._limited:
                self._pace, self._limited = min(2 * self._pace, _SLOWEST_PACE), True
            raise network.RateLimitError("Yahoo is limiting the rate of requests") from None
        self._limited = False
        if response.status_code >= 400:
            failure = network.status_error("Yahoo", response)
            if not isinstance(failure, network.RejectedError):
                raise failure
        chart = response.json()["chart"]  # a proxy's 404 is no word on the symbol
        if (error := chart.get("error")) and error.get("code") not in ("Not Found", "Bad Request"):
            raise network.UnavailableError(f"Yahoo answered with an error ({error.get('code')})")
        self.meta = chart["result"][0]["meta"] if chart.get("result") else {}
        return response

    cache_get = get


def _rescale(bars: pd.DataFrame, price: pd.Series, shares: pd.Series) -> None:
    bars[[*PER_SHARE, "gains"]] = bars[[*PER_SHARE, "gains"]].mul(price, axis=0)
    bars["volume"] /= shares


def _apply_missed_splits(bars: pd.DataFrame) -> list[str]:
    """Adjusted prices that still jump by a split's ratio, on or near its day, were not adjusted for it.

    A jump that may be real is left for the pull to hold back.
    """
    notes = []
    for split in bars[bars["split"] != 1].itertuples():
        priced = bars[bars["close"] > 0]
        moves = np.log(priced["close"]).diff()
        if (jump := unapplied_split(priced["date"], moves, split.date, split.split)) is None:
            continue
        volumes = priced.loc[:jump, "volume"].to_numpy()
        if is_plain_fault(split.split, moves[jump] + np.log(split.split), volumes):
            factor = pd.Series(np.where(bars.index < jump, 1 / split.split, 1.0))
            _rescale(bars, factor, factor)
            notes.append(f"applied the split of {split.date:%F}, which Yahoo had only listed")
    return notes


def _distributions(bars: pd.DataFrame) -> pd.Series:
    """A dividend that is large enough to include the capital gain does so, unless the price fell by both."""
    dividend, gains, before = bars["dividend"], bars["gains"], bars["close"].ffill().shift()
    fell_by_both = (gains > _TELLING_GAIN * before) & (before - bars["close"] > dividend + gains * 0.75)
    return dividend + gains.where((dividend < gains * 0.999) | fell_by_both, 0.0)


class _Redirected(requests.Session):
    """yfinance has no setting for Yahoo's several hosts, so this sends every request to one address."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address.rstrip("/")

    def prepare_request(self, request: Any) -> requests.PreparedRequest:
        request.url = self._address + urlsplit(request.url).path
        return super().prepare_request(request)
