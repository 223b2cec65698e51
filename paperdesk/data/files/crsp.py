"""CRSP exports: a permanent number for each security, total returns, and delisting returns."""

import numpy as np
import pandas as pd

from paperdesk.arrays import Days
from paperdesk.data.files.column_names import simplified
from paperdesk.data.files.sheet import Sheet
from paperdesk.data.files.tidy import in_key_order
from paperdesk.market.symbols import canonical

_RETURNS = ("total_return", "delisting_return")
_NUMBERS = ("open", "high", "low", "close", "volume", *_RETURNS, "delisting_code")
_LABELS = ("symbol", "share_class", "delisting_flag")
COLUMNS = ("permno", *_NUMBERS, *_LABELS)
_FIRST_DELISTING_CODE = 200


def is_crsp(sheet: Sheet) -> bool:
    names = set(map(simplified, sheet.names))
    return sheet.find("permno") is not None or not names.isdisjoint({"prc", "dlyprc", "mthprc"})


def bars_and_events(
    sheet: Sheet, dates: Days, symbols: pd.Categorical | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`symbols` identifies the securities of a file without PERMNOs."""
    sheet.need("close")
    if sheet.find("total_return") is None:
        raise sheet.error("has CRSP prices without RET, so splits would look like losses. Export RET too.")
    for name in _RETURNS:
        if (position := sheet.find(name)) is not None:
            sheet, _ = sheet.blanked(position, r"\.?[a-z]")  # a letter says why a return is missing
    numbers = sheet.named_numbers(_NUMBERS)
    permnos = sheet.symbols(sheet.need("permno")) if symbols is None else symbols
    rows = pd.DataFrame({"date": dates, "permno": permnos, **numbers})
    prices = ["open", "high", "low", "close"]
    rows[prices] = rows[prices].abs().replace(0, np.nan)  # a minus marks the midpoint of the quotes
    rows[list(_RETURNS)] = rows[list(_RETURNS)].where(lambda returns: returns >= -1)  # -66, -99 and the like
    rows["volume"] = rows["volume"].where(rows["volume"] >= 0)
    for name in _LABELS:
        position = sheet.find(name) if symbols is None or name == "delisting_flag" else None
        rows[name] = "" if position is None else sheet.labels(position, canonical).astype("str")
    rows = in_key_order(rows, ["permno", "date"], sheet.origin)
    rows["symbol"] = _tickers(rows)
    _carry_unpriced_returns(rows)
    bars = rows[rows["close"].notna()]
    bars = bars.assign(symbol=bars["symbol"].astype("category"), adj_close=compounded(bars, bars["permno"]))
    return bars, _events(rows)


def _carry_unpriced_returns(rows: pd.DataFrame) -> None:
    """The return of a row without a price goes to the next bar or, after the last, to the delisting."""
    priced = rows["close"].notna()
    if not (loose := ~priced & rows["total_return"].notna()).any():
        return
    bars_left = priced[::-1].groupby(rows["permno"]).cumsum()[::-1]
    growth = (1 + rows["total_return"]).groupby([rows["permno"], bars_left]).cumprod()
    rows["total_return"] = growth - 1
    final = rows["permno"][loose & (bars_left == 0)].drop_duplicates(keep="last")
    stated = rows["delisting_return"].notna().groupby(rows["permno"]).transform("any")
    rows.loc[final.index[~stated[final.index]], "delisting_return"] = rows["total_return"]


def compounded(bars: pd.DataFrame, security: pd.Series) -> pd.Series:
    """A total-return price that starts at each security's first close. Rows are in order of date."""
    closes = bars["close"].groupby(security)
    earlier = closes.shift()
    growth = (1 + bars["total_return"]).fillna(bars["close"] / earlier).where(earlier.notna(), 1)
    return growth.groupby(security).cumprod() * closes.transform("first")


def _tickers(rows: pd.DataFrame) -> pd.Series:
    """Each row's ticker of the day, else its PERMNO. Securities that share a ticker get a suffix."""
    permnos = rows["permno"].astype("str")
    known = rows["symbol"].replace("", np.nan).groupby(rows["permno"]).ffill()
    tickers = known.groupby(rows["permno"]).bfill().fillna(permnos).astype("str")
    with_class = tickers.where(rows["share_class"] == "", tickers + "." + rows["share_class"])
    tickers = with_class.where(_shared(rows, tickers), tickers)
    return (tickers + "." + permnos).where(_shared(rows, tickers), tickers)


def _shared(rows: pd.DataFrame, tickers: pd.Series) -> pd.Series:
    """Whether another security ever has a row's ticker on a day when its own security has it."""
    priced = rows["close"].notna()
    clash = pd.DataFrame({"date": rows["date"], "ticker": tickers, "priced": priced}).duplicated(keep=False)
    return (clash & priced).groupby([rows["permno"], tickers]).transform("any")


def _events(rows: pd.DataFrame) -> pd.DataFrame:
    before = rows.groupby("permno")["symbol"].shift()
    renamed = before.notna() & (before != rows["symbol"])
    renames = rows[["date"]].assign(symbol=before, kind="rename", other=rows["symbol"])
    code = rows["delisting_code"]
    ended = (code >= _FIRST_DELISTING_CODE) | (code.isna() & rows["delisting_return"].notna())
    ended |= ~rows["delisting_flag"].isin(["", "N"]) & ~rows["permno"].duplicated(keep="last")
    delistings = rows[ended][["date", "symbol"]].assign(kind="delist", value=rows["delisting_return"][ended])
    # A ticker that passes to another security ends the first, though the export may not say so.
    spans = rows.groupby(["symbol", "permno"])["date"].agg(["min", "max"]).reset_index().sort_values("min")
    spans["date"] = spans.groupby("symbol")["min"].shift(-1) - pd.Timedelta(days=1)
    last_days = spans.groupby("permno")["max"].transform("max")
    unexplained = ~spans["permno"].isin(rows["permno"][ended]) & (spans["max"] == last_days)
    reused = spans[unexplained & (spans["date"] >= spans["max"])][["date", "symbol"]].assign(kind="delist")
    events = pd.concat([renames[renamed], delistings, reused], ignore_index=True)
    return events.reindex(columns=["date", "symbol", "kind", "value", "other", "ratio"])
