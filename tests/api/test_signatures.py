"""The Python API describes itself: to `help()`, to completion and to a static checker."""

import doctest
import inspect
import re
import subprocess
import sys
from operator import attrgetter
from typing import get_args, get_type_hints

import pytest
import typer

import paperdesk
from paperdesk.cli.main import app
from paperdesk.engine.options import OPTIONS
from paperdesk.engine.settings import AccountSettings
from tests.markets import random_closes, store

PUBLIC = {name: getattr(paperdesk, name) for name in paperdesk.__all__}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
COMMANDS = {
    "backtest": "backtest",
    "audit": "audit",
    "ladder": "ladder",
    "sweep": "sweep",
    "create_account": "account create",
    "set_account": "account set",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_signatures_and_static_types_have_the_same_options(name):
    shown = inspect.signature(FUNCTIONS[name]).parameters.keys()
    written = get_type_hints(FUNCTIONS[name])
    static = get_type_hints(get_args(written["options"])[0])
    assert static == {option: OPTIONS[option].type | None for option in shown - written.keys()}, (
        "Bring the typed dictionaries in engine/options.py into line with AccountOptions."
    )
    command = typer.main.get_command(app)
    for word in COMMANDS[name].split():
        command = command.commands[word]
    assert {parameter.name for parameter in command.params} & OPTIONS.keys() == static.keys()


def test_a_signature_shows_the_defaults_that_apply():
    close = random_closes(5, 2)
    shown = inspect.signature(paperdesk.backtest).parameters
    defaults = {name: shown[name].default for name in shown.keys() & OPTIONS.keys()}
    plain, spelt_out = (paperdesk.backtest("equal-weight", close, **given) for given in ({}, defaults))
    assert plain.record.settings == spelt_out.record.settings
    assert (defaults["cost"], inspect.signature(paperdesk.ladder).parameters["slippage"].default) == (
        "2bps",
        "1bps",
    )


@pytest.mark.parametrize(
    ("name", "value"), [("cash", 0), ("seed", -1), ("max_order", 11), ("max_drawdown", 1), ("borrow", "nan")]
)
def test_an_options_bounds_hold(name, value):
    with pytest.raises(paperdesk.InputError, match=name):
        AccountSettings.of({"strategy": "momentum", "data": "us", name: value})


def test_only_the_options_given_to_a_command_count_as_given(cli, workspace, tmp_path, monkeypatch):
    store(workspace, random_closes(10, 3), "us")
    (config := tmp_path / "desk.toml").write_text("fractional = true\nmax-order = 0.5\nmax_net = 0.9")
    asked = []
    create = paperdesk.create_account
    monkeypatch.setitem(
        vars(paperdesk), "create_account", lambda *a, **given: asked.extend(given) or create(*a, **given)
    )
    cli("account", "create", "paper", "equal-weight", "--data", "us", "--config", config, "--no-fractional")
    assert sorted(asked) == ["fractional", "max_net", "max_order", "settings"]
    assert paperdesk.account("paper").record.settings["fractional"] is False
    done = cli("account", "set", "paper", "--max-order", "none", "--unset", "cost", "--format", "csv")
    assert done.stdout.split() == ["cost,max_order", "2bps,"]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "paperdesk", "backtest", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--max-drawdown" in done.stdout
    assert not re.findall(r"\| +(pandas|numpy)$", done.stderr, re.M)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_describes_each_parameter_and_gives_an_example(name):
    text, parameters = inspect.getdoc(FUNCTIONS[name]), inspect.signature(FUNCTIONS[name]).parameters
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    section = text.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    headings = re.findall(r"^(\S[^:\n]*).*\n +\S", section, re.M)
    assert sorted(re.findall(r"\w+", " ".join(headings))) == sorted(parameters)
    assert f"{name}(" in text[text.index(">>> ") :]


def test_the_examples_run(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    close = random_closes(300, 4, start="2021-06-01").rename(columns={"S000": "KO"})
    for name in ("us", "old"):
        store(workspace, close, name)
    first = paperdesk.backtest("equal-weight", "us", "first")
    paperdesk.create_account("paper", "equal-weight", "us", start="2022-06-28")
    names = """backtest account accounts pnl fills orders positions why compare models export_account dry_run
        run_once status halt resume set_account verify close_account create_account audit ladder sweep expand
        rename_account delete_account delete_data backup Account.between"""
    for name in names.split():
        if name in ("compare", "delete_account"):
            paperdesk.backtest("buy-and-hold", "us", "second", start="2022")
        for example in doctest.DocTestParser().get_examples(attrgetter(name)(paperdesk).__doc__):
            exec(example.source, {"paperdesk": paperdesk, "account": first})
