"""Imports and exports that are too large to hold at once give what small ones do."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from paperdesk.cli.output import Format, show, show_parts
from paperdesk.data import spool
from paperdesk.data.exporter import export_data, export_parts, write_file
from paperdesk.data.files import formats
from paperdesk.data.importer import import_data
from paperdesk.data.merge import bars as merging
from paperdesk.errors import InputError
from tests.data.test_importing import traded


@pytest.fixture
def shrink(monkeypatch):
    """From the call on, a part has 200 rows or 4 kB, and nothing stays in memory."""

    def shrink():
        monkeypatch.setattr(spool, "PART_ROWS", 200)
        monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr(formats, "PART_BYTES", 4000)

    return shrink


@pytest.fixture
def rows():
    """Six symbols. The first lists late and has no events, so the first part shows no basis."""
    bars = pd.concat([traded(seed, symbol)[0] for seed, symbol in enumerate("ABCDEF")], ignore_index=True)
    bars.loc[bars["symbol"] == "A", ["dividend", "split"]] = np.nan
    return bars[70:].round(dict.fromkeys(["open", "close", "dividend"], 4)).reset_index(drop=True)


def save(rows, path):
    if path.suffix == ".parquet":
        rows.to_parquet(path, index=False)
    else:
        rows.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", ["bars.csv", "bars.csv.gz", "bars.parquet"])
@pytest.mark.parametrize("order", ["symbol", "date", "volume"])
def test_one_file_in_any_order_is_stored_as_it_is(rows, shrink, tmp_path, name, order):
    shrink()
    path = save(rows.sample(frac=1, random_state=0).sort_values(order, kind="stable"), tmp_path / name)
    assert len(list(formats.open_parts(path))) > 1
    assert import_data(path, name="d")[["basis", "new_rows"]].tolist() == ["raw", len(rows)]
    expected = rows.fillna({"dividend": 0, "split": 1}).sort_values(["date", "symbol"], ignore_index=True)
    assert_frame_equal(export_data("d")[list(rows)], expected, check_dtype=False)


@pytest.mark.parametrize("by", ["symbol", "month", "day"])
def test_a_folder_is_stored_as_one_file_is(rows, shrink, tmp_path, by):
    rows = rows[(rows["symbol"] != "A") & (rows["date"] < "2023-03-01")]
    import_data(rows, name="whole")
    (folder := tmp_path / "bars").mkdir()
    keys = {"symbol": rows["symbol"], "month": rows["date"].dt.month, "day": rows["date"].dt.day_of_year}
    for key, part in rows.groupby(keys[by]):
        save(part, folder / f"{key}.parquet")
    shrink()
    import_data(folder, name="parts", universe="top 2")
    assert_frame_equal(export_data("parts"), export_data("whole"))


def test_the_whole_file_shows_its_date_order_decimal_mark_and_footer(shrink, tmp_path):
    days = pd.bdate_range("2023-02-01", periods=10)  # only the last two show that the day comes first
    closes = ["10,5", *["1,234"] * 999]
    lines = [f"{days[n // 100]:%d/%m/%Y};S{n % 100};{close}" for n, close in enumerate(closes)]
    text = "\r\n".join(["My prices", "date;symbol;close", *lines, "Source: a vendor"])
    (path := tmp_path / "bars.csv").write_text(text, encoding="utf-16", newline="")
    shrink()
    import_data(path, name="d", encoding="utf-16")
    stored = export_data("d")
    assert stored["date"].unique().tolist() == days.tolist()
    assert stored["close"].value_counts().to_dict() == {1.234: 999, 10.5: 1}


@pytest.mark.parametrize("name", ["bars.csv", "bars.parquet"])
@pytest.mark.parametrize(
    ("column", "cell"),
    [("date", "soon"), ("close", "high"), ("close", "-5"), ("symbol", " "), ("split", "9")],
)
def test_a_late_fault_has_the_same_message_and_leaves_nothing(
    rows, shrink, tmp_path, workspace, name, column, cell
):
    cells = rows.astype("str")
    cells.loc[[300, 460], column] = cell
    path, messages = save(cells, tmp_path / name), []
    for _ in range(2):
        with pytest.raises(InputError) as error:
            import_data(path, name="d")
        messages.append(str(error.value))
        shrink()
    assert messages[0] == messages[1]
    assert not list(workspace.datasets.glob("d"))


@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_in_a_late_part_leaves_the_workspace_as_it_was(rows, shrink, workspace, monkeypatch, stored):
    def interrupt_at_f(runs, basis, table=merging._table):
        if "F" in runs:
            raise KeyboardInterrupt
        return table(runs, basis)

    if stored:
        import_data(rows[:110], name="d")
    before = set(workspace.datasets.glob("d/**/*"))
    shrink()
    monkeypatch.setattr(merging, "_table", interrupt_at_f)
    with pytest.raises(KeyboardInterrupt):
        import_data(rows, name="d", replace=True)
    assert set(workspace.datasets.glob("d/**/*")) == before


def test_all_monthly_bars_can_be_replaced():
    months = pd.DataFrame({"date": pd.date_range("2020-01-31", periods=6, freq="ME"), "KO": 5.0})
    import_data(months, name="d")
    import_data(months.assign(KO=7.0)[1:], name="d", replace=True)
    assert export_data("d")["close"].tolist() == [7] * 5


@pytest.mark.parametrize("symbols", [None, ["b", "F"]])
def test_an_export_in_parts_has_the_bars_in_force(rows, shrink, tmp_path, capsys, symbols):
    import_data(rows.assign(high=rows["close"].where(rows["date"] == rows["date"].min())), name="d")
    import_data(rows[20:].assign(volume=5.0)[:60], name="d")
    whole = export_data("d", symbols=symbols)
    assert (whole["volume"] == 5).sum() == 60
    shrink()
    assert write_file(export_parts("d", "bars", symbols, None), tmp_path / "out.parquet") == len(whole)
    assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), whole)
    printed = {}
    for form in Format:
        show(whole, form)
        printed[form] = capsys.readouterr()
        show_parts(export_parts("d", "bars", symbols, None), form)
        assert capsys.readouterr() == printed[form]
    write_file(export_parts("d", "bars", symbols, None), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == printed[Format.csv].out
    assert len(json.loads(printed[Format.json].out)) == len(whole)


def test_a_decimal_comma_that_shows_only_late_is_asked_for(shrink, tmp_path):
    days, closes = pd.bdate_range("2023-02-01", periods=10), [*["1.234"] * 999, "999,5"]
    lines = [f"{days[n // 100]:%F}\tS{n % 100}\t{close}" for n, close in enumerate(closes)]
    (path := tmp_path / "bars.tsv").write_text("\n".join(["date\tsymbol\tclose", *lines]))
    shrink()
    with pytest.raises(InputError, match="Give --decimal ,"):
        import_data(path, name="d")
    import_data(path, name="d", decimal=",")
    assert export_data("d")["close"].value_counts().to_dict() == {1234: 999, 999.5: 1}


def test_a_folder_that_cannot_be_written_does_not_stop_the_scratch_file(shrink, tmp_path):
    (tmp_path / "d").write_text("in the way")
    shrink()
    assert spool.Scratch(tmp_path / "d").keep(np.arange(5))[1:3].tolist() == [1, 2]
