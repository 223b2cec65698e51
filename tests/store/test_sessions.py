"""SQLModel and plain SQL on one connection."""

import sqlite3
from datetime import UTC, date, datetime

import pytest

import paperdesk
from paperdesk.store.ledger import Ledger
from paperdesk.store.tables import Alert, Health
from tests.markets import random_closes, store


@pytest.fixture
def ledger(workspace):
    store(workspace, random_closes(5, 2))
    paperdesk.backtest("equal-weight", "test", "first")
    with Ledger.open(workspace) as ledger:
        yield ledger


def alert(account_id=1):
    return Alert(account_id=account_id, date=date(2021, 3, 1), kind="stale", message="No bars.")


def test_a_session_commits_with_the_transaction_around_it_and_no_sooner(ledger, workspace):
    with Ledger.open(workspace) as other:
        with ledger.transaction():
            ledger.execute("UPDATE accounts SET name = 'second'")
            with ledger.session() as session:
                session.add(alert())
                session.commit()
            assert ledger.value("SELECT date FROM alerts") == "2021-03-01"
            assert other.value("SELECT name FROM accounts LEFT JOIN alerts WHERE date IS NULL") == "first"
        assert other.value("SELECT name FROM accounts JOIN alerts") == "second"


def test_a_failure_undoes_both_kinds_of_write_and_is_sqlites_error(ledger):
    with pytest.raises(sqlite3.IntegrityError, match="FOREIGN KEY"), ledger.transaction():  # noqa: PT012
        ledger.execute("UPDATE accounts SET name = 'second'")
        for account_id in (1, 99):
            with ledger.session() as session:
                session.add(alert(account_id))
    assert ledger.value("SELECT name FROM accounts LEFT JOIN alerts WHERE date IS NULL") == "first"


def test_a_time_keeps_its_zone_and_is_readable_after_the_session(ledger):
    now = datetime(2021, 3, 1, 21, 30, tzinfo=UTC)
    with ledger.session() as session:
        session.add(Health(account_id=1, checked_at=now, data_version=1, last_change=0))
    with ledger.session() as session:
        health = session.get(Health, 1)
    assert (health.checked_at, health.next_run) == (now, None)
    assert ledger.value("SELECT checked_at FROM health") == "2021-03-01T21:30:00+00:00"
