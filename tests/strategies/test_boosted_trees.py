import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.errors import InputError
from paperdesk.signals import trees
from paperdesk.signals.model import TrainingRows
from paperdesk.signals.trees import TreesModel
from paperdesk.signals.walk_forward import WalkForward
from tests.markets import market_of, store
from tests.signals.planted import forecasts, planted_closes, rows_from, skill, view_on

QUICK = {"trees": 8, "leaves": 8, "top": 3}


def test_it_finds_a_planted_reversal(workspace):
    market = market_of(planted_closes(320, reversal=0.3))
    walk, rows = WalkForward(TreesModel(trees=15, leaves=8), market, workspace), rows_from(market, 2016)
    assert skill(market, forecasts(walk, rows), rows) > 0.15


def store_hints(close, days_early, **where):
    """A field that half tells the return which ends so many bars after it is known."""
    paperdesk.import_data(close.reset_index(), name="test", **where)
    hint = close.pct_change().shift(-days_early) + np.random.default_rng(1).normal(0, 0.01, close.shape)
    table = hint.stack().dropna().rename_axis(["date", "symbol"]).rename("hint").reset_index()
    paperdesk.import_data(name="test", fields=table, lag=0, **where)


@pytest.mark.parametrize(("days_early", "earns"), [(2, True), (0, False)])
def test_it_earns_from_a_field_that_is_known_in_time(workspace, days_early, earns):
    store_hints(planted_closes(320), days_early)
    account = paperdesk.backtest("boosted-trees", "test", "a", settings=QUICK | {"fields": "hint"})
    assert (account.summary()["sharpe"] > 10) == earns


def test_a_live_account_trades_what_the_backtest_does_whatever_the_jobs(workspace):
    close, apart = planted_closes(330, 12), workspace.root / "apart"  # so that nothing is found again
    store_hints(close, 2)
    store_hints(close, 2, home=apart)
    span = {"settings": QUICK | {"fields": "hint", "horizon": 2, "refit": "quarterly"}, "start": "2016-03-28"}
    live = paperdesk.create_account("live", "boosted-trees", "test", **span)
    for day in ("2016-03-29", "2016-04-01", "2016-04-06"):
        assert paperdesk.run_once(day)["error"].isna().all()
    replay = paperdesk.backtest(
        "boosted-trees", "test", "replay", end="2016-04-06", home=apart, jobs=2, **span
    )
    assert len(live.models) == 2
    assert paperdesk.status("live")["validation_ic"].item() > 0.2
    assert len(live.fills) > 30
    pd.testing.assert_frame_equal(live.fills, replay.fills, check_exact=True)


def test_the_trees_are_the_same_on_any_number_of_threads(monkeypatch):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3000, 158)).astype(np.float32)
    arrays = {"inputs": inputs, "labels": inputs[:, 0] * inputs[:, 1], "periods": np.arange(3000) // 30}
    monkeypatch.setattr(trees, "_ROWS_A_THREAD", 1)
    fits = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(TreesModel(trees=2, leaves=8).fit(TrainingRows(None, None, arrays), 0, "cpu"))
    assert fits[0].tensors["trees"].tobytes() == fits[1].tensors["trees"].tobytes()


def test_beyond_max_rows_it_skips_days_evenly():
    view = view_on(market_of(planted_closes(260)), "2015-12-31")
    every, some = (TreesModel(max_rows=most).training_rows(view) for most in (10_000, 3000))
    days = np.unique(every.arrays["periods"])
    assert len(some.arrays["labels"]) <= 3000
    assert np.unique(some.arrays["periods"]).tolist() == days[::-3][::-1].tolist()


def test_a_field_that_the_data_lacks_is_refused(workspace):
    store(workspace, planted_closes(300))
    with pytest.raises(InputError, match=r"'hnit'.*--fields FILE"):
        paperdesk.backtest("boosted-trees", "test", "a", settings={"fields": "hnit"})
