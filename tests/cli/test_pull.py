import io
import json

import pandas as pd
import pytest

from paperdesk.market.pulling import entry
from tests.standins import World, serving


@pytest.fixture
def serve(monkeypatch, tmp_path):
    def serve_on_its_clock(world):
        monkeypatch.setattr(entry, "datetime", type("Clock", (), {"now": staticmethod(lambda _: world.now)}))
        return serving(world, monkeypatch, tmp_path)

    return serve_on_its_clock


def test_pull_check_diff_and_accept(cli, serve):
    with serve(World(["AAA", "BBB"], end="2021-03-31")) as world:
        first = cli("data", "pull", "--name", "us", "--symbols", "AAA", "BBB,NOPE", "--source", "alpaca")
        assert (first.returncode, first.stderr) == (0, "Pulled 'us': 2 ok, 1 failed.\n")
        world.rescale("AAA", 3, "2021-03-22", "2021-03-22")
        assert "data accept us" in cli("data", "pull", "--name", "us").stderr
        changes = pd.read_csv(io.StringIO(cli("data", "diff", "us", "--format", "csv").stdout))
        assert set(changes["date"]) == {"2021-03-22"}
        assert cli("data", "check", "us").stderr == "Findings: none.\n"
        assert json.loads(cli("data", "accept", "us", "--format", "json").stdout)[0]["revised"] == 1
        assert cli("data", "check", "--name", "us").stderr == "Findings: jump 2.\n"
        assert cli("data", "accept", "us").returncode == 2
        world.fail("alpaca")
        assert cli("data", "pull", "--name", "us").returncode == 1
