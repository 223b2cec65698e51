import json

import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import store, wide
from tests.replays import FREE

DAYS, START = 200, "2015-04-15"
SETTINGS = {"lookback": 1, "top": 1}


@pytest.fixture
def seesaw(workspace):
    """Two stocks that reverse by 0.01% every day, each on a volume of $100 million."""
    moves = 0.0001 * (-1) ** np.arange(DAYS)
    close = wide({"A": 100 * np.cumprod(1 + moves), "B": 100 * np.cumprod(1 - moves)})
    store(workspace, close, fields={"volume": 1e8 / close})
    return {"settings": SETTINGS, "start": START, "fill": "same-close", "max_volume": None, **FREE}


def test_half_the_return_is_gone_where_the_law_says(workspace, seesaw):
    page = paperdesk.capacity("reversal", "test", **seesaw)
    assert paperdesk.accounts().empty
    table, leg = page.tables["capacity"].set_index("capital"), 0.5
    # A leg of x earns 0.0001 x a day, and its flip costs 0.0001 * (2x) ** 1.5 / sqrt(1e8).
    assert page.tables["half_return"]["half_return_capital"][0] == pytest.approx(1e8 / 32 / leg, rel=0.05)
    assert table["annual_return"].is_monotonic_decreasing
    alone = paperdesk.backtest("reversal", "test", cash=1e7, impact=1, **seesaw).headline()
    assert table.loc[1e7, "sharpe"] == pytest.approx(alone["sharpe"])
    assert table.loc[1e7, "annual_return"] == pytest.approx(alone["annual_return"])


def test_a_dip_that_larger_sizes_recover_from_is_not_the_capacity(seesaw):
    class Patchy(paperdesk.Ranking):
        def scores(self, view, account):
            is_wrong = 5e4 < account.equity < 5e5
            return -view.array("returns", 1)[0] * (-1 if is_wrong else 1)

    page = paperdesk.capacity(Patchy, "test", capital=[1e5, 1e6, 1e7], **seesaw | {"settings": {"top": 1}})
    assert page.tables["capacity"]["return_kept"][1] < 0
    assert 1e6 < page.tables["half_return"]["half_return_capital"][0] < 1e7
    assert "luck" not in page.conclusion


def test_a_strategy_that_earns_nothing_has_no_capacity(seesaw):
    page = paperdesk.capacity("reversal", "test", capital=[1e6], **seesaw | {"cost": "5bps"})
    assert "no capacity" in page.conclusion
    assert pd.isna(page.tables["half_return"]["half_return_capital"][0])


def test_the_command_writes_its_table_and_chart(seesaw, cli, tmp_path):
    words = "capacity", "reversal", "--data", "test", "--set", "top=1", "--out", tmp_path / "page.html"
    tables = json.loads(cli(*words, "--capital", "1e7,1e5", "--format", "json").stdout)
    assert [row["capital"] for row in tables["capacity"]] == [0, 1e5, 1e7]
    assert "Starting capital" in (tmp_path / "page.html").read_text()
    assert cli(*words, "--capital", "lots").returncode == 2


def test_the_ladder_ends_with_impact(seesaw):
    options = seesaw | {"fill": "next-close", "cash": 1e7}
    last = paperdesk.ladder("reversal", "test", **options).tables["ladder"].iloc[-1]
    assert last["step"] == "impact of 1 on 10,000,000"
    alone = paperdesk.backtest("reversal", "test", slippage="1bps", impact=1, **options).headline()
    assert last["annual_return"] == pytest.approx(alone["annual_return"])
    assert last["return_change"] < 0
