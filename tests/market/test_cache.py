import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk import arrays
from paperdesk.data import dataset
from paperdesk.data.dataset import DataSet
from paperdesk.market import cache
from paperdesk.market.market import Market
from paperdesk.market.panels import Grid
from paperdesk.market.tables import PRICE_FIELDS, Frames
from tests.market.messy import all_arrays, messy_tables
from tests.markets import bars, random_closes


@pytest.fixture
def data(workspace, monkeypatch):
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    closes = random_closes(60, 6)
    dividends = closes * 0
    dividends.iloc[::9] = 0.25
    rows = bars(closes, open=closes * 1.001, volume=closes * 0 + 1e6, dividend=dividends)
    stored = DataSet(workspace, "d")
    stored.publish(stored.stage(append={"bars": rows}, about=dataset.About("raw")))
    return stored


def saved(data):
    market = Market(data.version())
    panels = {field: market.panel(field) for field in PRICE_FIELDS}
    market.save_panels()
    return market, panels


def test_a_later_market_is_the_same_without_decoding_a_bar(data, monkeypatch):
    first, panels = saved(data)
    monkeypatch.delattr(Grid, "_batches")
    for later in (Market(data.version()), pickle.loads(pickle.dumps(first))):
        assert later.securities.tolist() == first.securities.tolist()
        assert dict(later.actions) == dict(first.actions) != {}
        for field, panel in panels.items():
            np.testing.assert_array_equal(later.panel(field), panel)
            assert not later.panel(field).flags.writeable


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(2))
def test_a_market_that_extends_stored_panels_equals_one_built_whole(workspace, monkeypatch, seed):
    """Versions add days and symbols, revise bars and bring events late. Each is read to some day."""
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    monkeypatch.setattr(dataset, "_MOST_SEGMENTS", 4)
    monkeypatch.setattr(cache, "_SPARE_COLUMNS", 2)
    monkeypatch.setattr(cache, "_SPARE_ROWS", 40)
    rng, raw, stored = np.random.default_rng(seed), seed % 2 == 0, DataSet(workspace, "d")
    tables = messy_tables(seed, raw)
    rows, events = tables["bars"], tables["events"]
    days = np.unique(rows["date"])
    learned = events["date"] + pd.to_timedelta(rng.choice([0, 0, 30], len(events)), "D")
    ends = days[np.sort(rng.choice(range(20, len(days)), 9, replace=False))]
    for number, (after, end) in enumerate(zip([days[0] - np.timedelta64(1, "D"), *ends], ends, strict=False)):
        revised = rows[(rows["date"] <= after) & (rows["date"] > after - np.timedelta64(20, "D"))]
        revised = revised.sample(min(len(revised), rng.choice([0, 0, 3])), random_state=rng)
        revised[["close", "adj_close"]] *= rng.choice([1.01, 50])
        added = {"bars": pd.concat([rows[(rows["date"] > after) & (rows["date"] <= end)], revised])}
        added["events"] = events[(learned > after) & (learned <= end)]
        stored.publish(stored.stage(added, about=dataset.About("raw" if raw else "adjusted")))
        earlier = stored.version(int(rng.integers(number + 1)) + 1), pd.Timestamp(rng.choice(days[5:])).date()
        for version, until in (stored.version(), None), earlier:
            trust = bool(rng.random() < 0.2)
            whole = all_arrays(Market(version, until, trust, "none"))
            for name, found in all_arrays(Market(version, until, trust, "write")).items():
                np.testing.assert_array_equal(found, whole[name], name, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("raw", [True, False])
def test_recent_rows_are_built_alone_and_the_size_of_blocks_changes_nothing(monkeypatch, raw):
    source = Frames(messy_tables(int(raw), raw), dataset.About("raw" if raw else "adjusted"))
    whole = all_arrays(Market(source))
    monkeypatch.setattr(arrays, "_BLOCK_CELLS", 50)
    monkeypatch.setattr("paperdesk.market.market.RECENT_DAYS", 140)
    market = Market(source)
    for field in PRICE_FIELDS:
        first, rows = market.block(field, 230, 240)
        assert first == (0 if field in ("close", "growth") else 142)
        np.testing.assert_array_equal(rows, whole[field][first:], field)
        assert market.block(field, 141, 240).first == 0
    for name, found in all_arrays(market).items():
        np.testing.assert_array_equal(found, whole[name], name)


def test_one_more_day_reads_no_old_bar(workspace, monkeypatch):
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    rows = bars(closes := random_closes(900, 5), open=closes, volume=closes * 0 + 1e6)
    paperdesk.import_data(rows[:-10], name="d", home=workspace)
    paperdesk.create_account(
        "live", "reversal", "d", settings={"top": 1}, start=closes.index[-3], home=workspace
    )
    paperdesk.import_data(rows[-10:-5], name="d", home=workspace)
    paperdesk.run_once(closes.index[-2], home=workspace)

    sizes, batches = [], dataset._parquet_batches

    def counted(file, columns, *others):
        for batch in batches(file, columns, *others):
            sizes.append(len(batch))
            yield batch

    monkeypatch.setattr(dataset, "_parquet_batches", counted)
    paperdesk.import_data(rows[-5:], name="d", home=workspace)
    assert paperdesk.run_once(closes.index[-1], home=workspace)["days"].tolist() == [1]
    assert 0 < max(sizes) < 5 * 64
    assert paperdesk.verify("live", home=workspace).empty
    assert max(sizes) > 5 * 300  # `verify` starts from the bars


def test_a_revision_is_seen_and_the_old_version_stays_as_it_was(data):
    old, _ = saved(data)
    revised = pd.DataFrame({"date": [pd.Timestamp(old.date(3))], "symbol": old.securities[0], "close": 47.0})
    data.publish(data.stage(append={"bars": revised}))
    assert saved(data)[0].close[3, 0] == 47
    assert Market(data.version(1)).close[3, 0] == old.close[3, 0] != 47


def test_a_market_that_ends_earlier_never_sees_the_stored_future(data):
    whole, _ = saved(data)
    assert Market(data.version(), whole.date(9)).panel("growth").shape[0] == 10


def test_a_backtest_stores_them_and_a_second_one_agrees(data, workspace):
    first = paperdesk.backtest("reversal", "d", home=workspace)
    assert {"close", "growth", "open"} <= {file.stem for file in data.folder.glob(".cache/*.arrays")}
    pd.testing.assert_frame_equal(paperdesk.backtest("reversal", "d", home=workspace).fills, first.fills)


def test_a_folder_that_cannot_be_written_only_costs_time(data, workspace):
    (data.folder / ".cache").write_text("in the way")
    assert len(paperdesk.backtest("reversal", "d", home=workspace).fills)


def overwritten(file):
    content = file.read_bytes()
    file.write_bytes(content[:400] + b"\1" * len(content[400:]))


@pytest.mark.parametrize(
    "damage", [Path.unlink, overwritten, lambda file: file.write_bytes(file.read_bytes()[:130])]
)
def test_damaged_files_are_built_and_stored_again(data, damage):
    panels = {field: panel.copy() for field, panel in saved(data)[1].items()}
    whole = {file: file.read_bytes() for file in data.folder.glob(".cache/*.arrays")}
    for file in whole:
        damage(file)
    np.testing.assert_equal(saved(data)[1], panels)
    assert {file: file.read_bytes() for file in whole} == whole != {}


def test_an_edited_segment_is_read_again(data):
    before = saved(data)[0].close[0, 0]
    (file,) = data.folder.glob("segments/bars-*")
    rows = pd.read_parquet(file)
    rows.assign(close=rows["close"] * 2).to_parquet(file)
    assert Market(data.version()).close[0, 0] == 2 * before


@pytest.mark.parametrize(("kind", "level"), [("rename", 0.5), ("delist", 1)])
def test_a_settled_split_is_the_same_before_its_ticker_changes_hands(workspace, monkeypatch, kind, level):
    """It is entered under a ticker that its security takes later, or that another has until then."""
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    closes = random_closes(40, 2).set_axis(["OLD", "B"], axis=1)
    days, later = closes.index, "NEW" if kind == "rename" else "OLD"
    rows = bars(closes)
    rows.loc[(rows["symbol"] == "OLD") & (rows["date"] >= days[20]), "symbol"] = later
    events = {"date": days[[20, 30]], "symbol": ["OLD", later], "kind": [kind, "jump"], "value": [None, 2]}
    stored = DataSet(workspace, "d")
    version = stored.publish(stored.stage({"bars": rows, "events": pd.DataFrame(events).assign(other=later)}))
    for until in days[[10, 25]]:
        market = Market(version, until.date(), cache="write")
        np.testing.assert_array_equal(
            market.close[:20, market.column_of["OLD"]], closes["OLD"][:until][:20] * level
        )


def test_an_upgraded_calendar_that_drops_a_day_shifts_no_row(data, monkeypatch):
    closes = random_closes(60, 6)
    thin = closes.index[20]
    rows = bars(closes).query("date != @thin or symbol == 'S000'")
    data.publish(data.stage(overwrite={"bars": rows}))
    saved(data)
    monkeypatch.setattr(
        "paperdesk.market.panels.sessions", lambda *_: closes.index.drop(thin).to_numpy("M8[D]")
    )
    monkeypatch.setattr("paperdesk.market.market.calendars_installed_at", lambda: 1)
    np.testing.assert_array_equal(Market(data.version()).close, closes.drop(thin))


def test_what_a_killed_process_was_storing_is_removed_later(data, monkeypatch):
    (data.folder / ".cache").mkdir()
    panel, segment = data.folder / ".cache/.1.part", data.folder / "segments/.2.part"
    for file in panel, segment:
        file.write_text("half")
    with data.drafting():
        saved(data)
    assert (panel.exists(), segment.exists()) == (True, False)  # a panel's writer may still be at work
    monkeypatch.setattr(cache, "_SECONDS_TO_STORE", -1)
    (data.folder / ".cache/close.arrays").unlink()
    saved(data)
    assert not panel.exists()
