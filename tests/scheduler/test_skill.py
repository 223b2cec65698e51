"""A live model's realised rank correlation, and the alert when it falls."""

import numpy as np
import pytest
from scipy.stats import spearmanr

import paperdesk
from benchmarks.skill_alerts import correlations, first_alert
from paperdesk.signals.skill import estimate
from tests.markets import store, wide
from tests.scheduler.desks import TINY, books, step
from tests.scheduler.test_models import SLOPE

START, DIES = 102, 122  # the first row of June; the signal lasts until just before July


def reverting(days=175, stocks=30):
    returns = np.random.default_rng(1).normal(0, 0.01, (days, stocks))
    for row in range(1, DIES):
        returns[row] -= 0.5 * returns[row - 1]
    return wide(50 * np.cumprod(1 + returns, axis=0))


CLOSE = reverting()
DAYS = [f"{day:%F}" for day in CLOSE.index]


def by_scipy(rows, horizon=1):
    returns, later = CLOSE.pct_change(), CLOSE.shift(-horizon) / CLOSE
    return np.array([spearmanr(-returns.iloc[row], later.iloc[row])[0] for row in rows])


def test_a_signal_that_dies_is_measured_and_alerts_once(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("live", SLOPE, "test", start=DAYS[START + 1])
    paperdesk.create_account("unranked", TINY, "test", start=DAYS[START + 15], end=DAYS[START + 18])
    step(DAYS[START + 1], DAYS[START + 2], DAYS[START + 18])
    ours, unranked = (row for _, row in paperdesk.status().iterrows())
    known, held_out = by_scipy(range(START + 1, START + 18)), by_scipy(range(START - 34, START - 1))
    assert ours[["rank_ic", "rank_ic_error", "validation_ic"]].tolist() == pytest.approx(
        [known.mean(), known.std(ddof=1) / 17**0.5, held_out.mean()]
    )
    assert unranked[["rank_ic", "rank_ic_error", "validation_ic"]].isna().all()
    summary = books().alerts.query("kind == 'summary'")["message"].iloc[-1]
    assert f"{known.mean():+.3f} (standard error" in summary
    assert f"over 17 forecasts, against {held_out.mean():+.3f} on validation" in summary
    assert "skill" not in books().alerts["kind"].tolist()

    step(DAYS[-4])
    (alerted,) = books().alerts.query("kind == 'skill'")["date"]
    assert DAYS[DIES] < alerted < DAYS[DIES + 30]
    assert "fallen clearly below" in paperdesk.status("live")["trouble"].item()
    assert books().live_forecasts["scores"].count() == 1  # only the newest still waits for its returns

    paperdesk.retrain_model("live")
    step(DAYS[-1])
    assert books().model_skill.iloc[-1][["forecasts", "fallen"]].tolist() == [2, 0]


def test_only_returns_that_are_known_count_even_while_catching_up(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("live", SLOPE, "test", start=DAYS[START + 1], settings={"days": 3})
    step(DAYS[START + 17])
    skill, known = books().model_skill, by_scipy(range(START + 1, START + 15), 3)
    assert skill["forecasts"].tolist() == [0, 0, *range(15)]
    assert skill.iloc[-1][["rank_ic", "rank_ic_error"]].tolist() == pytest.approx(list(estimate(known, 3)))


def test_a_label_from_the_fill_is_known_a_day_later(workspace):
    store(workspace, CLOSE)
    options = {"start": DAYS[START + 1], "fill": "next-close", "settings": {"label": "fill"}}
    paperdesk.create_account("live", SLOPE, "test", **options)
    step(DAYS[START + 4])
    returns = CLOSE.pct_change()
    known = [spearmanr(-returns.iloc[row], returns.iloc[row + 2])[0] for row in (START + 1, START + 2)]
    assert books().live_forecasts["rank_correlation"].dropna().tolist() == pytest.approx(known)


@pytest.mark.parametrize("horizon", [1, 10])
def test_the_standard_error_is_that_of_the_mean(horizon):
    random = np.random.default_rng(0)
    samples = (correlations(random, 0, 252, horizon) for _ in range(4000))
    means, errors = np.array([estimate(sample, horizon) for sample in samples]).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.04)


def test_a_steady_signal_rarely_alerts_and_a_dead_one_is_caught():
    random = np.random.default_rng(0)
    steady, dead = ([first_alert(random, 0.06, live, 252) for _ in range(100)] for live in (0.06, 0))
    assert np.isfinite(steady).mean() <= 0.04
    assert np.isfinite(dead).mean() >= 0.95
