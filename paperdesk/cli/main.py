"""The `paperdesk` command."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

import paperdesk
from paperdesk.cli.tracebacks import blaming_users_code
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.interrupts import ending_at_ctrl_c
from paperdesk.progress import say
from paperdesk.workspace import Workspace

_PANELS = {
    "Start": ("demo", "data", "strategies", "backtest"),
    "Results": (
        "accounts",
        "pnl",
        "report",
        "serve",
        "compare",
        "positions",
        "risk",
        "orders",
        "fills",
        "trades",
        "why",
        "models",
    ),
    "Is it real?": ("signal", "audit", "sweep", "expand", "ladder", "capacity", "study"),
    "Paper trading": ("account", "model", "run", "status", "halt", "resume", "verify", "backup", "doctor"),
}


class Overview(TyperGroup):
    """The commands by purpose, in the order that a user needs them."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for panel, names in _PANELS.items():
            for name in names:
                command = self.commands[name] = self.commands.pop(name)
                vars(command)["rich_help_panel"] = panel
        self.epilog = (
            f"New here? Run `paperdesk demo`. Your workspace, $PAPERDESK_HOME, is {Workspace.at().root}"
        )
        super().format_help(ctx, formatter)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"paperdesk {paperdesk.__version__}")
        raise typer.Exit


def root_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Backtest and paper trade stock strategies through one event handler."""


@contextmanager
def plain_endings() -> Iterator[None]:
    """With $PAPERDESK_TRACEBACK set, errors are left as Python prints them."""
    try:
        with ending_at_ctrl_c(), blaming_users_code():
            yield
    except Exception as error:
        if os.environ.get("PAPERDESK_TRACEBACK"):
            raise
        if isinstance(error, PaperdeskError):
            _fail(str(error), 2 if isinstance(error, InputError) else 1)
        if isinstance(error, OSError):
            where = f" ({os.fspath(error.filename)})" if error.filename else ""
            _fail(f"{error.strerror or error}{where}.", 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(status)


# Each module has an `app`. An unnamed one adds commands; a named one is a group.
MODULES = (
    "demo",
    "data",
    "backtest",
    "results",
    "signal",
    "research",
    "risk",
    "account",
    "model",
    "live",
    "doctor",
)

app = typer.Typer(
    cls=Overview,
    callback=root_options,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for _module in MODULES:
    app.add_typer(importlib.import_module(f"paperdesk.cli.{_module}").app)


def main() -> None:
    # Imports and replays make many objects and few cycles, and nothing needs collecting at exit.
    # Each line saves about a tenth of the reference replay's CPU time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    with plain_endings():
        app()
