import numpy as np
import pandas as pd
import pytest

from paperdesk.errors import InputError
from paperdesk.market import fields
from paperdesk.market.market import Market
from paperdesk.market.tables import Frames
from paperdesk.market.view import MarketView
from tests.markets import bars, market_of, random_closes


def table(*rows, field="x"):
    frame = pd.DataFrame(rows, columns=["symbol", "date", "known", "value"]).assign(field=field)
    return frame.astype({"date": "M8[s]", "known": "M8[s]"})


def market_with(close, rows, **tables):
    return Market(Frames({"bars": bars(close), "fields": rows, **tables}))


def last_view(market):
    return MarketView(market, len(market.days) - 1)


def random_statements(close, seed):
    rng = np.random.default_rng(seed)
    quarters = pd.date_range("2013-12-31", periods=18, freq="QE")
    dates = quarters[rng.integers(0, 18, 70)] + pd.to_timedelta(rng.choice([0, 0, 0, -3, 9], 70), "D")
    known = dates + pd.to_timedelta(rng.choice([0, 30, 45, 400, 700], 70), "D")
    rows = table(*zip(rng.choice(close.columns, 70), dates, known, rng.normal(size=70), strict=True))
    return rows.drop_duplicates(["symbol", "date", "known"])


def by_hand(rows, symbol, day, months):
    told = sorted((r.date, r.known, r.value) for r in rows if r.symbol == symbol and r.known <= day)
    if not told:
        return np.nan
    period, known, value = told[-1]
    if day >= known + (pd.offsets.MonthEnd(15) if known.is_month_end else pd.DateOffset(months=15)):
        return np.nan
    if not months:
        return value
    wanted = period - pd.Timedelta(days=round(months * 365.25 / 12))
    nearest = min((row[0] for row in told), key=lambda date: abs(date - wanted))
    return [row[2] for row in told if row[0] == nearest][-1] if abs(nearest - wanted).days <= 35 else np.nan


@pytest.mark.parametrize("months", [0, 3, 12])
@pytest.mark.parametrize("seed", range(2))
def test_fields_equal_a_plain_search_and_ignore_later_data(seed, months):
    close = random_closes(1100, 4, seed)
    close.iloc[:300, 3] = np.nan
    rows = random_statements(close, seed)
    market, records = market_with(close, rows), list(rows.itertuples())
    whole = last_view(market).history("x", months_earlier=months)
    expected = [[by_hand(records, symbol, day, months) for symbol in whole] for day in whole.index[::7]]
    np.testing.assert_array_equal(whole[::7], expected)
    assert 0.1 < whole.notna().to_numpy().mean() < 1
    for row in np.random.default_rng(seed).integers(0, 1100, 6):
        day = close.index[row]
        then = last_view(market_with(close[:day], rows[rows["known"] <= day]))
        for count in (1, 40, None):
            part = whole.to_numpy()[: row + 1, : then.width][-(count or row + 1) :]
            np.testing.assert_array_equal(then.array("x", count, months_earlier=months), part)
            np.testing.assert_array_equal(
                MarketView(market, row).array("x", count, months_earlier=months), part
            )


def test_a_restatement_counts_from_its_own_day_and_never_displaces_a_newer_period():
    rows = table(
        ("S000", "2014-12-31", "2015-02-02", 1),
        ("S000", "2014-12-31", "2015-03-07", 2),  # a Saturday
        ("S000", "2015-03-31", "2015-05-01", 3),
        ("S000", "2014-12-31", "2015-06-01", 4),
    )
    view = last_view(market_with(random_closes(500, 1), rows))
    days = ["2015-01-30", "2015-02-02", "2015-03-06", "2015-03-09", "2015-05-01", "2015-06-01", "2016-08-01"]
    assert view.history("x")["S000"][days].fillna(0).tolist() == [0, 1, 1, 2, 3, 3, 0]
    assert view.history("x", months_earlier=3)["S000"][days].fillna(0).tolist() == [0, 0, 0, 0, 2, 4, 0]
    assert view.field_names == ["x"]
    assert view.until(pd.Timestamp("2015-01-30").date()).field_names == []


@pytest.mark.parametrize("tickers", [("OLD", "NEW"), ("OLD", "OLD"), ("NEW", "NEW")])
def test_fields_follow_a_rename_under_either_ticker(tickers):
    close = random_closes(200, 1)["S000"]
    close = pd.DataFrame({"OLD": close[:100], "NEW": close[100:]})
    events = pd.DataFrame({"date": close.index[[100]], "symbol": "OLD", "kind": "rename", "other": "NEW"})
    rows = table(
        (tickers[0], "2014-12-31", close.index[10], 1), (tickers[1], "2015-06-30", close.index[150], 2)
    )
    market = market_with(close, rows, events=events)
    assert last_view(market).history("x")["NEW"].fillna(0).tolist() == [0] * 10 + [1] * 140 + [2] * 50
    assert last_view(Market(market.source, market.date(50))).history("x", 1)["OLD"].item() == 1


def test_a_reused_ticker_does_not_inherit_fields():
    close = random_closes(200, 2)
    close.iloc[100:120, 0] = np.nan
    events = pd.DataFrame({"date": close.index[[100]], "symbol": "S000", "kind": "delist"})
    rows = table(("S000", "2014-12-31", close.index[10], 1), ("S000", "2015-06-30", close.index[150], 2))
    known = last_view(market_with(close, rows, events=events)).array("x")
    np.testing.assert_array_equal(known[[130, 160]], [[1, np.nan, np.nan], [1, np.nan, 2]])


def test_only_the_rows_asked_for_are_built_and_little_is_kept(monkeypatch):
    close = random_closes(1000, 50)
    rows = pd.concat([table(("S000", "2014-12-31", "2018-01-02", n), field=f"f{n}") for n in range(8)])
    market = market_with(close, rows)
    view = last_view(market)

    def kept():
        return sum(part.nbytes for part in market.fields._kept.values())

    assert [view.array(f"f{n}", 1)[0, 0] for n in range(8)] == list(range(8))
    assert kept() < close.size
    monkeypatch.setattr(fields, "_MOST_BYTES_KEPT", 20 * close.size)
    assert [view.array(f"f{n}")[-1, 0] for n in range(8)] == list(range(8))
    assert kept() <= 20 * close.size
    assert not view.array("f0").flags.writeable


def test_mistakes_are_named():
    view = last_view(market_with(random_closes(9, 1), table(("S000", "2015", "2015", 1), field="surprise")))
    with pytest.raises(InputError, match="Did you mean 'surprise'"):
        view.array("suprise")
    with pytest.raises(InputError, match="0 or more"):
        view.array("surprise", months_earlier=-3)
    with pytest.raises(InputError, match="no periods"):
        view.array("close", months_earlier=3)
    assert last_view(market_of(random_closes(9, 1))).field_names == []
