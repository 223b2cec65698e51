"""An account through the risk model: what a day's book risks, and which factors made its PnL."""

from collections import defaultdict
from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from paperdesk.accounting.costs import mean_dollar_volume
from paperdesk.arrays import Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.reports.data_cache import require_data
from paperdesk.reports.performance import COSTS, FLOWS, Performance
from paperdesk.reports.settings import settings_on
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.attribution import held_values, traded_values
from paperdesk.strategies.risk import MARKET, SECTOR, RiskModel, risk_model
from paperdesk.workspace import Workspace

SPECIFIC, UNMODELLED = "(specific)", "(no risk model)"
_USUAL_PARTICIPATION = 0.1  # of a day's volume, for an account without a cap
_DAYS_A_MONTH = 21


class Risk(NamedTuple):
    """A day's book. Volatilities are annual, and `risk_share` is the share of the book's variance."""

    summary: pd.Series
    factors: pd.DataFrame  # a row a factor, then one for specific risk
    holdings: pd.DataFrame  # the largest contributor first


def account_risk(rows: AccountRows, workspace: Workspace) -> Risk:
    """At the last close of the range."""
    name, market, day = rows.account.name, _market(rows, workspace), rows.last_day()
    if day is None:
        first = f"starts on {rows.account.start}" if rows.account.last_day else "has had no trading day yet"
        raise InputError(f"{name!r} {first}, so it holds nothing then. Choose a later day.")
    held, equity = rows.on(day).positions(), float(rows.on(day).days()["equity"].iloc[0])
    if equity <= 0:
        raise InputError(f"{name!r} has no equity left on {day}. Give an earlier --date.")
    view = MarketView(market, max(market.row(pd.Timestamp(day).date()), 0), trusted=True)
    if (model := risk_model(view)) is None:
        raise InputError(
            f"On {day} the data set has too little history, or no members, for a risk model. "
            "Give another --date, or import earlier prices."
        )
    columns = _columns(market, held["security"])
    if len(lost := held["symbol"][(columns < 0) | (columns >= view.width)]):
        raise InputError(f"Data set {rows.account.data!r} no longer has {lost.iloc[0]}. Import it again.")
    weights = np.bincount(columns, held["weight"].to_numpy(float), view.width).astype(float)
    parts = weights * model.covariances(weights)
    variance, specific = parts.sum(), float(weights**2 @ model.specific)
    participation = settings_on(rows, day)["max_volume"] or _USUAL_PARTICIPATION
    daily = mean_dollar_volume(view, view.bars_a_month)[columns]
    daily /= _DAYS_A_MONTH if view.frequency == "monthly" else 1
    holdings = held[["symbol", "value", "weight"]].assign(
        volatility=np.sqrt(model.variances[columns] * model.bars_a_year),
        beta=model.betas[columns],
        risk_share=parts[columns] / (variance or nan),
        days_to_liquidate=held["value"].abs() / np.where(daily > 0, participation * daily, nan),
    )
    summary = {
        "account": name,
        "date": view.date,
        "equity": equity,
        "holdings": len(held),
        "gross_exposure": abs(weights).sum(),
        "net_exposure": weights.sum(),
        "beta": model.betas @ weights,
        "predicted_volatility": model.volatility(weights),
        "factor_volatility": np.sqrt(max(variance - specific, 0) * model.bars_a_year),
        "specific_volatility": np.sqrt(specific * model.bars_a_year),
        "participation": participation,
        # Unknown, if any holding has had no volume.
        "days_to_liquidate": holdings["days_to_liquidate"].max(skipna=False) if len(held) else 0.0,
    }
    return Risk(
        pd.Series(summary, dtype=object, name=name),
        _factor_risks(model, weights),
        holdings.sort_values("risk_share", ascending=False, kind="stable", ignore_index=True),
    )


def _factor_risks(model: RiskModel, weights: Floats) -> pd.DataFrame:
    exposures = weights @ model.exposures
    parts = np.append(exposures * (model.covariance @ exposures), weights**2 @ model.specific)
    return pd.DataFrame(
        {
            "factor": [*model.factors, SPECIFIC],
            "exposure": np.append(exposures, nan),
            "volatility": np.append(np.sqrt(model.covariance.diagonal() * model.bars_a_year), nan),
            "risk_share": parts / (parts.sum() or nan),
        }
    )


def factor_pnl(accounts: Sequence[AccountRows], workspace: Workspace) -> pd.DataFrame:
    """A row a factor, then what they leave of the holdings' PnL, the costs, and interest."""
    earned: defaultdict[str, float] = defaultdict(float)
    for rows in accounts:
        _add_factor_pnl(rows, _market(rows, workspace), earned)
    totals, unmodelled = Performance.of(*accounts).days.sum(), earned.pop(UNMODELLED, 0.0)
    kinds = {name: "sector" if name.startswith(SECTOR) else "style" for name in earned} | {MARKET: MARKET}
    names = sorted(earned, key=lambda name: (kinds[name], -earned[name]))
    lines = [{"factor": name, "kind": kinds[name], "price_pnl": earned[name]} for name in names]
    lines += [{"factor": UNMODELLED, "kind": "specific", "price_pnl": unmodelled}] * bool(unmodelled)
    left = totals["price_pnl"] - sum(earned.values()) - unmodelled
    lines += [
        {"factor": SPECIFIC, "kind": "specific", "price_pnl": left, "dividends": totals["dividends"]},
        {"factor": "(costs)", "kind": "costs", **totals[[*COSTS, "traded"]]},
        {"factor": "(interest)", "kind": "interest", "interest": totals["interest"]},
    ]
    amounts = [name for name in FLOWS if name != "fills"]
    table = pd.DataFrame(lines, columns=["factor", "kind", *amounts]).fillna(0.0)
    gross = table["price_pnl"] + table["dividends"] + table["interest"]
    return table.assign(pnl=gross - table[COSTS].sum(axis=1))


def _add_factor_pnl(rows: AccountRows, market: Market, earned: defaultdict[str, float]) -> None:
    """The last close's book earns the factors' whole day. What trades at the open earns the rest of it."""
    days, held = rows.days(), _by_row(held_values(rows), market)
    traded = _by_row(traded_values(rows), market) if rows.account.fill == "next-open" else {}
    gains = (days["price_pnl"] + days["dividends"]).tolist()
    for row, gain in zip(_rows(market, days.index).tolist(), gains, strict=True):
        books = [(held[row - 1], market.panel("returns")[row])] if row - 1 in held else []
        if row in traded:
            columns, values = traded[row]
            returns = market.close[row] / market.panel("open")[row] - 1
            at_open = ~np.isnan(returns[columns])  # the others filled at the close
            books.append(((columns[at_open], values[at_open]), returns))
        if not books:
            continue
        if (model := risk_model(MarketView(market, row - 1, trusted=True)) if row > 0 else None) is None:
            earned[UNMODELLED] += gain
            continue
        for (columns, values), returns in books:
            listed = columns < len(model.exposures)
            parts = values[listed] @ model.exposures[columns[listed]] * model.factor_returns(returns)
            for name, part in zip(model.factors, parts.tolist(), strict=True):
                earned[name] += part


def _by_row(table: pd.DataFrame, market: Market) -> dict[int, tuple[Ints, Floats]]:
    """Each day's columns and values."""
    columns = _columns(market, table["security"])
    table, columns = table[columns >= 0], columns[columns >= 0]
    values, rows = table["value"].to_numpy(float), pd.Series(_rows(market, table["date"]))
    return {row: (columns[at], values[at]) for row, at in rows.groupby(rows).indices.items()}


def _rows(market: Market, dates: pd.Series | pd.Index) -> Ints:
    rows: Ints = market.dates.searchsorted(dates.to_numpy("M8[D]"), "right") - 1
    return rows


def _columns(market: Market, securities: pd.Series) -> Ints:
    columns: Ints = pd.Index(market.securities).get_indexer(securities)
    return columns


def _market(rows: AccountRows, workspace: Workspace) -> Market:
    """The one that is kept in memory, since its risk model is kept with it."""
    return require_data(workspace, rows.account).market
