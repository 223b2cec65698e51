"""What a broker does: it matches orders. Sizing, margin and accruals are the book-keeper's.

A simulated `Broker` matches a day's orders while that day is booked. An `OutsideBroker` keeps its own clock
and books: it is sent orders, and asked later what became of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import PaperdeskError

OrderType = Literal["market", "limit"]
# Every status but open is final.
OrderStatus = Literal["open", "filled", "cancelled", "expired", "rejected", "replaced"]


class ReconciliationError(PaperdeskError):
    """The broker's cash or positions are not ours."""


class Execution(NamedTuple):
    """A broker's answer, one entry an order."""

    price: Floats  # slippage included
    fee: Floats


class Bars(NamedTuple):
    """One entry an order. NaN where there is no bar."""

    open: Floats
    high: Floats
    low: Floats

    @classmethod
    def flat(cls, prices: Floats) -> "Bars":
        return cls(prices, prices, prices)


class TradingCosts(Protocol):
    """What a simulated broker charges."""

    def fee(self, quantity: Any, price: Any) -> Any: ...


class Broker(Protocol):
    def match(
        self, day: int, columns: Ints, quantity: Floats, quote: Floats, slippage: float | Floats = 0.0
    ) -> Execution:
        """Fill market orders, whole, at the quoted prices moved against them by those fractions."""

    def stop_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        """Where stop orders to buy (1) or sell (-1) would fill in those bars, before slippage; else NaN."""

    def limit_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        """Likewise for limit orders, whose price must be traded through. A level of NaN is no order."""

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        """Take in a change that is not a trade: a deposit, a dividend, a split."""

    def reconcile(self, cash: float, shares: Floats) -> None:
        """Raise ReconciliationError unless the broker's own books say the same."""


class OrderRefusedError(PaperdeskError):
    """The broker understood an order and will not take it. The message is its reason."""


class Capabilities(NamedTuple):
    """What an outside broker supports."""

    order_types: tuple[OrderType, ...] = ("market",)
    fractional: bool = False  # parts of a share, long and short
    flips: bool = False  # one order that takes a position through zero
    calendar: str = "XNYS"  # its exchange, as exchange_calendars names it
    short_markup: float = 0.0  # an order to sell short takes up this much more buying power than its value


class OrderRequest(NamedTuple):
    """An order for one session: the one under way, or else the next."""

    client_id: str
    symbol: str
    quantity: float  # shares; negative for a sale
    type: OrderType = "market"
    limit_price: float | None = None


class BrokerOrder(NamedTuple):
    """An order and its fills so far, as the broker has them."""

    id: str  # the broker's
    client_id: str  # any text, for an order that was placed elsewhere
    symbol: str
    quantity: float  # shares; negative for a sale
    status: OrderStatus
    filled: float = 0.0  # signed as the quantity is
    price: float | None = None  # the average of its fills


class BrokerAccount(NamedTuple):
    id: str  # unique among all brokers' accounts, and no secret
    cash: float
    is_paper: bool  # Paperdesk refuses any other
    buying_power: float | None = None  # for new entries, if the broker has a limit of its own
    pending_fees: float = 0.0  # may have left the cash, and are not yet among the postings


class Session(NamedTuple):
    open: datetime
    close: datetime


class OutsideBroker(ABC):
    """Subclass it to trade at another broker, and check the result with `BrokerContract`.

    Each run makes a new instance, so nothing may be remembered on it. Times carry their zone.
    Any error but `OrderRefusedError` stops the account's run, which is tried again a few minutes later.
    """

    name: ClassVar[str] = "the broker"  # for messages
    supports: ClassVar[Capabilities] = Capabilities()

    def __init__(self, profile: str | None = None) -> None:
        """`profile` is the account's `--profile`, which chooses among several logins."""
        self.profile = profile

    @abstractmethod
    def account(self) -> BrokerAccount:
        """The account that the keys open."""

    @abstractmethod
    def now(self) -> datetime:
        """By the broker's clock."""

    @abstractmethod
    def session_after(self, day: date) -> Session:
        """The hours of the first trading day after that one."""

    @abstractmethod
    def positions(self) -> Mapping[str, float]:
        """Shares by symbol; negative for a short."""

    @abstractmethod
    def submit(self, request: OrderRequest) -> BrokerOrder:
        """Place the order, or raise OrderRefusedError. Never resend without looking the client id up."""

    @abstractmethod
    def find(self, client_id: str) -> BrokerOrder | None:
        """That order, open or ended. None only if the broker says that it has none."""

    @abstractmethod
    def cancel(self, order_id: str) -> None:
        """Only a request: the order may still fill. It is no error if the order has ended."""

    @abstractmethod
    def open_orders(self) -> Sequence[BrokerOrder]:
        """All of them, whoever placed them."""

    @abstractmethod
    def orders_since(self, time: datetime) -> Sequence[BrokerOrder]:
        """All that were placed after that time, open or ended, with their fills."""

    def why_unshortable(self, symbol: str) -> str | None:
        """The reason, where the symbol cannot be sold short."""
        return None

    def cash_postings(self, after: date) -> Mapping[str, float]:
        """The broker's fees, dividends and interest after that day, by their ids. Charges are negative."""
        return {}
