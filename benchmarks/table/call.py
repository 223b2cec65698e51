"""Times one Python expression in a process of its own. Peers run it too, so it needs no library.

python -m benchmarks.table.call REPORT MODULE EXPRESSION [FIGURE]

The expression sees the module's names. Time spent on imports, even those put off until the call, is left out.
FIGURE is an expression in `result`, worked out after the clock has stopped.
"""

import atexit
import builtins
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from threading import get_ident
from time import perf_counter, process_time
from typing import Any


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds = self.cpu = 0.0
        self._running, self._thread, self._import = False, get_ident(), builtins.__import__

    def switch(self) -> None:
        sign = 1 if self._running else -1
        self.seconds += sign * perf_counter()
        self.cpu += sign * process_time()
        self._running = not self._running

    def untimed_import(self, name: str, *words: Any, **named: Any) -> Any:
        if not self._running or get_ident() != self._thread:
            return self._import(name, *words, **named)
        self.switch()
        try:
            return self._import(name, *words, **named)
        finally:
            self.switch()


def main(report: str, module: str, expression: str, figure: str = "None") -> None:
    watch = _Stopwatch()
    found: dict[str, object] = {}

    @atexit.register  # by when worker processes have ended, so that their time is counted
    def write_report() -> None:
        times = os.times()
        cpu = watch.cpu + times.children_user + times.children_system
        Path(report).write_text(json.dumps(found | {"seconds": watch.seconds, "cpu": cpu}, default=float))

    code, source = compile(expression, "<row>", "eval"), import_module(module)
    names = {name: getattr(source, name) for name in code.co_names if hasattr(source, name)}
    builtins.__import__ = watch.untimed_import
    watch.switch()
    result = eval(code, names)
    watch.switch()
    found["figure"] = eval(figure, vars(source) | {"result": result})


if __name__ == "__main__":
    main(*sys.argv[1:])
