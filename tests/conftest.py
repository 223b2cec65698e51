import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from paperdesk import isolation
from paperdesk.workspace import Workspace

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data is not in ../shared/data")
    return SHARED


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test has its own default workspace."""
    monkeypatch.setenv("PAPERDESK_HOME", str(tmp_path / "home"))
    return Workspace.at()


@pytest.fixture(autouse=True)
def _tasks_in_this_process(request, monkeypatch):
    """A worker takes a second to start and sees no patches, so a test must ask for `workers` to have any."""
    if "workers" not in request.fixturenames:
        monkeypatch.setattr(isolation, "finished", finished_here)


def finished_here(tasks, most_workers):
    for task in tasks:
        task.value = pickle.loads(pickle.dumps(task.call))()
        yield task


@pytest.fixture
def workers():
    yield
    isolation.retire_workers()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process; returns its exit code and output."""
    from paperdesk.cli.main import main

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["paperdesk", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(words, ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(params=["paper", "backtrader"])
def broker(request):
    return request.param
