"""A workspace of commit 32b8289 opens whole and trades on, and that commit's manual still works."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

import paperdesk
from paperdesk.engine.settings import AccountSettings
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.walk_forward import WalkForward
from tests import test_docs
from tests.released import desk
from tests.released.story import assert_outcome
from tests.scheduler.desks import assert_books_tie, books
from tests.standins.trading import Account


@pytest.fixture
def folder(tmp_path):
    with ZipFile(Path(__file__).with_name("0.2.0.zip")) as archive:
        archive.extractall(tmp_path)
    desk.move_user_files(tmp_path, desk.FOLDER, tmp_path)
    return tmp_path


def test_its_live_accounts_go_on_with_the_same_fills_and_verify(folder, workspace, monkeypatch):
    assert_outcome(folder / "before.json")
    models = set(workspace.models.iterdir())
    with desk.broker(monkeypatch) as server:
        server.account = Account(**json.loads((folder / "broker.json").read_text()))
        desk.go_on(server)
    assert_outcome(folder / "after.json")
    assert set(workspace.models.iterdir()) == models
    for name in desk.LIVE:
        assert_books_tie(books(name))
        causes = paperdesk.verify(name)
        # A broker's flip is two fills where the replay has one, at no cost.
        assert causes[["cause", "pnl_gap"]].values.tolist() == [["execution", 0]] * (name == "outside"), name


def test_its_accounts_adopt_their_files_on_upgrade(folder, workspace):
    (calm := folder / "examples" / "own_strategy.py").rename(moved := folder / "moved.py")
    assert len(paperdesk.status())  # any command upgrades
    shutil.rmtree(folder / "examples")
    (folder / "weights.csv").unlink()
    paperdesk.import_data(desk.STOCKS[desk.STOCKS["date"] > desk.LAST_DAY], name="stocks")
    assert f"{calm} is gone" in paperdesk.run_once(desk.CLOSE.index[517], account="calm")["error"].item()
    paperdesk.backup(copy := folder / "copy")
    paperdesk.update_account("calm", moved)
    for name in desk.ON_STOCKS:
        assert paperdesk.run_once(desk.CLOSE.index[520], account=name, jobs=1)["error"].isna().all()
        assert paperdesk.verify(name)["pnl_gap"].abs().sum() == 0
    paperdesk.close_account("calm", home=copy)
    assert paperdesk.run_once(desk.CLOSE.index[-1], account="calm", home=copy)["status"].item() == "closed"


def test_the_sector_lstm_is_trained_again_since_its_training_changed(folder):
    again = paperdesk.backtest("sector-lstm", "stocks", "again", jobs=1, **desk.LSTM)
    assert set(again.decisions["model_hash"]).isdisjoint(books("lstm").decisions["model_hash"])
    assert paperdesk.verify("lstm")["pnl_gap"].abs().sum() == 0


def test_its_models_are_found_without_retraining(folder, workspace):
    models = set(workspace.models.iterdir())
    network, from_close = (
        folder / "examples" / "own_network.py",
        desk.NETWORK["settings"] | {"label": "close"},
    )
    paperdesk.backtest(network, "stocks", jobs=1, **desk.NETWORK | {"settings": from_close})
    for name in ("tested", "network"):  # as the accounts would look for them at a refit
        plan = Plan.stored(AccountSettings.of(paperdesk.Account(name, workspace).record.settings), workspace)
        fit = WalkForward(plan.model(), plan.market, workspace).model_for(plan.first_row)
        assert fit.hash == books(name).decisions["model_hash"].iloc[0]
    paperdesk.backtest(
        "market-timing", "economy", settings=desk.TIMING, start="2002-12-01", end="2003-09-30", jobs=1
    )
    assert set(workspace.models.iterdir()) == models
    paperdesk.backtest(network, "stocks", jobs=1, **desk.NETWORK)  # which now learns from fill to fill
    assert len(set(workspace.models.iterdir()) - models) == 1


def test_its_estimator_example_runs(folder):
    example, settings = folder / "examples" / "own_estimator.py", {"years": 1, "fraction": 0.25}
    assert len(paperdesk.backtest(example, "stocks", settings=settings, start="2016-12-01", jobs=1).fills)


def test_its_tutorial_runs(cli, tmp_path, monkeypatch, request):
    with ZipFile(Path(__file__).with_name("0.2.0.zip")) as archive:
        page = Path(archive.extract("tutorial.md", tmp_path))
    test_docs.test_the_code_blocks_run(page, cli, tmp_path, monkeypatch, request)
