from datetime import date

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.tables import About
from paperdesk.signals.timing.model import TimingModel
from paperdesk.store.ledger import Ledger
from tests.markets import bars, random_closes
from tests.signals.timing.economy import MONTHLY, economy, released


def publish(workspace, tables, name="economy", about=MONTHLY):
    dataset = DataSet(workspace, name)
    dataset.publish(dataset.stage(append=tables, about=about))


def ledger_rows(workspace, name, select):
    with Ledger.open(workspace) as ledger:
        where = "WHERE account_id = (SELECT id FROM accounts WHERE name = ?) ORDER BY date"
        return pd.read_sql(f"{select} {where}", ledger.connection, params=[name]).set_index("date")


def weights(workspace, name, data="economy", start="2001-12-01", fill=None, **settings):
    settings = {"learner": "ols4"} | settings
    paperdesk.backtest("market-timing", data, name, settings=settings, start=start, fill=fill, jobs=1)
    return ledger_rows(workspace, name, "SELECT date, weight FROM targets")["weight"]


@pytest.mark.parametrize(("rebalance", "held"), [("monthly", 1), ("quarterly", 3), ("yearly", 12)])
def test_the_weight_is_chosen_at_each_rebalance_and_restored_monthly(workspace, rebalance, held):
    publish(workspace, economy(signal=0.01))
    chosen = weights(workspace, "timing", fill="same-close", rebalance=rebalance, risk_aversion=20)
    fits = ledger_rows(workspace, "timing", "SELECT date, model_hash FROM decisions")["model_hash"]
    assert pd.factorize(fits)[0].tolist() == [month // held for month in range(25)]
    assert (chosen.groupby(fits).nunique() == 1).all()
    assert chosen.nunique() > 2
    exposure = ledger_rows(workspace, "timing", "SELECT date, (equity - cash) / equity AS gross FROM days")
    assert exposure["gross"][chosen.index].tolist() == pytest.approx(chosen.tolist(), abs=0.003)


def test_bounds_rules_and_fills_reuse_every_fit_and_simulation(workspace, monkeypatch):
    publish(workspace, economy(signal=0.02))
    levered = weights(workspace, "levered")
    monkeypatch.delattr(TimingModel, "fit")
    monkeypatch.delattr(TimingModel, "outlook")
    unlevered = weights(workspace, "unlevered", bounds="no-borrowing", fill="same-close")
    long_only = weights(workspace, "long", bounds="long-only", rule="timing")
    assert [(weights.min(), weights.max()) for weights in (levered, unlevered, long_only)] == [
        (-1, 2),
        (-1, 1),
        (0, 1),
    ]


def test_the_timing_rule_is_the_forecast_scaled_by_past_variance(workspace):
    tables = economy()
    publish(workspace, tables)
    raw, scaled = (
        weights(workspace, rule, learner="eh", rule=rule)[::3] for rule in ("raw-timing", "timing")
    )
    rate = tables["macro"].query("series == 'tbl'").set_index("date")["value"].shift()
    excess = np.log(tables["bars"].set_index("date")["close"]).diff() - np.log1p(rate / 12)
    past = excess.expanding().agg(["mean", "var"]).shift().loc[pd.DatetimeIndex(raw.index)]
    assert raw.tolist() == pytest.approx(past["mean"].tolist())
    assert scaled.tolist() == pytest.approx((past["mean"] / (4 * past["var"])).tolist())


def test_a_live_account_on_freds_series_trades_as_its_backtest(workspace):
    close = random_closes(1700, 2).set_axis(["QQQ", "SPY"], axis=1)
    paid = np.where(np.arange(1700) % 63 == 5, 1.004, 1).cumprod()
    months = pd.date_range("2014-01-31", "2021-12-31", freq="ME")
    noise = np.exp(0.1 * np.random.default_rng(0).normal(size=(len(months), 5)))
    fred = pd.DataFrame(
        noise * [0.01, 0.03, 0.05, 0.04, 250], months, ["tb3ms", "gs10", "baa", "aaa", "cpiaucns"]
    )
    prices = bars(close, adj_close=close.mul(paid, axis=0), volume=close * 0 + 1e6)
    publish(workspace, {"bars": prices, "macro": released(fred)}, "fund", About())
    settings = {"learner": "lstm", "predictors": "live", "candidates": 3, "ensemble": 2, "epochs": 5}
    tested = weights(workspace, "tested", "fund", "2021-05-20", **settings)
    paperdesk.create_account("live", "market-timing", "fund", settings=settings, start="2021-05-20")
    for day in ("2021-05-28", "2021-06-30", "2021-07-01", "2021-09-30"):
        paperdesk.run_once(day)
    live = ledger_rows(workspace, "live", "SELECT date, security, weight FROM targets")
    assert live["weight"].to_dict() == tested.to_dict()
    assert set(live["security"]) == {"SPY"}
    assert len(live) == 5
    with Ledger.open(workspace) as ledger:
        assert ledger.value("SELECT json_extract(details, '$.left_out') FROM models") == "[]"


def test_without_a_start_it_begins_once_five_years_are_known(workspace):
    publish(workspace, economy(years=6))
    assert weights(workspace, "timing", start=None, learner="eh").index[0] == str(date(1995, 3, 31))


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"schedule": "yearly"}, "economy", "`rebalance` sets how often"),
        ({"without": "dy,cps"}, "economy", "Did you mean 'csp'"),
        ({"learner": "ols1", "without": "dy"}, "economy", "leaves ols1 no predictor"),
        ({"symbol": "VOO"}, "economy", "no prices for VOO"),
        ({}, "bare", "no macro predictors"),
        ({"start": "1992-01-01"}, "economy", "at least 60 months.*Start on or after 1995-03-31"),
    ],
)
def test_what_cannot_work_is_refused(workspace, settings, data, message):
    publish(workspace, economy())
    publish(workspace, {"bars": economy()["bars"]}, "bare")
    with pytest.raises(InputError, match=message):
        weights(workspace, "timing", data, **settings)
