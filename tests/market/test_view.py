"""The view ends at the decision, and cannot be written to."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.dataset import DataSet
from paperdesk.market.calendar import decision_days
from paperdesk.market.market import Market
from paperdesk.market.tables import PRICE_FIELDS, About, Frames
from paperdesk.market.view import MarketView
from tests.markets import bars, market_of, random_closes, store, trading_days, wide

NAN = np.nan


@pytest.mark.parametrize("basis", ["raw", "adjusted"])
def test_a_view_is_the_same_whether_or_not_later_data_exists(basis):
    close = random_closes(60, 5)
    close.iloc[:40, 0] = close.iloc[20:25, 1] = close.iloc[28:, 2] = NAN
    fields = dict.fromkeys(("open", "high", "low", "volume"), close * 1.01)
    fields["dividend"] = close * 0.01 * (np.arange(60) % 7 == 0)[:, None]
    days = close.index
    tables = {
        "membership": pd.DataFrame(
            {"symbol": close.columns, "start": days[[0, 0, 0, 5, 35]], "end": days[45]}
        ),
        "sectors": pd.DataFrame({"symbol": "S001", "start": [pd.NaT, days[31]], "sector": ["Old", "New"]}),
        "macro": pd.DataFrame(
            {"series": "cpi", "date": days[[9, 29, 9]], "known": days[[19, 39, 31]], "value": [1.0, 2, 3]}
        ),
    }
    whole = MarketView(market_of(close, basis, fields, **tables), 30)
    known = MarketView(market_of(close[:31], basis, fields, **tables), 30)
    assert whole.symbols.tolist() == known.symbols.tolist() == ["S001", "S002", "S003", "S004"]
    for field in PRICE_FIELDS:
        pd.testing.assert_frame_equal(whole.history(field), known.history(field), check_exact=True)
    assert whole.universe.tolist() == [True, False, True, False]
    assert whole.sectors.tolist() == ["Old", "", "", ""]
    assert whole.macro("cpi").tolist() == [1]
    assert whole.columns(["S000", "S002"]).tolist() == [-1, 1]
    assert whole.until(date(2030, 1, 1)).date == whole.date


def test_a_view_is_read_only():
    view = MarketView(market_of(random_closes(5, 2)), 3)
    for array in (view.array("close"), view.array("returns"), view.members(), view.symbols, view.dates):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[1]


def test_a_stray_weekend_row_makes_no_trading_day():
    close = random_closes(5, 4)
    stray = pd.DataFrame(
        {"date": [pd.Timestamp("2015-01-03")], "symbol": "S000", "close": 1.0, "adj_close": 1.0}
    )
    market = Market(Frames({"bars": pd.concat([bars(close), stray])}))
    np.testing.assert_array_equal(market.close, close)


def test_months_end_by_the_calendar_and_a_missing_last_day_is_made_up():
    days = trading_days(70, "2021-04-01").drop("2021-06-30")
    due = decision_days(days.to_numpy("M8[D]"), "monthly", About())
    assert days[due].strftime("%F").tolist() == [
        "2021-04-30",
        "2021-05-28",
        "2021-07-01",
    ]  # 31 May was a holiday


def test_every_version_can_be_read_again_after_many_appends(workspace):
    close = wide({"A": np.arange(1, 81)})
    for row in range(80):
        latest = store(workspace, close[row : row + 1])
    assert len(latest.segments["bars"]) <= 32
    for number in (1, 33, 80):
        assert Market(DataSet(workspace, "test").version(number)).close[:, 0].tolist() == list(
            range(1, number + 1)
        )
