import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

import paperdesk
from paperdesk.research import trials
from paperdesk.research.sweep import points
from paperdesk.source import forget_user_files
from tests.markets import random_closes, store

FRAGILE = """
import os, signal
from pathlib import Path
from paperdesk.strategies.baselines import Reversal
import fragile_parts

class Fragile(Reversal):
    def decide(self, view, account):
        if self.lookback == fragile_parts.BAD:
            raise RuntimeError("no good")
        if self.lookback == 20:
            os._exit(1)
        if self.lookback == 21:
            raise SystemExit
        victim = Path(os.environ.get("KILL_ONCE", "absent"))
        if self.lookback == 5 and victim.exists():
            victim.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().decide(view, account)
"""
SMALL_LSTM = {"embedding": 0, "years": 1, "epochs": 1, "layers": 1}


@pytest.fixture(autouse=True)
def data(workspace, tmp_path, monkeypatch):
    store(workspace, random_closes(400, 12))
    (tmp_path / "fragile.py").write_text(FRAGILE)
    (tmp_path / "fragile_parts.py").write_text("BAD = 3")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    forget_user_files()
    sys.modules.pop("fragile_parts", None)


def test_a_trial_expands_into_the_account_that_a_backtest_gives(cli):
    grid = ["--grid", "lookback=1:3", "--grid", "cost=0,5bps", "--start", "2015-02-02", "--set", "top=2"]
    found = json.loads(cli("sweep", "reversal", "--data", "test", *grid, "--format", "json").stdout)
    best = found["trials"][0]
    assert (len(found["trials"]), best["trial"], best["cost"]) == (6, found["verdict"]["winner"], "0")
    settings = {"top": 2, "lookback": best["lookback"]}
    direct = paperdesk.backtest("reversal", "test", "direct", settings=settings, cost="0", start="2015-02-02")
    assert best["sharpe"] == pytest.approx(direct.summary()["sharpe"])
    assert paperdesk.expand(best["trial"], "winner").equity.tolist() == direct.equity.tolist()
    assert "paperdesk expand" in cli("sweep", "reversal", "--data", "test", *grid).stderr


def test_every_earlier_trial_counts_once_even_a_deleted_backtest():
    first = paperdesk.sweep("reversal", "test", {"lookback": [1, 2]}).verdict
    paperdesk.expand(first["winner"], "winner")
    paperdesk.backtest("reversal", "test", "gone", settings={"lookback": 9})
    paperdesk.delete_account("gone")
    paperdesk.backtest("equal-weight", "test", "unrelated")
    again = paperdesk.sweep("reversal", "test", {"lookback": [1, 2]}).verdict
    assert (first["trials_counted"], again["trials_counted"]) == (2, 3)
    assert again["deflated_sharpe"] < first["deflated_sharpe"]


def test_it_survives_a_failed_trial_and_a_built_in_resumes_with_what_is_missing(tmp_path, monkeypatch):
    strategy = f"{tmp_path}/fragile.py:Fragile"
    first = paperdesk.sweep(strategy, "test", {"lookback": "1:3"}, jobs=1)
    assert first.verdict["failed"] == 1
    assert "no good" in first.trials["error"].iloc[-1]
    paperdesk.sweep("reversal", "test", {"lookback": "1:2"}, jobs=1)
    ran, replayed = [], trials.replay
    monkeypatch.setattr(
        trials,
        "replay",
        lambda plan, jobs: ran.append(plan.strategy.lookback) or replayed(plan, jobs),
    )
    paperdesk.sweep("reversal", "test", {"lookback": "1:4"}, jobs=1)
    assert ran == [3, 4]


def test_it_survives_a_trial_that_kills_its_process(tmp_path):
    found = paperdesk.sweep(f"{tmp_path}/fragile.py:Fragile", "test", {"lookback": [20, 1, 21]}, jobs=2)
    errors = found.trials.set_index("lookback")["error"]
    assert (pd.isna(errors[1]), "died" in errors[20], "exit()" in errors[21]) == (True, True, True)


def test_edited_code_makes_new_trials_and_the_old_ones_cannot_be_expanded(tmp_path):
    def verdict():
        return paperdesk.sweep(f"{tmp_path}/fragile.py:Fragile", "test", {"lookback": 1}, jobs=1).verdict

    first = verdict()
    (tmp_path / "fragile.py").write_text(FRAGILE + "# edited")
    second = verdict()
    assert (first["trials_counted"], second["trials_counted"]) == (1, 2)
    with pytest.raises(paperdesk.InputError, match="changed"):
        paperdesk.expand(first["winner"], "old")
    paperdesk.expand(second["winner"], "new")
    (tmp_path / "fragile_parts.py").write_text("BAD = 4")
    assert verdict()["trials_counted"] == 3


def test_values_that_clash_are_left_out_and_the_rest_are_shown_as_numbers():
    found = paperdesk.sweep("momentum", "test", {"months": "1,2", "skip_months": "0,1"})
    assert sorted(found.trials["months"]) == [1, 2, 2]
    assert "skip_months must be less" in found.notes[0]


def test_a_winner_that_was_liquidated_is_called_so(cli):
    found = paperdesk.sweep("reversal", "test", {"top": [1, 2]}, settings={"long": 40, "short": 40})
    assert "liquidated" in found.notes[0]
    assert cli("expand", "9" * 30, "--name", "none").returncode == 2


def test_trials_that_share_a_model_train_it_once(workspace, monkeypatch):
    from paperdesk.signals.sector_lstm.model import SectorModel

    fits, fit = [], SectorModel.fit
    monkeypatch.setattr(SectorModel, "fit", lambda *given: fits.append(1) or fit(*given))
    found = paperdesk.sweep("sector-lstm", "test", {"top": [2, 3, 4]}, seeds=2, settings=SMALL_LSTM, jobs=1)
    assert (found.trials["sharpe"].nunique(), len(fits)) == (6, 2)


def test_a_cluster_that_loses_a_worker_gives_the_local_result(workspace, tmp_path):
    from distributed import Client, LocalCluster

    def both(home, **options):
        plain = paperdesk.sweep(
            f"{tmp_path}/fragile.py:Fragile", "test", {"lookback": "1:9"}, home=home, **options
        )
        trained = paperdesk.sweep(
            "sector-lstm", "test", {"top": [2, 3]}, settings=SMALL_LSTM, home=home, **options
        )
        return [found.trials.drop(columns="trial") for found in (plain, trained)]

    elsewhere = type(workspace)(tmp_path / "elsewhere")
    store(elsewhere, random_closes(400, 12))
    local = both(elsewhere, jobs=2)
    (victim := tmp_path / "victim").touch()
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        address = scheduler.scheduler_address
        flags = [
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            "--nthreads=1",
            "--dashboard-address=127.0.0.1:0",
            f"--local-directory={tmp_path}",
        ]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *flags]
        workers = [subprocess.Popen(command, env=os.environ | {"KILL_ONCE": str(victim)}) for _ in range(2)]
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=300)
                client.run(sys.addaudithook, refusing(str(workspace.root)))
            with paperdesk.cluster(address):
                remote = both(workspace)
            assert sorted(worker.poll() or 0 for worker in workers) == [-signal.SIGKILL, 0]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    for ours, theirs in zip(local, remote, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def refusing(folder):
    def hook(event, details):
        if event in ("open", "sqlite3.connect", "os.scandir") and folder in str(details[0]):
            raise PermissionError("a worker touched the workspace")

    return hook


def test_grids_and_random_draws():
    assert points({"a": "1:5:2", "b": "x,y"}, None, 0)[-2:] == [{"a": 5, "b": "x"}, {"a": 5, "b": "y"}]
    assert [point["a"] for point in points({"a": "0.1:0.3:0.1"}, None, 0)] == [0.1, 0.2, 0.3]
    drawn = points({"rate": "1e-4:1e-2:log", "top": "1:1000000000"}, 200, 7)
    assert drawn[:50] == points({"rate": "1e-4:1e-2:log", "top": "1:1000000000"}, 50, 7)
    assert 80 < sum(point["rate"] < 1e-3 for point in drawn) < 120


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("lookbak=1,2", "Did you mean 'lookback'"),
        ("top=1:999999999", "20,000"),
        ("long=0.1:0.5", "step"),
        ("top=0,1", "'top'"),
        ("top", "KEY=VALUES"),
        ("top=1:" + "9" * 30, "too wide"),
        ("top=1 --grid top=2", "once"),
        ("seed=1,2 --seeds 2", "one of them"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(cli, workspace, grid, message):
    done = cli("sweep", "reversal", "--data", "test", "--grid", *grid.split())
    assert (done.returncode, message in done.stderr, workspace.ledger.exists()) == (2, True, False)


@pytest.mark.parametrize("start", ["2015-02-01", "2001-01-01"], ids=["a Sunday", "before the data"])
def test_a_sweep_that_starts_on_no_session_can_be_expanded(start):
    found = paperdesk.sweep("reversal", "test", {"lookback": [1, 2]}, start=start, jobs=1)
    winner = found.verdict["winner"]
    assert paperdesk.expand(winner, "winner").returns.tolist() == pytest.approx(
        found.returns[winner].tolist()
    )


def test_a_sweep_that_starts_after_the_data_says_so():
    with pytest.raises(paperdesk.PaperdeskError, match="no trading day in the range"):
        paperdesk.sweep("reversal", "test", {"lookback": [1, 2]}, start="2040-01-02", jobs=1)
