import numpy as np
import pandas as pd
import pytest

from paperdesk.data.event_checks import contradictions


def found(close, dividend=0.0, split=1.0, every="B", **more):
    days = pd.date_range("2023-03-01", periods=len(close), freq=every)
    bars = pd.DataFrame({"date": days, "close": close, "dividend": dividend, "split": split, **more})
    return [(str(fault.date), fault.kind) for fault in contradictions("A", bars)]


def test_events_that_the_price_does_not_show():
    assert found([50, 50, 50], split=[1, 4, 1]) == [("2023-03-02", "split")]
    assert found([50, 25], split=[1, 0.5]) == [("2023-03-02", "split")]
    assert found([1.5, 1.5], dividend=[0, 24]) == [("2023-03-02", "dividend")]
    assert found([50, np.nan, 50], split=[1, 4, 1]) == [("2023-03-03", "split")]
    assert found([50, 25], adj_close=[25, 25]) == [("2023-03-02", "adj_close")]


def test_events_that_it_does():
    assert not found([30, 50], dividend=[0, 70], split=[1, 0.25], adj_close=[50, 50])
    assert not found([1, 5], split=[1, 0.1])  # it halves on the day of its reverse split
    assert not found([30, 26], split=[1, 1.5], every="BME")
    assert not found([50, np.nan, 12.5], split=[1, 4, 1])
    assert not found([5])
    assert not found([])


def yahoo(path):
    bars = pd.read_csv(path).sort_values("Date").rename(columns={"Dividends": "dividend", "Close": "close"})
    return bars.assign(date=pd.to_datetime(bars["Date"].str[:10]), split=bars["Stock Splits"].replace(0, 1))


def test_yahoos_split_that_was_never_applied(shared):
    bars = yahoo(shared / "yahoo-faults" / "4063-T-1d-bad-stock-split.csv")
    bars["close"] *= bars["split"].prod() / bars["split"].cumprod()
    [fault] = contradictions("4063.T", bars)
    assert (str(fault.date), fault.kind) == ("2023-03-29", "repeated split")


def test_capital_gains_counted_twice(shared):
    bars = yahoo(shared / "yahoo-faults" / "JENYX-1d-cg-double-count.csv")
    assert not contradictions("JENYX", bars)
    [fault] = contradictions("JENYX", bars.assign(dividend=bars["dividend"] + bars["Capital Gains"]))
    assert str(fault).startswith("JENYX on 2025-11-13")
    assert "+27%" in str(fault)


@pytest.mark.parametrize("symbol", ["AAPL", "C", "KO", "MSFT"])
def test_real_events_agree_with_their_prices(shared, symbol):
    names = ["date", "open", "high", "low", "close", "adj_close", "volume", "dividend", "split"]
    bars = pd.read_csv(shared / "raw-prices" / f"{symbol}.csv", names=names, header=0, parse_dates=["date"])
    assert not contradictions(symbol, bars)
