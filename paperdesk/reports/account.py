"""An account as users hold it in Python."""

from dataclasses import dataclass

from paperdesk.workspace import Workspace


@dataclass(frozen=True)
class Account:
    name: str
    workspace: Workspace
