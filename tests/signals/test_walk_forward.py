import shutil
import subprocess
import sys
import weakref
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pytest

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from paperdesk.signals.cross_section import NetworkModel
from paperdesk.signals.inputs import window_start
from paperdesk.signals.jobs import score_fault
from paperdesk.signals.model import Fitted, Model, TrainingRows
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.storage import describe, read_forecasts, verified
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.source import load_user_file
from paperdesk.workspace import Workspace
from tests.markets import market_of, store
from tests.signals.planted import forecasts, planted_closes, rows_from, sector_table

CALLS = []


@dataclass(frozen=True)
class Drift(Model):
    """Each stock's mean return plus seeded noise, and today's return as a second output."""

    name = "drift"
    noise: float = 0.01
    flat_fits: int = 0
    fails_in: int = 0

    def training_rows(self, view):
        first = window_start(view, 1)
        return TrainingRows(view.dates[first].item(), view.date, {"returns": view.array("returns")[first:]})

    def fit(self, rows, seed, device):
        CALLS.append("fit")
        if rows.end.year == self.fails_in and CALLS.count("fit") < 3:
            raise KeyboardInterrupt
        means = np.nanmean(rows.arrays["returns"], axis=0)
        means += np.random.default_rng(seed).normal(0, self.noise, len(means))
        return Fitted({"means": means * (CALLS.count("fit") > self.flat_fits)}, {})

    def forecaster(self, fitted):
        def forecast(view):
            CALLS.append("forecast")
            return np.column_stack([fitted.tensors["means"], view.array("returns", 1)[0]])

        return forecast


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


@pytest.fixture
def closes():
    return planted_closes(520, stocks=12)


@pytest.fixture
def market(closes):
    return market_of(closes)


def test_a_setting_that_is_no_field_names_the_decorator():
    class Sized(NetworkModel):
        hidden: int = 4
        features = network = None

    with pytest.raises(InputError, match=r"cannot take 'hidden'.*@dataclass"):
        Sized(hidden=8)
    assert dataclass(frozen=True, kw_only=True)(Sized)(hidden=8, years=1).hidden == 8


def test_the_model_changes_each_january_and_a_rerun_fits_nothing(market, workspace):
    rows = rows_from(market, 2016)
    walk = WalkForward(Drift(), market, workspace)
    first = forecasts(walk, rows)
    ends = {(market.date(row).year, walk.model_for(row).train_end) for row in rows}
    assert ends == {(2016, date(2015, 12, 31)), (2017, date(2016, 12, 30))}
    assert CALLS.count("fit") == 2
    CALLS.clear()
    assert np.array_equal(forecasts(WalkForward(Drift(), market, workspace), rows), first)
    assert ["forecast"] * len(rows) == CALLS  # a user's model, whose forecasts may read anything
    assert {file.suffix for file in workspace.models.glob("*/*")} == {".json", ".safetensors"}


def test_settings_seed_version_and_training_rows_each_change_the_hash(closes, workspace, monkeypatch):
    def found(model=None, prices=closes, seed=0):
        return WalkForward(model or Drift(), market_of(prices), workspace, seed=seed).model_for(260).hash

    revised = closes.copy()
    revised.iloc[100, 3] *= 1.01
    hashes = [found(), found(Drift(noise=0.02)), found(seed=1), found(prices=revised)]
    assert found(prices=closes[:261]) == hashes[0]
    monkeypatch.setattr(Drift, "version", 2)
    assert len({*hashes, found()}) == 5


def test_an_interruption_keeps_the_finished_folds(market, workspace):
    rows = rows_from(market, 2016)
    with pytest.raises(KeyboardInterrupt):
        WalkForward(Drift(fails_in=2016), market, workspace).prepare(rows)
    CALLS[:] = ["fit", "fit"]
    WalkForward(Drift(fails_in=2016), market, workspace).prepare(rows)
    assert CALLS.count("fit") == 3
    assert CALLS.count("forecast") == 1 + len(rows)  # the new fit's check, and the days


def test_an_ensemble_averages_the_fits_of_single_runs(market, workspace):
    rows = rows_from(market, 2016, 5)
    singles = [forecasts(WalkForward(Drift(), market, workspace, seed=seed), rows) for seed in (0, 1)]
    walk = WalkForward(Drift(seeds=3), market, workspace)
    together = forecasts(walk, rows)
    assert CALLS.count("fit") == 3
    saved = verified(walk.workspace, walk.model_for(rows[0]).hash)
    third = read_forecasts(workspace, describe(workspace, saved.members[2]), market)
    assert np.allclose(together, np.mean([*singles, [third[row] for row in rows]], axis=0))
    stored = pd.read_parquet(next((workspace.forecasts / saved.members[0]).rglob("*.parquet")))
    assert stored.loc[0].tolist() == [date(2016, 1, 4), "S000", *singles[0][0, 0]]


def test_some_members_can_be_prepared_apart_from_the_rest(market, workspace):
    for seeds, fits in ((range(0, 3, 2), 2), (range(1, 3, 2), 3), (None, 3)):
        WalkForward(Drift(seeds=3), market, workspace).prepare([260], seeds)
        assert CALLS.count("fit") == fits


def test_forecasts_made_day_by_day_are_stored_once_flushed(market, workspace):
    walk = WalkForward(Drift(), market, workspace)
    saved = walk.model_for(260)
    for row in (260, 261, 260):
        walk.forecast(saved, row)
        walk.flush()
    assert sorted(read_forecasts(workspace, saved, market)) == [260, 261]
    assert not read_forecasts(workspace, saved, market, "other")


def test_only_the_fit_in_use_has_its_forecasts_in_memory(market, workspace):
    walk, (first, last) = WalkForward(Drift(), market, workspace), (260, 515)
    walk.prepare([first, last])
    earlier = weakref.ref(walk.forecast(walk.model_for(first), first))
    assert earlier() is not None
    walk.forecast(walk.model_for(last), last)
    assert earlier() is None


def test_a_damaged_forecast_file_is_not_believed(market, workspace):
    rows = rows_from(market, 2016, 100)
    first = forecasts(WalkForward(Drift(), market, workspace), rows)
    (file,) = workspace.forecasts.rglob("*.parquet")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert np.array_equal(forecasts(WalkForward(Drift(), market, workspace), rows), first)


def test_adopting_ignores_revisions_but_not_damage(closes, workspace):
    saved = WalkForward(Drift(), market_of(closes), workspace).model_for(260)
    walk = WalkForward(Drift(), market_of(closes**1.1), workspace)
    assert verified(walk.workspace, saved.hash) == saved
    assert walk.forecast(saved, 261).shape == (12, 2)
    assert CALLS.count("fit") == 1

    (weights,) = workspace.models.glob("*/*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(8))
    with pytest.raises(PaperdeskError, match="do not match their checksum"):
        verified(walk.workspace, saved.hash)
    with pytest.raises(PaperdeskError, match="Model 123 is missing"):
        verified(walk.workspace, "123")
    assert WalkForward(Drift(), market_of(closes), workspace).model_for(260).checksum == saved.checksum
    assert verified(walk.workspace, saved.hash)


def test_a_kept_fit_shares_no_forecasts_between_editions_of_its_code(market, workspace):
    class Edited(Drift):
        def forecaster(self, fitted):
            return lambda view: -Drift.forecaster(self, fitted)(view)

    def forecast(model, row):
        walk = WalkForward(model, market, workspace)
        found = walk.forecast(verified(walk.workspace, saved.hash), row)
        walk.flush()
        return found

    saved = WalkForward(Drift(), market, workspace).model_for(260)
    assert np.array_equal(forecast(Drift(), 260), -forecast(Edited(), 260))
    assert np.array_equal(forecast(Edited(), 261), -forecast(Drift(), 261))
    assert np.array_equal(forecast(Edited(), 262), read_forecasts(workspace, saved, market)[262])


def test_a_rerun_builds_training_rows_only_for_other_data_or_a_users_model(closes, workspace, monkeypatch):
    def rebuilt(model, market):
        built, build = [], SectorModel.training_rows
        with monkeypatch.context() as patch:
            patch.setattr(SectorModel, "training_rows", lambda *given: built.append(1) or build(*given))
            hashes.append(WalkForward(model, market, workspace).model_for(260).hash)
        return len(built)

    class Mine(SectorModel):
        pass

    hashes, settings = [], {"years": 1, "epochs": 1, "embedding": 0}
    model, market = SectorModel(**settings), market_of(closes)
    assert [rebuilt(model, data) for data in (market, market, market_of(closes))] == [1, 0, 1]
    for note in (workspace.forecasts / "folds").iterdir():
        note.write_text("[")
    assert [rebuilt(model, market) for _ in range(2)] == [1, 0]
    shutil.rmtree(workspace.models)
    assert rebuilt(model, market) == 1
    assert len(set(hashes)) == 1
    assert [rebuilt(Mine(**settings), market) for _ in range(2)] == [1, 1]


def test_a_collapsed_fit_is_refitted_or_refused(market, workspace):
    with pytest.raises(PaperdeskError, match="12 stocks only 1 distinct"):
        WalkForward(Drift(flat_fits=99), market, workspace).model_for(260)
    assert not workspace.models.exists()
    CALLS.clear()
    assert (
        len(WalkForward(Drift(flat_fits=2), market, workspace).model_for(260).details["discarded_fits"]) == 2
    )


def test_scores_must_differ_where_the_legs_are():
    scores = np.random.default_rng(0).normal(0.5, 0.01, 500)
    assert score_fault(scores) is None
    assert score_fault(np.append(scores, np.nan)) is None
    assert score_fault(np.append(scores, np.inf))
    assert score_fault(np.full(500, np.nan))
    assert score_fault(0.5 + np.arange(500) % 11 / 100 + scores * 1e-7)  # one a sector, but for rounding
    assert score_fault(np.minimum(scores, 0.51))  # the best sixth are tied


def test_too_little_history_names_a_start_that_works(market, closes, workspace):
    with pytest.raises(InputError, match=r"data starts on 2015-01-02\. Start on or after 2016-01-04"):
        WalkForward(Drift(), market, workspace).prepare(range(5, 300))
    with pytest.raises(InputError, match=r"needs 1 year of prices.*No later start"):
        WalkForward(Drift(), market_of(closes[100:300]), workspace).model_for(199)
    assert not CALLS


def test_a_cutoff_after_the_decision_is_refused(market, workspace):
    class Peeking(Drift):
        def cutoff(self, decision):
            return date(decision.year, 12, 31)

    with pytest.raises(InputError, match="look-ahead"):
        WalkForward(Peeking(), market, workspace).model_for(260)


def test_a_default_that_would_be_ignored_is_refused(market, workspace):
    class Undecorated(Drift):
        noise: float = 1.0

    with pytest.raises(InputError, match="Undecorated sets 'noise'"):
        WalkForward(Undecorated(), market, workspace)


def test_classes_made_by_one_function_do_not_share_fits(market, workspace):
    def scaled(factor):
        class Scaled(Drift):
            def fit(self, rows, seed, device):
                return Fitted({"means": factor * np.arange(12.0)}, {})

        return forecasts(WalkForward(Scaled(), market, workspace), [260])[0, :, 0]

    assert np.array_equal(scaled(1), -scaled(-1))


USER_FILE = """
from paperdesk.signals.sector_lstm.model import SectorModel

class Mine(SectorModel):
    pass
"""


def test_workers_need_no_files_and_agree_with_one_process_to_the_bit(closes, workspace, tmp_path):
    version = store(workspace, closes, sectors=sector_table(closes))
    file = tmp_path / "mine.py"
    file.write_text(USER_FILE)
    model = load_user_file(file).Mine(years=1, epochs=1)
    market = Market(version)
    rows = rows_from(market, 2016)[245:260]
    alone = WalkForward(model, market, Workspace(tmp_path / "alone"), jobs=1)
    expected = [alone.forecast(alone.model_for(row), row) for row in rows]

    shutil.rmtree(workspace.datasets)
    assert np.array_equal(forecasts(WalkForward(model, market, workspace, jobs=2), rows), expected)

    file.write_text(USER_FILE + "# edited\n")
    edited = WalkForward(load_user_file(file).Mine(years=1, epochs=1), market, workspace)
    assert edited.model_for(rows[0]).hash != alone.model_for(rows[0]).hash


def test_a_rerun_in_a_new_process_does_not_import_torch(closes, workspace):
    market = Market(store(workspace, closes, sectors=sector_table(closes)))
    model = SectorModel(years=1, epochs=1)
    expected = forecasts(WalkForward(model, market, workspace), [260])[0]
    script = """
import sys
import weakref
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.workspace import Workspace

market = Market(DataSet(Workspace.at(), "test").version())
walk = WalkForward(SectorModel(years=1, epochs=1), market, Workspace.at())
walk.prepare([260])
print(walk.forecast(walk.model_for(260), 260).tolist(), "torch" in sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == f"{expected.tolist()} False"
