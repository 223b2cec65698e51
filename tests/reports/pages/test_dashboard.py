import socket
import sqlite3
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

import paperdesk
from paperdesk.reports.dashboard.layout import address
from paperdesk.reports.dashboard.server import dashboard
from paperdesk.store.accounts import find_account, set_status
from paperdesk.store.ledger import Ledger
from tests.reports.pages.accounts import DROP, FORMULA, HOSTILE, LINK, SCRIPT
from tests.reports.pages.reading import charts, links, table


def client_of(workspace, *allowed):
    return TestClient(dashboard(workspace, allowed), base_url="http://localhost")


def test_every_page_answers_as_text_and_nothing_is_written(client, desk):
    def files():
        return {path: path.read_bytes() for path in desk.root.rglob("*") if path.is_file()}

    before, waiting, seen = files(), ["/"], set()
    while waiting:
        page = waiting.pop()
        answer = client.get(page)
        assert answer.status_code == 200, page
        assert not any(unsafe in answer.text for unsafe in (SCRIPT, SCRIPT.upper(), LINK)), page
        for link in links(answer.text):
            kind = link.partition("&")[0], "symbol=" in link  # one trail an account is enough
            if kind not in seen:
                seen.add(kind)
                waiting.append(link)
    assert len(seen) > 35
    assert files() == before
    assert {client.request(method, "/").status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_every_account_is_listed(client):
    html = client.get("/accounts").text
    assert [row["Account"] for row in table(html, "live")] == [FORMULA, "new"]
    fills = {row["Account"]: row["Fill"] for row in table(html, "backtests")}
    assert fills == {DROP: "same-close (not tradable)", SCRIPT: "next-close"}


def test_a_halted_account_stands_out(desk_copy):
    with Ledger.open(desk_copy) as ledger:
        set_status(ledger, find_account(ledger, "new"), "halted", "by hand")
    html = client_of(desk_copy).get("/accounts").text
    assert table(html, "live")[1]["Health"] == "halted"
    assert "new: Halted" in html


def test_latest_has_the_days_orders_and_positions(client, desk):
    html, orders = client.get(address("latest", FORMULA)).text, paperdesk.orders(FORMULA, home=desk)
    ended = orders["symbol"][orders["closed_on"] == "2017-02-28"].tolist()
    assert sorted(row["Symbol"] for row in table(html, "orders_that_filled_or_ended")) == sorted(ended)
    assert {row["Symbol"] for row in table(html, "positions")} == set(
        paperdesk.positions(FORMULA, home=desk)["symbol"]
    )
    earlier = client.get(address("latest", FORMULA, end="2017-02-12")).text
    assert table(earlier, "results")[0]["Day"] == "2017-02-10"
    assert "What will trade" in html
    assert "What will trade" not in earlier


@pytest.mark.parametrize("symbol", HOSTILE)
def test_the_blotters_pages_hold_each_matching_order_once(client, desk, symbol):
    fills = paperdesk.fills(DROP, symbol=symbol, start="2015-03-01", home=desk).query("quantity < 0")
    page, shown = (
        address("blotter", DROP, symbol=symbol, side="sell", status="filled", start="2015-03-01"),
        [],
    )
    while page:
        html = client.get(page).text
        shown += table(html, "orders")
        page = links(html)[-2] if ">Older</a>" in html else None
    assert len(fills) > 50
    assert [(row["Filled on"], row["Quantity"], row["Price"]) for row in shown[::-1]] == [
        (f"{fill.date:%Y-%m-%d}", f"{-fill.quantity:,.2f}", f"{fill.price:,.2f}")
        for fill in fills.itertuples()
    ]


def test_a_live_account_is_drawn_against_its_own_backtest(client):
    drawn = charts(client.get(address("backtest", FORMULA)).text)
    paths = drawn[f"Return against {SCRIPT}"]
    assert abs(paths["Live"][-1]) > 0.01
    assert paths["Live"] == pytest.approx(paths["Backtest"], abs=0.001)
    assert f"Return within the range of {SCRIPT}" in drawn
    assert (
        table(client.get(address("backtest", FORMULA, against=DROP)).text, "settings")[0]["Setting"]
        == "strategy"
    )


def test_a_page_follows_the_ledger(desk_copy):
    client, page = client_of(desk_copy), address("returns", FORMULA)
    days = len(charts(client.get(page).text)["Equity"]["Account"])
    paperdesk.run_once("2017-03-02")
    assert len(charts(client.get(page).text)["Equity"]["Account"]) == days + 2


@pytest.mark.parametrize("path", ["/", "/static/page.css"])
def test_foreign_hosts_are_refused(desk, path):
    client = client_of(desk, "desk.test")
    codes = {
        host: client.get(path, headers={"Host": host}).status_code
        for host in ("localhost:8750", "desk.test", "example.com", "localhost.example.com", "")
    }
    assert list(codes.values()) == [200, 200, 400, 400, 400]


@pytest.mark.parametrize(
    ("page", "words"),
    [
        (address("returns", "nwe"), "Did you mean"),
        (address("head", "new"), "no page named"),
        ("/account/returns", "name: Field required"),
        (address("blotter", "new", page=10**30), "page: Input should be"),
        (address("blotter", "new", start=SCRIPT), "is not a date"),
        (address("why", DROP, symbol="S0005", date="2016-01-05"), "Did you mean"),
        ("/static/..%2Fserver.py", "Not Found"),
    ],
)
def test_a_wrong_address_is_explained(client, page, words):
    html = client.get(page).text
    assert words in html
    assert SCRIPT not in html


def test_a_ledger_is_neither_created_nor_migrated(desk, workspace):
    assert "no account yet" in client_of(workspace).get("/").text
    assert not workspace.root.exists()
    workspace.root.mkdir()
    with closing(sqlite3.connect(workspace.ledger)) as ledger:
        ledger.execute("CREATE TABLE alembic_version AS SELECT '0001' AS version_num")
    before = workspace.ledger.read_bytes()
    assert "older Paperdesk" in client_of(workspace).get("/").text
    assert workspace.ledger.read_bytes() == before


def test_a_port_in_use_and_a_wildcard_are_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli("serve", "--port", taken.getsockname()[1])
    wild = cli("serve", "--allow-host", "*")
    assert (busy.returncode, wild.returncode) == (2, 2)
    assert "another --port" in busy.stderr
