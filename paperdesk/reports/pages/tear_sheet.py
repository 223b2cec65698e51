"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.reports.account import Account, DateLike
from paperdesk.reports.forecasts import forecasts_of
from paperdesk.reports.pages import sheet_ledger, sheet_market, sheet_model
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.pages.sheet_data import SheetData, sheet_data
from paperdesk.reports.pages.sheet_head import NO_DAY, head, strategy_name
from paperdesk.reports.performance import Performance
from paperdesk.store.queries import AccountRows, list_models
from paperdesk.workspace import Home, Workspace

SECTIONS = ("returns", "trading", "attribution", "model", "settings")


@dataclass
class TearSheet:
    """Without the account's data set, it shows what the ledger alone can."""

    rows: AccountRows
    workspace: Workspace
    data: SheetData | None
    benchmark: str | None = None

    def whole(self) -> Document:
        document, sections = self.head(), {name: Document(name) for name in SECTIONS}
        models = list_models(self.rows.ledger, self.rows.account)
        with ThreadPoolExecutor(1) as pool:  # ranking years of forecasts takes as long as all the rest
            modelled = pool.submit(self._forecasting, sections["model"], models)
            for name in SECTIONS:
                if name != "model":
                    self.fill(sections[name], name)
            modelled.result()
        for name, section in sections.items():
            if section.parts:
                document.heading(name.capitalize())
                document.parts += section.parts
        return document

    def head(self) -> Document:
        account = self.rows.account
        document = head(account, self._performance)
        if self.data:
            document.facts["Prices"] = (
                "raw, with their events" if self.data.market.raw else "adjusted for dividends"
            )
            start = max(self.rows.start or account.start, account.start)
            document.warnings += self.data.biases.between(start, self.rows.end or account.last_day)
        else:
            document.warnings.append(
                f"Data set {account.data!r} cannot be read: its biases, benchmark and forecasts are left out."
            )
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

    def _returns(self, document: Document) -> None:
        performance = self._performance
        benchmark = self.data.benchmark(performance, self.benchmark) if self.data else None
        sheet_ledger.equity(document, performance, benchmark)
        sheet_ledger.risk(document, performance)
        sheet_ledger.months(document, performance)
        if self.data and benchmark is not None:
            sheet_market.measures(document, performance, benchmark)
            sheet_market.loadings(document, performance, benchmark, self.data.version)

    def _trading(self, document: Document) -> None:
        sheet_ledger.trading(document, self._performance)

    def _attribution(self, document: Document) -> None:
        sheet_ledger.attribution(document, self.rows, self._performance)

    def _model(self, document: Document) -> None:
        self._forecasting(document, list_models(self.rows.ledger, self.rows.account))

    def _forecasting(self, document: Document, models: pd.DataFrame) -> None:
        if models.empty:
            return
        if self.data:
            account = Account(self.rows.account.name, self.workspace, self.rows.start, self.rows.end)
            try:
                sheet_model.skill(document, forecasts_of(account, self.data.market))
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
    out: str | Path | None = None,
    *,
    start: DateLike = None,
    end: DateLike = None,
    benchmark: str | None = None,
    home: Home = None,
) -> Document:
    """Write the tear sheet as one HTML file that needs no network, by default in the workspace's `reports`.

    The result has the file's `path`, and its `tables` as frames.
    """
    chosen = account if isinstance(account, Account) else Account(account, Workspace.at(home))
    default = chosen.workspace.root / "reports" / f"{quote(chosen.name, safe='')[:200]}.html"
    path = Path(out).expanduser() if out else default
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"A report cannot be written to {path}. Give --out a file name that ends in .html.")
    with (chosen.between(start, end) if start or end else chosen).read() as rows:
        data = sheet_data(chosen.workspace, rows.account.data)
        document = TearSheet(rows, chosen.workspace, data, benchmark).whole()
    document.write(path)
    return document
