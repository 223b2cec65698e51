"""Files as particular programs and people save them."""

import pandas as pd
import pytest

from paperdesk.data.files.macro import read_macro
from paperdesk.data.files.prices import read_prices
from paperdesk.data.files.reference_data import read_membership
from paperdesk.data.files.weights import read_values
from paperdesk.errors import InputError


@pytest.fixture
def saved(tmp_path):
    def save(*lines, name="KO.csv"):
        (path := tmp_path / name).write_text("\n".join(lines) + "\n")
        return path

    return save


def test_parquet_with_the_unnamed_index_that_pandas_writes(tmp_path):
    days = pd.to_datetime(["2024-01-02", "2024-01-03"])
    pd.DataFrame({"KO": [0.1, 0.2], "PEP": [0.3, 0.4]}, days).to_parquet(path := tmp_path / "wide.parquet")
    assert read_prices(path).bars.whole()["close"].tolist() == [0.1, 0.2, 0.3, 0.4]
    assert read_values(path)["date"].unique().tolist() == days.tolist()


@pytest.mark.parametrize(
    ("name", "lines", "symbols"),
    [
        ("KO.csv", ["Date,Name,Close", "2024-01-02,Coca-Cola Co,60"], ["KO"]),
        ("KO.csv", ["Date,Name,Close", "2024-01-02,PEP,60"], ["PEP"]),
        ("KO.csv", ["Date,PX_LAST,PX_VOLUME", "2024-01-02,60,#N/A N/A"], ["KO"]),
        ("p.csv", ["Date,LOW,HD", "2024-01-02,1,2"], ["HD", "LOW"]),
        ("p.csv", ["date,symbol,close,adj_close", "2024-01-02,A,1,1", "2024-01-02,B,,2"], ["A", "B"]),
        ("ko_2023.csv", ["Date,Close", "2024-01-02,60"], ["KO"]),
        ("brk_b.csv", ["Date,Close", "2024-01-02,60"], ["BRK.B"]),
    ],
)
def test_the_symbols_that_a_file_prices(saved, name, lines, symbols):
    assert read_prices(saved(*lines, name=name)).bars.whole()["symbol"].tolist() == symbols


def test_compustats_factors_keep_a_split_from_being_a_loss(saved):
    path = saved("datadate,tic,prccd,ajexdi,trfd", "20200828,X,400,4,1.0", "20200831,X,100,1,1.01")
    assert read_prices(path).bars.whole()["adj_close"].tolist() == pytest.approx([100, 101])


@pytest.mark.parametrize(
    "lines",
    [
        ["Date,Ticker,Weight (%)", "2024-01-02,A,1.5", "2024-01-02,B,-2"],
        ["Date,Ticker,Weight %", "2024-01-02,A,1.5%", "2024-01-02,B,-2%"],
        ["date,symbol,side,weight", "2024-01-02,A,Long,0.015", "2024-01-02,B,Short,0.02"],
        ["date,symbol,side,weight", "2024-01-02,A,long,0.015", "2024-01-02,B,short,-0.02"],
    ],
)
def test_weights_are_signed_fractions(saved, lines):
    assert read_values(saved(*lines))["value"].tolist() == [0.015, -0.02]


@pytest.mark.parametrize(("joins", "leaves"), [("added", "removed"), ("1", "0")])
def test_a_row_that_says_a_symbol_is_out_does_not_make_it_a_member(saved, joins, leaves):
    with pytest.raises(InputError, match="not members"):
        read_membership(saved("date,symbol,change", f"2020-01-02,A,{joins}", f"2021-01-04,A,{leaves}"))


@pytest.mark.parametrize(("name", "rate"), [("rf", 0.42), ("tbl", 5.2)])
def test_a_bill_rate_in_percent_is_not_paid_as_a_fraction(saved, name, rate):
    with pytest.raises(InputError, match="cash would earn 5"):
        read_macro(saved(f"date,{name}", f"2024-01-31,{rate}", f"2024-02-29,{rate}"))


def test_a_daily_rf_is_not_taken_for_a_months(saved):
    assert set(read_macro(saved("date,rf", "2024-01-02,0.0002", "2024-01-03,0.0002"))["series"]) == {
        "rf_daily"
    }
