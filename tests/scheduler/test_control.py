"""Creating, changing, halting and closing live accounts, and what they tell their owner."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from loguru import logger

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.tables import About
from paperdesk.scheduler import runner
from tests.markets import bars, random_closes, store, wide
from tests.replays import weights_file
from tests.scheduler.desks import TINY, assert_same_books, books, step

CLOSE = random_closes(45, 6)
DAYS = [f"{day:%F}" for day in CLOSE.index[22:]]


@pytest.fixture(autouse=True)
def data(workspace):
    store(workspace, CLOSE)


def create(strategy="equal-weight", name="live", **options):
    paperdesk.create_account(name, strategy, "test", **{"start": DAYS[0]} | options)


@pytest.mark.parametrize(
    ("strategy", "capital"), [("equal-weight", "36,000"), (TINY, "36,000"), ("reversal", "36,000")]
)
def test_create_says_which_names_the_cash_cannot_buy(workspace, cli, strategy, capital):
    store(
        workspace,
        wide({"DEAR": [9_000] * 2, "B": [10] * 2, "C": [20] * 2, "D": [30] * 2}, "2014-12-31"),
        "dear",
    )
    said = cli(
        "account", "create", "small", strategy, "--data", "dear", "--cash", 10_000, "--no-fractional"
    ).stderr
    assert f"one share of DEAR. About {capital} would" in said
    assert (
        "one share"
        not in cli("account", "create", "large", strategy, "--data", "dear", "--cash", 36_000).stderr
    )


@pytest.mark.parametrize("fill", ["next-open", "same-close"])
def test_decide_now_spares_the_wait_for_month_end(broker, fill):
    options = {"settings": {"schedule": "monthly"}, "decide_now": True, "fill": fill, "broker": broker}
    create(TINY, **options)
    step(DAYS[0], DAYS[7], DAYS[-1])
    assert books().decisions["date"].tolist() == [DAYS[0], "2015-02-27"]
    paperdesk.backtest(TINY, "test", "replay", start=DAYS[0], **options)
    assert_same_books(books(), books("replay"))


def test_set_applies_from_its_day_and_is_replayed(cli):
    create(TINY)
    step(DAYS[1])
    assert (
        cli("account", "set", "live", "--from", DAYS[4], "--max-position", 0.1, "--set", "top=1").returncode
        == 0
    )
    assert (
        cli("account", "set", "live", "--from", DAYS[6], "--unset", "max-position", "--seed", 5).returncode
        == 0
    )
    step(DAYS[7])
    assert books().targets.groupby("date")["weight"].max().tolist() == [0.25] * 4 + [0.1] * 2 + [0.5] * 2
    assert books().decisions["model_hash"].factorize()[0].tolist() == [0] * 6 + [1] * 2
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["account", "set", "live", "--from", DAYS[1], "--cost", "1bps"], "booked through"),
        (["account", "set", "live", "--set", "topp=1"], "no setting"),
        (["account", "set", "live", "--unset", "cash"], "no option to unset"),
        (["account", "set", "live", "--unset", "start"], "no option to unset"),
        (["account", "set", "live", "--unset", "max-ordr"], "max_order"),
        (["account", "set", "live", "--max-drawdown", 20], "write 20% as 0.2"),
        (["account", "set", "live", "--profile", "other"], "names an outside broker's keys"),
        (["account", "set", "live"], "Nothing to change"),
        (["account", "settle", "live"], "nothing to settle"),
        (["resume", "live"], "is active"),
        (["halt", "lve"], "Did you mean 'live'"),
    ],
)
def test_a_bad_request_changes_nothing(cli, words, said):
    create()
    step(DAYS[1])
    result = cli(*words)
    assert (result.returncode, said in result.stderr) == (2, True)
    assert books().changes.empty


def test_a_halt_cancels_orders_lasts_and_leaves_a_decision_owed(cli):
    create(settings={"schedule": "monthly"}, decide_now=True)
    step(DAYS[0])
    cli("halt", "live", "--reason", "holiday")
    step(DAYS[1], DAYS[2])
    status = cli("status")
    assert (status.returncode, "Halted: holiday." in status.stdout) == (1, True)
    assert (len(books().days), set(books().orders["status"])) == (3, {"cancelled"})
    cli("resume")
    step(DAYS[5])
    assert books().decisions["date"].tolist() == [DAYS[0], DAYS[3]]
    assert (cli("status").returncode, cli("verify", "live").returncode) == (0, 0)


@pytest.mark.parametrize("strategy", ["weights", "buy-and-hold"])
def test_after_a_halt_a_strategy_that_decides_only_once_still_gets_its_positions(workspace, strategy):
    file = {"file": weights_file(workspace, CLOSE, {22: dict.fromkeys(CLOSE.columns, 0.1)})}
    create(strategy, settings=file if strategy == "weights" else {})
    step(DAYS[0])
    paperdesk.halt()
    step(DAYS[2])
    paperdesk.resume()
    step(DAYS[6])
    assert books().fills["date"].tolist() == [DAYS[4]] * 6
    assert paperdesk.verify("live").empty


def test_close_flattens_and_retires(cli):
    create(TINY)
    step(DAYS[2])
    assert "closing" in cli("account", "close", "live").stdout
    assert step(DAYS[6])["status"] == "closed"
    last = books().days.iloc[-1]
    assert (last["date"], last["cash"]) == (DAYS[3], last["equity"])
    assert paperdesk.run_once(DAYS[8]).empty
    assert paperdesk.verify("live").empty


def test_a_dry_run_shows_the_orders_to_come_and_books_nothing(cli):
    create(TINY)
    step(DAYS[1])
    shown = json.loads(cli("run", "--as-of", DAYS[3], "--dry-run", "--format", "json").stdout)
    assert books().account["last_day"] == DAYS[1]
    step(DAYS[3])
    orders = books().orders.query("status == 'open'")
    assert (
        [[row["symbol"], row["quantity"]] for row in shown]
        == orders[["symbol", "quantity"]].values.tolist()
        != []
    )


def test_one_accounts_failure_stops_no_other(tmp_path, cli):
    (file := tmp_path / "mine.py").write_text(
        "import paperdesk\nclass Mine(paperdesk.Strategy):\n    def decide(self, view, account): 1 / 0\n"
    )
    create(f"{file}:Mine", "broken")
    create()
    dry = cli("run", "--as-of", DAYS[2], "--dry-run", "--format", "json")
    assert (dry.returncode, "ZeroDivisionError" in dry.stderr) == (1, True)
    assert {order["account"] for order in json.loads(dry.stdout)} == {"live"}
    result = cli("run", "--as-of", DAYS[2])
    assert (result.returncode, "ZeroDivisionError" in result.stderr, "Traceback" in result.stderr) == (
        1,
        True,
        False,
    )
    assert paperdesk.status()["needs_person"].tolist() == [True, False]
    assert len(books().days) == 3


def test_a_failure_is_logged_without_the_values_of_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "secret-key")
    (file := tmp_path / "mine.py").write_text(
        "import os, paperdesk\nclass Mine(paperdesk.Strategy):\n    def decide(self, view, account):\n"
        "        key = os.environ['VENDOR_KEY']\n        return key / 2\n"
    )
    create(f"{file}:Mine")
    lines = []
    sink = logger.add(lines.append)  # with the defaults that a notebook has
    paperdesk.run_once(DAYS[0])
    logger.remove(sink)
    assert "key / 2" in "".join(lines)
    assert "secret-key" not in "".join(lines)


@pytest.mark.parametrize(("monthly", "end"), [(False, "2015-03-08"), (True, "2015-03-15")])
def test_an_account_whose_end_is_no_bars_day_finishes_on_its_last_bar(workspace, cli, monthly, end):
    close = CLOSE.loc[["2015-01-30", "2015-02-27"]] if monthly else CLOSE[:"2015-03-06"]
    DataSet(workspace, "short").publish(
        DataSet(workspace, "short").stage(
            append={"bars": bars(close)}, about=About("adjusted", frequency="monthly" if monthly else "daily")
        )
    )
    paperdesk.create_account("live", "equal-weight", "short", start=close.index[-2], end=end)
    assert step(close.index[-2])["status"] == "active"
    assert cli("status").returncode == 0
    assert paperdesk.run_once()["status"].item() == "finished"
    assert cli("status").returncode == 0


def test_an_end_before_the_default_start_is_refused():
    with pytest.raises(paperdesk.InputError, match="after its end"):
        create(start=None, end=DAYS[0])


def test_status_notices_a_runner_that_has_stopped():
    create()
    paperdesk.run_once(now=datetime(2015, 2, 6, 22, tzinfo=UTC))  # a Friday
    monday, tuesday = (
        paperdesk.status(now=datetime(2015, 2, day, 22, tzinfo=UTC)).iloc[0] for day in (9, 10)
    )
    assert (monday["next_run"], monday["needs_person"]) == ("2015-02-09 21:30 UTC", False)
    assert (tuesday["needs_person"], "overdue" in tuesday["trouble"]) == (True, True)


def test_alerts_summaries_and_heartbeats_arrive_once(monkeypatch, workspace, cli):
    received, answers = [], [500]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = answers.pop() if body and answers else 200
            if status == 200:
                received.append(json.loads(body)["message"] if body else "beat")
            self.send_response(status)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PAPERDESK_ALERT_URLS", f"json://127.0.0.1:{server.server_port}/secret-token")
        monkeypatch.setenv("PAPERDESK_HEARTBEAT_URL", f"http://127.0.0.1:{server.server_port}/secret-token")
        create()
        for day in (DAYS[0], DAYS[0], "2015-06-01", "2015-06-01"):
            cli("run", "--as-of", day)
        server.shutdown()
    assert [text[:18] for text in received] == ["beat", f"{DAYS[0]}: equity", "beat", f"{DAYS[-1]}: equity"]
    assert "is stale" in received[-1]
    assert not any(b"secret" in path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    monkeypatch.setenv("PAPERDESK_ALERT_URLS", "secret-nonsense")
    result = cli("run", "--once")
    assert (result.returncode, "secret" in result.stderr) == (2, False)


def test_no_heartbeat_while_an_account_that_was_not_run_is_in_trouble(monkeypatch, workspace):
    beats = []
    monkeypatch.setattr(runner, "heartbeat", lambda: beats.append(1))
    store(workspace, CLOSE[: DAYS[0]], "short")
    paperdesk.create_account("stale", "equal-weight", "short")
    create()
    step(DAYS[0])
    step(DAYS[1])
    step(DAYS[2], account="live")
    assert len(beats) == 1


def test_a_close_that_passes_during_a_long_run_is_not_left_until_tomorrow(workspace):
    create()
    before, after = (datetime(2015, 2, 5, hour, tzinfo=UTC) for hour in (20, 22))
    slow = runner.Runner(workspace, lambda: after if len(books().days) else before, jobs=1)
    assert f"{slow.run()[0].last_day}" == "2015-02-04"
    assert slow.planned_runs()["live"] <= after


def test_a_dry_run_counts_a_presumed_delisting_that_trades_again(workspace):
    close = wide({"A": [10, 10, 10, None, None, None, 15], "B": [1] * 7})
    store(workspace, close, "halted")
    weights = {"file": weights_file(workspace, close, {0: {"A": 0.5}, 6: {"B": 0.5}})}
    options = {"settings": weights, "start": close.index[0], "delist_after": 2, "cost": "0"}
    paperdesk.create_account("back", "weights", "halted", **options)
    step(close.index[5], account="back")
    # The 50,000 shares come back worth 5 more each, so half of the equity is 625,000.
    assert paperdesk.dry_run(close.index[6], account="back")["quantity"].tolist() == [625_000]
