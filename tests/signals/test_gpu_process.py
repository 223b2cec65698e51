"""The GPU's process, with fits that ask for a GPU and then compute on the CPU."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.signals.devices import UntrustedDeviceError, let_others_run, require_gpu
from paperdesk.signals.gpu_process import gpu_outcomes
from paperdesk.signals.jobs import Job, run
from paperdesk.signals.placement import _run_beside_gpu
from paperdesk.signals.sector_lstm.model import SectorModel
from paperdesk.signals.storage import load_fit
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.signals.workers import LostWorkerError
from paperdesk.workspace import Workspace
from tests.signals.planted import forecasts, planted_closes, rows_from, sector_market


@pytest.fixture(autouse=True)
def private_lock(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture(scope="module")
def market():
    return sector_market(planted_closes(540, stocks=4))


@dataclass(frozen=True, kw_only=True)
class Wanting(SectorModel):
    years: int = 1
    epochs: int = 3
    hidden: int = 4
    trusted: bool = True

    def fit(self, rows, seed, device):
        if device != "cpu":
            require_gpu()
            if not self.trusted:
                raise UntrustedDeviceError("It failed.")
        started = time.time()
        # As a GPU would, keep the fit waiting until the next has begun. They meet in torch, which they share.
        begun = vars(torch).setdefault("fits_begun", [])
        begun.append(seed)
        while device != "cpu" and len(begun) < min(self.seeds, 2) and time.time() < started + 10:
            let_others_run("cpu")
        print("a model may print")
        fitted = super().fit(rows, seed, "cpu")
        return replace(fitted, details={**fitted.details, "ran": (os.getpid(), started, time.time())})


def fits(walk, row):
    return [load_fit(walk.workspace, walk._fits[member]) for member in walk.model_for(row).members]


def test_fits_share_one_process_and_none_depends_on_the_others(market, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("paperdesk.signals.workers.worker_count", lambda jobs: 1)  # spares starting workers
    model, rows = Wanting(seeds=3), rows_from(market, 2017, 3)
    together = WalkForward(model, market, workspace)
    alone = WalkForward(model, market, Workspace.at(tmp_path / "alone"), device="cpu", jobs=1)
    np.testing.assert_equal(forecasts(together, rows), forecasts(alone, rows))
    found, expected = fits(together, rows[0]), fits(alone, rows[0])
    np.testing.assert_equal([fit.tensors for fit in found], [fit.tensors for fit in expected])
    pids, starts, ends = zip(*(fit.details["ran"] for fit in found), strict=True)
    assert sorted(starts)[1] < min(ends)
    (pid,) = set(pids)
    assert not psutil.pid_exists(pid)


def test_fits_go_back_to_the_cpu_when_the_gpu_is_not_trusted(market, workspace, capsys):
    walk = WalkForward(Wanting(seeds=2, trusted=False), market, workspace, jobs=1)
    assert {fit.details["ran"][0] for fit in fits(walk, 539)} == {os.getpid()}
    assert capsys.readouterr().err.count("It failed. Training on the CPU instead.") == 1


def hold(task, market):
    Path(task).write_text(str(os.getpid()))
    time.sleep(600)


def refuse(task, market):
    if task == "crash":
        os._exit(9)
    raise InputError(task)


HOLDER = """
import sys
from tests.signals.test_gpu_process import gpu_outcomes, hold, planted_closes, sector_market

list(gpu_outcomes(hold, iter([sys.argv[1]]), sector_market(planted_closes(5, stocks=3)), None))
"""


def test_a_second_owner_waits_and_the_first_ends_with_its_parent(market, tmp_path, capfd):
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    marker = tmp_path / "holding"
    parent = subprocess.Popen([sys.executable, "-c", HOLDER, marker], cwd=Path(__file__).parents[2])
    with ThreadPoolExecutor() as threads:
        try:
            wait_for(marker.exists)
            second = threads.submit(list, gpu_outcomes(refuse, iter(["its own error"]), market, None))
            wait_for(lambda: "Waiting for the GPU" in capfd.readouterr().err)
            assert not second.done()
        finally:
            parent.kill()
            parent.wait()
        with pytest.raises(InputError, match="its own error"):
            second.result(120)


def test_a_crash_on_the_gpu_is_a_lost_worker(market):
    with pytest.raises(LostWorkerError):
        list(gpu_outcomes(refuse, iter(["crash"]), market, None))


def test_a_clusters_worker_returns_the_fit_with_its_forecasts(market):
    model, row = Wanting(), 539
    rows = model.training_rows(MarketView(market, 520))
    job = Job("hash", model, market.date(520), 0, "auto", rows, [row])
    found, expected = _run_beside_gpu(job, market), run(replace(job, device="cpu"), market)
    assert found.fitted.details["ran"][0] != os.getpid()
    np.testing.assert_equal(found.forecasts[row], expected.forecasts[row])
