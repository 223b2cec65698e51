import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import paperdesk
from paperdesk.errors import InputError
from tests.markets import random_closes, store, wide

QUICK = {"window": 10, "hidden": 8, "epochs": 2}
RISKS = ["forecasts", "heads", "shrunk"]


def backtest(name="a", data="test", start="2017-01-03", end=None, fill=None, **settings):
    options = {"start": start, "end": end, "fill": fill, "jobs": 1}
    quick = {} if settings.get("learner") == "historical" else QUICK
    return paperdesk.backtest("neural-portfolio", data, name, settings=quick | settings, **options)


def weights_of(account):
    return account.targets.pivot(index="date", columns="symbol", values="weight")


# The two followers' forecasts move against each other, which the default risk takes for a hedge.
@pytest.mark.parametrize(("risk", "share"), [("forecasts", 0.35), ("heads", 0.6), ("shrunk", 0.6)])
def test_it_earns_a_planted_signal(workspace, risk, share):
    returns = np.random.default_rng(0).normal(0, 0.01, (900, 4))
    returns[1:, 1:3] += [0.8, -0.8] * returns[:-1, [0]]
    store(workspace, wide(50 * np.exp(np.cumsum(returns, axis=0))))
    span = {"start": "2018-01-02", "fill": "same-close"}
    neural = backtest(risk=risk, epochs=12, learning_rate=0.01, **span)
    knowing = np.where(returns[:-1, 0] > 0, returns[1:, 1], returns[1:, 2])[1 - len(neural.returns) :].mean()
    assert neural.returns.mean() > share * knowing
    assert backtest("b", learner="historical", **span).returns.mean() < 0.3 * knowing
    assert weights_of(neural).sum(axis=1).to_numpy() == pytest.approx(1)
    assert neural.days["cash"].min() >= 0


@pytest.mark.parametrize("settings", [*({"risk": risk} for risk in RISKS), {"allocator": "hierarchical"}])
def test_later_data_changes_no_earlier_weight(workspace, settings):
    closes = random_closes(530, 4)
    changed = closes.assign(LATE=np.nan)
    changed.iloc[515:] = random_closes(15, 5, seed=1).to_numpy()
    store(workspace, closes)
    store(workspace, changed, "changed")
    before, after = (weights_of(backtest(data, data, **settings)) for data in ("test", "changed"))
    last = closes.index[514]
    assert_frame_equal(
        before[:last].dropna(axis=1, how="all"), after[:last].dropna(axis=1, how="all"), check_exact=True
    )
    assert not before.equals(after)


@pytest.mark.parametrize("risk", RISKS)
def test_a_live_account_trades_what_the_backtest_does_across_a_refit(workspace, tmp_path, risk):
    closes = random_closes(760, 4)
    closes.iloc[754:756, 0] = np.nan
    store(workspace, closes)
    days = closes.index[751:758].date
    replayed = backtest(start=days[0], end=days[-1], risk=risk)
    apart = type(workspace).at(tmp_path / "live")  # so that it shares no stored model or forecast
    store(apart, closes)
    settings = QUICK | {"risk": risk}
    live = paperdesk.create_account(
        "a", "neural-portfolio", "test", settings=settings, start=days[0], home=apart
    )
    for day in days:
        assert paperdesk.run_once(day, jobs=1, home=apart)["error"].isna().all()
    assert len(replayed.models) == 2
    assert_frame_equal(live.targets, replayed.targets, check_exact=True)
    assert_frame_equal(live.days, replayed.days, check_exact=True)


@pytest.mark.parametrize("risk", RISKS)
def test_a_late_listing_joins_at_the_next_refit(workspace, risk):
    closes = random_closes(765, 3)
    closes["LATE"] = 10 * np.exp(np.random.default_rng(1).normal(0.01, 0.01, 765).cumsum())
    closes.iloc[:620, 3] = np.nan
    store(workspace, closes)
    late = weights_of(backtest(start="2017-12-15", risk=risk))["LATE"]
    assert late["2017"].isna().all()
    assert late["2018"].min() > 0.3


def test_a_halted_holding_is_kept_and_the_rest_share_what_is_left(workspace):
    closes = random_closes(520, 3)
    closes[["S000", "S001"]] *= np.exp(0.005 * np.arange(520))[:, None]
    closes.iloc[510:513, 0] = np.nan
    store(workspace, closes)
    account, halt = backtest(learner="historical", fill="same-close"), closes.index[510:513]
    held = account.positions.query("symbol == 'S000'").set_index("date")
    stuck = held["quantity"][halt] * closes.iloc[509, 0] / account.equity[halt]
    assert stuck.min() > 0.2
    assert (weights_of(account).loc[halt].sum(axis=1) + stuck).to_numpy() == pytest.approx(1)
    assert account.orders.query("symbol == 'S000'")["date"].isin(halt).sum() == 0
    assert weights_of(account)["S000"][closes.index[513] :].min() > 0.2


def test_a_price_that_stops_moving_is_not_mistaken_for_a_riskless_asset(workspace):
    closes = random_closes(540, 3)
    closes.iloc[510:, 0] = closes.iloc[510, 0]
    store(workspace, closes)
    weights = weights_of(backtest(allocator="InverseVolatility"))
    assert weights["S000"][: closes.index[510]].notna().all()
    assert weights["S000"][closes.index[520] :].isna().all()
    assert weights.sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_wide_data_set_is_refused_and_the_remedy_works(workspace):
    store(workspace, random_closes(510, 60))
    with pytest.raises(InputError, match=r"at most 50, not 60.*--set symbols="):
        backtest()
    assert set(weights_of(backtest(symbols="s003,S007")).columns) <= {"S003", "S007"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symbols": "S000,S09"}, "S09"),
        ({"allocator": "nothing"}, "no allocator"),
        ({"learner": "historical", "risk": "heads"}, "needs the network"),
        ({"train_until": "2017-01-10"}, "look-ahead"),
        ({"start": "2016-03-01"}, "Start on or after 2017-01-03"),
    ],
)
def test_bad_settings_are_refused(workspace, options, message):
    store(workspace, random_closes(520, 3))
    with pytest.raises(InputError, match=message):
        backtest(**options)
