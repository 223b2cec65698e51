"""The rule for doubtful bars, on panels."""

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.tables import PRICE_FIELDS, About, Frames
from tests.markets import bars, market_of, random_closes, store, wide
from tests.replays import events

CALM = [100.0, 101.0] * 15


def held_back(market):
    return market.screening.held_back.rows.tolist()


def one_stock(later, volume=None, **fields):
    """Thirty calm bars, then these. Each field's values are for the later bars."""
    given = {name: wide({"A": CALM + values}) for name, values in fields.items()}
    if volume:
        given["volume"] = wide({"A": [1.0] * 30 + volume}) * 1e6
    return market_of(wide({"A": CALM + later}), fields=given)


@pytest.mark.parametrize("factor", [100, 0.01, 10, 0.1, 1000, 2, 0.5, 0, -1])
def test_a_spike_is_missing_from_every_panel(factor):
    prices = [101 * factor, 103, 104]
    market = one_stock(prices, [1, 1, 1], open=prices, high=prices, low=prices)
    assert held_back(market) == [30]
    assert all(np.isnan(market.panel(field)[30, 0]) for field in set(PRICE_FIELDS) - {"growth"})
    assert market.panel("returns")[31, 0] == pytest.approx(103 / 101 - 1)
    assert market.trusting(True).close[30, 0] == 101 * factor


@pytest.mark.parametrize("factor", [100, 0.01, 10, 0.1, 30])
@pytest.mark.parametrize("days", [2, 7])
def test_a_spike_of_several_days_is_missing_too(factor, days):
    market = one_stock([101 * factor] * days + [102, 103])
    assert held_back(market) == list(range(30, 30 + days))
    assert market.panel("growth")[-1, 0] == pytest.approx(1.03)


@pytest.mark.parametrize(
    ("later", "volume", "late"),
    [
        ([20, 21], None, True),
        ([20, 5], None, True),
        ([10.4, 14], None, True),  # near a tenth, but still in turmoil
        ([20, 21], [1, 1], True),
        ([20, 21], [8, 5], False),
        ([10.1, 10], [20, 1], True),
        ([1.01, 1], [50, 9], True),
        ([250, 240], [9, 9], False),
        ([700, 650], [40, 30], True),
        ([300, 310], None, True),
    ],
)
def test_a_real_move_is_booked_in_full_at_most_a_day_late(later, volume, late):
    market = one_stock(later, volume)
    assert held_back(market) == [30] * late
    assert market.panel("growth")[-1, 0] == pytest.approx(later[-1] / 100)


@pytest.mark.parametrize(("price", "volume"), [(10.1, [10, 10]), (1.01, [100, 100]), (10100, [50, 50])])
def test_the_volume_of_a_missing_split_proves_nothing(price, volume):
    assert held_back(one_stock([price, price], volume)) == [30, 31]


def test_a_close_outside_its_range_is_never_confirmed():
    market = one_stock([130, 300, 300, 102], [9] * 4, high=[102] * 4, low=[99] * 4)
    assert held_back(market) == [30, 31, 32]


def test_highs_and_lows_on_another_basis_prove_nothing():
    close = wide({"A": [*CALM, 115, 100]})
    market = market_of(close, fields={"open": close, "high": close * 1.31, "low": close * 1.29})
    assert held_back(market) == []
    assert not len(market.screening.opens.rows)


def test_a_first_bar_is_judged_by_its_range():
    close = wide({"A": [10_000, *CALM]})
    market = market_of(close, fields={"high": close * 0 + 102, "low": close * 0 + 99})
    assert held_back(market) == [0]
    assert market.panel("growth")[-1, 0] == pytest.approx(1.01)


@pytest.mark.parametrize(
    ("fields", "doubtful"),
    [
        ({"open": [1], "high": [101], "low": [99]}, True),
        ({"open": [1], "high": [101], "low": [1]}, True),
        ({"open": [120], "high": [101], "low": [99]}, True),
        ({"open": [10_000]}, True),
        ({"open": [50], "high": [101], "low": [45]}, False),
        ({"open": [80]}, False),
    ],
)
def test_an_open_alone_can_be_doubtful(fields, doubtful):
    market = one_stock([100], **fields)
    assert market.close[30, 0] == 100
    assert np.isnan(market.panel("open")[30, 0]) == doubtful


def test_a_penny_stock_is_judged_by_its_own_moves():
    close = wide({"A": [0.02, 0.03] * 10 + [0.01, 0.03, 0.02, 2.0, 0.02]})
    assert held_back(market_of(close)) == [23]


def test_monthly_bars_may_move_further():
    close = wide({"A": [*CALM, 45, 45, 4500, 46]})
    close.index = pd.date_range("2010-01-31", periods=len(close), freq="ME")
    assert held_back(Market(Frames({"bars": bars(close)}, About(frequency="monthly")))) == [32]


def test_splits_and_dividends_are_no_jumps_even_on_a_bad_bar():
    close = wide({"A": [*CALM, 10, 10, 4, 0.04, 3.9]})
    booked = [(30, "split", 10), (32, "dividend", 6), (33, "dividend", 0.1)]
    table = events(close, *((row, "A", kind, {"value": value}) for row, kind, value in booked))
    market = market_of(close, "raw", events=table)
    assert held_back(market) == [33]
    assert market.panel("growth")[-1, 0] == pytest.approx(1)


def test_an_unsettled_level_starts_a_new_history_without_a_return():
    market = one_stock([10_100] * 300 + [10_201])
    assert market.close[-1, 0] == 10_201
    assert market.panel("growth")[-1, 0] == pytest.approx(1.01 * 1.01)


@pytest.mark.parametrize("seed", range(4))
def test_later_data_changes_no_verdict(seed):
    rng, close = np.random.default_rng(seed), random_closes(70, 6, seed)
    fields = {"open": close.shift(1), "high": close * 1.04, "low": close * 0.96}
    fields["volume"] = close * 0 + rng.lognormal(13, 1, close.shape)
    for _ in range(14):
        row, column, days = rng.integers(70), rng.integers(6), rng.choice([1, 1, 2, 4, 70])
        factor = rng.choice([100, 0.01, 10, 0.1, 3, 0.2, np.nan])
        for frame in [close, fields["open"], fields["high"], fields["low"]][: rng.choice([1, 4])]:
            frame.iloc[row : row + days, column] *= factor
    whole = market_of(close, fields=fields)
    assert held_back(whole)
    for row in range(3, len(whole.days), 4):
        known = Market(whole.source, whole.date(row))
        for field in ("close", "open", "returns"):
            np.testing.assert_array_equal(
                known.panel(field), whole.panel(field)[: row + 1, : known.listed[row]]
            )
        assert known.screening.unsettled(row).keys() == whole.screening.unsettled(row).keys()


def test_cached_panels_keep_the_two_markets_apart(workspace):
    close = random_closes(1000, 101)
    close.iloc[500, 3] *= 100
    store(workspace, close)
    for _ in range(2):
        for trust in (True, False):
            market = Market(DataSet(workspace, "test").version(), trust_bars=trust)
            assert np.isnan(market.panel("returns")[500, 3]) != trust
            assert (market.fingerprint == market.source.fingerprint) == trust
            market.save_panels()
    assert (market.source.cache_folder / "verdicts.arrays").exists()


def test_clean_data_keeps_its_fingerprint():
    market = market_of(random_closes(50, 3))
    assert market.fingerprint == market.source.fingerprint


@pytest.mark.parametrize("fields", [["open", "high", "low", "volume"], []])
@pytest.mark.parametrize(
    ("file", "symbol", "day"),
    [
        ("former_members", "LEHMQ", "2008-09-15"),
        ("former_members", "FNMA", "2008-09-08"),
        ("former_members", "FMCC", "2008-09-08"),
        ("former_members", "WB", "2008-09-29"),
        ("us_daily", "SBNY", "2023-03-28"),
        ("us_daily", "GME", "2021-01-27"),
    ],
)
def test_real_crashes_and_squeezes_are_booked(shared, file, symbol, day, fields):
    columns = ["date", "symbol", "close", "adj_close", *fields]
    rows = pd.read_parquet(shared / f"{file}.parquet", columns=columns, filters=[("symbol", "==", symbol)])
    market = Market(Frames({"bars": rows.astype({"symbol": str})}))
    row = market.row(pd.Timestamp(day).date()) + (not fields)
    assert market.panel("growth")[row, 0] == pytest.approx(market.trusting(True).panel("growth")[row, 0])
