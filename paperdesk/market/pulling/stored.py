"""What a data set already holds, read no further than a pull needs."""

from collections.abc import Collection
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.market.tables import KEYS, Source


class StoredBars:
    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def last_days(self) -> pd.Series:
        """The day of each symbol's last bar."""
        keys = self._source.read("bars", KEYS["bars"]).unify_dictionaries()
        last = keys.group_by("symbol").aggregate([("date", "max")]).to_pandas(date_as_object=False)
        return last["date_max"].set_axis(last["symbol"].astype(str))

    @cached_property
    def _bars(self) -> pa.Table:
        return self._source.read("bars")

    def since(self, first: pd.Timestamp, symbols: Collection[str]) -> pd.DataFrame:
        recent = self._bars.filter(pc.field("date") >= first.date())
        return in_force(recent.filter(pc.is_in(recent["symbol"], pa.array(list(symbols), pa.string()))))


def in_force(bars: pa.Table) -> pd.DataFrame:
    frame = bars.to_pandas(date_as_object=False).astype({"symbol": str})
    return frame.drop_duplicates(KEYS["bars"], keep="last")
