"""Later imports that correct, finish or continue what is stored."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from paperdesk.data.dataset import DataSet
from paperdesk.data.exporter import export_data
from paperdesk.data.importer import import_data
from paperdesk.market.tables import current_rows
from tests.data.test_importing import DAYS, download, traded


def assert_no_false_return():
    growth = export_data("d")["adj_close"] / traded()[1]
    np.testing.assert_allclose(growth, growth[0])


@pytest.mark.parametrize("kind", ["adjusted", "closes"])
def test_a_file_that_overlaps_a_false_seam_mends_it(kind):
    import_data(download(kind, 30), name="d")
    assert "overlaps both" in import_data(download(kind, 60)[30:], name="d")["notices"][0]
    import_data(download(kind, 90)[22:], name="d")
    assert_no_false_return()


@pytest.mark.parametrize("wrong", [slice(0, 3), slice(20, 23), slice(70, 90)])
def test_bars_that_were_all_wrong_by_one_factor_can_be_corrected(wrong):
    right = download("closes", 90)
    import_data(
        right.assign(close=right["close"].mask(right.index.isin(right.index[wrong]), lambda c: c * 100)),
        name="d",
    )
    assert import_data(right[wrong], name="d")["revised_rows"] == len(right[wrong])
    assert_no_false_return()


def test_a_file_without_events_leaves_the_stored_ones():
    bars = download("raw", 90)
    import_data(bars, name="d")
    import_data(bars[["date", "symbol", "close"]].assign(volume=5), name="d", basis="raw")
    np.testing.assert_array_equal(export_data("d")[["dividend", "split"]], bars[["dividend", "split"]])


@pytest.mark.parametrize("unfinished", ["2024-05-01", "2024-05-10", "2024-05-24"])
@pytest.mark.parametrize("overlap", [0, 2])
def test_a_months_last_close_does_not_take_the_date_of_its_unfinished_bar(unfinished, overlap):
    whole = pd.DataFrame({"KO": np.arange(10.0, 16)}, pd.date_range("2024-01-01", periods=6, freq="BME"))
    early = pd.concat([whole[:4], pd.DataFrame({"KO": [12.5]}, pd.to_datetime([unfinished]))])
    assert import_data(early, name="d")["frequency"] == "monthly"
    import_data(whole[4 - overlap :], name="d")
    import_data(whole, name="whole")
    assert_frame_equal(export_data("d"), export_data("whole"))


@pytest.mark.parametrize("seed", range(3))
def test_lists_of_members_imported_apart_equal_one_file(seed):
    random = np.random.default_rng(seed)
    lists = [
        pd.DataFrame({"date": day, "symbol": [f"ONLY{n}", *random.choice(list("ABCDE"), 3, replace=False)]})
        for n, day in enumerate(DAYS[:5])
    ]
    import_data(name="whole", membership=pd.concat(lists))
    import_data(name="files", membership=lists)
    for n in random.permutation(len(lists)):
        import_data(name="d", membership=lists[n])
    for name in ("files", "d"):
        assert_frame_equal(export_data(name, "membership"), export_data("whole", "membership"))
    spells = export_data("d", "membership").set_index("symbol")
    assert spells.loc["ONLY1"].tolist() == [DAYS[1], DAYS[2]]
    assert import_data(name="d", membership=lists[-1])["version"] == len(lists)


def test_a_table_in_the_folder_of_prices_is_not_taken_for_prices(tmp_path):
    (folder := tmp_path / "files").mkdir()
    download("closes", 5).to_csv(folder / "KO.csv", index=False)
    (sectors := folder / "sectors.csv").write_text("symbol,sector\nKO,Staples\n")
    assert import_data(folder, name="d", sectors=sectors)[["symbols", "sectors"]].tolist() == [1, 1]


@pytest.mark.parametrize("kind", ["adjusted", "closes"])
def test_mending_a_recent_seam_reaches_the_oldest_bar(kind):
    import_data(download(kind, 64), name="d")
    import_data(download(kind, 80)[64:], name="d")
    assert import_data(download(kind, 90)[56:], name="d")["revised_rows"] == 64
    assert_no_false_return()


def test_a_split_that_only_the_next_file_lists_revises_the_oldest_bar():
    bars = download("yahoo", 90)
    import_data(bars[:62], name="d")
    assert import_data(bars[60:], name="d")["revised_rows"] == 62
    np.testing.assert_allclose(export_data("d")["close"], traded()[0]["close"])


def test_bars_that_fill_a_long_hole_are_joined_to_the_bars_before_it():
    bars = download("crsp", 90)
    import_data(bars[:5], name="d")
    import_data(bars[70:], name="d")
    import_data(bars[60:70], name="d")
    stored = export_data("d")["adj_close"]
    assert stored[5] / stored[4] - 1 == pytest.approx(bars["RET"][60])


@pytest.mark.parametrize("seed", range(3))
def test_an_export_has_the_last_bar_written_for_each_day_and_symbol(workspace, seed):
    random, dataset = np.random.default_rng(seed), DataSet(workspace, "d")
    days = pd.to_datetime(["1780-01-03", "1969-12-31", "1970-01-01", "2024-01-02"])
    for _ in range(3):
        bars = {
            "date": random.choice(days, 6),
            "symbol": random.choice(list("CAB"), 6),
            "close": random.random(6),
        }
        version = dataset.publish(dataset.stage(append={"bars": pd.DataFrame(bars)}))
    assert_frame_equal(export_data("d"), current_rows(version, "bars"))
