"""Health comes from facts: wrong clocks, damaged files, a full disk and commands that race."""

import os
import resource
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

import paperdesk
from paperdesk.scheduler.runner import Runner
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store
from tests.scheduler.desks import TINY, step

CLOSE = random_closes(45, 6)
DAYS = [f"{day:%F}" for day in CLOSE.index[22:]]
FRIDAY = datetime(2015, 2, 6, 22, tzinfo=UTC)


@pytest.fixture
def live(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("live", TINY, "test", start=DAYS[0])
    step(DAYS[0])


def forked(call):
    """The id of a process that makes the call, and exits 1 if it raises."""
    if child := os.fork():
        return child
    try:
        call()
        os._exit(0)
    finally:
        os._exit(1)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_run_as_of_an_earlier_day_hides_neither_stale_data_nor_the_next_run(live):
    paperdesk.run_once()
    before = paperdesk.status()
    assert "is stale" in step(DAYS[1])["trouble"]
    assert before["needs_person"].item()
    assert paperdesk.status().equals(before)


def test_a_run_under_a_clock_that_is_ahead_does_not_put_off_the_next(live, workspace):
    paperdesk.run_once(now=datetime(2036, 1, 4, 22, tzinfo=UTC))
    now = datetime.fromisoformat(f"{DAYS[-1]}T22:00Z")
    status = paperdesk.status(now=now).iloc[0]
    assert (status["needs_person"], status["next_run"]) == (True, f"{DAYS[-1]} 22:00 UTC")
    assert "a clock that read 2036-01-04" in status["trouble"]
    assert Runner(workspace, lambda: now).planned_runs() == {"live": now}
    paperdesk.run_once(now=now)
    assert paperdesk.status(now=now)[["needs_person", "next_run"]].values.tolist() == [
        [False, "2015-03-10 20:30 UTC"]
    ]


def test_a_clock_that_is_behind_is_a_trouble(live):
    assert "The clock read 2010-02-06" in paperdesk.run_once(now=FRIDAY.replace(year=2010))["trouble"].item()
    assert paperdesk.run_once(now=FRIDAY)["trouble"].isna().all()


@pytest.mark.parametrize("size", [None, 0, 100, 20_000])
def test_a_lost_or_cut_ledger_is_never_taken_for_a_new_one(live, cli, workspace, size):
    whole = workspace.ledger.read_bytes()
    workspace.ledger.unlink() if size is None else workspace.ledger.write_bytes(whole[:size])
    for words in (["status"], ["run", "--once"], ["run"], ["accounts"], ["backup"]):
        done = cli(*words)
        assert (done.returncode, "Restore it from a backup" in done.stderr) == (1, True), words
    assert (workspace.ledger.stat().st_size if workspace.ledger.exists() else None) == size
    workspace.ledger.write_bytes(whole)
    assert step(DAYS[1])["days"] == 1


@pytest.mark.parametrize(
    "file", ["datasets/*/versions/1.json", "datasets/*/segments/bars*", "models/*/*.safet*"]
)
def test_a_cut_file_fails_the_run_and_the_backup_by_name(live, cli, workspace, tmp_path, file):
    path = next(workspace.root.glob(file))
    path.write_bytes(path.read_bytes()[:-40])
    for words in (["run", "--as-of", DAYS[1]], ["backup", "--out", tmp_path / "away" / "copy"]):
        done = cli(*words)
        assert (done.returncode, "damaged" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert (list((tmp_path / "away").iterdir()), cli("status").returncode) == ([], 1)


def test_a_backup_takes_every_folder_and_clears_up_after_a_killed_one(live, workspace, tmp_path):
    (note := workspace.root / "notes" / "versions" / "model.json").parent.mkdir(parents=True)
    note.write_text("mine")
    away = tmp_path / "away"

    def killed():
        sys.addaudithook(lambda event, _: event == "shutil.copyfile" and os.kill(os.getpid(), signal.SIGKILL))
        paperdesk.backup(away / "first")

    assert status_of(forked(killed)) == -signal.SIGKILL
    assert [path.name.startswith("unfinished") for path in away.iterdir()] == [True]
    copy = paperdesk.backup(away / "second")
    assert list(away.iterdir()) == [copy]
    assert (copy / note.relative_to(workspace.root)).read_text() == "mine"
    assert paperdesk.run_once(DAYS[1], home=copy)["days"].item() == 1


def test_first_commands_and_unnamed_backtests_at_once_all_succeed(workspace, tmp_path):
    for attempt in range(5):
        home = Workspace(tmp_path / str(attempt))
        children = [forked(lambda home=home: paperdesk.accounts(home=home)) for _ in range(4)]
        assert list(map(status_of, children)) == [0] * 4
    store(workspace, CLOSE)
    (file := tmp_path / "waiting.py").write_text(
        "import os, pathlib, time, paperdesk\n"
        "class Waiting(paperdesk.Strategy):\n"
        "    def decide(self, view, account):  # until both backtests are under way\n"
        f"        (folder := pathlib.Path({str(tmp_path)!r})).joinpath(f'{{os.getpid()}}.here').touch()\n"
        "        for _ in range(3000 * (len(list(folder.glob('*.here'))) < 2)):\n"
        "            if len(list(folder.glob('*.here'))) < 2: time.sleep(0.01)\n"
        "        return {view.symbols[0]: 0.5}\n"
    )
    words = [sys.executable, "-m", "paperdesk", "backtest", file, "--data", "test"]
    commands = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [command.wait(120) for command in commands] == [0, 0]
    assert paperdesk.accounts()["name"].tolist() == ["backtest-1", "backtest-2"]


@pytest.mark.parametrize("address", ["secret", "http://", "http://[secret", f"http://{'a' * 70}..secret"])
def test_a_malformed_heartbeat_address_is_only_a_warning(live, cli, monkeypatch, address):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)  # so that each is refused before anything is sent
    monkeypatch.setenv("PAPERDESK_HEARTBEAT_URL", address)
    done = cli("run", "--as-of", DAYS[1])
    assert (done.returncode, "The heartbeat failed" in done.stderr, "secret" in done.stderr) == (
        0,
        True,
        False,
    )


def test_status_works_where_no_file_can_grow(live):
    def read():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        status = paperdesk.status().iloc[0]
        assert (f"{status['last_day']:%F}", "disk is full" in status["trouble"]) == (DAYS[0], True)

    assert status_of(forked(read)) == 0


def test_status_and_a_backup_to_another_disk_work_on_a_full_one(live, cli, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("a small disk cannot be mounted")
    try:
        monkeypatch.setenv("PAPERDESK_HOME", str(paperdesk.backup(disk / "home")))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(5_000_000))
        run, status = cli("run", "--as-of", DAYS[1]), cli("status")
        assert (run.returncode, "space" in run.stderr) == (1, True)
        assert (status.returncode, DAYS[0] in status.stdout, "disk is full" in status.stdout) == (
            1,
            True,
            True,
        )
        assert cli("backup", "--out", tmp_path / "copy").returncode == 0
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    assert paperdesk.run_once(DAYS[1], home=tmp_path / "copy")["days"].item() == 1
