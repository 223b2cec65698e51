"""Each source's answers, in its own format, with the habits that a client must cope with."""

import time
from copy import deepcopy

import numpy as np
import pandas as pd

from tests.standins.world import NEW_YORK, PRICES

KEYS = {"APCA-API-KEY-ID": "stand-in-key", "APCA-API-SECRET-KEY": "stand-in-secret"}


def yahoo(world, ticker, query):
    """Split-adjusted float32 prices, under Yahoo's spelling only."""
    bars = world.shown("yahoo", "" if ticker.endswith((".A", ".B")) else ticker.replace("-", "."))
    if bars.empty:
        error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        return 404, {"chart": {"result": None, "error": error}}
    later = bars["split"].prod() / bars["split"].cumprod()
    if ticker in world.unapplied:
        later[:] = 1
    gains = {
        int((pd.Timestamp(f"{day} 9:30", tz=NEW_YORK)).timestamp()): x
        for day, x in world.gains[ticker].items()
    }
    bars[PRICES] = bars[PRICES].div(later, axis=0).astype("float32")
    bars["dividend"], bars["volume"] = (bars["dividend"] / later).round(6), (bars["volume"] * later).round()
    bars.index = (bars.index + pd.Timedelta("9h30min")).tz_localize(NEW_YORK).as_unit("s").astype("int64")
    bars = bars.loc[int(query["period1"]) : int(query["period2"])] if "period1" in query else bars[-1:]
    paid, splits = bars["dividend"][bars["dividend"] > 0], bars["split"][bars["split"] != 1]
    quote = {
        name: bars[name].astype(object).where(bars[name].notna(), None).tolist()
        for name in [*PRICES, "volume"]
    }
    chart = {
        "meta": {
            "currency": "USD",
            "symbol": ticker,
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": NEW_YORK,
            "validRanges": ["1d", "max"],
        }
        | world.meta[ticker],
        "timestamp": bars.index.tolist(),
        "events": {
            "dividends": {str(t): {"date": t, "amount": cash} for t, cash in paid.items()},
            "capitalGains": {str(t): {"date": t, "amount": cash} for t, cash in gains.items()},
            "splits": {str(t): {"date": t, "numerator": new, "denominator": 1} for t, new in splits.items()},
        },
        "indicators": {"quote": [quote if len(bars) else {}], "adjclose": [{"adjclose": quote["close"]}]},
    }
    return 200, {"chart": {"result": [chart], "error": None}}


def alpaca(world, path, query, headers):
    if any(headers.get(name) != value for name, value in KEYS.items()):
        return 403, {"message": "forbidden."}
    symbols = sorted(query["symbols"].split(","))
    if invalid := [symbol for symbol in symbols if not symbol.replace(".", "").isalnum()]:
        return 400, {"message": f"invalid symbol: {invalid[0]}"}
    if path == "/v1/corporate-actions":
        return 200, _page(world, "corporate_actions", list(_actions(world, symbols, query)), query)
    end = pd.to_datetime(query["end"], utc=True)
    if len(query["end"]) == 10:
        end += pd.Timedelta(days=1)
    if query["feed"] == "sip" and end > world.now - pd.Timedelta(minutes=15):
        return 403, {"message": "subscription does not permit querying recent SIP data"}
    assert (query["timeframe"], query["adjustment"]) == ("1Day", "raw")
    rows = []
    for symbol in symbols:
        bars = world.shown("alpaca", symbol).loc[query["start"][:10] :]
        stamps = bars.index.tz_localize(NEW_YORK).tz_convert("UTC")
        texts = np.datetime_as_string(stamps[stamps <= end].tz_localize(None).to_numpy(), "s")
        for text, values in zip(texts, bars[[*PRICES, "volume"]].to_numpy().tolist(), strict=False):
            rows.append((symbol, {"t": f"{text}Z", **dict(zip("ohlcv", values, strict=True))}))
    return 200, _page(world, "bars", rows, query)


def _actions(world, symbols, query):
    """Filed by the day of payment, and announced ahead."""
    actions = [(group, action) for group, of_group in world.actions.items() for action in of_group]
    for symbol in world.bars.keys() & symbols:
        bars = world.bars[symbol]
        for day, bar in bars[(bars["split"] != 1) | (bars["dividend"] > 0)].iterrows():
            action = {"symbol": symbol, "ex_date": f"{day:%F}", "process_date": f"{day:%F}"}
            if bar["split"] != 1:
                group = "forward_splits" if bar["split"] > 1 else "reverse_splits"
                actions.append((group, action | {"new_rate": bar["split"], "old_rate": 1}))
            if bar["dividend"]:
                paid = f"{day + pd.Timedelta(days=14):%F}"
                actions.append(("cash_dividends", action | {"rate": bar["dividend"], "process_date": paid}))
    for group, action in sorted(actions, key=repr):
        if query["start"] <= action["process_date"] <= query["end"] and set(symbols) & set(action.values()):
            yield group, action


def _page(world, key, rows, query):
    first = int(query.get("page_token", 0))
    stop = first + min(world.page_size, int(query["limit"]))
    grouped = {}
    for name, row in rows[first:stop]:
        grouped.setdefault(name, []).append(row)
    return {key: grouped, "next_page_token": str(stop) if stop < len(rows) else None}


def fred(world, name, query):
    """A day's value appears the next day, and a month's some two weeks after its end."""
    if name not in world.fred:
        return 404, "<html>Error</html>"
    values = world.fred[name]
    delay = pd.Timedelta(days=45 if (values.index.day == 1).all() else 1)
    shown = values.loc[query.get("cosd") : world.today - delay]
    return 200, shown.rename(name).rename_axis("observation_date").to_csv()


def members(world):
    if "members" in world.files:
        return 200, world.files["members"]
    rows = [
        f'{symbol},"{symbol}, Inc.",{sector},{world.added.get(symbol, "")}'
        for symbol, sector in world.members.items()
    ]
    return 200, "\n".join(["Symbol,Security,GICS Sector,Date added", *rows, ""])


def history(world):
    return 200, "\n".join(["ticker,start_date,end_date", *map(",".join, world.history), ""])


def sec(world, name, headers):
    """`world.filings` has each ticker's company facts. Only what is filed by today is shown."""
    world.sec_calls.append((time.monotonic(), headers.get("User-Agent")))
    if "@" not in headers.get("User-Agent", ""):
        return 403, "Undeclared automated tool"
    if name == "tickers":
        pairs = enumerate(world.filings.items())
        return 200, {str(n): {"cik_str": int(facts["cik"]), "ticker": ticker} for n, (ticker, facts) in pairs}
    for document in deepcopy(list(world.filings.values())):
        if name == f"CIK{int(document['cik']):010}.json" and document["facts"]:
            for tag in (tag for tags in document["facts"].values() for tag in tags.values()):
                for facts in tag["units"].values():
                    facts[:] = [fact for fact in facts if fact["filed"] <= f"{world.today:%F}"]
            return 200, document
    return 404, "No such key"
