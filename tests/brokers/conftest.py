from pathlib import Path

import pandas as pd
import pytest

from tests.standins import World

EXAMPLE = Path(__file__).parents[2] / "examples" / "folder_broker.py"


@pytest.fixture
def world():
    return World(list("ABCD"), "2021-02-25", "2021-03-31", now="2021-03-01 17:00")


@pytest.fixture
def exchange(world, tmp_path, monkeypatch):
    """Sets up the example's folder. Returns the function that moves its clock and the world's."""
    folder = tmp_path / "exchange"
    folder.mkdir()
    pd.DataFrame({symbol: bars["open"] for symbol, bars in world.bars.items()}).to_csv(folder / "opens.csv")
    monkeypatch.setenv("BROKER_FOLDER", str(folder))

    def go_to(moment):
        (folder / "clock.txt").write_text(str(world.go_to(moment)))
        return world.now

    go_to(world.now)
    return go_to
