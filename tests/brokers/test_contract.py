"""The contract, on both adapters, and on adapters with a planted fault."""

import pytest

from paperdesk import BrokerContract
from paperdesk.brokers.registry import outside_class
from tests.brokers.conftest import EXAMPLE
from tests.standins.trading import serving_trades


class TestAlpaca(BrokerContract):
    @pytest.fixture
    def broker(self, world, monkeypatch):
        with serving_trades(world, monkeypatch):
            yield outside_class("alpaca")()

    @pytest.fixture
    def go_to(self, world):
        return world.go_to


class TestExample(BrokerContract):
    @pytest.fixture
    def broker(self, exchange):
        return outside_class(str(EXAMPLE))()

    @pytest.fixture
    def go_to(self, exchange):
        return exchange


@pytest.mark.parametrize(
    ("method", "spoil", "test"),
    [
        ("positions", lambda held: {s: abs(n) for s, n in held.items()}, "fills_explain"),
        ("find", lambda order: order._replace(filled=abs(order.filled)), "fills_explain"),
        ("find", lambda order: order._replace(status="canceled"), "a_cancelled_order"),
        ("find", lambda order: order if order.status == "open" else None, "a_limit"),
        ("account", lambda account: account._replace(cash=100_000), "fills_explain"),
    ],
)
def test_the_contract_catches_a_faulty_adapter(exchange, method, spoil, test):
    sound = outside_class(str(EXAMPLE))
    faulty = type("Faulty", (sound,), {method: lambda *given: spoil(getattr(sound, method)(*given))})
    (name,) = (name for name in dir(BrokerContract) if name.startswith(f"test_{test}"))
    with pytest.raises(AssertionError):
        getattr(BrokerContract(), name)(faulty(), exchange)
