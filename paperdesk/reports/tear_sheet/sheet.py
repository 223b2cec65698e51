"""An account's tear sheet: whole in a file, or a section a page on the dashboard."""

from pathlib import Path
from urllib.parse import quote

from paperdesk.dates import DateLike
from paperdesk.errors import InputError
from paperdesk.reports.account import Account
from paperdesk.reports.loaded import load_data
from paperdesk.reports.pages.document import Document
from paperdesk.reports.performance import Performance
from paperdesk.reports.tear_sheet.attribution import add_attribution
from paperdesk.reports.tear_sheet.head import head
from paperdesk.reports.tear_sheet.model import add_model
from paperdesk.reports.tear_sheet.returns import add_returns
from paperdesk.reports.tear_sheet.settings import add_settings
from paperdesk.reports.tear_sheet.trading import add_trading
from paperdesk.store.queries.account import AccountRows
from paperdesk.workspace import Home, Workspace

SECTIONS = ("returns", "trading", "attribution", "model", "settings")


def tear_sheet(
    rows: AccountRows, workspace: Workspace, only: str | None = None, benchmark: str | None = None
) -> Document:
    """The head and every section, or `only` one. Without the data set, it shows what the ledger alone can."""
    performance, data = Performance.of(rows), load_data(workspace, rows.account.data)
    document = head(rows, performance, data)
    for name in [only] if only else SECTIONS:
        section = Document(name)
        if name == "settings":
            add_settings(section, rows)
        elif performance.days.empty:
            continue
        elif name == "returns":
            add_returns(section, performance, data, benchmark)
        elif name == "trading":
            add_trading(section, performance)
        elif name == "attribution":
            add_attribution(section, rows, performance)
        else:
            add_model(section, rows, workspace, data)
        if section.parts and not only:
            document.heading(name.capitalize())
        document.parts += section.parts
    return document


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
        document = tear_sheet(rows, chosen.workspace, benchmark=benchmark)
    document.write(path)
    return document
