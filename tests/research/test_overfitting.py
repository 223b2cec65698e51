from itertools import combinations
from math import sqrt

import numpy as np
import pandas as pd
import pytest

from paperdesk.research import overfitting
from paperdesk.research.sweep import judge


@pytest.mark.parametrize(
    ("trials", "skew", "kurtosis", "expected"),
    [(100, -3, 10, 0.900397), (46, -3, 10, 0.950502), (88, 0, 3, 0.950491)],
)
def test_the_deflated_sharpe_ratio_of_bailey_and_lopez_de_prados_example(trials, skew, kurtosis, expected):
    assert overfitting.expected_best_sharpe(100, 0.5 / 250) == pytest.approx(0.113172, abs=1e-6)
    hurdle = overfitting.expected_best_sharpe(trials, 0.5 / 250)
    assert overfitting.deflated_sharpe(2.5 / sqrt(250), hurdle, 1250, skew, kurtosis) == pytest.approx(
        expected, abs=1e-6
    )


def test_the_overfitting_probability_equals_a_plain_loop(monkeypatch):
    monkeypatch.setattr(overfitting, "_BLOCKS", 6)
    returns = np.random.default_rng(0).normal(size=(120, 8))
    blocks, worse = np.split(returns, 6), []
    for half in combinations(range(6), 3):
        early, late = (
            np.vstack([b for n, b in enumerate(blocks) if (n in half) == side]) for side in (True, False)
        )
        ranks = pd.Series(late.mean(0) / late.std(0)).rank()
        worse.append(ranks[(early.mean(0) / early.std(0)).argmax()] / 9 < 0.5)
    assert 0 < overfitting.overfitting_probability(returns) == np.mean(worse)


def test_noise_is_seldom_significant_and_real_skill_is():
    rng = np.random.default_rng(1)

    def verdict(edge):
        returns = rng.normal(0, 0.01, (250, 10)) + rng.normal(0, 0.005, (250, 1))
        returns[:, 3] += edge
        return judge(pd.DataFrame(returns), pd.Series(np.zeros(250)), 10, 252, 0)

    noise = pd.DataFrame([verdict(0) for _ in range(40)])
    assert noise["significant"].mean() <= 0.05
    assert (noise["reality_check_p"] < 0.05).mean() <= 0.15
    assert 0.35 < noise["overfitting_probability"].mean() < 0.65
    skilled = verdict(0.005)
    assert skilled["significant"]
    assert skilled["overfitting_probability"] < 0.05


@pytest.mark.parametrize(("seed", "edge"), [(0, 0.0), (1, 0.07), (2, 0.12), (3, -0.05)])
def test_the_reality_check_agrees_with_arch(seed, edge):
    from arch.bootstrap import SPA

    rng = np.random.default_rng(seed)
    shocks = rng.normal(size=(1001, 6)) + rng.normal(size=(1001, 1)) / 2
    returns = (shocks[1:] + 0.3 * shocks[:-1] + [edge, 0, 0, 0, -0.3, -0.4]) * [1, 2, 3, 1, 2, 3]
    theirs = SPA(np.zeros(1000), -returns, reps=2000, seed=seed)
    theirs.compute()
    ours = overfitting.reality_check(returns, np.zeros(1000), seed, draws=2000)
    assert ours == pytest.approx(theirs.pvalues["consistent"], abs=0.05)


def test_a_trial_that_was_liquidated_early_does_not_hide_a_real_winner():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.01, (1000, 6))
    returns[:, 0] += 0.002
    returns[10, 5], returns[11:, 5] = -0.7, 0
    bills = np.repeat(rng.uniform(0.01, 0.03, 50), 20) / 252
    assert overfitting.reality_check(returns, bills, 0) < 0.01
