"""A stand-in for Alpaca's paper-trading API on the loopback address, driven by a world and its clock.

It keeps Alpaca's awkward habits: no flips, no opposing orders, client ids that are unique only among active
orders, exits that free buying power only once filled, no dividends or splits, and lists that need paging.
"""

import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import uuid4

import pandas as pd

from tests.standins.answers import KEYS
from tests.standins.world import NEW_YORK

ACTIVE = ("accepted", "new", "partially_filled")


@dataclass
class Account:
    """All that the server remembers, so that a test can copy it."""

    cash: float = 100_000.0
    id: str = field(default_factory=lambda: str(uuid4()))
    positions: dict = field(default_factory=dict)
    orders: list = field(default_factory=list)
    activities: list = field(default_factory=list)
    pending_fees: float = 0.0


class Trading:
    """`partial[symbol]` is the share of an order that fills. `refusing` and `unshortable` hold symbols."""

    def __init__(self, world):
        self.world, self.account, self.lock = world, Account(), Lock()
        self.partial, self.refusing, self.unshortable = {}, set(), set()
        self.faults, self.requests, self.keys = [], [], dict(KEYS)
        self.released, calendar = Event(), world.calendar
        self._hours = {
            day: (calendar.session_open(day).to_pydatetime(), calendar.session_close(day).to_pydatetime())
            for day in world.days
        }

    def fail(self, request, *answers):
        """Spoil the next requests that start so, as in "POST /v2/orders".

        An answer is a status, "html", "hang" or "drop"; with "late " before it, the request has taken effect.
        """
        self.faults += [(request, answer) for answer in answers]

    def charge(self, kind, amount):
        self.account.cash += amount
        entry = {"activity_type": kind, "date": f"{self.world.today:%F}", "net_amount": str(amount)}
        self.account.activities.append({"id": f"{self.world.today:%Y%m%d}::{uuid4()}", **entry})

    def accrue(self, fee):
        """Post the last fee, which has already left the cash, and take a new one that is not posted yet."""
        self.account.cash += self.account.pending_fees - fee
        self.charge("FEE", -self.account.pending_fees)
        self.account.pending_fees = fee

    def trade_in_the_app(self, symbol, quantity):
        side = "buy" if quantity > 0 else "sell"
        with self.lock:
            self._advance()
            return self._place({"symbol": symbol, "qty": abs(quantity), "side": side, "time_in_force": "day"})

    def answer(self, method, path, query, body, headers):
        """The status and the body; no status where the connection drops."""
        with self.lock:
            self.requests.append(f"{method} {path}")
            fault = next((fault for fault in self.faults if self.requests[-1].startswith(fault[0])), None)
            if fault:
                self.faults.remove(fault)
            if not fault or str(fault[1]).startswith("late "):
                self._advance()
                authorised = all(headers.get(name) == value for name, value in self.keys.items())
                status, reply = (
                    self._route(method, path, query, body) if authorised else _no(401, "unauthorized.")
                )
                if not fault:
                    return status, "" if reply is None else json.dumps(reply)
        answer = str(fault[1]).removeprefix("late ")
        if answer == "hang":
            self.released.wait(60)
            return None, ""
        if answer == "html":
            return 403, "<html><body><h1>403 Forbidden</h1>nginx</body></html>"
        return (None, "") if answer == "drop" else (int(answer), json.dumps({"message": "try again"}))

    def _route(self, method, path, query, body):
        account, last = self.account, unquote(path.rpartition("/")[2])
        if method == "POST":
            return self._place(body)
        if method == "DELETE":
            order = next(order for order in account.orders if order["id"] == last)
            if order["status"] not in ACTIVE:
                return _no(422, "order is not cancelable")
            order["status"] = "canceled"
            return 204, None
        if path.startswith("/v2/assets/"):
            borrow = "hard_to_borrow" if last in self.unshortable else "easy_to_borrow"
            return 200, {"symbol": last, "tradable": True, "shortable": True, "borrow_status": borrow}
        if last == "orders:by_client_order_id":
            found = [
                order for order in account.orders if order["client_order_id"] == query["client_order_id"]
            ]
            return (200, found[-1]) if found else _no(404, "order not found")
        return 200, getattr(self, f"_get_{last}")(query)

    def _get_account(self, _):
        active = [order for order in self.account.orders if order["status"] in ACTIVE]
        return {
            "id": self.account.id,
            "status": "ACTIVE",
            "cash": f"{self.account.cash:.2f}",
            "buying_power": f"{max(self._buying_power(active), 0):.2f}",
            "pending_reg_taf_fees": f"{self.account.pending_fees:.2f}",
        }

    def _get_clock(self, _):
        return {
            "timestamp": pd.Timestamp(self.world.now).tz_convert(NEW_YORK).isoformat(timespec="nanoseconds")
        }

    def _get_calendar(self, query):
        days = self.world.bars["SPY"].loc[query["start"] : query["end"]].index
        times = [[f"{pd.Timestamp(t).tz_convert(NEW_YORK):%R}" for t in self._hours[day]] for day in days]
        return [
            {"date": f"{day:%F}", "open": hours[0], "close": hours[1]}
            for day, hours in zip(days, times, strict=True)
        ]

    def _get_positions(self, _):
        held = self.account.positions.items()
        return [{"symbol": s, "qty": f"{n:g}", "side": "long" if n > 0 else "short"} for s, n in held if n]

    def _get_orders(self, query):
        orders = [
            order
            for order in self.account.orders
            if query.get("status") == "all" or order["status"] in ACTIVE
        ]
        if "after" in query:
            after = datetime.fromisoformat(query["after"])
            orders = [order for order in orders if datetime.fromisoformat(order["submitted_at"]) > after]
        return orders[:: 1 if query.get("direction") == "asc" else -1][
            : min(int(query.get("limit", 50)), 500)
        ]

    def _get_activities(self, query):
        kinds = query["activity_types"].split(",")
        found = [
            a
            for a in self.account.activities[::-1]
            if a["activity_type"] in kinds and a["date"] > query["after"]
        ]
        first = (
            [posting["id"] for posting in found].index(query["page_token"]) + 1
            if "page_token" in query
            else 0
        )
        return found[first : first + min(int(query["page_size"]), 100)]

    def _place(self, body):
        account, symbol, size = self.account, body["symbol"], float(body["qty"])
        sign, held = 1 if body["side"] == "buy" else -1, account.positions.get(symbol, 0)
        active = [order for order in account.orders if order["status"] in ACTIVE]
        client_id = body.get("client_order_id", str(uuid4()))
        assert body["time_in_force"] == "day"
        if any(order["client_order_id"] == client_id for order in active):
            return _no(422, "client_order_id must be unique")
        if any(order["symbol"] == symbol and order["side"] != body["side"] for order in active):
            return _no(403, "potential wash trade detected")
        if held * sign < 0 and size + sum(
            float(order["qty"]) for order in active if order["symbol"] == symbol
        ) > abs(held):
            return _no(403, "insufficient qty available for order")
        if (limit := float(body.get("limit_price") or 0)) != round(limit, 2 if limit >= 1 else 4):
            return _no(422, "sub-penny increment does not fulfill minimum pricing criteria")
        if symbol in self.refusing or (symbol in self.unshortable and sign < 0 and held <= 0):
            return _no(422, f"asset {symbol} is not tradable")
        if held * sign >= 0 and self._power_used(body) > self._buying_power(active):
            return _no(403, "insufficient buying power")
        now = self.world.now
        day = next(
            day for day in self.world.bars["SPY"].loc[self.world.today :].index if self._hours[day][1] > now
        )
        submitted = now + timedelta(microseconds=len(account.orders) // 2)  # some share a time
        order = {"id": str(uuid4()), "client_order_id": client_id, "symbol": symbol, "qty": f"{size:g}"}
        order |= {"side": body["side"], "status": "accepted", "filled_qty": "0", "filled_avg_price": None}
        order |= {"submitted_at": submitted.isoformat(), "session": f"{day:%F}"}
        order["limit_price"] = body.get("limit_price")
        account.orders.append(order)
        return 200, dict(order)

    def _price(self, symbol):
        return float(self.world.bars[symbol]["open"].asof(self.world.today))

    def _power_used(self, order):
        return float(order["qty"]) * self._price(order["symbol"]) * (1.03 if order["side"] == "sell" else 1)

    def _buying_power(self, active):
        held = self.account.positions
        values = [shares * self._price(symbol) for symbol, shares in held.items() if shares]
        entries = [
            order
            for order in active
            if held.get(order["symbol"], 0) * (1 if order["side"] == "buy" else -1) >= 0
        ]
        promised = sum(map(self._power_used, entries))
        return 2 * (self.account.cash + sum(values)) - sum(map(abs, values)) - promised

    def _advance(self):
        """Orders fill at their session's opening price, and what is left expires at its close.

        A limit that the open is outside rests, and has filled by the close if the price went through it.
        """
        now = self.world.now
        for order in (order for order in self.account.orders if order["status"] in ACTIVE):
            day, bars = pd.Timestamp(order["session"]), self.world.bars[order["symbol"]]
            opens, closes = self._hours[day]
            sign, limit = 1 if order["side"] == "buy" else -1, float(order.get("limit_price") or "nan")
            if now >= opens and order["status"] == "accepted":
                order["status"] = "new"
                if day in bars.index and not (bars.loc[day, "open"] - limit) * sign > 0:
                    self._fill(order, sign, float(bars.loc[day, "open"]))
            if now >= closes and order["status"] == "new" and day in bars.index:
                best = bars.loc[day, "low" if sign > 0 else "high"]
                if (best - limit) * sign < 0:
                    self._fill(order, sign, limit)
            if now >= closes and order["status"] in ACTIVE:
                order["status"] = "expired"

    def _fill(self, order, sign, price):
        account, symbol = self.account, order["symbol"]
        if size := int(float(order["qty"]) * self.partial.get(symbol, 1)):
            account.positions[symbol] = account.positions.get(symbol, 0) + sign * size
            account.cash -= sign * size * price
            order |= {"filled_qty": str(size), "filled_avg_price": str(price)}
            order["status"] = "filled" if size == float(order["qty"]) else "partially_filled"


def _no(status, message):
    return status, {"message": message}


@contextmanager
def serving_trades(world, monkeypatch):
    trading = Trading(world)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            with suppress(ConnectionError):  # clients are killed
                super().handle()

        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            if len(sent := self.rfile.read(size)) < size:
                raise ConnectionError
            query, body = dict(parse_qsl(url.query)), json.loads(sent or "null")
            status, text = trading.answer(self.command, url.path, query, body, self.headers)
            if status is None:
                raise ConnectionError
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.block_on_close = False
        monkeypatch.setenv("PAPERDESK_ALPACA_URL", f"http://127.0.0.1:{server.server_port}")
        for header, value in KEYS.items():
            monkeypatch.setenv(header.replace("-", "_"), value)
        monkeypatch.setenv("PAPERDESK_RETRY_SECONDS", "0.001")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("paperdesk.scheduler.outside.order_manager.POLL_SECONDS", 0)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield trading
        finally:
            trading.released.set()
            server.shutdown()
