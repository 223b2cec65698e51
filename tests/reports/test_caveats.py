import json

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.engine.incidents import KINDS, Incident, Kind
from paperdesk.market.market import Market
from paperdesk.reports.caveats import RunIncidents, across_runs, summarise_incidents
from tests.markets import random_closes, store
from tests.replays import trade


def test_survivorship_counts_only_the_years_asked_for_and_needs_no_prices(workspace, monkeypatch):
    closes = random_closes(1000, 4)  # 2015 to 2018
    closes.loc[:"2015-12-31", ["S000", "S001"]] = closes.loc[:"2016-12-31", "S001"] = np.nan
    members = pd.DataFrame({"symbol": closes.columns, "start": pd.Timestamp("2015-01-01")})
    store(workspace, closes, membership=members)
    account = paperdesk.backtest("equal-weight", "test")
    monkeypatch.setattr(Market, "__init__", None)
    assert "50% of 2015's members" in paperdesk.pnl(account)["warning"]
    assert "worst of 2 such years" in account.between("2015-06", "2016-06").warnings[0]
    assert "75% of 2016's members" in account.between("2016-06", "2018-06").warnings[0]
    assert account.between("2017").warnings == []
    assert account.incidents.empty


def test_an_incident_reaches_every_result_within_its_range(workspace, cli, tmp_path):
    closes = random_closes(30, 2)
    store(workspace, closes)
    name = trade(workspace, closes, {3: {"S000": 0.9}, 9: {"S001": 0.9}}, max_position=0.5).name
    said = "The targets were cut to --max-position 0.5. The same on 1 more day."
    assert paperdesk.account(name).warnings == [said]
    assert json.loads(cli("pnl", name, "--format", "json").stdout)["warning"] == said
    assert said in cli("pnl", name).stdout
    assert said in cli("pnl", name, "--by", "day").stderr
    assert not cli("pnl", name, "--by", "day", "--start", str(closes.index[10].date())).stderr
    assert paperdesk.pnl(name, start=closes.index[10])["warning"] is None
    assert paperdesk.report(name, tmp_path / "page.html").warnings == [said]
    options = {"max_position": 0.1, "decide_now": True}
    for warnings in (
        paperdesk.ladder("equal-weight", "test", **options).warnings,
        paperdesk.sweep("equal-weight", "test", {"cost": ["1bps", "2bps"]}, **options).notes,
        paperdesk.audit("equal-weight", "test", cuts=1, **options).warnings,
    ):
        assert "cut to --max-position 0.1" in " ".join(warnings)


def test_a_kind_is_one_row_and_is_quiet_about_small_amounts(monkeypatch):
    monkeypatch.setitem(
        KINDS, "odd", Kind("{amount} on {days} from {first}: {symbols}. {message}", least=0.01)
    )
    first = Incident(0, "odd", "A.", symbols=("A",), amount=5)
    second = Incident(1, "odd", "B.", symbols=("B",), amount=10)
    dated = [
        ("2020-01-02", first),
        ("2020-01-03", second.joined(Incident(1, "odd", "C.", False, ("C",), 20))),
    ]
    assert summarise_incidents(dated, 1000) == {"odd": "35 on 2 days from 2020-01-02: C, B, A. C. B."}
    assert summarise_incidents(dated, 10_000) == {}


@pytest.mark.parametrize("end", ["2017-01-31", None])
def test_survivorship_names_the_worst_share_even_in_a_short_last_year(workspace, end):
    closes = random_closes(545, 25)  # 2015 to February 2017
    closes.loc[:"2015-12-31", "S000"] = np.nan
    unpriced = pd.DataFrame({"symbol": [f"GONE{n}" for n in range(5)], "start": pd.Timestamp("2017-01-01")})
    members = pd.DataFrame({"symbol": closes.columns, "start": pd.Timestamp("2015-01-01")})
    store(workspace, closes, membership=pd.concat([members, unpriced], ignore_index=True))
    options = {"end": end, "start": "2015-06"}
    for warnings in (
        paperdesk.backtest("equal-weight", "test", **options).warnings,
        paperdesk.ladder("equal-weight", "test", **options).warnings,
        paperdesk.capacity("equal-weight", "test", capital=[1e6], impact=0, **options).warnings,
        paperdesk.sweep("reversal", "test", {"top": [2]}, jobs=1, **options).notes,
    ):
        (said,) = [text for text in warnings if "Survivorship" in text]
        assert "83% of 2017's members" in said
        assert "worst of 2" in said


def test_of_several_runs_the_hardest_hit_is_quoted():
    def run(*shares):
        years = [Incident(0, "survivorship", f"{share:.0%} priced.", amount=1 - share) for share in shares]
        return RunIncidents([(f"{2001 + n}-01-02", one) for n, one in enumerate(years)], 1000)

    assert across_runs({"short": run(0.9), "long": run(0.65, 0.9), "last": run(0.97, 0.98, 0.99)}) == [
        "Survivorship bias: 65% priced. That is the worst of 2 such years. "
        "These figures are for 'long', the hardest hit of 3 runs."
    ]
    assert across_runs({"a": run(0.9), "b": run()._replace(liquidated=True)}) == [
        "Survivorship bias: 90% priced.",
        "The account was liquidated. This applies to 'b'.",
    ]
