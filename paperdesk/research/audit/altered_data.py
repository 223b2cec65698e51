"""Markets in which all that was not yet known on some day is removed or scrambled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Array, Texts
from paperdesk.data.dataset import Replaced
from paperdesk.data.macro_series import NEVER_KNOWN
from paperdesk.dates import day_number
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS, day_numbers
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, TableName, current_rows

Alteration = Literal["removed", "scrambled"]

_DAYS_TO_DELISTING = 8
_MOST_RELISTED = 20  # delisted tickers whose bars go on, as new securities that each widen every panel
_NOISE = np.random.default_rng(0).lognormal(0, 0.3, 65_521)  # a prime, so that any bit of a value matters


def altered(market: Market, cut: date, how: Alteration, rebuilt_from: date) -> Market:
    """The market with all that was not yet known at the cut removed, or scrambled.

    The days before `rebuilt_from` may be taken from the data set's stored panels.
    """
    day, next_day = pd.Timestamp(cut), pd.Timestamp(cut) + pd.Timedelta(days=1)
    events, members, sectors, macro = (
        current_rows(market.source, table) for table in ("events", "membership", "sectors", "macro")
    )
    had_members = len(members) > 0
    members = members[~(members["start"] > day)]
    if had_members and members.empty:  # an empty table would make everything a member
        members = pd.DataFrame({"symbol": market.securities[:1], "start": day, "end": day})
    staying = ~(members["end"] <= day)
    jumps = _later_jumps(market, events, cut)
    tables: dict[TableName, pd.DataFrame] = {
        "events": pd.concat([events[events["date"] <= day], jumps]),
        "membership": members.assign(end=members["end"].mask(staying)),
        "sectors": sectors[~(sectors["start"] > day)],
        "macro": macro[macro["known"] <= day],
    }
    delisted = np.empty(0, object)
    if how == "scrambled":
        rng = np.random.default_rng(cut.toordinal())
        tickers = np.array(sorted(market.known_tickers), object)

        def some(share: float) -> Texts:
            return tickers[rng.random(len(tickers)) < share]

        later, delisted = macro[macro["known"] > day], np.setdiff1d(some(0.2), jumps["symbol"])
        invented: dict[TableName, dict[str, Any]] = {
            "events": {
                "date": day + pd.Timedelta(days=_DAYS_TO_DELISTING),
                "symbol": delisted,
                "kind": "delist",
            },
            "sectors": {"symbol": tickers, "start": next_day, "sector": rng.choice(["A", "B"], len(tickers))},
            "macro": {**later, "value": later["value"] * rng.normal(0, 2, len(later)) + 0.01},
        }
        if had_members:
            tables["membership"] = members.assign(end=members["end"].mask(staying, next_day))
            invented["membership"] = {"symbol": some(0.5), "start": next_day}
        for name, columns in invented.items():
            tables[name] = pd.concat([tables[name], pd.DataFrame(columns)], ignore_index=True)
    earlier = _tickers_before_renames(market, events[events["date"] > day], cut)
    if earlier:
        tables["splits"] = current_rows(market.source, "splits").replace({"symbol": earlier})
    ended = pa.array(delisted[_MOST_RELISTED:], pa.string())
    label, folder = f"{how}-after-{cut}", market.source.cache_folder
    source = _LaterData(
        market.source, label, tables, rebuilt_from, cut, how, earlier, ended, cache_folder=folder
    )
    return Market(source, None, market.trust_bars or cut)


def _later_jumps(market: Market, events: pd.DataFrame, cut: date) -> pd.DataFrame:
    """They stay, since they set earlier levels, but under the tickers of the cut."""
    jumps, row = events[(events["kind"] == "jump") & (events["date"] > pd.Timestamp(cut))], market.row(cut)
    names = np.append(market.tickers(row)[: market.listed[row]], market.securities[market.listed[row] :])
    columns = map(market.column, jumps["symbol"], day_numbers(jumps["date"]).tolist())
    return jumps.assign(symbol=pd.array(["" if at is None else names[at] for at in columns], "str"))


def _tickers_before_renames(market: Market, later_events: pd.DataFrame, cut: date) -> dict[str, str]:
    """Fields may be filed under a ticker that their security takes only after the cut."""
    if not (names := later_events.loc[later_events["kind"] == "rename", "other"].tolist()):
        return {}
    columns = market.fields.columns(pa.chunked_array([names]), np.full(len(names), day_number(cut)))
    then = market.tickers(market.row(cut))
    return {name: then[column] for name, column in zip(names, columns, strict=True) if column >= 0}


@dataclass(frozen=True)
class _LaterData(Replaced):
    rebuilt_from: date
    cut: date
    how: Alteration
    earlier_tickers: Mapping[str, str]
    ended: pa.Array  # the tickers whose bars stop with an invented delisting

    def bar_inputs(self) -> list[tuple[int, str]]:
        inputs = self.source.bar_inputs()
        return inputs and [*inputs, (day_number(self.rebuilt_from), self.label)]

    def read(self, table: TableName, columns: Sequence[str] | None = None) -> pa.Table:
        if table == "fields":
            return self._fields(self.source.read(table)).select(columns or SCHEMAS[table].names)
        if table == "bars":
            return pa.Table.from_batches(self.batches(table, columns or SCHEMAS[table].names))
        return super().read(table, columns)

    def read_field(self, name: str) -> pa.Table:
        return self._fields(self.source.read_field(name))

    def _fields(self, rows: pa.Table) -> pa.Table:
        """A removed value stays as a blank that is never known, so that its field can still be asked for."""
        later, values = pc.greater(rows["known"], pa.scalar(self.cut)), rows["value"].to_numpy()
        if self.how == "removed":
            changed = {"value": np.nan, "known": pa.scalar(NEVER_KNOWN.item())}
        else:  # by each value's own bits, so that it is the same however the rows are read
            changed = {"value": values * (3 * np.sin(values.view(np.int64) % 1009)) + 0.01}
        columns = {name: rows[name] for name in rows.column_names}
        columns |= {name: pc.if_else(later, new, rows[name]) for name, new in changed.items()}
        for ticker, earlier in self.earlier_tickers.items():
            columns["symbol"] = pc.if_else(pc.equal(rows["symbol"], ticker), earlier, columns["symbol"])
        return pa.table(columns)

    def batches(
        self, table: TableName, columns: Sequence[str], since: int = ALWAYS
    ) -> Iterator[pa.RecordBatch]:
        if table == "fields":
            for rows in self.source.batches(table, SCHEMAS[table].names):
                yield from self._fields(pa.table(rows)).select(columns).to_batches()
            return
        if table != "bars":
            yield from super().batches(table, columns)
            return
        cut = day_number(self.cut)
        if self.how == "removed" and since > cut:
            return
        for bars in self.source.batches(table, list(dict.fromkeys(["date", "symbol", *columns])), since):
            days = bars["date"].view(pa.int32()).to_numpy()
            if (later := days > cut).any():
                bars = bars.filter(~later) if self.how == "removed" else self._scrambled(bars, days, cut)
            if len(bars):
                yield bars.select(columns)

    def _scrambled(self, bars: pa.RecordBatch, days: Array, cut: int) -> pa.RecordBatch:
        """By each value's own bits and day, so that it is the same however the rows are read."""
        later = days > cut
        for field in set(bars.column_names) & set(BAR_FIELDS) - {"split"}:
            values = bars[field].to_numpy(zero_copy_only=False, writable=True)
            draws = values[later].view(np.int64) + days[later] + 997 * BAR_FIELDS.index(field)
            values[later] *= _NOISE.take(draws % len(_NOISE))
            bars = bars.set_column(bars.schema.get_field_index(field), field, pa.array(values))
        symbols = bars["symbol"].dictionary_encode()
        ended = np.asarray(pc.is_in(symbols.dictionary, self.ended)).take(symbols.indices)
        return bars.filter(~ended | (days <= cut + _DAYS_TO_DELISTING))
