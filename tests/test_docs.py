"""The manual's links lead somewhere, and its commands exist with the options that it gives them."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from paperdesk.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings}
    for line in re.findall(r"^paperdesk (.*)", text.replace("\\\n", " "), re.M):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for own in command.params for name in (*own.opts, *own.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line
