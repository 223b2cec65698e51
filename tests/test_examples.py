import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store
from tests.signals.monthly import reverting_closes
from tests.signals.planted import planted_closes

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_plain_strategy_holds_the_calmest(workspace, cli):
    closes = random_closes(130, 6) ** np.array([4, 1, 4, 1, 4, 4]) + 1
    store(workspace, closes)
    words = ["--data", "test", "--name", "calm", "--set", "count=2"]
    assert cli("backtest", f"{EXAMPLES}/own_strategy.py:Calmest", *words).returncode == 0
    assert set(paperdesk.account("calm").fills["symbol"]) == {"S001", "S003"}


@pytest.mark.parametrize(
    ("example", "closes", "settings", "start"),
    [
        ("own_strategy.py:Calmest", random_closes(540, 25), {}, "2016-10-01"),
        ("own_network.py:WeeklyPatterns", planted_closes(540, reversal=0.4), {"years": 1}, "2016-12-15"),
        ("own_estimator.py:RidgeDeciles", reverting_closes(4), {"years": 2}, "2017-06-01"),
    ],
    ids=["strategy", "network", "estimator"],
)
def test_an_example_trades_the_same_in_workers_and_live(example, closes, settings, start, tmp_path):
    homes = [Workspace.at(tmp_path / name) for name in ("replay", "live")]
    for home in homes:
        store(home, closes)
    strategy, options = f"{EXAMPLES}/{example}", {"settings": settings, "start": start}
    replay = paperdesk.backtest(strategy, "test", "a", jobs=2, fill="next-close", home=homes[0], **options)
    live = paperdesk.create_account("a", strategy, "test", fill="next-close", home=homes[1], **options)
    for day in (closes.index[-20], closes.index[-1]):
        assert paperdesk.run_once(day, jobs=1, home=homes[1])["error"].isna().all()
    assert len(replay.fills) > 20
    pd.testing.assert_frame_equal(replay.fills, live.fills, check_exact=True)
    if "years" in settings:
        assert len(replay.models) == 2
        papers_way = paperdesk.backtest(strategy, "test", "b", fill="same-close", home=homes[0], **options)
        assert papers_way.headline()["sharpe"] > 2, "it finds the planted reversal"


def test_the_code_in_the_guide_trades(workspace, tmp_path):
    store(workspace, reverting_closes(4, 20))
    guide = (EXAMPLES.parent / "docs" / "writing-your-own.md").read_text()
    (tmp_path / "guide.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)))
    for name in ("Mine", "FlatDeciles"):
        account = paperdesk.backtest(f"{tmp_path}/guide.py:{name}", "test", name, start="2018-01-01")
        assert len(account.fills) > 20
