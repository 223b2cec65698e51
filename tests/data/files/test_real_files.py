"""Files as their vendors and users saved them. Expected values were read off the files' own lines."""

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.exporter import export_data
from paperdesk.data.files.macro import read_macro
from paperdesk.data.files.reference_data import read_membership, read_sectors
from paperdesk.data.files.weights import read_values
from paperdesk.data.importer import import_data
from paperdesk.errors import InputError

VW_HEADER = ["date", "open", "high", "low", "close", "volume", "adj_close"]

# file: rows, basis, and one bar's symbol, date, open, close and volume
VENDOR_FILES = {
    "excel_AAPL.xlsx": (104, "adjusted", "AAPL", "2020-05-29", 319.25, 317.94, 38399532),
    "investing_com_CTLT.csv": (299, "adjusted", "CTLT", "2023-10-11", 44.2, 46.57, 3.14e6),
    "investing_com_french_decimal_comma_DAX.csv": (
        299,
        "adjusted",
        "DAX",
        "2024-11-28",
        19368.25,
        19377.25,
        10.68e6,
    ),
    "kaggle_5yr_AAL_data.csv": (299, "adjusted", "AAL", "2013-02-08", 15.07, 14.75, 8407500),
    "nasdaq_com_AAPL.csv": (299, "adjusted", "AAPL", "2024-01-08", 182.085, 185.56, 59144470),
    "semicolon_no_header_VW.csv": (300, "adjusted", "VW", "2015-03-09", 228.8, 232.2, 988800),
    "stooq_aapl.us.txt": (299, "adjusted", "AAPL", "1984-09-10", 0.0992653, 0.098676, 76956267),
    "stooq_aapl_us_d.csv": (252, "adjusted", "AAPL", "2022-12-30", 128.41, 129.93, 77034209),
    "tiingo_datareader_AAPL.csv": (299, "raw", "AAPL", "2015-05-27", 130.34, 132.045, 45833246),
    "yahoo_site_AAPL.csv": (299, "adjusted", "AAPL", "1980-12-15", 0.12221, 0.121652, 175884800),
    "yahoo_site_with_nulls_OMX.csv": (264, "adjusted", "OMX", "1973-08-09", 8.40613, 8.40613, 76168),
    "yfinance_3_header_rows_AAPL.csv": (22, "adjusted", "AAPL", "2025-09-15", 237, 236.7, 42699500),
    "yfinance_history_tz_CALM.csv": (299, "raw", "CALM", "2022-01-03", 37.03, 37.7, 707800),
    "yfinance_multi_ticker_excel_resaved.csv": (
        891,
        "adjusted",
        "TSLA",
        "2024-03-08",
        181.5,
        175.34,
        85544600,
    ),
}
HOURLY = "yfinance_multi_ticker_group_by_ticker_hourly.csv"


def test_every_vendor_file_has_a_test(shared):
    assert {path.name for path in (shared / "vendor-files").iterdir()} == {*VENDOR_FILES, HOURLY}


@pytest.mark.parametrize("file", VENDOR_FILES)
def test_vendor_file(shared, file):
    rows, basis, symbol, day, *values = VENDOR_FILES[file]
    result = import_data(shared / "vendor-files" / file, name="d", header=VW_HEADER)
    bars = export_data("d").set_index(["symbol", "date"])
    assert (len(bars), result["basis"]) == (rows, basis)
    assert bars.loc[(symbol, day), ["open", "close", "volume"]].tolist() == pytest.approx(values)


def test_a_missing_header_is_asked_for(shared):
    with pytest.raises(InputError, match=r"no header.*--header"):
        import_data(shared / "vendor-files" / "semicolon_no_header_VW.csv", name="d")


def test_hourly_bars_are_refused_or_combined(shared):
    path = shared / "vendor-files" / HOURLY
    with pytest.raises(InputError, match=r"hourly.*--to-daily"):
        import_data(path, name="d")
    import_data(path, name="d", to_daily=True)
    hours = pd.read_csv(path, header=[0, 1], index_col=0, parse_dates=True)["NFLX"].loc["2025-10-14"]
    bar = export_data("d").set_index(["symbol", "date"]).loc["NFLX", "2025-10-14"]
    expected = [
        hours.Open.iloc[0],
        hours.High.max(),
        hours.Low.min(),
        hours.Close.iloc[-1],
        hours.Volume.sum(),
    ]
    assert bar[["open", "high", "low", "close", "volume"]].tolist() == pytest.approx(expected)


def test_raw_prices_are_kept_as_traded(shared):
    assert import_data(shared / "raw-prices", name="d")["basis"] == "raw"
    bars = export_data("d")
    for symbol in ("AAPL", "C", "KO", "MSFT"):
        theirs = pd.read_csv(shared / "raw-prices" / f"{symbol}.csv", parse_dates=["timestamp"])
        ours = bars[bars["symbol"] == symbol]
        assert ours["date"].tolist() == theirs["timestamp"].tolist()
        np.testing.assert_allclose(ours.iloc[:, 2:], theirs.iloc[:, 1:], rtol=1e-12)


@pytest.mark.parametrize(
    ("file", "count", "series", "day", "value", "known"),
    [
        ("F-F_Momentum_Factor.csv", 1187, "mom", "1927-02-28", -0.015, "1927-04-30"),
        ("F-F_Research_Data_5_Factors_2x3.csv", 6 * 749, "mkt_rf", "1963-08-31", 0.0508, "1963-10-31"),
        ("F-F_Research_Data_Factors_daily.csv", 4 * 26233, "rf_daily", "1926-07-02", 0.0001, "1926-07-02"),
        ("PredictorData2022_Monthly.csv", 23068, "e12", "2022-11-30", 177.5267, "2023-05-31"),
        ("PredictorData2024_user_edited.xlsx", 22664, "infl", "2024-11-30", -0.000541715, "2024-12-31"),
        ("USREC.csv", 2053, "usrec", "1854-12-31", 1, "2200-01-01"),
        ("vix-daily.csv", 9235, "vix", "1990-01-03", 18.19, "1990-01-03"),
        ("wti-daily.csv", 10226, "oil", "2020-04-20", -36.98, "2020-04-20"),
    ],
)
def test_macro_file(shared, file, count, series, day, value, known):
    import_data(name="d", macro=shared / "macro" / file)
    rows = export_data("d", "macro").set_index(["series", "date"])
    assert len(rows) == count
    assert rows.loc[(series, day), "value"] == pytest.approx(value)
    assert rows.loc[(series, day), "known"] == pd.Timestamp(known)


@pytest.mark.parametrize("file", ["F-F_Momentum_Factor.csv", "USREC.csv"])
def test_macro_series_are_not_taken_for_prices(shared, file):
    with pytest.raises(InputError, match="--macro"):
        import_data(shared / "macro" / file, name="d")


def test_welch_goyal_as_prices_is_a_monthly_total_return_index(shared):
    path = shared / "macro" / "PredictorData2022_Monthly.csv"
    assert import_data(path, name="d")["frequency"] == "monthly"
    theirs = pd.read_csv(path, thousands=",").query("yyyymm >= 192601")
    bars = export_data("d")
    np.testing.assert_allclose(bars["adj_close"].pct_change()[1:], theirs["CRSP_SPvw"], atol=1e-12)
    assert bars["close"].tolist()[1:] == theirs["Index"].tolist()
    assert set(export_data("d", "macro")["series"]) == set(read_macro(path)["series"])


def test_lists_and_weights(shared):
    spells = read_membership(shared / "universe" / "sp500_ticker_start_end.csv").set_index("symbol")
    assert spells.loc["AABA"].tolist() == [pd.Timestamp("1999-12-08"), pd.Timestamp("2017-06-19")]
    sectors = read_sectors(shared / "universe" / "constituents.csv").set_index("symbol")
    assert sectors.loc["BRK.B", "sector"] == "Financials"
    assert sectors["start"].isna().all()
    weights = read_values(shared / "reference_weights.csv")
    assert weights["value"].tolist() == pd.read_csv(shared / "reference_weights.csv")["weight"].tolist()
