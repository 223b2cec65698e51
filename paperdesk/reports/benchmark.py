"""Benchmarks and Fama-French factors from an account's data set, on the account's own dates."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.data.dataset import Version
from paperdesk.data.macro_series import FRENCH_FACTORS
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import Frames
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import factor_loadings

DEFAULT_SYMBOL = "SPY"
MARKET = "market"  # Fama and French's
EQUAL_WEIGHT = "equal-weight"  # the universe, reset at each close, without costs
_LONGEST_GAP = {"daily": pd.Timedelta(days=10), "monthly": pd.Timedelta(days=35)}


def benchmark_returns(data: Version, performance: Performance, name: str | None = None) -> pd.Series | None:
    """Total returns, named for the benchmark; NaN where it has no data.

    The default is SPY, else Fama and French's market, else none: both are quick to read.
    """
    if name is None:
        defaults = (_growth(data, default) for default in (DEFAULT_SYMBOL, MARKET))
        aligned = (on_dates(growth, performance, data) for growth in defaults if growth is not None)
        return next((returns for returns in aligned if shares_days(returns)), None)
    if (growth := _growth(data, name)) is None:
        missing = f"{data.about.frequency} Fama-French factors" if name == MARKET else f"prices for {name!r}"
        raise InputError(
            f"Data set {data.name!r} has no {missing}. Name one of its symbols, or {EQUAL_WEIGHT}, as the "
            "benchmark, or add the data with `paperdesk data import`."
        )
    returns, dates = on_dates(growth, performance, data), performance.days.index
    if len(dates) and not shares_days(returns):
        raise InputError(
            f"The benchmark {growth.name} has no return from {dates[0]:%F} to {dates[-1]:%F}: its data "
            f"runs from {growth.index[0]:%F} to {growth.index[-1]:%F}. Name another, or import those days."
        )
    return returns


def shares_days(returns: pd.Series) -> bool:
    """An account's first day does not count, since every benchmark's return is 0 on it."""
    return bool(returns.iloc[int(len(returns) > 1) :].notna().any())


def factor_sample(data: Version, performance: Performance) -> tuple[pd.Series, pd.DataFrame, int] | None:
    """Excess returns, the factors on the same index, and its periods a year; None without factors.

    Daily returns are compounded to months where the data set has only monthly factors.
    """
    daily = _factors(data, "_daily") if data.about.frequency == "daily" else pd.DataFrame()
    dates = performance.days.index
    if len(daily.index.intersection(dates)) and performance.periods_a_year == 252:
        return performance.excess_returns, daily.drop(columns="rf", errors="ignore").reindex(dates), 252
    monthly = _factors(data, "").drop(columns="rf", errors="ignore")
    if monthly.empty or dates.empty:
        return None
    excess = performance.monthly_excess_returns
    if data.about.frequency == "daily":  # the first and last month may be cut short
        excess = excess.iloc[1 : len(excess) - (dates[-1].days_in_month - dates[-1].day > 3)]
    return excess, monthly.to_period("M").reindex(excess.index), 12


def loadings_with_errors(data: Version, performance: Performance) -> pd.DataFrame:
    if (sample := factor_sample(data, performance)) is None:
        raise InputError(
            f"Data set {data.name!r} has no Fama-French factors. "
            "Add them with `paperdesk data import --macro FILE`."
        )
    return factor_loadings(*sample).reset_index()


def on_dates(growth: pd.Series, performance: Performance, data: Version) -> pd.Series:
    dates = performance.days.index
    if dates.empty:
        return pd.Series(np.nan, dates, name=growth.name)
    # An account can hold nothing before its first close, so the benchmark starts there too.
    closes = dates.insert(0, performance.day_before or dates[0])
    if data.about.frequency == "monthly":  # sources differ in the day that they give a month
        closes += pd.offsets.MonthEnd(0)
        growth = growth.set_axis(growth.index + pd.offsets.MonthEnd(0))
        growth = growth[~growth.index.duplicated(keep="last")]
    level = growth.reindex(closes, method="ffill", tolerance=_LONGEST_GAP[data.about.frequency])
    level = level.where(closes <= growth.index[-1]).to_numpy()
    return pd.Series(level[1:] / level[:-1] - 1, dates, name=growth.name)


def equal_weight_growth(market: Market) -> pd.Series:
    returns = market.panel("returns")[1:]
    held = market.members[:-1] & ~np.isnan(returns)
    means = returns.sum(axis=1, where=held) / np.maximum(held.sum(axis=1), 1)
    return pd.Series(np.append(1, 1 + means).cumprod(), pd.DatetimeIndex(market.dates), name=EQUAL_WEIGHT)


def _growth(data: Version, name: str) -> pd.Series | None:
    if name == MARKET:
        factors = _factors(data, "_daily" if data.about.frequency == "daily" else "")
        if not {"mkt_rf", "rf"} <= set(factors):
            return None
        return (1 + factors["mkt_rf"] + factors["rf"]).dropna().cumprod().rename(name)
    if name == EQUAL_WEIGHT:
        return equal_weight_growth(Market(data))
    symbol = canonical(name)
    if (market := _market_of(data, symbol)) is None:
        return None
    columns = np.flatnonzero((market.tickers(-1) == symbol) | (market.securities == symbol))
    if not len(columns):
        return None
    growth = pd.Series(market.panel("growth")[:, columns[-1]], pd.DatetimeIndex(market.dates), name=symbol)
    return growth[~np.isnan(market.close[:, columns[-1]])]


def _factors(data: Version, suffix: str) -> pd.DataFrame:
    """By the end of each period, as last revised. They judge the past, so release dates do not matter."""
    names = {name + suffix: name for name in (*FRENCH_FACTORS, "rf")}
    macro = data.read("macro")
    rows = macro.filter(pc.is_in(macro["series"], pa.array(list(names)))).to_pandas(date_as_object=False)
    if not rows["series"].ne("rf" + suffix).any():
        return pd.DataFrame()
    rows = rows.sort_values("known", kind="stable").drop_duplicates(["series", "date"], keep="last")
    wide = rows.pivot(index="date", columns="series", values="value")
    return wide[[name for name in names if name in wide]].rename(columns=names)


def _market_of(data: Version, symbol: str) -> Market | None:
    """The data set cut down to one ticker, so that `pnl` need not load every other."""
    events = data.read("events")
    # Renames, spin-offs and takeovers tie one ticker's return to another's prices.
    ties = [set(tie.values()) for tie in events.select(["symbol", "other"]).drop_null().to_pylist()]
    tickers = {symbol}
    while more := {ticker for tie in ties if tie & tickers for ticker in tie} - tickers:
        tickers |= more
    events = events.filter(pc.is_in(events["symbol"], pa.array(list(tickers))))
    prices = ["close", "dividend", "split"] if data.about.basis == "raw" else ["adj_close"]
    if not (parts := data.bars_of(tickers, ["date", "symbol", *prices])):
        return None
    bars = pa.concat_tables(parts).to_pandas(date_as_object=False).astype({"symbol": str})
    return Market(Frames({"bars": bars, "events": events.to_pandas(date_as_object=False)}, data.about))
