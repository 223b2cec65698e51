"""First steps: help, completion, mistyped names, and mistakes in one's own file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import paperdesk
from paperdesk.cli.main import app
from paperdesk.errors import InputError, unknown_name
from tests.markets import random_closes, store

ONE = """
from paperdesk import ModelRanking, Strategy

class Only(Strategy):
    count: int = 2

    def decide(self, view, account):
        return {"S000": 0.5}
"""


@pytest.fixture
def furnished(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(workspace, random_closes(10, 3), "prices")
    paperdesk.backtest("equal-weight", "prices", "first")


def test_help_puts_every_command_under_a_purpose_and_names_the_workspace(cli, workspace, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    shown = cli("-h").stdout
    assert all(f"│ {name} " in shown for name in typer.main.get_command(app).commands)
    assert "─ Commands" not in shown
    assert workspace.root.name in shown
    assert cli("--version").stdout == f"paperdesk {paperdesk.__version__}\n"


@pytest.mark.parametrize(
    ("line", "next_step"), [("accounts", "demo"), ("status", "account create"), ("data list", "data import")]
)
def test_an_empty_list_says_what_to_do_and_stays_data_for_scripts(cli, line, next_step):
    assert f"`paperdesk {next_step}`" in cli(*line.split()).stderr
    assert cli(*line.split(), "--format", "json").stdout == "[]\n"


@pytest.mark.skipif(not shutil.which("bash"), reason="it needs bash")
def test_bash_completes_commands_and_names_without_loading_pandas(furnished):
    script = """
    eval "$(paperdesk --show-completion)"
    for line; do
        COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p paperdesk | awk '{print $(NF-1)}') paperdesk
        echo "${COMPREPLY[*]}"
    done"""
    lines = {
        "paperdesk back": "backtest backup",
        "paperdesk backtest sec": "sector-lstm",
        "paperdesk backtest momentum --data pr": "prices",
        "paperdesk backtest momentum --dev": "--device",
        "paperdesk data check p": "prices",
        "paperdesk pnl f": "first",
        "paperdesk account delete f": "first",
        "paperdesk study ta": "takeuchi",
    }
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    done = subprocess.run(
        ["bash", "--norc", "-c", script, "bash", *lines],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert [sorted(line.split()) for line in done.stdout.splitlines()] == [
        line.split() for line in lines.values()
    ]
    assert "typer" in done.stderr
    assert "pandas" not in done.stderr


def test_completing_creates_no_workspace(workspace):
    from paperdesk.cli.arguments import account_names, data_names

    assert (account_names(), data_names(), workspace.root.exists()) == ([], [], False)


@pytest.mark.parametrize(
    ("line", "call", "meant"),
    [
        ("strategies lstm", lambda: paperdesk.list_strategies("lstm"), "sector-lstm"),
        ("backtest MOMENTUM --data prices", lambda: paperdesk.backtest("MOMENTUM", "prices"), "momentum"),
        ("backtest momentum --data price", lambda: paperdesk.backtest("momentum", "price"), "prices"),
        (
            "audit momentum --data prices --set tpo=1",
            lambda: paperdesk.audit("momentum", "prices", settings={"tpo": 1}),
            "top",
        ),
        (
            "backtest momentum --config a.toml",
            lambda: paperdesk.backtest("momentum", "prices", strat="2015-01-05"),
            "start",
        ),
        (
            "sweep reversal --data prices --grid lookbak=1",
            lambda: paperdesk.sweep("reversal", "prices", {"lookbak": [1]}),
            "lookback",
        ),
        ("study takeuci --data prices", lambda: paperdesk.study("takeuci", "prices"), "takeuchi"),
        ("data check pirces", lambda: paperdesk.check_data("pirces"), "prices"),
        ("data delete pirces --yes", lambda: paperdesk.delete_data("pirces"), "prices"),
        ("pnl frist", lambda: paperdesk.pnl("frist"), "first"),
        ("report frist", lambda: paperdesk.report("frist"), "first"),
        ("verify frist", lambda: paperdesk.verify("frist"), "first"),
        ("status frist", lambda: paperdesk.status("frist"), "first"),
        ("halt frist", lambda: paperdesk.halt("frist"), "first"),
        ("run --once --account frist", lambda: paperdesk.run_once(account="frist"), "first"),
        ("account delete frist", lambda: paperdesk.delete_account("frist"), "first"),
    ],
)
def test_a_mistyped_name_gets_the_right_one(furnished, cli, line, call, meant):
    Path("a.toml").write_text("strat = 2015-01-05")
    done = cli(*line.split())
    assert (done.returncode, f"Did you mean {meant!r}?" in done.stderr) == (2, True)
    with pytest.raises(InputError, match=f"Did you mean {meant!r}"):
        call()


def test_a_name_like_none_gets_the_choices_and_the_remedy():
    assert str(unknown_name("fruit", "x", ["fig", "date"], "Buy one.")).endswith("from: date, fig. Buy one.")


def test_a_toml_key_is_the_option_as_typed(furnished, cli):
    Path("a.toml").write_text('data = "prices"\nformat = "json"\nmax-position = 0.1')
    assert cli("backtest", "equal-weight", "--config", "a.toml").stdout.startswith("{")
    assert paperdesk.account("backtest-1").record.settings["max_position"] == 0.1


def test_strategies_shows_each_ones_settings(cli):
    assert "lookback=5" in cli("strategies").stdout


def test_a_file_with_one_strategy_needs_no_class_and_the_ledger_keeps_it(furnished):
    Path("mine.py").write_text(ONE)
    assert paperdesk.backtest("mine.py", "prices").record.strategy == f"{Path.cwd() / 'mine.py'}:Only"


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        (ONE + "class Other(Only): pass", 2, "defines Only, Other. Name one"),
        (ONE.replace("decide", "choose"), 2, "defines no strategy"),
        (ONE.replace("count: int", "count"), 2, "at line 4: count = 2 has no type"),
        (ONE.replace("ModelRanking", "ModelRankng"), 2, "Did you mean 'ModelRanking'"),
        (ONE + "    def model(self):\n        return 1 / 0", 1, "line 10, in model\n    return 1 / 0\n"),
    ],
)
def test_a_mistake_in_ones_file_is_told_in_its_own_terms(furnished, cli, source, status, said):
    Path("mine.py").write_text(source)
    done = cli("backtest", "mine.py", "--data", "prices")
    assert (done.returncode, said in done.stderr, "paperdesk/" in done.stderr) == (status, True, False)


def test_the_whole_traceback_is_there_on_request(cli, monkeypatch):
    monkeypatch.setenv("PAPERDESK_TRACEBACK", "1")
    with pytest.raises(InputError):
        cli("pnl", "absent")


def test_a_data_set_is_deleted_only_on_request_and_never_under_an_account(furnished, cli, workspace):
    assert "'first'" in cli("data", "delete", "prices", "--yes").stderr
    paperdesk.delete_account("first")
    assert "--yes" in cli("data", "delete", "prices").stderr
    assert workspace.dataset_names() == ["prices"]
    assert cli("data", "delete", "prices", "--yes").returncode == 0
    assert not [path for path in workspace.datasets.iterdir() if path.is_dir()]


def test_the_practice_files_never_overwrite_ones_own(tmp_path):
    (tmp_path / "sectors.csv").write_text("mine")
    with pytest.raises(InputError, match="not the demo's"):
        paperdesk.write_demo_files(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.csv")] == ["mine"]
