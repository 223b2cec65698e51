"""A table, and its values as text, for pages and for the terminal."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

_SPELLINGS = {"p": "p", "t": "t", "pnl": "PnL", "r2": "R²", "sharpe": "Sharpe"}
_PHRASES = {
    "ours_as_paper": "Ours, as in the paper",
    "ours_with_dividends": "Ours, with dividends",
    "ours_tradable": "Ours, tradable",
    "holding_days": "Calendar days",
    "average_holding_days": "Average calendar days held",
}
_INITIALS = re.compile(r"(cer|cnn|eh|gru|ic|id|ir|lstm|mae|mlp|mse|mspe|nn|ols|qlike|rmse|rnn)\d?")
_UNGROUPED = ("year", "decade", "seed", "id", "order", "order_id", "fold", "decile")
_STATISTICS = {"t": ".2f", "p_value": ".3f"}  # whatever the unit of their row
_MOST_DECIMALS = 6
_DUST = 1e-7  # what rounding leaves of a difference, which must not set a column's decimals


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    frame: pd.DataFrame
    percent: Collection[str] = ()
    note: str = ""
    half: bool = False
    links: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column, an address a row
    headings: Mapping[str, str] = field(default_factory=dict)  # on a page, for columns whose names mislead
    marked: str | None = None  # the first cell of a row that stands out

    def heading(self, name: str) -> str:
        return self.headings.get(name) or ("" if name == "index" else label(name))


def label(name: str) -> str:
    """A field's name as a heading: `price_pnl` is "Price PnL". A name with capitals is left alone."""
    if name != name.lower():
        return name
    if name in _PHRASES:
        return _PHRASES[name]
    words = re.split("[_ ]", name)
    words = [word.upper() if _INITIALS.fullmatch(word) else _SPELLINGS.get(word, word) for word in words]
    text = " ".join(words).replace("newey west", "Newey-West").replace("clark west", "Clark-West")
    return text if words[0] in _SPELLINGS else text[:1].upper() + text[1:]


def is_numeric(column: pd.Series) -> bool:
    numbers = pd.api.types.is_float_dtype(column) or any(map(_is_number, column.dropna().head(20)))
    return numbers and column.name not in _UNGROUPED


def cells(table: Table) -> list[list[str]]:
    """Row by row. A column shares its decimals; in a table whose first column is `measure`, a row does."""
    names, rows = list(table.frame), table.frame.astype(object).to_numpy().tolist()
    by_column = [_decimals(values) for values in zip(*rows, strict=True)]
    shown = []
    for row in rows:
        measure = names[0] == "measure"
        by_row = _decimals([value for value in row if isinstance(value, float)]) if measure else None
        texts = []
        for name, value, decimals in zip(names, row, by_column, strict=True):
            if not _is_number(value):
                texts.append(label(value) if name == "measure" else _text(value))
            elif name in _UNGROUPED:
                texts.append(f"{value:.0f}")
            elif isinstance(value, int | np.integer):
                texts.append(f"{value:,}")
            elif form := _STATISTICS.get(name.rstrip("_0123456789")):  # t_21 is a t
                texts.append(number(value, form))
            elif name in table.percent or row[0] in table.percent:
                texts.append(number(value, ",.2%"))
            else:
                texts.append(number(value, f",.{decimals if by_row is None else by_row}f"))
        shown.append(texts)
    return shown


def number(value: float | None, form: str) -> str:
    """`form` is a format that may start with a plus. What rounds to zero has no minus."""
    sign = "+" * form.startswith("+")
    return format(value, f"{sign}z{form.removeprefix(sign)}") if _is_number(value) else "n/a"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and math.isfinite(value)


def _decimals(values: Any) -> int:
    """Enough for two digits of three values in four, and at least two; none for whole numbers."""
    sizes = [abs(value) for value in values if _is_number(value) and abs(value) > _DUST]
    if all(size % 1 == 0 for size in sizes):
        return 0
    return min(_MOST_DECIMALS, max(2, 1 - math.floor(math.log10(np.quantile(sizes, 0.25, method="lower")))))


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
