"""A year through APScheduler, on a fake clock, with everything that a year brings."""

import gc
import importlib
import shutil
import signal
import weakref
from datetime import datetime
from pathlib import Path
from threading import Event

import pandas as pd
import psutil
from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers import background
from apscheduler.schedulers import base as schedulers

import paperdesk
from paperdesk.data.pull import update as pulling
from paperdesk.scheduler import clock
from paperdesk.scheduler.runner import Runner
from tests.scheduler.desks import assert_books_tie, books
from tests.standins import World, serving

CLOSURE, HALF_DAY, OUTAGE, VENDOR_DOWN = (
    "2021-12-08",
    "2021-11-26",
    ("2021-06-08", "2021-06-11"),
    "2021-12-14",
)
# Pulling takes most of the time, so the earlier months are stored beforehand, hidden by the clock alone.
PULLED_UNTIL = "2021-12-06"


def test_every_due_day_is_decided_once_and_verifies(workspace, monkeypatch, tmp_path):
    world = World(list("ABCDE"), "2020-12-21", "2022-01-31", now=f"{PULLED_UNTIL} 17:00")
    world.list("F")
    world.close_market(CLOSURE)
    world.split("A", "2021-12-10", 4)
    world.dividend("B", "2021-07-07", 0.8)
    world.take_over("C", "2021-12-16", 150)
    memory, runs = [], []
    importlib.import_module("paperdesk.api.models")  # or its first use, in May, would count as growth
    code = Path(shutil.copy(Path(__file__).with_name("linear.py"), tmp_path / "mine.py"))

    def update():
        code.write_text(code.read_text().replace("slope * view", "-slope * view"))
        paperdesk.update_account("learner")

    def roll_back():
        before_retraining = books("learner").decisions.query("date == '2021-05-03'")
        paperdesk.use_model("learner", before_retraining["model_hash"].item()[:8])

    # What a person does on the morning of each day.
    errands = {
        "2021-02-17": update,
        "2021-05-12": lambda: paperdesk.retrain_model("learner", jobs=1),
        "2021-05-20": roll_back,
        "2021-08-11": lambda: paperdesk.unpin_model("learner"),
    }

    class Now(datetime):
        @classmethod
        def now(cls, zone=None):
            return world.now.astimezone(zone)

    scheduler = background.BackgroundScheduler()

    def configured(**options):
        scheduler.configure(executors={"default": DebugExecutor()}, **options)  # done before time moves on
        return scheduler

    class Sleep(Event):
        def wait(self, timeout):
            """Move the clock to the scheduler's next job, which must then fire."""
            world.now = max(world.now, scheduler.get_jobs()[0].next_run_time)
            today = f"{world.today:%F}"
            if OUTAGE[0] <= today < OUTAGE[1]:  # the machine sleeps on
                world.go_to(f"{OUTAGE[1]} 08:00")
            if errand := errands.pop(today, None):
                errand()
            world.faults.clear()
            world.requests.clear()
            if today == VENDOR_DOWN and pd.Timestamp(world.now).hour < 23:
                world.fail("alpaca")
            if today >= "2021-12-20" and "E" in world.members:
                world.members["F"] = world.members.pop("E")
            if len(memory) < (today >= "2021-03-01") + (today >= "2021-12-30"):
                gc.collect()
                # pandas prunes its dead weak references only now and then.
                objects = sum(type(item) is not weakref.ref for item in gc.get_objects())
                memory.append((psutil.Process().memory_info().rss, objects))
            if world.today.year > 2021:
                signal.raise_signal(signal.SIGTERM)
            scheduler.wakeup()
            assert super().wait(300)

    class Watched(Runner):
        def run(self, names):
            runs.append(f"{pd.Timestamp(world.now).tz_convert('America/New_York'):%F %R}")
            return super().run(names)

    def refresh_when_due(dataset, now, held):
        is_stored = f"{world.today:%F}" < PULLED_UNTIL
        return pulling.Pulled(dataset.version(), {}) if is_stored else refresh(dataset, now, held)

    refresh = pulling.refresh
    monkeypatch.setattr(pulling, "refresh", refresh_when_due)
    monkeypatch.setattr(schedulers, "datetime", Now)
    monkeypatch.setattr(clock, "BackgroundScheduler", configured)
    monkeypatch.setattr(clock, "Event", Sleep)
    with serving(world, monkeypatch, tmp_path):
        options = {"source": "alpaca", "start": "2020-12-21", "forget": ["DTB3"], "now": world.now}
        paperdesk.pull_data("test", universe="sp500", **options)
        start = world.go_to("2021-01-04 17:00").date()
        paperdesk.create_account("live", "equal-weight", "test", start=start)
        paperdesk.create_account(
            "monthly", "equal-weight", "test", settings={"schedule": "monthly"}, start=start, end="2021-02-28"
        )
        paperdesk.create_account("learner", f"{code}:Slope", "test", start=start)
        clock.serve(Watched(workspace, lambda: world.now, jobs=1))

    live, sessions = books(), [f"{day:%F}" for day in world.days if day.year == 2021]
    sessions.remove(CLOSURE)
    assert live.decisions["date"].tolist() == live.days["date"].tolist() == sessions
    assert books("monthly").decisions["date"].tolist() == ["2021-01-29", "2021-02-26"]
    assert live.live_days.query("caught_up == 1")["date"].tolist() == ["2021-06-08", "2021-06-09"]
    for moment in ("03-12 16:30", "03-15 16:30", "11-05 16:30", "11-08 16:30", f"{HALF_DAY[5:]} 13:30"):
        assert [run for run in runs if run.startswith(f"2021-{moment[:5]}")] == [f"2021-{moment}"]
    assert live.alerts.query("kind == 'stale'")["date"].tolist() == [CLOSURE, VENDOR_DOWN]

    assert live.events[["symbol", "kind"]].values.tolist() == [["B", "dividend"], ["A", "split"]]
    assert live.fills.query("symbol == 'C'").iloc[-1][["price", "position"]].tolist() == [150, 0]
    assert live.positions.query("date == '2021-12-31'")["symbol"].tolist() == list("ABDF")
    assert_books_tie(live)
    assert not paperdesk.status(now=world.now)["needs_person"].any()
    assert paperdesk.verify("live").empty

    learner, cutoffs = books("learner"), paperdesk.models("learner").set_index("hash")["cutoff"]
    assert learner.decisions["date"].tolist() == sessions
    fits = learner.decisions.set_index("date")["model_hash"]
    switches = fits[fits != fits.shift()].map(cutoffs).dt.strftime("%m-%d")
    assert [f"{day[5:]} {cutoff}" for day, cutoff in switches.items()] == [
        *("01-04 12-31", "02-01 01-31", "02-17 01-31", "03-01 02-28", "04-01 03-31", "05-03 04-30"),
        *("05-12 05-11", "05-20 04-30", "08-11 07-31"),
        *("09-01 08-31", "10-01 09-30", "11-01 10-31", "12-01 11-30"),
    ]
    assert learner.changes["kind"].tolist() == ["update", "model", "model", "model"]
    assert_books_tie(learner)
    assert paperdesk.verify("learner").empty
    (bytes_in_march, objects_in_march), (bytes_in_december, objects_in_december) = memory
    assert bytes_in_december - bytes_in_march < 25e6
    assert objects_in_december - objects_in_march < 2_000
