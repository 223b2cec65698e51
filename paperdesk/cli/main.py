"""The `paperdesk` command."""

import atexit
import gc
import importlib
import os
import sys

import typer

from paperdesk.errors import InputError, PaperdeskError

# Each module has an `app`. An unnamed one adds commands; a named one is a group.
MODULES = (
    "demo",
    "backtest",
    "live",
    "operating",
    "inspecting",
    "explaining",
    "managing",
    "data",
    "pull",
    "report",
    "study",
    "research",
)

app = typer.Typer(
    help="Backtest and paper trade stock strategies through one event handler.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for _module in MODULES:
    app.add_typer(importlib.import_module(f"paperdesk.cli.{_module}").app)


def main() -> None:
    # Imports and replays make many objects and few cycles, and nothing needs collecting at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except PaperdeskError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f" ({os.fspath(error.filename)})" if error.filename else ""
        print(f"Error: {error.strerror or error}{where}.", file=sys.stderr)
        sys.exit(1)
