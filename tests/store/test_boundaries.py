"""SQL stays in `store`, and SQLModel stays out of backtests and reports."""

import re
import subprocess
import sys
from pathlib import Path

import paperdesk
from tests.markets import random_closes, store

_SQL = re.compile(
    r"\b(SELECT|(INSERT|REPLACE) (OR \w+ )?INTO|DELETE FROM|UPDATE \w+ SET|PRAGMA) "
    r"|(import|from) (sqlite3|sqlalchemy|sqlmodel|alembic)\b|ledger\.(execute|value|connection|session)\b"
)


def test_only_the_store_holds_sql():
    package = Path(paperdesk.__file__).parent
    holders = {path.relative_to(package) for path in package.rglob("*.py") if _SQL.search(path.read_text())}
    assert Path("store/journal.py") in holders
    assert [path for path in holders if path.parts[0] != "store"] == []


def test_a_backtest_and_the_reports_of_a_live_account_load_no_sqlmodel(workspace):
    close = random_closes(5, 2)
    store(workspace, close)
    paperdesk.create_account("live", "equal-weight", "test", start=close.index[0])
    paperdesk.set_account("live", max_order=0.5)
    paperdesk.run_once(close.index[-1])
    program = """import sys, paperdesk
paperdesk.backtest("equal-weight", "test", "replayed")
assert not {"paperdesk.data.importer", "paperdesk.signals.training"} & set(sys.modules)
for name in ("replayed", "live"):
    paperdesk.pnl(name), paperdesk.fills(name), paperdesk.positions(name)
paperdesk.accounts(), paperdesk.status()
assert "sqlalchemy" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
