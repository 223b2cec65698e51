"""Strategies that exit, hang or crash, in real worker processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import paperdesk
from paperdesk import isolation
from paperdesk.data import dataset
from paperdesk.market.market import Market
from paperdesk.scheduler import turns
from tests.conftest import finished_here
from tests.markets import random_closes, store
from tests.scheduler import desks
from tests.scheduler.desks import TINY, assert_same_books, books

CLOSE = random_closes(45, 6)
DAYS = [f"{day:%F}" for day in CLOSE.index[22:]]
PAPERDESK = [sys.executable, "-m", "paperdesk"]
# A fault happens only while its variable is set, so that an account can be created and mended.
FAULTY = f"""import ctypes, os, pathlib, subprocess, sys, time
import paperdesk

def hang():
    ctypes.PyDLL(None).sleep(3600)  # in C, holding the interpreter's lock

def hang_with_a_child():
    subprocess.Popen(["sleep", "3600"])
    print("Hanging", flush=True)
    hang()

def meet():
    folder = pathlib.Path(os.environ["PAPERDESK_HOME"])
    (folder / f"{{os.getpid()}}.here").touch()
    while len(list(folder.glob("*.here"))) < 2:
        time.sleep(0.01)

exec(os.environ.get("ON_IMPORT", ""))

class Faulty(paperdesk.Strategy):
    fault: str = ""

    def decide(self, view, account):
        if os.environ.get("BROKEN") and str(view.date) >= "{DAYS[1]}":
            exec(self.fault)
        return {{view.symbols[0]: 0.5}}
"""
FAULTS = {
    "sys.exit()": f"The decision of {DAYS[1]} called sys.exit()",
    "os._exit(0)": f"The decision of {DAYS[1]} ended its process, with exit status 0",
    "hang()": "faulty.py:5 after 1 s. See --time-limit",
    "ctypes.string_at(0)": "faulty.py:25: Segmentation fault",
}


@pytest.fixture
def faulty(workspace, tmp_path):
    store(workspace, CLOSE)
    (file := tmp_path / "faulty.py").write_text(FAULTY)
    return f"{file}:Faulty"


def create(name, strategy, fault=None, **options):
    settings = {"fault": fault} if fault else options.pop("settings", {})
    with without_workers():
        paperdesk.create_account(name, strategy, "test", start=DAYS[0], settings=settings, **options)


def step(day):
    with without_workers():
        return desks.step(day)


@pytest.fixture
def command(cli, workers, monkeypatch):
    """In this process, which spares a second, but with real workers. Its variables are theirs."""

    def run(*words, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return cli(*words)

    return run


@contextmanager
def without_workers():
    """For the steps of a test that no fault meets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isolation, "finished", finished_here)
        yield


def test_each_fault_fails_its_own_account_until_it_is_mended(faulty, command, workspace):
    for number, fault in enumerate(FAULTS):
        create(f"broken-{number}", faulty, fault, time_limit=1)
    create("live", faulty)
    run = command("run", "--as-of", DAYS[3], "--jobs", 1, BROKEN="1")
    assert (run.returncode, "Traceback" in run.stderr) == (1, False)
    assert f"live: {DAYS[3]}: equity" in (workspace.logs / "paperdesk.log").read_text()
    for earlier in (None, DAYS[0]):
        if earlier:
            step(earlier)
        status = paperdesk.status()
        assert status["last_day"].dt.strftime("%F").tolist() == [DAYS[0]] * 4 + [DAYS[3]]
        for said, trouble in zip(FAULTS.values(), status["trouble"], strict=False):
            assert said in trouble
        assert (status["needs_person"].tolist(), command("status").returncode) == ([True] * 4 + [False], 1)
    step(DAYS[3])
    assert command("status").returncode == 0
    for number in range(len(FAULTS)):
        assert_same_books(books(f"broken-{number}"), books(), ("days", "orders", "fills"))


def test_a_backtest_exits_1_with_one_message_and_writes_nothing(faulty, command):
    for fault, said in FAULTS.items():
        limit = ["--time-limit", 1] * (fault == "hang()")
        done = command("backtest", faulty, "--data", "test", "--set", f"fault={fault}", *limit, BROKEN="1")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert said in done.stderr
    assert paperdesk.accounts().empty


def test_a_hang_on_import_fails_that_account(faulty, command):
    create("broken", faulty, time_limit=1)
    create("live", "equal-weight")
    shorter = (
        "from paperdesk import watchdog as w; w.current.steps[-1] = w.current.steps[-1]._replace(seconds=0.1)"
    )
    checked = "import paperdesk.watchdog as w; assert w.current.steps[-1].seconds == 16"
    run = command(
        "run", "--as-of", DAYS[1], ON_IMPORT=f"{checked}; {shorter}; w.current.restart_timer(); hang()"
    )
    assert (run.returncode, "Loading faulty.py passed its time limit" in run.stderr) == (1, True)
    assert paperdesk.status()["needs_person"].tolist() == [True, False]


def test_a_crash_on_import_fails_a_command_but_does_not_keep_an_account_from_closing(faulty, command):
    create("live", faulty)
    step(DAYS[1])
    crash = {"ON_IMPORT": "ctypes.string_at(0)"}
    done = command("account", "create", "other", faulty, "--data", "test", **crash)
    assert (done.returncode, "Loading faulty.py crashed" in done.stderr) == (1, True)
    paperdesk.close_account("live")
    assert command("run", "--as-of", DAYS[4], **crash).returncode == 0
    assert paperdesk.accounts()["status"].tolist() == ["closed"]


def test_an_exit_in_a_model_never_ends_a_command_as_a_success(workspace, cli, tmp_path, monkeypatch):
    store(workspace, CLOSE)
    exits = '            if os.environ.get("BROKEN"): raise SystemExit\n            distance = '
    source = Path(TINY.rpartition(":")[0]).read_text().replace("            distance = ", exits)
    source += '\n    def check(self, market):\n        if os.environ.get("BROKEN"): raise SystemExit\n'
    (file := tmp_path / "exits.py").write_text(source)
    create("live", file)
    step(DAYS[1])
    monkeypatch.setenv("BROKEN", "1")
    with pytest.raises(paperdesk.PaperdeskError, match=r"called sys\.exit"):
        paperdesk.verify("live")
    done = cli("audit", file, "--data", "test", "--start", DAYS[0])
    assert (done.returncode, "called sys.exit()" in done.stderr) == (1, True)


def test_three_workers_build_each_panel_once_between_them(workspace, monkeypatch):
    monkeypatch.setattr(dataset, "FEWEST_BARS_CACHED", 0)
    store(workspace, CLOSE)
    for name in ("live", "other", "third"):
        create(name, "reversal", settings={"top": 2})
    built, build = [], Market._build
    monkeypatch.setattr(
        Market, "_build", lambda *given: built.append((given[1], len(given[2]))) or build(*given)
    )
    monkeypatch.setattr(turns, "_markets", turns._markets.__wrapped__)  # as if each had a worker of its own
    paperdesk.run_once(DAYS[2], jobs=3)
    assert len(built) == len(set(built)) > 1
    assert_same_books(books("other"), books())
    assert paperdesk.verify("other").empty


def test_an_exit_on_import_is_an_error(faulty, cli, monkeypatch):
    monkeypatch.setenv("ON_IMPORT", "sys.exit(0)")
    with open(faulty.rpartition(":")[0], "a") as file:
        file.write("# not the module that another test loaded\n")
    done = cli("backtest", faulty, "--data", "test")
    assert (done.returncode, "Loading faulty.py called sys.exit(0)" in done.stderr) == (1, True)


def test_what_cannot_keep_a_time_limit_refuses_it(faulty, cli):
    assert cli("sweep", faulty, "--data", "test", "--time-limit", 1).returncode == 2
    with pytest.raises(paperdesk.InputError, match="time_limit"):
        paperdesk.ladder(faulty, "test", time_limit=1)


def test_accounts_run_side_by_side_and_a_dry_run_books_nothing(faulty, workers, monkeypatch):
    for name in ("one", "two"):
        create(name, faulty, "meet()", time_limit=60)  # each waits for the other
    monkeypatch.setenv("BROKEN", "1")
    assert paperdesk.dry_run(DAYS[0], jobs=2)["account"].tolist() == ["one", "two"]
    started = {child.pid for child in psutil.Process().children()}
    done = paperdesk.run_once(DAYS[1], jobs=2)
    assert (done["days"].tolist(), done["error"].isna().all()) == ([2, 2], True)
    assert {child.pid for child in psutil.Process().children()} == started


def test_children_end_with_a_runner_that_is_killed(faulty):
    create("live", faulty, "hang_with_a_child()")
    environment = os.environ | {"BROKEN": "1"}
    with subprocess.Popen([*PAPERDESK, "run"], stdout=subprocess.PIPE, env=environment) as runner:
        try:
            assert runner.stdout.readline() == b"Hanging\n"
            family = psutil.Process(runner.pid).children(recursive=True)
        finally:
            runner.send_signal(signal.SIGKILL)
    assert len(family) == 3  # the worker, its guard and its child
    assert_all_end(family)
    assert step(DAYS[3])["days"] == 3


def test_training_workers_end_with_a_program_that_is_killed(workspace):
    store(workspace, CLOSE)
    options = f"start='{DAYS[0]}', settings={{'hangs': True}}, jobs=2"
    script = f"import paperdesk; paperdesk.backtest({TINY!r}, 'test', {options})"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        try:
            assert [program.stdout.readline() for _ in range(2)] == [b"Fitting for an hour\n"] * 2
            family = psutil.Process(program.pid).children(recursive=True)
        finally:
            program.kill()
    assert_all_end(family)


def assert_all_end(family):
    deadline = time.monotonic() + 10
    while (left := list(filter(is_alive, family))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in left:
        process.kill()
    assert not left


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_fit_past_its_own_limit_is_a_failed_retraining(workspace, command):
    store(workspace, CLOSE)
    create("live", TINY, training_limit=1)
    step(DAYS[0])
    paperdesk.set_account("live", settings={"hangs": True})
    command("run", "--as-of", DAYS[1])
    status = paperdesk.status().iloc[0]
    assert (f"{status['last_day']:%F}", "after 1 s. See --training-limit" in status["trouble"]) == (
        DAYS[1],
        True,
    )
    assert books().decisions["model_hash"].nunique() == 1


def test_a_script_needs_no_main_guard_and_may_define_its_strategy(workspace, tmp_path):
    store(workspace, CLOSE)
    (script := tmp_path / "script.py").write_text(
        "import paperdesk\n"
        "class Mine(paperdesk.Strategy):\n"
        "    def decide(self, view, account): return {view.symbols[0]: 0.5}\n"
        "if paperdesk.accounts().empty: print('Started')\n"
        f"paperdesk.backtest(Mine, 'test', 'replay', start='{DAYS[0]}', end='{DAYS[2]}', time_limit=60)\n"
        f"paperdesk.create_account('live', 'equal-weight', 'test', start='{DAYS[0]}')\n"
        f"print(paperdesk.run_once('{DAYS[2]}')['days'].item())\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "Started\n3\n"), done.stderr
    assert len(books("replay").days) == 3
