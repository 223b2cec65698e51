from datetime import date

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.macro_series import WELCH_GOYAL
from paperdesk.errors import InputError
from paperdesk.signals.timing.model import NETWORKS, OUTPUTS, TimingModel
from paperdesk.signals.timing.predictors import SERIES
from tests.signals.timing.economy import economy, view_of

DAY = date(2002, 6, 30)
SMALL = {"candidates": 4, "ensemble": 2, "epochs": 10}


def fitted_for(model, view):
    return model.fit(model.training_rows(view.until(model.cutoff(view.date))), 0, "cpu")


def outputs(model, tables, day=DAY):
    view = view_of(tables, day)
    return dict(zip(OUTPUTS, model.forecaster(fitted_for(model, view))(view)[0], strict=True))


@pytest.mark.parametrize(
    ("rebalance", "month", "decision", "cutoff"),
    [
        ("quarterly", 12, "2024-03-28", "2024-02-29"),
        ("quarterly", 12, "2024-05-31", "2024-02-29"),
        ("quarterly", 12, "2024-06-03", "2024-02-29"),  # May's decision, made late
        ("quarterly", 12, "2024-06-28", "2024-05-31"),
        ("quarterly", 1, "1955-01-31", "1954-12-31"),
        ("yearly", 12, "2024-11-29", "2023-11-30"),
        ("yearly", 12, "2025-01-02", "2024-11-30"),
        ("monthly", 12, "2024-01-31", "2023-12-31"),
    ],
)
def test_labels_end_the_month_before_a_rebalance(rebalance, month, decision, cutoff):
    model = TimingModel(rebalance=rebalance, month=month)
    assert str(model.cutoff(date.fromisoformat(decision))) == cutoff


@pytest.mark.parametrize(
    ("learner", "months", "predictors"),
    [
        ("eh", 149, 0),
        ("ols1", 146, 1),
        ("ols2", 120, 1),
        ("ols3", 143, 12),
        ("ols4", 120, 12),
        ("nn1", 120, 12),
    ],
)
def test_each_models_window(learner, months, predictors):
    rows = TimingModel(learner).training_rows(view_of(economy(), date(2002, 5, 31)))
    assert rows.arrays["predictors"].shape == (months + 1, predictors)
    assert rows.end == date(2002, 5, 31)


def test_the_regression_forecasts_as_statsmodels_does():
    from statsmodels.api import OLS, add_constant

    tables, model = economy(signal=0.02), TimingModel("ols4")
    window = model.training_rows(view_of(tables, model.cutoff(DAY))).arrays
    today = model.training_rows(view_of(tables, DAY)).arrays["predictors"][-1]
    regression = OLS(window["returns"], add_constant(window["predictors"][:-1])).fit()
    assert outputs(model, tables)["forecast"] == pytest.approx(regression.predict([1, *today]).item())


@pytest.mark.parametrize("learner", NETWORKS)
def test_networks_find_a_planted_signal(learner):
    tables = economy(years=24, signal=0.05)
    model = TimingModel(learner, "monthly", years=20, candidates=8, ensemble=2, epochs=60)
    view = view_of(tables)
    fitted = fitted_for(model, view.until(date(2010, 12, 31)))
    days = pd.date_range("2011-01-31", periods=24, freq="ME")
    forecasts = [model.outlook(fitted, model.recent(fitted, view.until(day.date())))[0] for day in days]
    planted = view.macro("bm")[days]
    assert np.corrcoef(forecasts, planted)[0, 1] > 0.75
    weights = [
        model.forecaster(fitted)(view.until(day.date()))[0, 3] for day in (planted.idxmin(), planted.idxmax())
    ]
    assert weights == [-1, 2]


@pytest.mark.parametrize("name", sorted(SERIES & set(WELCH_GOYAL)))
def test_a_value_counts_from_the_day_it_is_published_and_no_sooner(name):
    tables, model = economy(), TimingModel("ols4")
    macro, today = tables["macro"], pd.Timestamp(DAY)

    def after_changing(rows):
        changed = macro.assign(
            value=macro["value"].mask(rows & (macro["series"] == name), macro["value"] * 1.5)
        )
        return outputs(model, tables | {"macro": changed})

    unchanged = outputs(model, tables)
    assert after_changing(macro["known"] > today) == unchanged
    assert after_changing(macro["known"] > today - pd.offsets.MonthEnd()) != unchanged


@pytest.mark.parametrize("learner", ["nn2", "lstm"])
def test_later_values_revisions_and_prices_change_no_earlier_weight(learner):
    tables, model = economy(), TimingModel(learner, **SMALL)
    macro, prices, today = tables["macro"], tables["bars"], pd.Timestamp(DAY)
    revised = macro[macro["known"] <= today].assign(known=today + pd.Timedelta(days=1), value=9.0)
    later = macro.assign(value=macro["value"].mask(macro["known"] > today, 7.0))
    crashed = prices.assign(adj_close=prices["adj_close"].mask(prices["date"] > today, 1.0))
    assert outputs(model, {"macro": pd.concat([later, revised]), "bars": crashed}) == outputs(model, tables)


def test_the_weight_stands_until_the_next_rebalance():
    tables, model = economy(signal=0.01), TimingModel("ols4")
    june, july, august, september = (
        outputs(model, tables, day.date()) for day in pd.date_range(DAY, periods=4, freq="ME")
    )
    assert june == july == august != september


def test_a_predictor_that_ends_is_left_out_and_recorded():
    tables, model = economy(), TimingModel("nn1", without=("bm",), **SMALL)
    tables = tables | {"macro": tables["macro"].query("series != 'csp' or date <= '2001-12-31'")}
    assert fitted_for(model, view_of(tables, date(2001, 12, 31))).details["left_out"] == []
    details = fitted_for(model, view_of(tables, DAY)).details
    assert details["left_out"] == ["csp"]
    assert len(details["predictors"]) == 10


def test_too_little_history_or_no_predictor_is_refused():
    tables = economy()
    with pytest.raises(InputError, match=r"at least 60 months .* there are 48"):
        TimingModel().training_rows(view_of(tables, date(1993, 12, 31)))
    with pytest.raises(InputError, match=r"None of the predictors \(dy\)"):
        TimingModel("ols1").training_rows(view_of({"bars": tables["bars"]}))
