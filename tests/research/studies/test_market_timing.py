from datetime import date

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.dataset import DataSet
from paperdesk.data.importer import import_data
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.research.studies import timing_measures as measures
from paperdesk.research.studies.framework import Run, study
from paperdesk.research.studies.market_timing import paper_data
from paperdesk.signals.timing.model import TimingModel
from tests.signals.timing.economy import MONTHLY, economy, released


def publish(workspace, tables, name="economy"):
    dataset = DataSet(workspace, name)
    return dataset.publish(dataset.stage(append=tables, about=MONTHLY))


def months_of(returns):
    index = pd.period_range("2000-01", periods=len(returns), freq="M")
    return pd.DataFrame({"return": returns, "excess": returns, "turnover": 0.1}, index)


def test_clark_west_on_a_worked_vector():
    forecasts = pd.DataFrame({"actual": [1, -2, 3, 0, 2], "mean": 0.0, "forecast": [0.5, -1, 1, 0.5, 1]})
    assert measures.clark_west(*(forecasts[name] for name in forecasts)) == pytest.approx(
        (3, 2.738613, 0.003085), abs=1e-6
    )
    assert measures.accuracy(forecasts)["r2"] == pytest.approx(0.638889, abs=1e-6)


def test_the_certainty_equivalent_of_lognormal_returns_and_its_test():
    logs = np.random.default_rng(0).normal(size=20_000)
    logs = 0.008 + 0.03 * (logs - logs.mean()) / logs.std()
    risky, bills = months_of(np.expm1(logs)), months_of(np.full(len(logs), 0.002))
    found = measures.performance(risky, bills, TimingModel())
    assert found["cer"] == pytest.approx(np.expm1(12 * (0.008 - 1.5 * 0.03**2)), abs=0.001)
    assert found["cer_p"] < 0.001
    reverse = measures.performance(bills, risky, TimingModel())
    assert (reverse["cer"], reverse["cer_p"]) == pytest.approx((1.002**12 - 1, 1))


def test_utility_is_labelled_by_its_first_month_and_losses_are_in_logs():
    months = months_of([-0.5, 1.0, 0.25, -0.2, -0.25])
    assert measures.utilities(months["return"], 2, 2).tolist()[:4] == pytest.approx([-1, -0.4, -1, -1 / 0.6])
    assert measures.risks(months) == pytest.approx(
        {"drawdown": np.log(2), "worst_month": np.log(2), "turnover": 0.1}
    )


def test_serial_dependence_agrees_with_statsmodels():
    from statsmodels.stats.dist_dependence_measures import distance_correlation
    from statsmodels.tsa.stattools import acf

    walk = np.random.default_rng(0).normal(size=80).cumsum()
    distances = np.array([distance_correlation(walk[lag:], walk[:-lag]) for lag in range(1, 25)])
    bartlett = distances @ np.arange(24, 0, -1) / 300
    assert list(measures.serial_dependence(walk).values()) == pytest.approx(
        [acf(walk, nlags=24)[1:].mean(), distances.mean(), bartlett]
    )


def test_the_papers_data_drops_lags_but_never_shows_recessions(workspace):
    tables = economy()
    recessions = released(pd.DataFrame({"usrec": 1.0}, tables["bars"]["date"]))
    source = publish(workspace, tables | {"macro": pd.concat([tables["macro"], recessions])})
    name = paper_data(workspace, source, dividends=False)
    market = Market(DataSet(workspace, name).version())
    view = MarketView(market, 30)
    assert view.macro("e12").index[-1].date() == view.date
    assert view.array("returns")[-1, 0] == pytest.approx(view.macro("crsp_spvwx").iloc[-1])
    assert "usrec" not in view.macro_names
    assert DataSet(workspace, paper_data(workspace, source, dividends=False)).latest_number() == 1

    publish(workspace, tables, "economy.lookahead-total")
    with pytest.raises(InputError, match="one of your data sets"):
        paper_data(workspace, source, dividends=True)


@pytest.mark.parametrize(("dividends", "lowest", "highest"), [(False, 0.04, 0.06), (True, 0.10, 0.13)])
def test_the_historical_means_figures_on_the_published_file(shared, workspace, dividends, lowest, highest):
    file = shared / "macro" / "PredictorData2022_Monthly.csv"
    import_data(file, name="index")
    options = {
        "data": paper_data(workspace, DataSet(workspace, "index").version(), dividends),
        "start": date(1955, 1, 1),
        "end": date(2018, 12, 31),
        "fill": "same-close",
        "cost": "0bps",
    }
    case = measures.Case(Run("check", "index", workspace, jobs=1), "quarterly", ["eh"], {"month": 1}, options)
    assert len(case.months["eh"]) == 767
    table = pd.read_csv(file, index_col="yyyymm").loc[194501:201812]
    premium = np.log1p(table["CRSP_SPvw" if dividends else "CRSP_SPvwx"]) - np.log1p(table["Rfree"])
    errors = (premium - premium.expanding().mean().shift()).loc[195502:].iloc[::3]
    mspe = case.accuracy.loc["mspe", "eh"]
    assert mspe == pytest.approx(1e4 * (errors**2).mean(), abs=0.03)
    assert 16.8 <= mspe <= 17.0 or not dividends  # on prices alone it is 17.1
    assert lowest <= case.performance().loc["sharpe", "eh"] <= highest


def test_the_study_finds_a_planted_signal_and_writes_every_table(workspace, tmp_path):
    tables = economy(signal=0.08)
    returns = tables["bars"].set_index("date")["close"].pct_change()
    series = released(
        pd.DataFrame({"crsp_spvw": returns, "crsp_spvwx": returns - 0.003, "usrec": 1.0 * (returns < 0)})
    )
    macro = pd.concat([tables["macro"].query("not series.str.startswith('crsp')"), series])
    publish(workspace, tables | {"macro": macro})
    settings = {"learners": "ols4,nn3", "predictors": "all", "epochs": 2}
    found = study(
        "market-timing", "economy", quick=True, start="2002-01-01", settings=settings, jobs=1, out=tmp_path
    )
    assert {file.stem for file in tmp_path.glob("*.csv")} >= {
        *("headline", "accuracy", "performance", "moments", "decades", "risks", "costs", "bounds"),
        *("windows", "timing", "drivers", "importance", "dependence"),
    }
    headline = found.tables["headline"].set_index(["measure", "source"])
    assert headline.loc[("r2", "paper"), "nn3"] == pytest.approx(0.056)
    assert headline.loc[("r2", "ours_as_paper"), "ols4"] > 0.3
    assert (
        headline.loc[("sharpe", "ours_with_dividends"), "eh"]
        != headline.loc[("sharpe", "ours_as_paper"), "eh"]
    )
    costs = found.tables["costs"].set_index(["measure", "source", "case"])["ols4"]["cer"]["ours"]
    assert (
        headline.loc[("cer", "ours_as_paper"), "ols4"] > costs["quarterly 10bps"] > costs["quarterly 50bps"]
    )
    sharpe, lost = (found.tables["importance"][name] for name in ("nn3_sharpe", "nn3_lost"))
    assert len(lost) == 14
    assert (lost > 0).equals(sharpe < sharpe[0])  # also where the Sharpe ratio with all of them is negative


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("bare", {}, "lacks the Welch-Goyal series"),
        ("economy", {"settings": {"learners": "lsmt"}}, "Did you mean 'lstm'"),
        ("economy", {"settings": {"bounds": "long-only"}}, "chooses 'bounds' itself"),
        ("economy", {"end": "1999-12-31"}, "ten years of prices"),
    ],
)
def test_the_study_refuses_before_it_trains(workspace, data, options, message):
    publish(workspace, economy())
    publish(workspace, {"bars": economy()["bars"]}, "bare")
    with pytest.raises(InputError, match=message):
        study("market-timing", data, **options)
    assert not workspace.models.exists()
