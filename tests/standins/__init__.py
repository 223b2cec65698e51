"""Local stand-ins for every outside source of data, driven by one made-up world and its clock.

    world = World(["AAA", "BBB"], start="2020-01-02", end="2021-12-31", now="2021-06-01 17:00")
    with serving(world, monkeypatch, tmp_path):
        pull_data("us", universe="sp500", now=world.now)
        world.split("AAA", "2021-06-02", 2)
        world.go_to("2021-06-02 17:00")
        refresh(dataset, world.now)

Alpaca answers for a hundred symbols at once, so long simulations are far quicker with `source="alpaca"`.
"""

from tests.standins.server import serving
from tests.standins.world import World

__all__ = ["World", "serving"]
