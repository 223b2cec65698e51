"""A workspace that a release wrote opens whole, and goes on trading as that release would have."""

from pathlib import Path
from zipfile import ZipFile

import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.signals.storage import describe, read_forecasts
from tests.released import story
from tests.scheduler.desks import assert_books_tie, books


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with ZipFile(Path(__file__).with_name("0.1.0.zip")) as archive:
        archive.extractall(tmp_path)


def test_its_accounts_data_and_forecasts_read_as_they_did(workspace, tmp_path):
    story.assert_outcome(tmp_path / "before.json")
    assert paperdesk.status()["status"].tolist() == ["active", "halted"]
    for number, days in ((1, 20), (2, 25)):
        market = Market(DataSet(workspace, "imported").version(number))
        assert market.close.ravel().tolist() == story.CLOSE["close"][: days * 4].tolist()
    for decision in books("lstm").decisions.itertuples():
        market = Market(DataSet(workspace, "pulled").version(decision.data_version))
        stored = read_forecasts(workspace, describe(workspace, decision.model_hash), market)
        assert [str(market.date(row)) for row in stored] == [decision.date]


def test_its_trials_still_count():
    verdict = paperdesk.sweep("reversal", "imported", {"top": [1], "cost": ["3bps", "4bps"]}, jobs=1).verdict
    assert verdict["trials_counted"] == 4


def test_it_goes_on_trading_with_its_model_and_open_orders(workspace, monkeypatch, tmp_path):
    models = list(workspace.models.iterdir())
    assert "open" in books("lstm").orders["status"].tolist()
    with story.vendor(monkeypatch, tmp_path) as world:
        story.go_on(world)
    story.assert_outcome(tmp_path / "after.json")
    assert list(workspace.models.iterdir()) == models
    assert len(Market(DataSet(workspace, "imported").version()).days) == 30
    for name in story.ACCOUNTS:
        assert_books_tie(books(name))
        assert paperdesk.verify(name).empty
