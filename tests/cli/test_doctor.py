import os
import shutil
from datetime import timedelta

import pytest

import paperdesk
from paperdesk.api import doctor
from tests.standins import World, serving
from tests.standins.trading import serving_trades


@pytest.fixture(autouse=True)
def no_gpu_or_keys(monkeypatch):
    monkeypatch.setattr(doctor, "present_gpus", list)
    for name in [name for name in os.environ if name.startswith(("APCA_", "PAPERDESK_SEC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def world(monkeypatch, tmp_path):
    world = World(["AAA"], end="2021-06-30", now="2021-06-01 17:00")
    world.dividend("SPY", "2021-03-19", 0.4)
    with serving(world, monkeypatch, tmp_path), serving_trades(world, monkeypatch) as world.trading:
        yield world


def failures(**options):
    found = paperdesk.doctor(**options).set_index("check")
    return found.loc[found["status"] == "failed", "detail"].to_dict()


def test_a_new_workspace_is_well_and_nothing_is_called_or_made(cli, workspace, world):
    done = cli("doctor")
    assert (done.returncode, "skipped services" in done.stdout) == (0, True)
    assert (world.requests, world.trading.requests, workspace.ledger.exists()) == ([], [], False)


def test_faults_of_the_machine_are_named(cli, workspace, world, monkeypatch):
    paperdesk.pull_data("us", symbols=["AAA"], now=world.now)
    paperdesk.create_account("live", "equal-weight", "us")
    assert not failures()
    assert list(failures(now=world.now)) == ["clock"]
    workspace.ledger.unlink()
    next(workspace.datasets.glob("us/segments/*")).write_bytes(b"cut")
    usage = shutil.disk_usage(workspace.root)._replace(free=5e7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(doctor, "present_gpus", lambda: ["meta"])  # a device that cannot compute
    assert list(failures()) == ["ledger", "data us", "disk", "device"]
    assert cli("doctor").returncode == 1


def test_services_are_only_read_and_a_failed_assumption_is_named(world):
    world.members = dict.fromkeys((f"S{n}" for n in range(500)), "Energy")
    world.added = dict.fromkeys(world.members, "2001-01-02")
    world.history = [(symbol, "2001-01-02", "") for symbol in world.members] + [
        ("X", "2001-01-02", "2002-01-02")
    ]
    assert not failures(services=True, now=world.now)
    assert [source for source, *_ in world.requests] == ["yahoo", "members", "history", "fred"]
    assert {request.split()[0] for request in world.trading.requests} == {"GET"}

    world.added.clear()
    world.meta["SPY"]["currency"] = "MXN"
    world.fail("history", answer=404)
    found = failures(services=True, now=world.now + timedelta(minutes=5))
    assert list(found) == ["yahoo prices", "sp500 members", "sp500 history", "alpaca trading"]
    assert "assumes that prices are in dollars." in found["yahoo prices"]
    assert "Date added" in found["sp500 members"]
    assert "clock" in found["alpaca trading"]
