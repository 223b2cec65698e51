"""The tests that every outside broker's adapter must pass."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from math import isclose
from uuid import uuid4

from paperdesk.brokers.port import (
    BrokerOrder,
    OrderRefusedError,
    OrderRequest,
    OutsideBroker,
    Session,
)

GoTo = Callable[[datetime], object]
_MINUTE = timedelta(minutes=1)


class BrokerContract:
    """The tests that every broker adapter must pass.

    Subclass it as `TestMyBroker` in a pytest file, and define two fixtures. `broker` is your adapter,
    connected to an empty paper account whose market has closed for the day. `go_to` is a function that moves
    that broker's clock forward to a given time.

    Attributes
    ----------
    symbol
        The stock that the tests trade. It must be liquid, shortable and priced above a dollar.
    """

    symbol = "A"

    def test_it_opens_an_empty_paper_account(self, broker: OutsideBroker) -> None:
        account = broker.account()
        assert account.is_paper, account
        assert account == _restarted(broker).account(), "The account must outlive the instance."
        assert not self._held(broker)
        assert not broker.open_orders()

    def test_sessions_follow_each_other(self, broker: OutsideBroker) -> None:
        first = _next_session(broker)
        second = broker.session_after(first.open.date())
        assert first.open.tzinfo, "Times need a zone."
        assert broker.now() < first.open < first.close < second.open, (first, second)

    def test_an_order_waits_for_the_open_and_survives_a_restart(self, broker: OutsideBroker) -> None:
        assert broker.find("never-sent") is None
        sent = broker.submit(request := self._request(-3))
        assert sent[1:] == (*request[:3], "open", 0, None), sent
        again = _restarted(broker)
        assert [again.find(request.client_id)] == list(again.open_orders()) == [sent]
        assert list(again.orders_since(again.now() - _MINUTE)) == [sent]
        assert not again.orders_since(again.now() + _MINUTE)

    def test_a_client_id_is_never_placed_twice(self, broker: OutsideBroker) -> None:
        broker.submit(request := self._request(3))
        with suppress(OrderRefusedError):
            _restarted(broker).submit(request)
        assert len(broker.open_orders()) == 1

    def test_fills_explain_the_position_and_the_cash(self, broker: OutsideBroker, go_to: GoTo) -> None:
        start, cash = broker.now(), broker.account().cash
        size = 2.5 if broker.supports.fractional else 3
        trades = [size, -2 * size] if broker.supports.flips else [size, -size, -size]
        orders = [self._trade(broker, go_to, self._request(shares)) for shares in trades]
        assert [(order.status, order.filled) for order in orders] == [("filled", n) for n in trades], orders
        assert self._held(broker) == -size
        assert set(broker.orders_since(start - _MINUTE)) == set(orders)
        cash += sum(broker.cash_postings(start.date()).values())
        spent = sum(order.filled * (order.price or 0) for order in orders)
        assert isclose(broker.account().cash, cash - spent, abs_tol=0.05), "Cash moved by something else."

    def test_a_cancelled_order_never_fills(self, broker: OutsideBroker, go_to: GoTo) -> None:
        sent = broker.submit(self._request(3))
        broker.cancel(sent.id)
        go_to(_next_session(broker).close + _MINUTE)
        broker.cancel(sent.id)  # too late, which is no error
        assert broker.find(sent.client_id) == sent._replace(status="cancelled")
        assert not self._held(broker)
        assert not broker.open_orders()

    def test_an_order_that_it_cannot_take_is_refused(self, broker: OutsideBroker) -> None:
        with suppress(OrderRefusedError):
            broker.submit(self._request(1e9))
            raise AssertionError("An order far beyond the account's means must raise OrderRefusedError.")
        assert not broker.open_orders()

    def test_a_limit_is_kept_where_it_is_supported(self, broker: OutsideBroker, go_to: GoTo) -> None:
        request = self._request(3)._replace(type="limit", limit_price=0.01)
        if "limit" in broker.supports.order_types:
            assert self._trade(broker, go_to, request)[4:] == ("expired", 0, None)

    def _request(self, quantity: float) -> OrderRequest:
        return OrderRequest(f"contract-{uuid4().hex}", self.symbol, quantity)

    def _held(self, broker: OutsideBroker) -> float:
        return broker.positions().get(self.symbol, 0)

    def _trade(self, broker: OutsideBroker, go_to: GoTo, request: OrderRequest) -> BrokerOrder:
        """The order as it stands after its session."""
        broker.submit(request)
        go_to(_next_session(broker).close + _MINUTE)
        order = broker.find(request.client_id)
        assert order, "An order must still be found once it has ended."
        return order


def _restarted(broker: OutsideBroker) -> OutsideBroker:
    return type(broker)(broker.profile)


def _next_session(broker: OutsideBroker) -> Session:
    now = broker.now()
    session = broker.session_after(now.date() - timedelta(2))  # whatever the zone of `now`
    while session.open <= now:
        session = broker.session_after(session.open.date())
    return session
