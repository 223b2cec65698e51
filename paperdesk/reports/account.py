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
    """Every attribute reads the ledger afresh, so a live account's are always current."""

    name: str
    workspace: Workspace
    start: date | None = None
    end: date | None = None

    @classmethod
    def of(
        cls, account: "AccountLike", home: Home = None, start: DateLike = None, end: DateLike = None
    ) -> "Account":
        """From a name or an Account. The latter keeps its workspace, and each bound that is not given."""
        if not isinstance(account, Account | str):
            raise InputError(f"Give an account's name or an Account, not {account!r:.40}.")
        found = account if isinstance(account, Account) else cls(account, Workspace.at(home))
        if home and Workspace.at(home).root.resolve() != found.workspace.root.resolve():
            raise InputError(f"{found.name!r} is in {found.workspace.root}. Leave out home=, or pass a name.")
        return found.between(found.start if start is None else start, found.end if end is None else end)

    def between(self, start: DateLike = None, end: DateLike = None) -> "Account":
        """The same account, seen from one day, month or year to another, both included.

        >>> account.between("2022", "2022").summary()
        """
        first, last = date_range(start, end)
        return replace(self, start=first, end=last)

    def read(self) -> AbstractContextManager[AccountRows]:
        """For several queries on one state of the ledger."""
        return read_account(self.workspace, self.name, self.start, self.end)

    @property
    def record(self) -> AccountRecord:
        """Its kind, status and settings."""
        return self._ask(lambda rows: rows.account)

    @property
    def warnings(self) -> list[str]:
        return self._ask(warnings_about)

    @property
    def performance(self) -> Performance:
        """The days with their net, gross and excess returns, and the periods a year."""
        return self._ask(Performance.of)

    @property
    def days(self) -> pd.DataFrame:
        """By date: equity, cash, pnl and its parts, exposure, trading and the bill rate."""
        return self.performance.days

    @property
    def equity(self) -> pd.Series:
        return self.days["equity"]

    @property
    def returns(self) -> pd.Series:
        """Net and time-weighted, by date. The first day's is on the starting cash."""
        return self.performance.returns

    @property
    def fills(self) -> pd.DataFrame:
        return self._ask(AccountRows.fills)

    @property
    def trades(self) -> pd.DataFrame:
        """One row a round trip, open ones included."""
        return self._ask(round_trips)

    @property
    def orders(self) -> pd.DataFrame:
        return self._ask(AccountRows.orders)

    @property
    def positions(self) -> pd.DataFrame:
        """One row a day and holding, at the close."""
        return self._ask(AccountRows.positions)

    @property
    def targets(self) -> pd.DataFrame:
        """A missing weight means keep; missing shares mean that there was no price."""
        return self._ask(AccountRows.targets)

    @property
    def decisions(self) -> pd.DataFrame:
        return self._ask(AccountRows.decisions)

    @property
    def events(self) -> pd.DataFrame:
        """Splits, dividends, spin-offs and takeovers, as booked."""
        return self._ask(AccountRows.events)

    @property
    def incidents(self) -> pd.DataFrame:
        """What gates and limits did, and whether each stopped a decision."""
        return self._ask(AccountRows.incidents)

    @property
    def models(self) -> pd.DataFrame:
        return self._ask(AccountRows.models)

    def headline(self) -> pd.Series:
        """The main figures of the summary, at a fraction of its cost."""
        return self._ask(headline)

    def summary(self, benchmark: str | None = None) -> pd.Series:
        """`benchmark` is a symbol, "market" or "equal-weight"; by default SPY, else the market."""
        return self._ask(lambda rows: summarise([rows], self.workspace, benchmark))

    def benchmark(self, name: str | None = None) -> pd.Series | None:
        """Total returns on the account's dates; None where the data set has no default benchmark."""
        return benchmark_returns(self._data(), self.performance, name)

    def factor_loadings(self) -> pd.DataFrame:
        """Annual alpha and Fama-French loadings, with Newey-West errors."""
        return loadings_with_errors(self._data(), self.performance)

    def why(self, symbol: str, date: date | str) -> pd.DataFrame:
        """Why the symbol was or was not traded that day: a row for each order or decision concerned."""
        from paperdesk.reports.why import explain  # loads the strategies: a tenth of `pnl`'s time

        with self.between().read() as rows:
            return explain(rows, self.workspace, symbol, to_date(date))

    def pnl(self, by: str = "day") -> pd.DataFrame:
        """By day, month, year, symbol, sector, side, factor or strategy. `pnl` leaves cash flows out."""
        return self._ask(lambda rows: breakdown([rows], by, self.workspace))

    def plot(self, benchmark: str | None = None) -> "Figure":
        """The tear sheet's chart of equity, net and before costs, as a Plotly figure that a notebook shows.

        `benchmark` is as for `summary`. Where the data set has no default one, it is "equal-weight".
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
