"""`verify` passes an honest account, and names what was done to any other."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import paperdesk
from paperdesk.store.ledger import Ledger
from tests.markets import random_closes, store
from tests.replays import weights_file
from tests.scheduler.desks import TINY, books, step

CLOSE = random_closes(44, 8)
DAYS = [f"{day:%F}" for day in CLOSE.index[36:]]  # March starts on the fourth


@pytest.fixture
def live(workspace):
    store(workspace, CLOSE)
    paperdesk.create_account("live", TINY, "test", start=DAYS[0])
    step(DAYS[1], DAYS[-1])
    return books()


def verdict(cli, *options):
    result = cli("verify", "live", *options)
    return result.returncode, result.stdout


def test_an_honest_account_is_identical_and_is_left_alone(live, cli, workspace):
    before = {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}
    code, said = verdict(cli)
    assert (code, "identical" in said) == (0, True)
    assert {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()} == before


def test_a_backtest_and_an_ensemble_verify_too(workspace):
    store(workspace, CLOSE)
    paperdesk.backtest(TINY, "test", "replay", start=DAYS[0], settings={"ensemble": 2}, fill="same-close")
    assert paperdesk.verify("replay").empty


def test_a_price_revised_afterwards(live, cli, workspace):
    fill = live.fills.iloc[5]
    store(workspace, CLOSE.loc[[fill["date"]], [fill["symbol"]]] * 1.1)
    code, said = verdict(cli)
    assert (code, verdict(cli, "--accept-revisions")[0]) == (1, 0)
    assert "does match the data as it was known" in said
    assert f"Revised data: The close of {fill['symbol']} on {fill['date']} was {fill['price']:.10g}" in said
    paperdesk.backtest(TINY, "test", "today", start=DAYS[0])
    gap = live.days["equity"].iloc[-1] - books("today").days["equity"].iloc[-1]
    assert paperdesk.verify("live")["pnl_gap"].item() == pytest.approx(gap, abs=0.01) != 0


def test_a_revised_price_before_the_start_is_named_and_one_that_changes_nothing_passes(live, cli, workspace):
    store(workspace, CLOSE.iloc[[3], [2]] * 1.1)
    assert verdict(cli)[0] == 0
    short = live.targets.query("weight < 0")["security"].iloc[0]
    store(workspace, CLOSE.iloc[[35]][[short]] * 1.5)
    code, said = verdict(cli)
    assert (code, f"close of {short} on {CLOSE.index[35]:%F} was" in said) == (1, True)


def test_a_price_changed_in_the_stored_files(live, cli, workspace):
    fill, segment = live.fills.iloc[5], next(workspace.datasets.glob("test/segments/bars*"))
    table = pq.read_table(segment)
    bars = table.to_pandas()
    bars.loc[
        (bars["date"].astype(str) == fill["date"]) & (bars["symbol"] == fill["symbol"]), "adj_close"
    ] *= 1.1
    pq.write_table(pa.Table.from_pandas(bars, table.schema), segment)
    code, said = verdict(cli)
    assert (code, f"on {fill['date']}: revised data" in said) == (1, True)


def test_an_edited_fill(live, cli, workspace):
    fill = live.fills.iloc[5]
    with Ledger.open(workspace) as ledger:
        ledger.execute("UPDATE fills SET price = price + 1 WHERE id = ?", [int(fill["id"])])
    code, said = verdict(cli)
    assert (code, f"on {fill['date']}: execution" in said, f"the fill of {fill['symbol']}" in said) == (
        1,
        True,
        True,
    )
    assert paperdesk.verify("live")["pnl_gap"].item() == round(-fill["quantity"], 2)


@pytest.mark.parametrize("swapped", ["folder", "weights", "record"])
def test_a_swapped_model(live, cli, workspace, swapped):
    february, march = (workspace.models / fit for fit in live.decisions["model_hash"].unique())
    if swapped == "folder":
        shutil.rmtree(march)
        shutil.copytree(february, march)
    elif swapped == "weights":
        shutil.copy(next(february.glob("*.safetensors")), next(march.glob("*.safetensors")))
    else:
        with Ledger.open(workspace) as ledger:
            ledger.execute("UPDATE decisions SET model_hash = ?", [february.name])
    code, said = verdict(cli)
    assert (code, f"on {DAYS[3]}: another model" in said) == (1, True)
    assert paperdesk.verify("live")["cause"].tolist() == ["another model"]


def test_a_weights_file_may_grow_and_change_its_past(workspace):
    store(workspace, CLOSE)
    file = weights_file(workspace, CLOSE, {36: {"S001": 0.5}})
    paperdesk.create_account("live", "weights", "test", start=DAYS[0], settings={"file": file})
    step(DAYS[1])
    file.write_text(f"{file.read_text()}{DAYS[2]},S002,0.3\n")
    step(DAYS[4])
    assert paperdesk.verify("live").empty
    file.write_text(file.read_text().replace("0.5", "0.4"))
    assert paperdesk.verify("live").empty


def test_changed_code_and_an_edited_fill_each_get_their_part_of_the_gap(workspace, tmp_path):
    store(workspace, CLOSE)
    file, source = (
        tmp_path / "mine.py",
        (
            "import paperdesk\nclass Mine(paperdesk.Strategy):\n"
            "    def decide(self, view, account):\n        return {'S001': 0.5}\n"
        ),
    )
    file.write_text(source.replace("0.5", "0.9"))
    paperdesk.backtest(f"{file}:Mine", "test", "new", start=DAYS[0])
    file.write_text(source)
    paperdesk.create_account("live", f"{file}:Mine", "test", start=DAYS[0])
    step(DAYS[-1])
    with Ledger.open(workspace) as ledger:
        # As for an account that adopted its file after an edit.
        ledger.execute("UPDATE accounts SET settings = (SELECT settings FROM accounts WHERE name = 'new')")
        ledger.execute("UPDATE fills SET fee = fee + 7 WHERE id = 1 AND account_id = 2")
    gap = books().days["equity"].iloc[-1] - books("new").days["equity"].iloc[-1]
    causes = paperdesk.verify("live").set_index("cause")
    assert causes["pnl_gap"].to_dict() == pytest.approx({"changed code": gap, "execution": -7}, abs=0.01)
    assert str(file) in causes.loc["changed code", "detail"]


def test_an_account_that_waited_in_cash_and_was_closed_later(workspace):
    store(workspace, CLOSE[: DAYS[0]])
    paperdesk.create_account("live", "equal-weight", "test", settings={"schedule": "monthly"})
    step(DAYS[0])
    store(workspace, CLOSE)
    step(DAYS[4])
    paperdesk.close_account("live")
    assert step(DAYS[-1])["status"] == "closed"
    assert paperdesk.verify("live").empty


def test_a_stored_forecast_is_compared_on_the_version_that_made_it(workspace):
    store(workspace, CLOSE[: DAYS[0]])
    paperdesk.create_account("live", TINY, "test")
    step(DAYS[0])
    file = next(workspace.forecasts.rglob("*.parquet"))
    store(workspace, CLOSE[DAYS[1] :])
    step(DAYS[2])
    assert paperdesk.verify("live").empty
    table = pq.read_table(file)
    pq.write_table(table.set_column(2, "score", pa.array(table["score"].to_numpy() * 2)), file)
    assert "no longer gives the forecast that is stored" in paperdesk.verify("live")["detail"].item()
