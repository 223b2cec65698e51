import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import openpyxl
import pytest

import paperdesk
from paperdesk.reports.breakdowns import BREAKDOWNS
from tests.markets import store, wide
from tests.reports.books import trade

HOSTILE = ["<script>", "'; DROP TABLE days; --", "=1+1"]


@pytest.fixture
def account(workspace):
    store(workspace, wide({"A": [10, 11, 12, 11], "B": [20, 20, 19, 21]}))
    return trade({0: {"A": 0.5, "B": -0.2}, 2: {"B": -0.2}}, cost="10bps")


def rows_of(done):
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_the_summary_is_one_object_of_strict_json(cli, account):
    summary = json.loads(cli("pnl", "a", "--format", "json").stdout, parse_constant=pytest.fail)
    assert summary["final_equity"] == account.equity.iloc[-1]
    assert summary["total_return"] == pytest.approx(summary["final_equity"] / 10_000 - 1)
    assert (summary["fills"], summary["end"], summary["tradable"], summary["beta"]) == (
        4,
        "2015-01-07",
        False,
        None,
    )
    assert {"annual_return", "volatility", "sharpe", "max_drawdown", "fees"} <= set(summary)


def test_csv_has_the_promised_columns_and_no_total_row(cli, account):
    for by in BREAKDOWNS:
        rows = rows_of(cli("pnl", "a", "--by", by, "--format", "csv"))
        assert sum(float(row["pnl"]) for row in rows) == pytest.approx(account.equity.iloc[-1] - 10_000)
    days = cli("pnl", "a", "--by", "day", "--format", "csv").stdout
    assert days.startswith("date,equity,cash,pnl,fees,")
    fills = cli("fills", "a", "--start", "2015-01-06", "--symbol", "a", "--format", "csv").stdout.splitlines()
    assert fills[0].startswith("date,symbol,quantity,price,fee,")
    assert [line.split(",")[:4] for line in fills[1:]] == [["2015-01-06", "A", "-500", "12"]]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_same_close_is_labelled_everywhere(cli, account, form):
    commands = ["pnl a", "pnl a --by side", "fills a", "orders a", "positions a", "why a A 2015-01-02"]
    commands += ["compare a a", "backtest equal-weight --data test --name b --fill same-close"]
    for command in commands:
        done = cli(*command.split(), "--format", form)
        assert done.returncode == 0
        assert "Not tradable" in done.stdout + done.stderr, command
        if form == "json":
            assert json.loads(done.stdout, parse_constant=pytest.fail)


def test_the_table_draws_the_equity(cli, account):
    lines = cli("pnl", "a").stdout.splitlines()
    top = next(line for line in lines if "│" in line)
    assert top.startswith(f"{account.equity.max():,.0f} │ ")
    assert "█" in top


def test_positions_on_a_day_and_empty_lists(cli, account):
    on_saturday = rows_of(cli("positions", "a", "--date", "2015-01-03", "--format", "csv"))
    assert [(row["date"], row["symbol"]) for row in on_saturday] == [("2015-01-02", "A"), ("2015-01-02", "B")]
    assert len(rows_of(cli("positions", "a", "--history", "--format", "csv"))) == 6
    for command in (
        "positions a --date 2014-01-01",
        "orders a --status rejected",
        "models",
        "fills a --symbol Z",
    ):
        assert cli(*command.split(), "--format", "json").stdout == "[]\n"
        assert cli(*command.split()).returncode == 0


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("pnl aa", "Did you mean 'a'"),
        ("pnl", "Name one account"),
        ("pnl --all", "no live account"),
        ("pnl a --start 1/2/2015", "YYYY-MM-DD"),
        ("pnl a --start 2016-01-01", "runs from 2015-01-02 to 2015-01-07"),
        ("fills a --start 2016-01-01 --end 2015-01-01", "Swap them"),
        ("pnl a --by day --factors", "only one of"),
        ("compare a", "two or more"),
        ("account rename a a", "already"),
        ("account export a --out a.csv", "folder or a .xlsx"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(cli, account, command, remedy, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert remedy in done.stderr


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_names_stay_text(cli, workspace, tmp_path, text):
    symbol = text.upper()
    store(workspace, wide({symbol: [10, 11, 12]}))
    paperdesk.backtest("buy-and-hold", "test", "plain")
    assert cli("account", "rename", "plain", text).returncode == 0
    assert json.loads(cli("accounts", "--format", "json").stdout)[0]["name"] == text
    assert json.loads(cli("why", text, symbol, "2015-01-05", "--format", "json").stdout)[0]["filled"] > 0
    assert symbol in cli("pnl", text, "--by", "symbol").stdout
    guard = "'" if text.startswith("=") else ""
    assert rows_of(cli("fills", text, "--symbol", symbol, "--format", "csv"))[0]["symbol"] == guard + symbol

    for out in ("folder", "book.xlsx"):
        assert cli("account", "export", text, "--out", tmp_path / out).returncode == 0
        assert cli("account", "export", text, "--out", tmp_path / out).returncode == 2
    files = list((tmp_path / "folder").iterdir())
    cells = {cell for file in files for row in csv.reader(file.read_text().splitlines()) for cell in row}
    assert {guard + text, guard + symbol} <= cells
    assert not any(cell.startswith("=") for cell in cells)
    book = openpyxl.load_workbook(tmp_path / "book.xlsx")
    assert (book["summary"]["A2"].value, book["fills"]["B2"].value) == (text, symbol)
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)


def test_deleting_removes_every_row_of_that_account_alone(cli, workspace, account):
    kept = paperdesk.backtest("equal-weight", "test", "kept")
    before, gone = kept.summary(), account.record.id
    assert cli("account", "delete", "a").returncode == 0
    assert kept.summary().equals(before)
    with closing(sqlite3.connect(workspace.ledger)) as ledger:
        for table in ("days", "fills", "orders", "positions", "targets", "decisions", "securities"):
            assert not ledger.execute(f"SELECT 1 FROM {table} WHERE account_id = ?", [gone]).fetchall()


def test_deleting_a_live_account_needs_a_yes(cli, account, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    for name in ("asked", "scripted"):
        paperdesk.create_account(name, "equal-weight", "test")
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert "--yes" in cli("account", "delete", "scripted").stderr
    monkeypatch.setattr(sys, "stdin", Terminal("n\ny\n"))
    assert cli("account", "delete", "asked").returncode == 1
    assert len(paperdesk.accounts()) == 3
    assert cli("account", "delete", "asked").returncode == 0
    assert cli("account", "delete", "scripted", "--yes").returncode == 0
    assert paperdesk.accounts()["name"].tolist() == ["a"]


def test_pnl_loads_no_heavy_library(account):
    command = [sys.executable, "-X", "importtime", "-m", "paperdesk", "pnl", "a", "--start", "2015-01-05"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "pandas" in loaded
    heavy = {"torch", "scipy", "statsmodels", "sqlalchemy", "plotly", "exchange_calendars", "requests"}
    assert not loaded & heavy
