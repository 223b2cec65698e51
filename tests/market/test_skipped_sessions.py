import pandas as pd
import pytest

import paperdesk
from paperdesk.market.calendar import sessions
from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames
from tests.markets import bars, random_closes, store


def test_a_backtest_says_which_session_its_data_lacks(workspace):
    store(workspace, random_closes(200, 4).drop(pd.Timestamp("2015-03-10")))
    for _ in range(2):  # the second time, from the stored sessions
        (warning,) = [text for text in paperdesk.backtest("equal-weight", "test").warnings if "XNYS" in text]
        assert "no bars for 2015-03-10" in warning
    assert "XNYS" not in str(paperdesk.backtest("equal-weight", "test", start="2015-03-11").warnings)


LONDON = pd.DatetimeIndex(sessions("XLON", 2015, 2015))


@pytest.mark.parametrize(
    ("days", "about", "expected"),
    [
        (LONDON.drop("2015-03-10"), About(calendar="XLON"), ["2015-03-10"]),
        (pd.date_range("2015-03-01", periods=20).drop("2015-03-08"), About(calendar="24/7"), ["2015-03-08"]),
        (LONDON, About(), []),
        (LONDON[55:85], About(), []),  # Easter Monday, and nothing to tell London from New York
        (LONDON, About(calendar="24/5"), []),
        (pd.date_range("2015-01-31", periods=30, freq="ME"), About(frequency="monthly"), []),
        (pd.DatetimeIndex(sessions("XNYS", 1969, 1971)).drop("1969-12-25", errors="ignore"), About(), []),
    ],
)
def test_only_a_calendar_that_the_data_follows_is_believed(days, about, expected):
    closes = pd.DataFrame({"A": 10.0}, days)
    assert Market(Frames({"bars": bars(closes)}, about)).skipped_sessions.astype(str).tolist() == expected
