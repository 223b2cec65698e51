"""Alpaca's pending fees and buying power."""

from tests.scheduler.desks import books
from tests.scheduler.test_alpaca import create, run, server, world

__all__ = ["create", "run", "server", "world"]


def test_pending_fees_halt_nothing_but_a_withdrawal_beside_them_does(server, create, run):
    create({0: {"A": 0.5}})
    run(0)
    for day, fee, dividend in [(1, 1.15, 0), (2, 7.0, 0), (3, 0.0, 25.0), (4, 3.0, 0)]:
        server.accrue(fee)
        server.charge("DIV", dividend)
        assert run(day)["status"] == "active"
    server.accrue(1.15)
    server.account.cash -= 20
    assert run(5)["status"] == "halted"


def test_entries_shrink_together_to_the_buying_power_that_shorts_leave(world, server, create, run):
    for symbol in "ABCD":
        world.bars[symbol][["open", "high", "low", "close"]] = 100.0
    create({0: {"A": 0.5, "B": -0.5, "C": 0.5, "D": -0.5}})
    run(0, 1)
    # 99% of 200,000, over 100,000 long and 103,000 short
    assert server.account.positions == {"A": 487, "B": -487, "C": 487, "D": -487}
    assert len(books().fills) == 4
