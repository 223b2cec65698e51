import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.checks import check_data
from paperdesk.data.dataset import DataSet
from paperdesk.data.importer import import_data
from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames

DAYS = pd.bdate_range("2023-03-01", periods=30)
CLOSES = pd.DataFrame({"ALIVE": 100.0, "ENDS": 100.0, "KID": 10.0, "LATE": 10.0}, DAYS)
CLOSES.loc[DAYS[11] :, "ENDS"] = CLOSES.loc[: DAYS[9], "KID"] = CLOSES.loc[: DAYS[10], "LATE"] = np.nan


def imported(*events, basis="raw", closes=CLOSES):
    rows = pd.DataFrame([{"date": DAYS[10], **event} for event in events])
    return import_data(closes, name="d", basis=basis, events=rows)["notices"]


def event(symbol, kind, **terms):
    return {"symbol": symbol, "kind": kind, **terms}


@pytest.mark.parametrize(
    ("events", "basis", "said"),
    [
        ([event("ALIVE", "spinoff", other="NOBODY", ratio=1)], "raw", "value is lost"),
        ([event("ALIVE", "spinoff", other="LATE", ratio=1)], "raw", "value is lost"),
        ([event("ALIVE", "spinoff", value=5), event("ALIVE", "split", value=1.05)], "raw", "cancel it"),
        ([event("ENDS", "takeover", other="NOBODY", ratio=1)], "raw", "NOBODY has no price"),
        ([event("ENDS", "takeover", value=13_000)], "adjusted", "closed at the last price"),
        ([event("ENDS", "takeover", value=9, other="KID", ratio=9)], "adjusted", "closed at the last price"),
        ([event("TYPO", "split", value=2)], "raw", "ignored"),
        ([event("ENDS", "delist", value=25)], "raw", "not a price"),
        ([event("ALIVE", "delist")], "raw", "bars go on"),
        ([event("ENDS", "rename", other="NEW", date=DAYS[11])], "raw", "NEW has no prices"),
    ],
)
def test_an_event_that_cannot_be_followed_is_told_by_import_and_by_check(events, basis, said):
    assert said in imported(*events, basis=basis)[0]
    assert said in check_data("d").query("check == 'event'")["detail"].item()


def test_sound_events_have_no_findings():
    spinoff = event("ALIVE", "spinoff", other="KID", ratio=1)
    assert imported(spinoff, event("ENDS", "takeover", value=5, other="ALIVE", ratio=1)) == []


@pytest.mark.parametrize(("silent", "told"), [(30, False), (300, True)])
def test_a_delisting_is_told_only_if_it_comes_too_late_to_be_booked(silent, told):
    closes = pd.DataFrame({"ALIVE": 100.0, "ENDS": 100.0}, pd.bdate_range("2020-01-01", periods=silent + 5))
    closes.iloc[5:, 1] = np.nan
    notices = imported(event("ENDS", "delist", value=-1, date=closes.index[-1]), closes=closes)
    assert any("--delist-after" in notice for notice in notices) == told


@pytest.mark.parametrize(("child", "gain"), [("KID", 0.1), ("LATE", 0.09)])
def test_a_spinoff_pays_its_cash_only_in_place_of_shares(workspace, child, gain):
    imported(event("ALIVE", "spinoff", other=child, ratio=1, value=9))
    assert Market(DataSet(workspace, "d").version()).panel("returns")[10, 0] == pytest.approx(gain)


def test_two_dividends_in_one_monthly_bar_are_both_paid(workspace):
    closes = pd.DataFrame({"KO": 100.0}, pd.date_range("2023-01-01", periods=4, freq="ME"))
    imported(*(event("KO", "dividend", value=1, date=DAYS[n]) for n in (2, 12)), closes=closes)
    assert Market(DataSet(workspace, "d").version()).panel("returns")[2, 0] == pytest.approx(0.02)


def test_a_revised_bar_withdraws_or_changes_its_dividend():
    days = pd.bdate_range("2020-01-06", periods=4)
    first = pd.DataFrame({"date": days, "symbol": "A", "close": 10.0, "dividend": [0, 1, 1, 1]})
    revised = first[1:3].assign(dividend=[np.nan, 2.0])
    market = Market(Frames({"bars": pd.concat([first, revised])}, About("raw")))
    assert market.panel("returns")[1:, 0] == pytest.approx([0, 0.2, 0.1])
    assert sorted(market.actions) == [2, 3]


def test_on_adjusted_prices_a_takeover_comes_before_that_days_delisting():
    imported(event("ENDS", "takeover", value=120), event("ENDS", "delist", value=-0.2), basis="adjusted")
    paperdesk.backtest("buy-and-hold", "d", "held", settings={"symbols": "ENDS"})
    assert paperdesk.fills("held")["price"].tolist() == [100, 120]
