import pandas as pd
import pytest

import paperdesk
from tests.markets import bars, random_closes, wide


def test_long_and_wide_frames_trade_alike_and_are_stored_once():
    close = random_closes(60, 3)
    accounts = [paperdesk.backtest("equal-weight", prices) for prices in (close, close.copy(), bars(close))]
    assert [account.name for account in accounts] == ["backtest-1", "backtest-2", "backtest-3"]
    assert accounts[0].equity.equals(accounts[2].equity)
    assert len(paperdesk.list_data()) == 2
    changed = close * [1, 1, 2]
    assert paperdesk.backtest("equal-weight", changed).record.data != accounts[0].record.data
    with pytest.raises(paperdesk.InputError, match="already"):
        paperdesk.backtest("equal-weight", close, "backtest-1")


def test_a_frame_of_weights_may_say_keep():
    close = wide({"A": [10, 20, 30], "B": [10, 10, 10]})
    weights = pd.DataFrame({"A": [0.5, paperdesk.KEEP, "keep"], "B": [0.1, 0.0, None]}, close.index)
    account = paperdesk.backtest(weights, close, cash=1000, cost="0", fill="same-close")
    assert account.fills[["symbol", "quantity"]].to_numpy().tolist() == [["A", 50], ["B", 10], ["B", -10]]


def test_text_among_a_frames_weights_is_read_as_in_a_file():
    close = wide({"A": [10, 20, 30]})
    weights = pd.DataFrame({"A": [0.5, "Keep", "0%"]}, close.index)
    account = paperdesk.backtest(weights, close, cash=1000, cost="0", fill="same-close")
    assert account.fills["quantity"].tolist() == [50, -50]
    with pytest.raises(paperdesk.InputError, match="oops"):
        paperdesk.backtest(weights.replace("Keep", "oops"), close)


def test_quantstats_takes_the_returns_as_they_are():
    from quantstats import stats

    account = paperdesk.backtest("equal-weight", random_closes(300, 3))
    theirs = [measure(account.returns) for measure in (stats.comp, stats.sharpe, stats.max_drawdown)]
    assert theirs == pytest.approx(account.summary()[["total_return", "sharpe", "max_drawdown"]].tolist())


def test_a_notebook_shows_the_summary_and_keeps_names_as_text():
    account = paperdesk.backtest("equal-weight", random_closes(30, 2), "<script>", fill="same-close")
    html = account._repr_html_()
    assert f"{account.equity.iloc[-1]:,.2f}" in html
    assert "Not tradable" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
