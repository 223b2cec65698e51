"""The `paperdesk` command."""

import atexit
import gc
import importlib

import typer

from paperdesk.cli.errors import plain_endings
from paperdesk.cli.overview import Overview, root_options

# Each module has an `app`. An unnamed one adds commands; a named one is a group.
MODULES = ("demo", "data", "backtest", "inspecting", "explaining", "report", "research", "account", "live")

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
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with plain_endings():
        app()
