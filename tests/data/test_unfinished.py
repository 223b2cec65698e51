"""Bars from the future, or from a session that had not closed, never become closes."""

import os
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from paperdesk import export_data, import_data
from paperdesk.data.files.prices import read_prices
from paperdesk.data.merge.unfinished import SavedPrices, finished_bars
from paperdesk.errors import InputError


def closes(days):
    return pd.DataFrame({"date": pd.to_datetime(days), "symbol": "KO", "close": 50.0})


def test_a_row_dated_next_year_is_refused():
    later = date.today() + timedelta(365)
    with pytest.raises(InputError, match=f"KO has a bar dated {later}, which is in the future"):
        import_data(closes(["2024-03-04", "2024-03-05", str(later)]), name="d")


def test_todays_bar_of_a_market_that_never_shuts_is_left_out():
    days = pd.date_range(end=datetime.now(UTC).date(), periods=30)
    assert "before that day's close" in import_data(closes(days), name="d")["notices"][0]
    assert export_data("d")["date"].max() == days[-2]


@pytest.mark.parametrize(
    ("calendar", "now", "kept"),
    [
        ("XNYS", "2024-07-02 19:00Z", 1),
        ("XNYS", "2024-07-02 20:30Z", 2),
        ("XLON", "2024-07-02 19:00Z", 2),
        ("XTKS", "2024-07-01 23:30Z", 1),
    ],
)
def test_the_exchanges_close_decides(calendar, now, kept):
    file = SavedPrices(read_prices(closes(["2024-07-01", "2024-07-02"])), None)
    assert len(finished_bars([file], calendar, datetime.fromisoformat(now), [])[0].bars) == kept


def test_the_month_under_way_may_be_dated_by_its_end():
    file = SavedPrices(read_prices(closes(["2024-05-31", "2024-06-30", "2024-07-31"])), None)
    assert len(finished_bars([file], None, datetime(2024, 7, 9, tzinfo=UTC), [])[0].bars) == 2


def test_a_file_saved_during_the_session_loses_that_bar_but_not_its_split(tmp_path):
    rows = closes(["2024-07-01", "2024-07-02"]).assign(dividend=0.0, split=[1.0, 2.0])
    rows.to_csv(file := tmp_path / "ko.csv", index=False)
    os.utime(file, (saved := datetime(2024, 7, 2, 15, tzinfo=UTC).timestamp(), saved))
    import_data(file, name="d", basis="split-adjusted")
    assert export_data("d")["close"].tolist() == [100]
    file.touch()
    import_data(file, name="d", basis="split-adjusted")
    assert export_data("d")["close"].tolist() == [100, 50]
