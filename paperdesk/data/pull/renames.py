"""Changes of ticker. Vendors file a company's whole history under its newest one."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from paperdesk.data.stored_bars import StoredBars
from paperdesk.market.symbols import ALWAYS, day_numbers, days_by_label
from paperdesk.market.tables import joined

# Old ticker, new ticker and about the first day under the new one, for members of the S&P 500.
# Model-labelled: a language model wrote them from memory, beside the published spells. No vendor was asked.
_PAST = """
    KORS CPRI 2019-01-02   PX   LIN  2018-10-31   WYND TNL  2021-02-17   HRS  LHX  2019-06-01
    DWDP DD   2019-06-03   TMK  GL   2019-08-08   BHGE BKR  2019-10-18   HCP  PEAK 2019-11-05
    SYMC NLOK 2019-11-05   CBS  VIAC 2019-12-05   BBT  TFC  2019-12-09   JEC  J    2019-12-10
    FII  FHI  2020-02-03   IR   TT   2020-03-03   UTX  RTX  2020-04-03   ARNC HWM  2020-04-06
    CTL  LUMN 2020-09-18   MYL  VTRS 2020-11-17   LB   BBWI 2021-08-03   COG  CTRA 2021-10-04
    WLTW WTW  2022-01-20   VIAC PARA 2022-02-17   HFC  DINO 2022-03-15   ADS  BFH  2022-04-04
    DISCA WBD 2022-04-11   BLL  BALL 2022-05-10   FB   META 2022-06-09   ANTM ELV  2022-06-28
    NLOK GEN  2022-11-08   FBHS FBIN 2022-12-19   PKI  RVTY 2023-05-16   FISV FI   2023-06-07
    RE   EG   2023-07-10   ABC  COR  2023-08-30   CDAY DAY  2024-02-01   PEAK DOC  2024-03-04
    FLT  CPAY 2024-03-25   GPS  GAP  2024-08-22   CCE  CCEP 2018-11-07   PARA PSKY 2025-08-07
    FI   FISV 2025-11-11   MMC  MRSH 2026-01-14   BK   BNY  2026-05-21
"""
PAST_RENAMES = sorted(
    (pd.Timestamp(day), old, new) for old, new, day in np.reshape(_PAST.split(), (-1, 3)).tolist()
)
_COMPARED, _FEWEST_COMPARED = pd.Timedelta(days=30), 5
_ROUNDING = 1e-3


def under_newest_tickers(
    spells: pd.DataFrame, today: pd.Timestamp, listed: Collection[str] = ()
) -> pd.DataFrame:
    """The spells, with past renames followed. `listed` are today's members, for the S&P 500's spells.

    In any other list a ticker may mean another company, so a spell moves only if it ends at the rename.
    """
    for day, old, new in PAST_RENAMES:
        moving = (spells["symbol"] == old) & ~(spells["start"] >= day)
        if not listed:
            moving &= abs(spells["end"] - day) <= _COMPARED
        list_lags = old in listed and not (spells["symbol"] == new).any() and new not in listed
        if day > today or list_lags or not moving.any():
            continue
        moved = spells[moving].assign(symbol=new)
        # Where the new ticker has spells of its own from then on, an old one that goes on is another company.
        if ((spells["symbol"] == new) & (spells["start"] >= day - _COMPARED)).any():
            reused = spells[moving & ~(spells["end"] <= day)].assign(start=day)
            moved["end"] = moved["end"].where(moved["end"] <= day, day)
            moved = pd.concat([moved, reused])
        spells = joined("membership", [spells[~moving], moved])
    return without_overlaps(spells)


def without_overlaps(spells: pd.DataFrame) -> pd.DataFrame:
    """A symbol's spells that touch or overlap become one."""
    spells = spells.sort_values(["symbol", "start"], na_position="first", ignore_index=True)
    ends = pd.Series(day_numbers(spells["end"])).groupby(spells["symbol"]).cummax()
    goes_on = day_numbers(spells["start"], ALWAYS) <= ends.groupby(spells["symbol"]).shift()
    runs = (~goes_on).cumsum()
    last_ends = spells["end"].groupby(runs).max().mask(spells["end"].isna().groupby(runs).any())
    return joined("membership", [spells[~goes_on].assign(end=last_ends.to_numpy())])


def proven_renames(stored: StoredBars, stopped: Collection[str], newcomers: pd.DataFrame) -> pd.DataFrame:
    """Events for the stopped symbols whose last month of closes is found again in a newcomer's bars."""
    if not stopped or newcomers.empty:
        return joined("events")
    last_days = stored.last_days[sorted(stopped)]
    old = stored.since(days_by_label(last_days - _COMPARED))
    new = newcomers[newcomers["date"] >= old["date"].min()].pivot(
        index="date", columns="symbol", values="close"
    )
    found = {}
    for symbol, bars in old.groupby("symbol", observed=True):
        theirs = new.reindex(bars["date"])
        same = np.isclose(theirs, bars[["close"]], rtol=_ROUNDING, atol=0).sum(axis=0)
        twins = new.columns[same >= max(len(bars) * 0.9, _FEWEST_COMPARED)]
        if len(twins) == 1 and bars["close"].nunique() >= _FEWEST_COMPARED:
            day = last_days[symbol] + pd.Timedelta(days=1)
            found[twins[0]] = {"date": day, "symbol": symbol, "kind": "rename", "other": twins[0]}
    return joined("events", [pd.DataFrame(found.values())])
