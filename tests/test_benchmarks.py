"""The table runs, covers every command, and never shows a failure as a time."""

import json
import sys

import typer

from benchmarks.__main__ import main
from benchmarks.table import processes
from benchmarks.table.row import Baseline, Call, Row
from benchmarks.table.rows import ROWS, SET_UPS
from paperdesk.cli.main import app


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        elif not command.hidden:  # another name for a command
            yield " ".join([*words, name])


def test_every_command_has_a_row_with_its_function():
    # Each of these reads or writes a few records, so its row would time little but the start.
    brief = {"strategies", "accounts", "models", "status", "halt", "resume"}
    brief |= {f"data {verb}" for verb in ("list", "fields", "delete", "diff", "accept", "settle")}
    brief |= {f"model {verb}" for verb in ("use", "unpin", "export", "import")}
    brief |= {f"account {verb}" for verb in ("create", "set", "update", "rename", "close", "settle")}
    brief |= {"account deposit", "account withdraw"}
    for command in set(commands(typer.main.get_command(app))) - brief:
        assert any(f"{row.command} ".startswith(f"{command} ") and row.function for row in ROWS.values()), (
            command
        )
    assert {step.after for step in [*ROWS.values(), *SET_UPS.values()]} <= {"", *ROWS, *SET_UPS}


def test_the_table_shows_times_failures_and_gaps_and_resumes(tmp_path, capsys, monkeypatch):
    absent = Baseline("absent", Call("no_such_peer", "None"))
    wrong = Baseline("wrong", Call("math", "pi", "result"), "len(result)")
    for row in (
        Row("data-list", "", "data list", "list_data()", baseline=wrong),
        Row("broken", "", "pnl nobody", "pnl('nobody')", baseline=absent),
    ):
        monkeypatch.setitem(ROWS, row.name, row)
    words = ["--size", "tiny", "--folder", str(tmp_path), "--only", "data-import-csv"]

    assert main([*words, "data-list", "broken"])
    table = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()
    ]
    command, function, listing, _, broken, broken_function = table[2:8]
    kept = json.loads((tmp_path / "seed-0/tiny/results/data-import-csv.json").read_text())
    assert kept["function"]["figure"] == kept["call"]["figure"] > 10_000
    assert min(float(command[2]), float(function[2]), kept["command"]["cpu"]) > 0
    assert (command[5][-1], function[5][-1], listing[5]) == ("x", "x", "differs")
    assert broken[2:] == ["failed", "", "absent", "not installed"]
    assert broken_function[2] == "failed"

    assert not main([*words, "--resume"])
    resumed = capsys.readouterr()
    assert " | ".join(command) in resumed.out
    assert not resumed.err


def test_a_process_past_its_limit_has_no_time():
    cost = processes.run([sys.executable, "-c", "import signal; signal.pause()"], {}, 0.1)
    assert cost == processes.Cost(problem="timed out: over 0.1 s")
