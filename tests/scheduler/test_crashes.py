"""Kills, signals, a full disk, a damaged model and busy readers."""

import os
import resource
import signal
import subprocess
import sys
from itertools import count
from threading import Event, Thread

import pytest

import paperdesk
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace
from tests.accounting.scripts import LIMITING
from tests.markets import random_closes, store
from tests.replays import Books
from tests.scheduler import crashes
from tests.scheduler.desks import TINY, assert_books_tie, assert_same_books, books, step

CLOSE = random_closes(60, 8)
DAYS = CLOSE.index[22:]


def kill_at_every_step(moments, world, trading, workspace):
    """Returns how many steps there were."""
    kills = 0
    for moment in moments:
        now, before = world.go_to(moment), crashes.Checkpoint(workspace, trading)
        crashes.run(now)
        undisturbed = crashes.outcome(workspace, trading)
        for fatal in count():
            before.restore()
            if not crashes.was_killed(crashes.start_child(now, fatal)):
                break
            kills += 1
            crashes.run(now)
            assert crashes.outcome(workspace, trading) == undisturbed, f"step {fatal} at {moment}"
    return kills


def test_no_kill_loses_or_repeats_a_resting_limit_order(monkeypatch, tmp_path, workspace):
    with crashes.desk("alpaca", monkeypatch, tmp_path, LIMITING) as (world, trading):
        assert "new" in {order["status"] for order in trading.account.orders}  # one rests this morning
        assert kill_at_every_step(crashes.MOMENTS[4:5], world, trading, workspace) >= 16
    assert all(order["limit_price"] for order in trading.account.orders)
    assert {"filled", "expired", "accepted"} <= {order["status"] for order in trading.account.orders}


@pytest.mark.parametrize("broker", ["paper", "alpaca"])
def test_a_kill_at_every_step_of_a_day_changes_nothing(broker, monkeypatch, tmp_path, workspace):
    with crashes.desk(broker, monkeypatch, tmp_path) as (world, trading):
        # Pull, retrain, decide and send exits; then send entries.
        kills = kill_at_every_step(crashes.MOMENTS[4:6], world, trading, workspace)
    assert kills >= (36 if broker == "alpaca" else 18)
    assert books().decisions["model_hash"].nunique() == 2
    if broker == "alpaca":
        assert books().tickets.query("client_id.str.contains('0301')").duplicated("order_id").any()  # a flip


@pytest.fixture
def live(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("live", TINY, "test", start=DAYS[0])


def assert_like_a_backtest():
    paperdesk.backtest(TINY, "test", "replay", start=DAYS[0])
    assert_same_books(books(), books("replay"))


def test_the_scheduler_books_what_is_due_refuses_a_second_and_stops_on_sigterm(live, cli):
    with subprocess.Popen(
        [sys.executable, "-m", "paperdesk", "run"], stderr=subprocess.PIPE, text=True
    ) as runner:
        try:
            assert "is stale" in next(line for line in runner.stderr if "is stale" in line or "ERROR" in line)
            second = cli("run", "--once")
            runner.send_signal(signal.SIGTERM)
            said = runner.stderr.read()
            assert (runner.wait(60), "Stopped" in said, "Traceback" in said) == (0, True, False)
        finally:
            runner.kill()
    assert (second.returncode, "Another `paperdesk run`" in second.stderr) == (2, True)
    assert_like_a_backtest()
    assert cli("run", "--once").returncode == 0


@pytest.mark.parametrize(("jobs", "stop"), [("1", signal.SIGINT), ("2", signal.SIGTERM)])
def test_a_signal_stops_the_scheduler_and_its_workers_in_a_long_training(workspace, jobs, stop):
    store(workspace, CLOSE)
    paperdesk.create_account("live", TINY, "test", start=DAYS[0], settings={"hangs": True})
    command = [sys.executable, "-m", "paperdesk", "run", "--jobs", jobs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as runner:
        try:
            assert any("Fitting for an hour" in line for line in runner.stdout)
            runner.send_signal(stop)
            said = runner.communicate(timeout=20)[0]  # a worker left behind would hold the pipe open
        finally:
            runner.kill()
    assert (runner.returncode, "Stopped" in said, "Traceback" in said) == (0, True, False)
    assert books().days.empty


def test_three_readers_and_a_backup_see_whole_days_and_cost_no_write(live, workspace, tmp_path):
    step(DAYS[0])
    finished, failures, seen = Event(), [], set()

    def read():
        try:
            while not finished.is_set():
                with Ledger.open(workspace) as ledger, ledger.transaction(write=False):
                    fills, last = ledger.execute("SELECT sum(fills), max(date) FROM days").fetchone()
                    assert ledger.value("SELECT count(*) FROM fills") == fills
                    assert ledger.value("SELECT last_day FROM accounts") == last
                seen.add(last)
        except Exception as error:
            failures.append(error)

    writer = crashes.start_child(None)
    readers = [Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    while (
        len(seen) < 3
        and not failures
        and not os.waitid(os.P_PID, writer, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    ):
        finished.wait(0.005)
    copy = Workspace(paperdesk.backup(tmp_path / "copy"))
    killed = crashes.was_killed(writer)
    finished.set()
    for reader in readers:
        reader.join()
    assert (killed, failures, len(seen) > 2) == (False, [], True)
    assert_like_a_backtest()
    paperdesk.run_once(home=copy)
    assert_same_books(Books("live", copy), books())
    assert paperdesk.verify("live", home=copy).empty


def test_a_full_disk_is_a_clear_error_and_loses_nothing(live, cli, workspace):
    step(DAYS[0])
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (workspace.ledger.stat().st_size, limits[1])
    )  # no file may grow
    try:
        done = paperdesk.run_once(DAYS[-1]).iloc[0]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "free space" in done["error"]
    assert done["days"] < len(DAYS) - 1
    assert_books_tie(books())
    step(DAYS[-1])
    assert_like_a_backtest()


def test_a_damaged_model_is_a_clear_error_until_it_is_restored(live, cli, workspace):
    step(DAYS[1])
    weights = next(workspace.models.glob("*/*.safetensors"))
    content = weights.read_bytes()
    weights.write_bytes(content[:-1] + b"?")
    result = cli("run", "--as-of", f"{DAYS[3]:%F}")
    assert (result.returncode, "damaged" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert (len(books().days), cli("status").returncode) == (2, 1)
    weights.write_bytes(content)
    step(DAYS[-1])
    assert_like_a_backtest()


def test_a_fit_that_kills_its_process_is_a_failed_retraining_and_stops_no_other_account(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("crashing", TINY, "test", start=DAYS[0], settings={"dies_from": "2015-02-15"})
    paperdesk.create_account("live", TINY, "test", start=DAYS[0])
    script = (
        "import datetime, paperdesk\n"
        "for day in ('03-03', '03-04'):\n"  # two folds to catch up, then one to try again
        "    paperdesk.run_once(now=datetime.datetime.fromisoformat(f'2015-{day}T23:00Z'))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0
    crashing, other = paperdesk.status().to_dict("records")
    assert "Fitting the model of 2015-02-28 crashed" in crashing["trouble"]
    assert f"{crashing['last_day']:%F}" == f"{other['last_day']:%F}" == "2015-03-04"
    assert len(list(workspace.models.glob("*/model.json"))) == 3
    step(DAYS[-1], account="live")
    assert_like_a_backtest()
