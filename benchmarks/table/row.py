"""What a row of the table is. Its texts may hold the `$names` of `sizes.blanks`, and `$out`, a new path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    module: str
    expression: str
    figure: str = "None"  # worked out from `result`, off the call's clock but within its process


@dataclass(frozen=True)
class Baseline:
    label: str
    call: Call
    ours: str = "None"  # the figure of Paperdesk's `result` that the baseline's must match
    tolerance: float = 0
    peer: bool = False  # whether it runs in the peers' Python
    warm_up: str = ""  # run once beforehand, to cache compiled code
    usual_only: bool = False
    process_only: bool = False  # whether it says nothing about a call alone


PANDAS = Baseline("floor: import pandas", Call("pandas", "None"), process_only=True)
TORCH = Baseline("floor: import torch", Call("torch", "None"), process_only=True)


@dataclass(frozen=True)
class Row:
    name: str
    job: str
    command: str
    function: str  # an expression in the names of `paperdesk`
    after: str = ""  # the row or set-up whose workspace it starts from, else an empty one
    baseline: Baseline = PANDAS
    reads_only: bool = False  # so that it needs no copy of that workspace
    usual_only: bool = False
    stand_in: str = ""  # the function of `standins` that serves it
    pages: tuple[str, ...] | None = None  # for a server: what to fetch before stopping it


@dataclass(frozen=True)
class SetUp:
    """A workspace that no row leaves."""

    after: str
    call: Call
