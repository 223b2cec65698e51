"""The SEC's files: company facts as JSON, gzip, a folder or a zip, and the list of tickers."""

import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from paperdesk.data.files.formats import open_sheet
from paperdesk.data.sec import Company
from paperdesk.errors import InputError
from paperdesk.market.calendar import sessions
from paperdesk.market.symbols import canonical

TickersByCik = Mapping[int, Sequence[str]]
_DOCUMENTS = (".json", ".json.gz")
_MOST_BYTES = 100 * 10**6  # of one company, unpacked: the largest have about 10 MB
_COLUMNS = ["symbol", "field", "date", "filed", "value"]


@contextmanager
def _understood(origin: str, what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{origin} does not exist. Check the path.") from None
    except (
        OSError,
        EOFError,
        BadZipFile,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{origin} cannot be read as {what} ({type(error).__name__}). Download it again from sec.gov."
        ) from error


def read_tickers(path: Path) -> TickersByCik:
    """The SEC's company_tickers.json, or any table with `symbol` and `cik`."""
    if path.name.lower().endswith(_DOCUMENTS):
        with _understood(str(path), "the SEC's company_tickers.json"):
            return tickers_in(_content(path), str(path))
    sheet = open_sheet(path)
    if not (named := [at for at, name in enumerate(sheet.names) if name.lower() in ("cik", "cik_str")]):
        raise sheet.error(
            "has no cik column. Give the SEC's company_tickers.json, or a table of symbol and cik."
        )
    [ciks] = sheet.numbers(named[:1])
    pairs = zip(ciks, sheet.symbols(sheet.need("symbol")), strict=True)
    return _by_cik((int(cik), symbol) for cik, symbol in pairs if cik == cik)


def tickers_in(content: bytes, origin: str) -> TickersByCik:
    with _understood(origin, "the SEC's company_tickers.json"):
        companies = json.loads(content).values()
        return _by_cik((int(company["cik_str"]), canonical(company["ticker"])) for company in companies)


def _by_cik(pairs: Iterable[tuple[int, str]]) -> TickersByCik:
    """A ticker that is listed twice belongs to the first company."""
    tickers = defaultdict(list)
    for symbol, cik in {symbol: cik for cik, symbol in reversed(list(pairs))}.items():
        tickers[cik].append(symbol)
    return dict(tickers)


def _content(path: Path) -> bytes:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        return file.read(_MOST_BYTES + 1)


def documents(path: Path, wanted: Collection[int]) -> Iterator[tuple[str, bytes]]:
    """Each company's origin and JSON. One whose file is named for a CIK that is not wanted is not opened."""
    for origin, read in _files(path):
        named = re.match(r"CIK(\d{10})\.", PurePath(origin).name, re.IGNORECASE)
        if not named or int(named[1]) in wanted:
            with _understood(origin, "company facts"):
                if len(content := read()) > _MOST_BYTES:
                    raise InputError(f"{origin} is over the limit of {_MOST_BYTES // 10**6} MB a company.")
            yield origin, content


def _files(path: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    def is_facts(name: str) -> bool:
        name = PurePath(name).name.lower()
        return name.endswith(_DOCUMENTS) and not name.startswith((".", "company_tickers"))

    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if is_facts(file.name) or file.suffix.lower() == ".zip":
                yield from _files(file)
    elif path.suffix.lower() == ".zip":
        with _understood(str(path), "a zip of company facts"), ZipFile(path) as archive:
            for name in filter(is_facts, sorted(archive.namelist())):
                yield f"{path}/{name}", partial(_member, archive, name)
    else:
        with _understood(str(path), "company facts"):
            path.stat()
        yield str(path), partial(_content, path)


def _member(archive: ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return (gzip.open(file) if name.lower().endswith(".gz") else file).read(_MOST_BYTES + 1)


def company_rows(content: bytes, origin: str, tickers: TickersByCik) -> pd.DataFrame | None:
    """`symbol, field, date, filed, value`, with days as numbers; None for a company that has no ticker."""
    with _understood(origin, "company facts"):
        document = json.loads(content)
        # The SEC's own zip has empty documents.
        if document == {} or not (symbols := tickers.get(int(document["cik"]))):
            return None
        values = [(name, *value) for name, values in Company(document).fields() for value in values]
    return pd.DataFrame([(symbol, *row) for symbol in symbols for row in values], columns=_COLUMNS)


def as_fields(companies: Sequence[pd.DataFrame], calendar: str) -> pd.DataFrame:
    """Rows of the fields table. A filing can come after the close, so it is known at the next session."""
    rows = pd.concat(companies, ignore_index=True).sort_values("filed", kind="stable")
    filed = rows.pop("filed").to_numpy().astype("M8[D]")
    days = sessions(calendar, filed[0].item().year, filed[-1].item().year + 1)
    rows["known"] = days[days.searchsorted(filed, "right")]
    rows["date"] = rows["date"].to_numpy().astype("M8[D]")
    rows = rows[np.isfinite(rows["value"])].astype({"field": "category"})
    return rows.drop_duplicates(["symbol", "field", "date", "known"], keep="last")
