"""News about days that are already booked leaves no false gain or loss, and those days as they were."""

import numpy as np
import pytest

import paperdesk
from tests.markets import store, wide
from tests.replays import FREE, events, weights_file
from tests.scheduler.desks import assert_books_tie, books, step

NAN = np.nan


@pytest.fixture
def revised(workspace):
    def revised(known, truth, weights=None, basis="raw", **tables):
        """Book four days on `known`, then the rest, over two more versions, on `truth`."""
        store(workspace, known[:4], basis=basis)
        file = weights_file(workspace, truth, weights or {0: {"A": 0.5}})
        options = FREE | {"cash": 10_000, "start": truth.index[0], "settings": {"file": file}}
        paperdesk.create_account("live", "weights", "test", **options)
        step(*known.index[:4])
        booked = books().days
        store(workspace, truth[:5], basis=basis, **tables)
        step(truth.index[4])
        store(workspace, truth[5:], basis=basis)
        step(truth.index[-1])
        assert books().days[:4].equals(booked)
        assert_books_tie(books())
        assert not paperdesk.verify("live")["as_known"].any()
        return books()

    return revised


@pytest.mark.parametrize(
    ("prices", "ratio"),
    [
        ([100, 100, 50, 50, 50, 50], 2),
        ([100, 100, 300, 300, 300, 300], 1 / 3),
        ([100, 100, NAN, NAN, 50, 50], 2),
    ],
)
def test_a_late_split(revised, prices, ratio):
    close = wide({"A": prices, "B": [1] * 6})
    live = revised(close, close, events=events(close, (2, "A", "split", {"value": ratio})))
    assert live.days["equity"].tolist()[4:] == pytest.approx([10_000] * 2)
    assert live.events["quantity"].tolist() == [int(50 * ratio) - 50]


def test_a_late_dividend_goes_to_who_held_on_its_eve(revised):
    close = wide({"A": [100, 100, 98, 98, 98, 98], "B": [10] * 6})
    paid = events(close, (2, "A", "dividend", {"value": 2}), (2, "B", "dividend", {"value": 1}))
    live = revised(close, close, {0: {"A": 0.5}, 2: {"B": 0.5}}, events=paid)
    assert live.days["dividends"].tolist() == [0, 0, 0, 0, 100, 0]


@pytest.mark.parametrize("basis", ["raw", "adjusted"])
@pytest.mark.parametrize("factor", [0.5, 0.993, 3])
def test_a_rebased_history_moves_shares_and_orders_but_not_equity(revised, basis, factor):
    close = wide({"A": [100] * 6, "B": [20] * 6})
    live = revised(close, close * factor, {0: {"A": 0.5}, 3: {"A": 0.5, "B": 0.4}}, basis)
    assert live.days["equity"].tolist() == pytest.approx([10_000] * 6)
    assert live.days["long_value"].iloc[-1] == pytest.approx(9_000, abs=120 * factor)


def test_a_split_that_adjusted_prices_took_in_late(revised):
    live = revised(wide({"A": [100, 100, 50, 50]}), wide({"A": [50] * 6}), basis="adjusted")
    assert live.days["equity"].tolist() == [10_000, 10_000, 7_500, 7_500, 10_000, 10_000]


@pytest.mark.parametrize(
    ("known", "truth", "event"),
    [
        ([100, 100, 50, 50], [25, 25, 12.5, 12.5, 12.5, 12.5], ("split", {"value": 2})),
        ([100, 100, NAN, NAN], [25, 25, NAN, NAN, 12.5, 12.5], ("split", {"value": 2})),
        ([100, 100, 90, 90], [50, 50, 45, 45, 45, 45], ("dividend", {"value": 5})),
        ([50, 50, 50, 50], [100, 100, 50, 50, 50, 50], ("split", {"value": 2})),  # was split-adjusted
    ],
)
def test_a_late_event_that_comes_with_a_rebasing_is_booked_once(revised, known, truth, event):
    known, truth = wide({"A": known, "B": [1] * 4}), wide({"A": truth, "B": [1] * 6})
    live = revised(known, truth, events=events(truth, (2, "A", *event)))
    assert live.days["equity"].tolist()[4:] == pytest.approx([10_000] * 2)


def test_a_corrected_last_close_is_no_rebasing(revised):
    live = revised(wide({"A": [100, 100, 100, 200]}), wide({"A": [100] * 6}), basis="adjusted")
    assert live.days["equity"].tolist()[3:] == [15_000, 10_000, 10_000]
    assert live.events.empty


def test_a_late_rename_joins_the_two_holdings(revised):
    close = wide({"A": [100, 100, NAN, NAN, NAN, NAN], "Z": [NAN, NAN, 110, 110, 120, 120]})
    weights = {0: {"A": 0.5}, 2: {"A": "keep", "Z": 0.22}}
    live = revised(close, close, weights, events=events(close, (2, "A", "rename", {"other": "Z"})))
    assert live.positions.iloc[-1][["security", "symbol", "quantity"]].tolist() == ["A", "Z", 70]
    assert live.days["equity"].iloc[-1] == 10_000 + 50 * 20 + 20 * 10


def test_a_late_takeover_pays_its_terms(revised):
    close = wide({"A": [100, 100, NAN, NAN, NAN, NAN], "B": [1] * 6})
    live = revised(close, close, events=events(close, (2, "A", "takeover", {"value": 130})))
    assert live.days["cash"].tolist()[3:] == [5_000, 11_500, 11_500]


def test_a_dividend_learned_late_during_a_halt_does_not_move_equity(workspace):
    close = wide({"A": [100, NAN, NAN, 80], "B": [10] * 4})
    store(workspace, close, basis="raw")
    options = FREE | {"start": close.index[0], "fill": "same-close"}
    paperdesk.create_account("live", "buy-and-hold", "test", **options)
    step(close.index[1])
    store(workspace, close[:1], basis="raw", events=events(close, (1, "A", "dividend", {"value": 20})))
    step(close.index[3])
    assert books().days["dividends"].tolist() == [0, 0, 100_000, 0]
    assert books().days["equity"].tolist() == [1e6] * 4
