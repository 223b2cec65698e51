import subprocess
import sys
from pathlib import Path

import pytest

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
