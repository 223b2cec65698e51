import shutil

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.tables import About
from tests.markets import bars, random_closes, store, trading_days, wide
from tests.reports.pages.accounts import DROP, FORMULA, LINK, SCRIPT, closes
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
