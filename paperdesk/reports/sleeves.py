"""PnL by strategy: each sleeve's, what netting saved, and how the sleeves move together."""

from collections.abc import Sequence

import pandas as pd

from paperdesk.reports.performance import COSTS
from paperdesk.source import file_of
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.attribution import sleeve_days
from paperdesk.store.sleeves import SLEEVE_AMOUNTS, sleeve_names

NETTING, INTEREST, ODD_SHARES = "(netting)", "(interest)", "(odd shares)"
_HOLDING = ["price_pnl", "dividends"]
_CENT = 0.005
_DUST = 1e-4  # what rounding leaves between two sums of the same money


def strategy_pnl(accounts: Sequence[AccountRows]) -> pd.DataFrame:
    """Every amount sums to the accounts'. A sleeve bears the costs that it would have paid alone."""
    days = pd.concat([rows.days() for rows in accounts])
    sleeves = [_sleeve_days(rows, named=len(accounts) > 1) for rows in accounts]
    names = [name for some, _ in sleeves for name in some]
    daily = pd.concat([frame for _, frame in sleeves]).astype(
        dict.fromkeys([*SLEEVE_AMOUNTS, "day_return"], float)
    )
    table = daily.groupby("sleeve")[SLEEVE_AMOUNTS].sum().reindex(names, fill_value=0.0)
    rest = days[SLEEVE_AMOUNTS].sum() - table.sum()
    rest = rest.mask(rest.abs() < _DUST, 0.0)
    if any(rows.account.strategy == "blend" for rows in accounts):
        odd = rest[_HOLDING]
        if abs(odd).max() >= _CENT:
            table.loc[ODD_SHARES] = pd.Series({"pnl": odd.sum(), **odd})
        saved = rest[[*COSTS, "traded"]]
        table.loc[NETTING] = pd.Series({"pnl": 0.0 - saved[COSTS].sum(), **saved})
    interest = float(days["interest"].sum())
    table.insert(3, "interest", 0.0)
    table.loc[INTEREST] = pd.Series({"pnl": interest, "interest": interest})
    table = table.fillna(0.0)
    table["share"] = daily.groupby("sleeve")["scale"].mean()
    returns = daily.pivot(index="date", columns="sleeve", values="day_return").reindex(columns=names)
    correlations = returns.dropna(axis=1, how="all").corr().add_prefix("corr_")
    return table.join(correlations).rename_axis(index="strategy", columns=None).reset_index()


def cumulative_pnl(rows: AccountRows) -> pd.DataFrame:
    """Dates by sleeves."""
    names, days = _sleeve_days(rows, named=False)
    return (
        days.pivot(index="date", columns="sleeve", values="pnl").reindex(columns=names).fillna(0.0).cumsum()
    )


def _sleeve_days(rows: AccountRows, named: bool) -> tuple[list[str], pd.DataFrame]:
    """An ordinary account is its own one sleeve."""
    account = rows.account
    if account.strategy == "blend":
        prefix, days = f"{account.name}: " * named, sleeve_days(rows)
        days["sleeve"] = [prefix + name for name in days["sleeve"]]
        return [prefix + name for name in sleeve_names(account)], days
    name = account.name if named else account.strategy
    name = name.rpartition(":")[2] if file_of(name) else name
    days = rows.days().reset_index()
    pnl = days["pnl"] - days["interest"]
    returns = pnl / (days["equity"] - days["pnl"] - days["cash_flow"])
    return [name], days[["date", *SLEEVE_AMOUNTS]].assign(sleeve=name, pnl=pnl, scale=1.0, day_return=returns)
