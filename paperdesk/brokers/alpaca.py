"""Alpaca's paper-trading API, through alpaca-py. Nothing here can reach a live account."""

import os
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import requests
from alpaca.common.enums import Sort
from alpaca.common.exceptions import APIError
from alpaca.trading.client import TradingClient
from alpaca.trading.enums import OrderSide, QueryOrderStatus, TimeInForce
from alpaca.trading.requests import GetCalendarRequest, GetOrdersRequest, MarketOrderRequest

from paperdesk.data.vendors.alpaca_client import connect, key_variables
from paperdesk.data.vendors.network import Retrier, UnavailableError, connection_error, status_error
from paperdesk.errors import InputError, PaperdeskError

PAPER_URL = "https://paper-api.alpaca.markets"
FINAL = ("filled", "canceled", "expired", "rejected", "replaced")
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_NEW_YORK = ZoneInfo("America/New_York")
_ORDERS_A_PAGE, _ACTIVITIES_A_PAGE = 500, 100
# What Alpaca may add to or take from cash by itself. The ledger models these, so they are only explained.
_ROUTINE = "FEE,CFEE,DIV,DIVNRA,DIVFEE,DIVFT,INT,PTC,PTR"

Json = dict[str, Any]


class RefusedError(PaperdeskError):
    """Alpaca understood the request and said no."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"Alpaca refused a request ({status}): {reason}")
        self.status, self.reason = status, reason


class Session(NamedTuple):
    open: datetime
    close: datetime


def address() -> str:
    url = (os.environ.get("PAPERDESK_ALPACA_URL") or PAPER_URL).rstrip("/")
    if url != PAPER_URL and not _LOOPBACK.fullmatch(url):
        raise InputError(
            f"Paperdesk trades paper accounts only. Unset PAPERDESK_ALPACA_URL, or set it to {PAPER_URL} "
            "or a loopback address."
        )
    return url


class Alpaca:
    def __init__(self, profile: str | None) -> None:
        self._client = connect(TradingClient, address(), profile)
        self._profile = profile
        self._retrier = Retrier()

    def account(self) -> Json:
        try:
            account: Json = self._ask(self._client.get_account)
        except RefusedError as error:
            raise InputError(
                f"Alpaca refused the keys in {' and '.join(key_variables(self._profile))} ({error.status}). "
                "Use a paper account's; resetting one replaces them."
            ) from None
        return account

    def now(self) -> datetime:
        return datetime.fromisoformat(self._ask(self._client.get_clock)["timestamp"])

    def session_after(self, day: date) -> Session:
        """By Alpaca's calendar, which knows of a closure before ours does."""
        span = GetCalendarRequest(start=day + timedelta(1), end=day + timedelta(30))
        first = self._ask(lambda: self._client.get_calendar(span))[0]
        times = (datetime.fromisoformat(f"{first['date']} {first[end]}") for end in Session._fields)
        return Session(*(time.replace(tzinfo=_NEW_YORK) for time in times))

    def positions(self) -> dict[str, float]:
        return {
            own["symbol"]: abs(float(own["qty"])) * (-1 if own["side"] == "short" else 1)
            for own in self._ask(self._client.get_all_positions)
        }

    def orders(self, after: datetime | None = None) -> list[Json]:
        """Those submitted after a time; without one, those still open."""
        status = QueryOrderStatus.ALL if after else QueryOrderStatus.OPEN
        found: dict[str, Json] = {}
        while True:
            request = GetOrdersRequest(status=status, limit=_ORDERS_A_PAGE, after=after, direction=Sort.ASC)
            page, known = self._ask(self._client.get_orders, request), len(found)
            found |= {order["id"]: order for order in page}
            if len(page) < _ORDERS_A_PAGE or len(found) == known:
                return list(found.values())
            # `after` is exclusive, and orders can share a time.
            after = datetime.fromisoformat(page[-1]["submitted_at"]) - timedelta(microseconds=1)

    def find(self, client_id: str) -> Json | None:
        return self._retrier(lambda: self._find(client_id))

    def submit(self, client_id: str, symbol: str, quantity: float) -> Json:
        """A market order for the day. Where an answer is lost, the id is looked up before any resend."""
        request = MarketOrderRequest(
            symbol=symbol,
            qty=abs(quantity),
            side=OrderSide.BUY if quantity > 0 else OrderSide.SELL,
            time_in_force=TimeInForce.DAY,
            client_order_id=client_id,
        )
        sent = False

        def attempt() -> Json:
            nonlocal sent
            if sent and (found := self._find(client_id)):
                return found
            sent = True
            order: Json = _answer(self._client.submit_order, request)
            return order

        try:
            return self._retrier(attempt)
        except RefusedError:
            # An earlier copy that arrived late gets this one refused: for its id, or for the shares it holds.
            if found := self.find(client_id):
                return found
            raise

    def cancel(self, order_id: str) -> None:
        """Only a request: the order may still fill."""
        try:
            self._ask(self._client.cancel_order_by_id, order_id)
        except RefusedError as error:
            if error.status not in (404, 422):
                raise

    def why_unshortable(self, symbol: str) -> str | None:
        try:
            asset = self._ask(self._client.get_asset, symbol)
        except RefusedError:
            return "Alpaca does not list it"
        if not (asset["tradable"] and asset["shortable"]):
            return "Alpaca does not allow it to be sold short"
        return "it is hard to borrow at Alpaca" if asset.get("borrow_status") == "hard_to_borrow" else None

    def routine_cash(self, after: date) -> dict[str, float]:
        """Alpaca's own fees and payments since that day, by their ids."""
        query: Json = {"activity_types": _ROUTINE, "after": str(after), "page_size": _ACTIVITIES_A_PAGE}
        found: dict[str, float] = {}
        while True:
            page = self._ask(self._client.get, "/account/activities", query)
            found |= {own["id"]: float(own["net_amount"]) for own in page}
            if len(page) < _ACTIVITIES_A_PAGE:
                return found
            query["page_token"] = page[-1]["id"]

    def _find(self, client_id: str) -> Json | None:
        try:
            order: Json = _answer(self._client.get_order_by_client_id, client_id)
        except RefusedError as error:
            if error.status == 404:
                return None
            raise
        return order

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._retrier(lambda: _answer(method, *arguments))


def _answer(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except requests.RequestException as error:
        raise connection_error("Alpaca", error) from None
    except APIError as error:
        response = error.response
    if isinstance(failure := status_error("Alpaca", response), UnavailableError):
        raise failure
    try:
        reason = str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        if response.status_code != 401:  # a proxy's page says nothing about the order
            raise UnavailableError(f"Alpaca answered {response.status_code}, not in its own format") from None
        reason = "unauthorized"
    raise RefusedError(response.status_code, reason)
