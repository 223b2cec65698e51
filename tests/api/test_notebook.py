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


@pytest.mark.parametrize(
    "shaped",
    [
        lambda series: series,
        lambda series: series.swaplevel().rename_axis([None, None]),
        lambda series: series.rename_axis(["datetime", "instrument"]).rename(0),
        lambda series: series.rename(index=lambda day: f"{day:%F}", level=0).swaplevel(),
    ],
)
def test_a_series_by_date_and_symbol_trades_as_its_frame_does(shaped):
    close = random_closes(12, 6)
    weights = close.pct_change().dropna()
    series = shaped(weights.stack())
    assert paperdesk.backtest(series, close).fills.equals(paperdesk.backtest(weights, close).fills)
    ranked = paperdesk.backtest("scores", close, settings={"file": weights, "top": 1}).fills
    assert ranked.query("quantity > 0")["symbol"].iloc[0] == weights.iloc[0].idxmax()
    assert paperdesk.backtest("scores", close, settings={"file": series, "top": 1}).fills.equals(ranked)
    assert paperdesk.backtest(series.rename("score"), close, settings={"top": 1}).fills.equals(ranked)


def test_a_series_without_symbols_is_refused():
    close = random_closes(5, 2)
    with pytest.raises(paperdesk.InputError, match=r"\(date, symbol\)"):
        paperdesk.backtest(close["S000"], close)


def test_a_strategys_setting_among_the_options_is_pointed_to_settings(workspace):
    close = random_closes(30, 4)
    for call in (paperdesk.backtest, paperdesk.audit, paperdesk.sweep):
        with pytest.raises(paperdesk.InputError, match=r"settings=\{'top': 5\}"):
            call("reversal", close, top=5)
    with pytest.raises(paperdesk.InputError, match="Only a live account"):
        paperdesk.backtest("reversal", close, profile="other")
    assert not workspace.dataset_names()
    with pytest.raises(paperdesk.InputError, match=r"settings=\{'top': 5\}"):
        paperdesk.set_account(paperdesk.create_account("paper", "reversal", close), top=5)


def test_years_and_months_count_whole_as_bounds():
    close = random_closes(300, 2, start="2019-12-02")
    account = paperdesk.backtest("equal-weight", close)
    for start, end in [("2020", "2020"), ("2020-02", "2020-02"), ("2019", "2020-12"), ("2020-03-31", "2020")]:
        assert list(account.between(start, end).equity.index) == list(close.loc[start:end].index)
    assert str(account.between("2020-02", "2020-02").end) == "2020-02-29"
    assert len(paperdesk.backtest("equal-weight", close, start=2020, end=2020).equity) == 253
    for start, end in [("2020-13", None), ("2021", "2020"), ("0000", None)]:
        with pytest.raises(paperdesk.InputError):
            account.between(start, end)


def test_an_account_serves_for_its_name_and_brings_its_workspace(tmp_path, workspace):
    close, home = random_closes(60, 3), tmp_path / "elsewhere"
    account = paperdesk.backtest("equal-weight", close, "first", home=home)
    for name in ("pnl", "fills", "orders", "positions", "models"):
        assert getattr(paperdesk, name)(account).equals(getattr(paperdesk, name)("first", home=home))
    assert len(paperdesk.why(account, "S000", "2015-01-05"))
    february = account.between("2015-02", "2015-02")
    assert len(paperdesk.pnl(february, by="day")) == 19
    assert len(paperdesk.pnl(february, by="day", start="2015-02-26")) == 2
    assert paperdesk.account(february) == february
    assert paperdesk.report(account).path.is_relative_to(home)

    live = paperdesk.create_account("paper", "equal-weight", close, start="2015-03-02", home=home)
    assert len(paperdesk.dry_run("2015-03-02", account=live)) == 3
    paperdesk.run_once("2015-03-06", account=live)
    assert paperdesk.compare(account, live)["account"].tolist() == ["first", "paper"]
    assert paperdesk.verify(live).empty
    assert paperdesk.set_account(live, cost="9bps")["cost"] == "9bps"
    for name in ("status", "halt", "resume", "close_account"):
        assert getattr(paperdesk, name)(live)["account"].tolist() == ["paper"]
    for name in ("factors", "settle_account"):  # found, though neither suits this account
        with pytest.raises(paperdesk.InputError, match=r"French|Alpaca|broker"):
            getattr(paperdesk, name)(live)
    paperdesk.export_account(account, tmp_path / "tables")
    paperdesk.delete_account(paperdesk.rename_account(account, "renamed"))
    assert paperdesk.accounts(home=home)["name"].tolist() == ["paper"]
    assert not workspace.root.exists()
    with pytest.raises(paperdesk.InputError, match="name or an Account"):
        paperdesk.pnl(close)


def test_plot_draws_the_equity_of_the_days_chosen():
    close = random_closes(60, 3)
    account = paperdesk.backtest("equal-weight", close).between("2015-02")
    net, gross, benchmark = account.plot("S001").data
    assert net.y == pytest.approx(account.equity.to_numpy())
    assert gross.y[-1] > net.y[-1]
    assert benchmark.y[-1] / benchmark.y[0] == pytest.approx(
        close["S001"].iloc[-1] / close["S001"]["2015-02-02"]
    )
    with pytest.raises(paperdesk.InputError, match="no trading day"):
        paperdesk.create_account("paper", "equal-weight", close).plot()


class Forgetful(paperdesk.Strategy):
    def decide(self, view, account):
        self.seen = view.date


class Constructed(Forgetful):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.seen = None


@pytest.mark.parametrize("strategy", [Forgetful, Constructed])
def test_storing_state_on_a_strategy_explains_itself(strategy):
    with pytest.raises(
        paperdesk.InputError, match=r"self.seen at .*test_notebook.py:\d+.*restarts every day"
    ):
        paperdesk.backtest(strategy, random_closes(5, 2))


class Counting(paperdesk.Strategy):
    def model_post_init(self, _):
        self._weight = 0.5

    def decide(self, view, account):
        self._count = getattr(self, "_count", 0) + 1
        return {"S000": self._weight * self._count}


def test_a_private_attribute_lasts_one_decision_and_says_so():
    with pytest.warns(UserWarning, match="keeps nothing between decisions") as said:
        account = paperdesk.backtest(Counting, random_closes(5, 2))
    assert not any("_weight" in str(warning.message) for warning in said)
    assert set(account.targets["weight"]) == {0.5}


def test_an_account_is_refused_with_another_home_or_as_a_new_name(tmp_path, workspace):
    account = paperdesk.backtest("equal-weight", close := random_closes(5, 2), "first")
    with pytest.raises(paperdesk.InputError, match="Leave out home="):
        paperdesk.delete_account(account, home=paperdesk.backup(tmp_path / "copy"))
    assert len(paperdesk.fills(account, home=workspace.root))
    with pytest.raises(paperdesk.InputError, match="cannot name an account"):
        paperdesk.rename_account("first", account)
    with pytest.raises(paperdesk.InputError, match="cannot name an account"):
        paperdesk.backtest("equal-weight", close, account)
