import numpy as np
import pytest

import paperdesk
from tests.markets import store, wide
from tests.replays import FREE, events


def fixed(weights, **settings):
    settings |= {"weights": weights}
    return paperdesk.backtest("fixed", "test", settings=settings, fill="same-close", **FREE)


def test_sixty_forty_is_restored_each_month(workspace, cli):
    close = wide({"A": 100 * 1.002 ** np.arange(70), "B": [50] * 70})
    store(workspace, close)
    account = fixed("a:60%, B=0.4")
    assert account.decisions["date"].astype(str).tolist() == ["2015-01-30", "2015-02-27", "2015-03-31"]
    growth = close["A"][["2015-01-30", "2015-02-27", "2015-03-31"]].pct_change().dropna()
    assert account.equity["2015-03-31"] == pytest.approx(1e6 * (1 + 0.6 * growth).prod())
    cli("backtest", "fixed", "--data", "test", "--set", "weights=A:0.6,B:0.4", "--name", "typed")
    assert paperdesk.verify("typed").empty


def test_nothing_trades_inside_the_band(workspace):
    store(workspace, wide({"A": 100 * 1.01 ** np.arange(50), "B": [50] * 50}))
    account = fixed({"A": 0.6, "B": 0.4}, schedule="daily", band=0.05)
    # 60% passes 65% once A has gained 23.8%, which takes 22 days.
    assert account.equity.index.get_indexer(account.decisions["date"]).tolist() == [0, 22, 44]


def test_a_rename_keeps_the_holding(workspace):
    close = wide({"A": [10] * 5 + [np.nan] * 5, "B": [50] * 10, "NEW": [np.nan] * 5 + [10] * 5})
    store(workspace, close, events=events(close, (5, "A", "rename", {"other": "NEW"})))
    assert len(fixed("A:0.6,B:0.4", schedule="daily").fills) == 2


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("AAPPL:0.6,B:0.4", "AAPPL.*AAPL"),
        ("AAPL:60,B:40", "fractions"),
        ("AAPL,B", "with its weight"),
        ("AAPL:0.5,aapl:0.5", "once"),
        ("AAPL:nan", "finite"),
    ],
)
def test_mistyped_weights_are_refused(workspace, weights, message):
    store(workspace, wide({"AAPL": [10] * 30, "B": [50] * 30}))
    with pytest.raises(paperdesk.InputError, match=message):
        fixed(weights)
