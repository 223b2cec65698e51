"""Ctrl-C, as a terminal sends it: a real SIGINT to the whole process group, at chosen moments."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

import paperdesk
from tests.markets import random_closes, store

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs process groups")

# Runs the command, and presses Ctrl-C at the first Python audit event, or SQL statement, that matches.
PRESSING = """
import os, re, signal, sqlite3, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
moment = sys.argv.pop(1)
os.environ["TERMINAL_GROUP"] = str(os.getpgid(0))  # which an account's worker leaves

def press_at(event, arguments=()):
    global moment
    told = f"{event} {arguments[:2]}" if event in ("import", "os.rename") else event
    if event == "subprocess.Popen" and "-IS" in arguments[1]:  # a worker's guard, which starts after it
        told = "worker started"
    if moment and re.search(moment, told):
        moment = None
        os.killpg(0, signal.SIGINT)

class Pressing(sqlite3.Connection):
    def execute(self, sql, *values):
        press_at(sql)
        return super().execute(sql, *values)

    def executemany(self, sql, *values):
        press_at(sql)
        return super().executemany(sql, *values)

connect = sqlite3.connect
sqlite3.connect = lambda *given, **options: connect(*given, **options | {"factory": Pressing})
sys.addaudithook(press_at)
from multiprocessing.process import BaseProcess
start = BaseProcess.start
BaseProcess.start = lambda process: (start(process), press_at("worker started"))
from paperdesk.__main__ import start as paperdesk
paperdesk()
"""
# While the file `press` exists, this model's fit presses Ctrl-C and would then take for ever.
MINE = """
import os, signal, time
from datetime import date
import numpy as np
from paperdesk import Model, ModelRanking
from paperdesk.signals.model import Fitted, TrainingRows

class Slow(Model):
    def cutoff(self, decision):
        return decision.replace(day=1) if decision.month > 1 else date(2015, 1, 2)
    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {})
    def fit(self, rows, seed, device):
        if os.path.exists("press"):
            os.killpg(int(os.environ["TERMINAL_GROUP"]), signal.SIGINT)
            time.sleep(600)
        return Fitted({"scores": np.arange(6.0)}, {})
    def forecaster(self, fitted):
        return lambda view: fitted.tensors["scores"]

class Mine(ModelRanking):
    def model(self):
        return Slow()
"""
IN_A_FIT = "never"
OWN = "backtest mine.py --data test --name new --jobs"


@pytest.fixture(autouse=True)
def folder(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(workspace, closes := random_closes(50, 6))
    closes.to_csv("closes.csv")
    (tmp_path / "mine.py").write_text(MINE)
    paperdesk.backtest("reversal", "test", "old")


def interrupted(moment, line):
    words = [sys.executable, "-c", PRESSING, moment, *line.split()]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
    ) as running:
        try:
            _, errors = running.communicate(timeout=120)  # and for any worker that holds the pipes
            assert not [other for other in psutil.process_iter() if is_running_in(other, running.pid)]
        except BaseException:
            os.killpg(running.pid, signal.SIGKILL)
            raise
    assert "Traceback" not in errors
    assert "Warning" not in errors
    return running.returncode, errors.splitlines()[-1]


def is_running_in(process, group):
    try:
        return os.getpgid(process.pid) == group and bool(process.cmdline())
    except (psutil.Error, OSError):
        return False


def results(workspace, folder):
    with closing(sqlite3.connect(workspace.ledger)) as ledger:
        rows = list(ledger.iterdump())
    # Hidden files are locks and caches, and no reader sees a segment before its version.
    files = {
        file
        for file in folder.rglob("[!._]*")
        if file.is_file() and file.parent.name not in ("segments", "logs", "__pycache__")
    }
    return rows, files, list(folder.rglob("*.part"))


@pytest.mark.parametrize(
    ("moment", "line"),
    [
        (r"import \('typer", "accounts"),
        (r"import \('numpy.*multiarray", "accounts"),
        (r"os.rename.*\.parquet", "data import closes.csv --name new"),
        (r"os.rename.*versions", "data import closes.csv --name new"),
        (r"INSERT.* INTO fills", "backtest reversal --data test --name old --replace --cash 777"),
        (IN_A_FIT, f"{OWN} 1"),
        (IN_A_FIT, f"{OWN} 2"),
        ("worker started", f"{OWN} 2"),
        (r"INSERT.* INTO trial_days", "sweep reversal --data test --grid lookback=1:6 --jobs 2"),
        (r"os.rename.*\.html", "report old --out old.html"),
        (r"os.rename.*\.csv", "data export test --out bars.csv"),
        (r"os.rename.*\.csv", "account export old --out tables"),
    ],
)
def test_ctrl_c_changes_nothing_and_a_rerun_works(moment, line, cli, workspace, tmp_path):
    (tmp_path / "press").touch()
    before = results(workspace, tmp_path)
    assert interrupted(moment, line) == (130, "Interrupted.")
    assert results(workspace, tmp_path) == before
    (tmp_path / "press").unlink()
    assert cli(*line.replace("--jobs 2", "--jobs 1").split()).returncode == 0


@pytest.mark.parametrize(
    ("moment", "line", "ending"),
    [
        (IN_A_FIT, "run --once --jobs 1", (130, "Interrupted.")),
        ("worker started", "run", (0, "Stopped")),
    ],
)
def test_a_run_stops_at_a_whole_day_and_goes_on_from_it(moment, line, ending, cli, tmp_path):
    paperdesk.create_account("live", "mine.py", "test", start="2015-01-05")
    (tmp_path / "press").touch()
    status, said = interrupted(moment, line)
    (tmp_path / "press").unlink()
    assert (status, said.split()[-1]) == ending
    assert len(paperdesk.account("live").days) <= 1
    assert cli("run", "--once", "--jobs", 1).returncode == 0
    replayed = paperdesk.backtest("mine.py", "test", start="2015-01-05", jobs=1)
    assert paperdesk.account("live").equity.equals(replayed.equity)


def test_the_demo_can_be_interrupted_while_it_trains():
    assert interrupted("worker started|import .'torch'", "demo") == (130, "Interrupted.")
    assert paperdesk.accounts()["name"].tolist() == ["old"]
