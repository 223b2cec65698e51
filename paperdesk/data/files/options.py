"""What a user can say about a file that the file does not say for itself."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from paperdesk.data.files.aliases import ALIASES
from paperdesk.errors import InputError, unknown_name

DATE_ORDERS = ("dmy", "mdy", "ymd")
BASES = ("raw", "split-adjusted", "adjusted")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, by the file's name for it: {"Kurs": "close"}."""
    header: Sequence[str] = ()
    """The names of the columns of a file that has no header."""
    date_order: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    symbol: str | None = None
    """The symbol of a price file that names none."""
    basis: str | None = None
    wide: bool = False
    """Every column but the date is a symbol, however it is spelled."""
    to_daily: bool = False
    """Combine intraday bars into one bar a day."""

    def mapped(self, name: str) -> str | None:
        """Our name for a column, if the user has given one."""
        given = (ours for theirs, ours in self.columns.items() if theirs.strip().lower() == name.lower())
        return next(given, None)

    def __post_init__(self) -> None:
        for kind, value, choices in [
            ("date order", self.date_order, DATE_ORDERS),
            ("price basis", self.basis, BASES),
            *(("column", ours, tuple(ALIASES)) for ours in self.columns.values()),
        ]:
            if value is not None and value not in choices:
                raise unknown_name(kind, value, choices)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark cannot be {self.decimal!r}. Use '.' or ','.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise unknown_name("encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]) from None
