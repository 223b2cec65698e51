import shutil

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.tables import About
from tests.markets import bars, random_closes, store, trading_days, wide
from tests.reports.pages.accounts import DROP, FORMULA, LINK, SCRIPT, Modelled, closes
from tests.reports.pages.reading import charts


def written(path, *account, **options):
    document = paperdesk.report(*account, path / "report.html", **options)
    return document, (path / "report.html").read_text("utf-8")


def test_the_figures_are_the_ledgers(desk, tmp_path):
    document, html = written(tmp_path, SCRIPT, home=desk)
    account, drawn = paperdesk.account(SCRIPT, home=desk), charts(html)
    figures = account.headline()
    assert drawn["Equity"]["Account"] == pytest.approx(account.equity.to_numpy())
    universe = closes().pct_change().mean(axis=1)[account.equity.index[1] :]
    assert drawn["Equity"]["equal-weight"][-1] == pytest.approx(1e6 * (1 + universe).prod())
    assert drawn["Drawdown"]["drawdown"].min() == pytest.approx(figures["max_drawdown"])
    assert drawn["Costs, cumulative"]["Fees"][-1] == pytest.approx(figures["fees"])
    months = drawn["Return by month"][None].reshape(-1, 13)
    assert months[:, 12] == pytest.approx(account.pnl("year")["return"].to_numpy())
    assert months[0, :12] == pytest.approx(account.pnl("month")["return"][:12].to_numpy())
    tables = document.tables
    totals = [drawn["PnL by sector"][None].sum(), tables["sides"]["pnl"].sum(), tables["years"]["pnl"].sum()]
    assert [*totals, tables["costs"]["amount"].iloc[-1]] == pytest.approx([figures["pnl"]] * 4, abs=0.005)
    deciles = drawn["Return by decile of the forecast"]["Mean return"]
    assert deciles[-1] > 0.002 > -0.002 > deciles[0]  # the planted reversal
    assert drawn["Validation loss"]["2015-12-31"].tolist() == [3, 2.5, 2.6]


def test_the_head_states_fills_costs_and_biases(desk, tmp_path):
    document, html = written(tmp_path, DROP, home=desk)
    head = html[html.index("<h1>") : html.index("<h2>")]
    for words in ("same-close", "Not tradable", "5bps a half turn", "0.30% a year", "Survivorship bias"):
        assert words in head
    assert "models" not in document.tables


def test_names_stay_text_and_folders_stay_private(desk, tmp_path):
    _, html = written(tmp_path, SCRIPT, home=desk)
    for unsafe in (SCRIPT, SCRIPT.upper(), LINK, "tests/reports"):
        assert unsafe not in html
    assert "<h1>&lt;script&gt;alert(1)&lt;/script&gt;</h1>" in html


def test_by_default_a_report_goes_into_the_workspace_whatever_the_name(cli, desk_copy):
    done = cli("report", FORMULA)
    (file,) = (desk_copy.root / "reports").iterdir()
    assert str(file) in done.stderr


@pytest.mark.filterwarnings("error")
def test_a_ruined_account(workspace, tmp_path):
    store(workspace, wide({"A": [10, 10, 10, 50, 50, 50], "B": [10.0] * 6}))
    weights = pd.DataFrame({"A": [-1.0]}, trading_days(1))
    document, html = written(tmp_path, paperdesk.backtest(weights, "test", "ruined"))
    assert "Liquidated" in document.warnings[0]
    assert charts(html)["Equity"]["Account"][-1] < 0


def test_a_range_and_a_benchmark(desk, tmp_path):
    document, html = written(
        tmp_path, SCRIPT, start="2016-06-01", end="2016-06-30", benchmark="s005", home=desk
    )
    prices, drawn = closes()["S005"], charts(html)
    measures = document.tables["measures"].set_index("measure")
    assert measures.loc["total_return", "benchmark"] == pytest.approx(
        prices["2016-06-30"] / prices["2016-05-31"] - 1
    )
    assert len(drawn["Equity"]["S005"]) == len(drawn["Rank correlation"]["rank_correlation"]) == 22


@pytest.mark.parametrize("lost", ["datasets", "models", "forecasts"])
def test_the_ledger_alone_is_enough(desk_copy, tmp_path, lost):
    shutil.rmtree(desk_copy.root / lost)
    drawn = charts(written(tmp_path, SCRIPT)[1])
    assert {"Equity", "Exposure", "PnL by sector", "Training loss"} <= set(drawn)
    assert "Rank correlation" not in drawn


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("days", [0, 1, 3])
def test_an_account_that_has_hardly_begun(workspace, tmp_path, days):
    prices = random_closes(30, 4)
    store(workspace, prices)
    paperdesk.create_account("young", "equal-weight", "test", start=prices.index[10])
    paperdesk.run_once(prices.index[9 + days])
    _, html = written(tmp_path, "young")
    assert ("no trading day yet" in html) == (days == 0)
    assert ">nan" not in html[: html.index("<footer>")]


def test_monthly_bars_with_factors(workspace, tmp_path):
    dates = pd.date_range("2000-01-31", periods=120, freq="ME", name="date")
    market = np.random.default_rng(0).normal(0.005, 0.04, 120)
    factors = [
        pd.DataFrame({"series": name, "date": dates, "known": dates, "value": values})
        for name, values in {"mkt_rf": market, "rf": 0.0}.items()
    ]
    prices = pd.DataFrame({"FUND": np.cumprod(1 + 1.5 * market)}, dates)
    dataset = DataSet(workspace, "monthly")
    tables = {"bars": bars(prices), "macro": pd.concat(factors)}
    dataset.publish(dataset.stage(append=tables, about=About(frequency="monthly")))
    document, html = written(
        tmp_path, paperdesk.backtest("buy-and-hold", "monthly", "fund", fill="same-close")
    )
    estimates = document.tables["loadings"].set_index("measure")["estimate"]
    assert estimates[["beta", "Market"]].tolist() == pytest.approx([1.5, 1.5], abs=0.05)
    assert "Sharpe ratio over three years, rolling" in charts(html)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nwe"], "Did you mean 'new'"),
        ([DROP, "--out", "ledger.sqlite"], "ends in .html"),
        ([DROP, "--benchmark", "NOPE"], "no prices for 'NOPE'"),
        ([DROP, "--start", "2030-01-01"], "No trading day"),
    ],
)
def test_bad_input_writes_nothing(cli, desk, tmp_path, monkeypatch, words, message):
    monkeypatch.setenv("PAPERDESK_HOME", str(desk.root))
    monkeypatch.chdir(tmp_path)
    done = cli("report", *words)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


def test_a_calendar_year_of_250_days_is_a_year_here_as_in_pnl(workspace, cli, tmp_path):
    store(workspace, random_closes(300, 3, start="2022-12-01"))
    account = paperdesk.backtest("equal-weight", "test", "year", start="2023", end="2023")
    assert len(account.between(None, "2023-12-14").equity) < 252
    for end, annual in (("2023-12-14", True), ("2023-06-30", False)):
        document, _ = written(tmp_path, "year", end=end)
        assert (document.tiles[1].label == "Annual return") == annual
        assert ("annual_return" in set(document.tables["measures"]["measure"])) == annual
        assert ("annual_return" in cli("pnl", "year", "--end", end).stdout) == annual


def test_before_costs_figures_of_opposite_signs_are_explained(workspace, tmp_path):
    # It loses 10%, and fees shrink it further before it gains 12%.
    store(workspace, wide({"A": [100, 100, 90, 90, 90, 100.7]}))
    weights = pd.DataFrame({"A": [0.9, 0, 0.9]}, trading_days(6)[[1, 2, 4]])
    account = paperdesk.backtest(weights, "test", "dear", fill="same-close", cost="500bps")
    document, html = written(tmp_path, account)
    lines, gross = document.tables["costs"].set_index("line")["amount"], account.performance.gross_returns
    assert lines["Gross PnL"] < 0 < (1 + gross).prod() - 1
    assert f"The total return before costs, {(1 + gross).prod() - 1:.2%}, compounds" in html
    assert lines["Less fees"] == pytest.approx(document.tables["years"]["fees"].sum())
    assert lines["Gross PnL"] - lines["Less fees"] == pytest.approx(lines["Net PnL"])


def test_a_negative_break_even_cost_is_stated(workspace, tmp_path):
    store(workspace, wide({"A": [100, 100, 95, 90.0]}))
    account = paperdesk.backtest("buy-and-hold", "test", "loser")
    assert (
        f"break-even cost is {account.summary()['break_even_bps']:.1f} bps" in written(tmp_path, account)[1]
    )
    assert account.summary()["break_even_bps"] < 0


@pytest.mark.parametrize("last", [5, 20])  # before the account, and on its first day
def test_a_benchmark_without_shared_days_is_refused(workspace, tmp_path, last):
    prices = random_closes(40, 9)
    prices.iloc[last + 1 :, 0] = np.nan
    store(workspace, prices)
    account = paperdesk.backtest("equal-weight", "test", start=prices.index[20])
    for ask in (paperdesk.report, paperdesk.pnl):
        with pytest.raises(paperdesk.InputError, match="S000 has no return from"):
            ask(account, benchmark="S000")


def test_a_blend_shows_its_sleeves_their_skill_and_its_stops(workspace, tmp_path):
    prices = closes().iloc[:330]
    store(workspace, prices, fields={"open": prices, "high": prices * 1.001, "low": prices * 0.999})
    sleeves = [{"name": "by-model", "strategy": Modelled}, {"name": "core", "strategy": "equal-weight"}]
    account = paperdesk.backtest("blend", "test", settings={"sleeve": sleeves}, start="2016", stop_loss=0.03)
    document, html = written(tmp_path, account)
    drawn, earned = charts(html), account.pnl("strategy").set_index("strategy")
    assert drawn["PnL by sleeve, cumulative"]["core"][-1] == pytest.approx(earned.loc["core", "pnl"])
    deciles = drawn["Return by decile of the forecast, sleeve by-model"]["Mean return"]
    assert deciles[-1] > 0 > deciles[0]  # the planted reversal
    assert earned.loc["(netting)", "slippage"] == 0
    stopped = account.orders.query("kind == 'stop_loss'")
    fills = account.fills[account.fills["order_id"].isin(stopped["id"])]
    assert document.tables["stops"].to_numpy().tolist() == [
        ["Stop loss", len(stopped), fills["order_id"].nunique(), pytest.approx(fills["value"].abs().sum())]
    ]
    assert document.facts["Stops"] == "stop loss 3%"


def test_risk_and_model_health_are_those_of_risk_and_status(desk, tmp_path):
    document, html = written(tmp_path, FORMULA, home=desk)
    book = document.tables["risk"].set_index("measure")["value"]
    assert book["predicted_volatility"] == paperdesk.risk(FORMULA, home=desk).summary["predicted_volatility"]
    drawn = charts(html)
    assert drawn["Risk by factor"][None].sum() == pytest.approx(1)
    health = drawn["Model health: the mean rank correlation of recent forecasts"]["Live"]
    assert health[-1] == paperdesk.status(home=desk).set_index("account").loc[FORMULA, "rank_ic"]
