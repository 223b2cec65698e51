import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.errors import InputError
from paperdesk.signals.identity import settings_of
from paperdesk.signals.storage import describe
from paperdesk.strategies.base import Context
from paperdesk.strategies.decile_spreads import DeepPricing, Takeuchi
from tests.markets import market_of, random_closes, store
from tests.signals.monthly import month_end_closes, reverting_closes, view_on

QUICK = {"years": 2, "epochs": 2}


def decide(strategy, scores):
    view, none = view_on(market_of(random_closes(3, len(scores))), 2015, 1, 5), np.zeros(len(scores))
    targets = strategy.decide(view, Context(view, 1e6, 1e6, none, none, np.array(scores, float), None, 0))
    return targets and dict(zip(targets.columns.tolist(), targets.weights.tolist(), strict=True))


def test_the_book_is_the_deciles_unless_top_is_given():
    assert decide(Takeuchi(), range(20)) == {0: -0.25, 1: -0.25, 18: 0.25, 19: 0.25}
    assert decide(Takeuchi(top=1), range(20)) == {0: -0.5, 19: 0.5}
    assert Takeuchi(**Takeuchi().model_dump()).fraction == 0.1


def test_a_tie_is_never_traded():
    assert decide(Takeuchi(), [0] * 5 + list(range(1, 11))) == {5: -0.5, 14: 0.5}
    assert decide(Takeuchi(), [0.5] * 20) is None


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [("takeuchi", {}), ("takeuchi", {"schedule": "daily"}), ("deep-pricing", {"schedule": "weekly"})],
)
def test_a_live_account_trades_what_the_backtest_does(strategy, settings, workspace):
    store(workspace, reverting_closes(5, 20))
    span = {"settings": QUICK | settings, "start": "2018-12-27"}
    live = paperdesk.create_account("live", strategy, "test", **span)
    for day in ("2018-12-31", "2019-01-15", "2019-02-04"):
        assert paperdesk.run_once(day)["error"].isna().all()
    home = workspace.root / "apart"  # so that nothing is found again
    store(type(workspace).at(home), reverting_closes(5, 20))
    replay = paperdesk.backtest(strategy, "test", "replay", end="2019-02-04", home=home, **span)
    assert len(live.models) == 2
    assert len(live.fills) >= 8
    pd.testing.assert_frame_equal(live.fills, replay.fills, check_exact=True)


def test_on_monthly_bars_takeuchi_names_the_setting_that_it_needs():
    paperdesk.import_data(month_end_closes(reverting_closes(5, 20)).reset_index(), name="months")
    with pytest.raises(InputError, match="--set days=0"):
        paperdesk.backtest("takeuchi", "months", "a")
    assert len(paperdesk.backtest("takeuchi", "months", "a", settings=QUICK | {"days": 0}).fills) > 50
    assert len(paperdesk.backtest("deep-pricing", "months", "b", settings=QUICK).fills) > 50


def test_one_stock_cannot_be_ranked(workspace):
    store(workspace, random_closes(5, 1))
    with pytest.raises(InputError, match="only one"):
        paperdesk.backtest("takeuchi", "test", "a")


@pytest.fixture
def foresight(workspace, tmp_path):
    """A user's file that holds each stock's return over the next month."""
    closes = reverting_closes(4, 20, reversal=0)
    store(workspace, closes)
    table = month_end_closes(closes).pct_change().shift(-1).stack().rename_axis(["date", "symbol"])
    table.dropna().rename("Hint").to_csv(tmp_path / "mine.csv")
    return {"learner": "ols", "years": 2, "characteristics": tmp_path / "mine.csv"}


def test_a_users_characteristic_is_used_only_after_its_lag(foresight):
    at_once, late = (
        paperdesk.backtest("deep-pricing", "test", f"a{lag}", settings=foresight | {"lag_months": lag})
        for lag in (0, 1)
    )
    assert at_once.headline()["annual_return"] > 0.7 > 0.2 > late.headline()["annual_return"]


def test_stored_forecasts_do_not_outlive_an_edit_of_the_file(foresight):
    options = {"settings": foresight | {"lag_months": 0}, "start": "2018-01-01"}
    before = paperdesk.backtest("deep-pricing", "test", "before", **options)
    table = pd.read_csv(foresight["characteristics"])
    table.loc[table["date"] > "2018", "Hint"] *= -1
    table.to_csv(foresight["characteristics"], index=False)
    after = paperdesk.backtest("deep-pricing", "test", "after", **options)
    assert before.headline()["total_return"] > 0.3 > -0.3 > after.headline()["total_return"]


def test_a_live_account_keeps_its_fit_but_forecasts_from_the_edited_file(foresight):
    options = {"settings": foresight | {"lag_months": 0}, "start": "2018-01-01"}
    replay = paperdesk.backtest("deep-pricing", "test", "replay", **options)  # stores every forecast
    live = paperdesk.create_account("live", "deep-pricing", "test", **options)
    paperdesk.run_once("2018-02-15")
    table = pd.read_csv(foresight["characteristics"])
    table.loc[table["date"] > "2018-02-15", "Hint"] *= -1
    table.to_csv(foresight["characteristics"], index=False)
    paperdesk.run_once("2018-12-31")
    assert set(live.decisions["model_hash"]) == set(replay.decisions["model_hash"])
    assert replay.headline()["total_return"] > 0.3 > -0.2 > live.headline()["total_return"]
    assert paperdesk.verify("live").empty


def test_a_live_fit_keeps_its_inputs_when_filings_come_and_the_next_fit_reads_them(workspace, tmp_path):
    closes = reverting_closes(5, 20)
    store(workspace, closes)
    options = {"settings": {"learner": "ols"}, "start": "2018-09-01"}
    before = paperdesk.backtest("deep-pricing", "test", "before", end="2018-12-31", **options)
    live = paperdesk.create_account("live", "deep-pricing", "test", **options)
    paperdesk.run_once("2018-10-15")
    assets = month_end_closes(closes).stack().rename_axis(["date", "symbol"]).reset_index(name="assets")
    assets.to_csv(tmp_path / "assets.csv", index=False)
    paperdesk.import_data(name="test", fields=tmp_path / "assets.csv", lag="0")
    assert paperdesk.run_once("2018-12-31")["error"].isna().all()
    assert set(live.decisions["model_hash"]) == set(before.decisions["model_hash"])
    pd.testing.assert_frame_equal(live.fills, before.fills, check_exact=True)
    assert paperdesk.run_once("2019-02-04")["error"].isna().all()
    fits = [describe(workspace, fit) for fit in live.decisions["model_hash"].unique()]
    assert ["agr" in fit.details["characteristics"] for fit in fits] == [False, True]
    assert paperdesk.verify("live").empty
    with pytest.raises(InputError, match="Did you mean 'assets'"):
        paperdesk.backtest("deep-pricing", "test", "a", settings={"require": "asset"})


def test_a_file_needs_a_stated_lag_and_known_symbols(foresight):
    with pytest.raises(InputError, match="--set lag_months=N"):
        paperdesk.backtest("deep-pricing", "test", "a", settings=foresight)
    foresight["characteristics"].write_text("date,symbol,size\n2016-01-29,ZZZ,1\n")
    with pytest.raises(InputError, match="such as ZZZ"):
        paperdesk.backtest("deep-pricing", "test", "a", settings=foresight | {"lag_months": 0})
    assert paperdesk.accounts().empty


def test_settings_settle_an_ambiguous_file_and_the_error_names_them(tmp_path):
    def model(text, **settings):
        (tmp_path / "mine.csv").write_text(f"date;symbol;size\n{text}\n")
        return settings_of(
            DeepPricing(characteristics=tmp_path / "mine.csv", lag_months=0, **settings).model()
        )

    with pytest.raises(InputError, match="--set date_order=dmy"):
        model("01/02/2016;A;1")
    assert model("01/02/2016;A;1,234", date_order="dmy", decimal=",") == model("2016-02-01;A;1.2340")


def test_a_renamed_field_keeps_the_name_under_which_fits_were_saved():
    assert {"own", "from_user"} & set(settings_of(DeepPricing().model())) == {"own"}
