from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.engine.incidents import Incident
from paperdesk.research import replays
from tests.markets import random_closes, store
from tests.reports.pages.reading import table as shown_table


def test_each_step_shows_the_planted_cost_and_the_last_is_the_tradable_backtest(workspace, cli, tmp_path):
    close = random_closes(600, 10)
    # Every move half reverses overnight, so only a fill at the same close can earn it.
    days = close.pct_change().fillna(0)
    nights = -0.5 * days.shift().fillna(0)
    close = 50 * ((1 + days) * (1 + nights)).cumprod()
    members = pd.DataFrame(
        {"symbol": close.columns, "start": close.index[0], "end": [close.index[-2]] * 4 + [pd.NaT] * 6}
    )
    store(workspace, close, fields={"open": close / (1 + days)}, membership=members)
    settings = {"lookback": 1, "top": 2}

    table = (
        paperdesk.ladder("reversal", "test", settings=settings, recent=1).tables["ladder"].set_index("step")
    )
    assert table.index.tolist() == [
        "today's members, same close, no costs",
        "dated membership",
        "next open",
        "commissions of 2bps",
        "slippage of 1bps",
        "borrow at 0.30%",
        "the last year alone",
    ]
    assert table["sharpe"].iloc[1] > table["sharpe"].iloc[0] > 5  # more names to choose from
    assert abs(table.loc["next open", "sharpe"]) < 2
    assert (table["sharpe_change"].iloc[2:6] < 0).all()
    assert table["sharpe_change"].iloc[3] / table["sharpe_change"].iloc[4] == pytest.approx(2, rel=0.05)
    tradable = paperdesk.backtest("reversal", "test", settings=settings, slippage="1bps").summary()
    measures = ["annual_return", "volatility", "sharpe", "max_drawdown"]
    np.testing.assert_allclose(table.iloc[5][measures].astype(float), tradable[measures].astype(float))

    done = cli("ladder", "reversal", "--data", "test", "--set", "top=2", "--out", tmp_path / "ladder.html")
    assert "dated membership" in done.stdout
    assert "Growth of 1" in (tmp_path / "ladder.html").read_text()


def test_a_replay_that_a_gate_held_up_is_never_judged_in_silence(workspace, monkeypatch):
    close = random_closes(170, 10)
    close.iloc[30, :5] = np.nan
    store(workspace, close)
    stale = f"{Path(__file__).with_name('leaky.py')}:StaleModel"
    assert "no convergence" in " ".join(paperdesk.ladder(stale, "test", start="2015-05-01").warnings)
    with pytest.raises(paperdesk.PaperdeskError, match=r"Every trial failed.*no convergence"):
        paperdesk.sweep(stale, "test", {"top": [1, 2]}, start="2015-05-01")
    assert "have none" in paperdesk.ladder("reversal", "test").warnings[0]
    assert "have none" in paperdesk.sweep("reversal", "test").notes[0]

    monkeypatch.setattr(replays, "waiting_revision", lambda *_: Incident(100, "revision", "It waits."))
    for tool in (paperdesk.audit, paperdesk.ladder, paperdesk.sweep):
        with pytest.raises(paperdesk.InputError, match="It waits"):
            tool("reversal", "test")


def test_todays_members_are_the_last_listed_where_the_list_ends_early(workspace):
    close = random_closes(60, 10)
    store(workspace, close, membership=pd.DataFrame({"symbol": ["S000"], "end": close.index[-1]}))
    table = paperdesk.ladder("equal-weight", "test", end=close.index[-2]).tables["ladder"]
    assert table["sharpe_change"].iloc[1] == 0


def test_a_short_ladder_is_not_annualised_and_its_page_names_no_folder(workspace, tmp_path):
    store(workspace, random_closes(55, 60))
    file = tmp_path / "my folder" / "mine.py"
    file.parent.mkdir()
    file.write_text(
        "from paperdesk.strategies.registry import strategy_class\n\n\n"
        "class Mine(strategy_class('reversal')):\n    patience: int = 77\n"
    )
    options = {"settings": {"top": 2}, "cost": "7bps", "slippage": "1bps"}
    page = paperdesk.ladder(f"{file}:Mine", "test", out=tmp_path / "ladder.html", **options)
    html = page.path.read_text("utf-8").partition("<footer>")[0]
    earned = paperdesk.backtest(f"{file}:Mine", "test", **options).headline()["total_return"]
    rows = shown_table(html, "ladder")
    assert (rows[-1]["Total return"], "Annual return" in rows[-1]) == (f"{earned:.2%}", False)
    assert [row["Tradable"] for row in rows] == ["no"] * (len(rows) - 1) + ["yes"]
    assert html.count('<tr class="marked">') == 1
    for words in ("mine.py:Mine", "Survivorship bias", "7bps a half turn", "<dt>patience</dt><dd>77</dd>"):
        assert words in html
    assert "my folder" not in html
    assert "annual_return" in page.tables["ladder"]


@pytest.mark.parametrize("command", ["ladder", "capacity", "signal"])
def test_a_page_never_replaces_a_file_of_another_kind(cli, tmp_path, command):
    (notes := tmp_path / "notes.csv").write_text("mine")
    done = cli(command, "reversal", "--data", "none", "--out", notes)  # refused before any work
    assert (done.returncode, notes.read_text()) == (2, "mine")
    assert "ends in .html" in done.stderr
