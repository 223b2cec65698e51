"""The values that pass between the book-keeper, the brokers and the ledger. Arrays run in parallel."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from paperdesk.arrays import Bools, Floats, Ints

Status = Literal["open", "filled", "shrunk", "rejected", "replaced", "cancelled", "expired"]
OrderKind = Literal["trade", "delisting", "takeover", "liquidation"]
SHARE_TOLERANCE = 5e-7  # half the smallest fraction of a share that is traded: any less is float rounding
PRESUMED = "so it is presumed delisted"  # ends the reason of such an order, by which a restart finds it


class Kind(IntEnum):
    """How an order that is a trade fills. The ledger has the name, in lower case."""

    TRADE = 0  # as the account's --fill says
    LIMIT = 1
    CLOSE = 2
    TAKE_PROFIT = 3
    STOP_LOSS = 4
    TRAILING_STOP = 5


DECIDED_KINDS = ("trade", "limit", "close")  # of the orders that a decision places


class Stops(NamedTuple):
    """Fractions of a holding's average price or, for the last, of its best close."""

    stop_loss: float | None = None
    take_profit: float | None = None
    trailing_stop: float | None = None


class Terms(NamedTuple):
    """What a decision says of some of its targets, beyond their weights. NaN says nothing."""

    columns: Ints
    limit_price: Floats
    at_close: Bools
    stops: Floats  # a row for each of `Stops`; infinity lifts the account's

    @property
    def has_stops(self) -> bool:
        return not np.isnan(self.stops).all()

    def table(self) -> Floats:
        """A row for each of `TERMS`."""
        return np.vstack([self.limit_price, np.where(self.at_close, 1.0, np.nan), self.stops])

    @classmethod
    def of_table(cls, columns: Ints, table: Floats) -> "Terms | None":
        said = ~np.isnan(table).all(axis=0)
        return (
            cls(columns[said], table[0, said], table[1, said] == 1, table[2:, said]) if said.any() else None
        )


TERMS = ("limit_price", "at_close", *Stops._fields)


@dataclass(frozen=True)
class Rules:
    max_gross: float = 2.0
    maintenance: float = 0.25  # equity as a share of gross exposure
    max_volume: float | None = None  # the share of a day's volume that may be traded
    fractional: bool = False
    delist_after: int = 15  # bars

    def round_down(self, shares: Floats) -> Floats:
        return np.trunc(shares * 1e6) / 1e6 if self.fractional else np.trunc(shares)


@dataclass(slots=True)
class Orders:
    ids: Ints
    rows: Ints  # when each was placed
    columns: Ints
    quantity: Floats  # negative for a sale
    unfilled: Floats
    kind: OrderKind = "trade"
    # Both None, where all are plain trades.
    kinds: Ints | None = None
    levels: Floats | None = None  # a limit price, or the level that set a stop off

    def are(self, kind: Kind) -> Bools:
        found: Bools = (
            np.full(len(self.ids), kind == Kind.TRADE) if self.kinds is None else self.kinds == kind
        )
        return found

    def are_stops(self) -> Bools:
        return self.are(Kind.STOP_LOSS) | self.are(Kind.TRAILING_STOP)

    def terms(self) -> tuple[Ints, Floats]:
        """The kinds and the levels, spelled out."""
        if self.kinds is None or self.levels is None:
            return np.zeros(len(self.ids), np.intp), np.full(len(self.ids), np.nan)
        return self.kinds, self.levels

    def with_terms(self, columns: Ints, kinds: Ints, levels: Floats) -> "Orders":
        """Those for the orders in these columns."""
        _, ours, theirs = np.intersect1d(self.columns, columns, return_indices=True)
        if not kinds[theirs].any():
            return self
        now_kinds, now_levels = self.terms()[0].copy(), self.terms()[1].copy()
        now_kinds[ours], now_levels[ours] = kinds[theirs], levels[theirs]
        return replace(self, kinds=now_kinds, levels=now_levels)

    def on_terms_of(self, earlier: "Orders | None") -> "Orders":
        """For orders that stand in for others. Terms hold for one side only."""
        if earlier is None or earlier.kinds is None:
            return self
        _, ours, theirs = np.intersect1d(self.columns, earlier.columns, return_indices=True)
        alike = earlier.take(theirs[self.unfilled[ours] * earlier.unfilled[theirs] > 0])
        return self.with_terms(alike.columns, *alike.terms())

    def take(self, which: Bools | Ints) -> "Orders":
        taken = Orders(
            self.ids[which],
            self.rows[which],
            self.columns[which],
            self.quantity[which],
            self.unfilled[which],
            self.kind,
        )
        if self.kinds is not None and self.levels is not None and (kinds := self.kinds[which]).any():
            taken.kinds, taken.levels = kinds, self.levels[which]
        return taken

    def joined(self, other: "Orders") -> "Orders":
        both = Orders(
            np.append(self.ids, other.ids),
            np.append(self.rows, other.rows),
            np.append(self.columns, other.columns),
            np.append(self.quantity, other.quantity),
            np.append(self.unfilled, other.unfilled),
        )
        if self.kinds is not None or other.kinds is not None:
            (kinds, levels), (more_kinds, more_levels) = self.terms(), other.terms()
            both.kinds, both.levels = np.append(kinds, more_kinds), np.append(levels, more_levels)
        return both.take(both.columns.argsort())


class Fills(NamedTuple):
    row: int
    order_ids: Ints
    columns: Ints
    quantity: Floats
    price: Floats
    fee: Floats
    quote: Floats  # the price before slippage
    position: Floats  # shares held afterwards


class Outcome(NamedTuple):
    """How orders ended, or that they still wait."""

    row: int
    orders: Orders
    status: Status
    reason: str | None = None


class Booking(NamedTuple):
    """A change to one holding that is not a fill."""

    row: int
    column: int
    kind: str
    quantity: float
    cash: float
    position: float  # the holding that it concerns; its sign tells the side
    note: str
    former: str = ""  # the security to book it under, where the market no longer has that one


class Rescaling(NamedTuple):
    """Each share of a holding became so many."""

    column: int
    ratio: float


Move = Fills | Booking | Rescaling


class Holdings(NamedTuple):
    """What is known of each holding besides its shares, with an entry a column of the market."""

    average_cost: Floats  # a share, before costs
    entry_rows: Ints
    paid_out: Floats  # a share, in dividends and spin-offs since it was bought
    best_close: Floats  # NaN without a trailing stop
    stops: Floats  # those that the strategy set, as in `Terms`

    @classmethod
    def blank(cls, width: int) -> "Holdings":
        unknown = np.full((1 + len(Stops._fields), width), np.nan)
        return cls(np.zeros(width), np.zeros(width, np.intp), np.zeros(width), unknown[0], unknown[1:])


class Positions(NamedTuple):
    row: int
    columns: Ints
    quantity: Floats
    price: Floats
    borrow_rate: Floats | None = None  # for the night that follows, where it differs by stock


class DayResult(NamedTuple):
    """pnl = price_pnl + dividends + interest - fees - slippage - borrow."""

    row: int
    equity: float
    cash: float
    long_value: float
    short_value: float  # negative
    pnl: float
    price_pnl: float
    dividends: float
    interest: float
    fees: float
    slippage: float
    borrow: float
    traded: float
    fills: int
    cash_flow: float  # deposits less withdrawals; with `pnl`, the change in equity
    units: float


@dataclass(slots=True)
class Flows:
    """What the day has brought so far."""

    price_pnl: float = 0.0  # its cash part: the change in the holdings' value is added at the day's end
    dividends: float = 0.0
    interest: float = 0.0
    fees: float = 0.0
    slippage: float = 0.0
    borrow: float = 0.0
    traded: float = 0.0
    fills: int = 0
    cash_flow: float = 0.0


@dataclass
class Activity:
    """What has happened since the ledger last took it."""

    outcomes: list[Outcome] = field(default_factory=list)
    fills: list[Fills] = field(default_factory=list)
    bookings: list[Booking] = field(default_factory=list)
    positions: list[Positions] = field(default_factory=list)
    days: list[DayResult] = field(default_factory=list)


@dataclass(slots=True)
class Presumed:
    """A holding that was closed for want of bars, and may yet trade again."""

    column: int
    day: int  # on which it was closed, as a day number
    shares: float
    value: float  # that it was closed at


@dataclass(frozen=True)
class Opening:
    """All that an account carries from one day to the next."""

    cash: float
    day: int | None = None  # of the last close, as a day number
    overnight: tuple[float, float] | None = None  # equity and the holdings' value, as booked then
    positions: Positions | None = None
    waiting: Orders | None = None
    on_margin: bool = False
    next_order_id: int = 1
    presumed: tuple[Presumed, ...] = ()
    units: float = 1.0
    holdings: Holdings | None = None
    moves: tuple[Move, ...] = ()  # the history of the holdings of which the ledger has no other record
