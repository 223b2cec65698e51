"""Raw daily bars and corporate actions from Alpaca."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import requests
from alpaca.common.exceptions import APIError
from alpaca.data.historical.stock import StockHistoricalDataClient

from paperdesk.data.vendors import network
from paperdesk.data.vendors.alpaca_client import connect, key_variables
from paperdesk.data.vendors.prices import Reply
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import joined

_FIELDS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_EX_DATE_TO_PROCESSING = timedelta(days=90)  # actions are filed under the day on which they are paid

Records = Mapping[str, Sequence[Mapping[str, Any]]]


class Alpaca:
    batch_size = 100

    def __init__(self, profile: str | None, retrier: network.Retrier) -> None:
        self._client = connect(StockHistoricalDataClient, network.address("ALPACA_DATA"), profile)
        self._profile = profile
        self._retried = retrier

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        query = {"symbols": ",".join(symbols), "start": start.isoformat()}
        # Bars are stamped at New York's midnight. A free plan refuses an end in the last 15 minutes.
        span = {"end": f"{through}T12:00:00Z", "limit": 10_000}
        kind = {"timeframe": "1Day", "adjustment": "raw", "feed": "sip"}
        try:
            bars = self._all_pages("v2", "/stocks/bars", "bars", query | span | kind)
            span = {"end": (through + _EX_DATE_TO_PROCESSING).isoformat(), "limit": 1000}
            actions = self._all_pages("v1", "/corporate-actions", "corporate_actions", query | span)
            prices = _bars(bars)
            paid, events = (
                _since(rows, symbols, start) for rows in (_payouts(actions, prices), _events(actions))
            )
            return Reply(joined("bars", [prices, paid]), joined("events", [events]))
        except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise network.SourceError(f"Alpaca's answer cannot be read ({error!r})") from None

    def _all_pages(self, version: str, path: str, key: str, query: Mapping[str, Any]) -> Records:
        records = defaultdict(list)
        tokens: list[str | None] = [None]
        while True:
            page = self._retried(partial(self._page, version, path, {**query, "page_token": tokens[-1]}))
            for name, rows in (page[key] or {}).items():
                records[name].extend(rows)
            if not (token := page.get("next_page_token")):
                return records
            if token in tokens:
                raise network.SourceError("Alpaca sent the same page twice")
            tokens.append(token)

    def _page(self, version: str, path: str, query: dict[str, Any]) -> Any:
        try:
            return self._client.get(path, query, api_version=version)
        except APIError as error:
            if error.status_code in (401, 403):
                variables = " and ".join(key_variables(self._profile))
                raise network.SourceError(f"Alpaca refused the keys in {variables}") from None
            raise network.status_error("Alpaca", error.response) from None
        except requests.RequestException as error:
            raise network.connection_error("Alpaca", error) from None


def _bars(by_symbol: Records) -> pd.DataFrame:
    frame = pd.DataFrame([bar for bars in by_symbol.values() for bar in bars], columns=["t", *_FIELDS])
    frame["symbol"] = [canonical(symbol) for symbol, bars in by_symbol.items() for _ in bars]
    stamps = pd.to_datetime(frame["t"], utc=True).dt.tz_convert("America/New_York")
    return frame.assign(date=stamps.dt.tz_localize(None).dt.normalize()).rename(columns=_FIELDS)


def _since(rows: Iterator[dict[str, Any]], symbols: Sequence[str], start: date) -> pd.DataFrame:
    """An action is also listed for the buyer or the new company, and for the day when it is paid."""
    return pd.DataFrame(
        row | {"date": pd.Timestamp(row["date"])}
        for row in rows
        if row["symbol"] in symbols and row["date"] >= start.isoformat()
    )


def _stock_dividend(rate: float, closes: pd.Series, day: str) -> float:
    """Alpaca gives either the new shares for each one held (0.05) or the whole ratio (1.05)."""
    if rate < 1:
        return 1 + rate
    before, after = closes[closes.index < day], closes[closes.index >= day]
    fall = before.iloc[-1] / after.iloc[0] if len(before) and len(after) else rate
    return min(rate, 1 + rate, key=lambda ratio: abs(np.log(ratio / fall)))


def _payouts(actions: Records, bars: pd.DataFrame) -> Iterator[dict[str, Any]]:
    def row(action: Mapping[str, Any], **amount: float) -> dict[str, Any]:
        return {"date": action["ex_date"], "symbol": canonical(action["symbol"]), **amount}

    for split in (*actions["forward_splits"], *actions["reverse_splits"]):
        yield row(split, split=split["new_rate"] / split["old_rate"])
    for dividend in actions["stock_dividends"]:
        closes = bars[bars["symbol"] == canonical(dividend["symbol"])].set_index("date")["close"]
        yield row(dividend, split=_stock_dividend(dividend["rate"], closes, dividend["ex_date"]))
    for dividend in actions["cash_dividends"]:
        yield row(dividend, dividend=dividend["rate"])


def _events(actions: Records) -> Iterator[dict[str, Any]]:
    for change in actions["name_changes"]:
        old, new = canonical(change["old_symbol"]), canonical(change["new_symbol"])
        if old != new:
            yield {"date": change["process_date"], "symbol": old, "kind": "rename", "other": new}
    for spinoff in actions["spin_offs"]:
        yield {
            "date": spinoff["ex_date"],
            "symbol": canonical(spinoff["source_symbol"]),
            "kind": "spinoff",
            "other": canonical(spinoff["new_symbol"]),
            "ratio": spinoff["new_rate"] / spinoff["source_rate"],
        }
    for merger in (*actions["cash_mergers"], *actions["stock_mergers"], *actions["stock_and_cash_mergers"]):
        symbol = canonical(merger["acquiree_symbol"])
        takeover = {"date": merger["effective_date"], "symbol": symbol, "kind": "takeover"}
        if "acquirer_rate" not in merger:
            yield takeover | {"value": merger["rate"]}
        elif (buyer := canonical(merger["acquirer_symbol"])) != symbol:  # else a new holding company
            shares = merger["acquirer_rate"] / merger["acquiree_rate"]
            yield takeover | {"value": merger.get("cash_rate"), "other": buyer, "ratio": shares}
