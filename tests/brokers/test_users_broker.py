"""Live accounts at a broker that the package has never heard of."""

import json
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

import paperdesk
from paperdesk import InputError
from paperdesk.brokers.registry import outside_class
from tests.brokers.conftest import EXAMPLE
from tests.replays import weights_file
from tests.scheduler import crashes
from tests.scheduler.desks import assert_books_tie, assert_same_books, books, store_world

DAYS = [f"2021-03-0{day}" for day in range(1, 6)]
FLIP = {0: {"A": 0.3, "B": -0.3, "C": 0.2}, 1: {"A": -0.3, "B": -0.3, "D": 0.2}, 2: {"A": 0.1}}
BROKER = f"{EXAMPLE}:FolderBroker"


@pytest.fixture
def create(world, exchange, workspace):
    store_world(world, workspace)
    settings = {"file": weights_file(workspace, world.bars["SPY"][2:], FLIP)}

    def create(broker=BROKER, name="live", **options):
        options |= {"broker": broker, "start": DAYS[0], "cash": 100_000, "settings": settings}
        paperdesk.create_account(name, "weights", "test", **options)

    return create


def moments(last):
    return [f"{day} {time}" for day in DAYS[: last + 1] for time in ("09:31", "17:00")][1:]


def variant(folder, body):
    """The example with a subclass, in a file of the user's."""
    (folder / "mine.py").write_text(f"{EXAMPLE.read_text()}\nclass Mine(FolderBroker):\n    {body}\n")
    return f"{folder}/mine.py:Mine"


@pytest.mark.parametrize("fractional", [False, True])
def test_it_trades_through_kills_as_the_paper_broker_does(create, exchange, fractional):
    """The runs that send the flip are killed at their first step, their second and so on, until one ends."""
    create(fractional=fractional)
    kills = 0
    for moment in moments(3):
        now = exchange(moment)
        if moment in moments(2)[2:4] and not fractional:
            kills += next(n for n in count() if not crashes.was_killed(crashes.start_child(now, n)))
        else:
            crashes.run(now)
    assert kills >= 8 or fractional
    assert paperdesk.verify("live")["detail"].tolist() == []
    create("paper", "paper", fractional=fractional)
    paperdesk.run_once(DAYS[3], account="paper")
    assert_same_books(books(), books("paper"))
    assert_books_tie(books())
    placed = json.loads(Path(os.environ["BROKER_FOLDER"], "account.json").read_text())
    assert len(placed) == len(books().fills) == len(books("paper").fills)  # so a flip is one order
    assert (books().fills["quantity"] % 1).any() == fractional


def test_a_flip_into_what_cannot_be_shorted_still_sells_the_holding(create, exchange, tmp_path):
    create(variant(tmp_path, "def why_unshortable(self, symbol): return symbol == 'A' and 'no borrow'"))
    for moment in moments(2):
        crashes.run(exchange(moment))
    flip = books().orders.query("symbol == 'A'").iloc[1]
    assert (flip["status"], flip["reason"]) == ("shrunk", "no borrow")
    assert outside_class(BROKER)().positions()["A"] == 0


def test_a_relative_path_a_package_and_a_class_are_stored_so_that_any_folder_finds_them(
    create, exchange, tmp_path, monkeypatch
):
    (package := tmp_path / "my_brokers").mkdir()
    shutil.copy(EXAMPLE, package / "toy.py")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(package)
    create("toy.py", "file", profile="a")
    create("my_brokers.toy:FolderBroker", "module", profile="b")
    create(sys.modules["my_brokers.toy"].FolderBroker, "class", profile="c")
    monkeypatch.chdir(tmp_path)
    for moment in moments(1):
        crashes.run(exchange(moment))
    stored = [books(name).account["broker"] for name in ("file", "module", "class")]
    assert stored == [f"{package}/toy.py:FolderBroker", *["my_brokers.toy:FolderBroker"] * 2]
    assert len(books("file").fills) == len(books("class").fills) == 3


def test_a_moved_file_stops_nothing_and_an_update_finds_it(create, exchange, tmp_path):
    create(variant(tmp_path, "pass"))
    for moment in moments(1):
        crashes.run(now := exchange(moment))
    (tmp_path / "mine.py").rename(tmp_path / "mine2.py")
    assert paperdesk.run_once(now=now)["error"].isna().all()
    assert paperdesk.verify("live")["detail"].tolist() == []
    paperdesk.halt("live")
    assert books().account["status"] == "halted"
    paperdesk.update_account("live", broker=tmp_path / "mine2.py")
    assert books().account["broker"] == f"{tmp_path}/mine2.py:Mine"


def test_a_status_in_the_brokers_own_words_is_named(create, exchange, tmp_path):
    respelt = "FolderBroker.submit(self, request)._replace(status='canceled')"
    create(variant(tmp_path, f"def submit(self, request): return {respelt}"))
    assert "unknown status, 'canceled'" in paperdesk.run_once(now=exchange(moments(0)[0]))["error"].item()


def test_an_impossible_fill_is_never_booked(create, exchange, tmp_path):
    unsigned = "[o._replace(filled=abs(o.filled)) for o in FolderBroker.orders_since(self, time)]"
    create(variant(tmp_path, f"def orders_since(self, time): return {unsigned}"))
    crashes.run(exchange(moments(0)[0]))
    assert "BrokerContract" in paperdesk.run_once(now=exchange(moments(1)[-1]))["error"].item()
    assert books().fills.empty


@pytest.mark.parametrize(
    ("broker", "said"),
    [
        ("alpacca", "Did you mean 'alpaca'"),
        ("ibkr", "FILE.py:Class"),
        (f"{EXAMPLE}:FoldrBroker", "Did you mean 'FolderBroker'"),
        (f"{EXAMPLE.parent}/folder_brokr.py:FolderBroker", "Did you mean 'folder_broker.py'"),
        ("no_such_package.brokers:Mine", "No module named 'no_such_package'"),
        ("json:JSONDecoder", "defines no broker"),
        ("def account(self): return BrokerAccount('1', 1e6, is_paper=False)", "real money"),
        ("supports = Capabilities()", "no --fractional"),
        ("supports = Capabilities(order_types=('limit',))", "market orders"),
        ("supports = Capabilities(fractional=True, calendar='XLON')", "XLON calendar"),
        ("pass\nclass Mine(OutsideBroker): account = now = find = cancel = print", "lacks open_orders"),
    ],
)
def test_what_it_refuses(create, tmp_path, broker, said):
    with pytest.raises(InputError, match=said):
        create(variant(tmp_path, broker) if " " in broker else broker, fractional=True)
    assert paperdesk.accounts().empty
