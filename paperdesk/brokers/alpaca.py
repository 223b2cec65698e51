"""Alpaca's paper-trading API, through alpaca-py. Nothing here can reach a live account."""

import os
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from math import ceil, floor
from typing import Any
from zoneinfo import ZoneInfo

import requests
from alpaca.common.enums import Sort
from alpaca.common.exceptions import APIError
from alpaca.trading.client import TradingClient
from alpaca.trading.enums import OrderSide, QueryOrderStatus, TimeInForce
from alpaca.trading.requests import (
    GetCalendarRequest,
    GetOrdersRequest,
    LimitOrderRequest,
    MarketOrderRequest,
)

from paperdesk.brokers.port import (
    BrokerAccount,
    BrokerOrder,
    Capabilities,
    OrderRefusedError,
    OrderRequest,
    OrderStatus,
    OutsideBroker,
    Session,
)
from paperdesk.data.vendors.alpaca_client import connect, key_variables
from paperdesk.data.vendors.network import Retrier, UnavailableError, connection_error, status_error
from paperdesk.errors import InputError, PaperdeskError

PAPER_URL = "https://paper-api.alpaca.markets"
# In any other status, of which Alpaca has a dozen, an order may still fill.
_ENDED: dict[str, OrderStatus] = {
    "filled": "filled",
    "canceled": "cancelled",
    "expired": "expired",
    "rejected": "rejected",
    "replaced": "replaced",
}
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_NEW_YORK = ZoneInfo("America/New_York")
_ORDERS_A_PAGE, _ACTIVITIES_A_PAGE = 500, 100
# What Alpaca may add to or take from cash by itself. The ledger models these, so they are only explained.
_ROUTINE = "FEE,CFEE,DIV,DIVNRA,DIVFEE,DIVFT,INT,PTC,PTR"
_PENDING_FEES = ("pending_reg_taf_fees", "accrued_fees")

Json = dict[str, Any]


class _RefusedError(PaperdeskError):
    """Alpaca understood the request and said no."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"Alpaca refused a request ({status}): {reason}")
        self.status, self.reason = status, reason


def address() -> str:
    url = (os.environ.get("PAPERDESK_ALPACA_URL") or PAPER_URL).rstrip("/")
    if url != PAPER_URL and not _LOOPBACK.fullmatch(url):
        raise InputError(
            f"Paperdesk trades paper accounts only. Unset PAPERDESK_ALPACA_URL, or set it to {PAPER_URL} "
            "or a loopback address."
        )
    return url


class Alpaca(OutsideBroker):
    name = "Alpaca"
    supports = Capabilities(order_types=("market", "limit"), short_markup=0.03)  # it has no fractional shorts

    def __init__(self, profile: str | None = None) -> None:
        super().__init__(profile)
        self._client = connect(TradingClient, address(), profile)
        self._retrier = Retrier()

    def account(self) -> BrokerAccount:
        account = self._account()
        return BrokerAccount(
            account["id"],
            float(account["cash"]),
            is_paper=True,  # see `address`
            buying_power=_buying_power(account),
            pending_fees=sum(abs(float(account.get(field) or 0)) for field in _PENDING_FEES),
        )

    def assumptions(self) -> dict[str, bool]:
        """What trading here relies on, and whether it holds. It only reads."""
        account, asset = self._account(), self._ask(self._client.get_asset, "SPY")
        return {
            "the account is active": account["status"] == "ACTIVE" and not account.get("trading_blocked"),
            "it reports its buying power": _buying_power(account) is not None,
            "it reports its pending fees": any(field in account for field in _PENDING_FEES),
            "an asset says whether it can be shorted": {"tradable", "shortable", "borrow_status"}
            <= set(asset),
        }

    def _account(self) -> Json:
        try:
            return dict(self._ask(self._client.get_account))
        except _RefusedError as error:
            raise InputError(
                f"Alpaca refused the keys in {' and '.join(key_variables(self.profile))} ({error.status}). "
                "Use a paper account's; resetting one replaces them."
            ) from None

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
            held["symbol"]: abs(float(held["qty"])) * (-1 if held["side"] == "short" else 1)
            for held in self._ask(self._client.get_all_positions)
        }

    def open_orders(self) -> list[BrokerOrder]:
        return self._orders(QueryOrderStatus.OPEN, None)

    def orders_since(self, time: datetime) -> list[BrokerOrder]:
        return self._orders(QueryOrderStatus.ALL, time)

    def _orders(self, status: QueryOrderStatus, after: datetime | None) -> list[BrokerOrder]:
        found: dict[str, BrokerOrder] = {}
        while True:
            request = GetOrdersRequest(status=status, limit=_ORDERS_A_PAGE, after=after, direction=Sort.ASC)
            page, known = self._ask(self._client.get_orders, request), len(found)
            found |= {order["id"]: _order(order) for order in page}
            if len(page) < _ORDERS_A_PAGE or len(found) == known:
                return list(found.values())
            # `after` is exclusive, and orders can share a time.
            after = datetime.fromisoformat(page[-1]["submitted_at"]) - timedelta(microseconds=1)

    def find(self, client_id: str) -> BrokerOrder | None:
        return self._retrier(lambda: self._find(client_id))

    def submit(self, request: OrderRequest) -> BrokerOrder:
        """Where an answer is lost, the id is looked up before any resend."""
        terms: Json = {
            "symbol": request.symbol,
            "qty": abs(request.quantity),
            "side": OrderSide.BUY if request.quantity > 0 else OrderSide.SELL,
            "time_in_force": TimeInForce.DAY,
            "client_order_id": request.client_id,
        }
        limited = request.type == "limit"
        order = (
            LimitOrderRequest(**terms, limit_price=_on_tick(request))
            if limited
            else MarketOrderRequest(**terms)
        )
        sent = False

        def attempt() -> BrokerOrder:
            nonlocal sent
            if sent and (found := self._find(request.client_id)):
                return found
            sent = True
            return _order(_answer(self._client.submit_order, order))

        try:
            return self._retrier(attempt)
        except _RefusedError as error:
            if error.status == 401:  # that is about the keys, not the order
                raise
            # An earlier copy that arrived late gets this one refused: for its id, or for the shares it holds.
            if found := self.find(request.client_id):
                return found
            raise OrderRefusedError(error.reason) from None

    def cancel(self, order_id: str) -> None:
        try:
            self._ask(self._client.cancel_order_by_id, order_id)
        except _RefusedError as error:
            if error.status not in (404, 422):
                raise

    def why_unshortable(self, symbol: str) -> str | None:
        try:
            asset = self._ask(self._client.get_asset, symbol)
        except _RefusedError:
            return "Alpaca does not list it"
        if not (asset["tradable"] and asset["shortable"]):
            return "Alpaca does not allow it to be sold short"
        return "it is hard to borrow at Alpaca" if asset.get("borrow_status") == "hard_to_borrow" else None

    def cash_postings(self, after: date) -> dict[str, float]:
        query: Json = {"activity_types": _ROUTINE, "after": str(after), "page_size": _ACTIVITIES_A_PAGE}
        found: dict[str, float] = {}
        while True:
            page = self._ask(self._client.get, "/account/activities", query)
            found |= {posting["id"]: float(posting["net_amount"]) for posting in page}
            if len(page) < _ACTIVITIES_A_PAGE:
                return found
            query["page_token"] = page[-1]["id"]

    def _find(self, client_id: str) -> BrokerOrder | None:
        try:
            return _order(_answer(self._client.get_order_by_client_id, client_id))
        except _RefusedError as error:
            if error.status == 404:
                return None
            raise

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._retrier(lambda: _answer(method, *arguments))


def _on_tick(request: OrderRequest) -> float:
    """Whole cents, or hundredths of one below $1, and never a worse price than was asked for."""
    assert request.limit_price
    ticks = 100 if request.limit_price >= 1 else 10_000
    exact = round(request.limit_price * ticks, 6)
    return (floor(exact) if request.quantity > 0 else ceil(exact)) / ticks


def _buying_power(account: Json) -> float | None:
    """The overnight limit is the lower, where there are two."""
    limits = (account.get(field) for field in ("buying_power", "regt_buying_power"))
    return min((float(limit) for limit in limits if limit is not None), default=None)


def _order(order: Json) -> BrokerOrder:
    """One that was placed in Alpaca's app for a sum of money has no quantity."""
    sign = 1 if order["side"] == "buy" else -1
    quantity, filled = (sign * float(order[size] or 0) + 0.0 for size in ("qty", "filled_qty"))
    status, price = _ENDED.get(order["status"], "open"), float(order["filled_avg_price"]) if filled else None
    return BrokerOrder(
        order["id"], order["client_order_id"], order["symbol"], quantity, status, filled, price
    )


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
    raise _RefusedError(response.status_code, reason)
