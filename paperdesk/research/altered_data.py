"""A data set in which all that was not yet known at a cut is removed, or scrambled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Texts
from paperdesk.data.dataset import Replaced
from paperdesk.market.market import Market
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, TableName, current_rows

Alteration = Literal["removed", "scrambled"]


def altered(market: Market, cut: date, how: Alteration) -> Market:
    day, next_day = pd.Timestamp(cut), pd.Timestamp(cut) + pd.Timedelta(days=1)
    events, members, sectors, macro = (
        current_rows(market.source, table) for table in ("events", "membership", "sectors", "macro")
    )
    had_members = len(members) > 0
    members = members[~(members["start"] > day)]
    if had_members and members.empty:  # an empty table would make everything a member
        members = pd.DataFrame({"symbol": market.securities[:1], "start": day, "end": day})
    staying = ~(members["end"] <= day)
    tables: dict[TableName, pd.DataFrame] = {
        "events": events[events["date"] <= day],
        "membership": members.assign(end=members["end"].mask(staying)),
        "sectors": sectors[~(sectors["start"] > day)],
        "macro": macro[macro["known"] <= day],
    }
    if how == "scrambled":
        rng = np.random.default_rng(cut.toordinal())
        tickers = np.array(sorted(market.known_tickers), object)

        def some(share: float) -> Texts:
            return tickers[rng.random(len(tickers)) < share]

        unpublished = macro[macro["known"] > day]
        invented: dict[TableName, pd.DataFrame] = {
            "events": pd.DataFrame(
                {"date": next_day + pd.Timedelta(days=7), "symbol": some(0.2), "kind": "delist"}
            ),
            "sectors": pd.DataFrame(
                {"symbol": tickers, "start": next_day, "sector": rng.choice(["A", "B"], len(tickers))}
            ),
            "macro": unpublished.assign(
                value=unpublished["value"] * rng.normal(0, 2, len(unpublished)) + 0.01
            ),
        }
        if had_members:
            tables["membership"] = members.assign(end=members["end"].mask(staying, next_day))
            invented["membership"] = pd.DataFrame({"symbol": some(0.5), "start": next_day})
        tables |= {
            name: pd.concat([tables[name], rows], ignore_index=True) for name, rows in invented.items()
        }
    return Market(_LaterBars(market.source, f"{how}-after-{cut}", tables, cut, how))


@dataclass(frozen=True)
class _LaterBars(Replaced):
    cut: date
    how: Alteration

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        if table == "bars":
            return pa.Table.from_batches(self.batches(table, columns or SCHEMAS[table].names))
        return super().read(table, columns)

    def batches(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        if table != "bars":
            yield from super().batches(table, columns)
            return
        for number, bars in enumerate(self.source.batches(table, list(dict.fromkeys(["date", *columns])))):
            later = pc.greater(bars["date"], pa.scalar(self.cut))
            if self.how == "removed":
                bars = bars.filter(pc.invert(later))
            else:
                for field in set(columns) & set(BAR_FIELDS) - {"split"}:
                    values, rng = (
                        bars[field].filter(later),
                        np.random.default_rng([number, BAR_FIELDS.index(field)]),
                    )
                    noisy = pc.multiply(values, rng.lognormal(0, 0.3, len(values)))
                    scrambled = pc.replace_with_mask(bars[field], later, noisy)
                    bars = bars.set_column(bars.schema.get_field_index(field), field, scrambled)
            if len(bars):
                yield bars.select(columns)
