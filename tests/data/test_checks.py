import numpy as np
import pandas as pd
import pytest

from paperdesk.data.checks import check_data
from paperdesk.data.dataset import DataSet
from paperdesk.data.importer import import_data
from paperdesk.market.tables import About
from tests.markets import bars, random_closes, store


def found(name="test"):
    return {(row.check, row.symbol): row for row in check_data(name).itertuples()}


def everyone(close):
    return pd.DataFrame({"symbol": close.columns, "start": close.index[0]})


def test_clean_raw_data_with_a_split_has_no_findings(workspace):
    close = random_closes(300, 5)
    split = close * 0 + 1
    close.iloc[100:, 0] /= 4
    split.iloc[100, 0] = 4
    store(workspace, close, basis="raw", fields={"open": close, "split": split}, membership=everyone(close))
    assert check_data("test").empty


def test_each_planted_fault_is_found_where_it_is_and_stops_nothing(workspace):
    close = random_closes(400, 60)
    days, opens = close.index, close.copy()
    close.iloc[50:53, 0] = np.nan
    close.iloc[60:67, 1] = close.iloc[60, 1]
    opens.iloc[10:14, 2] = 0
    close.iloc[200:, 3] /= 2
    close.iloc[200, 3] = close.iloc[199, 3] / 2
    close.iloc[100:300, 4] = close.iloc[301:, 4] = np.nan
    close.iloc[70, 5] = 0
    close.iloc[80, 6] *= 100
    close.loc[pd.Timestamp("2015-01-10"), "S007"] = 50  # a Saturday
    members = everyone(close)
    members.loc[len(members)] = "GHOST", days[390]
    store(workspace, close.drop(days[20]), fields={"open": opens}, membership=members)

    findings = found()

    spans = {key: (row.start, row.end, row.count) for key, row in findings.items()}
    assert spans["gap", "S000"] == (days[50], days[52], 3)
    assert spans["stale", "S001"] == (days[60], days[66], 7)
    assert spans["missing open", "S002"] == (days[10], days[13], 4)
    assert spans["jump", "S003"] == (days[200], days[200], 1)
    assert spans["stray rows", "S004"] == (days[300], days[300], 1)
    assert spans["bad price", "S005"] == (days[70], days[70], 1)
    assert spans["stray rows", "S007"][0] == pd.Timestamp("2015-01-10")
    assert spans["missing days", ""] == (days[20], days[20], 1)
    assert spans["no prices", "GHOST"] == (days[390], days[399], 10)
    assert "split" in findings["jump", "S003"].detail
    assert "bad price" in findings["jump", "S006"].detail
    assert {symbol for _, symbol in findings} == {"", "GHOST", *close.columns[:8]}


def test_survivorship_is_the_share_of_members_with_prices(workspace):
    close = random_closes(400, 3)
    members = everyone(close).assign(end=pd.NaT)
    members.loc[3] = "FAILED", close.index[0], pd.Timestamp("2016-01-01")
    store(workspace, close, membership=members)
    [finding] = check_data("test").query("check == 'survivorship'").itertuples()
    assert finding.detail.startswith("75% of 2015's members")


@pytest.mark.parametrize("ending", [0, 2])
def test_without_membership_a_list_that_never_loses_a_symbol_is_suspect(workspace, ending):
    close = random_closes(750, 20)
    close.iloc[400:, :ending] = np.nan
    store(workspace, close)
    assert (("survivorship", "") in found()) == (not ending)


def test_monthly_bars_are_checked_by_the_month(workspace):
    close = random_closes(24, 1).set_axis(pd.date_range("1900-01-31", periods=24, freq="ME"))
    dataset = DataSet(workspace, "test")
    tidy = bars(close.drop(close.index[5]), open=close)
    dataset.publish(dataset.stage(append={"bars": tidy}, about=About(frequency="monthly")))
    [finding] = found().values()
    assert (finding.check, f"{finding.start:%Y-%m}") == ("missing days", "1900-06")


def test_the_real_panels_known_faults_are_found(shared):
    false_returns = {"JCI": "2007-07-02", "EXPE": "2011-12-21", "VTR": "2015-08-18"}
    false_returns |= {"TMUS": "2013-05-01", "LDOS": "2013-09-30", "SVU": "1998-08-19"}
    symbols = [*false_returns, "JNY", "AMCR", "KO"]
    import_data(
        pd.read_parquet(shared / "us_daily.parquet", filters=[("symbol", "in", symbols)]), name="test"
    )
    findings = check_data("test")
    days = {(row.check, row.symbol, f"{row.start:%F}") for row in findings.itertuples()}
    assert days >= {("jump", *pair) for pair in false_returns.items()} | {("stray rows", "JNY", "2016-01-27")}
    assert findings.query("symbol == 'AMCR' and detail == 'without volume'")["count"].item() == 1371
