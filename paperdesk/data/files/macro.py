"""Macro series from Welch and Goyal, Kenneth French, FRED, or any table of dates and values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from paperdesk.arrays import Days, Floats
from paperdesk.data import macro_series as series
from paperdesk.data.files.cells import first_close_after, is_date
from paperdesk.data.files.column_names import simplified
from paperdesk.data.files.formats import Source, open_sheet
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.data.files.tidy import in_key_order
from paperdesk.market.calendar import FIRST_MODERN_YEAR, sessions
from paperdesk.market.macro import BILL_RATES

_NEWER_WELCH_GOYAL = {"price": "index", "ret": "crsp_spvw", "retx": "crsp_spvwx"}
_FRENCH_MISSING = (-99.99, -999)
_USUAL_DAYS_BETWEEN = 30.0
_HIGHEST_BILL_RATE = 0.55


def read_macro(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`series, date, value, known`: the last day of each period, and the day when its value was public."""
    return macro_of(open_sheet(source, options))


def macro_of(sheet: Sheet) -> pd.DataFrame:
    if sheet.find("series") is not None:
        parts = _long(sheet)
    elif is_welch_goyal(sheet):
        parts = _welch_goyal(sheet)
    elif _is_french(sheet):
        parts = _french(sheet)
    else:
        parts = _plain(sheet)
    if not any(len(part) for part in parts):
        raise sheet.error("has no values. Give a file with a date column and a column for each series.")
    rows = pd.concat(parts)
    for name, highest in rows.groupby("series")["value"].max().items():
        if (yearly := highest * BILL_RATES.get(name, 0)) > _HIGHEST_BILL_RATE:
            raise sheet.error(
                f"has {name} values by which cash would earn {yearly:.0%} a year. Write rates as "
                "fractions: tbl for a year, rf for a month and rf_daily for a day."
            )
    return in_key_order(rows, ["series", "date", "known"], sheet.origin)


def is_welch_goyal(sheet: Sheet) -> bool:
    return {"d12", "e12"} <= set(map(simplified, sheet.names))


def is_macro(sheet: Sheet) -> bool:
    """Whether a publisher of macro series plainly made this file."""
    return "observationdate" in map(simplified, sheet.names) or _is_french(sheet)


def _is_french(sheet: Sheet) -> bool:
    names = {series.series_name(name) for name in sheet.names[1:]}
    return "mkt_rf" in names or (bool(names) and names <= set(series.FRENCH_FACTORS))


def _rows(name: str, dates: Days, values: Floats, release: series.Release | None = None) -> pd.DataFrame:
    given = ~np.isnan(values)
    dates, values = dates[given], values[given]
    gaps = np.diff(np.unique(dates)).astype(int)
    release = release or series.listed_release(name)
    days_between = float(np.median(gaps)) if len(gaps) else _USUAL_DAYS_BETWEEN
    name = "rf_daily" if name == "rf" and days_between < 5 else name
    if not (release and release.daily) and (dates == dates.astype("datetime64[M]")).all():
        # FRED dates a month, quarter or year by its first day.
        dates = series.month_ends(dates, max(round(days_between / 30.4), 1) - 1)
    release = release or series.cautious_release(days_between)
    values = _fractions(values) if release.percent else values
    return pd.DataFrame({"series": name, "date": dates, "value": values, "known": release.known(dates)})


def _fractions(percentages: Floats) -> Floats:
    return np.round(percentages / 100, 14)


def _long(sheet: Sheet) -> list[pd.DataFrame]:
    """Our own layout, whose values are fractions already."""
    names = sheet.labels(sheet.need("series"), series.series_name)
    dates, [values] = sheet.dates(sheet.date_column()), sheet.numbers([sheet.need("value")])
    if (known_at := sheet.find("known")) is not None:
        known = first_close_after(sheet.stamps(known_at))
        rows = pd.DataFrame({"series": names.astype("str"), "date": dates, "value": values, "known": known})
        return [rows.dropna()]
    parts = []
    for name in names.categories:
        listed = series.listed_release(name)
        release = listed and replace(listed, percent=False)
        parts.append(_rows(name, dates[names == name], values[names == name], release))
    return parts


def _welch_goyal(sheet: Sheet) -> list[pd.DataFrame]:
    names = (series.series_name(name) for name in sheet.names)
    ours = {_NEWER_WELCH_GOYAL.get(name, name): position for position, name in enumerate(names)}
    ours = {name: position for name, position in ours.items() if name in series.WELCH_GOYAL}
    dates = series.month_ends(sheet.dates(sheet.date_column()))
    columns = zip(ours, sheet.numbers(ours.values()), strict=True)
    return _by_last_session(
        [_rows(name, dates, values, series.WELCH_GOYAL[name]) for name, values in columns]
    )


def _by_last_session(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """These series are made of New York's closes, so what a month's end knows, its last session knows."""
    rows = pd.concat(parts)
    known = rows["known"].to_numpy().astype("M8[D]")
    modern = known.astype("M8[Y]") >= np.datetime64(str(FIRST_MODERN_YEAR))
    if modern.any():
        days = sessions("XNYS", known[modern].min().item().year - 1, known.max().item().year)
        known[modern] = days[days.searchsorted(known[modern], "right") - 1]
    return [rows.assign(known=known)]


def _french(sheet: Sheet) -> list[pd.DataFrame]:
    date = sheet.date_column()
    keys = sheet.labels(date)
    titles = [key for key in keys.categories if not (is_date(key) or (key[:1].isdigit() and len(key) != 4))]
    sheet = sheet.where(np.cumsum(keys.isin(titles)) == 0)  # annual tables follow the first
    dates, positions = sheet.dates(date), sheet.other_columns(date)
    table = np.array(sheet.numbers(positions))
    table[np.isin(table, _FRENCH_MISSING)] = np.nan
    given = table[~np.isnan(table)]
    # French gives percentages to two places. Copies that hold fractions need four, and are small.
    if np.allclose(given, given.round(2), rtol=0, atol=1e-9) or np.abs(given).mean() > 0.1:
        table = _fractions(table)
    monthly = len(np.unique(dates.astype("datetime64[M]"))) == len(dates)
    names = [series.series_name(sheet.names[at]) + ("" if monthly else "_daily") for at in positions]
    parts = [_rows(name, dates, values) for name, values in zip(names, table, strict=True)]
    return _by_last_session(parts) if monthly else parts


def _plain(sheet: Sheet) -> list[pd.DataFrame]:
    date = sheet.date_column()
    positions = [position for position in sheet.other_columns(date) if sheet.holds_numbers(position)]
    names = [series.series_name(sheet.names[position]) for position in positions]
    unnamed = sheet.find("value") if len(positions) == 1 else None
    if (only := sheet.find("close") or unnamed) is not None:
        if not sheet.stem:
            raise sheet.error(f"does not say which series {sheet.names[only]!r} is. Rename that column.")
        positions, names = [only], [series.series_name_of_file(sheet.stem)]
    dates = sheet.dates(date)
    parts = []
    for name, position, values in zip(names, positions, sheet.numbers(positions), strict=True):
        listed = series.listed_release(name)
        if listed and sheet.blanked(position, ".*%")[1].any():  # reading 4.2% has made it a fraction
            listed = replace(listed, percent=False)
        parts.append(_rows(name, dates, values, listed))
    return parts
