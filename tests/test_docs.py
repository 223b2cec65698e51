"""The manual is run: each page's code blocks in order, in a new workspace, against stand-in vendors.

A page may take for granted what tests/samples.py provides. Classes in its Python blocks become its `mine.py`.
"""

import os
import re
import shlex
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
import time_machine
import typer

import paperdesk
from docs import api_reference
from paperdesk.cli.main import app
from tests import samples
from tests.standins import serving
from tests.standins.trading import serving_trades

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

# Lines that are not run here, and why. Paperdesk's own are still parsed.
NOT_RUN = {
    r"paperdesk demo$": "tests/test_demo.py runs it",
    r"paperdesk serve": "it never ends; tests/installed.py runs it",
    r"paperdesk .*--cluster": "it needs a Dask scheduler; the tests of the cluster start one",
    r"pip install": "tests/installed.py does, from a wheel and from a git address",
    r"make |pytest |python -m ": "developers' commands, which take minutes; their targets must exist",
    r"systemctl |CRON_TZ=|[\d,-]+ +[\d,-]+ +\* ": "it would install a service on this machine",
    r"sqlite3 ": "it opens a prompt; the page's SQL is run",
    r"(models|forecasts|datasets)/": "a listing of files",
}
# Options added to a matching command to keep it short. The last of two like options wins.
SHORTER = {
    r"run$": "--once",
    r"(run|backtest|audit|ladder|sweep|study)\b": "--jobs 1",
    r"(?!study|strategies).* (sector-lstm|takeuchi|deep-pricing|neural-portfolio) ": "--set epochs=1",
    r"(backtest|audit|ladder|sweep) .*--data us": "--start 2023-01-01",
    r"backtest neural-portfolio": "--start 2023-01-01",
    r"backtest market-timing": "--start 2022-01-01 --set candidates=2 --set ensemble=1 --set epochs=3",
    r"audit .*--data us": "--cuts 1",
    r"study ": "--quick",
    r".* --device cuda": "--device cpu",
}
PLACEHOLDERS = {"ACCOUNT": "ref", "DATA": "us", "NAME": "takeuchi"}


def blocks(page):
    """The language and text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def check_command(words):
    """The command must exist, and have every option that follows it."""
    command, words = typer.main.get_command(app), list(words)
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert not (hasattr(command, "commands") and words and re.fullmatch("[a-z]+", words[0])), words
    known = {
        name
        for parameter in command.get_params(typer.Context(command))
        for name in parameter.opts + parameter.secondary_opts
    }
    assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) <= known, words


class Reader:
    def __init__(self, cli, world, trading, request):
        self.cli, self.world, self.trading = cli, world, trading
        self.monkeypatch, self.shared = (
            request.getfixturevalue("monkeypatch"),
            lambda: request.getfixturevalue("shared"),
        )
        self.names = {"prices": samples.closes(world)}

    def shell(self, text):
        for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
            line = re.sub(r"(^|\s+)#.*", "", line)
            if line.startswith("paperdesk "):
                check_command(shlex.split(line)[1:])
            if not line or any(re.match(pattern, line) for pattern in NOT_RUN):
                continue
            words = shlex.split(re.sub(r"\[.*?\](\.\.\.)?", "", line))  # without a synopsis's optional parts
            if words[0] == "export":
                self.export(dict(word.split("=", 1) for word in words[1:]))
            else:
                assert words[0] == "paperdesk", f"Teach this test to run {line!r}, or list it in NOT_RUN."
                self.paperdesk(*(PLACEHOLDERS.get(word, word) for word in words[1:]))

    def export(self, variables):
        for name, value in variables.items():
            stand_ins = [os.environ[key] for key in ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY") if key in name]
            self.monkeypatch.setenv(name, stand_ins[0] if stand_ins else value)

    def paperdesk(self, *words):
        line = " ".join(words)
        for name in re.findall(
            r"(?<!--out)[ =]([\w-]+(?:/|\.csv|\.parquet|\.xlsx|facts\.zip|tickers\.json))(?= |$)", line
        ):
            samples.provide_file(name, self.world, self.shared)
        self.set_the_scene(line)
        more = " ".join(options for pattern, options in SHORTER.items() if re.match(pattern, line)).split()
        # The shared files run past the made-up world's clock, and bars from the future are refused.
        with time_machine.travel("2025-06-02") if line.startswith("data import") else nullcontext():
            done = self.cli(*words, *more)
            while done.returncode and samples.provide_missing(done.stderr, self.world):
                done = self.cli(*words, *more)
        assert done.returncode == 0, f"paperdesk {line}\n{done.stdout}{done.stderr}"

    def set_the_scene(self, line):
        """Some commands answer a mishap."""
        if line.startswith("data accept"):
            self.world.rescale("KO", 1.2, "2023-03-22", "2023-03-22")
            paperdesk.pull_data(line.split()[2])
        elif line.startswith("account settle"):
            self.trading.trade_in_the_app("SPY", 5)
            self.world.go_to("2023-04-03 17:00")
            with time_machine.travel(self.world.now):
                paperdesk.import_data(samples.all_bars(self.world), name="us", basis="raw")
            paperdesk.run_once(now=self.world.now, jobs=1)

    def python(self, text):
        exec(text, self.names)

    def toml(self, text):
        if "[[sleeve]]" in text:  # the page's commands use it
            Path("desk.toml").write_text(text)
            return
        Path("options.toml").write_text(text)
        self.paperdesk("backtest", "reversal", "--config", "options.toml")

    def sql(self, text):
        self.paperdesk("pnl", "ref")
        with closing(sqlite3.connect(Path(os.environ["PAPERDESK_HOME"], "ledger.sqlite"))) as ledger:
            for query in filter(str.strip, text.split(";")):
                assert ledger.execute(query).fetchall(), query

    def ini(self, text):
        for words in re.findall(r"^ExecStart=\S*paperdesk (.*)", text, re.M):
            check_command(words.split())

    def pycon(self, text):
        """A docstring's example, which tests/api/test_signatures.py checks."""

    def text(self, text):
        """Output, shown to be read."""


@each_page
def test_the_code_blocks_run(page, cli, tmp_path, monkeypatch, request):
    if not (code := blocks(page)):
        return
    monkeypatch.chdir(tmp_path)
    classes = [text for language, text in code if language == "python" and re.search("^class ", text, re.M)]
    Path("mine.py").write_text("\n".join(classes))
    world = samples.new_world()
    with (
        serving(world, monkeypatch, tmp_path),
        serving_trades(world, monkeypatch) as trading,
        time_machine.travel(world.now),
    ):
        reader = Reader(cli, world, trading, request)
        for language, text in code:
            getattr(reader, "shell" if language in ("", "sh", "bash") else language)(text)


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "Run `make docs`."


@each_page
def test_what_a_page_names_exists(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }, anchor
    for line in re.findall(r"[`/]paperdesk ([^`\n]*)", text):
        check_command(line.split())
    for name in re.findall(r"(?<![\w/])paperdesk\.(\w+)[(`]", text):
        assert name in dir(paperdesk), name
    for target in re.findall(r"(?:^|`)make (\w[\w-]*)", text, re.M):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(), target
    for module in re.findall(r"python -m ((?:benchmarks|paperdesk|tests)[\w.]*)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    for file in re.findall(r"\b(?:tests|paperdesk|examples|benchmarks)/[\w/]+\.pyi?\b", text):
        assert (ROOT / file).exists(), file
