"""Files that are published whole: the S&P 500's members, FRED, Kenneth French, and Welch and Goyal."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import pandas as pd

from paperdesk.data.files.formats import open_sheet
from paperdesk.data.files.macro import is_macro, is_welch_goyal, macro_of, read_macro
from paperdesk.data.files.reference_data import read_membership, read_sectors
from paperdesk.data.files.sheet import Sheet
from paperdesk.data.macro_series import series_name
from paperdesk.data.vendors.network import SourceError, address, download
from paperdesk.errors import InputError


def sp500_members() -> pd.DataFrame:
    """Today's members: `symbol, sector, added`. The last is empty where the list has no such day."""
    name = "The list of S&P 500 members"
    with _as_file(name, download(name, address("SP500_MEMBERS"))) as path:
        sheet = open_sheet(path)
        symbols = sheet.symbols(sheet.need_symbols()).astype("str")  # with those that lack a sector
        table = pd.read_csv(path, dtype=str, usecols=lambda column: column.strip().lower() == "date added")
        days = table.iloc[:, 0].str[:10] if len(table.columns) and len(table) == len(symbols) else None
        members = pd.DataFrame({"symbol": list(symbols), "added": days}).drop_duplicates("symbol")
        members["added"] = pd.to_datetime(members["added"], format="%Y-%m-%d", errors="coerce")
        return members.merge(read_sectors(path)[["symbol", "sector"]], how="left")


def sp500_history() -> pd.DataFrame:
    """Past spells, which may lag today's members by months."""
    name = "The history of S&P 500 members"
    with _as_file(name, download(name, address("SP500_HISTORY"))) as path:
        return read_membership(path)


def stored_name(name: str) -> str | None:
    """What the data set calls a FRED series. The other publishers' files each hold several."""
    return series_name(name.removeprefix("fred:")) if name.startswith("fred:") else None


def macro_series(name: str, since: date | None) -> pd.DataFrame:
    """Tidy macro rows. Only FRED can leave out those before `since`."""
    publisher, _, code = name.partition(":")
    if publisher == "fred":
        query = {"id": code} | ({"cosd": since.isoformat()} if since else {})
        with _as_file(code, download("FRED", address("FRED"), query)) as path:
            return read_macro(path)
    if publisher == "french":
        archive = download("Kenneth French's library", f"{address('FRENCH')}/{code}_CSV.zip")
        return _recognised(code, _unzipped(archive), is_macro, "the market, size, value or momentum factors")
    content = download("Welch and Goyal's sheet", address("WELCH_GOYAL"))
    return _recognised(name, content, is_welch_goyal, "Welch and Goyal's predictors")


def _recognised(name: str, content: bytes, expected: Callable[[Sheet], bool], what: str) -> pd.DataFrame:
    with _as_file(name, content) as path:
        sheet = open_sheet(path)
        if not expected(sheet):
            raise SourceError(f"{name} is not a table of {what}")
        return macro_of(sheet)


def _unzipped(archive: bytes) -> bytes:
    try:
        with ZipFile(io.BytesIO(archive)) as files:
            return files.read(files.namelist()[0])
    except (BadZipFile, IndexError):
        raise SourceError("Kenneth French's library sent something other than a zip file") from None


@contextmanager
def _as_file(name: str, content: bytes) -> Iterator[Path]:
    """Downloads go through the reader of users' files, but its remedies do not apply to them."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "download.csv")
        path.write_bytes(content)
        try:
            yield path
        except InputError as error:
            cause = str(error).replace(str(path), "it").split(". ")[0]
            raise SourceError(f"{name} cannot be read: {cause}") from None
