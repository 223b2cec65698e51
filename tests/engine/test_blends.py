"""Several strategies in one account."""

import shutil
from datetime import date

import numpy as np
import pytest

import paperdesk
from paperdesk.errors import InputError
from tests.markets import random_closes, store, wide
from tests.replays import FREE, events, weights_file
from tests.scheduler.desks import BOOKS, TINY, assert_books_tie, assert_same_books, books, step

SLEEVE_TABLES = ("sleeve_days", "sleeve_positions", "sleeve_decisions", "sleeve_targets")


def sleeve(name, strategy, share=None, scales=None, **settings):
    terms = {"share": share, "scales": scales}
    return {"name": name, "strategy": strategy, "set": settings} | {k: v for k, v in terms.items() if v}


def blend(*sleeves, name="blend", settings=None, **options):
    settings = {"sleeve": sleeves, **(settings or {})}
    paperdesk.backtest("blend", "test", name, settings=settings, quiet=True, **options)
    return books(name)


def by_strategy(name="blend"):
    return paperdesk.pnl(name, by="strategy").set_index("strategy")


def holdings(account, row=-1):
    """Shares at a close, by sleeve and symbol."""
    rows = account.sleeve_positions.query(f"date == '{account.days['date'].iloc[row]}' and quantity != 0")
    return rows.set_index(["sleeve", "symbol"])["quantity"].to_dict()


def assert_sleeves_tie(account):
    assert_books_tie(account)
    parts = account.sleeve_positions.groupby(["date", "security"])["quantity"].sum()
    whole = account.positions.set_index(["date", "security"])["quantity"]
    assert abs(parts.sub(whole, fill_value=0)).max() < 1e-5
    table = by_strategy(account.name)
    for amount in ("pnl", "fees", "traded"):
        assert table[amount].sum() == pytest.approx(account.days[amount].sum(), abs=0.02)
    assert abs(table["pnl"].get("(odd shares)", 0)) < 1e-4 * account.account["cash"]


def rough_market(workspace, seed=0, days=70):
    """Raw prices with a split, dividends, a halt, a delisting, a takeover, a silence and thin volume."""
    rng, close = np.random.default_rng(seed), random_closes(days, 10, seed, "2018-11-15")
    split, dividend = close * 0 + 1, close * 0
    split.iloc[31, 0], dividend.iloc[[20, 33], [1, 2]] = 1.5, 0.4
    close.iloc[31:, 0] /= 1.5
    close.iloc[28:32, 3] = close.iloc[33:, 4] = close.iloc[31:, 5] = close.iloc[14:, 6] = np.nan
    ends = events(
        close,
        (32, "S004", "delist", {"value": -0.3}),
        (30, "S005", "takeover", {"other": "S007", "ratio": 0.7}),
    )
    opens, volume = (
        close * rng.uniform(0.99, 1.01, close.shape),
        close * 0 + rng.uniform(5e3, 9e4, close.shape),
    )
    fields = {"open": opens, "volume": volume.round(), "split": split, "dividend": dividend}
    store(workspace, close, basis="raw", fields=fields, events=ends)
    return close


@pytest.mark.parametrize(
    ("strategy", "settings", "options"),
    [
        ("reversal", {"top": 3}, {"slippage": "3bps"}),
        ("reversal", {"top": 2, "keep": True}, {"fill": "same-close", "max_position": 0.3, "max_order": 0.2}),
        ("equal-weight", {"schedule": "weekly"}, {"fill": "next-close", "fractional": True}),
        ("buy-and-hold", {}, {}),
        (TINY, {}, {"start": "2018-12-03", "max_drawdown": 0.02}),
    ],
)
def test_a_blend_of_one_sleeve_is_that_strategy_alone(workspace, strategy, settings, options):
    rough_market(workspace)
    paperdesk.backtest(strategy, "test", "alone", settings=settings, quiet=True, **options)
    blended = blend(sleeve("only", strategy, 1, **settings), **options)
    assert len(blended.fills) >= 10
    assert_same_books(blended, books("alone"), ("days", "orders", "fills", "positions", "events"))
    assert_sleeves_tie(blended)
    assert by_strategy().loc["only", "pnl"] == pytest.approx(by_strategy("alone")["pnl"].iloc[0], abs=0.01)


def test_opposite_sleeves_trade_nothing(workspace):
    close = rough_market(workspace)
    weights = {row: {"S000": 0.3 + row / 100, "S001": -0.4, "S004": 0.2} for row in range(0, 30, 3)}
    opposite = {row: {symbol: -weight for symbol, weight in day.items()} for row, day in weights.items()}
    files = [weights_file(workspace, close, side) for side in (weights, opposite)]
    account = blend(sleeve("up", "weights", file=files[0]), sleeve("down", "weights", file=files[1]))
    assert account.orders.empty
    assert (account.days["equity"] == 1e6).all()
    table = by_strategy()
    assert table.loc["up", "dividends"] == -table.loc["down", "dividends"] < 0
    assert table.loc["up", "price_pnl"] == pytest.approx(-table.loc["down", "price_pnl"])
    assert table.loc["(netting)", "pnl"] == pytest.approx(
        table.loc[["up", "down"], ["fees", "borrow"]].sum(axis=None)
    )
    assert table.loc["(netting)", "pnl"] > 100
    assert table.loc["up", "corr_down"] < -0.99
    assert holdings(account, 31)["up", "S000"] == int(holdings(account, 30)["up", "S000"] * 1.5)
    assert ("up", "S004") not in holdings(account)


def test_the_side_that_is_left_over_shares_a_partial_fill(workspace):
    close = wide({"A": [10] * 4})
    store(workspace, close, fields={"open": close, "volume": close * 0 + 1000})
    files = [weights_file(workspace, close, {0: {"A": weight}}) for weight in (1, 1, -1)]
    sleeves = [sleeve(n, "weights", s, file=f) for n, s, f in zip("abc", (0.4, 0.2, 0.2), files, strict=True)]
    account = blend(*sleeves, cash=10_000, fractional=False, **FREE)
    assert account.orders["quantity"].tolist() == [400]
    assert holdings(account, 1) == {("a", "A"): 200, ("b", "A"): 100, ("c", "A"): -200}
    assert holdings(account, 3) == {("a", "A"): 333, ("b", "A"): 167, ("c", "A"): -200}


def test_an_overlay_resizes_a_sleeve_between_its_decisions(workspace):
    close = wide({"A": [10] * 9, "B": [20] * 9})
    store(workspace, close, fields={"open": close})
    timing = weights_file(workspace, close, {2: {"B": 0.5}, 4: {"B": -1}, 6: {"B": 1.5}})
    stocks = sleeve("stocks", "buy-and-hold", 0.5, symbols="A")
    overlay = sleeve("timing", "weights", scales=["stocks"], file=timing)
    account = blend(stocks, overlay, cash=10_000, start=close.index[0], **FREE)
    assert account.fills["position"].tolist() == [500, 250, 0, 750]
    assert set(account.fills["symbol"]) == {"A"}
    assert "Overlay 'timing' scaled stocks by 0.5" in paperdesk.why("blend", "A", close.index[3])["answer"][0]


def test_inverse_volatility_follows_the_sleeves_own_past(workspace):
    swings = np.resize([1, -1], 70)
    close = wide({"CALM": 50 * np.cumprod(1 + 0.005 * swings), "WILD": 50 * np.cumprod(1 + 0.02 * swings)})
    store(workspace, close, fields={"open": close.shift().bfill()})
    sleeves = [sleeve(name, "equal-weight", symbols=name) for name in close]
    account = blend(*sleeves, settings={"shares": "inverse-volatility", "window": 20}, **FREE)
    shares = account.sleeve_days.pivot(index="date", columns="sleeve", values="scale")["CALM"]
    assert (shares[:"2015-02-26"] == 0.5).all()  # January ends with too few returns
    assert shares["2015-02-27":].to_numpy() == pytest.approx(0.8, abs=1e-3)


def desk(**tiny):
    return [
        sleeve("learnt", TINY, 0.4, **tiny),
        sleeve("slow-book", "equal-weight", 0.3, schedule="monthly"),
        sleeve("fast", "reversal", 0.3, top=3, keep=True),
    ]


def test_live_equals_the_replay_across_a_year_end_and_a_refit(workspace, broker):
    close = rough_market(workspace)
    days = close.index[12:35]
    settings = {"sleeve": desk(), "shares": "inverse-volatility", "window": 5}
    options = {"settings": settings, "start": days[0], "broker": broker, "max_position": 0.2}
    paperdesk.create_account("live", "blend", "test", **options)
    step(days[3], *days[-7:])
    paperdesk.backtest("blend", "test", "replayed", end=days[-1], quiet=True, **options)
    live = books()
    assert live.sleeve_decisions["model_hash"].nunique() == 2
    assert live.sleeve_days["scale"].nunique() == 4
    assert_same_books(live, books("replayed"), BOOKS + SLEEVE_TABLES)
    assert_sleeves_tie(live)
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize("seed", range(4))
def test_sleeves_always_sum_to_the_account(workspace, seed):
    close, rng = rough_market(workspace, seed, 45), np.random.default_rng(seed)
    sleeves = []
    for name in "abc":
        rows = sorted(rng.choice(40, 12, replace=False))
        weights = {
            row: dict(zip(rng.choice(close.columns, 4), rng.normal(0.1, 0.4, 4), strict=True)) for row in rows
        }
        sleeves.append(
            sleeve(name, "weights", rng.uniform(0.2, 0.8), file=weights_file(workspace, close, weights))
        )
    limits = [{"max_gross": 1.0}, {"max_position": 0.15}, {"max_order": 0.1}, {"max_net": 0.1}][seed]
    fill = ["next-open", "same-close", "next-close"][seed % 3]
    assert_sleeves_tie(blend(*sleeves, fill=fill, fractional=seed % 2 == 1, impact=1, **limits))


def test_a_failed_model_holds_its_own_sleeve_only(workspace):
    days = rough_market(workspace).index[28:35]
    settings = {"sleeve": desk(fails_from=date(2018, 12, 31))}
    paperdesk.create_account("live", "blend", "test", settings=settings, start=days[0], model_grace=0)
    ran = paperdesk.run_once(days[-1]).iloc[0]
    live = books()
    decided = live.sleeve_decisions.groupby("sleeve")["date"].max()
    assert (decided["learnt"], decided["fast"]) == ("2018-12-31", str(days[-1].date()))
    assert any(name == "learnt" for name, _ in holdings(live))
    assert "Sleeve 'learnt' made no decision" in paperdesk.status()["trouble"][0], ran
    assert paperdesk.verify("live").empty


def test_a_slow_sleeves_failed_refit_stays_in_the_status(workspace):
    days = rough_market(workspace).index[20:39]
    settings = {"sleeve": desk(fails_from=date(2018, 12, 31), schedule="weekly")}
    paperdesk.create_account("live", "blend", "test", settings=settings, start=days[0])
    paperdesk.run_once("2019-01-08")
    status = paperdesk.status().iloc[0]
    assert status["trouble"].startswith("Sleeve 'learnt': Retraining failed")
    assert status["model_age"] == (date(2019, 1, 8) - date(2018, 11, 30)).days


def test_a_model_that_never_fits_holds_its_sleeve_in_a_backtest(workspace):
    rough_market(workspace)
    account = blend(*desk(fails_from=date(2000, 1, 1)), start="2018-12-20", end="2019-01-04")
    assert set(account.sleeve_decisions["sleeve"]) == {"slow-book", "fast"}
    assert any("out of memory" in warning for warning in paperdesk.account("blend").warnings)


DESK = """
data = "test"
cash = 10000
cost = "0"

[[sleeve]]
name = "one-stock"
strategy = "{}"
share = 0.5

[[sleeve]]
name = "other"
strategy = "buy-and-hold"
share = 0.2
set = {{ symbols = "A" }}
"""
KEEPER = """
import paperdesk

class Keeper(paperdesk.Strategy):
    weight: float = {}

    def decide(self, view, account):
        return {{"A": paperdesk.KEEP if "A" in account.holdings and self.weight == 1 else self.weight}}
"""


def test_a_file_of_sleeves_with_a_users_code_and_changed_shares(workspace, tmp_path, cli):
    close = wide({"A": [10] * 9})
    store(workspace, close, fields={"open": close})
    (code := tmp_path / "keeper.py").write_text(KEEPER.format(1))
    (config := tmp_path / "desk.toml").write_text(DESK.format(code))
    assert cli("account", "create", "live", "blend", "--config", config, "--start", "2015").returncode == 0
    code.write_text(KEEPER.format(0.5))
    step(close.index[2])
    assert holdings(books()) == {("one-stock", "A"): 500, ("other", "A"): 200}

    assert (
        cli("account", "set", "live", "--set", "one-stock.share=0.3", "--set", "other.share=0.4").returncode
        == 0
    )
    step(close.index[4])
    assert holdings(books()) == {("one-stock", "A"): 300, ("other", "A"): 400}
    assert len(books().fills) == 1

    assert cli("account", "update", "live").returncode == 0
    step(close.index[6])
    assert holdings(books()) == {("one-stock", "A"): 150, ("other", "A"): 400}
    assert cli("verify", "live").returncode == 0
    answer = paperdesk.why("live", "A", close.index[6])["answer"][0]
    assert "Sleeve 'one-stock', with 30.00% of equity, chose: a weight of 50.00%, or 150 shares" in answer
    assert "Sleeve 'other' stood at 400 shares" in answer
    assert "cannot change" in cli("account", "set", "live", "--set", "other.strategy=momentum").stderr
    assert "--set SLEEVE.strategy=moved.py" in cli("account", "update", "live", "moved.py").stderr
    code.unlink()
    assert "account update live --set one_stock.strategy=FILE.py" in cli("account", "update", "live").stderr


def test_a_fit_is_chosen_for_one_sleeve(workspace):
    days = rough_market(workspace).index[20:26]
    settings = {"sleeve": [sleeve("a", TINY), sleeve("b", TINY, top=3)]}
    paperdesk.create_account("live", "blend", "test", settings=settings, start=days[0])
    step(days[2])
    with pytest.raises(InputError, match="--sleeve: a, b"):
        paperdesk.retrain_model("live")
    fit = paperdesk.retrain_model("live", sleeve="b")["hash"]
    step(days[4])
    last = books().sleeve_decisions.groupby("sleeve")["model_hash"].last()
    assert last["b"] == fit != last["a"]
    assert paperdesk.verify("live").empty


class Peeking(paperdesk.Strategy):
    def decide(self, view, account):
        return {"S001": 0.5 if view._market.close[-1, 1] > view._market.close[view.row, 1] else -0.5}


def test_the_audit_names_the_sleeve_that_leaks(workspace):
    store(workspace, random_closes(40, 8))
    honest = sleeve("honest", "reversal", top=2)
    assert paperdesk.audit("blend", "test", settings={"sleeve": [honest]}, cuts=1).passed
    faults = paperdesk.audit(
        "blend", "test", settings={"sleeve": [honest, sleeve("x", Peeking)]}, cuts=1
    ).faults
    assert len(faults)
    assert faults["detail"].str.startswith("in sleeve 'x'").all()


A, B = sleeve("a", "reversal", 0.5), sleeve("b", "momentum", 0.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"\[\[sleeve\]\]"),
        ({"sleeve": A}, "double brackets"),
        ({"sleeve": [A, A]}, "Two sleeves"),
        ({"sleeve": [A | {"shar": 1}]}, "Did you mean 'share'"),
        ({"sleeve": [A | {"share": -1}]}, "Sleeve 'a': Key 'share' is -1"),
        ({"sleeve": [A | {"share": True}]}, "Key 'share' is True: Give a fraction"),
        ({"sleeve": [A | {"share": 0}, B | {"share": 0}]}, "Every sleeve has a share of 0"),
        ({"sleeve": [A | {"set": {"topp": 1}}]}, "Sleeve 'a': .*Did you mean 'top'"),
        ({"sleeve": [A | {"strategy": "reversl"}]}, "Did you mean 'reversal'"),
        ({"sleeve": [A | {"strategy": "blend"}]}, "cannot hold a blend"),
        ({"sleeve": [A, sleeve("b", "momentum")]}, "'b' has no share"),
        ({"sleeve": [A, B | {"scales": ["a"]}]}, "overlay holds nothing"),
        ({"sleeve": [A, sleeve("b", "momentum", scales=["c"])]}, "no sleeve to scale named 'c'"),
        ({"sleeve": [A, B | {"scales": []}]}, "Sleeve 'b': Its `scales` is empty"),
        ({"sleeve": [A, B], "c.share": 1}, "no sleeve named 'c'"),
        ({"sleeve": [A, B], "top": 1}, "give NAME.top"),
        ({"sleeve": [A, B], "window": 30}, "no effect with shares=fixed"),
    ],
)
def test_a_mistake_is_named(workspace, settings, message):
    store(workspace, random_closes(10, 4))
    with pytest.raises(InputError, match=message):
        paperdesk.backtest("blend", "test", settings=settings)


def test_sleeves_take_a_rebasing_of_prices(workspace):
    close = wide({"A": [10] * 8, "B": [20] * 8})
    store(workspace, close[:4], fields={"open": close[:4]})
    sides = {"up": {"A": 0.8, "B": 0.2}, "down": {"A": -0.2, "B": -0.2}}
    sleeves = [sleeve(n, "weights", file=weights_file(workspace, close, {0: w})) for n, w in sides.items()]
    options = {"start": close.index[0], "cash": 10_000, **FREE}
    paperdesk.create_account("live", "blend", "test", settings={"sleeve": sleeves}, **options)
    step(close.index[3])
    store(workspace, close / 2, fields={"open": close / 2})
    step(close.index[6])
    assert holdings(books()) == {("up", "A"): 800, ("up", "B"): 100, ("down", "A"): -200, ("down", "B"): -100}
    assert (by_strategy("live")["pnl"].abs() < 1e-9).all()


def test_a_halt_stops_crosses_and_closing_empties_every_sleeve(workspace, tmp_path):
    close = wide({"A": [10] * 9})
    store(workspace, close, fields={"open": close})
    (code := tmp_path / "short.py").write_text(KEEPER.format(-0.5))
    sleeves = [sleeve("long", "buy-and-hold"), sleeve("short", code)]
    paperdesk.create_account("live", "blend", "test", settings={"sleeve": sleeves}, start="2015", **FREE)
    step(close.index[0])
    paperdesk.halt("live")
    step(close.index[2])
    assert holdings(books()) == {}
    paperdesk.resume("live")
    step(close.index[4])
    assert holdings(books()) == {("long", "A"): 50_000, ("short", "A"): -25_000}
    shutil.rmtree(workspace.root / "code")  # an account that closes needs none
    paperdesk.close_account("live")
    step(close.index[7])
    assert (books().account["status"], holdings(books())) == ("closed", {})
