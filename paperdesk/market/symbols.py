"""One spelling for each ticker, whatever vendor it came from."""

import re
import unicodedata
from functools import lru_cache

_SHARE_CLASS = re.compile(r"([A-Z]+)[-/ ]([A-Z])")


@lru_cache(maxsize=65_536)
def canonical(symbol: str) -> str:
    """Upper case, with a dot before a share class (BRK-B is BRK.B) and without Stooq's `.US`."""
    spelled = unicodedata.normalize("NFKC", symbol).strip().upper().removesuffix(".").removesuffix(".US")
    share_class = _SHARE_CLASS.fullmatch(spelled)
    return ".".join(share_class.groups()) if share_class else spelled
