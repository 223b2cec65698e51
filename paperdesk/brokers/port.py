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
    """An adapter raises this when the broker refuses an order. The message is the broker's reason."""


class Capabilities(NamedTuple):
    """What an outside broker supports. An adapter states it in its `supports` attribute.

    Attributes
    ----------
    order_types
        The order types that the broker accepts: "market", and optionally "limit".
    fractional
        Whether it trades fractions of a share, both long and short.
    flips
        Whether a single order may turn a long position into a short one, or the reverse.
    calendar
        Its exchange's calendar, as `exchange_calendars` names it.
    short_markup
        The extra buying power that a short sale uses, as a fraction of its value.
    """

    order_types: tuple[OrderType, ...] = ("market",)
    fractional: bool = False
    flips: bool = False
    calendar: str = "XNYS"
    short_markup: float = 0.0


class OrderRequest(NamedTuple):
    """An order to send to the broker. It is good for the current session, or else for the next one.

    Attributes
    ----------
    client_id
        Paperdesk's id for the order, by which `find` must be able to look it up.
    symbol
        The ticker.
    quantity
        The number of shares, which is negative for a sale.
    type
        "market" or "limit".
    limit_price
        The price of a limit order, or None for a market order.
    """

    client_id: str
    symbol: str
    quantity: float
    type: OrderType = "market"
    limit_price: float | None = None


class BrokerOrder(NamedTuple):
    """An order and its fills so far, as the broker reports them.

    Attributes
    ----------
    id
        The broker's id for the order.
    client_id
        The id from the `OrderRequest`. For an order that Paperdesk did not send, any text will do.
    symbol
        The ticker.
    quantity
        The number of shares ordered, which is negative for a sale.
    status
        "open" while the order may still fill, then "filled", "cancelled", "expired", "rejected" or
        "replaced".
    filled
        The number of shares filled so far, with the same sign as `quantity`.
    price
        The average price of the fills, or None if there are none.
    """

    id: str
    client_id: str
    symbol: str
    quantity: float
    status: OrderStatus
    filled: float = 0.0
    price: float | None = None


class BrokerAccount(NamedTuple):
    """The state of the account at the broker.

    Attributes
    ----------
    id
        An id that no account at any other broker has. It must not be a secret.
    cash
        The cash balance.
    is_paper
        Whether it is a paper account. Paperdesk refuses any other kind.
    buying_power
        The most that new positions may be worth, if the broker sets a limit of its own.
    pending_fees
        Fees that may already have left the cash, but that `cash_postings` does not list yet.
    """

    id: str
    cash: float
    is_paper: bool
    buying_power: float | None = None
    pending_fees: float = 0.0


class Session(NamedTuple):
    """The hours of one trading day.

    Attributes
    ----------
    open, close
        The times at which the market opens and closes, each with a time zone.
    """

    open: datetime
    close: datetime


class OutsideBroker(ABC):
    """The base class of a broker adapter. Subclass it, and check your subclass with `BrokerContract`.

    Each run creates a new instance, so an adapter cannot remember anything between runs. Every time must
    have a time zone. Any error other than `OrderRefusedError` stops the account's run, which is tried again
    a few minutes later.

    Attributes
    ----------
    name
        The broker's name, for messages.
    supports
        The broker's `Capabilities`.
    profile
        The account's `--profile`, which chooses among several logins. The constructor receives it.
    """

    name: ClassVar[str] = "the broker"
    supports: ClassVar[Capabilities] = Capabilities()

    def __init__(self, profile: str | None = None) -> None:
        self.profile = profile

    @abstractmethod
    def account(self) -> BrokerAccount:
        """Return the current state of the account at the broker."""

    @abstractmethod
    def now(self) -> datetime:
        """Return the current time by the broker's clock."""

    @abstractmethod
    def session_after(self, day: date) -> Session:
        """Return the hours of the first trading day after `day`."""

    @abstractmethod
    def positions(self) -> Mapping[str, float]:
        """Return the number of shares held, by symbol. A short position is negative."""

    @abstractmethod
    def submit(self, request: OrderRequest) -> BrokerOrder:
        """Place the order, or raise `OrderRefusedError`. Look up the client id before any retry."""

    @abstractmethod
    def find(self, client_id: str) -> BrokerOrder | None:
        """Return that order, open or ended. Return None only if the broker says that it has none."""

    @abstractmethod
    def cancel(self, order_id: str) -> None:
        """Ask the broker to cancel an order, which may still fill. Do not raise if it has already ended."""

    @abstractmethod
    def open_orders(self) -> Sequence[BrokerOrder]:
        """Return all open orders, including those that Paperdesk did not send."""

    @abstractmethod
    def orders_since(self, time: datetime) -> Sequence[BrokerOrder]:
        """Return all orders placed after `time`, open or ended, with their fills."""

    def why_unshortable(self, symbol: str) -> str | None:
        """Return the reason why the symbol cannot be sold short, or None if it can."""
        return None

    def cash_postings(self, after: date) -> Mapping[str, float]:
        """Return the broker's fees, dividends and interest after that day, by id. Charges are negative."""
        return {}
