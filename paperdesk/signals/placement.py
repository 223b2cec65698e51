"""Where each fold's work runs: fits that want a GPU in its process, and all else on the CPU's cores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from paperdesk.market.market import Market
from paperdesk.progress import track
from paperdesk.signals.devices import (
    GPUS,
    GpuWanted,
    UntrustedDeviceError,
    leaving_gpu,
    say_cpu_instead,
)
from paperdesk.signals.gpu_process import gpu_outcomes
from paperdesk.signals.identity import users_code
from paperdesk.signals.jobs import Job, Outcome, run
from paperdesk.signals.model import Fitted
from paperdesk.signals.workers import current_cluster, outcomes

_Result = TypeVar("_Result")
_TORCH_IMPORT_SECONDS = 3.0


def placed_outcomes(
    jobs_of: Callable[[Sequence[str]], Iterator[Job]],
    members: Sequence[str],
    market: Market,
    jobs: int | None,
    *,
    heavy: bool,
    action: str,
    name: str,
) -> Iterator[Outcome]:
    """Only a fit can tell that it wants a GPU, so every job starts on a core.

    One that trains on the GPU has two outcomes: its fit, which the caller saves, and later its forecasts.
    `jobs_of` must by then start it from that fit. `action` and the model's `name` label the progress.
    """
    cluster = current_cluster.get()

    def on_cores(
        call: Callable[[Job, Market], _Result], work: Iterator[Job], count: int
    ) -> Iterator[_Result]:
        return outcomes(
            call, work, count, market, jobs, cluster, heavy=heavy, import_seconds=_TORCH_IMPORT_SECONDS
        )

    wanting = set()

    def without_gpu() -> Iterator[Outcome]:
        for outcome in on_cores(
            _run_beside_gpu if cluster else _run_unless_gpu, jobs_of(members), len(members)
        ):
            if isinstance(outcome, str):
                wanting.add(outcome)
            else:
                yield outcome

    yield from track(without_gpu(), f"{action} {name}", len(members))
    if left := [member for member in members if member in wanting]:
        yield from track(_fits_on_gpu(jobs_of(left), market, jobs), f"Training {name} on the GPU", len(left))
        rest = on_cores(run, (replace(job, device="cpu") for job in jobs_of(left)), len(left))
        yield from track(rest, f"Finishing {name} on the CPU", len(left))


def _run_unless_gpu(job: Job, market: Market) -> Outcome | str:
    """The job's hash, if it wants a GPU. A user's `fit` may go to a named one without asking."""
    if job.device in GPUS and users_code(job.model) and not isinstance(job.start_from, Fitted):
        return job.hash
    try:
        with leaving_gpu():
            return run(job, market)
    except GpuWanted:
        return job.hash


def _fits_on_gpu(work: Iterator[Job], market: Market, jobs: int | None) -> Iterator[Outcome]:
    """Under `auto`, it leaves out those that the GPU is not trusted with."""
    reasons = set()
    for outcome in gpu_outcomes(_fit_if_trusted, (replace(job, rows=[]) for job in work), market, jobs):
        if isinstance(outcome, Outcome):
            yield outcome
        elif outcome not in reasons:
            reasons.add(outcome)
            say_cpu_instead(outcome)


def _fit_if_trusted(job: Job, market: Market) -> Outcome | str:
    try:
        return run(job, market)
    except UntrustedDeviceError as error:
        if job.device != "auto":
            raise
        return str(error)


def _run_beside_gpu(job: Job, market: Market) -> Outcome:
    """On a cluster's worker, whose GPU is that of its own machine."""
    if isinstance(outcome := _run_unless_gpu(job, market), Outcome):
        return outcome
    for fit in list(_fits_on_gpu(iter([job]), market, 1)):
        assert fit.fitted
        return replace(fit, forecasts=run(replace(job, start_from=fit.fitted), market).forecasts)
    return run(replace(job, device="cpu"), market)
