"""The one date that each month's bars share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Ints
from paperdesk.data.files.prices import Prices
from paperdesk.data.merge.runs import Run
from paperdesk.errors import InputError
from paperdesk.market.tables import to_arrow

_LONG_WEEKEND = pd.Timedelta(days=4)


def on_shared_dates(runs: Mapping[str, Sequence[Run]], stored_days: Ints) -> dict[str, list[Run]]:
    """Monthly bars take one date a month, whether a vendor writes the last trading day or the 31st."""

    given = np.unique(np.concatenate([run.days for own in runs.values() for run in own]))
    days = np.concatenate([given, stored_days])  # the last of a month stays: a stored one, if there is one
    day_of_month = dict(zip(_months(days), days.tolist(), strict=True))
    shared = {
        symbol: [replace(run, days=np.array([day_of_month[m] for m in _months(run.days)])) for run in own]
        for symbol, own in runs.items()
    }
    for symbol, own in shared.items():
        if any((np.diff(run.days) == 0).any() for run in own):
            raise InputError(f"{symbol} has two bars in one month, among monthly bars. Remove one.")
    return shared


def _months(days: Ints) -> list[date]:
    return list(days.astype("M8[D]").astype("M8[M]").tolist())


def with_months_finished(stored: pa.Table, files: Sequence[Prices]) -> pa.Table | None:
    """The stored bars, where a month that was unfinished now has a later date; None if no month has.

    Under the stored date, the month's last close would be seen early.
    """
    bars = stored.to_pandas(date_as_object=False).astype({"symbol": "str"})
    given = pd.concat(pd.DataFrame(prices.bars, columns=["date", "symbol"]) for prices in files).astype(
        {"symbol": "str"}
    )
    months, given_months = (own["date"].dt.to_period("M") for own in (bars, given))
    latest = given["date"].groupby(given_months.array).max().reindex(months).set_axis(bars.index)
    early = latest - bars["date"] > _LONG_WEEKEND
    if not early.any():
        return None
    superseded = pd.MultiIndex.from_arrays([months, bars["symbol"]]).isin(
        pd.MultiIndex.from_arrays([given_months, given["symbol"]])
    )
    return to_arrow("bars", bars.assign(date=bars["date"].mask(early, latest))[~(early & superseded)])
