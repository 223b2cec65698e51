"""What each kind of file means."""

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.files.macro import read_macro
from paperdesk.data.files.prices import read_prices
from paperdesk.data.files.reference_data import read_events, read_membership
from paperdesk.data.files.sheet import ReadOptions
from paperdesk.data.files.weights import read_characteristics, read_values
from paperdesk.errors import InputError


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (path := tmp_path / name).write_text(text)
        return path

    return write


def lines(frame):
    return frame.to_csv(index=False, header=False).splitlines()


def test_wide_weights_keep_zeros_and_the_word_keep(file):
    text = ",DAY,sym,Remark\n2024-01-02,0.5,,first\n2024-01-03,0,0,\n2024-01-04,Keep,25%,\n"
    assert lines(read_values(file(text))) == [
        "2024-01-02,DAY,0.5,False",
        "2024-01-03,DAY,0.0,False",
        "2024-01-03,SYM,0.0,False",
        "2024-01-04,DAY,,True",
        "2024-01-04,SYM,0.25,False",
    ]


def test_the_named_value_column_is_taken(file):
    path = file("date,ticker,weight,score\n2024-01-02,KO,0.5,3\n")
    assert [read_values(path, name)["value"].item() for name in ("weight", "score")] == [0.5, 3]


def test_characteristics_are_the_numeric_columns(file):
    table = read_characteristics(
        file("permno,DATE,Size,Note,bm\n10001,20240131,,x,0.5\n10002,20240131,2,y,1\n")
    )
    assert list(table) == ["date", "symbol", "size", "bm"]
    assert lines(table) == ["2024-01-31,10001,,0.5", "2024-01-31,10002,2.0,1.0"]


def test_dated_lists_of_members_become_spells(file):
    text = 'date,tickers\n2020-01-02,"A,BRK-B"\n2020-06-01,"A"\n2021-01-04,"A,BRK.B"\n'
    assert lines(read_membership(file(text))) == [
        "A,2020-01-02,",
        "BRK.B,2020-01-02,2020-06-01",
        "BRK.B,2021-01-04,",
    ]


def test_an_end_under_an_unknown_name_is_not_ignored(file):
    with pytest.raises(InputError, match="no end column"):
        read_membership(file("symbol,start,left\nA,2020-01-02,2021-01-04\n"))


def test_events(file):
    text = "date,symbol,kind,value,other\n2020-08-31,AAPL,Split,4:1\n2022-06-09,fb,rename,,meta\n"
    assert lines(read_events(file(text))) == [
        "2020-08-31,AAPL,split,4.0,,",
        "2022-06-09,FB,rename,,META,",
    ]


@pytest.mark.parametrize(
    "row", ["split,0", "dividend,", "delist,-30", "rename,", "spinoff,", "takeover,", "party,1"]
)
def test_an_incomplete_event_is_refused(row, file):
    with pytest.raises(InputError, match=r"row 2.*(needs|no kind)"):
        read_events(file(f"date,symbol,kind,value\n2020-01-02,A,{row}\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("observation_date,TB3MS\n2024-05-01,5.25\n", "tb3ms,2024-05-31,0.0525,2024-06-03"),
        ("DATE,DGS10\n2024-02-29,.\n2024-03-01,4.19\n", "dgs10,2024-03-01,0.0419,2024-03-04"),
        ("DATE,DGS10\n2024-03-01,4.19%\n", "dgs10,2024-03-01,0.0419,2024-03-04"),
        ("DATE,CPIAUCNS\n2024-01-01,308.417\n", "cpiaucns,2024-01-31,308.417,2024-02-29"),
        ("DATE,GDP\n2023-10-01,1\n2024-01-01,2\n", "gdp,2024-03-31,2.0,2024-07-31"),
        (
            "date,mktrf\n2024-01-02,-0.0071\n2024-01-03,-0.0108\n",
            "mkt_rf_daily,2024-01-03,-0.0108,2024-03-31",
        ),
    ],
)
def test_macro_periods_units_and_lags(text, expected, file):
    assert lines(read_macro(file(text)))[-1] == expected


@pytest.mark.parametrize(
    ("header", "rows", "basis"),
    [
        ("close,adj_close", ["100,25", "50,25"], "adjusted"),
        ("close,dividend,split", ["100,0,1", "51,0,2"], "raw"),
        ("close,dividend,split", ["50,0,1", "51,0,2"], "split-adjusted"),
        ("Close,Adj Close,Dividends,Stock Splits", ["50,49,0,0", "49,49,1,0"], "split-adjusted"),
        ("Close,Dividends,Stock Splits", ["49,0,0", "49,1,0"], "adjusted"),  # yfinance's default
        ("close,adj_close,dividend,split", ["50,49,0,1", "49,49,0,1"], "adjusted"),  # a dividend is missing
    ],
)
def test_price_basis(header, rows, basis, file):
    text = f"date,{header}\n2024-01-02,{rows[0]}\n2024-01-03,{rows[1]}\n"
    assert read_prices(file(text, "KO.csv")).basis == basis


def test_an_open_of_zero_is_missing(file):
    bars = read_prices(file("date,open,close\n2024-01-02,0,5\n2024-01-03,4,0\n", "KO.csv")).bars.whole()
    assert lines(pd.DataFrame(bars)[["date", "open", "close"]]) == ["2024-01-02,,5.0"]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("BRK_B", "BRK.B"),
        ("vod.l", "VOD.L"),
        ("KO (1)", "KO"),
        ("KO Historical Data", "KO"),
        ("0700.HK", "0700.HK"),
    ],
)
def test_the_symbol_in_a_file_name(name, symbol, file):
    assert read_prices(file("date,close\n2024-01-02,5\n", f"{name}.csv")).bars.whole()["symbol"][0] == symbol


@pytest.mark.parametrize("name", ["prices", "data_2024", "HistoricalData_1712345", "KO_vs_PEP"])
def test_a_file_name_without_a_symbol_is_not_guessed_at(name, file):
    with pytest.raises(InputError, match="--symbol"):
        read_prices(file("date,close\n2024-01-02,5\n", f"{name}.csv"))


CRSP = """PERMNO,date,TICKER,SHRCLS,DLSTCD,DLRET,PRC,VOL,RET
1,20200102,OLD,,,,100,10,C
1,20200103,OLD,,,,-51,-99,0.02
1,20200106,NEW,,,,,,B
1,20200107,NEW,,,,51,10,0.01
1,20200107,NEW,,,,51,10,0.01
1,20200108,,,574,-0.3,,,
2,20200102,TWO,A,,,10,10,-66
3,20200102,TWO,B,100,A,20,10,0.5
4,20200102,X,,,,5,10,C
5,20200107,X,,,,70,10,C
"""


def test_crsp_export(file):
    prices = read_prices(file(CRSP))
    bars = pd.DataFrame(prices.bars.whole()).set_index("symbol")
    assert bars.index.unique().tolist() == ["NEW", "OLD", "TWO.A", "TWO.B", "X"]
    np.testing.assert_allclose(
        bars.loc[["OLD", "NEW"], ["close", "adj_close", "volume"]],
        [[100, 100, 10], [51, 102, np.nan], [51, 103.02, 10]],
    )
    assert sorted(lines(prices.events)) == [
        "2020-01-06,OLD,rename,,NEW,",
        "2020-01-06,X,delist,,,",
        "2020-01-08,NEW,delist,-0.3,,",
    ]


def test_crsp_by_permno(file):
    prices = read_prices(file(CRSP), ReadOptions(columns={"PERMNO": "symbol"}))
    assert prices.bars.whole()["symbol"].unique().tolist() == ["1", "2", "3", "4", "5"]
    assert lines(prices.events) == ["2020-01-08,1,delist,-0.3,,"]


def test_a_dataframe_is_left_as_it_was():
    frame = pd.DataFrame({"open": [0.0], "close": [5.0], "symbol": "KO"}, pd.to_datetime(["2024-01-02"]))
    before = frame.copy()
    assert read_prices(frame).bars.whole()["close"].item() == 5
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("month", "known", "a_month_later"),
    [
        (202401, "2024-01-31", "2024-02-29"),
        (202308, "2023-08-31", "2023-09-29"),  # September ends on a Saturday
        (202403, "2024-03-28", "2024-04-30"),  # Good Friday
        (202105, "2021-05-28", "2021-06-30"),  # Memorial Day
        (195009, "1950-09-30", "1950-10-31"),  # a Saturday with a session
    ],
)
def test_welch_goyal_is_known_at_the_months_last_close_and_no_sooner(month, known, a_month_later):
    file = pd.DataFrame({"yyyymm": [month], "Index": 100.0, "D12": 2.0, "E12": 5.0, "infl": 0.01})
    rows = read_macro(file).set_index("series")["known"]
    assert rows[["index", "infl"]].tolist() == [pd.Timestamp(known), pd.Timestamp(a_month_later)]
