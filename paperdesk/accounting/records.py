"""The values that pass between the book-keeper, the brokers and the ledger. Arrays run in parallel."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from paperdesk.arrays import Bools, Floats, Ints

Status = Literal["open", "filled", "shrunk", "rejected", "replaced", "cancelled", "expired"]
OrderKind = Literal["trade", "delisting", "takeover", "liquidation"]
PRESUMED = "so it is presumed delisted"  # ends the reason of such an order, by which a restart finds it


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

    def take(self, which: Bools | Ints) -> "Orders":
        return Orders(
            self.ids[which],
            self.rows[which],
            self.columns[which],
            self.quantity[which],
            self.unfilled[which],
            self.kind,
        )

    def joined(self, other: "Orders") -> "Orders":
        both = Orders(
            np.append(self.ids, other.ids),
            np.append(self.rows, other.rows),
            np.append(self.columns, other.columns),
            np.append(self.quantity, other.quantity),
            np.append(self.unfilled, other.unfilled),
        )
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
