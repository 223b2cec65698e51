"""What `paperdesk --help` and `paperdesk --version` show."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import paperdesk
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
        "orders",
        "fills",
        "why",
        "models",
    ),
    "Is it real?": ("audit", "sweep", "expand", "ladder", "study"),
    "Paper trading": ("account", "run", "status", "halt", "resume", "verify", "backup"),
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
