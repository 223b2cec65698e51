"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.reports import metrics
from paperdesk.reports.account import Account, DateLike
from paperdesk.reports.benchmark import EQUAL_WEIGHT, benchmark_returns, factor_sample
from paperdesk.reports.biases import data_biases
from paperdesk.reports.pages import sheet_ledger, sheet_model
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.pages.sheet_head import NO_DAY, head, strategy_name
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import alpha_beta, factor_loadings
from paperdesk.store.queries import AccountRows, list_models
from paperdesk.workspace import Home, Workspace

SECTIONS = ("returns", "trading", "attribution", "model", "settings")
_FACTORS = {
    "alpha": "Fama-French alpha",
    "mkt_rf": "Market",
    "smb": "Size",
    "hml": "Value",
    "rmw": "Profitability",
    "cma": "Investment",
    "mom": "Momentum",
}


@dataclass
class TearSheet:
    """Without the account's data set, it shows what the ledger alone can."""

    rows: AccountRows
    workspace: Workspace
    benchmark: str | None = None
    load_market: Callable[[Version], Market] = Market

    def whole(self) -> Document:
        document = self.head()
        for name in SECTIONS:
            section = Document(name)
            self.fill(section, name)
            if section.parts:
                document.heading(name.capitalize())
                document.parts += section.parts
        return document

    def head(self) -> Document:
        account = self.rows.account
        document = head(account, self._performance)
        if self._market is None:
            document.warnings.append(
                f"Data set {account.data!r} cannot be read: its biases, benchmark and forecasts are left out."
            )
        else:
            document.facts["Prices"] = (
                "raw, with their events" if self._market.raw else "adjusted for dividends"
            )
            span = max(self.rows.start or account.start, account.start), self.rows.end or account.last_day
            document.warnings += data_biases(self._market, *span)
        if self._performance.days.empty:
            document.note(NO_DAY)
        return document

    def fill(self, document: Document, section: str) -> None:
        if section == "settings":
            self._settings(document)
        elif len(self._performance.days):
            getattr(self, f"_{section}")(document)

    @cached_property
    def _performance(self) -> Performance:
        return Performance.of([self.rows])

    @cached_property
    def _market(self) -> Market | None:
        try:
            return self.load_market(self._data)
        except PaperdeskError:
            if self.benchmark:
                raise
            return None

    @cached_property
    def _data(self) -> Version:
        return DataSet(self.workspace, self.rows.account.data).version()

    def _returns(self, document: Document) -> None:
        performance, benchmark = self._performance, None
        if self._market:
            benchmark = benchmark_returns(self._data, performance, self.benchmark)
            if benchmark is None:
                benchmark = benchmark_returns(self._data, performance, EQUAL_WEIGHT)
        sheet_ledger.equity(document, performance, benchmark)
        sheet_ledger.risk(document, performance)
        sheet_ledger.months(document, performance)
        if benchmark is not None:
            self._against_the_market(document, benchmark)

    def _against_the_market(self, document: Document, benchmark: pd.Series) -> None:
        performance, periods = self._performance, self._performance.periods_a_year
        shared = benchmark.notna()
        series = {
            "account": performance.returns,
            "before_costs": performance.gross_returns,
            "benchmark": benchmark,
        }
        table = pd.DataFrame({name: self._measures(own[shared]) for name, own in series.items()})
        note = (
            ""
            if shared.all()
            else f"Over the {shared.sum():,} of {len(shared):,} days that the benchmark has."
        )
        percent = ["total_return", "annual_return", "volatility", "max_drawdown", "hit_rate"]
        document.table(
            "measures", f"Against {benchmark.name}", table.rename_axis("measure"), percent, note, half=True
        )

        loadings = alpha_beta(performance.excess_returns, benchmark - performance.bill_returns, periods)
        if sample := factor_sample(self._data, performance):
            french = factor_loadings(*sample).rename(index=lambda name: _FACTORS.get(name, name))
            loadings = pd.concat([loadings, french])
        note = "Alphas are annual. Errors allow for autocorrelation (Newey-West)."
        table = loadings[["estimate", "error", "t"]].rename_axis("measure")
        document.table("loadings", "Alpha and beta", table, ["alpha", _FACTORS["alpha"]], note, half=True)

    def _measures(self, returns: pd.Series) -> dict[str, float]:
        periods = self._performance.periods_a_year
        excess = (returns - self._performance.bill_returns).dropna()
        return {
            "total_return": metrics.total_return(returns),
            **({"annual_return": metrics.annual_return(returns, periods)} if len(returns) >= periods else {}),
            "volatility": metrics.volatility(returns, periods),
            "sharpe": metrics.sharpe(excess, periods),
            "sortino": metrics.sortino(excess, periods),
            "max_drawdown": metrics.max_drawdown(returns),
            "hit_rate": metrics.hit_rate(returns),
        }

    def _trading(self, document: Document) -> None:
        sheet_ledger.trading(document, self._performance)

    def _attribution(self, document: Document) -> None:
        sheet_ledger.attribution(document, self.rows, self._performance)

    def _model(self, document: Document) -> None:
        from paperdesk.reports.forecasts import forecasts_of

        models = list_models(self.rows.ledger, self.rows.account)
        if models.empty:
            return
        if self._market:
            account = Account(self.rows.account.name, self.workspace, self.rows.start, self.rows.end)
            try:
                sheet_model.skill(document, forecasts_of(account, self._market))
            except PaperdeskError as error:
                document.note(f"The forecasts cannot be shown. {error}")
        sheet_model.training(document, models)

    def _settings(self, document: Document) -> None:
        options = dict(self.rows.account.settings)
        for title, settings in {"Strategy": options.pop("settings"), "Account": options}.items():
            given = {key: _without_folder(str(value)) for key, value in settings.items() if value is not None}
            document.parts.append(Record(title, given))


def _without_folder(value: str) -> str:
    return strategy_name(value) if Path(value).is_absolute() else value


def report(
    account: str | Account,
    out: str | Path,
    *,
    start: DateLike = None,
    end: DateLike = None,
    benchmark: str | None = None,
    home: Home = None,
) -> Document:
    """Write the tear sheet as one HTML file that needs no network. The result's `tables` are frames."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"A report cannot be written to {path}. Give --out a file name that ends in .html.")
    chosen = account if isinstance(account, Account) else Account(account, Workspace.at(home))
    with (chosen.between(start, end) if start or end else chosen).read() as rows:
        document = TearSheet(rows, chosen.workspace, benchmark).whole()
    document.write(path)
    return document
