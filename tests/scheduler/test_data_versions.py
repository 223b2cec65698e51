"""Versions that only add later days are not loaded again, and no other is taken for one."""

from itertools import combinations

import numpy as np
import pandas as pd

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.scheduler import data_feed
from paperdesk.scheduler.data_feed import only_adds_after
from tests.markets import bars, random_closes, store
from tests.scheduler.desks import step

CLOSE = random_closes(90, 3)


def test_daily_versions_cost_one_load_a_day_none_when_idle_and_one_to_verify(workspace, monkeypatch):
    loads = []
    monkeypatch.setattr(data_feed, "Market", lambda *given: loads.append(given) or Market(*given))
    store(workspace, CLOSE[:50])
    paperdesk.create_account("live", "reversal", "test", settings={"top": 1})
    step(CLOSE.index[49])
    for day in CLOSE.index[50:]:
        latest = store(workspace, CLOSE[day:day])
        step(day, day)
    assert len(latest.segments["bars"]) < len(loads) == 41  # so segments were joined on the way
    assert paperdesk.verify("live").empty
    assert len(loads) == 42


def test_it_tells_whether_a_booked_day_was_touched_however_segments_are_joined(workspace):
    random, versions = np.random.default_rng(0), {49: store(workspace, CLOSE[:50])}
    revised_in = set(random.choice(range(50, 90), 4).tolist())
    for row in range(50, 90):
        versions[row] = store(workspace, CLOSE.iloc[[3, row] if row in revised_in else [row]])
    for old, new in combinations(list(versions)[::3], 2):
        untouched = revised_in.isdisjoint(range(old + 1, new + 1))
        assert only_adds_after(CLOSE.index[old].date(), versions[old], versions[new]) == untouched


def test_replaced_bars_new_members_and_backdated_macro_values_may_bear_on_any_day(workspace):
    def rate(row):
        return pd.DataFrame(
            {"series": ["DTB3"], "date": CLOSE.index[0], "known": CLOSE.index[row], "value": 1.0}
        )

    old, dataset = store(workspace, CLOSE[:50], macro=rate(0)), DataSet(workspace, "test")
    members = pd.DataFrame({"symbol": ["S000"], "start": CLOSE.index[60]})
    agree = [
        only_adds_after(CLOSE.index[49].date(), old, dataset.stage(**change))
        for change in (
            {"append": {"macro": rate(50)}},
            {"append": {"macro": rate(49)}},
            {"append": {"membership": members}},
            {"overwrite": {"bars": bars(CLOSE * 2)}},
        )
    ]
    assert agree == [True, False, False, False]
