"""An account as users hold it in Python."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date
from html import escape
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.dates import DateLike, date_range, to_date
from paperdesk.errors import InputError
from paperdesk.reports.benchmark import benchmark_returns, loadings_with_errors
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.caveats import warnings_about
from paperdesk.reports.data_cache import load_data
from paperdesk.reports.display import as_html
from paperdesk.reports.performance import Performance
from paperdesk.reports.summary import headline, summarise
from paperdesk.reports.trades import round_trips
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.queries.account import AccountRows, read_account
from paperdesk.workspace import Home, Workspace

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_T = TypeVar("_T")


@dataclass(frozen=True)
class Account:
    """The results of one backtest or live account, as `backtest` and `account` return them.

    `name` is the account's name and `workspace` is where it is stored. `start` and `end` are the first and
    last day that the results cover, or None for no limit. Each member reads the ledger again, so a live
    account's results are always up to date. Returns and weights are fractions.
    """

    name: str
    workspace: Workspace
    start: date | None = None
    end: date | None = None

    @classmethod
    def of(
        cls, account: "AccountLike", home: Home = None, start: DateLike = None, end: DateLike = None
    ) -> "Account":
        # No docstring, which keeps it out of the API reference. An Account keeps its workspace and range.
        if not isinstance(account, Account | str):
            raise InputError(f"Give an account's name or an Account, not {account!r:.40}.")
        found = account if isinstance(account, Account) else cls(account, Workspace.at(home))
        if home and Workspace.at(home).root.resolve() != found.workspace.root.resolve():
            raise InputError(f"{found.name!r} is in {found.workspace.root}. Leave out home=, or pass a name.")
        return found.between(found.start if start is None else start, found.end if end is None else end)

    def between(self, start: DateLike = None, end: DateLike = None) -> "Account":
        """Return the same account, limited to a range of days, months or years that includes both ends.

        >>> account.between("2022", "2022").summary()
        """
        first, last = date_range(start, end)
        return replace(self, start=first, end=last)

    def read(self) -> AbstractContextManager[AccountRows]:
        # Also internal: for several queries on one unchanging state of the ledger.
        return read_account(self.workspace, self.name, self.start, self.end)

    @property
    def record(self) -> AccountRecord:
        """The account's stored description, including its `kind`, `status` and original `settings`."""
        return self._ask(lambda rows: rows.account)

    @property
    def warnings(self) -> list[str]:
        """The warnings that qualify the results, such as survivorship bias or skipped decisions."""
        return self._ask(warnings_about)

    @property
    def performance(self) -> Performance:
        """The daily records with their net, gross and excess returns, from which the summary is made."""
        return self._ask(Performance.of)

    @property
    def days(self) -> pd.DataFrame:
        """A DataFrame by date of equity, cash, PnL and its parts, exposure, trading and the bill rate."""
        return self.performance.days

    @property
    def equity(self) -> pd.Series:
        """A Series by date of the balance at each close, including deposits and withdrawals."""
        return self.days["equity"]

    @property
    def returns(self) -> pd.Series:
        """A Series by date of time-weighted returns after costs.

        The first day's return is measured on the starting cash.
        """
        return self.performance.returns

    @property
    def fills(self) -> pd.DataFrame:
        """A DataFrame with one row for each fill. A sale has a negative quantity."""
        return self._ask(AccountRows.fills)

    @property
    def trades(self) -> pd.DataFrame:
        """A DataFrame with one row for each round trip, open or closed, with its PnL after costs."""
        return self._ask(round_trips)

    @property
    def orders(self) -> pd.DataFrame:
        """A DataFrame with one row for each order, with its status and the quantity that filled."""
        return self._ask(AccountRows.orders)

    @property
    def positions(self) -> pd.DataFrame:
        """A DataFrame with one row for each holding at each close, with its shares, value and weight."""
        return self._ask(AccountRows.positions)

    @property
    def targets(self) -> pd.DataFrame:
        """A DataFrame of each decision's target weights and shares, after limits.

        A missing weight means that the holding was kept. Missing shares mean that there was no price.
        """
        return self._ask(AccountRows.targets)

    @property
    def decisions(self) -> pd.DataFrame:
        """A DataFrame with one row for each rebalance, with the equity, model, data and code it used."""
        return self._ask(AccountRows.decisions)

    @property
    def events(self) -> pd.DataFrame:
        """A DataFrame of the splits, dividends, spin-offs and takeovers that the account booked."""
        return self._ask(AccountRows.events)

    @property
    def incidents(self) -> pd.DataFrame:
        """A DataFrame of the times that a data check or a limit interfered with the strategy.

        `stopped` says whether the incident stopped a decision.
        """
        return self._ask(AccountRows.incidents)

    @property
    def models(self) -> pd.DataFrame:
        """A DataFrame of the trained models that the account has traded with, over its whole life."""
        return self._ask(AccountRows.models)

    def headline(self) -> pd.Series:
        """Return only the main figures of the summary, which is much quicker than `summary`."""
        return self._ask(headline)

    def summary(self, benchmark: str | None = None) -> pd.Series:
        """Return the PnL, returns, risk and trading figures as a Series, as `paperdesk pnl` prints them.

        `benchmark` is a symbol, "market" or "equal-weight". The default is SPY if the data set has it, and
        otherwise Fama and French's market.
        """
        return self._ask(lambda rows: summarise([rows], self.workspace, benchmark))

    def benchmark(self, name: str | None = None) -> pd.Series | None:
        """Return a benchmark's total returns on the account's dates. `name` is chosen as in `summary`.

        Without a name, the result is None if the data set has neither SPY nor the market factor.
        """
        return benchmark_returns(self._data(), self.performance, name)

    def factor_loadings(self) -> pd.DataFrame:
        """Return the annual alpha and the Fama-French loadings, with Newey-West errors."""
        return loadings_with_errors(self._data(), self.performance)

    def why(self, symbol: str, date: date | str) -> pd.DataFrame:
        """Explain why a stock was or was not traded on a day, with one row for each order or decision."""
        from paperdesk.reports.why import explain  # loads the strategies: a tenth of `pnl`'s time

        with self.between().read() as rows:
            return explain(rows, self.workspace, symbol, to_date(date))

    def pnl(self, by: str = "day") -> pd.DataFrame:
        """Return the PnL by "day", "month", "year", "symbol", "sector", "side", "factor" or "strategy".

        The `pnl` column is after costs, and leaves out deposits and withdrawals.
        """
        return self._ask(lambda rows: breakdown([rows], by, self.workspace))

    def plot(self, benchmark: str | None = None) -> "Figure":
        """Return the tear sheet's chart of equity, before and after costs, as a Plotly figure.

        `benchmark` is chosen as in `summary`. If the data set has neither SPY nor the market factor, the
        default is "equal-weight".
        """
        from paperdesk.reports.pages import charts  # with Plotly

        performance, data = self.performance, load_data(self.workspace, self.record)
        if performance.days.empty:
            raise InputError(f"{self.name!r} has no trading day to plot.")
        figure = charts.equity(performance, data.benchmark(performance, benchmark) if data else None)
        return figure.update_layout(template="plotly_white", title=escape(self.name, quote=False))

    def _ask(self, query: Callable[[AccountRows], _T]) -> _T:
        with self.read() as rows:
            return query(rows)

    def _data(self) -> Version:
        return DataSet(self.workspace, self.record.data).version()

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return as_html(self.summary())


AccountLike: TypeAlias = str | Account


def locate(account: AccountLike | None, home: Home) -> tuple[Workspace, str | None]:
    """The workspace and the name, for functions that take None for all accounts."""
    if account is None:
        return Workspace.at(home), None
    found = Account.of(account, home)
    return found.workspace, found.name
