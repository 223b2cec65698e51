"""Time limits on the steps in which users' code runs.

They bind in a worker of `isolation`. The timer is faulthandler's, which runs outside the interpreter, so it
ends the process even in compiled code that never returns. What it prints goes to the worker's parent.
"""

import faulthandler
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from paperdesk.errors import PaperdeskError

Kind = Literal["decision", "loading", "training", "turn", "unlimited"]
# Beyond the time limit: importing torch takes seconds, and a turn may wait ten minutes for the ledger's lock.
_ALLOWANCE = {"decision": 0, "loading": 15, "turn": 900}


class ExitError(PaperdeskError):
    """Users' code called `sys.exit()`."""

    @classmethod
    def of(cls, name: str, ended: SystemExit) -> "ExitError":
        call = f"sys.exit({'' if ended.code is None else repr(ended.code)})"
        return cls(f"{name} called {call}. Return, or raise an error, instead.")


class Step(NamedTuple):
    """What a worker is doing. Its name is the subject of a sentence."""

    name: str
    kind: Kind
    seconds: float | None


@dataclass
class Watch:
    """Of one task in a worker."""

    descriptor: int  # of the pipe to the parent
    report: Callable[[Step | None], None]
    fatal: Mapping[str, str]  # how each step that ended an earlier worker did so
    time_limit: float | None = None
    training_limit: float | None = None
    steps: list[Step] = field(default_factory=list)

    def seconds(self, kind: Kind, times: int) -> float | None:
        if kind == "training":
            return self.training_limit and self.training_limit * times
        return self.time_limit + _ALLOWANCE[kind] if self.time_limit and kind in _ALLOWANCE else None

    def restart_timer(self) -> None:
        step = self.steps[-1] if self.steps else None
        faulthandler.cancel_dump_traceback_later()
        self.report(step)
        if step and step.seconds:
            faulthandler.dump_traceback_later(step.seconds, file=self.descriptor, exit=True)


current: Watch | None = None


def set_limits(time_limit: float, training_limit: float) -> None:
    """For the rest of a worker's task, in seconds."""
    if current:
        current.time_limit, current.training_limit = time_limit, training_limit


@dataclass(slots=True)
class limited:  # a class, since every decision enters one and a generator takes three times as long
    """One step, or `times` fits. The clock of a step around it starts afresh afterwards.

    In any process, `sys.exit()` in the block is an error like another.
    """

    name: str
    kind: Kind
    times: int = 1
    _watch: Watch | None = None

    def __enter__(self) -> None:
        if watch := current:
            if self.name in watch.fatal:
                raise PaperdeskError(watch.fatal[self.name])
            self._watch = watch
            watch.steps.append(Step(self.name, self.kind, watch.seconds(self.kind, self.times)))
            watch.restart_timer()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if watch := self._watch:
            watch.steps.pop()
            watch.restart_timer()
        if isinstance(error, SystemExit):
            raise ExitError.of(self.name, error) from error
