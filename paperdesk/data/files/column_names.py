"""Vendors' names for each of our columns."""

import re
import unicodedata
from functools import lru_cache

# Names are compared as `simplified` leaves them. Where a file has two names for one column, the earlier wins.
_NAMES = {
    "date": """date dates tradedate tradingdate tradingday datetime timestamp observationdate dlycaldt
        mthcaldt caldt datadate yyyymmdd yyyymm exdate effectivedate decisiondate rebalancedate asofdate asof
        pricedate windowstart datum fecha data day month""",
    "time": "time",
    "symbol": """symbol ticker tickersymbol stocksymbol symbols tickers sym tic tsymbol code ric stock
        instrument asset security name""",
    "open": """open openprice openingprice pxopen openprc dlyopen prcod ouv ouverture eroffnung eroffn erster
        apertura abertura otwarcie""",
    "high": "high highprice pxhigh askhi dlyhigh prchd plushaut hoch maximo massimo maxima najwyzszy",
    "low": "low lowprice pxlow bidlo dlylow prcld plusbas tief minimo minima najnizszy",
    "close": """close closelast closeprice closingprice pxlast prc dlyprc mthprc dlyclose prccd last lastprice
        price dernier cloture schluss schlusskurs zuletzt cierre ultimo fechamento zamkniecie""",
    "adj_close": """adjclose adjustedclose adjcloseprice adjustedcloseprice closeadj closeadjusted adjusted
        adjprice adjustedprice""",
    "traded_close": "closeunadj unadjclose unadjustedclose closeunadjusted",
    "volume": "volume vol pxvolume dlyvol mthvol cshtrd sharestraded volumen wolumen",
    "dividend": "dividend dividends dividendamount divcash exdividend cashdividend",
    "split": "split splits stocksplits splitcoefficient splitfactor splitratio",
    "permno": "permno lpermno",
    "share_class": "shrcls shareclass",
    "total_return": "ret dlyret mthret",
    "delisting_return": "dlret delret",
    "delisting_code": "dlstcd",
    "delisting_flag": "dlydelflg mthdelflg",
    "asset_class": "assetclass",
    "share_factor": "ajexdi",
    "return_factor": "trfd",
    "side": "side direction",
    "start": """start startdate from fromdate validfrom dateadded added begin begindate entrydate since
        mbrstartdt""",
    "end": """end enddate to todate thru validto dateremoved removed ending exitdate until mbrenddt""",
    "sector": "sector gicssector sectorname gsector industry",
    "kind": "kind event eventtype action type",
    "value": "value weight weights targetweight score scores signal forecast prediction amount",
    "other": "other newsymbol newticker acquirer child",
    "ratio": "ratio",
    "series": "series seriesid",
    "known": "known published releasedate realtimestart",
}
ALIASES = {ours: tuple(names.split()) for ours, names in _NAMES.items()}
_OURS = {name: ours for ours, names in ALIASES.items() for name in names}
_DECORATION = re.compile(r"^\d\. |(?<=.)(\(.*\)|\[.*\])")  # as in "4. close" and "Close (USD)"


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """A name without case, accents, punctuation or units."""
    plain = unicodedata.normalize("NFKD", _DECORATION.sub("", name.strip())).lower()
    return "".join(filter(str.isalnum, plain))


def our_name(name: str) -> str | None:
    return _OURS.get(simplified(name))
