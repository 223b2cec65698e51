"""Strategies that trade a user's own weights or scores. A row's date is its decision date."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, cast

import numpy as np
from pydantic import AfterValidator, Field

from paperdesk.arrays import Bools, Floats, Ints, Texts
from paperdesk.data.files.sheet import ReadOptions
from paperdesk.data.files.weights import read_values
from paperdesk.errors import InputError, listed
from paperdesk.market.market import Market
from paperdesk.market.symbols import day_numbers
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Decision, Strategy, Targets
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.settings import unused

READ_OPTIONS = ("date_order", "decimal", "encoding", "sheet")
# The reader's messages name the options of `data import`, which here are settings.
_OPTION = re.compile(r"--(date-order|decimal|encoding|sheet) ")
_MOST_GROSS = 20  # beyond this, weights are percentages, shares or dollars


# Absolute, since a live account is run from any folder.
File = Annotated[Path, AfterValidator(lambda file: file.expanduser().absolute())]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, Field(description="for dates like 01/02/2024")]
DecimalMark = Annotated[Literal[".", ","] | None, Field(description="for numbers like 1.234")]
Encoding = Annotated[str, Field(description="such as cp1252 or utf-16")]
SheetName = Annotated[str | None, Field(description="of a workbook")]


@contextmanager
def read_options(strategy: Strategy) -> Iterator[ReadOptions]:
    """From the strategy's four settings of those types. An error in reading names the setting to give."""
    try:
        yield ReadOptions(**strategy.model_dump(include=set(READ_OPTIONS)))
    except InputError as error:
        raise InputError(_OPTION.sub(_as_setting, str(error))) from None


def unused_read_options(file: Path) -> dict[str, str]:
    """Those of the four that do not apply to that kind of file."""
    suffix = file.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return unused("on a workbook", "encoding")
    return unused(f"on {file.name}", "sheet", *["encoding"] * (suffix in (".parquet", ".pq")))


def _as_setting(option: re.Match[str]) -> str:
    return f"--set {option[1].replace('-', '_')}="


class _Table(NamedTuple):
    days: list[int]
    bounds: list[int]  # where each day's rows start, and where the last day's end
    names: Texts
    codes: Ints  # each row's place in `names`
    values: Floats
    keep: Bools | None

    def symbols(self, rows: slice) -> list[str]:
        return cast(list[str], self.names[self.codes[rows]].tolist())


class FromFile(Strategy):
    value_name: ClassVar[str]

    file: File = Field(description="CSV, Parquet or Excel; long (date, symbol, value) or wide")
    date_order: DateOrder = None
    decimal: DecimalMark = None
    encoding: Encoding = "utf-8"
    sheet: SheetName = None

    @cached_property
    def _table(self) -> _Table:
        with read_options(self) as options:
            rows = read_values(self.file, self.value_name, options)
        days, starts = np.unique(day_numbers(rows["date"]), return_index=True)
        keep, values = rows["keep"].to_numpy(bool), rows["value"].to_numpy(float)
        codes, names = rows["symbol"].factorize()
        bounds, kept = [*starts.tolist(), len(rows)], keep if keep.any() else None
        return _Table(days.tolist(), bounds, names.to_numpy(object), codes, values, kept)

    def unused_settings(self, market: Market) -> dict[str, str]:
        found = super().unused_settings(market) | unused_read_options(self.file)
        if self.schedule != "daily":
            due = np.flatnonzero(market.decision_days(self.schedule))
            rows = {
                int(row) for row in np.searchsorted(market.days, self._table.days) if row < len(market.days)
            }
            # It would neither move nor skip a row, so it can only be meant to restore the weights in between.
            if rows and rows < set(due[due >= min(rows)].tolist()):
                found |= unused("here, since the account holds on the dates that the file lacks", "schedule")
        return found

    def _check_data(self, market: Market) -> None:
        named = set(self._table.names)
        if not named & market.known_tickers:
            raise InputError(f"None of the symbols in {self.file}, such as {min(named)}, is in the data set.")

    def latest_day(self, until: int) -> int | None:
        """The file's last date up to that one, as days since 1970."""
        index = bisect_right(self._table.days, until)
        return self._table.days[index - 1] if index else None

    def same_rows(self, other: "FromFile", day: int) -> bool:
        """Whether both files say the same for that date, but for rounding."""
        ours, theirs = self._values_on(day), other._values_on(day)
        return list(ours) == list(theirs) and np.allclose(
            list(ours.values()), list(theirs.values()), 1e-9, 0, equal_nan=True
        )

    def _values_on(self, day: int) -> dict[str, float]:
        table = self._table
        rows = slice(table.bounds[bisect_left(table.days, day)], table.bounds[bisect_right(table.days, day)])
        return dict(zip(table.symbols(rows), table.values[rows].tolist(), strict=True))

    def _rows(self, view: MarketView) -> slice | None:
        """The latest rows dated since a decision was last due, so that a weekend's count on Monday."""
        table, day = self._table, view.day
        index = bisect_right(table.days, day) - 1
        if index < 0 or (
            table.days[index] < day and table.days[index] <= view.previous_decision_day(self.schedule)
        ):
            return None
        return slice(table.bounds[index], table.bounds[index + 1])


class Weights(FromFile):
    """Trades to the weights in a file, and holds on dates that it lacks. A cell may say `keep`."""

    value_name = "weight"

    def _check_data(self, market: Market) -> None:
        table = self._table
        wanted = set(table.names[np.bincount(table.codes, table.values != 0) > 0])
        if unknown := sorted(wanted - market.known_tickers):
            raise InputError(
                f"{self.file} gives a weight to {listed(unknown)}, "
                "which the data set lacks. Import those prices, or take the rows out."
            )
        gross = float(np.median(np.add.reduceat(np.nan_to_num(abs(table.values)), table.bounds[:-1])))
        if gross > _MOST_GROSS:
            raise InputError(
                f"The weights in {self.file} add up to about {gross:.0f} times equity on a date. "
                "Write 5% as 0.05 or 5%."
            )

    def decide(self, view: MarketView, account: Context) -> Decision:
        if (rows := self._rows(view)) is None:
            return None
        table = self._table
        kept = None if table.keep is None else table.keep[rows]
        return Targets.named(view, table.symbols(rows), table.values[rows], kept)


class Scores(FromFile, Ranking):
    """Ranks the members by the scores in a file, and holds on dates that it lacks."""

    value_name = "score"

    def scores(self, view: MarketView, account: Context) -> Floats | None:
        if (rows := self._rows(view)) is None:
            return None
        scores = np.full(view.width + 1, np.nan)  # the spare last entry takes the unlisted
        scores[view.columns(self._table.symbols(rows))] = self._table.values[rows]
        return scores[:-1]
