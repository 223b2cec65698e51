"""A takeover's cash is a real price, and adjusted levels are not."""

import numpy as np
import pytest

import paperdesk
from tests.markets import store, wide
from tests.replays import FREE, events, trade, weights_file
from tests.scheduler.desks import assert_books_tie, books, step


def taken_over(workspace, row, terms, level=1.0, last=100):
    close = wide({"A": [100] * 12 + [last] + [np.nan] * 25, "B": [50] * 38})
    ending = {"events": events(close, (row, "A", "takeover", terms))} if row else {}
    store(workspace, close, fields={"adj_close": close * level}, **ending)
    return close


@pytest.mark.parametrize("row", [14, 34])
@pytest.mark.parametrize(("weight", "level", "last"), [(0.5, 1, 100), (-0.5, 0.04, 100), (0.5, 30, 10_000)])
def test_cash_terms_are_paid_before_or_after_a_presumed_delisting(
    workspace, broker, row, weight, level, last
):
    close = taken_over(workspace, row, {"value": 150}, level, last)
    account = trade(workspace, close, {0: {"A": weight}}, broker=broker, fractional=True)
    assert account.days["equity"].iloc[-1] == pytest.approx(10_000 + weight * 5000)
    assert_books_tie(account)


@pytest.mark.parametrize("terms", [{"value": 15_000}, {"value": 10, "other": "B", "ratio": 3}])
def test_terms_that_cannot_be_compared_close_at_the_last_price(workspace, terms):
    close = taken_over(workspace, 14, terms)
    assert trade(workspace, close, {0: {"A": 0.5}}).fills["price"].tolist() == [100, 100]


@pytest.mark.parametrize("learnt", [16, 32])
def test_a_live_account_takes_terms_that_come_late(workspace, learnt):
    close = taken_over(workspace, None, {}, 0.5)
    settings = {"file": weights_file(workspace, close, {0: {"A": 0.5}})}
    paperdesk.create_account("live", "weights", "test", settings=settings, start=close.index[0], **FREE)
    step(close.index[learnt])
    taken_over(workspace, 14, {"value": 150}, 0.5)
    step(close.index[-1])
    assert books().days["equity"].iloc[-1] == pytest.approx(1_250_000)
    assert_books_tie(books())
