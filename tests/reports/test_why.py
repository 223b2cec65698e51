from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.signals.model import Fitted, Model, TrainingRows
from tests.markets import random_closes, store, trading_days, wide
from tests.reports.books import busy_account, events, trade

DAYS = trading_days(10)


@dataclass(frozen=True)
class Dearest(Model):
    """Scores every security, member or not, by its price."""

    name = "dearest"

    def training_rows(self, view):
        return TrainingRows(view.dates[0].item(), view.date, {"close": view.array("close")})

    def fit(self, rows, seed, device):
        return Fitted({"scale": np.ones(1)}, {})

    def forecaster(self, fitted):
        return lambda view: view.array("close", 1)[0] * fitted.tensors["scale"]


class BuysDearest(paperdesk.ModelRanking):
    def model(self):
        return Dearest()


def answers(account, symbol, row):
    return account.why(symbol, DAYS[row])["answer"].tolist()


def test_a_fill_leads_back_to_its_score_rank_and_model(workspace):
    close = wide(
        {symbol: [price] * 10 for symbol, price in zip("ABCD", (10, 20, 30, 40), strict=True)}, "2014-12-24"
    )
    store(workspace, close, membership=pd.DataFrame({"symbol": list("ABC"), "start": close.index[0]}))
    account = paperdesk.backtest(BuysDearest(top=1), "test", "a", start="2015-01-02", cash=6000, jobs=1)
    trail = paperdesk.why("a", "c", "2015-01-05").iloc[0]
    assert trail[["filled", "price", "order_date", "target_weight"]].tolist() == [100, 30, "2015-01-02", 0.5]
    assert trail[["score", "rank", "ranked", "score_source"]].tolist() == [30, 1, 3, "stored"]
    assert trail[["model", "train_start", "train_end"]].tolist() == ["dearest", "2014-12-24", "2014-12-31"]
    assert trail["model_hash"] == paperdesk.models("a")["hash"].item()
    assert trail["code_version"].startswith(paperdesk.__version__)
    assert "a weight of 0%, or no position" in answers(account, "B", 1)[0]
    assert "ranked 2 of 3" in answers(account, "B", 1)[0]
    assert "not a member of the universe" in answers(account, "D", 1)[0]


def test_the_ranks_of_a_baseline_explain_its_legs(workspace):
    store(workspace, random_closes(30, 7))
    account = paperdesk.backtest("reversal", "test", settings={"top": 1}, fill="same-close")
    for target in account.targets.tail(4).itertuples():
        trail = account.why(target.symbol, target.date).iloc[0]
        assert trail["rank"] == (1 if target.weight > 0 else 7)
        assert "Not tradable" in trail["warning"]


def test_reasons_for_no_trade(workspace):
    store(workspace, wide({"A": [10] * 5, "DEAR": [1e6] * 5, "GAP": [10, np.nan, 10, 10, 10], "B": [5] * 5}))
    weights = {"A": 0.5, "DEAR": 0.1, "GAP": 0.1}
    account = trade({0: weights, 2: weights}, fill="next-close")
    assert "rounds to no shares" in answers(account, "DEAR", 1)[0]
    assert "waited without a fill" in answers(account, "GAP", 1)[0]
    assert "already met that target" in answers(account, "A", 3)[0]
    assert "a weight of 0%, or no position" in answers(account, "B", 1)[0]
    assert "chose to hold on 2015-01-08. It last set targets on 2015-01-06" in answers(account, "A", 4)[0]
    assert "not one of the account's trading days" in account.why("A", "2015-01-03")["answer"].item()
    with pytest.raises(paperdesk.InputError, match="Did you mean 'DEAR'"):
        account.why("DEER", DAYS[1])


def test_a_strategy_that_was_asked_chose_to_hold_and_one_that_was_not_did_not(workspace, cli):
    store(workspace, wide({"A": [10] * 45, "B": [10] * 45}))
    settings = {"weights": "A:0.6,B:0.4", "band": 0.05}
    account = paperdesk.backtest("fixed", "test", "a", settings=settings, start="2015-01-02")
    said = {day: account.why("A", f"2015-{day}")["answer"].item() for day in ("02-26", "02-27", "03-03")}
    assert "whose schedule is monthly, was not due to decide" in said["02-26"]
    assert "chose to hold on 2015-02-27, since every weight was within its band of 5.00%" in said["02-27"]
    assert "chose to hold on 2015-02-27, when it was last due" in said["03-03"]
    assert "chose to hold" in " ".join(cli("why", "a", "A", "2015-02-27").stdout.split())

    sleeves = [{"name": "mix", "strategy": "fixed", "share": 1, "set": settings}]
    blend = paperdesk.backtest("blend", "test", settings={"sleeve": sleeves}, start="2015-01-02")
    assert "sleeve 'mix' chose to hold on 2015-02-27, since" in blend.why("A", "2015-02-27")["answer"].item()


def test_a_stopped_day_does_not_explain_the_holds_that_follow(workspace):
    store(workspace, wide({"A": [10, 10, 8, 8, 8]}))
    account = trade({0: {"A": 1.0}}, max_daily_loss=0.1)
    assert "past --max-daily-loss" in answers(account, "A", 2)[0]
    assert answers(account, "A", 4)[0].startswith("No trade: the strategy chose to hold on 2015-01-08.")


def test_a_shrunk_order_says_what_limited_it(workspace):
    store(workspace, wide({"A": [10, 20]}))
    trail = trade({0: {"A": 1.0}}, fill="next-close").why("A", DAYS[1]).iloc[0]
    assert trail[["filled", "order_quantity", "order_status"]].tolist() == [500, 1000, "shrunk"]
    assert "the cash allowed" in trail["adjustments"]


def test_an_order_that_a_split_replaced_still_leads_to_its_decision(workspace):
    store(workspace, wide({"A": [10, 5, 5]}), basis="raw", events=events((1, "A", "split", 2, None, None)))
    trail = trade({0: {"A": 0.5}}, fill="next-close").why("A", DAYS[1]).iloc[0]
    assert trail[["filled", "decision_date", "target_shares"]].tolist() == [1000, "2015-01-02", 500]
    assert "2:1 split" in trail["adjustments"]


def test_every_kind_of_fill_is_explained(workspace):
    account = busy_account(workspace)
    fills = account.fills.merge(account.orders[["id", "kind"]], left_on="order_id", right_on="id")
    chosen = pd.concat([fills[fills["kind"] != "trade"], fills.sample(8, random_state=0)])
    assert {"takeover", "delisting"} <= set(chosen["kind"])
    for fill in chosen.itertuples():
        trail = account.why(fill.symbol, fill.date).set_index("order_id").loc[fill.order_id]
        assert trail[["filled", "price"]].tolist() == pytest.approx([fill.quantity, fill.price])
        assert (trail["decision_date"] is None) == (fill.kind != "trade")


def test_scores_from_a_file_are_those_that_it_held_then(workspace, tmp_path):
    store(workspace, wide({"A": [10] * 3, "B": [10] * 3, "C": [10] * 3}))
    file = tmp_path / "scores.csv"
    file.write_text("date,A,B,C\n2015-01-02,1,2,3\n")
    account = paperdesk.backtest("scores", "test", settings={"file": file, "top": 1})
    assert account.why("B", DAYS[0])[["score", "rank"]].iloc[0].tolist() == [2, 2]
    file.write_text("date,A,B,C\n2015-01-02,1,9,3\n")
    assert account.why("B", DAYS[0])["score"].item() == 2


def test_limits_and_the_halts_that_they_cause_are_named(workspace):
    store(workspace, wide({"A": [10, 10, 5, 5, 5, 5]}))
    account = trade({row: {"A": 1.0} for row in range(6)}, max_position=0.5, max_drawdown=0.2)
    assert "--max-position 0.5" in account.why("A", DAYS[0])["adjustments"].item()
    sale, later = answers(account, "A", 2)[0], answers(account, "A", 5)[0]
    assert sale.startswith("Sold 500 shares")
    assert later.startswith("No decision was made")
    assert "past --max-drawdown 0.2" in sale
    assert "past --max-drawdown 0.2" in later


def test_a_halt_by_hand_explains_the_days_until_it_is_lifted(workspace):
    store(workspace, random_closes(10, 2))
    account = paperdesk.create_account("live", "equal-weight", "test", start=DAYS[0])
    paperdesk.run_once(DAYS[2])
    paperdesk.halt("live", reason="holiday")
    paperdesk.run_once(DAYS[5])
    assert "holiday" in account.summary()["warning"]
    paperdesk.resume("live")
    paperdesk.rename_account("live", "renamed")
    paperdesk.run_once(DAYS[8])
    account = paperdesk.account("renamed")
    assert answers(account, "S000", 5) == [
        "No decision was made on 2015-01-09. The account was halted from 2015-01-07: holiday."
    ]
    assert "halted" not in " ".join(answers(account, "S000", 8))


@pytest.mark.parametrize(("command", "verb"), [("halt", "halt"), ("close_account", "close")])
def test_an_order_that_the_next_day_will_cancel_is_not_called_open(workspace, command, verb):
    store(workspace, random_closes(10, 2))
    account = paperdesk.create_account("live", "equal-weight", "test", start=DAYS[0])
    paperdesk.run_once(DAYS[0])
    assert "is still open" in answers(account, "S000", 0)[0]
    getattr(paperdesk, command)("live")
    assert f"due to be cancelled, because you asked to {verb} the account" in answers(account, "S000", 0)[0]
    paperdesk.run_once(DAYS[1])
    assert f"was cancelled on {DAYS[1]:%F}" in answers(account, "S000", 0)[0]
