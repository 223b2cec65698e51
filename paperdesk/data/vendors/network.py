"""Addresses, timeouts and retries, for every outside source."""

import os
import time
from collections.abc import Callable, Mapping
from math import isfinite
from typing import TypeVar

import requests
import tenacity

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.progress import say

_T = TypeVar("_T")

_GITHUB = "https://raw.githubusercontent.com"
ADDRESSES = {
    "ALPACA_DATA": "https://data.alpaca.markets",
    "FRED": "https://fred.stlouisfed.org/graph/fredgraph.csv",
    "FRENCH": "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp",
    "WELCH_GOYAL": "https://docs.google.com/spreadsheets/d/1bM7vCWd3WOt95Sf9qjLPZjoiafgF_8EG"
    "/gviz/tq?tqx=out:csv&sheet=Monthly",
    "SEC_FACTS": "https://data.sec.gov/api/xbrl/companyfacts",
    "SEC_TICKERS": "https://www.sec.gov/files/company_tickers.json",
    "SP500_MEMBERS": f"{_GITHUB}/datasets/s-and-p-500-companies/main/data/constituents.csv",
    "SP500_HISTORY": f"{_GITHUB}/fja05680/sp500/master/sp500_ticker_start_end.csv",
}
_ATTEMPTS = 5
_LONGEST_WAIT = 65.0  # rate limits count by the minute
# Under a rate limit that names no wait: 77 minutes in all, by default, since Yahoo's may count by the hour.
_PATIENT_ATTEMPTS, _LONGEST_PATIENT_WAIT = 14, 450  # the wait is in first waits
_FAILURES_BEFORE_NO_RETRIES = 3
_FAILURES_BEFORE_GIVING_UP = 20


class SourceError(PaperdeskError):
    """A source did not give what was asked of it."""


class RejectedError(SourceError):
    """The source does not know a name in the request."""


class UnavailableError(SourceError):
    """Asking again may help, after at least `wait` seconds."""

    def __init__(self, message: str, wait: float = 0.0) -> None:
        super().__init__(message)
        self.wait = wait


class RateLimitError(UnavailableError):
    """Too many requests were made. It passes, but perhaps not soon."""


def address(source: str) -> str:
    return (os.environ.get(f"PAPERDESK_{source}_URL") or ADDRESSES[source]).rstrip("/")


def timeout_seconds() -> float:
    return _seconds("PAPERDESK_TIMEOUT_SECONDS", 30.0)


def first_wait_seconds() -> float:
    return _seconds("PAPERDESK_RETRY_SECONDS", 2.0)


def _seconds(setting: str, default: float) -> float:
    text = os.environ.get(setting)
    seconds = _number(text) if text else default
    if seconds <= 0:
        raise InputError(f"{setting} is {text!r}. Set it to a number of seconds above zero.")
    return seconds


def _number(text: str | None) -> float:
    try:
        number = float(text or 0)
    except ValueError:
        return 0.0
    return number if isfinite(number) else 0.0


def status_error(source: str, response: requests.Response) -> SourceError:
    status, headers = response.status_code, response.headers
    message = f"{source} answered {status} {response.reason}"
    if status == 429:
        until_reset = _number(headers.get("X-RateLimit-Reset")) - time.time()
        return RateLimitError(message, max(_number(headers.get("Retry-After")), until_reset))
    if status >= 500 or status == 408:
        return UnavailableError(message)
    return RejectedError(message) if status in (400, 404, 422) else SourceError(message)


def connection_error(source: str, error: Exception) -> UnavailableError:
    # The error's own text can quote the request's headers, and so a key.
    return UnavailableError(f"{source} gave no usable answer ({type(error).__name__})")


class Retrier:
    """Retries with back-off. Failures in a row wear it out, so that an outage costs minutes, not hours.

    A `patient` one waits out a rate limit. With `once`, nothing is asked twice.
    """

    def __init__(self, patient: bool = False, once: bool = False) -> None:
        self._first_wait, self._patient, self._once = first_wait_seconds(), patient, once
        self._failures: list[UnavailableError] = []

    def __call__(self, request: Callable[[], _T]) -> _T:
        if len(self._failures) >= _FAILURES_BEFORE_GIVING_UP or any(map(self._waits_out, self._failures)):
            raise UnavailableError(f"not asked, after many failures in a row: {self._failures[-1]}")
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            stop=lambda call: call.attempt_number >= self._attempts(_error_of(call)),
            wait=self._wait,
            before_sleep=lambda call: say(f"{_error_of(call)}; trying again in {call.upcoming_sleep:.0f} s."),
            reraise=True,
        )
        try:
            answer = retrying(request)
        except UnavailableError as error:
            self._failures.append(error)
            raise
        self._failures.clear()
        return answer

    def _waits_out(self, error: UnavailableError) -> bool:
        return self._patient and isinstance(error, RateLimitError)

    def _attempts(self, error: UnavailableError) -> int:
        if self._waits_out(error):
            return _PATIENT_ATTEMPTS
        return 1 if self._once or len(self._failures) >= _FAILURES_BEFORE_NO_RETRIES else _ATTEMPTS

    def _wait(self, state: tenacity.RetryCallState) -> float:
        error, backed_off = _error_of(state), self._first_wait * 2.0 ** (state.attempt_number - 1)
        if self._waits_out(error):
            return max(min(backed_off, self._first_wait * _LONGEST_PATIENT_WAIT), min(error.wait, 3600))
        return min(max(backed_off, error.wait), _LONGEST_WAIT)


def _error_of(state: tenacity.RetryCallState) -> UnavailableError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, UnavailableError)
    return error


def download(
    source: str,
    url: str,
    params: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    retrier: Retrier | None = None,
) -> bytes:
    def request() -> bytes:
        try:
            response = requests.get(url, params=params, headers=headers, timeout=timeout_seconds())
        except requests.RequestException as error:
            raise connection_error(source, error) from None
        if not response.ok:
            raise status_error(source, response)
        return response.content

    return (retrier or Retrier())(request)
