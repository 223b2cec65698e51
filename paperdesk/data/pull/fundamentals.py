"""The filings that a pull adds to a data set."""

from typing import NamedTuple

import pandas as pd

from paperdesk.data.dataset import Version
from paperdesk.data.files.company_facts import as_fields, company_rows, tickers_in
from paperdesk.data.filings import priced_tickers, under_tickers_of_the_time
from paperdesk.data.vendors.network import RejectedError, SourceError
from paperdesk.data.vendors.sec import Edgar
from paperdesk.errors import InputError
from paperdesk.market.tables import joined
from paperdesk.progress import track

_VALUE = ["symbol", "field", "date", "value"]


class Filings(NamedTuple):
    rows: pd.DataFrame
    companies: int
    failures: list[str]


def new_filings(
    version: Version, calendar: str, spans: pd.DataFrame, events: pd.DataFrame, undecided: pd.Timestamp | None
) -> Filings:
    """For the symbols in `spans`. News of a company that is stored is known no sooner than `undecided`."""
    companies: list[pd.DataFrame] = []
    failures = []
    try:
        edgar = Edgar()
        tickers = priced_tickers(tickers_in(edgar.tickers(), "The SEC's list of tickers"), spans)
    except (SourceError, InputError) as error:
        return Filings(joined("fields"), 0, [str(error).rstrip(".")])
    for cik, symbols in track(sorted(tickers.items()), "Pulling filings", len(tickers)):
        try:
            rows = company_rows(edgar.company_facts(cik), "its answer", tickers)
        except RejectedError:  # a fund files no such facts
            continue
        except (SourceError, InputError) as error:
            failures.append(f"{symbols[0]}: {str(error).split('. ')[0]}")
            if len(failures) > len(companies) + 20:  # as when the SEC has blocked this address
                break
            continue
        if rows is not None and len(rows):
            companies.append(rows)
    if not companies:
        return Filings(joined("fields"), 0, failures)
    fresh = joined("fields", [under_tickers_of_the_time(as_fields(companies, calendar), spans, events)])
    stored = joined(
        "fields",
        [version.read_field(name).to_pandas(date_as_object=False) for name in fresh["field"].unique()],
    )
    # One that arrived late is stored under a later day than its filing's.
    last_known = fresh[_VALUE].merge(stored.groupby(_VALUE, as_index=False)["known"].max(), "left")["known"]
    fresh = fresh[~(last_known >= fresh["known"])]
    covered = fresh["symbol"].isin(stored["symbol"].unique())
    fresh["known"] = fresh["known"].mask(covered, fresh["known"].clip(lower=undecided))
    return Filings(fresh, len(companies), failures)
