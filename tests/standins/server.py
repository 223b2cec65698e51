"""Serves a world on the loopback address, and points every source's setting at it."""

import json
import os
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qsl, unquote, urlsplit

import requests

from tests.standins import answers

_SETTINGS = {
    "YAHOO": "",
    "ALPACA_DATA": "",
    "FRED": "/fred",
    "FRENCH": "/files",
    "WELCH_GOYAL": "/files/welch-goyal.csv",
    "SP500_MEMBERS": "/members",
    "SP500_HISTORY": "/history",
    "SEC_FACTS": "/sec",
    "SEC_TICKERS": "/sec/tickers",
}


def answer(world, path, query, headers):
    """The status and the bytes; no status where the source hangs."""
    last = unquote(path.rpartition("/")[2])
    if path.startswith("/v8/finance/chart/"):
        source, name, reply = "yahoo", last.replace("-", "."), lambda: answers.yahoo(world, last, query)
    elif path in ("/v2/stocks/bars", "/v1/corporate-actions"):
        source, name, reply = "alpaca", query["symbols"], lambda: answers.alpaca(world, path, query, headers)
    elif path == "/fred":
        source, name, reply = "fred", query["id"], lambda: answers.fred(world, name, query)
    elif path in ("/members", "/history"):
        source, name, reply = last, "", lambda: getattr(answers, last)(world)
    elif path.startswith("/files/") and last in world.files:
        source, name, reply = "files", last, lambda: (200, world.files[last])
    elif path.startswith("/sec/"):
        source, name, reply = "sec", last, lambda: answers.sec(world, last, headers)
    elif path == "/v1/test/getcrumb":
        return 200, b"crumb"
    else:
        return 404, b"{}"
    world.requests.append((source, name, query))
    if source == "yahoo" and world.is_limited():
        return 429, b"Too Many Requests"
    fault = world.fault(source, name.split(","))
    if fault == "hang":
        return None, b""
    if fault == "garbage":
        return 200, b"<html><body>Please enable cookies</body></html>"
    if source == "yahoo" and fault in (500, 502):
        error = {"code": "Internal Server Error", "description": "Please try again"}
        return fault, json.dumps({"chart": {"result": None, "error": error}}).encode()
    if fault:
        return fault, b"Something went wrong"
    if source not in ("yahoo", "alpaca") and world.fault(source, [name], only_empty=True):
        return 200, b""
    status, body = reply()
    text = json.dumps(body) if isinstance(body, dict) else body
    return status, text.encode() if isinstance(text, str) else text


@contextmanager
def serving(world, monkeypatch, folder, yahoo_seam=True):
    """yfinance's requests go straight to the world; without `yahoo_seam`, through its own HTTP code.

    A subprocess inherits the settings, and so reaches every source through the server.
    """
    done = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body = answer(world, url.path, dict(parse_qsl(url.query)), self.headers)
            if status is None:
                done.wait(60)
                return
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for source, path in _SETTINGS.items():
            monkeypatch.setenv(f"PAPERDESK_{source}_URL", f"http://127.0.0.1:{server.server_port}{path}")
        if "PAPERDESK_ALPACA_URL" not in os.environ:  # the keys below must never go to the real address
            monkeypatch.setenv("PAPERDESK_ALPACA_URL", f"http://127.0.0.1:{server.server_port}")
        for header, value in answers.KEYS.items():
            monkeypatch.setenv(header.replace("-", "_"), value)
        monkeypatch.setenv("PAPERDESK_RETRY_SECONDS", "0.001")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        _prepare_yfinance(world if yahoo_seam else None, monkeypatch, folder)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield world
        finally:
            done.set()
            server.shutdown()


def _prepare_yfinance(world, monkeypatch, folder):
    import yfinance
    from yfinance.data import YfData
    from yfinance.exceptions import YFRateLimitError

    def get(_, url, params=None, timeout=None):
        response = requests.Response()
        response.status_code, response._content = answer(world, urlsplit(url).path, params or {}, {})
        if response.status_code is None:
            raise requests.Timeout
        if response.status_code == 429:
            raise YFRateLimitError
        return response

    yfinance.set_tz_cache_location(str(folder / "yfinance"))
    YfData.cache_get.cache_clear()
    if world:
        monkeypatch.setattr(YfData, "get", get)
