"""Which symbols a price file is about, as its name or its columns' names say."""

import re

import numpy as np
import pandas as pd

from paperdesk.data.files.aliases import our_name, simplified
from paperdesk.data.files.layout import LEVELS
from paperdesk.data.files.sheet import Sheet
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS

_FIELD_AND_SYMBOL = (
    re.compile(rf"(.+){re.escape(LEVELS)}(.+)"),
    re.compile(r"\('(.+)', '(.+)'\)"),
    re.compile(r"(?i)(.+?)[._ ]((?:adj[a-z]*[._ ]*)?[a-z]+)"),
    re.compile(r"(?i)((?:adj[a-z]*[._ ]*)?[a-z]+)[._ ](.+)"),
)
_TICKER = re.compile(r"\^?(?:[A-Z0-9&]{1,12}|(?i:[a-z0-9]{1,5}))(?:[-.=/ ](?i:[a-z]{1,4})){0,2}")
_NOT_A_TICKER = re.compile(
    "data|prices?|stocks?|bars|daily|quotes?|close|table|file|input|test|export|chart|hist|csv|ohlcv?|eod"
    "|raw|adj|usd|eur|nyse|nasdaq|crsp|yahoo|stooq|new|old|more|part\\d*"
)


def symbols_of_rows(sheet: Sheet) -> pd.Categorical:
    position, symbol = sheet.find("symbol"), sheet.options.symbol or _symbol_in(sheet.stem)
    if position is not None and not (symbol and _names_one_company(sheet, position)):
        return sheet.symbols(position)
    if not symbol:
        raise sheet.error("does not say which symbol it prices. Add a symbol column, or give --symbol.")
    return pd.Categorical.from_codes(
        np.zeros(len(sheet), np.int8), pd.Index([canonical(symbol)], dtype="str")
    )


def _names_one_company(sheet: Sheet, position: int) -> bool:
    """Whether the column says "Coca-Cola Co" throughout, rather than a ticker."""
    if simplified(sheet.names[position]) not in ("name", "security") or sheet.is_mapped(position):
        return False
    names = sheet.labels(position).categories
    return len(names) == 1 and (" " in names[0] or not names[0].isupper())


def _symbol_in(stem: str) -> str | None:
    """The ticker in a file's name: AAPL, brk-b, BRK_B, aapl_us_d or "AAPL Historical Data"."""
    if stooq := re.search(r"(?:^|_)([a-z-]+)_us_[dm]$", stem):
        return stooq[1]
    stem = re.sub(r" ?\(\d+\)$|(?<=[A-Za-z])[-_ ](?:19|20)\d\d$", "", stem)
    stem = re.sub(r"^([A-Z]+)_([A-Z])$|^([A-Za-z]+)[_ ]([ABab])(?=$|_)", r"\1\3.\2\4", stem)
    if re.fullmatch(r"[a-z]+\d+|[a-z]+\.[a-z]{1,2}", stem) and not _NOT_A_TICKER.match(stem):
        return stem
    words = re.split(r"[_ ]|-(?=[a-z]{4})", stem)
    named = [
        word
        for word in words
        if not _NOT_A_TICKER.fullmatch(word.lower()) or (word.isupper() and word == stem)
    ]
    tickers = [word for word in named if _TICKER.fullmatch(word) and (word.isupper() or len(named) == 1)]
    return tickers[0] if len(tickers) == 1 and (tickers[0] == stem or not tickers[0].isdigit()) else None


def columns_by_symbol(sheet: Sheet, date: int) -> dict[tuple[str, str], int]:
    """Each (field, symbol)'s column, where symbols stand side by side. Empty for a long table."""
    if not sheet.options.wide and (sheet.find("close") is not None or sheet.find("adj_close") is not None):
        return {}
    others = sheet.symbol_columns(date)
    if not sheet.options.wide:
        pairs = {pair: position for position in others if (pair := _field_and_symbol(sheet.names[position]))}
        if any(field in ("close", "adj_close") for field, _ in pairs):
            return pairs
        if len(others) == 1 and sheet.options.symbol:
            return {("close", canonical(sheet.options.symbol)): others[0]}
        names = [sheet.names[position] for position in others]
        capitals_tell = not sheet.names[date].isupper()  # beside "Date", LOW is a ticker
        tickers = [
            name
            for name in names
            if _TICKER.fullmatch(name) and (our_name(name) is None or (capitals_tell and name.isupper()))
        ]
        if len(names) < 3:  # "Kurs" alone is a word, not a ticker
            tickers = [name for name in tickers if name.isupper() or not name.istitle()]
        fields = {our_name(name) for name in names} & {"high", "volume", "value", "sector", "start"}
        remarks = len(sheet.other_columns(date)) - len(others)
        if fields or sheet.symbol_column() is not None or 2 * len(tickers) <= len(names) + remarks:
            raise sheet.lacks("close", "If each column is a symbol's prices, give --wide.")
    columns = {("close", canonical(sheet.names[position])): position for position in others}
    if len(columns) < len(others):
        raise sheet.error("has two columns for one symbol. Remove or rename one.")
    return columns


def _field_and_symbol(name: str) -> tuple[str, str] | None:
    for pattern in _FIELD_AND_SYMBOL:
        if parts := pattern.fullmatch(name):
            # LOW and OPEN are tickers too, but a field's name is not in capitals beside them.
            for field, symbol in sorted(
                [parts.groups(), parts.groups()[::-1]], key=lambda pair: pair[0].isupper()
            ):
                if (ours := our_name(field)) in BAR_FIELDS and ours:
                    return ours, canonical(symbol)
    return None
