"""Ten years of a daily long-short book, against an independent book-keeper's figures."""

import pytest

import paperdesk
from paperdesk.workspace import Workspace
from tests.replays import Books


@pytest.fixture(scope="module")
def panel(shared, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("reference"))
    paperdesk.import_data(shared / "us_daily.parquet", name="us", home=workspace)
    return workspace


@pytest.mark.parametrize(
    ("fill", "equity", "fills"),
    [
        ("same-close", 4_280_559.55, 72_181),
        ("next-open", 4_997_148.93, 72_182),
        ("next-close", 6_380_668.95, 72_192),
    ],
)
def test_final_equity_and_fills(panel, shared, broker, fill, equity, fills):
    name, settings = f"{broker} {fill}", {"file": shared / "reference_weights.csv"}
    options = {"start": "2014-01-01", "end": "2023-12-31", "cash": 10_000_000, "cost": "2bps", "borrow": 0}
    paperdesk.backtest(
        "weights", "us", name, settings=settings, fill=fill, broker=broker, home=panel, **options
    )
    books = Books(name, panel)
    assert books.days["equity"].iloc[-1] == pytest.approx(equity, abs=0.01)
    assert (len(books.days), len(books.fills)) == (2516, fills)
