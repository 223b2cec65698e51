"""The migrations against the tables, and the backups that guard them."""

import io
import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic import command

import paperdesk
from paperdesk import InputError
from paperdesk.store import migrating
from paperdesk.store.ledger import Ledger
from paperdesk.store.migrating import (
    MIGRATIONS,
    SCHEMA,
    alembic_config,
    current_revision,
    migrated_schema,
    upgrade,
)
from paperdesk.store.tables import metadata
from tests.markets import random_closes, store


def test_the_migrations_build_the_schema_of_the_tables(workspace):
    with Ledger.open(workspace) as ledger, alembic_config(ledger.connection) as config:
        config.stdout = io.StringIO()  # Alembic keeps the stream that it was imported under
        command.check(config)
    assert not (workspace.root / "backups").exists()


def test_a_new_ledger_is_what_the_migrations_build():
    assert SCHEMA.read_text() == migrated_schema(), "Run `python -m paperdesk.store.migrating`."


def test_each_migration_has_the_next_number():
    numbers = sorted(int(path.name[:4]) for path in MIGRATIONS.glob("versions/*.py"))
    assert numbers == list(range(1, len(numbers) + 1)), "Rename the newer file to the next free number."


def test_a_ledger_is_backed_up_before_it_is_migrated(workspace):
    workspace.root.mkdir()
    with closing(sqlite3.connect(workspace.ledger, isolation_level=None)) as old:
        upgrade(old, "0001")
    with Ledger.open(workspace) as ledger:
        assert ledger.value("SELECT version_num FROM alembic_version") == current_revision() != "0001"
    (copy,) = (workspace.root / "backups").iterdir()
    with closing(sqlite3.connect(copy)) as old:
        assert old.execute("SELECT version_num FROM alembic_version").fetchone() == ("0001",)


def test_a_backup_overwrites_nothing_and_cannot_hold_itself(workspace):
    with pytest.raises(InputError, match="no workspace"):
        paperdesk.backup()
    paperdesk.status()
    first = paperdesk.backup()
    assert [path.name for path in paperdesk.backup().glob("[!.]*")] == ["ledger.sqlite"]
    with pytest.raises(InputError, match="exists already"):
        paperdesk.backup(first)
    with pytest.raises(InputError, match="inside"):
        paperdesk.backup(workspace.models / "copy")


def test_replacing_a_backtest_leaves_no_row_without_its_owner(workspace):
    store(workspace, random_closes(40, 8))
    kept = paperdesk.backtest("reversal", "test", "kept", settings={"top": 2}).fills
    for top in (3, 1):
        paperdesk.backtest("reversal", "test", "replaced", settings={"top": top}, replace=True)
    with Ledger.open(workspace) as ledger:
        assert not ledger.execute("PRAGMA foreign_key_check").fetchall()
        assert ledger.value("SELECT count(DISTINCT account_id) FROM fills") == 2
    assert paperdesk.fills("kept").equals(kept)


def test_a_backup_holds_the_weights_that_a_notebook_passed(workspace):
    close = random_closes(3, 2)
    paperdesk.backtest(close * 0 + 0.5, close)
    (stored,) = (workspace.root / "inputs").iterdir()
    assert (paperdesk.backup() / "inputs" / stored.name).read_bytes() == stored.read_bytes()


def test_a_draft_rebuilds_a_table_under_views_and_loses_no_row(workspace, monkeypatch, tmp_path):
    store(workspace, random_closes(5, 2))
    paperdesk.backtest("equal-weight", "test", "kept")
    monkeypatch.setattr(migrating, "MIGRATIONS", shutil.copytree(MIGRATIONS, tmp_path / "migrations"))
    monkeypatch.setattr(metadata.tables["accounts"].c.data, "nullable", True)
    with Ledger.open(workspace) as ledger:
        before = ledger.execute("SELECT * FROM blotter").fetchall()
    migrating.draft("Accounts without data")
    with Ledger.open(workspace) as ledger:
        assert (
            ledger.value("""SELECT "notnull" FROM pragma_table_info('accounts') WHERE name = 'data'""") == 0
        )
        assert ledger.execute("SELECT * FROM blotter").fetchall() == before != []
