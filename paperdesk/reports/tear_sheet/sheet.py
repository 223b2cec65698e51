"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.reports.account import Account, DateLike
from paperdesk.reports.forecasts import forecasts_by_fit
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.performance import Performance
from paperdesk.reports.settings import Settings, over_time, settings_in_force
from paperdesk.reports.tear_sheet import ledger as sheet_ledger
from paperdesk.reports.tear_sheet import market as sheet_market
from paperdesk.reports.tear_sheet import model as sheet_model
from paperdesk.reports.tear_sheet.data import SheetData, sheet_data
from paperdesk.reports.tear_sheet.head import NO_DAY, head, strategy_name
from paperdesk.store.queries.account import AccountRows, list_models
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
        document = head(self.rows, self._performance)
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
        models = list_models(self.rows.ledger, self.rows.account)
        if models.empty:
            return
        if self.data:
            account = Account(self.rows.account.name, self.workspace, self.rows.start, self.rows.end)
            try:
                sheet_model.skill(document, partial(forecasts_by_fit, account, self.data.market))
            except PaperdeskError as error:
                document.note(f"The forecasts cannot be shown. {error}")
        sheet_model.training(document, models)

    def _settings(self, document: Document) -> None:
        eras = settings_in_force(self.rows)
        own = over_time({day: _shown(settings["settings"]) for day, settings in eras.items()})
        options = over_time({day: _shown(settings | {"settings": None}) for day, settings in eras.items()})
        document.parts += [Record("Strategy", own), Record("Account", options)]


def _shown(settings: Settings) -> dict[str, str]:
    texts = {
        key: f"{value:,.15g}" if isinstance(value, float) else str(value)
        for key, value in settings.items()
        if value is not None
    }
    return {key: strategy_name(text) if Path(text).is_absolute() else text for key, text in texts.items()}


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
