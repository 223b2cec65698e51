"""Running folds here or in joblib's workers, whichever is quicker. The results are the same."""

import sys
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from paperdesk.market.market import Market
from paperdesk.signals.fitting import Job, Outcome, run

_WORTH_WORKERS_SECONDS = 15.0  # starting one costs a few, to import torch


def outcomes(
    work: Iterator[Job], count: int, market: Market, jobs: int | None, heavy: bool
) -> Iterator[Outcome]:
    """Each job's outcome as it finishes. Unless told that they are heavy, it times some here first."""
    import joblib

    workers = joblib.effective_n_jobs(jobs or -1)
    use_workers = heavy or jobs is not None
    timed = 0
    while count and not (use_workers and min(count, workers) > 1):
        started = perf_counter()
        outcome = run(next(work), market)
        count -= 1
        imports = 0 if timed else 3.0
        use_workers |= (perf_counter() - started - imports) * count > _WORTH_WORKERS_SECONDS
        timed += 1
        yield outcome
    if count:
        parallel = joblib.Parallel(min(count, workers), return_as="generator_unordered", batch_size=1)
        panels = _loaded(market)
        yield from parallel(joblib.delayed(_run_packed)(_packed(job), panels) for job in work)


def _loaded(market: Market) -> dict[str, Any]:
    """The market with the panels that training has used, so that a worker need not read the data set.

    Joblib shares large arrays between local workers, rather than copying them.
    """
    _ = market.members, market.macro, market.closes_month, market.sectors(0), market.tickers(0)
    return {name: dict(own) if isinstance(own, dict) else own for name, own in vars(market).items()}


def _packed(job: Job) -> bytes:
    """As bytes, since joblib would keep every fold's arrays in shared memory until the last is done."""
    import cloudpickle

    for module in list(sys.modules.values()):
        if "__source_hash__" in getattr(module, "__dict__", ()):  # a user's file, which no worker can import
            cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(job))


def _run_packed(job: bytes, panels: dict[str, Any]) -> Outcome:
    import cloudpickle

    market = Market.__new__(Market)
    vars(market).update(panels)
    return run(cloudpickle.loads(job), market)
