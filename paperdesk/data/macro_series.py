"""Macro series: our names for them, their units, and how long after its period each value is public."""

import re
from dataclasses import dataclass

import numpy as np

from paperdesk.arrays import Days
from paperdesk.market.symbols import canonical

NEVER_KNOWN = np.datetime64("2200-01-01")


@dataclass(frozen=True)
class Release:
    """A value is public `months` month ends, then `weekdays` weekdays, after the end of its period."""

    months: int = 0
    weekdays: int = 0
    percent: bool = False
    daily: bool = False
    hindsight: bool = False

    def known(self, dates: Days) -> Days:
        if self.hindsight:
            return np.full(len(dates), NEVER_KNOWN)
        if self.months:
            dates = month_ends(dates, self.months)
        return np.busday_offset(dates, self.weekdays, roll="backward") if self.weekdays else dates


WELCH_GOYAL = {
    **dict.fromkeys(["index", "bm", "tbl", "aaa", "baa", "lty", "rfree", "ltr", "corpr", "svar"], Release()),
    **dict.fromkeys(["crsp_spvw", "crsp_spvwx"], Release()),
    **dict.fromkeys(["infl", "ntis", "csp"], Release(months=1)),
    "d12": Release(months=3),  # interpolated towards the end of the quarter
    "e12": Release(months=6),  # likewise, and then reported a quarter late
}
FRENCH_FACTORS = ("mkt_rf", "smb", "hml", "rmw", "cma", "mom")
_BY_PATTERN = {
    rf"({'|'.join(FRENCH_FACTORS)})(_daily)?": Release(months=2),
    r"rf(_daily)?": Release(),  # a bill's return is fixed when it is bought
    r"vix|oil|gold": Release(daily=True),
    r"dgs\d+(mo)?|dtb\d+(wk|yr)?|t\d+y(\d+[my]|ie|ff)|dff|sofr|d?(aaa|baa)10y|daaa|dbaa": Release(
        weekdays=1, percent=True, daily=True
    ),
    r"tb\dms|gs\d+m?|aaa|baa|fedfunds": Release(weekdays=1, percent=True),
    r"unrate": Release(months=1, percent=True),
    r"cpiaucns|cpiaucsl|cpilfesl|indpro|payems": Release(months=1),
    r"usrec[dmpq]*": Release(hindsight=True),
}
_SYNONYMS = {
    "b_m": "bm",
    "mktrf": "mkt_rf",
    "umd": "mom",
    "wml": "mom",
    **dict.fromkeys(["vix", "vixcls"], "vix"),
    **dict.fromkeys(["oil", "wti", "crude", "dcoilwtico", "cl_f"], "oil"),
    **dict.fromkeys(["gold", "xauusd", "gc_f"], "gold"),
}


def series_name(text: str) -> str:
    """Our name for a column of a macro file, or for a FRED id."""
    name = re.sub(r"\W+", "_", canonical(text).lower()).strip("_")
    return _SYNONYMS.get(name, name)


def series_name_of_file(stem: str) -> str:
    """`wti-daily` holds oil."""
    words = (series_name(word) for word in re.split(r"[-_ .]", stem))
    return next((word for word in words if word in ("vix", "oil", "gold")), series_name(stem))


def listed_release(name: str) -> Release | None:
    listed = (release for pattern, release in _BY_PATTERN.items() if re.fullmatch(pattern, name))
    return next(listed, WELCH_GOYAL.get(name))


def cautious_release(days_between_values: float) -> Release:
    """For a series that we do not know: later than most statistics of its frequency come out."""
    if days_between_values < 20:
        return Release(weekdays=5)
    return Release(months=2 if days_between_values < 60 else 4 if days_between_values < 200 else 9)


def month_ends(dates: Days, months_later: int = 0) -> Days:
    ends: Days = (dates.astype("datetime64[M]") + months_later + 1).astype("datetime64[D]") - 1
    return ends
