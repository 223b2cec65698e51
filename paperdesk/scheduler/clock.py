"""The live clock. APScheduler only wakes the runner: what is due comes from the ledger."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from threading import current_thread, main_thread

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.base import BaseTrigger
from loguru import logger

from paperdesk.scheduler.failures import log_error
from paperdesk.scheduler.runner import Runner, only_runner

# Timers stand still while a laptop sleeps, and accounts, changes and data can arrive at any time.
LONGEST_SLEEP = timedelta(minutes=1)
_AFTER_FAILURE = timedelta(minutes=1)


class _Stop(BaseException):
    """Ends the work where it stands, which is safe: a day is written whole or not at all."""


class _Waker(BaseTrigger):  # type: ignore[misc]
    """Both the job and its trigger."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._next = runner.clock()
        self._stopping = False

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        if self._stopping:
            raise _Stop
        # It is also asked for the runs since the last one. There are none: the job looks for itself.
        return self._next if previous_fire_time is None else max(self._next, now + timedelta(seconds=1))

    def wake(self) -> None:
        runner = self._runner
        try:
            planned = runner.planned_runs()
            if due := [name for name, time in planned.items() if time <= runner.clock()]:
                runner.run(due)
                planned = runner.planned_runs()
            now = runner.clock()
            times = [time if time > now else now + _AFTER_FAILURE for time in planned.values()]
            self._next = min([now + LONGEST_SLEEP, *times])
        except Exception as error:
            log_error("The runner", error)
            self._next = runner.clock() + _AFTER_FAILURE
        except _Stop:
            pass  # APScheduler would swallow it here, so the trigger raises it again

    def stop(self, *_: object) -> None:
        self._stopping = True
        raise _Stop


def serve(runner: Runner) -> None:
    """Run until SIGTERM or Ctrl-C."""
    waker = _Waker(runner)
    # That executor runs the job in this thread, where a signal can interrupt even a long training.
    scheduler = BlockingScheduler(timezone=UTC, executors={"default": DebugExecutor()})
    scheduler.add_job(waker.wake, waker, misfire_grace_time=None)
    with only_runner(runner.workspace), suppress(_Stop), _stopped_by_signals(waker):
        logger.info("Serving {}", runner.workspace.root)
        scheduler.start()
    logger.info("Stopped")


@contextmanager
def _stopped_by_signals(waker: _Waker) -> Iterator[None]:
    signals = (signal.SIGTERM, signal.SIGINT) if current_thread() is main_thread() else ()
    before = {number: signal.signal(number, waker.stop) for number in signals}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
