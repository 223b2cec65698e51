"""Running `scripted.Scripted`, as a backtest and as a live account that restarts every day."""

import json
from itertools import count
from pathlib import Path

import paperdesk
from tests.replays import FREE, Books

FILE = Path(__file__).with_name("scripted.py")
SCRIPTED, LIMITING = f"{FILE}:Scripted", f"{FILE}:Limiting"
_numbers = count()


def _options(close, script, options):
    settings = {"script": json.dumps({int(row): said for row, said in script.items()})}
    usual = {"start": close.index[0], "fractional": False, "cash": 10_000, "settings": settings}
    return FREE | usual | options


def follow(workspace, close, script, **options):
    name = f"script-{next(_numbers)}"
    paperdesk.backtest(SCRIPTED, "test", name, **_options(close, script, options))
    return Books(name, workspace)


def create(workspace, close, script, **options):
    paperdesk.create_account("live", SCRIPTED, "test", **_options(close, script, options))
    return Books("live", workspace)
