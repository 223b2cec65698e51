import io
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import paperdesk
from paperdesk.data.pull import update
from tests.standins import World, serving


@pytest.fixture
def serve(monkeypatch, tmp_path):
    def serve_on_its_clock(world):
        monkeypatch.setattr(update, "utc_time", lambda now: now or world.now)
        return serving(world, monkeypatch, tmp_path)

    return serve_on_its_clock


def test_pull_check_diff_and_accept(cli, serve):
    with serve(World(["AAA", "BBB"], end="2021-03-31")) as world:
        first = cli("data", "pull", "--name", "us", "--symbols", "AAA", "BBB,NOPE", "--source", "alpaca")
        assert (first.returncode, first.stderr.splitlines()[-1]) == (1, "Pulled 'us': 2 ok, 1 failed.")
        assert "The pull is incomplete: NOPE failed" in first.stderr
        world.rescale("AAA", 3, "2021-03-22", "2021-03-22")
        assert "data accept us" in cli("data", "pull", "--name", "us").stderr
        changes = pd.read_csv(io.StringIO(cli("data", "diff", "us", "--format", "csv").stdout))
        assert set(changes["date"]) == {"2021-03-22"}
        assert cli("data", "check", "us").stderr == "Findings: none.\n"
        assert json.loads(cli("data", "accept", "us", "--format", "json").stdout)[0]["revised"] == 1
        assert cli("data", "check", "--name", "us").stderr == "Findings: held back 1, jump 2.\n"
        assert cli("data", "accept", "us").returncode == 2
        world.fail("alpaca")
        assert cli("data", "pull", "--name", "us").returncode == 1


def orders(workspace, account):
    query = """SELECT date, symbol, quantity FROM orders JOIN accounts ON accounts.id = account_id
        WHERE name = ? AND date = '2021-06-01' ORDER BY symbol"""
    with closing(sqlite3.connect(workspace.ledger)) as ledger:
        return pd.read_sql(query, ledger, params=[account])


def test_from_nothing_to_the_sector_lstms_first_orders(cli, serve, workspace):
    world = World([f"S{n:02}" for n in range(24)], start="2017-06-01", now="2021-06-01 17:00")
    world.list("PAST")
    world.history += [("PAST", "2015-01-02", "2020-03-02"), ("GONE", "2015-01-02", "2019-01-02")]
    world.split("S00", "2020-08-31", 4)
    strategy = ["sector-lstm", "--data", "us", "--set", "epochs=1"]
    with serve(world):
        assert cli("data", "pull", "--universe", "sp500", "--name", "us").returncode == 0
        assert cli("account", "create", "live", *strategy).returncode == 0
        assert paperdesk.run_once(now=world.now, jobs=1)["error"].isna().all()

        first = orders(workspace, "live")
        assert ((first["quantity"] > 0).sum(), (first["quantity"] < 0).sum()) == (10, 10)
        assert set(first["symbol"]) <= set(world.members)

        # What the next pull learns changes nothing about that day.
        world.list("NEW")
        leaver, mover = first["symbol"][:2]
        del world.members[leaver]
        world.members |= {"NEW": "Utilities", mover: "Materials"}
        world.go_to("2021-06-02 17:00")
        assert cli("data", "pull", "--name", "us").returncode == 0
    assert cli("backtest", *strategy, "--name", "later", "--start", "2021-06-01", "--jobs", 1).returncode == 0
    assert orders(workspace, "later").equals(first)
