import pickle

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data import dataset
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.panels import Grid
from paperdesk.market.tables import PRICE_FIELDS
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


def test_a_revision_is_seen_and_replaces_the_old_panels(data):
    old, _ = saved(data)
    revised = pd.DataFrame({"date": [pd.Timestamp(old.date(3))], "symbol": old.securities[0], "close": 47.0})
    data.publish(data.stage(append={"bars": revised}))
    assert saved(data)[0].close[3, 0] == 47
    assert len(list(data.folder.glob(".cache/*"))) == 1
    assert Market(data.version(1)).close[3, 0] == old.close[3, 0] != 47


def test_a_market_that_ends_earlier_never_sees_the_stored_future(data):
    whole, _ = saved(data)
    assert Market(data.version(), whole.date(9)).panel("growth").shape[0] == 10


def test_a_backtest_stores_them_and_a_second_one_agrees(data, workspace):
    first = paperdesk.backtest("reversal", "d", home=workspace)
    assert {"close.npy", "growth.npy", "open.npy"} <= {file.name for file in data.folder.glob(".cache/*/*")}
    pd.testing.assert_frame_equal(paperdesk.backtest("reversal", "d", home=workspace).fills, first.fills)


def test_a_folder_that_cannot_be_written_only_costs_time(data, workspace):
    (data.folder / ".cache").write_text("in the way")
    assert len(paperdesk.backtest("reversal", "d", home=workspace).fills)


@pytest.mark.parametrize("length", [0, 20, 130])
def test_files_cut_short_are_built_and_stored_again(data, length):
    _, panels = saved(data)
    whole = {file: file.read_bytes() for file in data.folder.glob(".cache/*/*")}
    for file, content in whole.items():
        file.write_bytes(content[:length])
    np.testing.assert_array_equal(saved(data)[1]["growth"], panels["growth"])
    assert {file: file.read_bytes() for file in whole} == whole
