"""A user's own strategy file, TOML options, and bad input."""

import json

import pytest

import paperdesk
from tests.markets import random_closes, store

MINE = """
from paperdesk import KEEP, Strategy

class Mine(Strategy):
    weight: float = 0.5
    seen: list[int] = []

    def decide(self, view, account):
        self.seen.append(1)
        assert len(self.seen) == 1, "state was carried between decisions"
        return {"s000": KEEP if "S000" in account.holdings else self.weight}

class Broken(Strategy):
    def decide(self, view, account):
        return 1 / 0

class NotANumber(Strategy):
    def decide(self, view, account):
        return view.history("returns", 1).iloc[-1]
"""


@pytest.fixture(autouse=True)
def folder(workspace, tmp_path, monkeypatch):
    store(workspace, random_closes(10, 3))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(MINE)


def test_a_users_class_runs_with_options_from_toml_and_flags(cli, tmp_path):
    (tmp_path / "run.toml").write_text(
        'data = "test"\ncash = 5000\nstart = 2015-01-05\ncost = "9bps"\n[set]\nweight = 0.2\n'
    )
    done = cli(
        "backtest", "my.py:Mine", "--config", "run.toml", "--name", "own", "--cost", "0", "--format", "json"
    )
    assert (json.loads(done.stdout)["fills"], json.loads(done.stdout)["fees"]) == (1, 0)
    settings = paperdesk.account("own").record.settings
    assert (settings["cash"], settings["start"], settings["settings"]["weight"]) == (5000, "2015-01-05", 0.2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["reversl"], "Did you mean 'reversal'"),
        (["reversal", "--set", "lookbak=3"], "Did you mean 'lookback'"),
        (["reversal", "--set", "top=many"], "'top' is 'many'"),
        (["reversal", "--set", "top"], "KEY=VALUE"),
        (["reversal", "--data", "tset"], "Did you mean 'test'"),
        (["reversal", "--cost", "2"], "with its unit"),
        (["reversal", "--cash", "-5"], "greater than 0"),
        (["reversal", "--start", "01/02/2015"], "YYYY-MM-DD"),
        (["reversal", "--start", "2030-01-01"], "runs from 2015-01-02"),
        (["reversal", "--fill", "open"], "next-open"),
        (["momentum"], "more history"),
        (["weights"], "'file'"),
        (["weights", "--set", "file=absent.csv"], "absent.csv"),
        (["absent.py:Mine"], "named 'absent.py'. Choose from: my.py"),
        (["my.py:Mien"], "Did you mean 'Mine'"),
        (["my.py:Broken"], "my.py:15: ZeroDivisionError"),
        (["my.py:NotANumber"], "a weight of nan"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, words, message):
    done = cli("backtest", "--data", "test", "--name", "own", *words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert paperdesk.accounts().empty


def test_a_name_in_use_is_only_replaced_on_request(cli):
    words = ["backtest", "equal-weight", "--data", "test", "--name", "own"]
    assert cli(*words).returncode == 0
    assert "--replace" in cli(*words, "--cash", "777").stderr
    assert paperdesk.account("own").record.cash == 1_000_000
    assert cli(*words, "--cash", "777", "--replace").returncode == 0
    assert paperdesk.account("own").record.cash == 777


def test_strategies_lists_every_built_in_and_a_users_settings(cli):
    assert "sector-lstm" in cli("strategies").stdout
    assert "weight,0.5," in cli("strategies", "my.py:Mine", "--format", "csv").stdout


def test_editing_a_module_that_the_model_imports_trains_it_again(tmp_path):
    (tmp_path / "modelled.py").write_text("""
from datetime import date
import numpy as np
from paperdesk import ModelRanking
from paperdesk.signals.model import Fitted, Model, TrainingRows

class Fixed(Model):
    def cutoff(self, decision):
        return date(2015, 1, 2)
    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {})
    def fit(self, rows, seed, device):
        from my_scores import SCORES
        return Fitted({"scores": np.array(SCORES)}, {})
    def forecaster(self, fitted):
        return lambda view: fitted.tensors["scores"]

class Modelled(ModelRanking):
    def model(self):
        return Fixed()
""")
    longs = []
    for scores in ("[1.0, 2.0, 3.0]", "[30.0, 20.0, 10.0]"):
        (tmp_path / "my_scores.py").write_text(f"SCORES = {scores}")
        fills = paperdesk.backtest("modelled.py:Modelled", "test").fills
        longs.append(fills[fills["quantity"] > 0]["symbol"].iloc[0])
    assert longs == ["S002", "S000"]


def test_a_live_account_that_could_never_train_is_not_created(cli):
    done = cli("account", "create", "own", "sector-lstm", "--data", "test", "--set", "embedding=0")
    assert (done.returncode, "later --start" in done.stderr) == (2, True)
    assert paperdesk.accounts().empty


def test_verify_claims_nothing_of_an_account_without_days(cli):
    cli("account", "create", "own", "equal-weight", "--data", "test")
    assert "nothing to compare" in cli("verify", "own").stdout
