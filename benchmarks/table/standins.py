"""The tests' stand-ins for Yahoo and Alpaca, on the loopback address, in a process of their own."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from loguru import logger

import paperdesk
from benchmarks.table.sizes import symbols
from tests.standins import World, serving
from tests.standins.trading import serving_trades


def vendors(stocks: int, seed: int) -> None:
    """The last 30 days. A command reads the real clock, so this world does too."""
    now = datetime.now(UTC)
    days = [(now + timedelta(days)).date() for days in (-30, 7)]
    with _served(World(symbols(stocks), *days, now=now + timedelta(hours=1), seed=seed)):
        _wait()


def revision(stocks: int, seed: int) -> None:
    """Leaves a data set in which a tenth of the symbols have a large revision waiting."""
    world = World(symbols(stocks), "2023-11-01", "2023-12-29", "2023-11-29 17:00", seed)
    with _served(world):
        _pull(world)
        for symbol in symbols(stocks // 10):
            world.rescale(symbol, 1.1, last="2023-11-20")
        paperdesk.pull_data("us", now=world.go_to("2023-11-30 17:00"))


def difference(holdings: int, seed: int) -> None:
    """An Alpaca account that has halted, since someone traded in the app."""
    logger.remove()
    world = World(symbols(holdings), "2023-11-01", "2023-12-29", "2023-11-28 17:00", seed)
    with _served(world) as patch, serving_trades(world, patch) as broker:
        broker.account.cash = 1e7
        _pull(world)
        paperdesk.create_account("live", "buy-and-hold", "us", broker="alpaca", cash=1e7)
        paperdesk.run_once(now=world.now)
        paperdesk.run_once(now=world.go_to("2023-11-29 17:00"))
        broker.trade_in_the_app("S0000", 7)
        paperdesk.run_once(now=world.go_to("2023-11-30 17:00"))
        _wait()


def _pull(world: World) -> None:
    paperdesk.pull_data("us", symbols=world.members, source="alpaca", start="2023-11-01", now=world.now)


@contextmanager
def _served(world: World) -> Iterator[pytest.MonkeyPatch]:
    with (
        pytest.MonkeyPatch.context() as patch,
        serving(world, patch, Path(os.environ["PAPERDESK_HOME"], "cache")),
    ):
        yield patch


def _wait() -> None:
    """Say which settings lead here, and serve until the table lets go."""
    print(json.dumps(dict(os.environ)), flush=True)
    sys.stdin.read()
