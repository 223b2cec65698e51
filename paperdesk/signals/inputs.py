"""What models build inputs from: a training window, the same day some months back, and z-scores."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from paperdesk.arrays import Array, Bools, Days, Floats, Ints
from paperdesk.data.macro_series import month_ends
from paperdesk.errors import InputError, counted
from paperdesk.market.view import MarketView

_HISTORY_MAY_LACK = timedelta(31)


def window_start(view: MarketView, years: int, least_years: int | None = None) -> int:
    """The first row of the view's last `years` years, of which `least_years` (by default all) must exist."""

    def years_ago(count: int) -> date:
        # Counted from the month's end, so that a window that ends on Friday 29 December is whole years.
        month = (np.datetime64(view.date, "M") + 1) - 12 * count
        day: date = month.astype("M8[D]").item()
        return day

    least = min(years, least_years or years)
    if least >= view.date.year or view.dates[0].item() > years_ago(least) + _HISTORY_MAY_LACK:
        raise InputError(
            f"Training needs {counted(least, 'year')} of prices up to {view.date}, "
            f"but the data starts on {view.dates[0]}."
        )
    return int(view.dates.searchsorted(np.datetime64(years_ago(min(years, view.date.year - 1)))))


def ends_month(view: MarketView) -> bool:
    return view.row in view.month_ends()[-1:]


def days_months_ago(view: MarketView, months: ArrayLike) -> Days:
    """The same day of each earlier month; from a month's last session, each month's last day."""
    today = view.dates[-1]
    month = today.astype("M8[M]")
    earlier = month - np.asarray(months)
    days = month_ends(earlier)
    if not ends_month(view):
        days = np.minimum(days, earlier + (today - month))
    no_later: Days = np.minimum(days, today)
    return no_later


def rows_by(view: MarketView, days: Days) -> Ints:
    """The last row on or before each day; -1 before the data starts."""
    return view.dates.searchsorted(days, side="right") - 1


def values_at(view: MarketView, field: str, rows: Ints, columns: Ints) -> Floats:
    """Rows by columns; NaN for a row before the data starts."""
    first = max(0, int(rows.min(initial=view.row)))
    values: Floats = view.array(field, view.row + 1 - first)[np.maximum(rows - first, 0)][:, columns]
    values[rows < 0] = np.nan
    return values


def in_order_of_id(view: MarketView, wanted: Bools) -> Ints:
    """Those columns, in an order that does not depend on how far back the data set goes."""
    columns = np.flatnonzero(wanted)
    return columns[view.securities[columns].argsort()]


def scaler_of(values: Array, ddof: int) -> Floats:
    """Each column's mean and deviation. One that is empty or constant is scaled to nothing."""
    known = pd.DataFrame(values, dtype=float)
    deviation = known.std(ddof=ddof).where(known.max() > known.min(), np.inf)
    return np.array([known.mean().fillna(0), deviation])


def z_scores(values: Array, scaler: Floats, limit: float = np.inf) -> Array:
    """In float32. A missing value counts as the mean."""
    mean, deviation = scaler
    return np.asarray(np.nan_to_num((values - mean) / deviation).clip(-limit, limit), np.float32)
