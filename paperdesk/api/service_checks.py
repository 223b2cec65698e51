"""What Paperdesk assumes about each outside service, tried with the smallest read-only calls that tell."""

import json
import os
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import partial

import pandas as pd

from paperdesk.data.pull.job import finished_session
from paperdesk.data.pull.prices import vendor_of
from paperdesk.data.pull.recipe import Recipe
from paperdesk.data.vendors import published
from paperdesk.data.vendors.alpaca_client import key_variables
from paperdesk.data.vendors.network import Retrier
from paperdesk.data.vendors.prices import fetch
from paperdesk.data.vendors.sec import Edgar
from paperdesk.errors import PaperdeskError

_RECENT = timedelta(days=120)  # SPY pays a dividend every quarter
_CLOCK_SLACK = 60  # seconds
_MEMBERS = range(490, 516)

Clock = Callable[[], datetime]


def service_checks(recipes: Sequence[Recipe], clock: Clock) -> dict[str, Callable[[], str]]:
    """For the data sets' sources, or else a first pull's, and for any keys that are set."""
    recipes = recipes or [Recipe(universe="sp500", members=True, series=["fred:DTB3"])]
    key_id = key_variables()[0]
    profiles = [name[len(key_id) + 1 :].lower() for name in sorted(os.environ) if name.startswith(key_id)]
    vendors = {(r.source, r.profile if r.source == "alpaca" else None): None for r in recipes if r.has_prices}
    checks: dict[str, Callable[[], str]] = {
        f"{source} prices {profile or ''}".strip(): partial(
            _prices, Recipe(source=source, profile=profile), clock
        )
        for source, profile in vendors
    }
    if any(recipe.universe for recipe in recipes):
        checks |= {"sp500 members": _members, "sp500 history": _history}
    publishers = {name.partition(":")[0]: name for recipe in recipes for name in recipe.series}
    checks |= {name: partial(_series, name, clock) for name in publishers.values()}
    if any(recipe.fundamentals for recipe in recipes) or os.environ.get("PAPERDESK_SEC_CONTACT"):
        checks["sec"] = _sec
    return checks | {
        f"alpaca trading {name}".strip(): partial(_trading, name or None, clock) for name in profiles
    }


def _verdict(assumptions: dict[str, bool]) -> str:
    if failed := [assumption for assumption, holds in assumptions.items() if not holds]:
        raise PaperdeskError(f"Paperdesk assumes that {', and that '.join(failed)}. That does not hold.")
    return f"As assumed, {'; '.join(assumptions)}."


def _prices(recipe: Recipe, clock: Clock) -> str:
    through = finished_session("XNYS", clock())
    reply = fetch(
        vendor_of(recipe, "America/New_York", Retrier(once=True)), {"SPY": through - _RECENT}, through
    )
    if reply.failed:
        raise PaperdeskError(f"SPY could not be pulled: {reply.failed['SPY']}.")
    bars = reply.bars
    return _verdict(
        {
            f"SPY has a bar for {through}": bars["date"].max() == pd.Timestamp(through),
            "no bar falls on a weekend": (bars["date"].dt.day_of_week < 5).all(),
            "closes lie between lows and highs": bars["close"]
            .between(bars["low"] - 0.02, bars["high"] + 0.02)
            .all(),
            "dividends come as cash a share": (bars["dividend"] / bars["close"]).between(5e-4, 0.02).any(),
            "prices are in dollars": all(listing.currency == "USD" for listing in reply.listings.values()),
        }
    )


def _members() -> str:
    members = published.sp500_members()
    return _verdict(
        {
            "the list has about 500 members": len(members) in _MEMBERS,
            "they have sectors": members["sector"].notna().mean() > 0.9,
            "they have a Date added": members["added"].notna().mean() > 0.9,
        }
    )


def _history() -> str:
    ended = published.sp500_history()["end"].notna()
    return _verdict(
        {"about 500 spells are open": (~ended).sum() in _MEMBERS, "others have ended": ended.any()}
    )


def _series(name: str, clock: Clock) -> str:
    today: date = clock().date()
    rows = published.macro_series(name, today - timedelta(days=800))
    is_recent = rows["date"].max() > pd.Timestamp(today - timedelta(days=800))
    return _verdict({"it has values from the last two years or so": is_recent})


def _sec() -> str:
    companies = json.loads(Edgar().tickers()).values()
    return _verdict({"tickers come with a CIK": all({"ticker", "cik_str"} <= set(row) for row in companies)})


def _trading(profile: str | None, clock: Clock) -> str:
    from paperdesk.brokers.alpaca import Alpaca

    broker = Alpaca(profile)
    assumptions = broker.assumptions()
    before, theirs, after = clock(), broker.now(), clock()
    apart = max((before - theirs).total_seconds(), (theirs - after).total_seconds())
    return _verdict(
        assumptions | {"this machine's clock is within a minute of Alpaca's": apart <= _CLOCK_SLACK}
    )
