"""The tests' stand-ins for Yahoo and Alpaca, on the loopback address, in a process of their own."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from benchmarks.table.sizes import symbols
from tests.standins import World, serving


def vendors(stocks: int, seed: int) -> None:
    """The last 30 days. A command reads the real clock, so this world does too."""
    now = datetime.now(UTC)
    days = [(now + timedelta(days)).date() for days in (-30, 7)]
    world = World(symbols(stocks), *days, now=now + timedelta(hours=1), seed=seed)
    cache = Path(os.environ["PAPERDESK_HOME"], "cache")
    with pytest.MonkeyPatch.context() as patch, serving(world, patch, cache):
        # Say which settings lead here, and serve until the table lets go.
        print(json.dumps(dict(os.environ)), flush=True)
        sys.stdin.read()
