"""Kill the runner at random moments, and compare each restart's ledger with an undisturbed run's."""

import os
import random
import signal
from argparse import ArgumentParser
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import pytest
from loguru import logger

from benchmarks.timing import print_table
from paperdesk.workspace import Workspace
from tests.scheduler import crashes

SHARE_OF_KILLS = {"paper": 0.4, "alpaca": 0.6}
MOMENTS = {"paper": crashes.MOMENTS[4:5], "alpaca": crashes.MOMENTS[4:]}  # evenings and, at Alpaca, a morning


def trial(broker: str, kills: int, folder: Path, chance: random.Random) -> dict[str, object]:
    each = ceil(kills / len(MOMENTS[broker]))
    workspace, restarts, wrong = Workspace(folder / "home"), 0, 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAPERDESK_HOME", str(workspace.root))
        with crashes.desk(broker, patch, folder) as (world, trading):
            for moment in MOMENTS[broker]:
                now, before = world.go_to(moment), crashes.Checkpoint(workspace, trading)
                started = perf_counter()
                crashes.was_killed(crashes.start_child(now))
                seconds, undisturbed = perf_counter() - started, crashes.outcome(workspace, trading)
                left = each
                while left:
                    before.restore()
                    for _ in range(min(left, chance.randint(1, 3))):  # a recovery is killed too
                        child = crashes.start_child(now)
                        sleep(chance.uniform(0, seconds))
                        os.kill(child, signal.SIGKILL)
                        left -= crashes.was_killed(child)
                    crashes.run(now)
                    restarts += 1
                    wrong += crashes.outcome(workspace, trading) != undisturbed
    kills = each * len(MOMENTS[broker])
    return {"broker": broker, "kills": kills, "ledgers compared": restarts, "different": wrong}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills, results = parser.parse_args().kills, []
    logger.remove()
    for broker, share in SHARE_OF_KILLS.items():
        with TemporaryDirectory() as folder:
            results.append(trial(broker, round(kills * share), Path(folder), random.Random(0)))
    print_table(results)
    raise SystemExit(any(result["different"] for result in results))


if __name__ == "__main__":
    main()
