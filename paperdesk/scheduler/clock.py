"""The live clock. APScheduler says when to look, and the ledger says what is due.

The scheduler's jobs only wake the calling thread, which drives the run itself: a signal can interrupt that
thread, and so stop the workers, and could not interrupt an executor's.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from threading import Event, current_thread, main_thread

from apscheduler.schedulers.background import BackgroundScheduler
from loguru import logger

from paperdesk.scheduler.failures import log_error
from paperdesk.scheduler.runner import Runner, only_runner

# Timers stand still while a laptop sleeps, and accounts, changes and data can arrive at any time.
# The poll is no job of the scheduler, whose jobs would wait for years after a wrong clock was set back.
POLL_SECONDS = 60


class _Stop(BaseException):
    """Not KeyboardInterrupt, at which some libraries end a fit early and return it as finished."""


def serve(runner: Runner) -> None:
    """Run each account when it is due, until SIGTERM or Ctrl-C."""
    scheduler, wake = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None}), Event()
    with only_runner(runner.workspace), suppress(_Stop), _stopped_by_signals() as received:
        runner.planned_runs()  # a ledger that is lost from the start is an error, not one to wait out
        logger.info("Serving {}", runner.workspace.root)
        scheduler.start()
        try:
            while True:
                next_run = _run_due(runner)
                if received:  # a library swallowed the exception
                    break
                wake.clear()  # an account that is still due has failed, and waits for the next poll
                if next_run:
                    scheduler.add_job(wake.set, "date", run_date=next_run, id="next", replace_existing=True)
                wake.wait(POLL_SECONDS)
        finally:
            scheduler.shutdown()
    logger.info("Stopped")


def _run_due(runner: Runner) -> datetime | None:
    """Returns the time of the next planned run, if there is one."""
    try:
        planned = runner.planned_runs()
        if due := [name for name, time in planned.items() if time <= runner.clock()]:
            runner.run(due)
            planned = runner.planned_runs()
    except Exception as error:
        log_error("The runner", error)
        return None
    return min((time for time in planned.values() if time > runner.clock()), default=None)


@contextmanager
def _stopped_by_signals() -> Iterator[list[int]]:
    """A signal ends the work where it stands, which is safe: a day is written whole or not at all."""
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise _Stop

    signals = (signal.SIGTERM, signal.SIGINT) if current_thread() is main_thread() else ()
    before = {number: signal.signal(number, stop) for number in signals}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
