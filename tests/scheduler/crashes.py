"""A trading day in a forked process that can be killed, and the ledger to compare afterwards."""

import copy
import os
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from itertools import count

import requests
from loguru import logger

import paperdesk
from paperdesk import isolation
from tests.conftest import finished_here
from tests.scheduler.desks import TINY
from tests.standins import World, serving
from tests.standins.trading import serving_trades

# The second evening ends February, so the third retrains. Some name flips on each day.
MOMENTS = [
    f"2021-{day} {time}" for day in ("02-25", "02-26", "03-01", "03-02") for time in ("09:31", "17:00")
][1:]
_VOLATILE = {"models": ("trained_at", "seconds"), "tickets": ("broker_id",)}


@contextmanager
def desk(broker, monkeypatch, folder, strategy=TINY):
    """An account on pulled data, up to the morning of 1 March. Yields the world and Alpaca."""
    monkeypatch.setattr(isolation, "finished", finished_here)  # so that one process takes every step
    world = World(list("ABCD"), "2021-01-20", "2021-04-15", now=MOMENTS[0], seed=3)
    world.dividend("A", "2021-03-01", 1.0)
    with serving(world, monkeypatch, folder), serving_trades(world, monkeypatch) as trading:
        paperdesk.pull_data("test", symbols=list("ABCD"), source="alpaca", start="2021-01-20", now=world.now)
        settings = {"top": 1} if strategy == TINY else {}
        paperdesk.create_account("live", strategy, "test", broker=broker, cash=50_000, settings=settings)
        for moment in MOMENTS[:4]:
            run(world.go_to(moment))
        yield world, trading


def run(now):
    done = paperdesk.run_once(now=now, jobs=1)
    assert done["error"].isna().all(), done["error"].tolist()


def start_child(now, die_at=None):
    """`die_at` counts the steps that leave a trace, each both before and after it."""
    if child := os.fork():
        return child
    code = 1
    try:
        logger.remove()
        if die_at is not None:
            _die_at(die_at)
        run(now)
        code = 0
    finally:
        os._exit(code)


def was_killed(child):
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def _die_at(fatal):
    steps = count()

    def step():
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(function, matters=lambda *_, **__: True):
        def wrapped(*given, **options):
            counts = matters(*given, **options)
            if counts:
                step()
            result = function(*given, **options)
            if counts:
                step()
            return result

        return wrapped

    class Connection(sqlite3.Connection):
        __exit__ = around(sqlite3.Connection.__exit__)  # every commit

    connect = sqlite3.connect
    sqlite3.connect = lambda *given, **options: connect(*given, factory=Connection, **options)
    os.replace = around(os.replace)  # every file that is published
    requests.Session.send = around(requests.Session.send, lambda _, request, **__: request.method != "GET")


def outcome(workspace, trading):
    """Every row of the ledger, less timings, and every order that Alpaca took."""
    with closing(sqlite3.connect(workspace.ledger)) as ledger:
        assert ledger.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        rows = {}
        for (table,) in ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            names = [column[1] for column in ledger.execute(f"PRAGMA table_info({table})")]
            kept = [name for name in names if name not in _VOLATILE.get(table, ())]
            rows[table] = ledger.execute(f"SELECT {', '.join(kept)} FROM {table}").fetchall()
    fields = ("client_order_id", "side", "qty", "status", "filled_qty", "limit_price")
    return rows | {"at Alpaca": [[order[name] for name in fields] for order in trading.account.orders]}


class Checkpoint:
    def __init__(self, workspace, trading):
        self._root, self._trading = workspace.root, trading
        self._copy = workspace.root.with_name("checkpoint")
        shutil.rmtree(self._copy, ignore_errors=True)
        shutil.copytree(self._root, self._copy)
        self._account = copy.deepcopy(trading.account)

    def restore(self):
        shutil.rmtree(self._root)
        shutil.copytree(self._copy, self._root)
        self._trading.account = copy.deepcopy(self._account)
