import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk import Construction, InputError, construct, risk_model
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.stock_costs import StockCosts
from paperdesk.market.view import MarketView
from paperdesk.strategies import optimal_book
from paperdesk.strategies.base import Caps, Context
from paperdesk.strategies.optimiser import Solution
from paperdesk.strategies.sector_lstm import SectorLstm
from tests.markets import market_of, store
from tests.replays import Books
from tests.strategies.test_risk import SECTORS, STOCKS, planted

CLOSE = planted(300)[0]
CAPS = np.random.default_rng(1).lognormal(22, 1, STOCKS)
SCORES = np.random.default_rng(2).normal(size=STOCKS)
ORDER = SCORES.argsort()
VOLUME = {"volume": 1e7 / CLOSE}
LABELS = pd.DataFrame({"symbol": CLOSE.columns, "sector": np.array(list("ABC"))[SECTORS], "start": pd.NaT})
FIELDS = pd.DataFrame(
    {"symbol": CLOSE.columns, "field": "market_cap", "value": CAPS, "expires": pd.NaT}
).assign(date=CLOSE.index[0], known=CLOSE.index[0])
MARKET = market_of(CLOSE, fields=VOLUME, sectors=LABELS)
MARKET.source.tables["fields"] = FIELDS
VIEW = MarketView(MARKET, 299)
RISK = risk_model(VIEW)
NONE = np.zeros(STOCKS)
OPTIMAL = {"weighting": "optimal"}


def decided(held=NONE, scores=SCORES, caps=None, costs=None, equity=1e6, view=VIEW, **settings):
    """The weights after the decision, and its targets."""
    shares, rates = held * equity / CLOSE.iloc[-1].to_numpy(), StockCosts(costs or Costs(), view._market)
    account = Context(view, equity, 0, shares, NONE, None, view.date, 0, rates, caps or Caps())
    targets, weights = construct(scores, view, account, Construction(**settings)), np.zeros(STOCKS)
    weights[targets.columns] = targets.weights
    if targets.keep is not None:
        weights[targets.keep] = held[targets.keep]
    return weights, targets


def book(*given, **named):
    return decided(*given, **named)[0]


@pytest.mark.parametrize(
    ("weighting", "sizes"),
    [("score", abs(SCORES - SCORES.mean())), ("inverse-vol", RISK.variances**-0.5), ("value", CAPS)],
)
def test_weightings(weighting, sizes):
    wanted = np.zeros(STOCKS)
    for leg, share in ((ORDER[-5:], 0.7), (ORDER[:5], -0.3)):
        wanted[leg] = share * sizes[leg] / sizes[leg].sum()
    assert book(top=5, long=0.7, short=0.3, weighting=weighting) == pytest.approx(wanted)


@pytest.mark.parametrize("ranks", [{"top": 3, "exit_rank": 6}, {"fraction": 0.05, "exit_fraction": 0.1}])
def test_a_holding_stays_until_it_passes_the_exit_rank(ranks):
    held = np.zeros(STOCKS)
    held[ORDER[[-6, -7]]], held[ORDER[[4, 30]]] = 0.1, -0.1
    weights = book(held, **ranks)
    assert set(np.flatnonzero(weights > 0)) == set(ORDER[[-1, -2, -6]])
    assert set(np.flatnonzero(weights < 0)) == set(ORDER[[0, 1, 4]])


@pytest.mark.parametrize("ranks", [{"top": 3, "exit_rank": 1000}, {"fraction": 0.05, "exit_fraction": 1}])
def test_an_exit_rank_may_lie_beyond_the_middle(ranks):
    held = np.zeros(STOCKS)
    held[ORDER[[2, 3]]] = 0.1
    weights = book(held, **ranks)
    assert set(np.flatnonzero(weights > 0)) == set(ORDER[[-1, -2, 3]])
    assert set(np.flatnonzero(weights < 0)) == set(ORDER[:3])


def test_a_target_volatility_stays_within_the_net_cap():
    weights, targets = decided(short=0, target_vol=0.3, caps=Caps(net=0.4))
    assert weights.sum() == pytest.approx(0.4)
    assert f"{RISK.volatility(weights):.1%}, which is all that --max-net 0.4" in targets.trail.summary


def test_an_empty_or_impossible_book_is_explained():
    assert "held nothing" in decided(costs=Costs(rate=0.01), **OPTIMAL)[1].notes["off_target"]
    half = np.where(np.arange(STOCKS) % 2, SCORES, np.nan)
    targets = decided(scores=half, **OPTIMAL, tracking_error=0.001)[1]
    assert "50% of the benchmark had no score" in targets.notes["construction"]
    assert "infeasible" in targets.trail.summary


def test_an_empty_neutral_is_none():
    assert book(neutral=None).tolist() == book().tolist()


def test_the_band_skips_small_resizes_but_no_entry_or_exit():
    held = np.zeros(STOCKS)
    held[ORDER[[-1, -2, 30]]] = 0.24, 0.15, 0.001
    weights, targets = decided(held, top=2, no_trade_band=0.02)
    assert targets.keep.tolist() == [ORDER[-1]]
    assert weights[ORDER[[-2, 30, 0]]] == pytest.approx([0.25, 0, -0.25])


@pytest.mark.parametrize("weighting", ["equal", "score", "inverse-vol", "value", "optimal"])
@pytest.mark.parametrize("scores", [SCORES, SCORES.round(), RISK.betas + SECTORS + SCORES / 10])
def test_neutral_at_a_target_volatility(weighting, scores):
    settings = {"neutral": "beta, sector,market_cap", "target_vol": 0.1, "weighting": weighting}
    weights = book(scores=scores, caps=Caps(gross=20), **settings)
    exposures = [weights @ RISK.betas, weights @ CAPS / CAPS.std(), *np.bincount(SECTORS, weights)]
    assert exposures == pytest.approx([0] * 5, abs=1e-6)
    assert RISK.volatility(weights) == pytest.approx(0.1)
    assert weights @ scores > 0


def test_legs_widen_where_they_cannot_be_neutral():
    weights, targets = decided(top=1, neutral="beta")
    assert (weights @ RISK.betas, weights.sum(), abs(weights).sum()) == pytest.approx((0, 0, 1), abs=1e-7)
    assert "names to be neutral to beta" in targets.notes["off_target"]


@pytest.mark.parametrize("weighting", ["equal", "optimal"])
def test_a_target_volatility_stays_within_the_caps_and_says_so(weighting):
    weights, targets = decided(target_vol=0.5, caps=Caps(gross=1.2, position=0.1), weighting=weighting)
    assert abs(weights).sum() == pytest.approx(1.2, rel=1e-6)
    assert abs(weights).max() <= 0.1
    assert "--max-gross 1.2" in targets.notes["off_target"]


def test_long_only_against_a_benchmark():
    weights, index = (
        book(**OPTIMAL, benchmark="value", tracking_error=0.03, neutral="sector"),
        CAPS / CAPS.sum(),
    )
    assert (weights.min(), weights.sum()) == pytest.approx((0, 1), abs=1e-6)
    assert RISK.volatility(weights - index) == pytest.approx(0.03, rel=1e-5)
    assert np.bincount(SECTORS, weights - index) == pytest.approx(0, abs=1e-6)


def test_the_optimisers_limits_hold():
    held = book(scores=-SCORES, **OPTIMAL, max_exposure=0.05)
    limits = {"max_turnover": 0.3, "max_participation": 0.002, "max_exposure": 0.05}
    weights = book(held, **OPTIMAL, **limits)
    assert abs(weights - held).sum() == pytest.approx(0.3)
    assert abs(weights - held).max() == pytest.approx(0.02)
    assert abs(weights @ RISK.exposures).max() == pytest.approx(0.05)


def test_each_cost_that_the_book_charges_restrains_the_optimiser():
    def gross(equity=1e6, **costs):
        return abs(book(costs=Costs(**costs), equity=equity, **OPTIMAL, risk_aversion=500)).sum()

    assert gross() > gross(rate=1e-4) > gross(rate=0.01) == 0
    assert gross(slippage=1e-4) == pytest.approx(gross(rate=1e-4))
    assert gross() > gross(impact=1) > gross(1e8, impact=1)
    assert gross() > gross(borrow=0.05)


def test_a_halted_holding_is_kept_and_hedged():
    close, held = CLOSE.copy(), np.zeros(STOCKS)
    close.iloc[-1, 7], held[7] = np.nan, 0.2
    weights, targets = decided(held, view=MarketView(market_of(close), 299), **OPTIMAL)
    assert targets.keep.tolist() == [7]
    assert weights.sum() - 0.2 == pytest.approx(-0.2 * CLOSE.iloc[-2, 7] / CLOSE.iloc[-1, 7])


def test_the_optimiser_counts_on_no_fill_in_a_stock_whose_volume_has_dried_up():
    volume = VOLUME["volume"].copy()
    volume.iloc[-30:, ORDER[-1]] = volume.iloc[:, ORDER[0]] = 0
    view = MarketView(market_of(CLOSE, fields={"volume": volume}), 299)
    capped, free = (book(view=view, caps=Caps(volume=cap), **OPTIMAL) for cap in (0.1, None))
    assert capped[ORDER[-1]] == 0 < free[ORDER[-1]]
    assert capped[ORDER[0]] < 0  # it never had volume, so the cap does not apply


def test_a_turnover_limit_builds_the_book_over_several_decisions():
    weights = NONE
    for day in range(9):
        before, (weights, targets) = (
            weights,
            decided(weights, **OPTIMAL, tracking_error=0.05, max_turnover=0.3),
        )
        assert abs(weights - before).sum() <= 0.3 + 1e-8
        assert day or "of the way" in targets.notes["off_target"]
    assert weights.sum() == pytest.approx(1, abs=1e-6)


def test_a_failed_solve_trades_nothing(monkeypatch):
    monkeypatch.setattr(optimal_book, "solve", lambda problem: Solution("failed", problem.alpha, 0))
    weights, targets = decided(held := book(), **OPTIMAL)
    assert (len(targets.columns), weights.tolist()) == (0, held.tolist())
    assert "failed to converge" in targets.notes["construction"]


def test_scores_by_symbol():
    assert book(scores=pd.Series(SCORES, CLOSE.columns)[::-1]).tolist() == book().tolist()


def test_the_lstms_keep_yields_to_a_target():
    account = Context(VIEW, 1e6, 0, book() * 1e4, NONE, SCORES, None, 0)
    assert len(SectorLstm().decide(VIEW, account).columns) == 0
    assert len(SectorLstm(target_vol=0.1).decide(VIEW, account).columns) == 20


@pytest.fixture
def data(workspace):
    store(workspace, CLOSE, fields=VOLUME, sectors=LABELS)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"ic": 0.1}, "without weighting=optimal"),
        (OPTIMAL | {"top": 5}, "with weighting=optimal"),
        (OPTIMAL | {"target_vol": 0.1, "risk_aversion": 3}, "with a target for risk"),
        ({"target_vol": 0.1, "long": 0.7}, "with target_vol"),
        ({"target_vol": 0.1, "keep": True}, "resizes the names"),
        ({"target_vol": 10}, "less than 1"),
        ({"exit_rank": 5}, "more than top"),
        ({"exit_rank": 50, "fraction": 0.1}, "give exit_fraction"),
        ({"neutral": "beta", "short": 0}, "a long and a short leg"),
        ({"neutral": "beta,sectors"}, "It takes beta, sector or a field.* Did you mean 'sector'"),
        ({"neutral": "close"}, "would look ahead"),
        (OPTIMAL | {"benchmark": "volume"}, "would look ahead"),
        ({"weighting": "value"}, "needs the field market_cap"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(data, settings, said):
    with pytest.raises(InputError, match=said):
        paperdesk.backtest("reversal", "test", "refused", settings=settings)


def test_an_infeasible_problem_is_explained_and_nothing_is_traded(data, workspace):
    settings = OPTIMAL | {"benchmark": "equal"}
    paperdesk.backtest(
        "reversal", "test", "tight", start=CLOSE.index[-3], max_position=0.01, settings=settings
    )
    books = Books("tight", workspace)
    assert books.orders.empty
    assert (
        books.incidents.query("kind == 'construction'")["message"].str.contains("--max-position").sum() == 3
    )
    assert "infeasible" in paperdesk.why("tight", "S001", CLOSE.index[-2])["adjustments"].iloc[0]


@pytest.mark.parametrize("rules", [OPTIMAL | {"max_turnover": 0.8}, {"exit_rank": 20, "no_trade_band": 0.01}])
def test_live_equals_replay_across_restarts(data, workspace, rules):
    days = CLOSE.index[269:274]  # across a month's end, when the risk model's styles change
    options = {
        "start": days[0],
        "impact": 1,
        "settings": rules | {"neutral": "beta,sector", "target_vol": 0.08},
    }
    paperdesk.backtest("reversal", "test", "replay", end=days[-1], **options)
    paperdesk.create_account("live", "reversal", "test", **options)
    for day in days:
        paperdesk.run_once(day)
    live, replay = Books("live", workspace), Books("replay", workspace)
    assert len(live.fills) > 50
    for table in ("targets", "fills"):
        pd.testing.assert_frame_equal(getattr(live, table), getattr(replay, table), check_exact=True)
    assert paperdesk.verify("live").empty


def test_why_shows_each_step_of_a_users_own_strategy(data, workspace, tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "from paperdesk import Construction, Strategy, construct\n"
        "class Mine(Strategy):\n"
        "    def decide(self, view, account):\n"
        "        book = Construction(neutral='beta', target_vol=0.08)\n"
        "        return construct(view.array('returns', 1)[0], view, account, book)\n"
    )
    paperdesk.backtest(str(tmp_path / "mine.py"), "test", "mine", start=CLOSE.index[-1])
    returns = CLOSE.iloc[-1] / CLOSE.iloc[-2] - 1
    trail = paperdesk.why("mine", returns.idxmax(), CLOSE.index[-1]).iloc[0]
    assert (trail["score"], trail["leg_weight"]) == pytest.approx((returns.max(), 0.05))
    assert trail["leg_weight"] != trail["neutral_weight"] != trail["scaled_weight"] == trail["target_weight"]
    assert "predicted volatility of 8.0%" in trail["answer"]
    assert "neutral_weight" in cli("why", "mine", returns.idxmax(), CLOSE.index[-1].date()).stdout
